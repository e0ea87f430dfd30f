"""The command ``why``, which tells what happened to one drone and what it waits for.

It reads the journal and TARDIS's registry, and asks a schedd only about a job that
waits in its queue. ``why_site`` and ``why_host`` answer for sites and hosts.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from sqlite3 import Connection

from ...clock import wall_time
from ...core.model.ads import parse_job_id
from ...core.model.reasons import Cause, Reason, removal_text
from ...core.waits import JOB_TO_START
from ...failures import Failure
from ...host import registry
from ...journal import decisions, ends, hosts, state
from ...journal.decisions import Entry
from ...settings.values import nearest
from ...telemetry import phrases
from ...telemetry.catalogue import ROWS
from ...wording import excerpt, format_time, iso
from .. import names, our_daemon, progress
from ..config.setup import Purpose, Setup, load
from ..our_daemon import Wait
from ..screen import Screen
from ..times import epoch, local
from . import why_host, why_site

#: The entries that are not about one drone, but can explain what became of a drone.
_CONTEXT = (
    Reason.OUTAGE_BEGAN,
    Reason.OUTAGE_ENDED,
    Reason.COLLECTOR_RESTARTED,
    Reason.MASS_ABSENCE,
    Reason.MASS_ABSENCE_EXPLAINED,
    Reason.PAUSE_BEGAN,
    Reason.PAUSE_ENDED,
)
#: We read this many of the latest such entries, for all sites together.
_MAX_CONTEXT_READ = 5000
#: The timeline shows this many of the latest such entries that concern the drone.
_MAX_CONTEXT_SHOWN = 40
#: A drone is gone if its last entry with one of these reasons is one of ``_ENDS``.
_BEGINNINGS = (Reason.ORDERED, Reason.RESTORED, Reason.ORPHAN_FOUND)
_ENDS = (Reason.GONE, Reason.ORPHAN)
#: Who ended a drone, for the causes for which it was not this package.
_ENDED_BY = {
    Cause.DRAINED_BY_TARDIS: "TARDIS",
    Cause.CANCELLED: "TARDIS",
    Cause.BEFORE_RESTART: "TARDIS",
    Cause.DRAINED_BY_OTHERS: "somebody else, or the startd itself",
    Cause.SUSPENDED: "somebody else",
    Cause.REMOVED: "somebody else",
    Cause.EXITED: "the job itself",
}
#: The most seconds that the answer waits for the schedd's analysis of a job.
_ANALYSIS_TIMEOUT = 15
_US = "tardis-resilient"
#: The values of the JSON field ``state``, with their words in the text output.
_STATES = {
    "working": "is working",
    "waiting": "is waiting",
    "ending": "is being ended",
    "gone": "is gone",
    "unknown": "is no longer known to the daemon",
}


@dataclass
class Line:
    """One line of the timeline."""

    time: str
    #: The name of the ``Reason``, in lower case.
    reason: str
    text: str


@dataclass
class End:
    """Why a drone has ended or is ending, and who was asked about it."""

    #: When the drone was gone. None while it is still ending.
    time: str | None
    #: The name of the general ``Cause`` in lower case, or "orphan".
    cause: str
    #: The same for the exact cause, which only our pool factory can tell.
    detail: str
    text: str
    by: str
    collectors: list[str]
    #: None if the journal does not name the schedd, as for an orphan.
    site_schedd: str | None
    overlay_schedds: list[str]


@dataclass
class WhyReport:
    """The result of ``why``. The fields are those of the JSON output."""

    ok: bool
    drone: str
    #: These two are None if the journal does not show them.
    site: str | None
    job_id: str | None
    #: A key of ``_STATES``.
    state: str
    #: The number of payloads in the last slot ad on record. None if we saw no ad.
    payloads: int | None
    waits: list[Wait]
    #: None if nothing has begun to end the drone.
    end: End | None
    timeline: list[Line]
    #: When the daemon last wrote to the journal. None if no run is on record.
    as_of: str | None
    #: Sentences on what the report may lack.
    notes: list[str]
    #: The worker node on which the drone runs, or last ran. None if none is on record.
    host: str | None = None
    #: The label of the site's schedd. None if the journal does not name it.
    schedd: str | None = None
    #: What HTCondor says of a job that waits in the queue.
    analysis: list[str] = field(default_factory=list)
    kind: str = "drone"


Answer = WhyReport | why_site.SiteReport | why_host.HostReport


def answer(setup: Setup, typed: str) -> Answer:
    """Return the report on the site, or else the host, or else the drone."""
    name = typed.strip()
    if name.lower() in map(str.lower, setup.site_names):
        return why_site.why(setup, setup.site_named(name))
    if names.may_be_host(name) and (on_host := why_host.why(setup, name)):
        return on_host
    report = why(setup, typed)
    if any(wait.what == JOB_TO_START for wait in report.waits):
        try:
            report.analysis = _analyse(setup, report)
        except Failure as failure:
            report.notes.append(f"Cannot ask why the job does not start: {failure}")
    return report


def _analyse(setup: Setup, report: WhyReport) -> list[str]:
    """Ask the drone's schedd why the job does not start, or raise ``Failure``."""
    import asyncio  # Only this part of ``why`` loads the event loop and a transport.

    from ...pacing import within
    from ..view import View

    schedds = View(load(setup.path, Path.cwd(), Purpose.POOLS)).schedds
    if (schedd := schedds.get(report.schedd or "")) is None:
        raise Failure(f"the configuration has no schedd {report.schedd}")
    with progress.waiting_for(f"the schedd {schedd.label}"):
        analysis = schedd.analyse(report.job_id or "", report.drone)
        return asyncio.run(within(_ANALYSIS_TIMEOUT, analysis, "condor_q"))


def why(setup: Setup, wanted: str) -> WhyReport:
    """Return the report on the drone that has the name or the job id ``wanted``."""
    file, rows = setup.journal(), _read_registry(setup)
    with file.reading() as journal:
        uuid, *others = _find_uuids(journal, wanted.strip(), rows or {})
        if not (entries := decisions.of_drone(journal, uuid)):
            raise _not_found(setup, journal, wanted, registered=uuid in (rows or ()))
        last = _last(entries, *_BEGINNINGS, *_ENDS)
        gone_at = last.at if last and last.reason in _ENDS else None
        context = _context(journal, entries, entries[-1] if gone_at else None)
        waits = our_daemon.waits_of(journal, uuid) if state.daemon(journal) else None
        runs = decisions.runs(journal)

    notes = []
    if others:
        notes.append(f"Other drones have had this job id too: {', '.join(others[:10])}")
    end = _end(entries, gone_at)
    orphan = last is not None and last.reason is Reason.ORPHAN_FOUND
    if gone_at is not None:
        situation, waits = "gone", []
    elif rows is not None and uuid not in rows and not (orphan and waits):
        situation, waits = "gone" if end else "unknown", []
        notes.append("The registry lacks the drone, and the journal lacks its end.")
    elif waits is None:
        phases = [e.new for e in entries if e.subject == decisions.STARTD_PHASE]
        works = phases[-1:] == ["PRESENT"]
        situation, waits = "ending" if end else "working" if works else "waiting", []
        notes.append(
            "The last daemon was of an earlier release, and recorded no waits."
        )
    else:
        situation = "ending" if end else "waiting" if waits else "working"
    if situation != "gone" and not (daemon := our_daemon.look(setup)).is_well:
        stopped = (
            " It ends no drone while it is down." if daemon.running is False else ""
        )
        notes.append(daemon.text + stopped)
    if len(context) > _MAX_CONTEXT_SHOWN:
        notes.append(
            f"Of the outages and pauses, only the last {_MAX_CONTEXT_SHOWN} lines show."
        )
    if lost := sum(run.lost for run in runs if run.alive >= entries[0].at):
        notes.append(
            f"The journal failed, and lacks {lost} decisions. Some of them may be"
            " about this drone."
        )

    job_ids = [e.job for e in entries if e.job and e.reason is not Reason.DUPLICATE]
    payloads = [entry.payloads for entry in entries if entry.payloads is not None]
    ran_on = hosts.runs_in(entries)[uuid].hosts
    schedds = [e.evidence["schedd"] for e in entries if e.evidence.get("schedd")]
    return WhyReport(
        ok=True,
        drone=uuid,
        site=entries[-1].site or None,
        job_id=job_ids[-1] if job_ids else None,
        state=situation,
        payloads=payloads[-1] if payloads else None,
        waits=waits,
        end=end,
        timeline=_timeline([*context[-_MAX_CONTEXT_SHOWN:], *entries]),
        as_of=iso(runs[-1].alive) if runs else None,
        notes=notes,
        host=ran_on[-1] if ran_on else None,
        schedd=schedds[-1] if schedds else None,
    )


def _read_registry(setup: Setup) -> dict[str, registry.Row] | None:
    """Return the registry's rows by uuid, or None if it is missing or unreadable."""
    with suppress(Failure):
        if setup.registry is not None and setup.registry.exists():
            rows = registry.read(setup.registry, traceless=True)
            return {row.uuid: row for row in rows}
    return None


def _find_uuids(
    journal: Connection, wanted: str, rows: dict[str, registry.Row]
) -> list[str]:
    """Return the drones with the job id ``wanted``, the latest first.

    If ``wanted`` is not a job id, return the drone that has this name.
    """
    if (job_id := parse_job_id(wanted)) is None:
        uuids, slots = names.in_journal(journal, wanted)
        return [names.resolve(wanted, uuids.union(rows), slots)]
    registered = (u for u, row in rows.items() if parse_job_id(row.job_id) == job_id)
    return _unique([decisions.drones_with_job(journal, job_id), registered]) or [wanted]


def _not_found(
    setup: Setup, journal: Connection, wanted: str, *, registered: bool
) -> Failure:
    """Return the error for a drone without entries, with a hint where else to look."""
    oldest = decisions.oldest(journal)
    hint = f"It goes back to {format_time(oldest)}." if oldest else "It is empty."
    if registered:
        hint += " The registry has the drone; 'status' shows its state."
    elif near := nearest(wanted, setup.site_names, 0.8):
        hint += f" Did you mean the site {near}?"
    else:
        hint += " For a drone, 'logs' searches HTCondor's history."
    return Failure(f"The journal has nothing on {excerpt(wanted)!r}", hint)


def _last(entries: Sequence[Entry], *reasons: Reason) -> Entry | None:
    """Return the last entry that has one of these reasons, or None."""
    return next((e for e in reversed(entries) if e.reason in reasons), None)


def _unique(lists: Iterable[Iterable[str]]) -> list[str]:
    """Return each name in the lists once, in the order in which they first appear."""
    return list(dict.fromkeys(chain.from_iterable(lists)))


def _context(
    journal: Connection, entries: Sequence[Entry], last: Entry | None
) -> list[Entry]:
    """Return the outages, restarts and pauses that concerned the drone in its time."""
    schedds = {entry.evidence.get("schedd") for entry in entries}
    return [
        entry
        for entry in decisions.between(
            journal, _CONTEXT, entries[0], last, _MAX_CONTEXT_READ
        )
        if entry.site in ("", entries[-1].site)
        if entry.evidence.get("daemon") != "schedd" or entry.evidence["name"] in schedds
    ]


def _timeline(entries: Iterable[Entry]) -> list[Line]:
    """Return a line for each entry that tells the reader something new."""
    lines: list[Line] = []
    for entry in sorted(filter(_is_shown, entries), key=lambda entry: entry.id):
        facts = entry._asdict() | dict(entry.evidence)
        text = phrases.fill(ROWS[entry.reason].text, facts)
        if not (lines and lines[-1].text == text):
            lines.append(Line(iso(entry.at), entry.reason.name.lower(), text))
    return lines


def _is_shown(entry: Entry) -> bool:
    if entry.subject in (decisions.SITE_STATUS, decisions.OVERLAY_STATUS):
        return ROWS[entry.reason].status_in_why
    if entry.subject == decisions.INTENT and entry.reason is Reason.DRAIN_ORDERED:
        return False  # The order has an entry of its own, which names the operator.
    return ROWS[entry.reason].in_why


def _end(entries: Sequence[Entry], gone_at: float | None) -> End | None:
    """Return the details of the drone's end, or None if the drone is not ending."""
    if (cause := ends.cause_of(entries)) is not None:
        name, text = cause.general.name, cause.value
        by = _ENDED_BY.get(cause.general, _US)
    elif _last(entries, Reason.ORPHAN):
        name, text, by = Reason.ORPHAN.name, removal_text(Reason.ORPHAN), _US
    else:
        return None
    if cause is Cause.DRAIN_COMMAND:
        orders = (e.evidence for e in entries if e.reason is Reason.DRAIN_ORDERED)
        by = next((order["by"] for order in orders if order.get("by")), by)
    elif cause in (Cause.REMOVED, Cause.EXITED):
        if details := _last(entries, Reason.JOB_END):
            text = f"its job {phrases.job_end(details.evidence)}"
    elif cause is Cause.NOT_SUBMITTED:
        if failed := _last(entries, Reason.NOT_SUBMITTED):
            text += f": {excerpt(failed.evidence.get('error', ''))}"
    evidence = [entry.evidence for entry in entries]
    site_schedds = _unique([e["schedd"]] for e in evidence if e.get("schedd"))
    return End(
        time=None if gone_at is None else iso(gone_at),
        cause=name.lower(),
        detail=(cause.name if cause else name).lower(),
        text=text,
        by=by,
        collectors=_unique(e.get("collectors", ()) for e in evidence),
        site_schedd=site_schedds[-1] if site_schedds else None,
        overlay_schedds=_unique(e.get("schedds", ()) for e in evidence),
    )


def show(screen: Screen, report: Answer) -> None:
    """Print the report for a person."""
    if isinstance(report, why_site.SiteReport):
        why_site.show(screen, report)
    elif isinstance(report, why_host.HostReport):
        why_host.show(screen, report)
    else:
        _show_drone(screen, report)


def _show_drone(screen: Screen, report: WhyReport) -> None:
    known = {"site": report.site, "job": report.job_id, "host": report.host}
    details = ", ".join(f"{name} {value}" for name, value in known.items() if value)
    drone = f"{report.drone} ({details})" if details else report.drone
    screen.line(f"Drone {drone} {_STATES[report.state]}.", "bold")
    if report.end is not None:
        _show_end(screen, report.end, report.payloads)
    for wait in report.waits:
        screen.line()
        _show_wait(screen, wait)
    if report.analysis:
        screen.line()
        screen.line("condor_q -better-analyze says:", "bold")
    for sentence in report.analysis:
        screen.line(f"  {sentence}")
    screen.line()
    for line in report.timeline:
        screen.line(line.text, "dim", lead=f"{local(line.time)}  ")
    for note in report.notes:
        screen.line(note, "yellow", lead="note: ")


def _show_end(screen: Screen, end: End, payloads: int | None) -> None:
    schedds = [f"{end.site_schedd} (site)"] if end.site_schedd else []
    schedds += (f"{name} (overlay)" for name in end.overlay_schedds)
    _show_fact(screen, "Cause", end.text)
    _show_fact(screen, "Ended by", end.by)
    _show_fact(
        screen, "Collectors asked", ", ".join(end.collectors) or "none on record"
    )
    _show_fact(screen, "Schedds asked", ", ".join(schedds) or "none")
    count = "we saw no ad" if payloads is None else str(payloads)
    _show_fact(screen, "Last payloads", count)


def _show_wait(screen: Screen, wait: Wait) -> None:
    until = ""
    if wait.until is not None:
        ahead = epoch(wait.until) > wall_time()
        until = f"{local(wait.until)}{' at the earliest' if ahead else ''}. "
    screen.line(f"It waits for {wait.what}.", "bold")
    _show_fact(screen, "Since", local(wait.since))
    _show_fact(screen, "Source", wait.source)
    _show_fact(screen, "Setting", wait.setting)
    _show_fact(screen, "Until", until + wait.ends)


def _show_fact(screen: Screen, name: str, value: str | None) -> None:
    """Print one line of a table with two columns, unless there is no value."""
    if value:
        screen.line(f"  {name + ':':18}{value}")

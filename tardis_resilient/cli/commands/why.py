"""``why``: one drone's story, from the journal and the registry alone"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Literal

from ...core.model.ads import parse_job_id
from ...core.model.reasons import Cause, Reason, removal_text
from ...failures import Failure
from ...host import registry
from ...journal import decisions
from ...journal.decisions import Entry
from ...journal.writer import ALIVE_EVERY
from ...pacing import wall_time
from ...telemetry import phrases
from ...telemetry.catalogue import ROWS
from ...wording import excerpt, format_time
from .. import times
from ..config.setup import Setup
from ..screen import Screen
from ..times import epoch, local
from ..waits import Circumstances, Wait, waits_of

#: what is not about one drone, and can explain what became of it
_AROUND = (
    *(Reason.OUTAGE_BEGAN, Reason.OUTAGE_ENDED, Reason.COLLECTOR_RESTARTED),
    *(Reason.MASS_ABSENCE, Reason.MASS_ABSENCE_EXPLAINED),
    *(Reason.PAUSE_BEGAN, Reason.PAUSE_ENDED),
)
#: how many of those are shown, and read for all sites together
_SHOWN, _READ = 40, 5000
_BEGINNINGS = (Reason.ORDERED, Reason.RESTORED, Reason.ORPHAN_FOUND)
_ENDS = (Reason.GONE, Reason.ORPHAN)
_US = "tardis-resilient"
_ENDED_BY = {
    Cause.DRAINED_BY_TARDIS: "TARDIS",
    Cause.CANCELLED: "TARDIS",
    Cause.BEFORE_RESTART: "TARDIS",
    Cause.DRAINED_BY_OTHERS: "somebody else, or the startd itself",
    Cause.SUSPENDED: "somebody else",
    Cause.REMOVED: "somebody else",
    Cause.EXITED: "the job itself",
}


@dataclass
class Line:
    time: str
    reason: str
    text: str


@dataclass
class End:
    """Its time is none while the drone is still on its way out"""

    time: str | None
    cause: str
    text: str
    by: str
    collectors: list[str]
    site_schedd: str | None
    overlay_schedds: list[str]


@dataclass
class WhyReport:
    ok: bool
    drone: str
    site: str | None
    job_id: str | None
    #: ``working``, ``waiting``, ``ending``, ``gone`` or ``unknown``
    state: str
    #: in the last ad that a decision has recorded
    payloads: int | None
    waits: list[Wait]
    end: End | None
    timeline: list[Line]
    #: when the daemon last wrote to the journal
    as_of: str | None
    notes: list[str]


def why(setup: Setup, wanted: str) -> WhyReport:
    file, notes = setup.journal(), list[str]()
    rows = _registered(setup)
    with file.reading() as journal:
        uuid = _find(journal, wanted.strip(), rows or {}, notes)
        entries = decisions.of_drone(journal, uuid)
        if not entries:
            raise _unknown(journal, wanted, registered=uuid in (rows or ()))
        last = _last(entries, *_BEGINNINGS, *_ENDS)
        gone_at = last.at if last and last.reason in _ENDS else None
        around = _around(journal, entries, entries[-1].at if gone_at else math.inf)
        waits = waits_of(entries, Circumstances(journal, wall_time()))
        runs = decisions.runs(journal)
    end = _end(entries, gone_at)
    state = "ending" if end else "waiting" if waits else "working"
    orphan = last is not None and last.reason is Reason.ORPHAN_FOUND
    if gone_at is not None:
        state, waits = "gone", []
    elif rows is not None and uuid not in rows and not orphan:
        state, waits = "gone" if end else "unknown", []
        notes.append("The registry lacks it, and the journal does not show its end.")
    if len(around) > _SHOWN:
        notes.append(f"Of the outages and pauses, only the last {_SHOWN} lines show.")
    if lost := sum(run.lost for run in runs if run.alive >= entries[0].at):
        notes.append(f"The journal failed, and lacks {lost} decisions about any drone.")
    own_job = (e.job for e in reversed(entries) if e.reason is not Reason.DUPLICATE)
    counts = (entry.payloads for entry in reversed(entries))
    return WhyReport(
        ok=True,
        drone=uuid,
        site=entries[-1].site or None,
        job_id=next(filter(None, own_job), None),
        state=state,
        payloads=next((count for count in counts if count is not None), None),
        waits=waits,
        end=end,
        timeline=_timeline(entries, around[-_SHOWN:]),
        as_of=times.iso(runs[-1].alive) if runs else None,
        notes=notes,
    )


def _registered(setup: Setup) -> dict[str, registry.Row] | None:
    """None if the registry cannot tell"""
    with suppress(Failure):
        if setup.registry is not None and setup.registry.exists():
            rows = registry.read(setup.registry, traceless=True)
            return {row.uuid: row for row in rows}
    return None


def _find(
    journal: Connection, wanted: str, rows: dict[str, registry.Row], notes: list[str]
) -> str:
    if (job_id := parse_job_id(wanted)) is None:
        return wanted
    holders = [u for u, row in rows.items() if parse_job_id(row.job_id) == job_id]
    uuids = list(dict.fromkeys([*decisions.drones_with_job(journal, job_id), *holders]))
    if others := uuids[1:]:
        notes.append(f"Other drones have had this job id too: {', '.join(others[:10])}")
    return uuids[0] if uuids else wanted


def _unknown(journal: Connection, wanted: str, *, registered: bool) -> Failure:
    oldest = decisions.oldest(journal)
    reach = f"It goes back to {format_time(oldest)}." if oldest else "It is empty."
    if registered:
        reach += " The registry has the drone; 'status' shows how it is."
    else:
        reach += " 'logs' searches HTCondor's history."
    return Failure(f"The journal has nothing on {excerpt(wanted)!r}", reach)


def _last(entries: Sequence[Entry], *reasons: Reason) -> Entry | None:
    return next((e for e in reversed(entries) if e.reason in reasons), None)


def _around(journal: Connection, entries: Sequence[Entry], until: float) -> list[Entry]:
    schedds = {entry.evidence.get("schedd") for entry in entries}
    return [
        entry
        for entry in decisions.with_reasons(
            journal, _AROUND, entries[0].at, until, latest=_READ
        )
        if entry.site in ("", entries[-1].site)
        if entry.evidence.get("daemon") != "schedd" or entry.evidence["name"] in schedds
    ]


def _timeline(entries: Sequence[Entry], around: Sequence[Entry]) -> list[Line]:
    lines: list[Line] = []
    for entry in sorted([*around, *entries], key=lambda entry: entry.id):
        text = _sentence(entry)
        if text is not None and not (lines and lines[-1].text == text):
            lines.append(Line(times.iso(entry.at), entry.reason.name.lower(), text))
    return lines


def _sentence(entry: Entry) -> str | None:
    """Return the entry's text, or None if it would tell the reader nothing new."""
    row = ROWS[entry.reason]
    is_status = entry.subject in (decisions.JOB_VERDICT, decisions.STARTD_VERDICT)
    if not row.in_why or (is_status and not row.status_in_why):
        return None
    if entry.subject == decisions.INTENT and entry.reason is Reason.DRAIN_ORDERED:
        return None  # The order has an entry of its own, which names the operator.
    return phrases.fill(row.text, entry._asdict() | dict(entry.evidence))


def cause_of(entries: Sequence[Entry]) -> Cause | None:
    """A restart makes the daemon forget it, but not the journal"""
    cause = known = None
    for entry in entries:
        if entry.reason is Reason.RESTORED and entry.subject == decisions.JOB:
            cause = None  # unless the registry has it as ending, it lives on
        elif entry.reason is Reason.ENDING:
            cause = Cause.__members__.get(entry.evidence.get("cause") or "")
            if cause is Cause.BEFORE_RESTART:
                cause = known or cause
            known = cause
    return cause


def _end(entries: Sequence[Entry], gone_at: float | None) -> End | None:
    if (cause := cause_of(entries)) is not None:
        name, text, by = cause.name, cause.value, _ENDED_BY.get(cause, _US)
    elif _last(entries, Reason.ORPHAN):
        name, text, by = Reason.ORPHAN.name, removal_text(Reason.ORPHAN), _US
    else:
        return None
    if cause is Cause.DRAIN_COMMAND:
        orders = (
            e.evidence.get("by") for e in entries if e.reason is Reason.DRAIN_ORDERED
        )
        by = next(filter(None, orders), by)
    elif cause in (Cause.REMOVED, Cause.EXITED):
        if details := _last(entries, Reason.JOB_END):
            text = f"its job {phrases.job_end(details.evidence)}"
    elif cause is Cause.NOT_SUBMITTED and (
        failed := _last(entries, Reason.NOT_SUBMITTED)
    ):
        text += f": {excerpt(failed.evidence.get('error', ''))}"
    schedds = (entry.evidence.get("schedd") for entry in entries)
    site_schedds = list(dict.fromkeys(filter(None, schedds)))
    return End(
        time=None if gone_at is None else times.iso(gone_at),
        cause=name.lower(),
        text=text,
        by=by,
        collectors=_names(entries, "collectors"),
        site_schedd=next(reversed(site_schedds), None),
        overlay_schedds=_names(entries, "schedds"),
    )


def _names(
    entries: Iterable[Entry], key: Literal["collectors", "schedds"]
) -> list[str]:
    lists = (entry.evidence.get(key, ()) for entry in entries)
    return list(dict.fromkeys(name for names in lists for name in names))


_STATES = {
    "working": "is working",
    "waiting": "is waiting",
    "ending": "is being ended",
    "gone": "is gone",
    "unknown": "is no longer in the registry",
}


def show(screen: Screen, report: WhyReport) -> None:
    of = [
        report.site and f"site {report.site}",
        report.job_id and f"job {report.job_id}",
    ]
    details = f" ({', '.join(filter(None, of))})" if any(of) else ""
    screen.line(f"Drone {report.drone}{details} {_STATES[report.state]}.", "bold")
    if report.end is not None:
        _show_end(screen, report.end, report.payloads)
    for wait in report.waits:
        screen.line()
        screen.line(f"It waits for {wait.what}.", "bold")
        until = ""
        if wait.until is not None:
            ahead = epoch(wait.until) > wall_time()
            until = f"{local(wait.until)}{' at the earliest' if ahead else ''}. "
        _show_facts(
            screen,
            ("Since", local(wait.since)),
            ("On the word of", wait.source),
            ("Setting", wait.setting),
            ("Until", until + wait.ends),
        )
    screen.line()
    for line in report.timeline:
        screen.line(line.text, "dim", lead=f"{local(line.time)}  ")
    notes = list(report.notes)
    if report.state != "gone" and report.as_of:
        if wall_time() - epoch(report.as_of) > 2 * ALIVE_EVERY:
            notes.append(
                f"The daemon last wrote at {local(report.as_of)}. No window runs while"
                " it is down."
            )
    for note in notes:
        screen.line(note, "yellow", lead="note: ")


def _show_end(screen: Screen, end: End, payloads: int | None) -> None:
    schedds = [f"{end.site_schedd} (site)"] if end.site_schedd else []
    schedds += (f"{name} (overlay)" for name in end.overlay_schedds)
    _show_facts(
        screen,
        ("Cause", end.text),
        ("Ended by", end.by),
        ("Collectors asked", ", ".join(end.collectors) or "none had its ad"),
        ("Schedds asked", ", ".join(schedds) or "none"),
        ("Last payloads", "we saw no ad" if payloads is None else str(payloads)),
    )


def _show_facts(screen: Screen, *facts: tuple[str, str | None]) -> None:
    for name, value in facts:
        if value:
            screen.line(f"  {name + ':':18}{value}")

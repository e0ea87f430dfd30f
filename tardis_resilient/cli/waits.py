"""Works out from the journal what a drone waits for. ``why`` and ``status`` show it.

The journal records changes, and not the present state. So we find the drone's last
entry on each topic, and add the pauses, outages and backoffs that are still in force.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from ..core.model.ads import WAITING
from ..core.model.reasons import GIVING_UP, Reason
from ..core.orders import Order, OrderKind
from ..journal import decisions, orders
from ..journal.decisions import Entry
from ..wording import excerpt, format_duration
from . import times

#: We read at most this many of the latest entries on outages, and as many on backoffs.
_MAX_ENTRIES = 5000
_OF_PAYLOAD_CHECK = (Reason.HAS_PAYLOAD, Reason.SCHEDD_SILENT, Reason.NO_PAYLOAD)
_OF_LEFTOVER_JOB = (Reason.UNMANAGED, Reason.ORPHAN_FOUND, Reason.REMOVAL_REFUSED)
_WAITING = [status.name for status in WAITING]
#: For the evidence ``delay``: the settings that apply before the grace period starts.
_DELAYS = {
    "warm-up": "grace.collector_warmup, then ",
    "mass absence": "mass_absence and grace.collector_warmup, then ",
}


@dataclass
class Wait:
    """One thing that a drone waits for. The fields are those of the JSON output."""

    #: The rest of the sentence "It waits for ...".
    what: str
    since: str
    #: The daemon, ad or operator that the wait rests on. None if there is none.
    source: str | None
    #: The setting that limits the wait. None if no setting does.
    setting: str | None
    #: The earliest time at which the setting ends the wait. None if no time is set.
    until: str | None
    #: A sentence on what ends the wait, or on what happens then.
    ends: str


def _wait(
    what: str,
    since: float,
    source: str | None,
    ends: str,
    setting: str | None = None,
    until: float | None = None,
) -> Wait:
    """Return a ``Wait``, from times in seconds since the epoch."""
    end = None if until is None else times.iso(until)
    return Wait(what, times.iso(since), source, setting, end, ends)


class Circumstances:
    """The pauses, outages and backoffs of the daemon's latest run."""

    def __init__(self, journal: Connection, now: float):
        runs = decisions.runs(journal)
        started = runs[-1].started if runs else -math.inf
        self._now = now
        self._pauses = orders.pauses_ending_after(journal, started)
        #: The start of each outage that lasts, by site and name of the daemon. The
        #: site of a collector is empty.
        self.outages = _unfinished(
            journal, Reason.OUTAGE_BEGAN, Reason.OUTAGE_ENDED, started
        )
        #: The latest step of each backoff that lasts, by site and machine type.
        self.backoffs = _unfinished(
            journal, Reason.BACKOFF_BEGAN, Reason.BACKOFF_ENDED, started
        )

    def pause(self, kind: OrderKind, site: str) -> Order | None:
        """Return the pause whose end the site waits for, or None if none is in force.

        If further pauses follow the present one without a gap, that is the last one.
        """
        last = None
        for pause in (p for p in self._pauses if p.pauses(kind, site)):
            if pause.starts <= (last.ends if last else self._now) < pause.ends:
                last = pause
        return last

    def after_last_pause(self, site: str, moment: float) -> float:
        """Return ``moment``, or the end of a pause of shutdowns that has ended since.

        The end of such a pause starts the grace periods of the site's drones again.
        """
        ends = (p.ends for p in self._pauses if p.pauses(OrderKind.SHUTDOWNS, site))
        return max((end for end in ends if moment < end <= self._now), default=moment)


def _unfinished(
    journal: Connection, began: Reason, ended: Reason, since: float
) -> dict[tuple[str, str], Entry]:
    """Return the entries ``began`` that no entry ``ended`` follows."""
    reasons = (began, ended)
    latest = {}
    for entry in decisions.with_reasons(journal, reasons, since, latest=_MAX_ENTRIES):
        name = entry.evidence.get("name") or entry.evidence.get("machine_type", "")
        latest[entry.site, name] = entry
    return {key: entry for key, entry in latest.items() if entry.reason is began}


class _Latest:
    """One drone's latest entry on each topic."""

    def __init__(self, entries: Iterable[Entry]):
        self.site = self.schedd = self.machine_type = ""
        #: A topic is a value of the column ``subject``, or one of these:
        #:
        #: status     the job's ``JobStatus``
        #: acted      our suspend or removal of the job
        #: leftover   since when the job is unmanaged, an orphan, or refused removal
        #: payloads   the result of the payload check
        #: absence    since when the startd is missing, or has not joined
        #: countdown  when the grace period of that absence ends
        self.by_topic: dict[str, Entry] = {}
        for entry in entries:
            self._take(entry)

    def _take(self, entry: Entry) -> None:
        reason, latest = entry.reason, self.by_topic
        self.site = entry.site or self.site
        if reason in (Reason.ORDERED, Reason.RESTORED) and "schedd" in entry.evidence:
            self.schedd = entry.evidence["schedd"]
            self.machine_type = entry.evidence.get("machine_type", "")
        if reason in (Reason.RESTORED, Reason.UNMANAGED, Reason.ORPHAN_FOUND):
            latest.clear()  # After a restart of the daemon, every wait starts again.
        if reason is Reason.JOB_STATUS:
            latest["status"] = entry
        elif reason is Reason.COUNTDOWN:
            latest["countdown"] = entry
        elif reason in _OF_PAYLOAD_CHECK:
            # Older journals record a silent schedd even while another schedd shows a
            # payload. Those entries do not say how much time is left.
            kept = latest.get("payloads", entry).reason is Reason.HAS_PAYLOAD
            aside = reason is Reason.SCHEDD_SILENT and "left" not in entry.evidence
            if not (kept and aside):
                latest["payloads"] = entry
        elif reason in _OF_LEFTOVER_JOB:
            # Of several entries with one reason, the first says when the wait began.
            if latest.setdefault("leftover", entry).reason is not reason:
                latest["leftover"] = entry
        elif reason is Reason.ACTED:
            latest["acted"] = entry
            latest.pop("payloads", None)
        elif entry.subject is not None:
            latest[entry.subject] = entry
        if entry.subject == decisions.STARTD_PHASE:
            self._take_startd_phase(entry)
        elif entry.subject == decisions.OVERLAY_STATUS and reason in GIVING_UP:
            self._end_absence()  # TARDIS has been told.

    def _end_absence(self) -> None:
        for topic in ("absence", "countdown", "payloads"):
            self.by_topic.pop(topic, None)

    def _take_startd_phase(self, entry: Entry) -> None:
        if entry.new == "PRESENT":
            self._end_absence()
        elif entry.reason in (Reason.NEW_RUN, Reason.INTEGRATED):
            self.by_topic["absence"] = entry
            self.by_topic.pop("countdown", None)
        else:
            self.by_topic.setdefault("absence", entry)


def waits_of(entries: Sequence[Entry], now: Circumstances) -> list[Wait]:
    """Return what a drone that is not gone waits for, the most important wait first."""
    latest = _Latest(entries)
    waits = [
        *_for_leftover_job(latest),
        *_for_schedd(latest, now),
        *_for_payloads(latest),
        *_for_job(latest, now),
    ]
    # We expect no startd from a job that does not run.
    status = latest.by_topic.get("status")
    if status is None or status.evidence.get("status") == "RUNNING":
        waits += _for_startd(latest, now)
    return waits


def _for_leftover_job(latest: _Latest) -> Iterator[Wait]:
    if (entry := latest.by_topic.get("leftover")) is None:
        return
    if entry.reason is Reason.UNMANAGED:
        ends = "Nothing manages the drone until its machine type is configured again."
        yield _wait("its machine type", entry.at, "the configuration", ends)
    elif entry.reason is Reason.REMOVAL_REFUSED:
        source = f"the schedd {entry.evidence.get('schedd')}"
        ends = "We try again until the schedd lets us."
        yield _wait("permission to remove its job", entry.at, source, ends)
    elif (window := entry.evidence.get("remove_after")) is None:
        ends = "The job is an orphan, and we leave it alone."
        yield _wait("an operator", entry.at, "the registry", ends, "orphans: report")
    else:
        what = "its removal as an orphan"
        ends = "Then we remove the job, once the drone has no payload."
        setting = _setting("grace.orphan", window)
        yield _wait(what, entry.at, "the registry", ends, setting, entry.at + window)


def _for_schedd(latest: _Latest, now: Circumstances) -> Iterator[Wait]:
    if outage := now.outages.get((latest.site, latest.schedd)):
        source = f"our last query ({excerpt(outage.evidence.get('error', ''), 200)})"
        ends = "The drone keeps its state until the schedd answers."
        yield _wait(f"the schedd {latest.schedd}", outage.at, source, ends)


def _for_payloads(latest: _Latest) -> Iterator[Wait]:
    check = latest.by_topic.get("payloads")
    status = latest.by_topic.get(decisions.OVERLAY_STATUS)
    if check is not None and check.reason is Reason.HAS_PAYLOAD:
        ends = "No time limit ends a drone while it shows a payload."
        yield _wait("its payloads to end", check.at, check.evidence.get("by"), ends)
    elif check is not None and check.reason is Reason.SCHEDD_SILENT:
        window = check.evidence.get("window") or 0
        what = "an answer on its payloads"
        source = f"the silent schedd {', '.join(check.evidence.get('schedds', ()))}"
        ends = "Then we assume that the drone has no payload."
        setting = _setting(check.evidence.get("setting", "grace.absence"), window)
        until = check.at + (check.evidence.get("left", window) or 0)
        yield _wait(what, check.at, source, ends, setting, until)
    elif status and status.new == "DRAINING" and "absence" not in latest.by_topic:
        ends = "The drone ends when its payloads have ended or been evicted."
        setting = "MaxJobRetirementTime of its startd"
        yield _wait("its drain to finish", status.at, "its slot ad", ends, setting)


def _for_job(latest: _Latest, now: Circumstances) -> Iterator[Wait]:
    if (phase := latest.by_topic.get(decisions.JOB_PHASE)) is None:
        return
    schedd = f"the schedd {latest.schedd}"
    if phase.new == "NEW":
        yield _for_submit(phase, latest, now)
    elif phase.reason is Reason.AD_STILL_RENEWED:
        ends = "We keep the drone for as long as it renews its slot ad."
        yield _wait("its job to show in the queue", phase.at, schedd, ends)
    elif phase.reason is Reason.NOT_IN_QUEUE:
        window = phase.evidence.get("window") or 0
        pause = now.pause(OrderKind.SHUTDOWNS, latest.site) if phase.job else None
        start = pause.ends if pause else now.after_last_pause(latest.site, phase.at)
        what = "its job to show in the queue"
        ends = "Then TARDIS drops the drone, unless it still renews its slot ad."
        setting = _after(pause) + _setting(f"grace.absence of {latest.site}", window)
        yield _wait(what, phase.at, schedd, ends, setting, start + window)
    elif phase.new in ("SUBMITTING", "IN_DOUBT"):
        ends = "The next answer of the schedd tells whether the drone has a job."
        yield _wait("the outcome of its submit", phase.at, schedd, ends)
    elif phase.new == "QUEUED":
        yield from _for_queued_job(latest.by_topic.get("status", phase), schedd, latest)


def _for_queued_job(entry: Entry, schedd: str, latest: _Latest) -> Iterator[Wait]:
    facts, acted = entry.evidence, latest.by_topic.get("acted")
    if acted is not None and acted.evidence.get("done") == "removed":
        entry, facts = acted, {"status": "REMOVED"}
    if facts.get("status") == "REMOVED":
        what = "its removed job to leave the queue"
        ends = "If the job stays for that long, we force it out."
        yield _wait(what, entry.at, schedd, ends, "grace.removal")
    elif (left := facts.get("left")) is not None:
        what, name = "its held job to be released", "grace.held"
        if facts.get("status") == "SUSPENDED":
            what, name = "its suspended job to be resumed", "grace.suspended"
        ends = "Then TARDIS removes the job."
        setting = _setting(name, facts.get("window") or 0)
        yield _wait(what, entry.at, schedd, ends, setting, entry.at + left)
    elif entry.reason is Reason.SUBMITTED or facts.get("status") in _WAITING:
        ends = "The site decides when. We set no limit."
        yield _wait("its job to start", entry.at, schedd, ends)


def _for_submit(phase: Entry, latest: _Latest, now: Circumstances) -> Wait:
    if pause := now.pause(OrderKind.SUBMITS, latest.site):
        what = "the pause of submits to end"
        ends = "Then we submit the job."
        return _wait(what, phase.at, pause.by, ends, "pause submits", pause.ends)
    if backoff := now.backoffs.get((latest.site, latest.machine_type)):
        delay = backoff.evidence.get("pause", 0)
        what = "the backoff to end"
        source = f"{backoff.evidence.get('broken')} broken drones in a row"
        ends = "Then we try one drone. The others follow when a drone works."
        setting = _setting("backoff", delay)
        return _wait(what, phase.at, source, ends, setting, backoff.at + delay)
    return _wait(
        "its submit", phase.at, None, "The job goes with the next bulk submit."
    )


def _for_startd(latest: _Latest, now: Circumstances) -> Iterator[Wait]:
    if (absence := latest.by_topic.get("absence")) is None:
        return
    countdown = latest.by_topic.get("countdown")
    joining = absence.reason is Reason.INTEGRATED
    what = "its startd to join the overlay" if joining else "its ad to come back"
    if absence.reason is Reason.SLOT_IN_OWNER:
        what = "its slot to leave the state Owner"
    facts = (countdown or absence).evidence
    names = facts.get("collectors", ())
    source = f"the collector {', '.join(names)}" if names else "the collectors"
    if joining and countdown is None:
        ends = "We set a limit only if grace.join is set."
        yield _wait(what, absence.at, source, ends, "grace.join")
        return

    # The last countdown holds, unless a pause or an outage has come after it.
    ends = "Then we give up the drone, unless it has a payload."
    window = facts.get("window") or 0
    setting = _setting(facts.get("setting", "grace.absence"), window)
    if facts.get("setting") != "grace.limit":
        setting = _DELAYS.get(facts.get("delay") or "", "") + setting
    until = None
    if countdown is not None and (left := facts.get("left")) is not None:
        until = countdown.at + left
    if pause := now.pause(OrderKind.SHUTDOWNS, latest.site):
        window = absence.evidence.get("window", window) or 0
        setting = _setting("grace.join" if joining else "grace.absence", window)
        setting, until = _after(pause) + setting, pause.ends + window
    elif latest.by_topic[decisions.STARTD_PHASE].new == "SUSPECT":
        ends = "That time is over. We give up the drone when no payload shows."
    elif latest.by_topic[decisions.STARTD_PHASE].new == "RELEASED":
        ends = (
            "That time is over, and we have given up the drone. TARDIS is told when it"
            " next asks for the drone's status."
        )
    elif names and all(("", name) in now.outages for name in names):
        until, ends = None, "The timer stands still while that collector is silent."
    yield _wait(what, absence.at, source, ends, setting, until)


def _setting(name: str, seconds: float) -> str:
    """Return a setting with its value, such as "grace.absence (15m)"."""
    return f"{name} ({format_duration(seconds)})"


def _after(pause: Order | None) -> str:
    """Return the words that go before a setting which applies only after a pause."""
    return f"the pause of shutdowns by {pause.by}, then " if pause else ""

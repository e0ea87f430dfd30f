"""What a drone waits for, as the journal shows it"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from ..core.model.reasons import Reason
from ..core.orders import Order, OrderKind
from ..journal import decisions, orders
from ..journal.decisions import Entry
from ..wording import excerpt, format_duration
from . import times

#: entries about daemons and machine types that are read, from the latest back
_LATEST = 5000
_OF_GATE = (Reason.HAS_PAYLOAD, Reason.SCHEDD_SILENT, Reason.NO_PAYLOAD)
_OF_STRAY = (Reason.UNMANAGED, Reason.ORPHAN_FOUND, Reason.REMOVAL_REFUSED)
_DELAYS = {
    "warm-up": "grace.collector_warmup, then ",
    "mass absence": "mass_absence and grace.collector_warmup, then ",
}


@dataclass
class Wait:
    #: completes "It waits for ..."
    what: str
    since: str
    #: on whose word
    source: str | None
    setting: str | None
    #: when the setting ends it, at the earliest; none if no time is set
    until: str | None
    #: what ends it, or what happens then
    ends: str


def _wait(
    what: str,
    since: float,
    source: str | None,
    ends: str,
    setting: str | None = None,
    until: float | None = None,
) -> Wait:
    end = None if until is None else times.iso(until)
    return Wait(what, times.iso(since), source, setting, end, ends)


class Circumstances:
    """What concerns many drones now: pauses, outages and backoffs"""

    def __init__(self, journal: Connection, now: float):
        runs = decisions.runs(journal)
        started = runs[-1].started if runs else -math.inf
        self._now, self._pauses = now, orders.pauses_ending_after(journal, started)
        #: by site and name; a collector's have no site
        self.outages: dict[tuple[str, str], Entry] = {}
        #: by site and machine type
        self.backoffs: dict[tuple[str, str], Entry] = {}
        for found, began, ended in (
            (self.outages, Reason.OUTAGE_BEGAN, Reason.OUTAGE_ENDED),
            (self.backoffs, Reason.BACKOFF_BEGAN, Reason.BACKOFF_ENDED),
        ):
            reasons = began, ended
            for e in decisions.with_reasons(journal, reasons, started, latest=_LATEST):
                name = e.evidence.get("name") or e.evidence.get("machine_type", "")
                found[e.site, name] = e
                if e.reason is ended:
                    del found[e.site, name]

    def pause(self, kind: OrderKind, site: str) -> Order | None:
        """The last of those that follow each other without a gap from now on"""
        last = None
        for pause in (p for p in self._pauses if p.pauses(kind, site)):
            if pause.starts <= (last.ends if last else self._now) < pause.ends:
                last = pause
        return last

    def last_resumed(self, site: str) -> float:
        """When the windows for absence last started afresh"""
        ends = (p.ends for p in self._pauses if p.pauses(OrderKind.SHUTDOWNS, site))
        return max((end for end in ends if end <= self._now), default=-math.inf)


class _Latest:
    """Of a drone's entries, the last on each matter"""

    def __init__(self, entries: Iterable[Entry]):
        self.site = self.schedd = self.machine_type = ""
        self.by_matter: dict[str, Entry] = {}
        for entry in entries:
            self._take(entry)

    def _take(self, entry: Entry) -> None:
        reason, latest = entry.reason, self.by_matter
        self.site = entry.site or self.site
        if reason in (Reason.ORDERED, Reason.RESTORED) and "schedd" in entry.evidence:
            self.schedd = entry.evidence["schedd"]
            self.machine_type = entry.evidence.get("machine_type", "")
        if reason in (Reason.RESTORED, Reason.UNMANAGED, Reason.ORPHAN_FOUND):
            latest.clear()  # a restart begins all waits anew
        if reason is Reason.JOB_STATUS:
            latest["status"] = entry
        elif reason is Reason.COUNTDOWN:
            latest["countdown"] = entry
        elif reason in _OF_GATE:
            # A schedd's silence does not take back what another has shown.
            kept = latest.get("gate", entry).reason is Reason.HAS_PAYLOAD
            if not (kept and reason is Reason.SCHEDD_SILENT):
                latest["gate"] = entry
        elif reason in _OF_STRAY:
            if latest.setdefault("stray", entry).reason is not reason:
                latest["stray"] = entry
        elif reason is Reason.ACTED:
            latest["acted"] = entry
            latest.pop("gate", None)
        elif entry.subject is not None:
            latest[entry.subject] = entry
        if entry.subject == decisions.STARTD:
            self._startd_moved(entry)

    def _startd_moved(self, entry: Entry) -> None:
        if entry.new in ("PRESENT", "RELEASED"):
            for matter in ("absence", "countdown", "gate"):
                self.by_matter.pop(matter, None)
        elif entry.reason in (Reason.NEW_RUN, Reason.INTEGRATED):
            self.by_matter["absence"] = entry
            self.by_matter.pop("countdown", None)
        else:
            self.by_matter.setdefault("absence", entry)


def waits_of(entries: Sequence[Entry], now: Circumstances) -> list[Wait]:
    """For a drone that is not gone; the one that matters most first"""
    latest = _Latest(entries)
    waits = [*_as_a_stray(latest), *_for_schedd(latest, now), *_for_payloads(latest)]
    of_job = list(_for_job(latest, now))
    # The startd of a job that does not run is not expected.
    status = latest.by_matter.get("status")
    if status is None or status.evidence.get("status") == "RUNNING":
        return [*waits, *of_job, *_for_startd(latest, now)]
    return [*waits, *of_job]


def _as_a_stray(latest: _Latest) -> Iterator[Wait]:
    if (entry := latest.by_matter.get("stray")) is None:
        return
    if entry.reason is Reason.UNMANAGED:
        ends = "Nothing manages it until its machine type is configured again."
        yield _wait("its machine type", entry.at, "the configuration", ends)
    elif entry.reason is Reason.REMOVAL_REFUSED:
        source = f"the schedd {entry.evidence.get('schedd')}"
        ends = "We try again until the schedd lets us."
        yield _wait("permission to remove its job", entry.at, source, ends)
    elif (window := entry.evidence.get("remove_after")) is None:
        ends = "It is an orphan, and we leave it alone."
        yield _wait("an operator", entry.at, "the registry", ends, "orphans: report")
    else:
        yield _wait(
            *("its removal as an orphan", entry.at, "the registry"),
            "Then we remove its job, once it has no payload.",
            *(_setting("grace.orphan", window), entry.at + window),
        )


def _for_schedd(latest: _Latest, now: Circumstances) -> Iterator[Wait]:
    if outage := now.outages.get((latest.site, latest.schedd)):
        source = f"our last query ({excerpt(outage.evidence.get('error', ''), 200)})"
        ends = "It keeps its state until the schedd answers."
        yield _wait(f"the schedd {latest.schedd}", outage.at, source, ends)


def _for_payloads(latest: _Latest) -> Iterator[Wait]:
    gate, verdict = map(latest.by_matter.get, ("gate", decisions.STARTD_VERDICT))
    if gate is not None and gate.reason is Reason.HAS_PAYLOAD:
        ends = "No window ends it while it has one."
        yield _wait("its payloads to end", gate.at, gate.evidence.get("by"), ends)
    elif gate is not None and gate.reason is Reason.SCHEDD_SILENT:
        window = gate.evidence.get("window") or 0
        yield _wait(
            *("word on its payloads", gate.at),
            f"the silent schedd {', '.join(gate.evidence.get('schedds', ()))}",
            "Then it counts as having none.",
            *(_setting("grace.absence", window), gate.at + window),
        )
    elif verdict and verdict.new == "DRAINING" and "absence" not in latest.by_matter:
        yield _wait(
            *("its drain to finish", verdict.at, "its slot ad"),
            *("It ends when its payloads have.", "MaxJobRetirementTime of its startd"),
        )


def _for_job(latest: _Latest, now: Circumstances) -> Iterator[Wait]:
    phase, status = map(latest.by_matter.get, (decisions.JOB, "status"))
    if phase is None:
        return
    schedd = f"the schedd {latest.schedd}"
    if phase.new == "NEW":
        yield _for_submit(phase, latest, now)
    elif phase.reason is Reason.AD_STILL_RENEWED:
        ends = "It is kept for as long as it renews its slot ad."
        yield _wait("its job to show in the queue", phase.at, schedd, ends)
    elif phase.reason is Reason.NOT_IN_QUEUE:
        window = phase.evidence.get("window") or 0
        pause = now.pause(OrderKind.SHUTDOWNS, latest.site) if phase.job else None
        start = pause.ends if pause else max(phase.at, now.last_resumed(latest.site))
        yield _wait(
            *("its job to show in the queue", phase.at, schedd),
            "Then TARDIS drops it, unless it still renews its slot ad.",
            _after(pause) + _setting(f"grace.absence of {latest.site}", window),
            start + window,
        )
    elif phase.new in ("SUBMITTING", "IN_DOUBT"):
        ends = "The next answer of the schedd tells whether it has a job."
        yield _wait("the outcome of its submit", phase.at, schedd, ends)
    elif phase.new == "QUEUED":
        yield from _for_queued_job(status or phase, schedd, latest)


def _for_queued_job(entry: Entry, schedd: str, latest: _Latest) -> Iterator[Wait]:
    facts, acted = entry.evidence, latest.by_matter.get("acted")
    if acted is not None and acted.evidence.get("done") == "removed":
        entry, facts = acted, {"status": "REMOVED"}
    if facts.get("status") == "REMOVED":
        ends = "If it stays for that long, we force it out."
        what = "its removed job to leave the queue"
        yield _wait(what, entry.at, schedd, ends, "grace.removal")
    elif (left := facts.get("left")) is not None:
        yield _wait(
            *("its held job to be released", entry.at, schedd),
            "Then TARDIS removes the job.",
            *(_setting("grace.held", facts["window"] or 0), entry.at + left),
        )
    elif entry.reason is Reason.SUBMITTED or facts.get("status") in ("IDLE", "HELD"):
        ends = "The site decides when; we set no limit."
        yield _wait("its job to start", entry.at, schedd, ends)


def _for_submit(phase: Entry, latest: _Latest, now: Circumstances) -> Wait:
    if pause := now.pause(OrderKind.SUBMITS, latest.site):
        return _wait(
            *("the pause of submits to end", phase.at, pause.by),
            *("Then it is submitted.", "pause submits", pause.ends),
        )
    if backoff := now.backoffs.get((latest.site, latest.machine_type)):
        wait = backoff.evidence.get("pause", 0)
        return _wait(
            *("the backoff to end", phase.at),
            f"{backoff.evidence.get('broken')} broken drones in a row",
            "Then one drone is tried. The others follow when one lives.",
            *(_setting("backoff", wait), backoff.at + wait),
        )
    return _wait("its submit", phase.at, None, "It goes with the next bulk.")


def _for_startd(latest: _Latest, now: Circumstances) -> Iterator[Wait]:
    absence, countdown = map(latest.by_matter.get, ("absence", "countdown"))
    if absence is None:
        return
    joining = absence.reason is Reason.INTEGRATED
    what = "its startd to join the overlay" if joining else "its ad to come back"
    if absence.reason is Reason.SLOT_IN_OWNER:
        what = "its slot to leave the state Owner"
    facts = (countdown or absence).evidence
    names = facts.get("collectors", ())
    source = f"the collector {', '.join(names)}" if names else "the collectors"
    ends = "Then we release it, unless it has a payload."
    if joining and countdown is None:
        ends = "We set a limit only if grace.join is set."
        yield _wait(what, absence.at, source, ends, "grace.join")
        return
    window = facts.get("window") or 0
    setting = _setting(facts.get("setting", "grace.absence"), window)
    if facts.get("setting") != "grace.limit":
        setting = _DELAYS.get(facts.get("delay") or "", "") + setting
    until = None
    if countdown is not None and (left := facts.get("left")) is not None:
        until = countdown.at + left
    if pause := now.pause(OrderKind.SHUTDOWNS, latest.site):
        window = absence.evidence.get("window") or window
        setting = _setting("grace.join" if joining else "grace.absence", window)
        setting, until = _after(pause) + setting, pause.ends + window
    elif latest.by_matter[decisions.STARTD].new == "SUSPECT":
        ends = "That window is over. We release it when no payload shows."
    elif names and all(("", name) in now.outages for name in names):
        until, ends = None, "Its window stands still while that collector is silent."
    yield _wait(what, absence.at, source, ends, setting, until)


def _setting(name: str, seconds: float) -> str:
    return f"{name} ({format_duration(seconds)})"


def _after(pause: Order | None) -> str:
    return f"the pause of shutdowns by {pause.by}, then " if pause else ""

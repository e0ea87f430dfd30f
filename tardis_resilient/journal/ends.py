"""Reads why drones have ended, and how they have failed."""

from collections import Counter
from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

from ..core.model.decision import cause_in
from ..core.model.reasons import Cause, Reason
from . import decisions
from .decisions import Entry
from .evidence import decode

#: The reasons for which the daemon writes a post-mortem.
FAILURES = (Reason.FAILED, Reason.RESTARTED, Reason.ENDED_UNJOINED, Reason.HELD)


class Ends(NamedTuple):
    """The number of drones that agree in site, part of a period, and cause."""

    site: str
    #: The number of the part, counted from 0.
    part: int
    #: None if the journal does not show the cause.
    cause: Cause | None
    drones: int


def cause_of(entries: Iterable[Entry]) -> Cause | None:
    """Return the cause of a drone's end, or None if the drone is not ending.

    A daemon that restarts and cannot look the cause up records ``BEFORE_RESTART``. We
    then take the cause from before the restart.
    """
    cause = earlier = None
    for entry in entries:
        if entry.reason is Reason.RESTORED and entry.subject == decisions.JOB_PHASE:
            cause = None  # The drone goes on working, unless another ENDING follows.
        elif entry.reason is Reason.ENDING:
            cause = cause_in(entry.evidence)
            if cause is Cause.BEFORE_RESTART:
                cause = earlier or cause
            earlier = cause
    return cause


def unfinished(journal: Connection) -> dict[str, Cause]:
    """Return the cause of each drone that has begun to end, and is not gone."""
    rows = journal.execute(
        "SELECT drone, evidence FROM decisions WHERE reason = ? AND +drone NOT IN"
        " (SELECT drone FROM decisions WHERE reason = ?) ORDER BY id",
        (Reason.ENDING.name, Reason.GONE.name),
    )
    causes = ((uuid, cause_in(decode(evidence))) for uuid, evidence in rows.fetchall())
    return {uuid: c for uuid, c in causes if c and c is not Cause.BEFORE_RESTART}


def count(journal: Connection, since: float, step: float) -> list[Ends]:
    """Count the drones that were gone in each ``step`` seconds after ``since``.

    A drone is gone twice if the daemon restarts before TARDIS has dropped it.
    """
    rows = journal.execute(
        "SELECT site, part, evidence, count(*), drone FROM (SELECT drone, site,"
        " evidence, CAST((at - ?1) / ?2 AS INTEGER) AS part, min(id) FROM decisions"
        " WHERE reason = ?3 AND at >= ?1 GROUP BY +drone)"
        " GROUP BY 1, 2, 3, CASE WHEN instr(evidence, ?4) THEN drone END",
        (since, step, Reason.GONE.name, Cause.BEFORE_RESTART.name),
    )
    counts = []
    for site, part, evidence, drones, uuid in rows.fetchall():
        if (cause := cause_in(decode(evidence))) is Cause.BEFORE_RESTART:
            cause = cause_of(decisions.of_drone(journal, uuid))
        counts.append(Ends(site, part, cause, drones))
    return counts


def failures(journal: Connection, since: float) -> Counter[tuple[str, str]]:
    """Count the drones that have failed, by site and by how each one last did."""
    latest = {
        entry.drone: (entry.site, how)
        for entry in decisions.with_reasons(journal, FAILURES, since)
        if (how := how_failed(entry))
    }
    return Counter(latest.values())


def how_failed(entry: Entry) -> str | None:
    """Return how a drone has failed, or None if the entry is not a post-mortem's."""
    reason, evidence = entry.reason, entry.evidence
    if reason not in FAILURES or entry.subject is not None:
        return None
    if reason is Reason.HELD:
        return f"held with code {evidence.get('hold_code')}"
    if reason is Reason.ENDED_UNJOINED:
        return "ended early, and never joined"
    if signal := evidence.get("signal"):
        return f"exited by signal {signal}"
    code = evidence.get("exit_code")
    return "had to start again" if code is None else f"exited with code {code}"

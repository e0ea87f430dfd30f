"""Reads and writes the table of decisions, and reads the table of the daemon's runs.

All times are seconds since the epoch.
"""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from sqlite3 import Connection
from typing import NamedTuple

from ..core.model.decision import Decision, Evidence
from ..core.model.drone import Intent, JobPhase, OverlayStatus, SiteStatus, StartdPhase
from ..core.model.reasons import Reason
from .evidence import MAX_TEXT_LENGTH, decode, encode

# The values of the column ``subject``, which says what kind of value has changed.
JOB_PHASE = "job"
STARTD_PHASE = "startd"
INTENT = "intent"
SITE_STATUS = "site status"
OVERLAY_STATUS = "overlay status"
_SUBJECTS: dict[type, str] = {
    JobPhase: JOB_PHASE,
    StartdPhase: STARTD_PHASE,
    Intent: INTENT,
    SiteStatus: SITE_STATUS,
    OverlayStatus: OVERLAY_STATUS,
}
_COLUMNS = "at, reason, drone, site, job, subject, old, new, payloads, evidence"
#: A row has ten values, and SQLite before 3.32 takes at most 999 in one statement.
_ROWS_PER_INSERT = 99
#: A slot ad can give any number of payloads, but SQLite's integers are limited.
_MAX_PAYLOADS = 2**31


class Entry(NamedTuple):
    """A ``Decision`` as it is read from the journal."""

    #: The ids ascend in the order in which the decisions were made.
    id: int
    at: float
    reason: Reason
    #: The drone's uuid. None if the decision is not about one drone.
    drone: str | None
    #: Empty if the decision is about all sites, or the drone's site is unknown.
    site: str
    #: The job's id. None if the decision names no job.
    job: str | None
    #: The kind of value that has changed, and the names of the old and the new value.
    #: All three are None if no phase, status or intent has changed.
    subject: str | None
    old: str | None
    new: str | None
    #: The number of payloads in the drone's last slot ad. None if that is not recorded.
    payloads: int | None
    evidence: Evidence


class Run(NamedTuple):
    """One run of the daemon, from its start to its last write."""

    started: float
    #: When the daemon last wrote to the journal.
    alive: float
    #: How many decisions the daemon dropped because it could not write the journal.
    lost: int


def storable(text: str) -> str:
    """Cut ``text`` to length, and escape what SQLite cannot store as UTF-8."""
    return text[:MAX_TEXT_LENGTH].encode(errors="backslashreplace").decode()


def _row(decision: Decision) -> tuple[object, ...]:
    """Return the values for ``_COLUMNS``."""
    at, reason, drone, site, before, after, evidence, payloads = decision
    return (
        at,
        reason.name,
        drone and storable(drone),
        storable(site),
        evidence.get("job"),
        _SUBJECTS.get(type(after)),
        None if before is None else before.name,
        None if after is None else after.name,
        None if payloads is None else min(payloads, _MAX_PAYLOADS),
        encode(evidence),
    )


def append(journal: Connection, decisions: Iterable[Decision]) -> None:
    """Insert the decisions, with many rows in each statement.

    ``executemany`` would wait for Python's global lock after each row. Beside a busy
    event loop, the journal would then stay locked for longer than the commands wait.
    """
    rows = map(_row, decisions)
    while chunk := list(islice(rows, _ROWS_PER_INSERT)):
        places = ",".join(["(?,?,?,?,?,?,?,?,?,?)"] * len(chunk))
        insert = f"INSERT INTO decisions ({_COLUMNS}) VALUES {places}"
        journal.execute(insert, [value for row in chunk for value in row])


def _entries(journal: Connection, clause: str, *values: object) -> list[Entry]:
    """Return the rows that an SQL clause selects. Skip reasons of a newer release."""
    rows = journal.execute(f"SELECT id, {_COLUMNS} FROM decisions {clause}", values)
    reasons = Reason.__members__
    return [
        Entry._make((number, at, reasons[name], *rest, decode(evidence)))
        for number, at, name, *rest, evidence in rows.fetchall()
        if name in reasons
    ]


def of_drone(journal: Connection, uuid: str) -> list[Entry]:
    """Return all entries about one drone, the oldest first."""
    return _entries(journal, "WHERE drone = ? ORDER BY id", storable(uuid))


def drones_with_job(journal: Connection, job_id: str) -> list[str]:
    """Return the uuids of the drones that have had this job id, the latest first.

    There can be several, because each schedd counts its own ids, and a schedd that
    loses its queue starts them again.
    """
    rows = journal.execute(
        "SELECT drone FROM decisions WHERE job = ? AND drone IS NOT NULL"
        " GROUP BY drone ORDER BY min(id) DESC",
        [job_id],
    )
    return [uuid for (uuid,) in rows]


def with_reasons(
    journal: Connection,
    reasons: Iterable[Reason],
    since: float = -math.inf,
    until: float = math.inf,
    *,
    latest: int | None = None,
) -> list[Entry]:
    """Return the entries of a period that have one of these reasons, the oldest first.

    :param latest: Return only this many entries from the end. None returns all.
    """
    return _latest(journal, reasons, "at BETWEEN ? AND ?", (since, until), latest)


def between(
    journal: Connection,
    reasons: Iterable[Reason],
    first: Entry,
    last: Entry | None,
    latest: int,
) -> list[Entry]:
    """Return the same as ``with_reasons``, for the time from one entry to another.

    The dates do not matter here, so a step of the clock hides no entry.

    :param last: None for no end.
    """
    ids = first.id, math.inf if last is None else last.id
    return _latest(journal, reasons, "+id BETWEEN ? AND ?", ids, latest)


def _latest(
    journal: Connection,
    reasons: Iterable[Reason],
    condition: str,
    values: tuple[float, float],
    latest: int | None,
) -> list[Entry]:
    """Return the latest entries with one of these reasons that meet a condition."""
    names = _listed(reasons)
    # The inner query reads only the index, so it stays fast in a large journal.
    ids = (
        f"SELECT id FROM decisions INDEXED BY by_reason WHERE reason IN ({names})"
        f" AND {condition} ORDER BY id DESC LIMIT ?"
    )
    limit = -1 if latest is None else latest  # To SQLite, -1 means no limit.
    return _entries(journal, f"WHERE id IN ({ids}) ORDER BY id", *values, limit)


def drones(journal: Connection) -> list[str]:
    """Return the uuid of each drone that has an entry."""
    query = "SELECT DISTINCT drone FROM decisions WHERE drone IS NOT NULL"
    return [uuid for (uuid,) in journal.execute(query)]


def slots_like(journal: Connection, text: str) -> list[tuple[str, str]]:
    """Return the name and the drone of each slot that has joined, the latest first.

    :param text: has to be part of the entry, in any case. No slot is like "".
    """
    reasons = Reason.JOINED, Reason.BACK_IN_OVERLAY
    found = mentioning(journal, reasons, text)[::-1] if text else []
    return [(entry.evidence.get("slot", ""), entry.drone or "") for entry in found]


def mentioning(
    journal: Connection, reasons: Iterable[Reason], text: str, since: float = -math.inf
) -> list[Entry]:
    """Return the entries whose stored evidence has this text in any case, in order.

    :param since: Leave out the drones that were gone before this time.
    """
    clause = (
        f"WHERE reason IN ({_listed(reasons)}) AND instr(lower(evidence), ?) AND +drone"
        " NOT IN (SELECT drone FROM decisions WHERE reason = ? AND at < ?) ORDER BY id"
    )
    return _entries(journal, clause, storable(text.lower()), Reason.GONE.name, since)


def drones_by_site(
    journal: Connection, reasons: Iterable[Reason], since: float
) -> Counter[str]:
    """Return for each site how many different drones have one of these reasons."""
    query = (
        "SELECT site, count(DISTINCT drone) FROM decisions"
        f" WHERE reason IN ({_listed(reasons)}) AND at >= ? GROUP BY site"
    )
    return Counter(dict(journal.execute(query, [since])))


def _listed(reasons: Iterable[Reason]) -> str:
    return ",".join(f"'{reason.name}'" for reason in reasons)


def oldest(journal: Connection) -> float | None:
    """Return the time of the oldest entry, or None if there are no entries."""
    row = journal.execute("SELECT at FROM decisions ORDER BY id LIMIT 1").fetchone()
    return row[0] if row else None


def deleted_before(journal: Connection) -> float | None:
    """Return the time before which entries were deleted, for their age or for room.

    Return None if the journal still has its first entry, or has no entries.
    """
    row = journal.execute("SELECT id, at FROM decisions ORDER BY id LIMIT 1").fetchone()
    return row[1] if row and row[0] > 1 else None


def runs(journal: Connection) -> list[Run]:
    """Return the runs of the daemon, in their true order even if a date was wrong."""
    rows = journal.execute("SELECT started, alive, lost FROM runs ORDER BY rowid")
    return list(map(Run._make, rows))

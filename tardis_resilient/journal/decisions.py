"""The table of decisions, and that of the daemon's runs"""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import islice
from sqlite3 import Connection
from typing import NamedTuple

from ..core.model.decision import Decision, Evidence
from ..core.model.drone import Intent, JobPhase, OverlayStatus, SiteStatus, StartdPhase
from ..core.model.reasons import Reason
from .evidence import MAX_TEXT_LENGTH, decode, encode

#: the column ``subject``: what has changed
JOB, STARTD, INTENT = "job", "startd", "intent"
JOB_VERDICT, STARTD_VERDICT = "site status", "overlay status"
_SUBJECTS: dict[type, str] = {
    JobPhase: JOB,
    StartdPhase: STARTD,
    Intent: INTENT,
    SiteStatus: JOB_VERDICT,
    OverlayStatus: STARTD_VERDICT,
}
_COLUMNS = "at, reason, drone, site, job, subject, old, new, payloads, evidence"
#: SQLite before 3.32 takes 999 values in a statement
_ROWS_AT_ONCE = 99


class Entry(NamedTuple):
    """A decision as it is stored"""

    id: int
    at: float
    reason: Reason
    drone: str | None
    site: str
    job: str | None
    subject: str | None
    old: str | None
    new: str | None
    payloads: int | None
    evidence: Evidence


class Run(NamedTuple):
    """One start of the daemon"""

    started: float
    #: when it last wrote
    alive: float
    #: decisions that it had to drop, as the journal could not be written
    lost: int


class Tally(NamedTuple):
    """Decisions with one reason that share a site, a part of a period, and evidence"""

    site: str
    part: int
    evidence: Evidence
    decisions: int


def storable(text: str) -> str:
    """SQLite takes only what can be written in UTF-8"""
    return text[:MAX_TEXT_LENGTH].encode(errors="backslashreplace").decode()


def _row(decision: Decision, offset: float) -> tuple[object, ...]:
    at, reason, drone, site, before, after, evidence, payloads = decision
    return (
        *(at + offset, reason.name, drone and storable(drone), storable(site)),
        evidence.get("job"),
        _SUBJECTS.get(type(after)),
        None if before is None else before.name,
        None if after is None else after.name,
        None if payloads is None else min(payloads, 2**31),
        encode(evidence),
    )


def append(journal: Connection, decisions: Iterable[Decision], offset: float) -> None:
    """Not with ``executemany``, which waits for the GIL after each row: beside a busy
    event loop, it would keep the journal locked for longer than the commands wait.

    :param offset: from the core's clock to seconds since the epoch
    """
    rows = (_row(decision, offset) for decision in decisions)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        places = ",".join(["(?,?,?,?,?,?,?,?,?,?)"] * len(some))
        insert = f"INSERT INTO decisions ({_COLUMNS}) VALUES {places}"
        journal.execute(insert, [value for row in some for value in row])


def _entries(journal: Connection, clause: str, *values: object) -> Iterator[Entry]:
    """Without the reasons that a later release has added"""
    rows = journal.execute(f"SELECT id, {_COLUMNS} FROM decisions {clause}", values)
    for number, at, name, *rest, evidence in rows.fetchall():
        if (reason := Reason.__members__.get(name)) is not None:
            yield Entry._make((number, at, reason, *rest, decode(evidence)))


def of_drone(journal: Connection, uuid: str) -> list[Entry]:
    return list(_entries(journal, "WHERE drone = ? ORDER BY id", storable(uuid)))


def drones_with_job(journal: Connection, job_id: str) -> list[str]:
    """The latest first: ids start again, and each schedd has its own"""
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
    latest: int = -1,
) -> list[Entry]:
    """In their order. With ``latest``, only so many of them."""
    names = ",".join(f"'{reason.name}'" for reason in reasons)
    # The index alone finds the ids, however many rows there are.
    ids = (
        f"SELECT id FROM decisions INDEXED BY by_reason WHERE reason IN ({names})"
        " AND at BETWEEN ? AND ? ORDER BY id DESC LIMIT ?"
    )
    clause = f"WHERE id IN ({ids}) ORDER BY id"
    return list(_entries(journal, clause, since, until, latest))


def tally(
    journal: Connection, reason: Reason, since: float, step: float
) -> list[Tally]:
    """:param step: the seconds of each part of the period"""
    rows = journal.execute(
        "SELECT site, CAST((at - ?1) / ?2 AS INTEGER), evidence, count(*)"
        " FROM decisions WHERE reason = ?3 AND at >= ?1 GROUP BY 1, 2, 3",
        (since, step, reason.name),
    )
    return [Tally(site, part, decode(text), n) for site, part, text, n in rows]


def with_cause(journal: Connection, cause: str, since: float) -> list[Entry]:
    """The entries ``GONE`` that name this cause"""
    clause = "WHERE reason = ? AND at >= ? AND instr(evidence, ?)"
    return list(_entries(journal, clause, Reason.GONE.name, since, json.dumps(cause)))


def drones_by_site(journal: Connection, reason: Reason, since: float) -> dict[str, int]:
    """How many different drones have had a decision for this reason"""
    return dict(
        journal.execute(
            "SELECT site, count(DISTINCT drone) FROM decisions"
            " WHERE reason = ? AND at >= ? GROUP BY site",
            (reason.name, since),
        )
    )


def oldest(journal: Connection) -> float | None:
    row = journal.execute("SELECT at FROM decisions ORDER BY id LIMIT 1").fetchone()
    return row[0] if row else None


def complete_since(journal: Connection) -> float:
    """What was before has been deleted, for its age or to make room"""
    row = journal.execute("SELECT id, at FROM decisions ORDER BY id LIMIT 1").fetchone()
    return row[1] if row and row[0] > 1 else -math.inf


def runs(journal: Connection) -> list[Run]:
    rows = journal.execute("SELECT started, alive, lost FROM runs ORDER BY started")
    return list(map(Run._make, rows))

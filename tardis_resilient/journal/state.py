"""Reads and writes what holds now: which daemon runs, and what each drone waits for.

The daemon adds these two tables to a journal that lacks them. Releases that do not know
the tables ignore them, so they need no new format. But after such a release has run,
the tables are out of date, and count as missing. All times are seconds since the epoch.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from sqlite3 import Connection
from typing import NamedTuple

from ..core.model.handover import Handover, OpenOutage
from .decisions import storable
from .pools import Pool
from .usage import Span

_TABLES = (
    """CREATE TABLE IF NOT EXISTS daemon (
        run REAL NOT NULL, pid INTEGER NOT NULL, host TEXT NOT NULL,
        version TEXT NOT NULL, files TEXT NOT NULL, orders_taken TEXT NOT NULL,
        handover TEXT NOT NULL
    )""",
    "CREATE TABLE IF NOT EXISTS waits (drone TEXT PRIMARY KEY, waits TEXT NOT NULL)",
)
_COLUMNS = "pid, host, version, files, orders_taken, handover"
#: A row has two values, and SQLite before 3.32 takes at most 999 in one statement.
_ROWS_PER_STATEMENT = 499


class Daemon(NamedTuple):
    """What one run of the daemon says about itself."""

    pid: int
    host: str
    version: str
    #: The digest of each YAML file that it has loaded, by path. Empty if unknown.
    files: Mapping[str, str]
    #: The ``orders.fingerprint`` of the orders that it follows.
    orders_taken: str = ""
    handover: Handover = Handover((), {})


class Wait(NamedTuple):
    """One thing that a drone waits for, in the words of ``core/waits.py``."""

    what: str
    since: float
    source: str | None
    setting: str | None
    until: float | None
    ends: str


class State(NamedTuple):
    """All that a write stores besides the decisions."""

    daemon: Daemon
    #: The waits of each drone that has any, by uuid.
    waits: Mapping[str, Sequence[Wait]]
    #: The drones whose waits have changed since the last write. None stands for all.
    changed: Collection[str] | None
    #: These two go to the tables of ``pools`` and ``usage``.
    pools: Sequence[Pool] = ()
    spans: Sequence[Span] = ()


def store(journal: Connection, run: float, state: State) -> None:
    """Bring both tables up to date, for the run that started at ``run``."""
    for table in _TABLES:
        journal.execute(table)
    pid, host, version, files, taken, handover = state.daemon
    journal.execute("DELETE FROM daemon")
    journal.execute(
        f"INSERT INTO daemon (run, {_COLUMNS}) VALUES (?,?,?,?,?,?,?)",
        (run, pid, host, version, json.dumps(files), taken, json.dumps(handover)),
    )
    if state.changed is None:
        journal.execute("DELETE FROM waits")
    uuids = list(state.waits if state.changed is None else state.changed)
    # ``decisions.append`` says why we do not use ``executemany``.
    for start in range(0, len(uuids), _ROWS_PER_STATEMENT):
        chunk = uuids[start : start + _ROWS_PER_STATEMENT]
        places = ",".join("?" * len(chunk))
        delete = f"DELETE FROM waits WHERE drone IN ({places})"
        journal.execute(delete, list(map(storable, chunk)))
        rows = [
            (storable(u), json.dumps(w)) for u in chunk if (w := state.waits.get(u))
        ]
        if places := ",".join(["(?,?)"] * len(rows)):
            values = [value for row in rows for value in row]
            journal.execute(
                f"REPLACE INTO waits (drone, waits) VALUES {places}", values
            )


def daemon(journal: Connection) -> Daemon | None:
    """Return the daemon of the latest run, or None if it has left no record."""
    if not journal.execute("PRAGMA table_info(daemon)").fetchall():
        return None
    for pid, host, version, files, taken, handover in journal.execute(
        f"SELECT {_COLUMNS} FROM daemon"
        " WHERE run = (SELECT started FROM runs ORDER BY rowid DESC LIMIT 1)"
    ).fetchall():
        with suppress(ValueError, TypeError):  # A damaged row counts as missing.
            outages, starts = json.loads(handover)
            passed_on = Handover(list(map(OpenOutage._make, outages)), starts)
            return Daemon(pid, host, version, json.loads(files), taken, passed_on)
    return None


def waits_of(journal: Connection, uuid: str) -> list[Wait]:
    """Return what a drone waits for. Call this only if ``daemon`` finds a daemon."""
    query = "SELECT waits FROM waits WHERE drone = ?"
    rows = journal.execute(query, [storable(uuid)]).fetchall()
    with suppress(ValueError, TypeError):
        return [Wait(*wait) for (waits,) in rows for wait in json.loads(waits)]
    return []

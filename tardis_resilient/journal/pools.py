"""Reads and writes what the daemon knows of each pool: its figures, and its limit.

Like the tables of ``state``, this table needs no new format, and it counts as missing
after a release that does not know it has run.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Connection

_TABLE = "CREATE TABLE IF NOT EXISTS pools (run REAL NOT NULL, pools TEXT NOT NULL)"


@dataclass
class Pool:
    """One machine type at one site. The fields are those of the JSON output.

    Demand, supply and quota are in cores. A field is None if we do not know it.
    """

    site: str
    machine_type: str
    #: The pool's share, and the controller's whole demand. Only our factory tells them.
    demand: float | None = None
    total_demand: float | None = None
    supply: float | None = None
    #: The quota of the whole site. Also None if the site has none.
    quota: float | None = None
    #: The number of drones in each state of ``core/census.py`` that has any.
    drones: dict[str, int] | None = None
    #: The longest wait for a job to start, and that job's drone. None if no job waits.
    longest_wait_seconds: int | None = None
    longest_waiting: str | None = None
    #: The same for a drone whose job runs, and which has not joined the overlay.
    longest_join_seconds: int | None = None
    longest_joining: str | None = None
    #: The kind of limit: "quota", "pause", "backoff", "outage", "jdl" or "start". This
    #: and all further fields are None if only the demand limits the pool.
    limited_by: str | None = None
    #: The same, but a quota can also be "job_limit", which is a limit of the schedd.
    #: An outage can also be "submit" if submits fail, or "registry".
    limit_detail: str | None = None
    #: The rest of the sentence "It gets no more drones, because ...".
    limit_text: str | None = None
    limited_since: str | None = None
    #: When a pause ends, or when the next try is due. Also None if no time is set.
    limited_until: str | None = None
    #: A sentence on what ends the limit.
    limit_ends: str | None = None


def store(journal: Connection, run: float, pools: Sequence[Pool]) -> None:
    """Replace the pools with those of the run that started at ``run``."""
    journal.execute(_TABLE)
    journal.execute("DELETE FROM pools")
    text = json.dumps(list(map(vars, pools)))
    journal.execute("INSERT INTO pools VALUES (?,?)", (run, text))


def read(journal: Connection) -> list[Pool]:
    """Return the pools as the daemon's latest run has last written them."""
    if journal.execute("PRAGMA table_info(pools)").fetchall():
        rows = journal.execute(
            "SELECT pools FROM pools"
            " WHERE run = (SELECT started FROM runs ORDER BY rowid DESC LIMIT 1)"
        ).fetchall()
        with suppress(ValueError, TypeError):  # A damaged row counts as missing.
            return [Pool(**pool) for (text,) in rows for pool in json.loads(text)]
    return []

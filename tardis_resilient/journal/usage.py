"""Reads and writes the core-seconds of each site, which ``report`` adds up.

The daemon sums them over *spans* of a few minutes. A span has a row for each site that
had cores, and a row with an empty site, which shows that the daemon saw that time.
``store`` adds the table if the journal lacks it. All times are seconds since the epoch.
"""

from collections.abc import Iterable, Mapping
from sqlite3 import Connection
from typing import NamedTuple

from .decisions import storable


class CoreSeconds(NamedTuple):
    """The sums over time of the cores that ``Count`` in ``core/census.py`` explains."""

    supplied: float = 0
    used: float = 0
    starting: float = 0
    draining: float = 0
    unmeasured: float = 0


class Span(NamedTuple):
    began: float
    seconds: float
    by_site: Mapping[str, CoreSeconds]


_TABLE = """CREATE TABLE IF NOT EXISTS usage (
    began REAL NOT NULL, seconds REAL NOT NULL, site TEXT NOT NULL, supplied REAL,
    used REAL, starting REAL, draining REAL, unmeasured REAL, PRIMARY KEY (began, site)
) WITHOUT ROWID"""
#: Selects the spans that overlap the period from ``?1`` to ``?2``.
_IN_PERIOD = "began < ?2 AND began + seconds > ?1 AND seconds > 0"


def store(journal: Connection, spans: Iterable[Span]) -> None:
    """Write these spans. A span that has grown replaces its earlier rows."""
    journal.execute(_TABLE)
    for began, seconds, by_site in spans:
        for site, sums in {**by_site, "": CoreSeconds()}.items():
            row = (began, seconds, storable(site), *sums)
            journal.execute("REPLACE INTO usage VALUES (?,?,?,?,?,?,?,?)", row)


def delete_before(journal: Connection, moment: float) -> None:
    journal.execute(_TABLE)
    journal.execute("DELETE FROM usage WHERE began < ?", [moment])


def by_site(journal: Connection, since: float, until: float) -> dict[str, CoreSeconds]:
    """Add up a period. A span at its edge counts by the part that lies within it."""
    if not _exists(journal):
        return {}
    part = "(min(began + seconds, ?2) - max(began, ?1)) / seconds"
    totals = ", ".join(f"total({name} * {part})" for name in CoreSeconds._fields)
    query = f"SELECT site, {totals} FROM usage WHERE {_IN_PERIOD} AND site != ''"
    rows = journal.execute(f"{query} GROUP BY site", (since, until))
    return {site: CoreSeconds(*sums) for site, *sums in rows}


def gaps(journal: Connection, since: float, until: float) -> list[tuple[float, float]]:
    """Return the start and the end of each second or more that no span covers."""
    query = f"SELECT began, seconds FROM usage WHERE {_IN_PERIOD} AND site = ''"
    spans = (
        journal.execute(query, (since, until)).fetchall() if _exists(journal) else ()
    )
    found, covered = [], since
    for began, seconds in [*sorted(spans), (until, 0)]:
        if began - covered >= 1:
            found.append((covered, began))
        covered = max(covered, began + seconds)
    return found


def _exists(journal: Connection) -> bool:
    return bool(journal.execute("PRAGMA table_info(usage)").fetchall())

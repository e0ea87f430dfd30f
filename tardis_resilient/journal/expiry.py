"""Deletes the rows that are older than ``MAX_AGE``, whatever the date has done.

A row's date does not tell its age, because the date may have jumped since: at a step of
the clock, at a standstill of the daemon, or between two runs. So the daemon records
each jump in the table ``jumps``, and no row ages by a jump.

A short break between two runs does count, or a daemon that runs for an hour a day would
keep its rows for years. But the longest such break does not count, because that break
may be a start with a wrong date.
"""

from sqlite3 import Connection

from . import usage

#: Seconds for which the journal keeps a row.
MAX_AGE = 30 * 86400
#: The most seconds of a short break between two runs.
_SHORT_BREAK = 2 * 86400
#: Only this module uses the table, and makes it. So the table needs no new format.
_TABLE = """CREATE TABLE IF NOT EXISTS jumps (
    id INTEGER PRIMARY KEY, at REAL NOT NULL, seconds REAL NOT NULL,
    restart INTEGER NOT NULL
)"""


def note_jump(journal: Connection, at: float, seconds: float, *, restart: bool) -> None:
    """Record that the date has jumped to ``at``, by this many seconds.

    :param restart: Whether the jump is the break between two runs.
    """
    journal.execute(_TABLE)
    journal.execute("INSERT INTO jumps VALUES (NULL,?,?,?)", (at, seconds, restart))


def delete_expired(journal: Connection, at: float, most: int) -> bool:
    """Delete the rows that have expired at the date ``at``, but at most ``most``
    decisions. Return False if more may be left."""
    moment = _expired_before(journal, at)
    journal.execute("DELETE FROM orders WHERE ends < ?", [moment])
    journal.execute("DELETE FROM runs WHERE alive < ?", [moment])
    usage.delete_before(journal, moment)
    # A decision with a date in the future has expired once a later decision has.
    decisions = (
        "DELETE FROM decisions WHERE id IN (SELECT id FROM decisions"
        " WHERE id <= (SELECT max(+id) FROM decisions WHERE at < ?1)"
        " AND at NOT BETWEEN ?1 AND ?2 ORDER BY id LIMIT ?3)"
    )
    return journal.execute(decisions, (moment, at, most)).rowcount < most


def _expired_before(journal: Connection, at: float) -> float:
    """Return a date that is earlier than the date of each row that has not expired.

    We go back through the jumps of the last ``MAX_AGE``, and delete the older jumps.
    """
    journal.execute(_TABLE)
    # What the clock would have shown ``MAX_AGE`` ago, as it was set before each jump.
    moment = earliest = at - MAX_AGE
    longest_break = 0.0
    query = "SELECT id, at, seconds, restart FROM jumps ORDER BY id DESC"
    for number, jumped_at, seconds, restart in journal.execute(query).fetchall():
        if jumped_at < moment - longest_break:
            journal.execute("DELETE FROM jumps WHERE id <= ?", [number])
            break
        if restart and 0 < seconds <= _SHORT_BREAK:
            longest_break = max(longest_break, seconds)
        else:
            moment -= seconds
            earliest = min(earliest, moment)
    return earliest - longest_break

"""The daemon's work on the journal: read orders, write decisions, delete old rows."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection

from ..core.model.decision import Decision
from ..core.model.reasons import Reason
from ..core.orders import Order
from . import decisions, orders
from .file import JournalFile, NoJournal

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: Seconds for which the journal keeps a row.
MAX_AGE = 30 * 86400
#: Above this size, rows are deleted before they reach ``MAX_AGE``.
MAX_BYTES = 500 * 10**6
#: Seconds between two writes of an idle daemon. They show the commands that it runs.
ALIVE_INTERVAL = 60
#: Seconds between two searches for rows that are older than ``MAX_AGE``.
_EXPIRY_INTERVAL = 3600
#: The most decisions that one statement deletes, so that a write stays short.
_ROWS_PER_DELETE = 20_000
#: About this many decisions are stored for a drone that never gets a job.
_ROWS_PER_JOBLESS_DRONE = 5
_OLDEST_IDS = "SELECT id FROM decisions ORDER BY id LIMIT ?"


class Writer:
    """The journal of one run of the daemon.

    The methods that use the file block, and raise ``Failure`` if it is unusable. All
    times are seconds since the epoch.

    Each write updates this run's row in the table ``runs``. If that row is missing
    later, somebody has deleted or replaced the file. The next write then puts the
    orders back, so that the loss of the file does not lift a pause.
    """

    def __init__(self, registry: Path, started: float):
        self._file = JournalFile(registry)
        #: The key of this run in the table ``runs``.
        self._started = started
        #: The orders of the last good read.
        self.orders: Sequence[Order] = ()
        #: When we last wrote. None until the first write.
        self._written: float | None = None
        #: When we last deleted all expired rows. None until the first time.
        self._expired: float | None = None
        #: Whether the last read found the file missing or replaced.
        self._file_lost = False

    def read_orders(self, at: float) -> None:
        """Update ``orders``, unless the file is missing or has been replaced."""
        with suppress(NoJournal), self._file.reading() as journal:
            if not self._is_replaced(journal):
                self.orders = orders.ending_after(journal, at)
                return
        self._file_lost = True

    def is_due(self, at: float) -> bool:
        """Return whether a write is needed even if there are no new decisions."""
        return self._file_lost or _has_passed(ALIVE_INTERVAL, self._written, at)

    def write(
        self, batch: Sequence[Decision], at: float, offset: float, lost: int
    ) -> None:
        """Append ``batch`` and delete old rows, in one transaction.

        :param offset: What to add to the core's clock to get seconds since the epoch.
        :param lost: How many decisions this run has dropped so far.
        """
        started = self._started
        with self._file.writing(daemon=True) as journal:
            if replaced := self._is_replaced(journal):
                # The new file must not seem to cover the time whose rows are lost.
                started = batch[0].at + offset if batch else at
                stored = orders.ending_after(journal, at)
                orders.give(journal, (o for o in self.orders if o not in stored))
            journal.execute("REPLACE INTO runs VALUES (?,?,?)", (started, at, lost))
            if _has_passed(_EXPIRY_INTERVAL, self._expired, at):
                if _delete_older(journal, at - MAX_AGE):
                    self._expired = at
            decisions.append(journal, batch, offset)
            _make_room(journal)
        self._started, self._written, self._file_lost = started, at, False
        if replaced:
            logger.warning(
                "The journal %s was deleted or replaced. We write to the new file, and"
                " have put the pauses back.",
                self._file.path,
            )

    def _is_replaced(self, journal: Connection) -> bool:
        """Return whether we have written before, and this file does not show it."""
        if self._written is None:
            return False
        query = "SELECT 1 FROM runs WHERE started = ?"
        return journal.execute(query, [self._started]).fetchone() is None


def _has_passed(interval: float, since: float | None, now: float) -> bool:
    """Return whether ``interval`` is over. A clock that is set back counts too."""
    return since is None or abs(now - since) >= interval


def _delete_older(journal: Connection, moment: float) -> bool:
    """Delete rows from before ``moment``. Return False if more may be left."""
    journal.execute("DELETE FROM orders WHERE ends < ?", [moment])
    journal.execute("DELETE FROM runs WHERE alive < ?", [moment])
    old = f"DELETE FROM decisions WHERE id IN ({_OLDEST_IDS}) AND at < ?"
    return journal.execute(old, (_ROWS_PER_DELETE, moment)).rowcount < _ROWS_PER_DELETE


def _make_room(journal: Connection) -> None:
    """Delete decisions until the journal fits into ``MAX_BYTES``.

    The drones that never got a job go first. In an outage, COBalD requests new drones
    every 30 seconds, and their rows would soon push out all others.
    """
    jobless = (
        "DELETE FROM decisions WHERE drone IN (SELECT drone FROM decisions"
        " WHERE reason = ? ORDER BY at LIMIT ?)"
    )
    oldest = f"DELETE FROM decisions WHERE id IN ({_OLDEST_IDS})"
    drones = _ROWS_PER_DELETE // _ROWS_PER_JOBLESS_DRONE
    while _bytes_in_use(journal) > MAX_BYTES:
        if not journal.execute(jobless, (Reason.NOT_SUBMITTED.name, drones)).rowcount:
            if not journal.execute(oldest, [_ROWS_PER_DELETE]).rowcount:
                return


def _bytes_in_use(journal: Connection) -> int:
    """Return the file's size without its free pages, which SQLite uses again."""
    (used,) = journal.execute(
        "SELECT (page_count - freelist_count) * page_size"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()
    return int(used)

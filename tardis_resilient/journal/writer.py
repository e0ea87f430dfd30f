"""The daemon's use of the journal, in one run. Each call blocks, and can fail."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from sqlite3 import Connection

from ..core.model.decision import Decision
from ..core.model.reasons import Reason
from ..core.orders import Order
from . import decisions, orders
from .file import JournalFile, NoJournal

logger = logging.getLogger("cobald.runtime.tardis.resilient")

KEPT_FOR = 30 * 86400
MOST_BYTES = 500 * 10**6
#: seconds between two notes that the daemon runs, and between two looks for old rows
ALIVE_EVERY, _TIDY_EVERY = 60, 3600
#: rows that are deleted in one go
_AT_ONCE = 20_000
_OLDEST = "SELECT id FROM decisions ORDER BY id LIMIT ?"


class Writer:
    """All times are seconds since the epoch"""

    def __init__(self, registry: Path, started: float):
        self._file, self._started = JournalFile(registry), started
        #: as last read. They are put back if the journal is lost.
        self.orders: Sequence[Order] = ()
        self._written: float | None = None
        self._tidied = -math.inf
        self._vanished = False

    def read_orders(self, at: float) -> None:
        try:
            with self._file.reading() as journal:
                if self._written is None or self._has_this_run(journal):
                    self.orders = orders.ending_after(journal, at)
                    return
        except NoJournal:
            pass
        self._vanished = True

    def is_due(self, at: float) -> bool:
        """Whether to write even without decisions"""
        last = self._written
        return last is None or self._vanished or abs(at - last) >= ALIVE_EVERY

    def write(
        self, batch: Sequence[Decision], at: float, offset: float, lost: int
    ) -> None:
        """:param offset: from the core's clock to ours
        :param lost: decisions that this run has dropped
        """
        started = self._started
        with self._file.writing(daemon=True) as journal:
            if anew := self._written is not None and not self._has_this_run(journal):
                started = batch[0].at + offset if batch else at
                there = orders.ending_after(journal, at)
                orders.give(journal, (o for o in self.orders if o not in there))
            journal.execute("REPLACE INTO runs VALUES (?,?,?)", (started, at, lost))
            if abs(at - self._tidied) >= _TIDY_EVERY:
                if _drop_older(journal, at - KEPT_FOR):
                    self._tidied = at
            decisions.append(journal, batch, offset)
            _make_room(journal)
        self._started, self._written, self._vanished = started, at, False
        if anew:
            logger.warning(
                "The journal %s was deleted or replaced. We write to the new one, and"
                " have put the pauses back.",
                self._file.path,
            )

    def _has_this_run(self, journal: Connection) -> bool:
        query = "SELECT 1 FROM runs WHERE started = ?"
        return journal.execute(query, [self._started]).fetchone() is not None


def _drop_older(journal: Connection, moment: float) -> bool:
    """False if more are left for the next write"""
    journal.execute("DELETE FROM orders WHERE ends < ?", [moment])
    journal.execute("DELETE FROM runs WHERE alive < ?", [moment])
    old = f"DELETE FROM decisions WHERE id IN ({_OLDEST}) AND at < ?"
    return journal.execute(old, (_AT_ONCE, moment)).rowcount < _AT_ONCE


def _make_room(journal: Connection) -> None:
    """First go the drones that never had a job: in an outage, COBalD orders new ones
    every 30 seconds, which would soon crowd out all else."""
    jobless = (
        "DELETE FROM decisions WHERE drone IN (SELECT drone FROM decisions"
        " WHERE reason = ? ORDER BY at LIMIT ?)"
    )
    while _bytes_in_use(journal) > MOST_BYTES:
        if not (
            journal.execute(
                jobless, (Reason.NOT_SUBMITTED.name, _AT_ONCE // 5)
            ).rowcount
            or journal.execute(
                f"DELETE FROM decisions WHERE id IN ({_OLDEST})", [_AT_ONCE]
            ).rowcount
        ):
            return


def _bytes_in_use(journal: Connection) -> int:
    """The file does not shrink, but its free pages are used again"""
    (used,) = journal.execute(
        "SELECT (page_count - freelist_count) * page_size"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()
    return int(used)

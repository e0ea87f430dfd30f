"""The daemon's work on the journal: read orders, write decisions, delete old rows."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from ..core.model.decision import Decision
from ..core.model.reasons import Cause, Reason
from ..core.orders import Order
from . import decisions, ends, expiry, orders, pools, state, usage
from .file import JournalFile, NoJournal
from .schedule import SMALLEST_JUMP

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: Above this size, rows are deleted before they expire.
MAX_BYTES = 500 * 10**6
#: Seconds between two writes of an idle daemon. They show the commands that it runs.
ALIVE_INTERVAL = 60
#: Seconds between two searches for rows that have expired.
_EXPIRY_INTERVAL = 3600
#: The most decisions that one statement deletes, so that a write stays short.
_ROWS_PER_DELETE = 20_000
#: About this many decisions are stored for a drone that never gets a job.
_ROWS_PER_JOBLESS_DRONE = 5


class LastRun(NamedTuple):
    #: When that run of the daemon last wrote.
    alive: float
    #: None if that run was of a release that does not record itself.
    daemon: state.Daemon | None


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
        #: Their ``orders.fingerprint``.
        self.fingerprint = ""
        self._has_read = False
        #: The file's time of modification at the last read. None if it had none.
        self._read_stamp: int | None = None
        #: When we last wrote. None until the first write.
        self._written: float | None = None
        #: The ``offset`` of the last write.
        self._offset = 0.0
        #: When we last deleted all expired rows. None until the first time.
        self._expired: float | None = None
        #: Whether the last read found the file missing or replaced.
        self._file_lost = False

    def read_orders(self, after: float) -> LastRun | None:
        """Update ``orders``, unless the file is missing or has been replaced.

        The first good read returns the daemon's previous run, if there was one. Every
        other read returns None.

        :param after: Leave out the orders that have ended by this time.
        """
        self._read_stamp = self._stamp()
        with suppress(NoJournal), self._file.reading() as journal:
            if not self._is_replaced(journal):
                # In this order, we never confirm an order that we have not read.
                fingerprint = orders.fingerprint(journal)
                self.orders = orders.ending_after(journal, after)
                is_first = not self._has_read and self._written is None
                runs = decisions.runs(journal) if is_first else []
                last = state.daemon(journal) if runs else None
                self._has_read, self.fingerprint = True, fingerprint
                return LastRun(runs[-1].alive, last) if runs else None
        self._file_lost = True
        return None

    def has_changed(self) -> bool:
        """Return whether the file seems to have changed since we read the orders."""
        return self._stamp() != self._read_stamp

    def _stamp(self) -> int | None:
        with suppress(OSError):
            return self._file.path.stat().st_mtime_ns
        return None

    def read_causes(self) -> dict[str, Cause]:
        """Return the cause of each drone that has begun to end, and is not gone."""
        with self._file.reading() as journal:
            return ends.unfinished(journal)

    def is_due(self, at: float) -> bool:
        """Return whether a write is needed even if there are no new decisions."""
        return self._file_lost or _has_passed(ALIVE_INTERVAL, self._written, at)

    def write(
        self,
        batch: Sequence[Decision],
        at: float,
        offset: float,
        lost: int,
        moves: Mapping[Order, Order] | None = None,
        present: state.State | None = None,
    ) -> None:
        """Append ``batch``, move orders and delete old rows, in one transaction.

        :param batch: The decisions, each with its date.
        :param offset: The date minus ``clock.now``. A change shows a jump of the date.
        :param lost: How many decisions this run has dropped so far.
        :param moves: For each order whose times have moved, the moved order.
        :param present: What the daemon is, and what it knows of its drones and pools.
        """
        # A run must not end before it starts, even if the clock has been set back.
        started, moves = min(self._started, at), moves or {}
        with self._file.writing(daemon=True) as journal:
            if replaced := self._is_replaced(journal):
                # The new file must not seem to cover the time whose rows are lost.
                started = min(batch[0].at, at) if batch else at
                stored = orders.ending_after(journal, -math.inf)
                known = {order._replace(id=None) for order in stored}
                lacking = [o for o in self.orders if o._replace(id=None) not in known]
                orders.give(journal, lacking)
                present = present and present._replace(changed=None)
            self._note_jump(journal, at, offset)
            orders.move(journal, moves)
            journal.execute("DELETE FROM runs WHERE started = ?", [self._started])
            journal.execute("REPLACE INTO runs VALUES (?,?,?)", (started, at, lost))
            if _has_passed(_EXPIRY_INTERVAL, self._expired, at):
                if expiry.delete_expired(journal, at, _ROWS_PER_DELETE):
                    self._expired = at
            decisions.append(journal, batch)
            if present is not None:
                state.store(journal, started, present)
                pools.store(journal, started, present.pools)
                usage.store(journal, present.spans)
            _make_room(journal)
        self._started, self._written, self._file_lost = started, at, False
        self._offset = offset
        self.orders = [moves.get(order, order) for order in self.orders]
        if replaced:
            logger.warning(
                "The journal %s was deleted or replaced. We write to the new file, and"
                " have put the pauses back.",
                self._file.path,
            )

    def _note_jump(self, journal: Connection, at: float, offset: float) -> None:
        """Record by how much the date has jumped since the last write of any run."""
        if self._written is not None:
            if abs(jump := offset - self._offset) >= SMALLEST_JUMP:
                expiry.note_jump(journal, at, jump, restart=False)
        elif runs := decisions.runs(journal):
            expiry.note_jump(journal, at, at - runs[-1].alive, restart=True)
        elif given := orders.ending_after(journal, -math.inf):
            # A command has made the journal before the daemon's first run.
            expiry.note_jump(journal, at, max(at - given[0].starts, 0), restart=True)

    def _is_replaced(self, journal: Connection) -> bool:
        """Return whether we have written before, and this file does not show it."""
        if self._written is None:
            return False
        query = "SELECT 1 FROM runs WHERE started = ?"
        return journal.execute(query, [self._started]).fetchone() is None


def _has_passed(interval: float, since: float | None, now: float) -> bool:
    """Return whether ``interval`` is over. A clock that is set back counts too."""
    return since is None or not 0 <= now - since < interval


def _make_room(journal: Connection) -> None:
    """Delete decisions until the journal fits into ``MAX_BYTES``.

    The drones that never got a job go first. In an outage, COBalD requests new drones
    every 30 seconds, and their rows would soon push out all others.
    """
    jobless = (
        "DELETE FROM decisions WHERE drone IN (SELECT drone FROM decisions"
        " WHERE reason = ? ORDER BY at LIMIT ?)"
    )
    oldest = (
        "DELETE FROM decisions WHERE id IN"
        " (SELECT id FROM decisions ORDER BY id LIMIT ?)"
    )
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

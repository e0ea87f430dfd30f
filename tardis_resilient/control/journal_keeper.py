"""Write the core's decisions to the journal, and tell the core the operator's orders.

The commands ``pause`` and ``drain`` write their orders into the journal, so the daemon
has to read the journal as well as write it. One background task does both. Each write
also tells the commands what the daemon is, which orders it has taken, what its drones
wait for, and what its pools have and supply.

No drone waits for the journal. Only the first queries to HTCondor wait for the orders,
and only for a few seconds. While the journal fails, decisions wait in memory, and each
order that we last read stays in force until its end.
"""

import asyncio
import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from .. import __version__, blocking
from ..clock import now, wall_time
from ..core.fleet import Fleet
from ..core.model.decision import Decision
from ..core.model.events import EndCausesRead, HandoverRead, OrdersChanged
from ..core.orders import Order
from ..failures import Failure, Timeout
from ..host import lock
from ..journal.pools import Pool
from ..journal.schedule import Schedule
from ..journal.state import Daemon, State
from ..journal.writer import Writer
from ..pacing import Alarm, Background, FailureStreak, as_failure, within
from ..telemetry import metrics
from ..wording import abbreviate, format_time
from . import Tell
from .pool_board import PoolBoard
from .usage_meter import UsageMeter
from .wait_list import WaitList

logger = logging.getLogger("cobald.runtime.tardis.resilient")

T = TypeVar("T")

#: The most seconds between two reads of the orders.
_READ_EVERY = 15
#: The seconds between two looks at the file's time. A change makes us read at once,
#: because a command waits until we have taken its order. In a steady pool, these looks
#: and the reads are most of what the journal costs.
_STAT_FILE_EVERY = 5
#: The seconds for which decisions are gathered, so that one write takes many of them.
_GATHER_TIME = 1
#: The most decisions in one write.
_MAX_BATCH = 20_000
#: The most decisions that wait in memory while the journal fails. We drop the oldest.
_MAX_BACKLOG = 100_000
#: The most seconds that the first queries to HTCondor wait for the orders.
_FIRST_READ_TIMEOUT = 3
#: The most seconds that they wait for the causes of the drones that were ending.
_CAUSES_TIMEOUT = 5
#: The seconds after which a read or a write counts as hung.
_HUNG_AFTER = 30


class JournalKeeper:
    """The daemon's link to the journal, which is a file beside ``registry``.

    :param files: the digest of each YAML file that the daemon has loaded, by its path
    """

    def __init__(
        self,
        registry: Path,
        files: Mapping[str, str],
        fleet: Fleet,
        board: PoolBoard,
        tell: Tell,
    ):
        self._registry, self._fleet, self._board = registry, fleet, board
        self._meter = UsageMeter()
        #: The pools as we last described them, and as the journal has them.
        self._pools: Sequence[Pool] = []
        self._pools_written: Sequence[Pool] = []
        self._writer = Writer(registry, wall_time())
        self._schedule = Schedule(_offset())
        self._wait_list = WaitList(fleet, self._schedule)
        self._tell = tell
        #: What we say about ourselves, with the orders that the core has been told.
        self._daemon = Daemon(os.getpid(), socket.gethostname(), __version__, files)
        #: The ``orders_taken`` of the last good write.
        self._orders_confirmed = ""
        #: The decisions that are not written yet, with their dates, the oldest first.
        self._backlog: deque[Decision] = deque()
        #: How many decisions we have dropped from a full backlog.
        self._lost = 0
        #: The orders that we last told the core.
        self._in_force: Sequence[Order] = []
        self._read_interval: float = _READ_EVERY
        #: Set once no query has to wait for the first read of the orders.
        self._first_read = asyncio.Event()
        self._new_decisions = Alarm()
        self._worker = Background(self._run)
        self._retired = False
        #: Whether ``tell_end_causes`` has been called.
        self._causes_sought = False
        self._outage = FailureStreak(
            "use the journal", "Drones go on as before, and decisions wait in memory", 0
        )
        metrics.journal_failing.watch(lambda: int(self._outage.failure is not None))

    def serve(self, refresh: float) -> None:
        """Read the orders often enough that each order takes effect within ``refresh``
        seconds."""
        self._read_interval = min(self._read_interval, refresh / 2)

    def retire(self) -> None:
        """Stop using the journal, because another runtime has taken over."""
        self._retired = True

    def add(self, decisions: Sequence[Decision]) -> None:
        """Queue decisions for the next write. The date can jump before that write, so
        the decisions get their dates here."""
        if not self._retired:
            offset = _offset()
            self._backlog += (each._replace(at=each.at + offset) for each in decisions)
            self._new_decisions.ring()
            self._wait_list.note(decisions)

    async def tell_end_causes(self) -> None:
        """Tell the core why earlier runs began to end drones. We try that only once."""
        if not self._causes_sought:
            self._causes_sought = True
            with suppress(Failure):
                causes = await blocking.run_with_timeout(
                    self._writer.read_causes,
                    timeout=_CAUSES_TIMEOUT,
                    what="the journal",
                )
                self._tell(EndCausesRead(causes))

    async def wait_for_orders(self) -> None:
        """Start the background task, and wait briefly for its first read of the orders.

        Without this wait, a daemon that restarts during a pause could submit a job or
        give up a drone before it knows of the pause.
        """
        if self._retired:
            return
        self._worker.start()
        if not self._first_read.is_set():
            with suppress(Timeout):
                await within(
                    _FIRST_READ_TIMEOUT, self._first_read.wait(), "the journal"
                )
            self._first_read.set()

    async def _run(self) -> None:
        try:
            while not self._retired:
                await self._read_write_and_wait()
        except asyncio.CancelledError:
            # The daemon is stopping, so this last write may block the event loop.
            self._update_schedule(now(), _offset())
            self._update_records(stopping=True)
            if self._outage.failure is None:
                with suppress(Failure):
                    self._prepare_write(list(self._backlog))()
                    self._backlog.clear()
            raise

    async def _read_write_and_wait(self) -> None:
        began = now()
        try:
            await self._read_orders()
            await self._write_news()
        except Exception as error:
            self._wait_list.unwritten = None
            self._note_failure(error)
            await asyncio.sleep(self._read_interval)
            return
        self._outage.over()
        await self._wait_for_news(until=began + self._read_interval)
        if 0 < len(self._backlog) < _MAX_BATCH:
            await asyncio.sleep(began + min(_GATHER_TIME, self._read_interval) - now())

    async def _wait_for_news(self, until: float) -> None:
        """Return early if there is a new decision, or if the file has changed."""
        while not self._backlog and now() + _STAT_FILE_EVERY < until:
            await self._new_decisions.wait(now() + _STAT_FILE_EVERY)
            if await self._in_thread(self._writer.has_changed):
                return
        if not self._backlog:
            await self._new_decisions.wait(until)

    async def _read_orders(self) -> None:
        at, offset = now(), _offset()
        after = self._schedule.needs_orders_after(at, offset)
        try:
            last = await self._in_thread(partial(self._writer.read_orders, after))
            if last is not None:
                self._schedule.take_over(last.alive, at)
                if last.daemon is not None:
                    age = max(wall_time() - last.alive, 0)
                    with suppress(Failure):
                        self._tell(HandoverRead(last.daemon.handover, age))
        finally:
            self._update_schedule(at, offset)
            self._tell_orders_in_force()
            self._first_read.set()
            self._update_records()
        if self._in_force == self._schedule.in_force(now()):
            self._daemon = self._daemon._replace(orders_taken=self._writer.fingerprint)

    def _update_records(self, *, stopping: bool = False) -> None:
        """Bring the waits, the core-seconds and the pools up to date."""
        at, offset, board = now(), _offset(), self._board
        try:
            self._wait_list.update(at, offset)
            if stopping or self._meter.is_due(at, board.interval):
                self._meter.add(board.count(), at, offset)
            names = board.factory or board.closures
            end_of = partial(self._schedule.end_of, now=at)
            self._pools = [board.describe(name, end_of) for name in names]
        except Exception as error:  # That bug must not keep orders or decisions back.
            as_failure(error)

    def _update_schedule(self, at: float, offset: float) -> None:
        if moved := self._schedule.update(self._writer.orders, at, offset):
            ends = [f"{o.kind.value} until {format_time(o.ends)}" for o in moved]
            logger.warning(
                "The date has jumped, or the daemon has stood still. Each pause or"
                " drain order keeps the time that it had left: %s.",
                abbreviate(ends),
            )

    async def _write_news(self) -> None:
        """Write the oldest decisions. If the write fails, they stay in the backlog.

        The writer also wants a write without decisions from time to time, which records
        that the daemon is running.
        """
        has_news = self._backlog or self._schedule.moves or self._wait_list.unwritten
        has_figures = self._meter.unwritten or self._pools != self._pools_written
        to_confirm = self._orders_confirmed != self._daemon.orders_taken
        is_due = self._writer.is_due(wall_time())
        if not (has_news or has_figures or to_confirm or is_due):
            return
        count = min(len(self._backlog), _MAX_BATCH)
        batch = [self._backlog.popleft() for _ in range(count)]
        try:
            await self._in_thread(self._prepare_write(batch))
        except Exception:
            self._backlog.extendleft(reversed(batch))
            raise
        self._wait_list.unwritten, self._pools_written = set(), self._pools
        self._meter.unwritten.clear()
        self._orders_confirmed = self._daemon.orders_taken

    def _prepare_write(self, batch: Sequence[Decision]) -> Callable[[], None]:
        """Return the blocking call that writes ``batch``. The clocks are read here,
        because another thread cannot read the clock of the event loop."""
        at, moves = wall_time(), dict(self._schedule.moves)
        offset, lost, wait_list = at - now(), self._lost, self._wait_list
        daemon = self._daemon._replace(handover=self._fleet.handover(now()))
        spans = list(self._meter.unwritten)
        present = State(
            daemon, wait_list.waits, wait_list.unwritten, self._pools, spans
        )

        def write() -> None:
            lock.renew(self._registry)
            self._writer.write(batch, at, offset, lost, moves, present)

        return write

    async def _in_thread(self, call: Callable[[], T]) -> T:
        """Run a call of the writer. Orders begin and end even while the call hangs."""
        return await blocking.run_to_the_end(
            call,
            hung_after=_HUNG_AFTER,
            on_hang=self._note_failure,
            check_every=self._read_interval,
            on_check=self._tell_orders_in_force,
        )

    def _note_failure(self, error: Exception) -> None:
        """Log that the journal fails, and keep the backlog within its limit."""
        self._outage.failed(error)
        while len(self._backlog) > _MAX_BACKLOG:
            self._backlog.popleft()
            self._lost += 1

    def _tell_orders_in_force(self) -> None:
        """Tell the core which orders are in force, if that has changed."""
        in_force = self._schedule.in_force(now())
        if in_force != self._in_force:
            # After a bug in the core, the next call tries again.
            with suppress(Failure):
                self._tell(OrdersChanged(in_force))
                self._in_force = in_force


def _offset() -> float:
    """Return what to add to ``clock.now`` to get the date."""
    return wall_time() - now()

"""Write decisions to the journal, and tell the core the orders that it holds.

Nothing waits for this but the first queries, for a few seconds. While the journal
fails, the orders that we last read stay in force until their end.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from .. import blocking
from ..core.model.decision import Decision
from ..core.model.events import OrdersChanged
from ..core.orders import Order
from ..failures import Failure, Timeout
from ..journal.writer import Writer
from ..pacing import Alarm, Background, FailureStreak, now, wall_time, within
from ..telemetry import metrics
from . import Tell

#: the most seconds between two reads of the orders; in a steady pool, these reads are
#: most of what the journal costs
_READ_EVERY = 15
#: the least seconds between two writes, and the most decisions in one
_GATHER, _AT_ONCE = 1, 20_000
#: decisions that are kept in memory while the journal fails
_BACKLOG = 100_000
#: seconds that the first queries wait for the orders, and until a call counts as hung
_HEAD_START, _PATIENCE = 3, 30


class JournalKeeper:
    def __init__(self, registry: Path, tell: Tell):
        self._writer, self._tell = Writer(registry, wall_time()), tell
        self._waiting: deque[Decision] = deque()
        self._lost = 0
        self._in_force: Sequence[Order] = []
        self._interval: float = _READ_EVERY
        self._first_read, self._alarm = asyncio.Event(), Alarm()
        self._worker = Background(self._keep_up)
        self._retired = False
        self._outage = FailureStreak(
            "use the journal", "Drones go on as before, and decisions wait in memory", 0
        )
        metrics.journal_failing.watch(lambda: int(self._outage.failure is not None))

    def serve(self, refresh: float) -> None:
        """Let an order take effect within this refresh"""
        self._interval = min(self._interval, refresh / 2)

    def retire(self) -> None:
        self._retired = True

    def add(self, decisions: Sequence[Decision]) -> None:
        if not self._retired:
            self._waiting += decisions
            self._alarm.ring()

    async def wait_for_orders(self) -> None:
        """So that a pause outlasts a restart without a gap"""
        if not self._retired:
            self._worker.start()
            if not self._first_read.is_set():
                with suppress(Timeout):
                    await within(_HEAD_START, self._first_read.wait(), "the journal")
                self._first_read.set()

    async def _keep_up(self) -> None:
        try:
            while not self._retired:
                await self._turn()
        except asyncio.CancelledError:  # the daemon stops, so we may block it
            if self._waiting and self._outage.failure is None:
                with suppress(Failure):
                    self._next_write(list(self._waiting))()
                    self._waiting.clear()
            raise

    async def _turn(self) -> None:
        began = now()
        try:
            await self._read()
            await self._write()
        except Exception as error:
            self._failed(error)
            await asyncio.sleep(self._interval)
            return
        self._outage.over()
        if not self._waiting:
            await self._alarm.wait(began + self._interval)
        if 0 < len(self._waiting) < _AT_ONCE:
            await asyncio.sleep(began + min(_GATHER, self._interval) - now())

    async def _read(self) -> None:
        try:
            await self._off_the_loop(partial(self._writer.read_orders, wall_time()))
        finally:
            self._follow_orders()
            self._first_read.set()

    async def _write(self) -> None:
        if not (self._waiting or self._writer.is_due(wall_time())):
            return
        count = min(len(self._waiting), _AT_ONCE)
        batch = [self._waiting.popleft() for _ in range(count)]
        try:
            await self._off_the_loop(self._next_write(batch))
        except Exception:
            self._waiting.extendleft(reversed(batch))
            raise

    def _next_write(self, batch: Sequence[Decision]) -> Callable[[], None]:
        at = wall_time()
        return partial(self._writer.write, batch, at, at - now(), self._lost)

    async def _off_the_loop(self, call: Callable[[], None]) -> None:
        await blocking.run_to_the_end(
            call,
            hung_after=_PATIENCE,
            on_hang=self._failed,
            check_every=self._interval,
            on_check=self._follow_orders,
        )

    def _failed(self, error: Exception) -> None:
        self._outage.failed(error)
        while len(self._waiting) > _BACKLOG:
            self._waiting.popleft()
            self._lost += 1

    def _follow_orders(self) -> None:
        at = wall_time()
        in_force = [o for o in self._writer.orders if o.starts <= at < o.ends]
        if in_force != self._in_force:
            self._in_force = in_force
            self._tell(OrdersChanged(in_force))

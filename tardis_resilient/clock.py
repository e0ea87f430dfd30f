"""The clock on which all windows and timeouts run. It stops while we do not run.

A *standstill* is a time in which this process did not run. Somebody has stopped the
process, its machine was suspended, or its event loop was blocked. A schedd cannot be
blamed for silence in such a time, because nobody listened. So ``now`` leaves out each
standstill, and no timer has to know about them. ``now`` also ignores steps of the date.

Only the age of an answer needs the real time. Therefore we report each standstill to
the runtime, which then stops trusting the answers that it has.
"""

import asyncio
import time
from collections.abc import Callable

#: A delay of fewer seconds than this is never a standstill. A busy daemon has those.
_SHORTEST_STANDSTILL = 2


class _Watch:
    """Finds standstills by a timer that comes too late, or by a date that jumps ahead.

    The timer ticks twice per refresh, and may be late by one more tick. So a standstill
    adds at most one refresh to ``now``, however long the standstill lasts. With a very
    short refresh, it can add up to twice ``_SHORTEST_STANDSTILL``.
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        refresh: float,
        on_standstill: Callable[[float], None],
    ):
        self.loop, self.refresh, self.on_standstill = loop, refresh, on_standstill
        self.standstills = 0
        #: The seconds by which ``now`` is behind the clock of the event loop.
        self._skipped = 0.0
        self._expect_tick()

    def _expect_tick(self) -> None:
        self._due = self.loop.time() + self.refresh / 2
        self._due_date = wall_time() + self.refresh / 2
        self._tolerance = max(self.refresh / 2, _SHORTEST_STANDSTILL)
        self._timer = self.loop.call_at(self._due, self._tick)

    def _tick(self) -> None:
        self.now()
        self._timer.cancel()
        self._expect_tick()

    def now(self) -> float:
        """Return the time. After a standstill, any task can run before the timer."""
        loop_time = self.loop.time()
        # The loop's clock stops while the machine is suspended, so only the date shows
        # such a standstill. We cannot tell that from a step of the date.
        lasted = max(loop_time - self._due, wall_time() - self._due_date)
        if lasted > self._tolerance:
            self._skipped += max(loop_time - self._due, 0)
            self.standstills += 1
            self._timer.cancel()
            self._expect_tick()
            self.on_standstill(lasted)
        return loop_time - self._skipped


#: None until the adapters first query HTCondor.
_watch: _Watch | None = None


def watch(refresh: float, on_standstill: Callable[[float], None]) -> None:
    """Look out for standstills of the running event loop from now on.

    :param refresh: the shortest time between two queries of a schedd or a collector
    :param on_standstill: is called with a standstill's seconds, before ``now`` returns
    """
    global _watch
    loop = asyncio.get_running_loop()
    if _watch is None or _watch.loop is not loop:
        _watch = _Watch(loop, refresh, on_standstill)
    _watch.refresh, _watch.on_standstill = refresh, on_standstill


def now() -> float:
    """Return the seconds for which this process has run, from an arbitrary start."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return time.monotonic()
    return _watch.now() if _watch is not None and _watch.loop is loop else loop.time()


def standstills() -> int:
    """Return the number of standstills so far, including one that has just ended."""
    now()
    return 0 if _watch is None else _watch.standstills


def wall_time() -> float:
    """Return the seconds since the epoch, for times that an operator reads or gives."""
    return time.time()

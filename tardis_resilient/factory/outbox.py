"""The calls that wait for one plugin: made one at a time, in each drone's order"""

import logging
import math
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from ..failures import Failure
from ..pacing import Alarm, FailureStreak, RateLimit, now, within
from ..telemetry import metrics
from ..wording import excerpt

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: calls that can wait; beyond that, the oldest are dropped
LIMIT = 100_000
#: seconds that a call may take
PATIENCE = 30
#: how often a call is tried while the plugin takes others of its kind
_MOST_STRIKES = 10
#: seconds within which a failure counts as a refusal, and not as a server that hangs
_PROMPT = 1
#: the kind of a drone's last call, which has its stop time for accounting
END = "DownState"

Work = Callable[[], Coroutine[Any, Any, object]]


@dataclass(slots=True, eq=False)
class _Call:
    kind: str
    work: Work
    failed_at: float = math.inf
    failures: int = 0
    strikes: int = 0
    cause: str = ""


class Outbox:
    """A call that fails holds up its own drone only. New calls are tried at once, and
    those that have failed in turn, with a pause after each failure."""

    def __init__(self, plugin: str):
        self._plugin = plugin
        self._calls: dict[str, list[_Call]] = {}
        self._count = 0
        #: the drones whose next call is new, and those whose next one has failed
        self._new: deque[str] = deque()
        self._failed: deque[str] = deque()
        #: when it last took a call of each kind
        self._taken: dict[str, float] = {}
        self._alarm, self._drops = Alarm(), RateLimit(3600)
        self._outage = FailureStreak(
            f"notify the plugin {plugin}", "Drones go on, and its notices wait", 4
        )
        metrics.watch_plugin(plugin, lambda: self._count)

    def put(self, drone: str, kind: str, work: Work) -> None:
        if self._count >= LIMIT and (line := self._failed or self._new):
            oldest, why = line[0], f"more than {LIMIT:,} are waiting"
            self._drop(oldest, self._calls[oldest][0], why)
            if oldest not in self._calls:
                line.popleft()
        if drone not in self._calls:
            self._calls[drone] = []
            self._new.append(drone)
        self._calls[drone].append(_Call(kind, work))
        self._count += 1
        self._alarm.ring()

    async def run(self) -> None:
        while True:
            if self._failed and now() >= self._outage.retry_at:
                await self._try_first(self._failed.popleft())
            elif self._new:
                await self._try_first(self._new.popleft())
            else:
                await self._alarm.wait(self._outage.retry_at if self._failed else None)

    async def _try_first(self, drone: str) -> None:
        calls, began = self._calls[drone], now()
        if await self._make(first := calls[0]):
            self._remove(drone, first)
        elif first.strikes >= _MOST_STRIKES:
            why = f"it takes others, but not this one ({first.cause})"
            self._drop(drone, first, why)
        elif len(calls) > 1 and calls[-1].kind == END and first.failures > 1:
            # A server that hung may be back by now, and would get the end too early.
            if now() - began < _PROMPT or first.failures % _MOST_STRIKES == 0:
                await self._deliver_end(drone)
        if drone in self._calls:
            (self._failed if calls[0] is first else self._new).append(drone)
        if not self._failed:
            self._outage.over()

    async def _deliver_end(self, drone: str) -> None:
        """Make the later calls for a drone that has ended, as its first call keeps
        failing."""
        first, *later, end = calls = self._calls[drone]
        for call in (call for call in later if call.kind != first.kind):
            if not await self._make(call):
                break
            self._remove(drone, call)
        if not await self._make(end):
            return
        if await self._make(first):  # It was only an outage, so the end has to follow.
            self._remove(drone, first)
            return
        self._remove(drone, end)
        why = f"it takes the drone's end, but not this earlier one ({first.cause})"
        for call in list(calls):
            self._drop(drone, call, why)

    async def _make(self, call: _Call) -> bool:
        """Make one call, and return whether the plugin took it."""
        try:
            await within(PATIENCE, call.work(), "it")
        except Exception as error:
            call.cause = str(error) if isinstance(error, Failure) else describe(error)
            metrics.plugin_failures.add(1, plugin=self._plugin)
            self._outage.failed(Failure(call.cause))
            # A plugin may ignore other kinds, so they do not show that it works.
            call.strikes += self._taken.get(call.kind, -math.inf) >= call.failed_at
            call.failed_at, call.failures = now(), call.failures + 1
            return False
        self._taken[call.kind] = now()
        return True

    def _remove(self, drone: str, call: _Call) -> None:
        self._count -= 1
        self._calls[drone].remove(call)
        if not self._calls[drone]:
            del self._calls[drone]

    def _drop(self, drone: str, call: _Call, why: str) -> None:
        self._remove(drone, call)
        metrics.plugin_drops.add(1, plugin=self._plugin)
        if self._drops.allows(None, now()):
            logger.error(
                "The plugin %s loses a notice about drone %s: %s. For an hour, further"
                " losses are only counted.",
                self._plugin,
                drone,
                why,
            )


def describe(error: BaseException) -> str:
    """It can hold a server's whole answer"""
    return f"{type(error).__name__}: {excerpt(str(error), 300)}"

"""The calls that wait for one plugin: made one at a time, in each drone's order"""

import logging
import math
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from ..failures import Failure
from ..pacing import Alarm, Outage, RateLimit, now, within
from ..report import metrics
from ..wording import excerpt

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: calls that can wait; beyond that, the oldest are dropped
LIMIT = 100_000
#: seconds that a call may take
PATIENCE = 30
#: how often a call is tried while the plugin takes others of its kind
_MOST_STRIKES = 10

Work = Callable[[], Coroutine[Any, Any, object]]


@dataclass(slots=True)
class _Call:
    kind: str
    work: Work
    failed_at: float = math.inf
    strikes: int = 0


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
        self._outage = Outage(
            f"notify the plugin {plugin}", "Drones go on, and its notices wait", 4
        )
        metrics.watch_plugin(plugin, lambda: self._count)

    def put(self, drone: str, kind: str, work: Work) -> None:
        if self._count >= LIMIT and (line := self._failed or self._new):
            self._remove_first(oldest := line[0])
            if oldest not in self._calls:
                line.popleft()
            self._report_drop(oldest, f"more than {LIMIT:,} are waiting")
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
        call = self._calls[drone][0]
        try:
            await within(PATIENCE, call.work(), "it")
        except Exception as error:
            cause = str(error) if isinstance(error, Failure) else describe(error)
            metrics.plugin_failures.add(1, plugin=self._plugin)
            self._outage.failed(Failure(cause))
            # Other kinds prove nothing: a plugin may ignore them, server or not.
            call.strikes += self._taken.get(call.kind, -math.inf) >= call.failed_at
            call.failed_at = now()
            if call.strikes < _MOST_STRIKES:
                self._failed.append(drone)
                return
            self._report_drop(drone, f"it takes others, but not this one ({cause})")
        else:
            self._taken[call.kind] = now()
        self._remove_first(drone)
        if drone in self._calls:
            self._new.append(drone)
        if not self._failed:
            self._outage.over()

    def _remove_first(self, drone: str) -> None:
        self._count -= 1
        del self._calls[drone][0]
        if not self._calls[drone]:
            del self._calls[drone]

    def _report_drop(self, drone: str, why: str) -> None:
        metrics.plugin_drops.add(1, plugin=self._plugin)
        if self._drops.allows(None, now()):
            logger.error(
                "The plugin %s loses a notice about drone %s: %s. For an hour, further"
                " losses are only counted.",
                *(self._plugin, drone, why),
            )


def describe(error: BaseException) -> str:
    """It can hold a server's whole answer"""
    return f"{type(error).__name__}: {excerpt(str(error), 300)}"

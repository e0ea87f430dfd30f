"""The queue of calls to one plugin, which are tried again until the plugin takes them.

A call tells the plugin of one change of a drone's state. Log lines name it a *notice*.
"""

import logging
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from ..clock import now
from ..failures import Failure
from ..pacing import Alarm, FailureStreak, RateLimit, within
from ..telemetry import metrics
from ..wording import excerpt

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: The most calls that can wait. Beyond this limit, the oldest calls are dropped.
LIMIT = 100_000
#: The seconds that one call may take.
_CALL_TIMEOUT = 30
#: A call is dropped once the plugin has rejected it this often.
_MAX_REJECTIONS = 10
#: A call that fails within this many seconds was refused, and its server did not hang.
_REFUSAL_TIME = 1
#: The kind of a drone's last call, which gives accounting the drone's stop time.
END = "DownState"

Work = Callable[[], Coroutine[Any, Any, object]]


@dataclass(slots=True, eq=False)
class _Call:
    """One call that the plugin has not taken yet."""

    #: The name of the drone's new state, or "start" for the call that starts the
    #: plugin.
    kind: str
    work: Work
    #: When this call last failed. None if it has never failed.
    failed_at: float | None = None
    failures: int = 0
    #: How often this call has failed although the plugin had taken another call of the
    #: same kind since the try before. Such a failure is no outage of the plugin.
    rejections: int = 0
    #: The error of the last failure.
    cause: str = ""


class Outbox:
    """Makes the calls to one plugin one at a time, and in order for each drone.

    A call that fails holds up only the later calls of its own drone. A new call is
    tried at once. The calls that have failed take turns, with a delay after each
    failure.
    """

    def __init__(self, plugin: str):
        self._plugin = plugin
        #: The waiting calls of each drone, the oldest first.
        self._calls: dict[str, list[_Call]] = {}
        self._call_count = 0
        #: The drones whose first call has not had its turn yet.
        self._new: deque[str] = deque()
        #: The drones whose first call has failed.
        self._failed: deque[str] = deque()
        #: When the plugin last took a call of each kind.
        self._taken_at: dict[str, float] = {}
        self._alarm = Alarm()
        self._drop_log_limit = RateLimit(3600)
        self._outage = FailureStreak(
            f"notify the plugin {plugin}", "Drones go on, and its notices wait", 4
        )
        metrics.watch_plugin(plugin, lambda: self._call_count)

    def put(self, drone: str, kind: str, work: Work) -> None:
        """Queue a call. If the outbox is full, drop the first call that is in line."""
        if self._call_count >= LIMIT and (line := self._failed or self._new):
            oldest, why = line[0], f"more than {LIMIT:,} are waiting"
            self._drop(oldest, self._calls[oldest][0], why)
            if oldest not in self._calls:
                line.popleft()
        if drone not in self._calls:
            self._calls[drone] = []
            self._new.append(drone)
        self._calls[drone].append(_Call(kind, work))
        self._call_count += 1
        self._alarm.ring()

    async def run(self) -> None:
        """Make the queued calls, for as long as the daemon runs."""
        while True:
            if self._failed and now() >= self._outage.retry_at:
                await self._take_turn(self._failed.popleft())
            elif self._new:
                await self._take_turn(self._new.popleft())
            else:
                await self._alarm.wait(self._outage.retry_at if self._failed else None)

    async def _take_turn(self, drone: str) -> None:
        """Try a drone's first call. Put the drone back in line if it has calls left."""
        calls, began = self._calls[drone], now()
        first = calls[0]
        if await self._try(first):
            self._remove(drone, first)
        elif first.rejections >= _MAX_REJECTIONS:
            why = f"it takes other notices, but not this one ({first.cause})"
            self._drop(drone, first, why)
        elif len(calls) > 1 and calls[-1].kind == END and first.failures > 1:
            # A server that hung may be back by now, and would get the drone's end too
            # early. So after a slow failure, we skip ahead only now and then.
            was_refused = now() - began < _REFUSAL_TIME
            if was_refused or first.failures % _MAX_REJECTIONS == 0:
                await self._skip_to_end(drone)
        if drone in self._calls:
            (self._failed if calls[0] is first else self._new).append(drone)
        if not self._failed:
            self._outage.over()

    async def _skip_to_end(self, drone: str) -> None:
        """Make the later calls of a drone that has ended and whose first call fails.

        For example, AUDITOR refuses the second start of a job that has run twice, but
        still needs the drone's stop time.
        """
        first, *later, end = calls = self._calls[drone]
        for call in (call for call in later if call.kind != first.kind):
            if not await self._try(call):
                break
            self._remove(drone, call)
        if not await self._try(end):
            return
        if await self._try(first):
            # The plugin only had an outage. The end stays in the queue and is sent
            # again, so that it is the last call that the plugin gets.
            self._remove(drone, first)
            return
        self._remove(drone, end)
        why = f"it takes the drone's end, but not this earlier notice ({first.cause})"
        for call in list(calls):
            self._drop(drone, call, why)

    async def _try(self, call: _Call) -> bool:
        """Make one call, and return whether the plugin took it."""
        try:
            await within(_CALL_TIMEOUT, call.work(), "it")
        except Exception as error:
            call.cause = str(error) if isinstance(error, Failure) else describe(error)
            metrics.plugin_failures.add(1, plugin=self._plugin)
            self._outage.failed(Failure(call.cause))
            # A plugin may ignore calls of other kinds. So only a call of the same kind
            # shows that the plugin works.
            taken_at = self._taken_at.get(call.kind)
            if taken_at is not None and call.failed_at is not None:
                call.rejections += taken_at >= call.failed_at
            call.failed_at = now()
            call.failures += 1
            return False
        self._taken_at[call.kind] = now()
        return True

    def _remove(self, drone: str, call: _Call) -> None:
        self._call_count -= 1
        self._calls[drone].remove(call)
        if not self._calls[drone]:
            del self._calls[drone]

    def _drop(self, drone: str, call: _Call, why: str) -> None:
        """Remove a call that the plugin will never get, and report the loss."""
        self._remove(drone, call)
        metrics.plugin_drops.add(1, plugin=self._plugin)
        if self._drop_log_limit.allows(None, now()):
            logger.error(
                "The plugin %s loses a notice about drone %s: %s. For an hour, further"
                " losses are only counted.",
                self._plugin,
                drone,
                why,
            )


def describe(error: BaseException) -> str:
    """Describe a plugin's error briefly. Its text can be a server's whole answer."""
    return f"{type(error).__name__}: {excerpt(str(error), 300)}"

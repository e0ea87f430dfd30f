"""Send drains to startds, a few at a time.

A dead startd often does not refuse a drain, but lets it hang until the timeout. Many
startds can die together. So a drain that takes long is cut short if healthy startds are
waiting, and is repeated in one of the few places that slow startds may use.
"""

import asyncio
import logging

from ...clock import now
from ...condor.interface import Collectors
from ...core.model.events import DrainSent
from ...core.model.instructions import Drain
from ...limiter import CutShort, Limiter
from ...pacing import RateLimit, as_failure, spawn
from ...telemetry.log import overlay_logger
from .. import Tell

#: The drains and the queries of the overlay schedds together must stay below the
#: transport's ``MOST_CALLS``, so that a query of a collector always finds a place.
MOST_DRAINS = 6
_RESERVED_FOR_HEALTHY_STARTDS = 4
#: A drain is slow after this many seconds at the earliest.
_SLOW_AFTER = 2
#: A slow drain also takes this many times as long as the last successful drain. This
#: keeps a slow network or SSH host from making every startd look slow.
_SLOW_FACTOR = 3
#: Seconds between two warnings. A failed drain is repeated at every heartbeat.
_WARN_EVERY = 600


class Drainer:
    """Carries out the core's ``Drain`` instructions, and tells it which succeeded."""

    def __init__(self, collectors: Collectors, tell: Tell):
        self._collectors = collectors
        self._tell = tell
        self._limiter = Limiter(
            MOST_DRAINS,
            reserved=_RESERVED_FOR_HEALTHY_STARTDS,
            slow_after=_SLOW_AFTER,
            cut_short=True,
        )
        #: The drains that run or wait for a place, by drone uuid and slot name.
        self._drains: dict[str, dict[str, asyncio.Task[None]]] = {}
        self._warnings = RateLimit(_WARN_EVERY)

    def start(self, instruction: Drain) -> None:
        """Drain a startd in the background, unless its drain is already under way."""
        drains = self._drains.setdefault(instruction.uuid, {})
        if instruction.slot.name not in drains:
            drains[instruction.slot.name] = spawn(self._drain(instruction))

    async def wait_for(self, uuid: str) -> None:
        """Wait until the drains of this drone have ended, or have been cut short.

        Do not wait for a startd that is slow, because its drain may wait for hours
        behind other slow startds.
        """
        drains = self._drains.get(uuid, {}).items()
        if quick := [task for slot, task in drains if not self._limiter.is_slow(slot)]:
            await asyncio.wait(quick)

    async def _drain(self, instruction: Drain) -> None:
        uuid, slot, cut_short = instruction.uuid, instruction.slot.name, False
        try:
            await self._limiter.run(slot, lambda: self._send(instruction))
        except CutShort:
            cut_short = True
        finally:
            del self._drains[uuid][slot]
            if not self._drains[uuid]:
                del self._drains[uuid]
        if cut_short:
            # The startd counts as slow, so this second try is not cut short.
            self.start(instruction)

    async def _send(self, instruction: Drain) -> None:
        began = now()
        try:
            await self._collectors.drain(instruction.collector, instruction.slot.name)
        except Exception as error:
            failure = as_failure(error)
            # Each remedy has its own rate limit, so that the warnings about dead
            # startds do not hide a warning about a missing permission.
            warn = self._warnings.allows(failure.remedy, now())
            overlay_logger.log(
                logging.WARNING if warn else logging.DEBUG,
                "Cannot drain drone %s: %s. We will try again.",
                instruction.uuid,
                failure.explained,
            )
        else:
            self._limiter.slow_after = max(_SLOW_AFTER, _SLOW_FACTOR * (now() - began))
            self._tell(DrainSent(instruction.uuid))

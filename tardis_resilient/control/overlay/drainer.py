"""Drain startds a few at a time, so that those which hang hold up no other.

A first try runs in the fast lane. If it takes long while others wait, it is cut short
and repeated in the slow lane, where that startd's later tries run too.
"""

import asyncio
import logging

from ...condor.interface import Collectors
from ...core.model.events import DrainSent
from ...core.model.instructions import Drain
from ...failures import Failure
from ...pacing import RateLimit, as_failure, now, spawn
from ...telemetry.log import overlay_logger
from .. import Tell

_FAST_LANE, _SLOW_LANE = 6, 2
#: a drain takes long after this many seconds, and this many times the last good one
_LONG, _LONG_FACTOR = 2, 3
#: seconds for which a startd stays in the slow lane after its last try
_SLOW_FOR = 3600
#: seconds between warnings about drains, which are repeated at every heartbeat
_WARN_EVERY = 600


class Drainer:
    def __init__(self, collectors: Collectors, tell: Tell):
        self._collectors, self._tell = collectors, tell
        self._fast = asyncio.Semaphore(_FAST_LANE)
        self._slow = asyncio.Semaphore(_SLOW_LANE)
        self._waiting, self._usual = 0, 0.0
        #: by drone: its try in each lane, and when its last slow one has ended
        self._fast_tries: dict[str, asyncio.Task[None]] = {}
        self._slow_tries: set[str] = set()
        self._was_slow: dict[str, float] = {}
        self._warnings = RateLimit(_WARN_EVERY)

    def start(self, order: Drain) -> "asyncio.Task[None]":
        """The task does not wait for the slow lane, where a turn can take long"""
        if order.uuid not in self._fast_tries:
            self._fast_tries[order.uuid] = spawn(self._drain(order))
        return self._fast_tries[order.uuid]

    async def _drain(self, order: Drain) -> None:
        uuid = order.uuid
        try:
            if uuid in self._slow_tries:
                return
            if uuid in self._was_slow or not await self._in_fast_lane(order):
                self._slow_tries.add(uuid)
                spawn(self._in_slow_lane(order))
        finally:
            del self._fast_tries[uuid]

    async def _in_slow_lane(self, order: Drain) -> None:
        try:
            async with self._slow:
                await self._send(order)
        finally:
            self._slow_tries.remove(order.uuid)

    @property
    def _long(self) -> float:
        return max(_LONG, _LONG_FACTOR * self._usual)

    async def _in_fast_lane(self, order: Drain) -> bool:
        """False if it had to give way"""
        self._waiting += 1
        async with self._fast:
            self._waiting -= 1
            sending = spawn(self._send(order))
            while (await asyncio.wait([sending], timeout=self._long))[1]:
                if self._waiting:
                    sending.cancel()
                    return False
        return True

    async def _send(self, order: Drain) -> None:
        began = now()
        self._was_slow.pop(order.uuid, None)
        try:
            await self._collectors.drain(order.collector, order.slot.name)
        except Exception as error:
            self._report(order.uuid, as_failure(error))
            if now() - began > self._long:
                self._note_slow(order.uuid)
        else:
            self._usual = now() - began
            self._tell(DrainSent(order.uuid))

    def _note_slow(self, uuid: str) -> None:
        since = now() - _SLOW_FOR
        self._was_slow = {u: at for u, at in self._was_slow.items() if at > since}
        self._was_slow[uuid] = now()

    def _report(self, uuid: str, failure: Failure) -> None:
        """Limited by remedy, so that a dead startd hides no missing permission"""
        loud = self._warnings.allows(failure.remedy, now())
        overlay_logger.log(
            logging.WARNING if loud else logging.DEBUG,
            "Cannot drain drone %s: %s. We will try again.",
            *(uuid, failure.explained),
        )

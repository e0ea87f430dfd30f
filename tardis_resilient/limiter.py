"""Limit how many calls run at once, so that peers which hang hold up no other peer.

A *peer* is what a call talks to, such as a schedd or a startd. A call to a peer that
hangs keeps its place until it times out. With a plain semaphore, a few such peers would
soon have all places. So a ``Limiter`` remembers which peers are slow, and reserves some
places for the other peers.

The transports use one limiter per machine or SSH login for all their processes. Drains
and queries of the overlay schedds can come in thousands. Each kind first passes a
smaller limiter of its own, so that it cannot take all the places of the transport.
"""

import asyncio
from bisect import insort
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from .clock import now
from .failures import Refused, Timeout

T = TypeVar("T")
_Call = Callable[[], Awaitable[T]]

#: Seconds after which a slow peer may be forgotten, if it is not called again.
_FORGET_SLOW_PEER_AFTER = 3600


class CutShort(Timeout):
    """The call was cancelled, because it was slow and another peer needed its place."""


class _Waiter(NamedTuple):
    """A call that waits for a place."""

    peer: Hashable
    low_priority: bool
    #: Becomes true when the call has a place, or false if it must not be made.
    admitted: "asyncio.Future[bool]"


@dataclass(eq=False)
class Limiter:
    """A fixed number of places for calls, some of them reserved for healthy peers.

    A peer is *slow* if its last call timed out, or took ``slow_after`` seconds or more.
    A call can take any free place if its peer is not slow and has no other call
    running. Every other call waits until it can leave ``reserved`` places free.
    """

    #: How many calls may run at once.
    places: int
    reserved: int = 0
    #: How many calls may run at once to one peer.
    per_peer: int = 1
    #: A call of low priority starts only while its peer has fewer calls than this. It
    #: also waits behind all calls of normal priority.
    per_peer_low_priority: int = 1
    #: The owner may adjust these seconds when it learns how long a good call takes.
    slow_after: float = 10
    #: Whether to cancel a call that turns out to be slow while a healthy peer waits.
    #: This protects against many peers that are not yet known to be slow. Use it only
    #: for calls that are safe to repeat.
    cut_short: bool = False

    def __post_init__(self) -> None:
        #: The number of running calls, by peer.
        self._running = Counter[Hashable]()
        #: The slow peers, each with the time at which its last call ended.
        self._slow: dict[Hashable, float] = {}
        #: Sorted by priority, and then by arrival.
        self._waiting: list[_Waiter] = []

    def is_slow(self, peer: Hashable) -> bool:
        return peer in self._slow

    async def run(
        self, peer: Hashable, call: _Call[T], *, low_priority: bool = False
    ) -> T:
        """Wait for a place, make the call, and return its result.

        :raises Refused: if another call to this peer times out while this call waits
        :raises CutShort: if the call had to give up its place
        """
        await self._take_place(peer, low_priority)
        began, timed_out = now(), False
        try:
            if self.cut_short and not self.is_slow(peer):
                return await self._call_or_cut_short(call)
            return await call()
        except Timeout:
            timed_out = True
            for waiter in self._waiting:
                if waiter.peer == peer and not waiter.admitted.done():
                    waiter.admitted.set_result(False)
            raise
        finally:
            self._slow.pop(peer, None)
            if timed_out or now() - began >= self.slow_after:
                self._remember_slow(peer)
            self._free_place(peer)

    async def _call_or_cut_short(self, call: _Call[T]) -> T:
        """Make the call. Every ``slow_after`` seconds, see if a healthy peer waits."""
        task = asyncio.ensure_future(call())
        try:
            while True:
                await asyncio.wait([task], timeout=self.slow_after)
                if task.done():
                    return task.result()
                if any(not self.is_slow(waiter.peer) for waiter in self._waiting):
                    raise CutShort("cut short, because other calls were waiting")
        finally:
            task.cancel()

    def _remember_slow(self, peer: Hashable) -> None:
        oldest = now() - _FORGET_SLOW_PEER_AFTER
        waiting = {waiter.peer for waiter in self._waiting}
        self._slow = {
            known: at
            for known, at in self._slow.items()
            if at > oldest or known in waiting
        }
        self._slow[peer] = now()

    def _has_place_for(self, peer: Hashable, low_priority: bool) -> bool:
        free = self.places - self._running.total()
        if not self._running[peer] and not self.is_slow(peer):
            return free > 0
        most = self.per_peer_low_priority if low_priority else self.per_peer
        return free > self.reserved and self._running[peer] < most

    async def _take_place(self, peer: Hashable, low_priority: bool) -> None:
        # This overtakes nobody: a call waits only while there is no place for it.
        if self._has_place_for(peer, low_priority):
            self._running[peer] += 1
            return
        admitted = asyncio.get_running_loop().create_future()
        waiter = _Waiter(peer, low_priority, admitted)
        insort(self._waiting, waiter, key=lambda each: each.low_priority)
        try:
            if not await admitted:
                raise Refused("not tried, because the call before it got no answer")
        except asyncio.CancelledError:
            # The call may have got its place just before it was cancelled.
            if not admitted.cancelled() and admitted.result():
                self._free_place(peer)
            raise
        finally:
            self._waiting.remove(waiter)

    def _free_place(self, peer: Hashable) -> None:
        """Take the place back from a call, and start the waiting calls that fit."""
        self._running -= Counter([peer])
        for other, low_priority, admitted in self._waiting:
            if self._running.total() == self.places:
                break
            if not admitted.done() and self._has_place_for(other, low_priority):
                self._running[other] += 1
                admitted.set_result(True)

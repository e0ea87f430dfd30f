"""Cap the calls that run at once, so that no daemon that hangs starves the others.

Each call is a process, here or on an SSH host. A call can start while fewer than
this many are running there:

===========================================  ========  ==============
Call                                         In all    To its daemon
===========================================  ========  ==============
the only one to a daemon that is not slow    16
a submit                                     12        6
any other                                    12        8
===========================================  ========  ==============

So four places are always left to daemons that answer, and two of a schedd's places
to its queries and removals. These also go before any submit that is waiting.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...failures import Refused, Timeout
from ...pacing import now

MOST_CALLS = 16
_SHARED, _PER_DAEMON, _SUBMITS_PER_DAEMON = 12, 8, 6
#: a daemon is slow if its last call timed out, or took this many seconds
_SLOW = 10


class _Waiter(NamedTuple):
    daemon: Hashable
    submit: bool
    #: true once the call may start, false if it is not to be made
    admitted: "asyncio.Future[bool]"


class Turns:
    def __init__(self) -> None:
        self._running = Counter[Hashable]()
        self._slow: set[Hashable] = set()
        self._waiting: list[_Waiter] = []

    @asynccontextmanager
    async def take(
        self, daemon: Hashable, *, submit: bool = False
    ) -> AsyncIterator[None]:
        """Wait for a place; ``Refused`` if the daemon turns out to hang meanwhile"""
        await self._wait(daemon, submit)
        began, timed_out = now(), False
        try:
            yield
        except Timeout:
            timed_out = True
            for waiter in self._waiting:
                if waiter.daemon == daemon and not waiter.admitted.done():
                    waiter.admitted.set_result(False)
            raise
        finally:
            if timed_out or now() - began >= _SLOW:
                self._slow.add(daemon)
            else:
                self._slow.discard(daemon)
            self._leave(daemon)

    async def _wait(self, daemon: Hashable, submit: bool) -> None:
        admitted = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiter(daemon, submit, admitted))
        self._admit()
        try:
            if not await admitted:
                raise Refused("not tried, as the call before it got no answer")
        except asyncio.CancelledError:
            if not admitted.cancelled() and admitted.result():
                self._leave(daemon)
            raise

    def _leave(self, daemon: Hashable) -> None:
        self._running[daemon] -= 1
        self._admit()

    def _admit(self) -> None:
        total = self._running.total()
        for waiter in sorted(self._waiting, key=lambda waiter: waiter.submit):
            if not waiter.admitted.done() and self._fits(waiter, total):
                self._running[waiter.daemon] += 1
                total += 1
                waiter.admitted.set_result(True)
        self._waiting = [w for w in self._waiting if not w.admitted.done()]

    def _fits(self, waiter: _Waiter, total: int) -> bool:
        own = self._running[waiter.daemon]
        if not own and waiter.daemon not in self._slow:
            return total < MOST_CALLS
        share = _SUBMITS_PER_DAEMON if waiter.submit else _PER_DAEMON
        return total < _SHARED and own < share


_turns = WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Hashable, Turns]]()


def turns_at(ssh_login: Hashable = None) -> Turns:
    """What all adapters share for this SSH login, or else for this machine"""
    by_login = _turns.setdefault(asyncio.get_running_loop(), {})
    return by_login.setdefault(ssh_login, Turns())

"""The limiter, on the virtual clock"""

import asyncio
from collections import Counter

import pytest

from tardis_resilient.clock import now
from tardis_resilient.condor.transport.limits import MOST_CALLS, limiter_for
from tardis_resilient.control.overlay.drainer import MOST_DRAINS
from tardis_resilient.control.overlay.schedd_poller import MOST_QUERIES
from tardis_resilient.failures import Refused, Timeout
from tardis_resilient.limiter import CutShort, Limiter
from tardis_resilient.pacing import within

TIMEOUT, NEVER = 120, 10**6


class Calls:
    """Calls through this limiter, or else through that of the transports"""

    def __init__(self, limiter=None):
        self.limiter, self.running, self.most = limiter, Counter(), 0

    async def call(self, daemon, seconds, submit=False):
        """Gives the time that it had to wait"""
        asked = now()

        async def work():
            waited = now() - asked
            self.running[daemon] += 1
            self.most = max(self.most, self.running.total())
            try:
                await within(TIMEOUT, asyncio.sleep(seconds), "")
            finally:
                self.running[daemon] -= 1
            return waited

        limiter = self.limiter or limiter_for()
        return await limiter.run(daemon, work, low_priority=submit)

    def start(self, daemons, seconds, submit=False):
        calls = (self.call(daemon, seconds, submit) for daemon in daemons)
        return asyncio.gather(*calls, return_exceptions=True)


@pytest.fixture
def calls():
    return Calls()


async def test_all_calls_are_made_within_the_cap(calls):
    results = await calls.start([n % 50 for n in range(400)], 5, submit=True)
    assert all(isinstance(waited, float) for waited in results)
    assert calls.most == MOST_CALLS


async def test_slow_submits_do_not_hold_up_a_query(calls):
    submits = calls.start(["a"] * 200, 9, submit=True)
    await asyncio.sleep(1)
    assert await calls.call("a", 1) == 0
    await submits


async def test_daemon_that_hangs_starves_no_other_and_ends_its_queue(calls):
    hanging = calls.start(["a", "b", "c"] * 100, NEVER, submit=True)
    await asyncio.sleep(1)
    assert await calls.start("wxyz", 1) == [0] * 4
    kinds = Counter(map(type, await hanging))
    assert kinds.keys() == {Timeout, Refused} and kinds[Timeout] <= MOST_CALLS
    assert now() <= 2 * TIMEOUT + 1


async def test_any_number_of_daemons_known_to_hang_leaves_room(calls):
    await calls.start(range(50), NEVER)
    again = calls.start(range(50), NEVER)
    await asyncio.sleep(1)
    assert await calls.call("healthy", 1) == 0
    await again


@pytest.mark.parametrize("turns_of_the_loop", range(4))
async def test_call_that_is_cancelled_gives_its_place_back(calls, turns_of_the_loop):
    first = calls.start(["a"] * 8, 1)
    cancelled = calls.start(["a"] * 20, 1)
    await first
    for _ in range(turns_of_the_loop):
        await asyncio.sleep(0)
    cancelled.cancel()
    await asyncio.sleep(5)
    assert await calls.start(["a"] * 8, 1) == [0] * 8


async def test_waiting_query_goes_before_waiting_submits():
    calls = Calls(Limiter(1))
    submits = calls.start("abc", 5, submit=True)
    await asyncio.sleep(1)
    assert await calls.call("d", 1) == 4
    await submits


async def test_call_is_cut_short_only_once_and_only_for_a_healthy_peer():
    calls = Calls(Limiter(1, slow_after=2, cut_short=True))
    first = calls.start(["slow"], 30)
    await asyncio.sleep(9)
    assert await calls.call("healthy", 1) == 1
    assert list(map(type, await first)) == [CutShort]
    # A slow peer is not cut short, and no other peer is cut short for it.
    assert await calls.start(["slow", "healthy"], 30) == [0, 30]
    assert await calls.start(["new", "slow"], 30) == [0, 30]


async def test_slow_peer_is_forgotten_after_a_quick_call_or_an_hour():
    calls = Calls(limiter := Limiter(3))
    await calls.start("ab", 30)
    await calls.call("a", 1)
    assert list(map(limiter.is_slow, "ab")) == [False, True]
    await asyncio.sleep(3600)
    await calls.call("c", 30)
    assert list(map(limiter.is_slow, "bc")) == [False, True]


async def test_drains_and_overlay_schedds_leave_room_for_a_collector(calls):
    hanging = calls.start([*["startds"] * MOST_DRAINS, *range(MOST_QUERIES)], NEVER)
    await asyncio.sleep(1)
    assert await calls.call("collector", 1) == 0
    await hanging

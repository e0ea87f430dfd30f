"""Time in which we did not run counts towards no window, and ages every answer"""

import asyncio
import math
from contextlib import suppress
from types import SimpleNamespace

import pytest
from tardis.exceptions.tardisexceptions import TardisResourceStatusUpdateFailed

from tardis_resilient import clock
from tardis_resilient.control.site.payload_guard import PayloadGuard
from tardis_resilient.core.model.instructions import Clearance
from tardis_resilient.failures import Timeout
from tardis_resilient.pacing import within
from tardis_resilient.testing import daemon
from tests.support.clock import now
from tests.support.statuses import HELD, RUNNING
from tests.support.virtual import MINUTE, minutes_as, start

DRONE = "site-0123456789"
HOUR = 60 * MINUTE


@pytest.fixture(params=["stopped", "suspended"])
def stand_still(request, monkeypatch):
    """The clock of the event loop goes on in a stopped process, but not in a suspend"""
    date = SimpleNamespace(time=lambda: 1_800_000_000 + now(), monotonic=now)
    monkeypatch.setattr(clock, "time", date)
    suspended = request.param == "suspended"
    return lambda seconds: asyncio.get_running_loop().skip(seconds, suspended)


async def test_clock_and_timeouts_leave_out_a_standstill(stand_still):
    seen = []
    clock.watch(60, seen.append)
    began = clock.now()
    waiting = asyncio.ensure_future(within(120, asyncio.sleep(math.inf), "it"))
    await asyncio.sleep(10)
    stand_still(HOUR)
    assert clock.now() - began <= 10 + 30
    assert seen == [pytest.approx(HOUR, abs=30)]
    with pytest.raises(Timeout):
        await waiting
    assert clock.now() - began == pytest.approx(120)
    await asyncio.sleep(HOUR)
    assert (clock.standstills(), clock.now() - began) == (1, pytest.approx(HOUR + 120))


async def test_absence_goes_on_where_it_was(config, collector, stand_still, caplog):
    agent = await start(config, collector, DRONE)
    collector.ads.clear()
    await minutes_as("Available", agent, DRONE, limit=8)
    stand_still(HOUR)
    assert 7 <= await minutes_as("Available", agent, DRONE) <= 9
    assert caplog.text.count("has stood still for") == 1


async def test_dead_drone_goes_although_we_stand_still_again_and_again(
    config, collector, collectors, stand_still
):
    collectors.add_overlay_schedd("mute").down_until = math.inf
    agent = await start(config, collector, DRONE)
    collector.ads.clear()
    for _ in range(8):
        await minutes_as("Available", agent, DRONE, limit=5)
        stand_still(2 * MINUTE)
    assert (await agent.get_machine_status(DRONE)).name == "NotAvailable"


async def test_schedd_is_not_blamed_for_a_query_that_we_slept_through(
    config, collector, collectors, stand_still, caplog
):
    config["BatchSystem"]["grace"] = {"absence": 1}
    schedd = collectors.add_overlay_schedd("schedd")
    schedd.latency, schedd.running["job"] = 5, DRONE
    agent = await start(config, collector, DRONE)
    collector.ads.clear()
    while not schedd.calls:
        await agent.get_machine_status(DRONE)
        await asyncio.sleep(1)
    stand_still(HOUR)
    assert await minutes_as("Available", agent, DRONE, limit=10) == 10
    assert "No answer" not in caplog.text


@pytest.mark.parametrize("when", ["before the query", "before we read its answer"])
async def test_ad_that_came_back_meanwhile_is_seen_first(
    config, collector, stand_still, when
):
    """The second answer that lacks the ad is enough to give up the drone"""
    config["BatchSystem"]["grace"] = {"absence": 1}
    agent = await start(config, collector, DRONE)
    collector.ads.clear()
    query = collector.query

    def come_back_in_a_standstill():
        stand_still(HOUR)
        collector.hear(DRONE)

    async def answer_that_we_read_late():
        answer, collector.query = await query(), query
        come_back_in_a_standstill()
        return answer

    await asyncio.sleep(1.5 * MINUTE)
    await agent.get_machine_status(DRONE)
    if when == "before the query":
        await asyncio.sleep(0.6 * MINUTE)
        come_back_in_a_standstill()
    else:
        collector.query = answer_that_we_read_late
        await asyncio.sleep(0.6 * MINUTE)
    assert await minutes_as("Available", agent, DRONE, limit=5) >= 5


async def running_drone(config, collector, schedd):
    config["Site"]["bulk_delay"] = 1
    await start(config, collector)
    site, drone = daemon.site_agent(), daemon.attributes(DRONE)
    drone.update(await site.deploy_resource(drone))
    (job,) = schedd.jobs.values()
    job.move(RUNNING)
    await asyncio.sleep(2 * MINUTE)
    assert (await site.resource_status(drone)).resource_status.name == "Running"
    return site, drone, job


@pytest.mark.parametrize("delay", [0.07, 0.5])
async def test_payload_that_began_after_the_check_is_not_removed(
    config, collector, collectors, schedd, stand_still, delay
):
    """We stand still with the schedd's answer under way, or just before the removal"""
    overlay_schedd = collectors.add_overlay_schedd("schedd")
    payloads = collectors.payloads

    async def slow_to_arrive(*asked):
        jobs = await payloads(*asked)
        await asyncio.sleep(0.05)
        return jobs

    collectors.payloads = slow_to_arrive
    site, drone, job = await running_drone(config, collector, schedd)
    removal = asyncio.ensure_future(site.terminate_resource(drone))
    await asyncio.sleep(delay)
    stand_still(HOUR)
    overlay_schedd.running["job"] = DRONE
    with suppress(TardisResourceStatusUpdateFailed):
        await removal
    assert job.status is RUNNING
    overlay_schedd.running.clear()
    for _ in range(3):
        await asyncio.sleep(MINUTE)
        with suppress(TardisResourceStatusUpdateFailed):
            await site.terminate_resource(drone)
    assert not schedd.jobs


async def test_standstill_voids_what_an_attempt_has_allowed_so_far(stand_still):
    """Two orphans share an attempt, which still waits for an answer on the second"""
    replies = [Clearance(["first"], ["second"], ["schedd"]), Clearance([], [], [])]
    guard = PayloadGuard(lambda event: replies.pop(0))

    async def wait_for(names):
        stand_still(HOUR)

    answered = SimpleNamespace(has_answered=True)
    guard.add_overlay(answered, SimpleNamespace(wait_for=wait_for), timeout=120)
    clock.watch(60, lambda seconds: None)
    assert await guard.allowed("Site", ["first", "second"]) == []


@pytest.mark.parametrize("fault", ["held", "missing"])
async def test_windows_of_the_site(config, collector, schedd, stand_still, fault):
    config["Site"]["grace"] = {"absence": "5m"}
    site, drone, job = await running_drone(config, collector, schedd)
    job.move(HELD) if fault == "held" else schedd.lose_queue()
    await asyncio.sleep(1.5 * MINUTE)
    stand_still(HOUR)

    async def ended():
        status = (await site.resource_status(drone)).resource_status
        return status.name in ("Error", "Deleted")

    await asyncio.sleep(MINUTE)
    assert not await ended()
    await asyncio.sleep(5 * MINUTE)
    assert await ended()

"""The schedds' word before a release, with windows of a second, on the virtual clock"""

import asyncio
from datetime import datetime, timedelta
from unittest.mock import patch

import pytest

from tardis_resilient.clock import now
from tardis_resilient.control.overlay.schedd_poller import OverlayScheddPoller
from tardis_resilient.core.model.ads import Slot
from tardis_resilient.core.model.instructions import QueryOverlaySchedds
from tardis_resilient.core.payload.running_jobs import RunningJobs, StartdIdentity
from tardis_resilient.failures import Timeout
from tardis_resilient.host import registry
from tests.support.tardis import metric
from tests.support.virtual import MINUTE, minutes_as, start

DRONE = "site-0123456789"
ADDRESS = "<10.0.0.1:9618?CCBID=10.0.0.9:9618%231&addrs=10.0.0.1-9618&sock=startd_1_a>"


@pytest.mark.parametrize(
    ("remote_host", "address", "tied"),
    [
        ("slot1_3@Pilot@node", "", True),
        ("slot1_3@pilot@other", "", False),
        ("slot1_3@other", ADDRESS.replace("%231", "%232"), True),
        ("slot1_3@other", ADDRESS.replace("1_a", "2_b"), False),
        (f"slot1_3@{DRONE}@node", "", True),
        (f"slot1_3@glidein_{DRONE.upper()}.example.org", "", True),
        (f"slot1_3@{DRONE}0@node", "", False),
        (f"slot1_3@my{DRONE}@node", "", False),
        ("", "", False),
    ],
)
def test_job_is_tied_to_a_drone(remote_host, address, tied):
    (payloads := RunningJobs()).add(remote_host, address)
    last_ad = Slot("slot1@pilot@node", "Unclaimed", "Idle", address=ADDRESS)
    assert bool(payloads.leases_on(StartdIdentity.of(DRONE, last_ad))) is tied
    assert not payloads.leases_on(StartdIdentity.of("other-drone", None))


@pytest.fixture
def schedd(config, collectors):
    config["BatchSystem"]["grace"] = {"absence": 1, "collector_warmup": 1}
    return collectors.add_overlay_schedd("schedd")


async def test_payload_keeps_a_drone_whose_schedd_the_collector_has_lost(
    config, collector, schedd, caplog
):
    agent = await start(config, collector, DRONE)
    schedd.running["job"] = DRONE
    collector.restart()
    assert await minutes_as("Available", agent, DRONE, limit=600) == 600
    assert 595 * MINUTE < metric("longest_kept_seconds", site="Site") < 600 * MINUTE
    assert caplog.text.count("Kept by a payload") == 1
    schedd.running.clear()
    assert await minutes_as("Available", agent, DRONE) <= 3
    assert metric("drones_kept_by_payload") == 0


async def test_claim_that_is_between_two_jobs(config, collector, schedd):
    agent = await start(config, collector, DRONE)
    collector.ads.clear()
    for _ in range(5):
        schedd.running["job"] = DRONE
        assert await minutes_as("Available", agent, DRONE, limit=5) >= 5
        schedd.running.clear()
        await asyncio.sleep(50)


@pytest.mark.parametrize("fault", ["down_until", "frozen_until"])
async def test_silent_schedd_is_worth_one_more_grace(
    config, collector, collectors, caplog, fault
):
    collectors.add_overlay_schedd("talks")
    setattr(collectors.add_overlay_schedd("mute"), fault, float("inf"))
    agent = await start(config, collector, DRONE)
    collector.ads.clear()
    assert 30 < await minutes_as("Available", agent, DRONE) <= 34
    assert caplog.text.count("No answer from the overlay's schedd mute on") == 1
    assert "The schedd mute gave no answer" in caplog.text


async def test_slow_schedd_is_heard_out(config, collector, schedd):
    config["BatchSystem"]["max_age"] = 1 / 60
    schedd.latency, schedd.running["job"] = 9, DRONE
    agent = await start(config, collector, DRONE)
    collector.ads.clear()
    assert await minutes_as("Available", agent, DRONE, limit=3) == 3


async def test_frozen_schedds_leave_a_place_for_a_healthy_one(collectors):
    async def payloads(name, address):
        await asyncio.sleep(1 if name == "healthy" else 120)
        if name != "healthy":
            raise Timeout("no answer")
        return RunningJobs()

    collectors.payloads = payloads
    poller = OverlayScheddPoller(collectors, lambda event: [])
    frozen = QueryOverlaySchedds({f"frozen{number}": "" for number in range(10)})
    poller.start(frozen)
    await asyncio.sleep(5 * MINUTE)
    poller.start(frozen)
    poller.start(QueryOverlaySchedds({"healthy": ""}))
    began = now()
    await poller.wait_for(["healthy", "never asked"])
    assert now() - began == pytest.approx(1)


async def test_retired_schedd_is_forgotten(config, collector, collectors):
    retired = collectors.add_overlay_schedd("retired")
    agent = await start(config, collector, DRONE)
    collector.schedds.clear()
    retired.down_until = float("inf")
    await asyncio.sleep(60 * MINUTE)
    collector.ads.clear()
    assert await minutes_as("Available", agent, DRONE) <= 18


async def test_schedd_without_an_ad_is_waited_for_longer_than_an_hour(
    config, collector, schedd
):
    config["BatchSystem"]["grace"] = {"absence": "2h", "limit": 1}
    agent = await start(config, collector, DRONE)
    collector.restart()
    schedd.down_until = float("inf")
    assert 120 <= await minutes_as("Available", agent, DRONE) <= 130


async def test_drone_that_did_not_join_may_have_a_payload(config, collector, schedd):
    config["BatchSystem"]["grace"]["join"] = 1
    agent = await start(config, collector)
    await agent.integrate_machine(DRONE)
    schedd.running["job"] = DRONE
    assert await minutes_as("NotAvailable", agent, DRONE, limit=60) == 60
    schedd.running.clear()
    assert await minutes_as("NotAvailable", agent, DRONE) <= 3
    assert (await agent.get_machine_status(DRONE)).name == "Drained"


async def test_no_schedd_is_no_news_after_both_have_restarted(
    config, collector, schedd
):
    """The collector and TARDIS. The schedd's ad comes with its next update."""
    config["Plugins"] = {"SqliteRegistry": {"db_file": "drones.db"}}
    made = datetime.now() - timedelta(days=1)
    row = registry.Row(DRONE, "Site", "small", "AvailableState", "1.0", made, made)
    collector.restart()
    with patch.object(registry, "read", lambda *_, **__: [row]):
        agent = await start(config, collector)
        assert 10 <= await minutes_as("Available", agent, DRONE) <= 12


async def test_older_answer_shows_no_payload_that_has_ended_since(
    config, collector, schedd, caplog
):
    """The payload check of another drone has fetched the schedd's older answer."""
    config["Plugins"] = {"SqliteRegistry": {"db_file": "drones.db"}}
    made = datetime.now() - timedelta(days=1)
    row = registry.Row(DRONE, "Site", "small", "AvailableState", "1.0", made, made)
    schedd.running |= {"job": DRONE, "another": "other"}
    schedd.latency = 5
    with patch.object(registry, "read", lambda *_, **__: [row]):
        agent = await start(config, collector, DRONE, "other")
        collector.hear(DRONE, "Drained", "Retiring", jobs=1)
        del collector.ads["other"]
        await minutes_as("Available", agent, "other", limit=20, others=[DRONE])
        await asyncio.sleep(MINUTE / 2)  # The job ends between two queries.
        del schedd.running["job"]
        collector.hear(DRONE, "Drained", "Idle")
        began = now()
        while (await agent.get_machine_status(DRONE)).name == "Draining":
            assert now() - began < 4 * MINUTE
            await asyncio.sleep(1)
    kept = [line for line in caplog.messages if "Kept by a payload" in line]
    assert len(kept) == 1 and DRONE not in kept[0]


async def test_ad_with_a_payload_is_not_drained(config, collector):
    agent = await start(config, collector, DRONE)
    collector.hear(DRONE, "Drained", "Idle", jobs=1)
    await asyncio.sleep(2 * MINUTE)
    assert (await agent.get_machine_status(DRONE)).name == "Draining"


async def test_startds_that_hang_delay_no_other_drain(config, collectors, collector):
    hung = [f"hung{number}" for number in range(30)]
    agent = await start(config, collector, *hung, "first", "second")

    async def on_drain(drone):
        await asyncio.sleep(120 if drone in hung else 0.5)
        if drone in hung:
            raise Timeout("no answer")

    async def seconds_behind_them(drone):
        others = asyncio.gather(*map(agent.drain_machine, hung))
        await asyncio.sleep(0.1)
        began = now()
        await agent.drain_machine(drone)
        took = now() - began
        await others
        return took

    collectors.on_drain = on_drain
    assert await seconds_behind_them("first") < 12
    assert await seconds_behind_them("second") < 1


async def test_drone_that_never_joined_keeps_its_window_when_that_begins_again(
    config, collector, schedd, caplog
):
    config["BatchSystem"]["grace"] |= {"join": "30m", "limit": "off"}
    agent = await start(config, collector)
    await agent.integrate_machine(DRONE)
    schedd.running["job"] = DRONE
    await minutes_as("NotAvailable", agent, DRONE, limit=40)
    collector.restart()
    await minutes_as("NotAvailable", agent, DRONE, limit=2)
    schedd.running.clear()
    assert 29 <= await minutes_as("NotAvailable", agent, DRONE) <= 33
    assert "Did not join the overlay within 30m" in caplog.text

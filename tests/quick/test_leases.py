"""A silent overlay schedd keeps a known payload for its lease, and no drone for ever"""

import asyncio
import math
from datetime import datetime, timedelta
from unittest.mock import patch

import pytest

from tardis_resilient.core.payload.running_jobs import RunningJobs
from tardis_resilient.host import registry
from tests.support.clock import now
from tests.support.virtual import MINUTE, minutes_as, start

DRONE = "site-0123456789"
HOUR = 60 * MINUTE


@pytest.fixture
def leases(collectors):
    """The lease of each job that a schedd has on the drone, by the schedd's name"""
    leases = {}

    async def payloads(name, address):
        await collectors.overlay_schedds[name].reach("payloads")
        jobs = RunningJobs()
        for lease in leases.get(name, ()):
            jobs.add(f"slot1_1@{DRONE}@node", lease=lease)
        return jobs

    collectors.payloads = payloads
    return leases


@pytest.fixture
def schedd(collectors, leases):
    return collectors.add_overlay_schedd("schedd")


async def without_its_ad(config, collector, payloads_in_ad=0):
    """Start, and let the collector lose the drone"""
    agent = await start(config, collector, DRONE)
    collector.hear(DRONE, jobs=payloads_in_ad)
    await minutes_as("Available", agent, DRONE, limit=2)
    collector.ads.clear()
    return agent


@pytest.mark.parametrize("fault", ["down_until", "frozen_until"])
@pytest.mark.parametrize(
    ("shown", "minutes", "setting"),
    [
        ([2400], 40, "40m for an answer (JobLeaseDuration)"),
        ([60, 5 * HOUR], 300, "5h for an answer (JobLeaseDuration)"),
        ([60], 15, "15m for an answer (grace.absence)"),
    ],
)
async def test_shown_payload_is_kept_for_its_lease(
    config, collector, schedd, leases, caplog, fault, shown, minutes, setting
):
    leases["schedd"] = shown
    agent = await without_its_ad(config, collector, len(shown))
    assert await minutes_as("Available", agent, DRONE, limit=60) == 60
    setattr(schedd, fault, math.inf)
    collector.schedds.clear()
    assert minutes <= await minutes_as("Available", agent, DRONE, 400) <= minutes + 6
    assert caplog.text.count(f"We wait {setting}") == 1


async def test_payload_of_the_last_ad_gets_the_default_lease(config, collector, schedd):
    schedd.down_until = math.inf
    agent = await without_its_ad(config, collector, 1)
    assert 15 + 40 < await minutes_as("Available", agent, DRONE) <= 15 + 44


async def test_payload_that_one_schedd_has_shown_is_not_the_others(
    config, collector, collectors, schedd, leases
):
    collectors.add_overlay_schedd("mute").down_until = math.inf
    leases["schedd"] = [2400]
    agent = await without_its_ad(config, collector, 1)
    assert await minutes_as("Available", agent, DRONE, limit=20) >= 20
    leases.clear()
    assert await minutes_as("Available", agent, DRONE) <= 14


async def test_second_payload_of_the_ad_may_be_the_silent_schedds(
    config, collector, collectors, schedd, leases
):
    collectors.add_overlay_schedd("mute").down_until = math.inf
    leases["schedd"] = [2400]
    agent = await without_its_ad(config, collector, 2)
    await minutes_as("Available", agent, DRONE, limit=20)
    leases.clear()
    assert 35 <= await minutes_as("Available", agent, DRONE) <= 39


async def test_restored_drone_without_an_ad_may_have_a_payload(
    config, collector, schedd
):
    config["Plugins"] = {"SqliteRegistry": {"db_file": "drones.db"}}
    made = datetime.now() - timedelta(hours=1)
    row = registry.Row(DRONE, "Site", "small", "AvailableState", "1.0", made, made)
    schedd.down_until = math.inf
    with patch.object(registry, "read", lambda *_, **__: [row]):
        agent = await start(config, collector)
        assert 15 + 40 < await minutes_as("Available", agent, DRONE) <= 15 + 44


async def test_lease_begins_again_when_the_schedd_was_back(
    config, collector, schedd, leases
):
    leases["schedd"] = [2400]
    agent = await without_its_ad(config, collector, 1)
    for _ in range(4):
        schedd.down_until = now() + 35 * MINUTE
        assert await minutes_as("Available", agent, DRONE, limit=38) == 38


@pytest.mark.parametrize("unasked", [10 * MINUTE, 3 * HOUR])
async def test_time_in_which_we_did_not_ask_is_no_silence(
    config, collector, schedd, leases, unasked
):
    """TARDIS asks nothing while the site's schedd is down"""
    leases["schedd"] = [2 * HOUR]
    agent = await without_its_ad(config, collector)
    await minutes_as("Available", agent, DRONE, limit=20)
    schedd.down_until = math.inf
    collector.schedds.clear()
    await minutes_as("Available", agent, DRONE, limit=100)
    await asyncio.sleep(unasked)
    assert 120 <= await minutes_as("Available", agent, DRONE) <= 125


async def test_many_silent_schedds_cost_one_grace_absence(
    config, collector, collectors, leases
):
    for number in range(100):
        schedd = collectors.add_overlay_schedd(f"schedd{number}")
        schedd.timeout = 600
        schedd.frozen_until = math.inf if number % 10 < 3 else -1
    agent = await without_its_ad(config, collector)
    assert 30 <= await minutes_as("Available", agent, DRONE) <= 34


async def test_slow_schedd_among_silent_ones_keeps_its_payload(
    config, collector, collectors, leases, caplog
):
    for number in range(30):
        collectors.add_overlay_schedd(f"mute{number}").frozen_until = math.inf
    collectors.add_overlay_schedd("slow").latency, leases["slow"] = 30, [60]
    agent = await without_its_ad(config, collector, 1)
    assert await minutes_as("Available", agent, DRONE, limit=200) == 200
    assert caplog.text.count("Kept by a payload") == 1


async def test_lease_does_not_run_out_while_the_query_waits_for_its_turn(
    config, collector, collectors, schedd, leases
):
    """The schedd is back within the lease, and we ask it again only much later"""
    for number in range(30):
        mute = collectors.add_overlay_schedd(f"mute{number}")
        mute.timeout, mute.frozen_until = 600, math.inf
    leases["schedd"], schedd.timeout = [2400], 600
    agent = await without_its_ad(config, collector, 1)
    await minutes_as("Available", agent, DRONE, limit=20)
    schedd.frozen_until = now() + 35 * MINUTE
    assert await minutes_as("Available", agent, DRONE, limit=200) == 200


@pytest.mark.parametrize("minutes_of_health", [0, 20])
async def test_lease_does_not_run_out_on_a_query_that_was_cut_short(
    config, collector, collectors, leases, minutes_of_health
):
    """One schedd gets slow as all others freeze. Its turn comes after over an hour."""
    schedds = [collectors.add_overlay_schedd(f"schedd{n:02}") for n in range(40)]
    leases["schedd30"] = [2400]
    agent = await without_its_ad(config, collector, 1)
    await minutes_as("Available", agent, DRONE, limit=minutes_of_health)
    schedds.pop(30).latency = 3
    for schedd in schedds:
        schedd.timeout, schedd.frozen_until = 600, math.inf
    assert await minutes_as("Available", agent, DRONE, limit=150) == 150


async def test_schedd_without_an_ad_may_have_the_payload_of_the_last_ad(
    config, collector, schedd
):
    """The collector restarts, and takes the ads of neither. We first ask after 75m."""
    agent = await without_its_ad(config, collector, 1)
    collector.restart()
    schedd.down_until = math.inf
    assert 75 + 40 <= await minutes_as("Available", agent, DRONE) <= 75 + 45


async def test_old_answer_does_not_explain_the_payload_of_a_newer_ad(
    config, collector, collectors, schedd, leases
):
    """Another drone's check fetches the answers, and has a payload that keeps them"""
    config["BatchSystem"]["mass_absence"] = "off"
    other = collectors.add_overlay_schedd("other")
    payloads = collectors.payloads

    async def with_the_other_drone(name, address):
        jobs = await payloads(name, address)
        if name == "schedd":
            jobs.add("slot1_1@busy@node")
        return jobs

    collectors.payloads, leases["schedd"] = with_the_other_drone, [60]
    agent = await start(config, collector, DRONE, "busy")
    collector.hear(DRONE, jobs=1)
    del collector.ads["busy"]
    await minutes_as("Available", agent, DRONE, limit=20, others=["busy"])
    await minutes_as("Available", agent, DRONE, limit=5)  # The queries stop.
    leases.clear()
    other.down_until = math.inf
    collector.ads.clear()
    assert 15 + 40 <= await minutes_as("Available", agent, DRONE) <= 15 + 45


async def test_slow_schedd_is_not_logged_at_each_query(
    config, collector, schedd, leases, caplog
):
    schedd.latency, leases["schedd"] = 90, [2400]
    agent = await without_its_ad(config, collector, 1)
    assert await minutes_as("Available", agent, DRONE, limit=60) == 60
    assert caplog.text.count("Kept by a payload") == 1


async def test_one_known_schedd_does_not_speak_for_those_whose_ads_are_to_come(
    config, collector, collectors, schedd, leases
):
    """The collector and TARDIS have restarted, and the windows are short"""
    config["Plugins"] = {"SqliteRegistry": {"db_file": "drones.db"}}
    config["BatchSystem"]["grace"] = {"absence": 1, "collector_warmup": 1}
    made = datetime.now() - timedelta(days=1)
    row = registry.Row(DRONE, "Site", "small", "AvailableState", "1.0", made, made)
    leases["schedd"] = [2400]
    collector.restart()
    collectors.add_overlay_schedd("early")
    with patch.object(registry, "read", lambda *_, **__: [row]):
        agent = await start(config, collector)
        assert await minutes_as("Available", agent, DRONE, limit=8) == 8
    collector.hear_schedd(schedd)
    assert await minutes_as("Available", agent, DRONE, limit=30) == 30
    leases.clear()
    assert await minutes_as("Available", agent, DRONE) <= 3


@pytest.mark.parametrize("has_payload", [False, True])
async def test_given_up_drone_is_checked_when_its_site_is_back(
    config, collector, schedd, leases, caplog, has_payload
):
    """Beside another site adapter, TARDIS asks nothing while the site is out."""
    schedd.down_until = math.inf
    agent = await without_its_ad(config, collector)
    while "now NotAvailable" not in caplog.text:
        await agent.get_allocation(DRONE)
        await asyncio.sleep(MINUTE)
    schedd.down_until, leases["schedd"] = now() + 2 * HOUR, [HOUR] * has_payload
    await asyncio.sleep(3 * HOUR)
    minutes = await minutes_as("Available", agent, DRONE, limit=60)
    assert minutes >= 60 if has_payload else minutes <= 2

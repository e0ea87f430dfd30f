"""The batch-system adapter with its default windows, on the virtual clock"""

import asyncio

import pytest

from tardis_resilient.pacing import now
from tardis_resilient.testing import daemon
from tests.support.tardis import metric

MINUTE = 60


@pytest.fixture
def collector(collectors):
    return collectors.members["cm0"]


async def start(config, collector, *drones):
    daemon.configure(config)
    for drone in drones:
        collector.hear(drone)
    agent = daemon.batch_system_agent()
    for drone in drones:
        assert (await agent.get_machine_status(drone)).name == "Available"
    return agent


async def minutes_as(status, agent, drone, limit=200):
    """Ask each minute, until the answer is another"""
    began = now()
    while (await agent.get_machine_status(drone)).name == status:
        if now() - began >= limit * MINUTE:
            break
        await asyncio.sleep(MINUTE)
    return round((now() - began) / MINUTE)


@pytest.mark.parametrize("how", ["absent", "Owner"])
async def test_release_after_the_grace(config, collector, caplog, how):
    agent = await start(config, collector, "d")
    collector.hear("d", "Owner") if how == "Owner" else collector.ads.clear()
    assert 15 < await minutes_as("Available", agent, "d") <= 17
    assert caplog.text.count("now NotAvailable: d") == 1


@pytest.mark.parametrize(
    ("event", "minutes"), [("sighting", 15), ("outage", 15), ("restart", 75)]
)
async def test_timer_starts_again(config, collector, event, minutes):
    agent = await start(config, collector, "d")
    collector.ads.clear()
    await asyncio.sleep(12 * MINUTE)
    if event == "sighting":
        collector.hear("d")
    elif event == "outage":
        collector.down_until = now() + 70
    else:
        collector.restart()
    await asyncio.sleep(70)
    collector.ads.clear()
    assert minutes - 1 <= await minutes_as("Available", agent, "d") <= minutes + 6


async def test_outage_releases_nothing_and_is_logged_once(config, collector, caplog):
    agent = await start(config, collector, "d")
    collector.down_until, calls = float("inf"), len(collector.calls)
    assert await minutes_as("Available", agent, "d", limit=600) == 600
    assert caplog.text.count("Cannot query") == 1
    assert 600 / 4 <= len(collector.calls) - calls <= 600 / 2


async def test_missing_drone_keeps_its_ratios_for_the_grace(config, collector):
    agent = await start(config, collector, "d")
    collector.restart()
    for minutes, expected in ((14, (0.75, 0.75)), (2, (1, 0))):
        await asyncio.sleep(minutes * MINUTE)
        ratios = await agent.get_utilisation("d"), await agent.get_allocation("d")
        assert ratios == expected


@pytest.mark.parametrize(
    ("known", "vanish", "minutes"), [(2, 2, 15), (6, 3, 15), (5, 3, 75)]
)
async def test_mass_absence(config, collector, known, vanish, minutes):
    agent = await start(config, collector, *map(str, range(known)))
    for drone in range(vanish):
        del collector.ads[str(drone)]
    assert minutes < await minutes_as("Available", agent, "0") <= minutes + 3


async def test_join_deadline_counts_only_trusted_answers(config, collector):
    config["BatchSystem"]["grace"] = {"join": "30m"}
    collector.restart()
    agent = await start(config, collector)
    await agent.integrate_machine("d")
    assert 90 <= await minutes_as("NotAvailable", agent, "d") <= 93
    assert (await agent.get_machine_status("d")).name == "Drained"


async def test_drone_whose_job_has_ended_is_no_news(config, collector, caplog):
    await start(config, collector, "d")
    collector.ads.clear()
    await asyncio.sleep(5 * MINUTE)
    assert metric("drones_in_grace", side="overlay") == 0
    await asyncio.sleep(30 * MINUTE)
    assert "NotAvailable" not in caplog.text


async def test_thousands_of_drains_run_few_at_a_time(config, collectors, collector):
    drones = [f"d{number}" for number in range(2000)]
    agent = await start(config, collector, *drones)
    active, most, drained = set(), 0, []

    async def drain(address, slot):
        nonlocal most
        active.add(slot)
        most = max(most, len(active))
        await asyncio.sleep(0.1)
        active.remove(slot)
        drained.append(slot)

    collectors.drain = drain
    await asyncio.gather(*map(agent.drain_machine, drones))
    assert (len(drained), most) == (2000, 8)


async def test_bug_of_ours_does_not_reach_tardis(config, collectors, collector, caplog):
    agent = await start(config, collector, "d")
    collectors.drain = None
    await agent.drain_machine("d")
    collectors.query = None
    assert await minutes_as("Available", agent, "d", limit=30) == 30
    assert "Unexpected error" in caplog.text

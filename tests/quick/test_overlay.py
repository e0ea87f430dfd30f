"""The batch-system adapter with its default windows, on the virtual clock"""

import asyncio

import pytest

from tardis_resilient.clock import now
from tests.support.tardis import metric
from tests.support.virtual import MINUTE, minutes_as, start


@pytest.mark.parametrize("how", ["absent", "Owner"])
async def test_given_up_after_the_grace(config, collector, caplog, how):
    agent = await start(config, collector, "d")
    collector.hear("d", "Owner") if how == "Owner" else collector.ads.clear()
    assert 15 < await minutes_as("Available", agent, "d") <= 17
    assert caplog.text.count("now NotAvailable: d") == 1


@pytest.mark.parametrize(("event", "minutes"), [("sighting", 15), ("restart", 75)])
async def test_timer_starts_again(config, collector, event, minutes):
    agent = await start(config, collector, "d")
    collector.ads.clear()
    await asyncio.sleep(12 * MINUTE)
    if event == "sighting":
        collector.hear("d")
    else:
        collector.restart()
    await asyncio.sleep(70)
    collector.ads.clear()
    assert minutes - 1 <= await minutes_as("Available", agent, "d") <= minutes + 6


async def test_outage_pauses_the_timer(config, collector):
    agent = await start(config, collector, "d")
    collector.ads.clear()
    assert await minutes_as("Available", agent, "d", limit=10) == 10
    collector.down_until = now() + 60 * MINUTE
    assert 65 <= await minutes_as("Available", agent, "d") <= 71


@pytest.mark.parametrize(("limit", "minutes"), [(None, 300), ("1h", 60), ("off", 900)])
async def test_limit_bounds_the_wait_for_a_restarting_collector(
    config, collector, limit, minutes
):
    config["BatchSystem"]["grace"] = {"limit": limit} if limit else {}
    agent, waited = await start(config, collector, "d"), 0
    while waited < 900 and (await agent.get_machine_status("d")).name == "Available":
        collector.restart()
        waited += await minutes_as("Available", agent, "d", limit=30)
    assert minutes <= waited <= minutes + 3


async def test_outage_gives_up_nothing_and_is_logged_once(config, collector, caplog):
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
    agent = await start(config, collector, *(drones := [*map(str, range(known))]))
    for drone in drones[:vanish]:
        del collector.ads[drone]
    waited = await minutes_as("Available", agent, "0", others=drones)
    assert minutes < waited <= minutes + 3


async def test_outage_after_a_mass_absence_does_not_count(config, collector):
    agent = await start(config, collector, *"abc")
    collector.ads.clear()
    await minutes_as("Available", agent, "a", limit=30, others="bc")
    collector.down_until = now() + 120 * MINUTE
    assert 135 <= await minutes_as("Available", agent, "a", others="bc") <= 141


@pytest.mark.parametrize("how", ["in Owner", "while draining", "never joined"])
async def test_every_way_to_be_given_up_counts_for_a_mass_absence(
    config, collector, how
):
    config["BatchSystem"]["grace"] = {"join": "15m"}
    agent = await start(config, collector, *(() if how == "never joined" else "abc"))
    for drone in "abc":
        if how == "in Owner":
            collector.hear(drone, "Owner")
        elif how == "while draining":
            await agent.drain_machine(drone)
            del collector.ads[drone]
        else:
            await agent.integrate_machine(drone)
    status = (await agent.get_machine_status("a")).name
    assert 75 < await minutes_as(status, agent, "a", others="bc") <= 93


async def test_site_of_a_mass_absence_is_in_the_uuid(config, collector, caplog):
    ours, others = [f"site-{n}" for n in range(3)], [f"far-{n}" for n in range(5)]
    agent = await start(config, collector, *(drones := ours + others))
    for drone in (*ours, "far-0"):
        del collector.ads[drone]
    assert await minutes_as("Available", agent, "far-0", others=drones) <= 17
    assert 58 <= await minutes_as("Available", agent, "site-0", others=drones) <= 62
    assert "Mass absence at Site: 3 of 3" in caplog.text


@pytest.mark.parametrize(("ran_on", "minutes"), [(5, 15), (20, 75)])
async def test_drones_about_which_tardis_stops_asking_have_ended(
    config, collector, ran_on, minutes
):
    """Unless they ran on for so long that their end is not why their ads went"""
    agent = await start(config, collector, *"abcd")
    collector.ads.clear()
    assert await minutes_as("Available", agent, "a", ran_on, others="bcd") == ran_on
    waited = ran_on + await minutes_as("Available", agent, "a")
    assert minutes < waited <= minutes + 3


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
    assert (len(drained), most) == (2000, 6)


async def test_bug_of_ours_does_not_reach_tardis(config, collectors, collector, caplog):
    agent = await start(config, collector, "d")
    collectors.drain = None
    await agent.drain_machine("d")
    collectors.query = None
    assert await minutes_as("Available", agent, "d", limit=30) == 30
    assert caplog.text.count("Unexpected error") == 2


async def test_clock_is_read_at_the_first_contact_and_after_an_outage(
    config, collectors, collector, monkeypatch
):
    asked, query = [], collectors.query

    async def noting(address, read_clock):
        answer = await query(address)
        asked.append(read_clock)
        return answer

    monkeypatch.setattr(collectors, "query", noting)
    await start(config, collector, "d")
    await asyncio.sleep(3 * MINUTE)
    assert asked[0] and len(asked) > 2 and not any(asked[1:])
    asked.clear()
    collector.down_until = now() + 2 * MINUTE
    await asyncio.sleep(10 * MINUTE)
    assert asked[0] and len(asked) > 2 and not any(asked[1:])

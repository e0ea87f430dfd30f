"""The core-hours of ``report``, against what the world has really supplied"""

from unittest.mock import patch

import pytest

from tardis_resilient.core import census

from .capacity import HOUR, MINUTE, our_factory, tardis_factory
from .layout import SMALL, ScheddLayout
from .metered import errors
from .recorded import at_work, recorded, seconds_from_now

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("trouble", "factory"),
    [
        ("TARDIS is down", our_factory),
        pytest.param("calm", our_factory, marks=pytest.mark.matrix),
        pytest.param("calm", tardis_factory, marks=pytest.mark.matrix),
        pytest.param("the collector restarts", our_factory, marks=pytest.mark.matrix),
    ],
)
def test_each_figure_is_right_to_two_per_cent(trouble, factory):
    found = errors(trouble, factory, hours=8, cap=80, boot=20 * MINUTE)
    assert len(found) == 8
    assert {name: error for name, error in found.items() if abs(error) > 0.02} == {}


def test_short_cut_for_steady_drones_changes_no_count(monkeypatch):
    take, pairs = census.take, []

    def both_ways(fleet, now):
        with patch.object(census, "_RUNS", "no status"):
            by_the_rule = take(fleet, now)
        counts = take(fleet, now)
        pairs.append((by_the_rule, counts.copy()))
        return counts

    monkeypatch.setattr(census, "take", both_ways)
    errors("the collector restarts", our_factory, hours=3, cap=40, boot=MINUTE)
    assert len(pairs) > 100
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


def unseen(history, since):
    """No lock shows that this daemon runs, so the time since its last write is a gap"""
    gaps = history.ask("report", "--since", since)["unseen"]
    return [gap for gap in gaps if seconds_from_now(gap["since"]) < -2 * MINUTE]


def core_hours(history, since):
    return history.ask("report", "--since", since)["sites"][0]["core_hours"]


@recorded()
async def test_period_can_begin_within_a_sum(history):
    await at_work(history, 0, 4)
    await history.advance(3 * HOUR)
    for minutes in (61, 62, 63, 64):
        # Each drone of the model has one core, and an allocation of 0.75.
        assert core_hours(history, f"{minutes}m") == {
            "supplied": pytest.approx(4 * minutes / 60, rel=0.02),
            "used": pytest.approx(3 * minutes / 60, rel=0.02),
            "starting": 0,
            "draining": 0,
        }
    assert unseen(history, "1h") == []
    with history.journal.reading() as journal:
        (rows,) = journal.execute("SELECT count(*) FROM usage").fetchone()
    assert rows < 3 * 60  # There is no row for each drone, nor for each heartbeat.


@pytest.mark.parametrize("how", ["down", "stopped", "suspended"])
@recorded()
async def test_time_that_the_daemon_did_not_see_is_named_and_left_out(history, how):
    await at_work(history, 0, 2)
    await history.advance(2 * HOUR)
    if how == "down":
        await history.restart(HOUR)
        await history.advance(HOUR)
    else:
        history.stand_still(HOUR, suspended=how == "suspended")
    await history.advance(HOUR)
    (gap,) = unseen(history, "3h")
    assert seconds_from_now(gap["since"]) == pytest.approx(-2 * HOUR, abs=2 * MINUTE)
    assert gap["seconds"] == pytest.approx(HOUR, abs=2 * MINUTE)
    assert core_hours(history, "3h")["supplied"] == pytest.approx(4, rel=0.02)
    assert "that the daemon did not see" in history.tell("report", "--since", "3h")


@recorded()
async def test_cores_count_only_while_the_queue_or_a_collector_shows_them(history):
    await at_work(history, 0, 2)
    await history.advance(HOUR)
    history.world.collectors[0].restart(3 * HOUR)
    await history.advance(HOUR)
    history.world.schedds[0].down_until = history.world.collectors[0].down_until
    await history.advance(HOUR)
    (site,) = history.ask("report", "--since", "3h")["sites"]
    assert site["core_hours"]["supplied"] == pytest.approx(4, rel=0.02)
    assert site["unmeasured_core_hours"] == pytest.approx(2, rel=0.05)
    assert "of what Site supplied, no current slot ad" in history.tell("report")


@pytest.mark.parametrize(("ratio", "used"), [(None, None), (1e9, 1), (-3, 0)])
@recorded()
async def test_use_is_within_the_supply_or_unknown(history, ratio, used):
    history.world.ratio_of = lambda _: ratio
    await at_work(history, 0, 1)
    await history.advance(2 * HOUR)
    assert core_hours(history, "1h")["used"] == (used and pytest.approx(used, rel=0.02))


@recorded(
    routes={SMALL: 0, ("Near", "small"): 0, ("Far", "small"): 1},
    schedds=[ScheddLayout(), ScheddLayout()],
)
async def test_outage_that_sites_share_stands_once(history):
    for kind in history.layout.routes:
        await at_work(history, 1, 0, kind)
    history.world.collectors[0].restart(10 * MINUTE)
    await history.advance(HOUR)
    for schedd in history.world.schedds:
        schedd.down_until = history.world.collectors[0].started + HOUR
    await history.advance(HOUR)
    report, shown = history.ask("report"), history.tell("report")
    assert [
        (each["name"], each["sites"], each["drones_kept"])
        for each in report["shared_incidents"]
    ] == [("cm0", ["Site", "Near", "Far"], 3), ("s0", ["Site", "Near"], 2)]
    assert [site["outages"] for site in report["sites"]] == [2, 2, 2]
    assert [shown.count(f" {name}: ") for name in ("cm0", "s0", "s1")] == [1, 1, 1]
    assert "2 payloads at Site, Near" in shown
    assert "Shared outages and restarts: 1. Besides these:\n  Outages: 1." in shown
    (total,) = (line.split() for line in shown.splitlines() if line[:5] == "Total")
    supplied = sum(site["core_hours"]["supplied"] for site in report["sites"])
    assert float(total[1]) == pytest.approx(supplied, abs=0.001) and supplied > 5
    assert "cm0: " in history.tell("report", "--site", "far")

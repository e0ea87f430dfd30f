"""Absence that is neither fooled nor stuck, with real collectors and loaded ads"""

import os
import signal

import pytest

from tardis_resilient.testing import processes
from tests.support.jobs import starts, statuses
from tests.support.overlay import in_grace, trusted, use_fake_sites
from tests.support.tardis import metric

pytestmark = pytest.mark.once


@pytest.fixture
def overlay(new_pool):
    return new_pool("collector")


@pytest.fixture
def watch(new_tardis):
    def watch(*pools, **grace):
        tardis = new_tardis(",".join(pool.address for pool in pools))
        tardis.overlay["grace"] = {"absence": 4, "collector_warmup": 0, **grace}
        return tardis

    return watch


def launch(tardis, pool, count, **where):
    drones = tardis.order(count, **where)
    pool.advertise({drone: {} for drone in drones})
    tardis.reach("Available", *drones)
    return drones


def vanish(tardis, pool, *drones):
    """Until a refresh has seen it"""
    missing = in_grace() + len(drones)
    pool.withdraw(*drones)
    tardis.until(lambda: in_grace() == missing, "a refresh")


# Drones that are to stay


@pytest.mark.matrix
def test_all_drones_of_one_site_vanish(overlay, use, watch, caplog):
    tardis = watch(use(overlay), collector_warmup=20)
    for name in ("Second", "Third"):
        tardis.config["Sites"].append(tardis.config["Sites"][0] | {"name": name})
        tardis.config[name] = dict(tardis.site)
    use_fake_sites(tardis)
    drones = launch(tardis.start(), overlay, 4)
    dead, *_ = launch(tardis, overlay, 3, site="Second")
    launch(tardis, overlay, 3, site="Third")
    tardis.until(lambda: trusted(overlay), "the warm-up")
    overlay.withdraw(*drones, dead)
    tardis.reach("Down", dead)
    tardis.logged(caplog, "Mass absence at Site: ")
    tardis.stay("Available", *drones)
    tardis.reach("Down", *drones)


@pytest.mark.matrix
def test_drones_vanish_two_per_refresh(overlay, use, watch, caplog):
    use_fake_sites(tardis := watch(use(overlay), absence=12, collector_warmup=20))
    drones = launch(tardis.start(), overlay, 10)
    tardis.until(lambda: trusted(overlay), "the warm-up")
    for pair in zip(drones[::2], drones[1::2], strict=True):
        vanish(tardis, overlay, *pair)
    assert " of 10 drones" in tardis.logged(caplog, "Mass absence")
    tardis.stay("Available", *drones, steps=14)


@pytest.mark.matrix
def test_only_collector_that_had_the_drones_is_down(overlay, new_pool, use, watch):
    other = use(new_pool("collector"))
    use_fake_sites(tardis := watch(overlay, other, absence=1, limit=12))
    drones = launch(tardis.start(), overlay, 2)
    before = metric("releases_total", reason="limit")
    with overlay.down("collector"):
        tardis.stay("Available", *drones, steps=6)
        tardis.reach("Down", *drones)
    assert metric("releases_total", reason="limit") == before + 2


def test_schedd_starts_its_jobs_again_after_a_long_outage(
    pool, overlay, watch, puppets, wrappers, caplog
):
    """TARDIS never sees them idle"""
    puppets.write("job_lease_duration = 20", "log = events")
    tardis = watch(overlay, absence=8)
    drones = launch(tardis.start(), overlay, 2)
    tardis.until(lambda: starts(puppets.folder / "events") == 2, "the first runs")
    wrappers.put("condor_q", "exit 1")
    with pool.down("schedd"):
        for starter in processes.children(pool.pid("startd"), "condor_starter"):
            os.kill(starter, signal.SIGQUIT)
        overlay.withdraw(*drones)
        tardis.logged(caplog, "now NotAvailable")
    tardis.until(lambda: starts(puppets.folder / "events") == 4, "new runs")
    wrappers.remove("condor_q")
    tardis.logged(caplog, "Started again while missing")
    tardis.stay("Available", *drones, steps=2)
    overlay.advertise({drone: {} for drone in drones})
    tardis.until(lambda: not in_grace(), "the new ads")
    tardis.stay("Available", *drones)


def test_queue_gives_only_its_first_row(pool, overlay, watch, wrappers, caplog):
    tardis = watch(overlay, absence=5)
    tardis.site["grace"] = {"absence": 1}
    drones = launch(tardis.start(), overlay, 4)

    def renew_the_ads(steps):
        goal = tardis.steps[drones[-1]] + steps

        def done():
            overlay.advertise({drone: {} for drone in drones})
            return tardis.steps[drones[-1]] >= goal

        tardis.until(done, f"{steps} more steps")

    renew_the_ads(steps=3)
    wrappers.put("condor_q", '"$REAL" "$@" | head -n 1')
    renew_the_ads(steps=12)  # longer than all windows
    assert {*map(tardis.state, drones)} == {"Available"}
    assert "but still advertising" in caplog.text
    # An ad that is no longer renewed proves nothing.
    tardis.until(lambda: [*map(tardis.state, drones)].count("Down") == 3, "their end")
    assert len(statuses(pool)) == 4


# Dead drones that are to go


@pytest.mark.matrix
def test_every_fifth_query_fails(overlay, use, watch, wrappers):
    use_fake_sites(tardis := watch(use(overlay), absence=8, limit="off"))
    dead, drone = launch(tardis.start(), overlay, 2)
    wrappers.put(
        "condor_status",
        "echo >>$HERE/calls\n"
        '[ $(($(wc -l <$HERE/calls) % 5)) != 0 ] && exec "$REAL" "$@"',
    )
    overlay.withdraw(dead)
    tardis.reach("Down", dead)
    assert tardis.state(drone) == "Available"


def test_wave_of_normal_ends_starts_no_hold_off(pool, overlay, watch, puppets, caplog):
    """A startd takes its ad along before its job has ended"""
    tardis = watch(overlay, collector_warmup=20)
    dead, drone, *wave = launch(tardis.start(), overlay, 5)
    tardis.until(lambda: trusted(overlay), "the warm-up")
    vanish(tardis, overlay, dead, *wave)
    assert not trusted(overlay)
    for ending in wave:
        puppets.end(ending)
    tardis.logged(caplog, "had simply ended")
    goal = tardis.steps[drone] + 15
    tardis.reach("Down", dead, *wave)
    assert tardis.steps[drone] < goal


@pytest.mark.matrix
def test_collector_restarts_more_often_than_its_warm_up(overlay, use, watch, caplog):
    use_fake_sites(tardis := watch(use(overlay), collector_warmup="1h", limit=10))
    dead, drone = launch(tardis.start(), overlay, 2)
    before = metric("releases_total", reason="limit")

    def restart_once_more():
        overlay.restart("collector")
        overlay.advertise({drone: {}})
        tardis.stay("Available", drone)
        return tardis.state(dead) == "Down"

    tardis.until(restart_once_more, "the limit")
    assert dead in tardis.logged(caplog, "(grace.limit), now NotAvailable")
    assert metric("releases_total", reason="limit") == before + 1

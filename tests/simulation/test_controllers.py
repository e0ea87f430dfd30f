"""With a real controller, no restart and no outage moves the demand"""

import math
from functools import partial
from unittest.mock import patch

import pytest
from tardis.resources.poolfactory import create_composite_pool as tardis_factory

from tardis_resilient import create_composite_pool as our_factory
from tardis_resilient.core.orders import OrderKind
from tardis_resilient.factory import split
from tardis_resilient.factory.composite import Composite
from tardis_resilient.factory.drone import PooledDrone
from tests.support.clock import now

from .controlled import MOVED, PIPELINES, ControlledHistory, Site, play
from .history import reached_without_violation
from .referee import Violation

pytestmark = pytest.mark.slow


def restart_under_quotas(factory, pipeline="linear", down=None):
    """The small site's quota holds it far below its share of the demand"""

    async def script(history):
        await history.come_to_rest()
        assert len(history.registry.rows) == 44
        await history.restart()
        if down == "collector":
            history.world.collectors[0].restart(1000)
        elif down == "schedd":
            history.world.schedds[0].down_until = now() + 1000
        await history.hold_still(2000)

    ControlledHistory(0, [Site(160), Site(16)], pipeline, 400, factory).run(script)


def restart_with_a_frozen_schedd(factory):
    """The demand follows the supply, and no drone can take its first step"""

    async def script(history):
        await history.come_to_rest()
        await history.restart()
        history.world.schedds[0].frozen_until = now() + 200
        await history.hold_still(1000)

    ControlledHistory(0, [Site(-1)], "surplus", 40, factory).run(script)


def ads_of_the_emptier_site_vanish(factory):
    """For longer than the adapter keeps ratios; as a mass absence, it ends no drone"""

    async def script(history):
        await history.come_to_rest()
        full, emptier = (len(history.startds_at(site)) for site in history.sites)
        assert full == 4 and emptier >= 8
        await history.hold_still(history.hide_ads("Site1", 2000) - now() + 700)

    sites = [Site(-1, sizes=(8,)), Site(-1, load=0.25, sizes=(1,))]
    ControlledHistory(0, sites, "linear", 40, factory).run(script)


def site_returns(factory):
    """The other site has taken over all of the demand"""

    async def script(history):
        history.give(OrderKind.SUBMITS, 3600, "Site1")
        await history.advance(3000)
        assert [len(history.startds_at(site)) for site in history.sites] == [10, 0]
        await history.hold_still(3000)

    ControlledHistory(0, [Site(-1), Site(-1)], "linear", 40, factory).run(script)


@pytest.mark.parametrize("down", [None, "collector", "schedd"])
def test_restart_under_quotas(down):
    restart_under_quotas(our_factory, down=down)


def test_ads_of_the_emptier_site_vanish():
    ads_of_the_emptier_site_vanish(our_factory)


@pytest.mark.parametrize("case", [restart_under_quotas, ads_of_the_emptier_site_vanish])
def test_with_tardis_factory_full_drones_are_cancelled(case):
    with pytest.raises(Violation, match=r"site0.*cancelled"):
        case(tardis_factory)


@pytest.mark.parametrize("pipeline", sorted(PIPELINES.keys() - {"fixed"}))
def test_load_that_ended_in_an_outage_is_followed_on_evidence(pipeline):
    async def script(history):
        await history.come_to_rest()
        await history.restart()
        history.world.collectors[0].restart(1000)
        for site in history.sites.values():
            site.load = 0.0
        await history.hold_still(1000)
        await history.until(lambda: history.world.collectors[0].ads)
        # All startds' next update, a refresh, a heartbeat, and COBalD's steps
        await history.until(lambda: history.daemon.cancelled, limit=600)

    ControlledHistory(0, [Site(24), Site(8)], pipeline, 61, our_factory).run(script)


@pytest.mark.parametrize("ratios", ["undefined", "not configured"])
def test_lower_quota_is_followed_though_no_ratio_ever_comes(ratios):
    """The controller rests, and never sets a demand"""

    async def script(history):
        await history.come_to_rest()
        history.unrated["Site0"] = math.inf
        await history.advance(600)
        history.daemon.config["Sites"][0]["quota"] = 8
        if ratios == "not configured":
            history.daemon.config["BatchSystem"]["ratios"] = {}
        await history.restart()
        await history.until(lambda: len(history.daemon.cancelled) == 4, limit=600)

    ControlledHistory(0, [Site(-1)], "fixed", 24, our_factory).run(script)


def test_no_job_without_a_row():
    async def script(history):
        await history.until(lambda: len(history.registry.rows) >= 2)
        history.daemon.locked_until = now() + 600
        jobs = history.world.schedds[0].jobs
        while now() < history.daemon.locked_until - 20:
            await history.advance(20)
            assert len(jobs) <= len(history.daemon.stored_states()) < 10
        await history.come_to_rest()
        assert history.daemon.stored_states() == dict.fromkeys(
            history.registry.rows, "AvailableState"
        )
        assert len(jobs) == 10

    ControlledHistory(0, [Site(-1)], "linear", 40, our_factory).run(script)


@pytest.mark.parametrize(
    ("count", "fewest_strikes"),
    [(25, 1), pytest.param(100, 3, marks=pytest.mark.matrix)],
)
def test_histories_hold_and_reach_every_fault(count, fewest_strikes):
    reached = reached_without_violation(play, count)
    faults = [fault.__name__.strip("_") for fault in ControlledHistory.FAULTS]
    faults += [f"{name} and restart" for name in faults if name != "registry_locked"]
    assert [name for name in faults if reached[name] < fewest_strikes] == []


def no_floor(pool, _, group_drones=split._group_drones):
    groups = group_drones(pool, 0)
    return groups._replace(floor=[], others=groups.others + groups.floor)


def without(owner, name, value, case, **options):
    return patch.object(owner, name, value), partial(case, our_factory, **options)


def restored_drones_wait(drone, pool, init=PooledDrone.__init__, **restored):
    init(drone, pool, **restored)
    drone.known.standing, drone.known.supply, drone._supply = split.WAITING, 0, 0


def always_set(pool, value):
    pool._total_demand = value


SAFEGUARDS = {
    "the floor": without(split, "_group_drones", no_floor, site_returns),
    "no fall while the controller rests": without(
        Composite,
        "demand",
        Composite.demand.setter(always_set),
        restart_under_quotas,
        pipeline="stepwise",
        down="collector",
    ),
    "supply from the start": without(
        PooledDrone, "__init__", restored_drones_wait, restart_with_a_frozen_schedd
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_case_fails_only_without(safeguard):
    turned_off, case = SAFEGUARDS[safeguard]
    case()
    with turned_off, pytest.raises(Violation, match=MOVED):
        case()

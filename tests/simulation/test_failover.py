"""The demand goes where drones can run, and each hold-back of the factory ends"""

import inspect
import math
from collections import Counter
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from cobald.controller.linear import LinearController
from cobald.decorator.standardiser import Standardiser

from tardis_resilient.core.orders import OrderKind
from tardis_resilient.failures import Refused
from tardis_resilient.testing.drones import SLEEPER
from tests.support.clock import now
from tests.support.statuses import COMPLETED, IDLE

from .capacity import HOUR, MINUTE, Economy
from .market import Site

pytestmark = pytest.mark.slow

#: a load for which users' jobs always wait
BUSY = 1000


def linear(threshold=0.5, **limits):
    return lambda pool: LinearController(
        Standardiser(pool, **limits), threshold, threshold, interval=10
    )


def set_once(demand):
    """Set the demand once. No controller moves it afterwards."""

    def pipeline(pool):
        pool.demand = demand
        return SimpleNamespace(target=pool)

    return pipeline


def economy(pipeline, sites="AB", load=BUSY, cores=1, quotas=None, **config):
    """Makes a test of a script, which takes the history and then any parameters"""

    def make_test(script):
        def test(**parameters):
            made = {s: Site(cores, (quotas or {}).get(s, -1), (60, 60)) for s in sites}
            Economy(made, load, pipeline, **config).run(partial(script, **parameters))

        _, *rest = (signature := inspect.signature(script)).parameters.values()
        test.__signature__ = signature.replace(parameters=rest)
        return test

    return make_test


def running(history):
    """Give the drones of each site that have joined and do not drain."""
    at = history.world.at
    return [sum(not s.draining for s in at(site)) for site in history.sites]


async def reach(history, *counts, limit=HOUR):
    return await history.until(lambda: running(history) == [*counts], limit)


def logged(history, text):
    return sum(text in line for line in history.log)


def end_drones(history, site, count):
    """End drones, as happens when their jobs reach the site's walltime."""
    startds = history.world.at(site)[:count]
    for job in [job for job, s in history.world.startds.items() if s in startds]:
        job.move(COMPLETED)


def drones_ordered_at(history, site):
    return sum(uuid.startswith(f"{site.lower()}-") for uuid in history.daemon.ordered)


@economy(linear(0.9, minimum=4, maximum=8))
async def test_dark_site_and_an_idle_moment_leave_the_healthy_site_its_drones(history):
    await reach(history, 4, 4)
    await history.advance(10 * MINUTE)
    history.world.go_dark("B", math.inf)
    await history.until(lambda: logged(history, "Mass absence"))
    history.world.load = 0
    history.world.queue.clear()
    for startd in history.world.at("A"):
        startd.payloads = []
    await reach(history, 1, 0, limit=10 * MINUTE)
    history.world.load = BUSY
    await reach(history, 4, 0, limit=15 * MINUTE)
    # The doubt after a mass absence, and grace.absence
    await reach(history, 8, 0, limit=(60 + 15) * MINUTE)


@economy(linear(minimum=2, maximum=8), "A")
async def test_controller_rests_until_the_last_drones_are_lost(history):
    await reach(history, 8)
    await history.advance(10 * MINUTE)
    history.world.go_dark("A", math.inf)
    await history.until(lambda: logged(history, "the controller rests"), HOUR)
    assert (history.daemon.pool.supply, history.daemon.pool.allocation) == (8, 0)
    await history.until(lambda: logged(history, "no longer rests"), 1.5 * HOUR)
    assert (history.daemon.pool.supply, history.daemon.pool.allocation) == (0, 1)
    assert logged(history, "controller rests") == 1


@pytest.mark.parametrize("cores", [1, 4])
def test_site_that_is_added_gets_a_share_of_a_small_surplus(cores):
    async def script(history):
        added = history.config["Sites"].pop()
        await history.advance(HOUR)
        assert len(history.sites["A"].schedd.jobs) == 4 // cores
        history.config["Sites"].append(added)
        await history.restart()
        await history.until(lambda: history.world.at("B"), limit=10 * MINUTE)
        assert history.sites["A"].schedd.jobs

    sites = {"A": Site(cores, clogged=True), "B": Site(cores)}
    Economy(sites, BUSY, linear(surplus=4)).run(script)


@economy(linear(minimum=3, maximum=8), "A", entries={"drone_minimum_lifetime": 600})
async def test_pool_grows_while_all_its_drones_drain_for_their_lifetime(history):
    history.world.lengths = 10 * HOUR, 10 * HOUR
    await history.advance(1)
    limits = history.daemon.agents.target
    limits.maximum = 3
    await history.until(
        lambda: len(history.world.at("A")) == 3 and running(history) == [0]
    )
    await history.advance(5 * MINUTE)
    limits.maximum = 8
    await reach(history, 5, limit=10 * MINUTE)
    await history.advance(HOUR)
    assert len(history.world.at("A")) == 8


def pause(history, on):
    history.orders.clear()
    if on:
        history.give(OrderKind.SUBMITS, 100 * HOUR, "B")


def outage(history, on):
    history.sites["B"].schedd.down_until = math.inf if on else -1


def broken_jdl(history, on):
    history.jdl.with_name("B.jdl").write_text(SLEEPER + "+A = ${Typo}\n" * on)


def backoff(history, on):
    history.sites["B"].broken = on


def refusals(history, on):
    async def refuse(*_):
        raise Refused("the site's policy")

    schedd = history.sites["B"].schedd
    schedd.submit = refuse if on else partial(type(schedd).submit, schedd)


def job_limit(history, on):
    history.sites["B"].schedd.limit = 0 if on else None


def clog(history, on):
    history.sites["B"].clogged = on


#: each with words of its line in the log
CLOSURES = {
    pause: "paused its submits",
    outage: "no usable answer",
    broken_jdl: "JDL cannot be used",
    backoff: "in a backoff",
    refusals: "its submits fail",
    job_limit: "takes no more jobs",
    clog: "grace.start",
}
START = {"sections": {"grace": {"start": "10m"}}}


@pytest.mark.parametrize("fault", CLOSURES)
@economy(set_once(8), **START)
async def test_closed_pool_leaves_its_share_and_drains_nothing_as_it_opens(
    history, fault
):
    await history.advance(1)
    fault(history, True)
    await reach(history, 8, 0, limit=25 * MINUTE)
    await history.advance(10 * MINUTE)
    ordered, at_work = drones_ordered_at(history, "B"), history.world.at("A")
    await history.advance(2 * HOUR)
    trials = drones_ordered_at(history, "B") - ordered
    assert trials == 0 if fault in (pause, outage, broken_jdl) else 0 < trials < 45
    assert logged(history, "is closed") == logged(history, CLOSURES[fault]) == 1

    fault(history, False)
    await history.until(lambda: logged(history, "type at B is open again"), HOUR)
    await history.advance(20 * MINUTE)
    assert running(history) == [8, 0]
    assert history.world.at("A") == at_work
    end_drones(history, "A", 6)
    await reach(history, 4, 4, limit=15 * MINUTE)
    assert logged(history, "open again") == 1


@pytest.mark.parametrize("fault", CLOSURES)
@economy(linear(minimum=2, maximum=8), "B", **START)
async def test_only_pool_opens_again(history, fault):
    await history.advance(1)
    fault(history, True)
    await history.advance(3 * HOUR)
    assert len(history.registry.rows) <= 9
    fault(history, False)
    await reach(history, 8)


@economy(linear(minimum=2, maximum=8))
async def test_open_pool_shrinks_and_grows_beside_a_closed_one(history):
    pause(history, True)
    await reach(history, 8, 0)
    history.world.load = 0
    history.world.queue.clear()
    await reach(history, 2, 0, limit=3 * HOUR)
    await history.advance(HOUR)
    assert running(history) == [2, 0]
    history.world.load = BUSY
    await reach(history, 8, 0)
    assert drones_ordered_at(history, "B") == 0


@economy(set_once(8))
async def test_share_moves_within_a_step_while_the_controller_rests(history):
    clog(history, True)
    await reach(history, 4, 0)
    await history.advance(5 * MINUTE)
    history.world.collector.restart(HOUR)
    await history.until(lambda: logged(history, "the controller rests"), 5 * MINUTE)
    pause(history, True)
    await history.until(lambda: logged(history, "is closed"), MINUTE)
    await history.advance(30)
    assert drones_ordered_at(history, "A") == 8


@economy(set_once(8), **START)
async def test_trial_that_can_never_start_is_replaced(history):
    """This happens when the requirements in a JDL were wrong, and have been mended."""
    schedd = history.sites["B"].schedd
    schedd.new_notes = {"starts": math.inf}
    await history.advance(2 * HOUR)
    assert Counter(job.status for job in schedd.jobs.values()) == {IDLE: 1}
    schedd.new_notes = {}
    await history.until(lambda: logged(history, "open again"), 2 * HOUR)


@pytest.mark.parametrize("window", range(600, 630, 5))
def test_oldest_waiting_job_is_the_first_trial(window):
    async def script(history):
        await history.advance(window + 5 * MINUTE)
        assert [*history.sites["B"].schedd.jobs] == ["1.0"]

    sites, config = (
        {"A": Site(1), "B": Site(1, clogged=True)},
        {"grace": {"start": window}},
    )
    Economy(sites, BUSY, set_once(8), sections=config).run(script)


@economy(set_once(8), **START)
async def test_trial_gets_through_a_queue_that_is_slower_than_grace_start(history):
    history.sites["B"].queue_time = HOUR, HOUR
    await history.until(lambda: logged(history, "is closed"), HOUR)
    await history.until(lambda: logged(history, "open again"), 3 * HOUR)


@economy(set_once(8), "B", **START)
async def test_waiting_jobs_stay_where_no_other_pool_takes_their_place(history):
    clog(history, True)
    await history.advance(5 * HOUR)
    assert logged(history, "is closed") == 1
    assert [*history.sites["B"].schedd.jobs] == [f"1.{number}" for number in range(8)]


@economy(set_once(8))
async def test_lost_drones_that_come_back_drain_none_elsewhere(history):
    await reach(history, 4, 4)
    history.sites["B"].schedd.down_until = now() + 4 * HOUR
    history.sites["B"].usable = 0
    for startd in (lost := history.world.at("B")):
        startd.silent, startd.payloads = True, []
    await reach(history, 8, 4, limit=3 * HOUR)
    at_work, history.sites["B"].usable = history.world.at("A"), None
    for startd in lost:
        startd.silent = False
    await history.advance(4 * HOUR)
    assert running(history) == [8, 0]
    assert history.world.at("A") == at_work


@economy(linear(minimum=4, maximum=32), cores=4)
async def test_restart_beside_lost_drones_drains_no_working_drone(history):
    history.sites["A"].usable = history.sites["B"].usable = 3
    await reach(history, 4, 4)
    await history.advance(10 * MINUTE)
    history.world.go_dark("B", math.inf)
    await reach(history, 8, 0, limit=3 * HOUR)
    await history.advance(10 * MINUTE)
    at_work = history.world.at("A")
    await history.restart()
    await history.advance(2 * HOUR)
    assert running(history) == [8, 0] and history.world.at("A") == at_work


@economy(linear(minimum=2, maximum=8))
async def test_drones_are_lost_though_another_adapter_raises_at_each_step(history):
    await reach(history, 4, 4)
    await history.advance(10 * MINUTE)
    history.world.go_dark("B", math.inf)
    history.referee.violate = lambda *_: None  # The error is logged.
    _, dark = (child.target for child in history.daemon.pool.children)
    dark.site.resource_status = Mock(side_effect=OSError)
    await reach(history, 8, 0, limit=3 * HOUR)


@economy(set_once(3), "A", quotas={"A": 3})
async def test_draining_drones_count_against_the_quota_until_they_end(history):
    await reach(history, 3)
    await history.advance(5 * MINUTE)
    history.daemon.pool.demand = 0
    await reach(history, 0)
    history.daemon.pool.demand = 3
    while running(history) != [3]:
        assert len(history.sites["A"].schedd.jobs) <= 3
        assert now() < 3 * HOUR
        await history.advance(30)


@economy(set_once(3), "A", quotas={"A": 3})
async def test_cancelled_drone_that_never_joins_frees_the_quota(history):
    await history.until(lambda: history.world.startds)
    for startd in history.world.startds.values():
        startd.joins = math.inf
    await history.advance(HOUR)
    history.daemon.pool.demand = 0
    await history.advance(MINUTE)
    history.daemon.pool.demand = 3
    await reach(history, 3, limit=2 * HOUR)


@economy(set_once(8))
async def test_new_drones_get_time_to_find_their_first_payloads(history):
    clog(history, True)
    history.sites["A"].usable = 0
    await reach(history, 4, 0)
    await history.advance(5 * MINUTE)
    assert not history.daemon.cancelled
    await reach(history, 0, 0, limit=10 * MINUTE)


@economy(set_once(40), cores=4)
async def test_badly_used_pool_gives_way(history):
    history.sites["B"].usable = 1
    await reach(history, 8, 2)


@economy(linear(minimum=2), quotas={"B": 2})
async def test_full_site_at_its_quota_orders_no_heap_of_idle_drones_elsewhere(history):
    history.sites["A"].usable = 0
    await history.advance(1)
    history.daemon.agents.rate = 1 / MINUTE
    await history.advance(6 * HOUR)
    assert history.daemon.pool.demand < 30


@economy(linear(minimum=5, maximum=5), cores=2)
async def test_demand_between_two_whole_drones_drains_none(history):
    for site in "ABBAAB":
        await history.until(lambda: sum(running(history)) == 3, 15 * MINUTE)
        await history.advance(10 * MINUTE)
        end_drones(history, site, 1)
        await history.advance(MINUTE)
    assert not history.daemon.cancelled


@pytest.mark.parametrize("ratio", [1e308, -1e308, 1e6, -0.01, "nan"])
@economy(linear(minimum=2, maximum=8))
async def test_absurd_ratio_moves_no_drone(history, ratio):
    await reach(history, 4, 4)
    await history.advance(5 * MINUTE)
    history.world.odd_ratios[history.world.at("A")[0].drone] = ratio
    await history.advance(HOUR)
    assert running(history) == [4, 4]
    assert 0.8 < history.daemon.pool.utilisation <= 1

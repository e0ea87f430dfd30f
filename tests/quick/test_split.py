"""Test how a demand is split, and what the controllers are told."""

import math
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from cobald.composite.factory import FactoryPool
from cobald.composite.weighted import WeightedComposite
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tardis_resilient.factory import figures
from tardis_resilient.factory.split import (
    CANCELLED,
    IDLE,
    LEAVING,
    LOST,
    UNKNOWN,
    WAITING,
    WORKING,
    Drone,
    Pool,
    Standing,
    split,
    weights,
)

CLOSED = {"is_open": False, "keeps_waiting": False}


def drones(count, standing=WORKING, used=1.0, **fields):
    joined = standing in (UNKNOWN, WORKING, IDLE, LEAVING)
    ratios = (used * (standing is not IDLE),) * 2 if joined else None
    has_ratios = joined and standing is not UNKNOWN
    return [Drone(standing, joined, ratios, has_ratios, **fields) for _ in range(count)]


def pool(site, *groups, cores=1, **fields):
    members = [drone for group in groups for drone in group]
    utilisation = figures.of_drones(members).last_utilisation
    return Pool(site, cores, utilisation, members, **fields)


def shares(demand, *pools, **quotas):
    """Return the drones that each pool keeps, and those that it orders."""
    quotas = {pool.site: math.inf for pool in pools} | quotas
    return [(len(s.keep), s.new_drones) for s in split(demand, pools, quotas)]


def test_share_of_a_closed_or_full_pool_goes_to_the_others():
    assert shares(8, pool("a"), pool("b")) == [(0, 4), (0, 4)]
    assert shares(8, pool("a", **CLOSED), pool("b")) == [(0, 0), (0, 8)]
    assert shares(8, pool("a"), pool("b"), a=2) == [(0, 2), (0, 6)]
    assert shares(8, pool("a"), pool("b", drones(4, IDLE)), a=2) == [(0, 2), (4, 2)]
    assert shares(20, pool("a", cores=4), pool("b"), a=7) == [(0, 1), (0, 16)]


def test_weights_have_two_levels():
    assert shares(8, pool("a"), pool("a"), pool("b")) == [(0, 2), (0, 2), (0, 4)]
    closed = pool("a", **CLOSED)
    assert shares(8, closed, pool("a"), pool("b")) == [(0, 0), (0, 4), (0, 4)]


def test_working_drones_stay_and_idle_and_waiting_ones_move():
    assert shares(8, pool("a", drones(8)), pool("b")) == [(8, 0), (0, 0)]
    assert shares(8, pool("a", drones(8, UNKNOWN, 0)), pool("b")) == [(8, 0), (0, 0)]
    assert shares(8, pool("a", drones(8, WAITING)), pool("b")) == [(4, 0), (0, 4)]
    idle, busy = pool("a", drones(4, IDLE)), pool("b", drones(4))
    assert shares(8, idle, busy) == [(0, 0), (4, 4)]


@pytest.mark.parametrize(("used", "kept"), [(0.25, 2), (0.5, 8)])
def test_pool_that_is_used_less_than_half_as_well_gives_way(used, kept):
    pools = pool("a", drones(8, used=used)), pool("b", drones(2))
    assert shares(10, *pools) == [(kept, 0), (2, 8 - kept)]


def test_badly_used_pool_keeps_the_drone_that_shows_how_it_is_used():
    badly_used = pool("a", drones(1, used=0.3), cores=8)
    assert shares(61, badly_used, pool("a"), pool("b", drones(4)), a=8, b=4)[0] == (
        1,
        0,
    )


def test_below_the_floors_the_least_used_go_first():
    pools = pool("a", drones(4, used=0.6)), pool("b", drones(4))
    assert shares(5, *pools) == [(1, 0), (4, 0)]


def test_unknown_drones_stay_and_no_better_one_goes_in_their_place():
    unknown = pool("a", drones(4, UNKNOWN, 0.8))
    assert shares(4, unknown, pool("b", drones(4))) == [(4, 0), (4, 0)]
    assert shares(4, unknown, pool("b", drones(4, used=0.6))) == [(4, 0), (0, 0)]
    assert shares(4, unknown, pool("b", drones(4, IDLE))) == [(4, 0), (0, 0)]


def test_drone_that_was_replaced_goes_before_any_other():
    back = pool("a", drones(2, replaced=True))
    assert shares(8, back, pool("b", drones(8, used=0.6))) == [(0, 0), (8, 0)]


@pytest.mark.parametrize("standing", [CANCELLED, LOST])
def test_drones_on_their_way_out_hold_back_new_ones_and_drain_none(standing):
    outgoing = drones(3, standing)
    assert shares(3, pool("a", outgoing), a=3) == [(0, 0)]
    assert shares(3, pool("a", outgoing), a=4) == [(0, 1)]
    assert shares(3, pool("a", outgoing, drones(3, IDLE)), a=3) == [(3, 0)]
    assert shares(6, pool("a", outgoing), pool("b"), a=3) == [(0, 0), (0, 6)]


def test_drones_that_leave_by_themselves_keep_their_part_of_the_demand():
    assert shares(8, pool("a", drones(3, LEAVING))) == [(3, 5)]
    closed = pool("a", drones(3, LEAVING), **CLOSED)
    assert shares(8, closed, pool("b")) == [(0, 0), (0, 8)]


def test_idle_machine_type_makes_room_in_the_quota_for_a_larger_one():
    large = pool("a", cores=8)
    assert shares(8, pool("a", drones(4, IDLE), cores=2), large, a=8) == [(0, 0)] * 2
    for other_site in (pool("b"), pool("b", drones(1))):
        small = pool("a", drones(1, CANCELLED), cores=2)
        assert shares(16, small, large, other_site, a=8)[:2] == [(0, 0), (0, 0)]
        small = pool("a", cores=2)
        assert shares(16, small, large, other_site, a=8)[:2] == [(0, 0), (0, 1)]


def test_waiting_drones_of_a_closed_pool_go_only_as_others_take_their_place():
    closed = pool("a", drones(8, WAITING), **CLOSED)
    assert shares(8, closed) == [(8, 0)]
    assert shares(8, closed, pool("b"), b=3) == [(5, 0), (0, 3)]
    at_job_limit = closed._replace(keeps_waiting=True)
    assert shares(20, at_job_limit, pool("b")) == [(8, 0), (0, 12)]


def test_trial_comes_on_top_of_the_demand():
    busy, wanting = pool("b", drones(8)), pool("a", **CLOSED, wants_trial=True)
    assert shares(8, wanting, busy) == [(0, 1), (8, 0)]
    trying = pool("a", trial := drones(1), **CLOSED, trial=trial[0])
    assert shares(8, trying, busy) == [(1, 0), (8, 0)]
    assert shares(0, trying) == shares(0, wanting) == [(0, 0)]
    assert shares(8, wanting._replace(drones=drones(8))) == [(8, 0)]


def test_jobs_that_never_start_cannot_hold_all_of_a_small_demand():
    clogged = pool("a", drones(1, WAITING), cores=4)
    assert shares(4, clogged, pool("b", cores=4)) == [(1, 0), (0, 1)]
    assert shares(4, clogged, pool("b", drones(1), cores=4)) == [(0, 0), (1, 0)]
    just_joined = pool("b", [Drone(WORKING), Drone(WORKING)])
    assert shares(4, pool("a", drones(2, WAITING)), just_joined) == [(2, 0), (2, 0)]


def drawn(seed):
    """Draw a random demand, pools and quotas."""
    draw = random.Random(seed)
    quotas = {site: draw.choice([math.inf, math.inf, 3, 10, 40]) for site in "abc"}
    pools = []
    for _ in range(draw.randint(1, 5)):
        groups = [
            drones(draw.randint(1, 6), standing, draw.choice([0.1, 0.5, 0.9, 1]))
            for standing in draw.choices([*Standing, WORKING], k=draw.randint(0, 3))
        ]
        state = draw.choice([{}, {}, CLOSED, {"is_open": False}])
        cores = draw.choice([1, 1, 2, 8])
        pools.append(pool(draw.choice("abc"), *groups, cores=cores, **state))
        if state and draw.random() < 0.3:
            pools[-1] = pools[-1]._replace(wants_trial=True)
    return draw.choice([0, 1, draw.uniform(0, 20), draw.uniform(0, 200)]), pools, quotas


SEEDS = range(3000)


def test_shares_add_up_to_the_demand():
    """They may differ by the rounding to whole drones, and by what comes on top."""
    for seed in SEEDS:
        demand, pools, quotas = drawn(seed)
        given, on_top, could_grow = 0, 0, False
        for each, share in zip(pools, split(demand, pools, quotas), strict=True):
            count = len(share.keep) + share.new_drones
            given += count * each.cores
            unknown = sum(drone.standing is UNKNOWN for drone in each.drones)
            on_top += each.cores * (unknown + (count == 1 or each.wants_trial))
            could_grow |= each.is_open and quotas[each.site] == math.inf
        assert given - on_top < demand + max(each.cores for each in pools), seed
        assert given >= demand or not could_grow, seed


def test_no_quota_is_passed_by_new_drones_and_no_unknown_drone_goes():
    for seed in SEEDS:
        demand, pools, quotas = drawn(seed)
        cores, ordering = Counter(), set()
        for each, share in zip(pools, split(demand, pools, quotas), strict=True):
            cores[each.site] += each.cores * (len(each.drones) + share.new_drones)
            ordering |= {each.site} if share.new_drones else set()
            assert {d for d in each.drones if d.standing is UNKNOWN} <= {*share.keep}
            assert each.is_open or share.new_drones <= each.wants_trial, seed
        assert all(cores[site] <= quotas[site] for site in ordering), seed


def test_second_split_moves_nothing():
    for seed in SEEDS:
        demand, pools, quotas = drawn(seed)
        after = []
        for each, share in zip(pools, split(demand, pools, quotas), strict=True):
            for drone in each.drones:
                if drone.standing <= LEAVING and drone not in share.keep:
                    drone.standing = CANCELLED
            new = drones(share.new_drones, WAITING)
            each = each._replace(drones=[*each.drones, *new], wants_trial=False)
            after.append(
                each._replace(trial=new[0]) if new and not each.is_open else each
            )
        for each, share in zip(after, split(demand, after, quotas), strict=True):
            staying = {drone for drone in each.drones if drone.standing <= LEAVING}
            assert ({*share.keep}, share.new_drones) == (staying, 0), seed


RATIO = st.integers(0, 8).map(lambda eighths: eighths / 8)
DRONE = st.tuples(st.sampled_from([0, 1, 8]), st.tuples(RATIO, RATIO))
SITE = st.lists(st.lists(DRONE, max_size=4), min_size=1, max_size=3)


class Child(SimpleNamespace):
    __hash__ = object.__hash__


def cobalds_site(machine_types):
    def child(supply, ratios):
        return Child(
            demand=1, supply=supply, utilisation=ratios[0], allocation=ratios[1]
        )

    pools = (
        FactoryPool(*(child(*drone) for drone in each), factory=None)
        for each in machine_types
    )
    return WeightedComposite(*pools, weight="utilisation")


def told(pools, can_grow, demand):
    each = [figures.of_drones(pool.drones) for pool in pools]
    return figures.of_pools(each, weights(pools), can_grow, demand)


@settings(derandomize=True, deadline=None)
@given(st.lists(SITE, min_size=1, max_size=3))
def test_with_all_ratios_and_room_the_figures_and_weights_are_tardis(sites):
    theirs = WeightedComposite(*map(cobalds_site, sites), weight="utilisation")
    assume(theirs.utilisation)
    pools = [
        pool(
            str(site), [Drone(WORKING, supply, ratios, True) for supply, ratios in each]
        )
        for site, machine_types in enumerate(sites)
        for each in machine_types
    ]
    ours = told(pools, [True] * len(pools), 100)
    for name in ("supply", "utilisation", "allocation"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-6)
    theirs.demand = sum(weights(pools))
    their_weights = [each.demand for site in theirs.children for each in site.children]
    assert weights(pools) == pytest.approx(their_weights, abs=1e-6)


def test_pool_that_cannot_grow_counts_by_its_part_of_the_demand():
    idle = pool("b", drones(6, IDLE))
    assert told([pool("a", drones(2)), idle], [False, True], 8).utilisation == 0.25
    assert told([pool("a", **CLOSED), idle], [False, True], 8).utilisation == 0


def test_drone_without_ratios_keeps_its_weight_and_lowers_no_demand():
    some = figures.of_drones(drones(1, used=0.25) + drones(1, UNKNOWN, 0.25))
    assert (some.last_utilisation, some.utilisation) == (0.25, 0.625)
    assert not some.lacks_ratios
    assert figures.of_drones(drones(1, UNKNOWN) + drones(1, LEAVING)).lacks_ratios
    assert not figures.of_drones(drones(1, LEAVING) + drones(1, LOST)).lacks_ratios

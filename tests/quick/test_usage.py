"""What the controllers are told, and how their demand is split"""

from types import SimpleNamespace

import pytest
from cobald.composite.factory import FactoryPool
from cobald.composite.weighted import WeightedComposite
from hypothesis import given
from hypothesis import strategies as st

from tardis_resilient.core.usage import Evidence, Reading, Split, Tally, combine

RATIO = st.integers(0, 8).map(lambda eighths: eighths / 8)
DRONE = st.tuples(st.sampled_from([0, 1, 8]), st.tuples(RATIO, RATIO))
POOLS = st.lists(st.lists(DRONE, max_size=4), min_size=1, max_size=4)


def usage(*drones):
    tally = Tally()
    for drone in drones:
        tally.replace(Reading(), drone)
    return tally.usage


def used(ratio, cores=4, evidence=Evidence.RATIOS):
    return Reading(cores, evidence, (ratio, ratio))


def restored(cores, ratio=None):
    """A pool of one drone. Without a ratio, it has not been seen yet."""
    if ratio is None:
        return usage(Reading(cores, restored=cores, unseen=True))
    return usage(used(ratio, cores)._replace(restored=cores))


class Child(SimpleNamespace):
    __hash__ = object.__hash__


def cobalds_pool(drones):
    children = (
        Child(demand=1, supply=supply, utilisation=ratios[0], allocation=ratios[1])
        for supply, ratios in drones
    )
    return FactoryPool(*children, factory=None)


@given(POOLS, st.integers(0, 100))
def test_with_all_ratios_the_figures_are_cobalds(pools, demand):
    theirs = WeightedComposite(*map(cobalds_pool, pools), weight="utilisation")
    parts = [
        usage(*(Reading(supply, Evidence.RATIOS, ratios) for supply, ratios in drones))
        for drones in pools
    ]
    for figure in ("supply", "utilisation", "allocation"):
        assert getattr(combine(parts), figure) == pytest.approx(getattr(theirs, figure))
    assert combine(parts).weight == pytest.approx(theirs.utilisation)
    theirs.demand = demand
    assert Split()(demand, parts) == pytest.approx([c.demand for c in theirs.children])


@given(st.lists(st.floats(0, 1), max_size=20))
def test_drones_that_have_gone_leave_no_rest(ratios):
    tally = Tally()
    for ratio in ratios:
        tally.replace(Reading(), used(ratio, 0.1))
    for ratio in ratios:
        tally.replace(used(ratio, 0.1), Reading())
    assert tally.usage == usage()


@pytest.mark.parametrize("evidence", [Evidence.NONE, Evidence.AD])
def test_drone_without_ratios_keeps_its_weight_and_counts_as_used(evidence):
    some = usage(used(0.25), used(0.25, evidence=evidence))
    assert (some.weight, some.utilisation, some.allocation) == (0.25, 0.625, 0.25)
    for none in (usage(used(0.25, evidence=evidence)), some.outdated()):
        assert (none.weight, none.utilisation, none.allocation) == (0.25, 1, 0)


def test_restored_drones_keep_their_cores_until_the_shares_cover_them():
    split, pools = Split(), [restored(160, 1), restored(16, 1)]
    assert split(176, pools) == [160, 16]
    assert split(200, pools) == [160, 40]
    assert split(170, pools) == [154, 16]
    assert split(400, pools) == [200, 200]
    assert split(176, pools) == [88, 88]


def test_idle_restored_drones_have_no_claim():
    assert Split()(99, [restored(160, 0), restored(16, 1)]) == [0, 99]


def test_unseen_pool_gets_no_more_and_takes_a_shortage_first():
    split, pools = Split(), [restored(16, 0.25), restored(16)]
    assert split(100, pools)[1] == 16
    assert split(28, pools) == [16, 12]

"""Schedds that are reached in other ways than through the local configuration"""

import pytest

from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import condor_c, grid_lines, statuses, tags
from tests.support.statuses import COMPLETED

from . import on_both_backends

#: neither a second schedd nor its tools find it by the local address file
NAME = "far@localhost"


@pytest.fixture
def near(new_pool, use):
    return use(new_pool("collector schedd"))


@pytest.fixture
def far(new_pool):
    pool = new_pool(settings={"SCHEDD_NAME": NAME})
    ad = ("condor_status", "-schedd", "-af", "Name")
    wait_until(lambda: pool.run(*ad).stdout, "the schedd's ad")
    return pool


def one_ends_and_one_is_cancelled(tardis, puppets):
    tardis.site["grace"] = {"absence": "1h", "held": 0}
    ending, cancelled = drones = tardis.start().launch(2)
    yield drones
    puppets.end(ending)
    tardis.cancel(cancelled)
    tardis.reach("Down", *drones)
    assert tardis.trails[ending][-2:] == ["Available", "Down"]
    assert "ShuttingDown" in tardis.trails[cancelled]


@on_both_backends
@pytest.mark.parametrize("option", ["name", "remote"])
def test_every_command_goes_to_the_named_schedd(near, far, new_tardis, puppets, option):
    tardis = new_tardis()
    tardis.submit_options(**{option: NAME, "pool": far.address})
    for drones in one_ends_and_one_is_cancelled(tardis, puppets):
        assert (tags(far), tags(near)) == (sorted(drones), [])
    tardis.until(lambda: not far.jobs(), "an empty queue")


@on_both_backends
def test_spooling_is_no_error_and_finished_jobs_are_cleared(pool, tardis, puppets):
    tardis.submit_options(spool=None)
    for _ in one_ends_and_one_is_cancelled(tardis, puppets):
        assert {ad["LastHoldReasonCode"] for ad in pool.jobs()} == {16}
    tardis.until(lambda: not pool.jobs(), "an empty queue")


@pytest.mark.parametrize("target", ["another schedd", "the same schedd"])
def test_grid_universe(new_pool, use, far, new_tardis, puppets, target):
    near = use(new_pool(settings={"SCHEDD_NAME": NAME, **condor_c(far.htcondor, 2)}))
    if target == "the same schedd":
        far = near
    puppets.write(*grid_lines(NAME, far))
    tardis = new_tardis()
    for drones in one_ends_and_one_is_cancelled(tardis, puppets):
        assert tags(near) == tags(far) == sorted(drones * (2 if far is near else 1))
    assert not near.jobs(where="JobUniverse == 9")
    tardis.until(lambda: {*statuses(far).values()} <= {COMPLETED}, "the far end")

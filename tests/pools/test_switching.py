"""From the stock adapters to ours and back, with drones running on one registry"""

import sqlite3
from contextlib import closing

import pytest

from tardis_resilient.testing.daemon import OURS, STOCK
from tardis_resilient.testing.drones import PAYLOAD, SLEEPER
from tests.support.jobs import WAIT, statuses, tags
from tests.support.statuses import IDLE

from . import also_with_bindings


def rewrite(tardis, drone, job_id, state):
    file = tardis.config["Plugins"]["SqliteRegistry"]["db_file"]
    with closing(sqlite3.connect(file)) as registry, registry:
        changed = registry.execute(
            "UPDATE Resources SET remote_resource_uuid = ?, state_id ="
            " (SELECT state_id FROM ResourceStates WHERE state = ?)"
            " WHERE drone_uuid = ?",
            (job_id, f"{state}State", drone),
        )
        assert changed.rowcount == 1


@pytest.mark.shares_pool
def test_stock_to_ours_and_back(pool, new_tardis):
    tardis = new_tardis(pool.address)
    tardis.site["grace"] = {"absence": 1}
    masters = ("condor_status", "-master", "-af", "Name")
    tardis.until(lambda: pool.run(*masters).stdout, "the ad that stock needs")

    def launch():
        drones = tardis.order(2)
        pool.advertise({drone: {} for drone in drones})
        tardis.reach("Available", *drones)
        return drones

    def retire(drone):
        pool.advertise({drone: {"State": '"Drained"'}})
        tardis.reach("Down", drone)

    tardis.use_adapters(STOCK)
    old = launch()
    tardis.use_adapters(STOCK, overlay=OURS).stay("Available", *old)
    tardis.use_adapters(OURS, overlay=STOCK).stay("Available", *old)
    tardis.use_adapters(OURS).stay("Available", *old)
    new = launch()
    retire(old.pop())
    assert tags(pool) == [*sorted(new), "untagged"]
    tardis.use_adapters(STOCK).stay("Available", *old, *new)
    retire(new.pop())
    tardis.use_adapters(OURS).stay("Available", *old, *new)
    assert {*map(tardis.job_id, old + new)} == statuses(pool).keys()


@also_with_bindings
@pytest.mark.shares_pool
def test_restored_drones_in_any_state(pool, tardis, backend, with_tools):
    """Each has a job of its own cluster, which the stock adapter submitted"""
    staying = ["Request", "Booting", "Integrate", "Integrating", "Available"]
    leaving = ["Drain", "Disintegrate", "ShutDown", "ShuttingDown", "Cleanup"]
    with with_tools(pool):
        drones = tardis.use_adapters(STOCK).launch(len(staying + leaving) + 2)
        ids = {drone: tardis.job_id(drone) for drone in drones}
        tardis.kill()
    rewrite(tardis, drones[0], None, "Request")
    for drone, state in zip(drones[1:], (staying + leaving)[1:], strict=False):
        rewrite(tardis, drone, ids[drone], state)
    rewrite(tardis, drones[-2], ids[drones[-2]].partition(".")[0], "Available")
    rewrite(tardis, drones[-1], None, "Available")
    tardis.trails.clear()
    tardis.use_adapters(OURS).reach("Down", *drones[len(staying) : -2])
    kept = drones[: len(staying)] + drones[-2:]
    tardis.reach("Available", *kept)
    assert statuses(pool).keys() == {ids[drone] for drone in kept}
    assert [*map(tardis.job_id, kept)] == [ids[drone] for drone in kept]


def test_value_that_is_no_job_id_reaches_no_tool(pool, tardis, puppets):
    """``condor_rm daemon`` would remove all jobs of that user"""
    puppets.write(WAIT)
    tardis.site["grace"] = {"absence": 1}
    drones = tardis.start().launch(3, "Booting")
    tardis.kill()
    pool.lose_queue()
    other = pool.submit(f"{PAYLOAD}{WAIT}\nqueue\n")
    for drone, value in zip(
        drones, [pool.jobs()[0]["Owner"], "-all", "None"], strict=True
    ):
        rewrite(tardis, drone, value, "Cleanup")
    tardis.start().reach("Down", *drones)
    assert statuses(pool) == {other: IDLE}


@pytest.mark.parametrize("lost", [False, True], ids=["its own", "a stranger's"])
def test_job_that_does_not_name_its_drone(pool, tardis, puppets, lost):
    puppets.jdl.write_text(SLEEPER.replace("${Environment}", "A=1") + f"{WAIT}\n")
    tardis.site["grace"] = {"absence": 1}
    (drone,) = tardis.use_adapters(STOCK).launch(1, "Booting")
    tardis.kill()
    if lost:
        pool.lose_queue()
        later = "+QDate = $INT(when)\nwhen = $(SUBMIT_TIME) - 3600\n"
        pool.submit(f"{PAYLOAD}{WAIT}\n{later}queue\n")
    tardis.use_adapters(OURS)
    if not lost:
        tardis.stay("Booting", drone, steps=5)
        tardis.cancel(drone)
    tardis.reach("Down", drone)
    assert statuses(pool) == ({"1.0": IDLE} if lost else {})

"""Our tags change nothing that works, and we notice when they do not find our jobs"""

from copy import deepcopy

import pytest

from tardis_resilient.testing import installation
from tardis_resilient.testing.daemon import OURS, STOCK
from tests.support import cli
from tests.support.jobs import WAIT, await_status, router, statuses, tags, transform
from tests.support.statuses import RUNNING
from tests.support.tardis import metric

from . import also_on_every_path, also_with_bindings, on_both_backends


@also_on_every_path
def test_routed_copy_belongs_to_its_original(new_pool, use, new_tardis, puppets):
    pool = use(new_pool(settings=router(installation.find())))
    tardis = new_tardis()
    tardis.site |= {"orphans": "remove", "grace": {"absence": "1h"}}
    ending, cancelled = drones = tardis.start().launch(2)
    tardis.stay("Available", *drones, steps=5)
    assert tags(pool) == sorted(drones * 2)
    assert {*map(tardis.job_id, drones)} == {"1.0", "1.1"}
    assert not pool.history()
    rows = cli.report("status", file := cli.save(tardis))["drones"]
    assert [(len(row["job_ids"]), row["problem"]) for row in rows] == [(1, None)] * 2
    puppets.end(ending)
    tardis.cancel(cancelled)
    tardis.reach("Down", *drones)
    tardis.until(lambda: not pool.jobs(), "the copies to follow")
    assert cli.report("logs", file, ending)["job_id"] == tardis.job_id(ending)


@also_with_bindings
@pytest.mark.by_version
def test_routed_job_of_stock_is_taken_over(new_pool, use, new_tardis, with_tools):
    pool = use(new_pool(settings=router(installation.find())))
    tardis = new_tardis()
    tardis.site["grace"] = {"absence": 1}
    with with_tools(pool):
        (drone,) = tardis.use_adapters(STOCK).launch(1)
        tardis.kill()
    tardis.use_adapters(OURS).stay("Available", drone, steps=5)
    assert (tardis.job_id(drone), len(pool.jobs())) == ("1.0", 2)


@on_both_backends
@pytest.mark.parametrize(
    "lines",
    [
        ["requirements = TardisDroneUuid =?= undefined"],
        ['here = tardissite == "Hall 2"', "+Fits = $$(here)", "+Requirements = Fits"],
    ],
    ids=["drones off drones", "indirect"],
)
@pytest.mark.settings(TardisSite='"Hall 2"', STARTD_ATTRS="TardisSite")
@pytest.mark.by_version
def test_tags_do_not_hide_the_slots_attributes(pool, tardis, puppets, lines):
    puppets.write(*lines)
    (drone,) = tardis.start().order(1)
    await_status(pool, "1.0", RUNNING)
    assert pool.jobs("TardisDroneUuid", "TardisSite") == [
        {"TardisDroneUuid": drone, "TardisSite": "Site"}
    ]


@also_with_bindings
@pytest.mark.parametrize("line", ['+TardisSite = "Hall 2"', '+TardisDroneUuid = "x"'])
@pytest.mark.shares_pool
def test_stock_job_with_one_of_our_names_is_taken_over(
    pool, tardis, puppets, with_tools, line
):
    puppets.write(WAIT, line)
    tardis.site["grace"] = {"absence": 1}
    with with_tools(pool):
        (drone,) = tardis.use_adapters(STOCK).launch(1, "Booting")
        tardis.kill()
    tardis.use_adapters(OURS).stay("Booting", drone, steps=5)
    tardis.cancel(drone)
    tardis.reach("Down", drone)
    assert not pool.jobs()


def stands_still(tardis, pool, caplog):
    """The first drone stays, with its job, and no other gets one"""
    (first,) = tardis.launch(1, "Booting")
    before = statuses(pool).keys()
    assert tardis.job_id(first) in before
    error = tardis.logged(caplog, "Cannot see the jobs of Site")
    assert tardis.job_id(first) in error and "transform" in error
    tardis.reach("Down", *tardis.order(2))
    tardis.stay("Booting", first, steps=5)
    assert statuses(pool).keys() == before
    assert [r.getMessage() for r in caplog.records if r.levelname == "ERROR"] == [error]
    assert metric("hidden_jobs", site="Site") == 1
    return first


@also_on_every_path
@pytest.mark.parametrize(
    "rule", ["DELETE TardisSite", 'SET TardisDroneUuid "x"'], ids=["site", "uuid"]
)
def test_transform_hides_the_jobs_of_one_site(
    new_pool, use, new_tardis, puppets, caplog, rule
):
    policy = transform('REQUIREMENTS TardisSite == "Site"', rule)
    pool = use(new_pool("collector schedd", policy))
    tardis = new_tardis()
    tardis.site["grace"] = {"absence": 1}
    tardis.config["Other"] = tardis.site
    tardis.config["Sites"].append(
        deepcopy(tardis.config["Sites"][0]) | {"name": "Other"}
    )
    first = stands_still(tardis.start(), pool, caplog)
    (other,) = tardis.launch(1, "Booting", site="Other")
    tardis.cancel(other)
    tardis.reach("Down", other)
    pool.run("condor_rm", "1.0")
    tardis.reach("Down", first)
    assert not pool.jobs()
    assert "Can see the jobs of Site" in caplog.text
    if rule.startswith("DELETE"):  # a restart finds it as it finds those of stock
        (second,) = tardis.launch(1, "Booting")
        tardis.restart()
        tardis.stay("Booting", second, steps=5)
        tardis.cancel(second)
        tardis.reach("Down", second)
        assert not pool.jobs()


@pytest.mark.parametrize("backend", ["tools", "ssh"])
@pytest.mark.shares_pool
def test_condor_q_that_shows_nothing(pool, tardis, puppets, wrappers, caplog):
    puppets.write(WAIT)
    tardis.site["grace"] = {"absence": 1}
    wrappers.put("condor_q", "exit 0")
    first = stands_still(tardis.start(), pool, caplog)
    wrappers.remove("condor_q")
    tardis.logged(caplog, "Can see the jobs of Site")
    (second,) = tardis.launch(1, "Booting")
    assert tags(pool) == sorted([first, second])


@pytest.mark.shares_pool
def test_no_bulk_follows_one_that_is_hidden(pool, tardis, puppets, wrappers):
    """All of them had a good answer to go by, before the first submit"""
    puppets.write(WAIT)
    tardis.site["bulk_size"] = 2
    tardis.config["Sites"][0]["drone_heartbeat_interval"] = 600
    wrappers.put("condor_q", "exit 0")
    drones = tardis.start().order(6)
    tardis.until(lambda: all(tardis.steps[d] > 1 for d in drones), "all deploys")
    assert tags(pool) == sorted(d for d in drones if tardis.state(d) == "Booting")
    assert len(tags(pool)) == 2


def test_job_that_ends_at_once_and_no_history(pool, tardis, wrappers, caplog):
    tardis.site["grace"] = {"absence": 1}
    wrappers.put("condor_history", "exit 126")
    (working,) = tardis.start().launch(1)
    wrappers.put(
        "condor_submit", '"$REAL" "$@"; condor_rm 2.0; condor_rm -forcex 2.0; :'
    )
    tardis.launch(1, "Down")
    tardis.stay("Available", working)
    assert "Cannot see" not in caplog.text


def test_job_that_ends_at_once_is_not_hidden(pool, tardis, wrappers, caplog):
    wrappers.put(
        "condor_submit",
        '"$REAL" "$@"; condor_rm -all >/dev/null\n'
        'until [ "$(condor_history -af ClusterId)" ]; do sleep 0.2; done',
    )
    tardis.start().launch(1, "Down")
    wrappers.remove("condor_submit")
    tardis.launch(1)
    assert "Cannot see" not in caplog.text

"""The site adapter while the schedd, the tools or TARDIS itself fail"""

import os
import signal

import pytest
from tardis.exceptions.tardisexceptions import TardisResourceStatusUpdateFailed

from tardis_resilient.testing import processes
from tardis_resilient.testing.daemon import attributes
from tests.support.jobs import WAIT, statuses, tags
from tests.support.tardis import metric

from . import also_with_bindings, on_both_backends

OUTAGES = {
    "killed": lambda pool: pool.down("schedd"),
    "shut down": lambda pool: pool.down("schedd", signal.SIGQUIT),
    "frozen": lambda pool: pool.frozen("schedd"),
}


def failures():
    return metric("command_failures_total", command="query")


def await_failures(tardis, count=2):
    goal = failures() + count
    tardis.until(lambda: failures() >= goal, "failed queries")


@also_with_bindings
@pytest.mark.parametrize("outage", OUTAGES)
def test_drones_outlast_the_schedd(pool, tardis, puppets, caplog, outage):
    puppets.write(WAIT)
    tardis.site |= {"grace": {"absence": 1}, "timeout": 8}
    cancelled, *others = tardis.start().launch(3, "Booting")
    with OUTAGES[outage](pool):
        await_failures(tardis, 1)
        tardis.cancel(cancelled)
        await_failures(tardis)
        assert caplog.text.count("Cannot query the schedd") in (1, 2)  # by kind
        tardis.stay("Booting", *others, steps=1)
    tardis.reach("Down", cancelled)
    tardis.stay("Booting", *others)
    assert tags(pool) == sorted(others)
    assert "Can query the schedd local again" in caplog.text


@on_both_backends
@pytest.mark.by_version
def test_tardis_starts_while_the_schedd_cannot_be_located(pool, tardis, caplog):
    tardis.site["grace"] = {"absence": 1}
    drones = tardis.start().launch(2)
    tardis.kill()
    with pool.down("schedd", signal.SIGQUIT):
        tardis.start().stay("Available", *drones)
        tardis.reach("Down", *tardis.order(1))
    tardis.until(lambda: "Can query the schedd" in caplog.text, "an answer")
    tardis.stay("Available", *drones)
    assert tags(pool) == sorted(drones)


@on_both_backends
def test_schedd_freezes_in_a_submit(pool, tardis, puppets):
    puppets.write(WAIT)
    tardis.site |= {"timeout": 8, "grace": {"absence": 2}}
    tardis.config["Sites"][0]["drone_heartbeat_interval"] = 600
    tardis.start().deploy("before")
    before = set(processes.family(os.getpid()))
    with pool.frozen("schedd"):
        drone = tardis.deploy("during")
        assert drone.remote_resource_uuid is None
        tardis.until(
            lambda: processes.family(os.getpid()) <= before,
            "the commands that timed out to end",
        )
    tardis.config["Sites"][0]["drone_heartbeat_interval"] = 1
    tardis.restart()

    def settled():
        (reply,) = tardis.gather([tardis.agent.resource_status(drone)])
        return not isinstance(reply, Exception) and reply.resource_status.name

    assert tardis.until(settled, "a verdict") == "Deleted"
    assert tags(pool) == ["before"]


def test_wrappers_that_exit_255_are_no_empty_queue(pool, tardis, wrappers, caplog):
    tardis.site["grace"] = {"absence": 1}
    drones = tardis.start().launch(2)
    wrappers.put("condor_rm", "exit 255")
    with pytest.raises(TardisResourceStatusUpdateFailed):
        tardis.call(tardis.agent.terminate_resource(attributes(drones[0], "1.0")))
    for tool in ("condor_q", "condor_history", "condor_submit"):
        wrappers.put(tool, "exit 255")
    await_failures(tardis, 3)
    tardis.stay("Available", *drones)
    assert "condor_q exited with 255: no output" in caplog.text
    assert tags(pool) == sorted(drones)


@pytest.mark.shares_pool
def test_queue_that_looks_empty_for_a_while(pool, tardis, wrappers):
    drones = tardis.start().launch(2)
    returned = metric("drones_returned_total", side="site")
    wrappers.put("condor_q", "exit 0")
    tardis.until(lambda: metric("drones_in_grace", site="Site") == 2, "the grace")
    tardis.stay("Available", *drones)
    wrappers.remove("condor_q")
    tardis.until(
        lambda: metric("drones_returned_total", side="site") == returned + 2, "both"
    )


@pytest.mark.shares_pool
def test_submit_whose_reply_is_lost_is_adopted(pool, tardis, wrappers):
    wrappers.put("condor_submit", '"$REAL" "$@" >/dev/null; exit 1')
    tardis.start()
    adopted = metric("adoptions_total", site="Site")
    drones = tardis.launch(2)
    assert tags(pool) == sorted(drones)
    assert {*map(tardis.job_id, drones)} == statuses(pool).keys()
    assert metric("adoptions_total", site="Site") == adopted + 2


@pytest.mark.shares_pool
def test_tardis_killed_between_submit_and_registry_write(pool, tardis, wrappers):
    wrappers.put("condor_submit", '"$REAL" "$@" && exec sleep 600')
    drones = tardis.start().order(2)
    tardis.until(lambda: len(tags(pool)) == 2, "the commit")
    assert {*map(tardis.state, drones)} == {"Request"}
    tardis.kill()
    submits = wrappers.count("condor_submit")
    tardis.start().reach("Available", *drones)
    assert (tags(pool), submits()) == (sorted(drones), 0)


@pytest.mark.shares_pool
def test_one_query_serves_two_sites_and_their_machine_types(pool, tardis, wrappers):
    for key in ("MachineTypeConfiguration", "MachineMetaData"):
        tardis.site[key]["large"] = dict(tardis.site[key]["small"])
    tardis.site["MachineTypes"].append("large")
    tardis.site["MachineMetaData"]["large"]["Cores"] = 2
    tardis.site["orphans"] = "remove"
    tardis.config["KIT-2.b"] = tardis.site
    tardis.config["Sites"].append(tardis.config["Sites"][0] | {"name": "KIT-2.b"})
    tardis.start()
    drones = {
        tardis.order(1, site, name)[0]: (site, 1 + (name == "large"))
        for site, name in tardis.agents
    }
    tardis.reach("Available", *drones)
    assert drones == {
        ad["TardisDroneUuid"]: (ad["TardisSite"], ad["RequestCpus"])
        for ad in pool.jobs()
    }
    queries, began = wrappers.count("condor_q"), tardis.thread.loop.time()
    tardis.stay("Available", *drones, steps=5)
    assert 0 < queries() <= tardis.thread.loop.time() - began + 1
    assert metric("orphans", site="Site") == metric("orphans", site="KIT-2.b") == 0

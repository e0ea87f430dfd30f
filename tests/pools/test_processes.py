"""Nothing outlives its time: the bindings' workers, and the test pools themselves"""

import asyncio
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import pytest
from tardis.agents.siteagent import SiteAgent

from tardis_resilient import condor
from tardis_resilient.condor.transport.limits import MOST_CALLS
from tardis_resilient.core.model.scope import Scope
from tardis_resilient.failures import Failure
from tardis_resilient.settings import Access, OverlaySettings, ScheddAddress
from tardis_resilient.testing import processes
from tardis_resilient.testing.daemon import Daemon, attributes, tardis_config
from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import WAIT, tags

from . import on_both_backends, with_bindings

BINDINGS = Access("bindings", timeout=600)


def workers(parent):
    return processes.children(parent, "worker.py")


@with_bindings
def test_hang_on_one_daemon_does_not_hold_up_another(pool, new_pool, thread):
    other = new_pool("collector")
    other.advertise({"d": {}})
    collectors = condor.connect_collectors(OverlaySettings(BINDINGS))
    with pool.frozen("collector"):
        hanging = thread.begin(collectors.query(pool.address))
        assert "d" in thread.call(collectors.query(other.address)).slots
        assert not hanging.done()
    assert "d" not in hanging.result().slots


@with_bindings
def test_worker_that_ends_is_replaced(pool, thread, monkeypatch, tmp_path):
    schedd = condor.connect_schedd(BINDINGS, ScheddAddress())
    (broken := tmp_path / "config").write_text("this is no setting\n")
    with monkeypatch.context() as patch:
        patch.setenv("CONDOR_CONFIG", str(broken))
        with pytest.raises(Failure, match=r"the bindings ended with 1: .*Line 1"):
            thread.call(schedd.queue(Scope(("A",))))
    for _ in range(2):
        assert thread.call(schedd.queue(Scope(("A",)))) == []
        (worker,) = workers(os.getpid())
        os.kill(worker, signal.SIGKILL)


@pytest.mark.once
@on_both_backends
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_the_daemon(pool, puppets, wrappers, tmp_path, backend, how):
    wrappers.put("condor_q", '"$REAL" "$@"; exit $?')  # so that there is a grandchild
    config = tardis_config(puppets.jdl, None)
    config["Site"]["backend"] = backend

    def waiting_children():
        children = processes.family(cobald.pid) - {cobald.pid}
        with suppress(OSError):
            maps = (Path(f"/proc/{pid}/maps").read_text() for pid in children)
            return (
                any(re.search("condor_utils|htcondor2", m) for m in maps) and children
            )

    with pool.frozen("schedd"), Daemon(tmp_path, config, {}, 1) as cobald:
        children = wait_until(waiting_children, "a call to the schedd")
        os.kill(cobald.pid, how)
        # Left to themselves, they would wait for the schedd for 20 s.
        wait_until(lambda: not any(map(processes.alive, children)), "their end", 15)


@on_both_backends
def test_children_are_capped_and_a_frozen_schedd_starves_no_other(
    new_pool, use, new_tardis, puppets
):
    frozen = use(new_pool("collector schedd"))
    other = new_pool("collector schedd", {"SCHEDD_NAME": "other@localhost"})
    wait_until(lambda: other.run("condor_status", "-schedd").stdout.strip(), "its ad")
    puppets.write(WAIT)
    tardis = new_tardis()
    tardis.site["timeout"] = "10m"
    (entry,), types = tardis.config["Sites"], ["small", "b", "c", "d"]
    for key in ("MachineTypeConfiguration", "MachineMetaData"):
        tardis.site[key] = dict.fromkeys(types, tardis.site[key]["small"])
    tardis.site["MachineTypes"] = types
    for number in range(49):
        tardis.config["Sites"].append(entry | {"name": f"S{number}"})
        tardis.config[f"S{number}"] = deepcopy(tardis.site)
    tardis.submit_options(name="other@localhost", pool=other.address)
    for site in tardis.config["Sites"][1:]:
        site["drone_heartbeat_interval"] = 600  # submits go by the first answer
    agents = [a for (site, _), a in tardis.start().agents.items() if site != "Site"]
    tardis.call(agents[0].deploy_resource(attributes("first")))
    most = 0

    def children():
        nonlocal most
        count = len(processes.children(os.getpid())) - 2  # the pools' masters
        most = max(most, count)
        return count

    async def deploy_all():
        drones = (attributes(f"d{number}") for number in range(len(agents)))
        return await asyncio.gather(*map(SiteAgent.deploy_resource, agents, drones))

    with frozen.frozen("schedd"):
        deploying = tardis.thread.begin(deploy_all())
        tardis.until(lambda: children() >= 6, "submits that hang")
        (drone,) = tardis.order(1)
        tardis.until(lambda: children() and tardis.state(drone) == "Booting", "its job")
        assert (tags(other), deploying.done()) == ([drone], False)
    tardis.until(lambda: children() >= 0 and deploying.done(), "the submits")
    assert len({reply.remote_resource_uuid for reply in deploying.result()}) == 196
    assert len(tags(frozen)) == 197
    assert most <= MOST_CALLS


@pytest.mark.once
def test_demo_cleans_up_after_ctrl_c(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    demo = subprocess.Popen(
        [sys.executable, "-m", "tardis_resilient.testing.demo"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with demo:
        assert any("COBalD runs" in line for line in demo.stdout)
        family = processes.family(demo.pid)
        assert len(family) > 10
        demo.send_signal(signal.SIGINT)
    assert not any(map(processes.alive, family))
    assert not list(scratch.iterdir())

"""Logins that run commands through a wrapper, as restricted accounts do"""

import pytest
from tardis.utilities.executors.sshexecutor import DupingSSHExecutor, SSHExecutor

from tardis_resilient.testing.daemon import OURS, STOCK
from tardis_resilient.testing.processes import wait_until
from tests.support import cli
from tests.support.jobs import tags

EXAMPLE = cli.EXAMPLES / "ssh_wrapper.py"
MANGLED = "quotes do not survive the way to"


def wrapper(tmp_path, sshd, script):
    (file := tmp_path / "wrapper").write_text(f"#!/bin/bash\nread -r line\n{script}\n")
    file.chmod(0o755)
    return lambda: DupingSSHExecutor(wrapper=str(file), **sshd.parameters)


def test_switch_behind_a_wrapper_that_keeps_the_quotes(
    pool, sshd, tardis, tmp_path, caplog
):
    executor = wrapper(tmp_path, sshd, "$line")
    tardis.site |= {"executor": executor(), "grace": {"absence": 1}}
    (drone,) = tardis.use_adapters(STOCK).launch(1)
    tardis.site["executor"] = executor()
    told = tardis.use_adapters(OURS).logged(caplog, f"{MANGLED} condor_q")
    assert "examples/ssh_wrapper.py" in told
    tardis.reach("Down", *tardis.order(2))
    tardis.stay("Available", drone, steps=5)
    assert tags(pool) == ["untagged"]


@pytest.mark.parametrize("script", ["$line", "${line//[\\'\\\"]}"], ids=["kept", "cut"])
def test_check_finds_the_wrapper_beforehand(pool, sshd, new_tardis, tmp_path, script):
    tardis = new_tardis(pool.address)
    tardis.config["Sites"][0]["adapter"] = STOCK
    for section in (tardis.site, tardis.overlay):
        section["executor"] = wrapper(tmp_path, sshd, script)()
    findings = cli.report("check", cli.save(tardis), code=1)["findings"]
    collector, schedd = (f for f in findings if f["level"] == "error")
    assert f"{MANGLED} condor_status" in collector["message"]
    assert f"{MANGLED} condor_q" in schedd["message"]
    assert "examples/ssh_wrapper.py" in schedd["remedy"]
    assert not pool.jobs()


@pytest.mark.parametrize("how", ["forced command", "duping"])
@pytest.mark.settings(
    TardisDroneUuid='"d"', STARTD_ATTRS="TardisDroneUuid", MAXJOBRETIREMENTTIME=3600
)
def test_example_wrapper(pool, sshd, new_tardis, puppets, tmp_path, caplog, how):
    if how == "duping":
        executor = DupingSSHExecutor(wrapper=str(EXAMPLE), **sshd.parameters)
    else:
        executor, sshd.forced_command = SSHExecutor(**sshd.parameters), str(EXAMPLE)
    tardis = new_tardis(pool.address)
    del tardis.overlay["options"]
    tardis.site["executor"] = tardis.overlay["executor"] = executor
    tardis.site["grace"] = {"absence": "1h"}
    wait_until(pool.slots, "the startd")
    cli.run("check", cli.save(tardis))
    leaving, failing = drones = tardis.start().order(2)
    pool.advertise({drone: {} for drone in drones})
    tardis.reach("Available", *drones)
    pool.advertise({leaving: {"State": '"Drained"'}})
    puppets.end(failing, "exit 3")
    tardis.reach("Down", *drones)
    tardis.logged(caplog, f"| trouble in {failing}")
    tardis.call(tardis.batch.drain_machine("d"))
    tardis.until(lambda: any(ad.get("Draining") for ad in pool.slots()), "the drain")
    assert not pool.jobs()
    assert "Cannot" not in caplog.text and "warning" not in caplog.text

    marker = tmp_path / "ran"
    for line in (
        f"touch {marker}",
        f"condor_version $(touch {marker}); touch {marker}",
    ):
        tardis.gather([executor.run_command(line, stdin_input="\n")])
    assert not marker.exists()

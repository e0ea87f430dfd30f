"""The commands beside a real daemon, and what that daemon tells them"""

import getpass
import os
import re
import signal

import pytest

from tardis_resilient import __version__
from tardis_resilient.testing.daemon import MACHINE_TYPE, SITE, STOCK, tardis_config
from tardis_resilient.testing.drones import PAYLOAD, write_drone
from tests.support import cli
from tests.support.daemon import available, heartbeats, hurried, launch, until
from tests.support.jobs import WAIT, tags
from tests.support.registry import set_state

pytestmark = pytest.mark.once

SSH = "tardis.utilities.executors.sshexecutor.SSHExecutor"
DRAINED = {"State": '"Drained"'}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The daemon's. The commands run in another."""
    for name in ("daemon", "home"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "home")
    return tmp_path / "daemon"


def end_of(daemon, drone):
    def told():
        end = cli.report("why", daemon.file, drone)["end"]
        return end["time"] and end

    until(daemon, lambda: drone not in daemon.states(), "the drone's end")
    return until(daemon, told, "its end in the journal")


def test_each_command_over_ssh_from_another_folder(pool, new_pool, sshd, folder):
    """With a real drone, whose drain and removal are a normal end"""
    overlay = new_pool("collector")
    config = tardis_config(
        write_drone(folder, overlay, {"UPDATE_INTERVAL": 2}), overlay.address
    )
    executor = {"__type__": SSH, **sshd.parameters}
    config[SITE]["executor"] = config["BatchSystem"]["executor"] = executor
    cobald = hurried(folder, config, 1)
    # As with examples/tardis.service, the file is not in the daemon's folder.
    (etc := folder.with_name("etc")).mkdir()
    file = cobald.file = cobald.file.rename(etc / "cobald.yaml")
    with cobald:
        (drone,) = available(cobald)
        daemon = cli.report("status", file)["daemon"]
        facts = [daemon[key] for key in ("running", "pid", "version", "config_changed")]
        assert facts == [True, cobald.pid, __version__, False]
        assert cli.report("pause", file, "submits", "--for", "1h")["taken"]
        assert "Pause of submits until" in cobald.log
        assert cli.report("check", file)["pauses"][0]["id"] == 1
        assert cli.report("logs", file, drone[:8].upper())["drone"] == drone

        done = cli.report("drain", file, f"slot1_1@{drone}@localhost", "--yes")
        assert (done["taken"], done["drones"][0]["error"]) == (True, None)
        assert end_of(cobald, drone)["collectors"] == [overlay.address]
        file.write_text(f"{file.read_text()}# edited\n")
        lifted = cli.run("resume", file, "--id", 1)
        assert "has changed since its start" in lifted and "has taken" in lifted
        assert "is over" in cobald.log
    assert not re.search("Missing from|Kept by|Cannot", cobald.log)
    assert "starts with the sites Site, and takes over 0 drones" in cobald.log

    assert "-C" in cli.run("pause", file, "submits", "--for", "1h", code=1)
    down = {
        command: cli.run(command, file, "-C", folder, *arguments)
        for command, *arguments in (
            ["status"],
            ["pause", "shutdowns", "--for", "1h"],
            ["drain", "--site", SITE, "--yes"],
        )
    }
    assert down["status"].startswith("The daemon is not running")
    assert all("No daemon runs" in text for text in down.values())
    ended = cli.report("report", file, "-C", folder)["sites"][0]["ended"]
    assert ended == {"drain_command": 1}
    assert os.listdir() == [] and os.listdir(etc) == [file.name]


@pytest.mark.matrix
def test_each_command_with_the_daemon_down(pool, sshd, puppets, folder):
    config = tardis_config(puppets.jdl, pool.address)
    executor = {"__type__": SSH, **sshd.parameters}
    config[SITE]["executor"] = config["BatchSystem"]["executor"] = executor
    with hurried(folder, config, 1, separate=True) as cobald:
        (drone,) = launch(cobald, pool, 1)
        heartbeats(cobald, drone, 3)

    def run(command, *arguments, code=0):
        return cli.run(command, cobald.file, "-C", folder, *arguments, code=code)

    assert "-C" in cli.run("status", cobald.file, code=1)  # It names tardis.yaml.
    assert "Errors: 0" in run("check") and "Submitted: 1" in run("report")
    assert "status: running" in run("logs", drone)
    for command in ("status", "resume", f"why {drone}", "pause submits --for 1h"):
        assert "The daemon is not running" in run(*command.split())
    # Only an ad stands for this drone's startd, and no daemon will try again.
    assert "error: Cannot drain" in run("drain", drone, "--yes", code=1)
    with cobald:
        until(cobald, lambda: "Draining on the order" in cobald.log, "the order")
        assert "takes over 1 drone from the registry" in cobald.log
        separate = folder / "tardis.yaml"
        separate.write_text(separate.read_text().replace("quota: -1", "quota: 5"))
        assert "has changed" in run("status").splitlines()[0]


@pytest.mark.matrix
def test_daemon_that_is_stopped_or_has_lost_its_lock(pool, puppets, folder):
    with hurried(folder, tardis_config(puppets.jdl, pool.address), 1) as cobald:
        launch(cobald, pool, 1)
        (folder / "drones.db.lock").unlink()
        cli.run("pause", cobald.file, "submits", "--for", "1h")
        until(cobald, (folder / "drones.db.lock").exists, "a new lock")
        os.kill(cobald.pid, signal.SIGSTOP)
        assert "has not confirmed the order" in cli.run("resume", cobald.file)
        os.kill(cobald.pid, signal.SIGCONT)
        until(cobald, lambda: "is over" in cobald.log, "the daemon to follow")
        edited = cobald.file.read_text().replace("drones.db", f"{folder}/new.db")
        cobald.file.write_text(edited)
        assert "has loaded another db_file" in cli.run("status", cobald.file)


@pytest.mark.matrix
def test_outage_across_a_restart_of_collector_and_daemon(
    pool, new_pool, puppets, folder, stack
):
    overlay = new_pool("collector")
    config = tardis_config(puppets.jdl, overlay.address)

    def site():
        return cli.report("report", cobald.file)["sites"][0]

    cobald = stack.enter_context(hurried(folder, config, 1))
    until(cobald, lambda: re.search("old, by (?!our)", cobald.log), "its age")
    with overlay.down("collector"):
        until(cobald, lambda: site()["outages"], "the outage")
        cobald.kill()
        cobald.start()
        until(cobald, lambda: cobald.log.count("Cannot query the collector") == 2, "it")
    until(cobald, lambda: site()["collector_restarts"], "the restart")
    (incident,) = site()["incidents"]
    assert incident["outage"] and incident["restart"] and incident["ended"]


@pytest.mark.parametrize(
    "detail",
    [
        "lifetime",
        *(pytest.param(d, marks=pytest.mark.matrix) for d in ("less_demand", "rest")),
    ],
)
def test_our_factory_tells_why_it_drains(pool, puppets, folder, stack, detail):
    config = tardis_config(puppets.jdl, pool.address)
    if detail == "lifetime":
        config["Sites"][0]["drone_minimum_lifetime"] = 1
    cobald = stack.enter_context(hurried(folder, config, 1))
    (drone,) = until(cobald, lambda: tags(pool), "a job")
    pool.advertise({drone: {}})
    until(cobald, lambda: "in AvailableState" in cobald.log, "the drone to join")
    if detail == "rest":
        heartbeats(cobald, drone, 2)
        set_state(folder / "drones.db", drone, "DrainState")
    elif detail == "less_demand":
        cobald.kill()
        cobald = stack.enter_context(hurried(folder, config, 0))
    until(cobald, lambda: cobald.states()[drone] == "DrainingState", "the drain")
    pool.advertise({drone: DRAINED})
    end = end_of(cobald, drone)
    assert (end["cause"], end["detail"]) == ("drained_by_tardis", detail)
    (job,) = pool.history("RemoveReason")
    assert job["RemoveReason"].startswith(f"tardis-resilient: {end['text']}")
    assert end["text"] in cli.run("report", cobald.file)


@pytest.mark.shares_pool
def test_two_daemons_with_one_site_name(pool, puppets, new_tardis, caplog):
    puppets.write(WAIT)
    ours = new_tardis(pool.address)
    ours.site |= {"orphans": "remove", "grace": {"orphan": 1}}
    (drone,) = ours.start().launch(1, "Booting")
    assert pool.jobs("TardisMachineType")[0]["TardisMachineType"] == MACHINE_TYPE
    for uuid, machine_type in (("theirs", "large"), ("lost", MACHINE_TYPE)):
        pool.submit(
            f'{PAYLOAD}{WAIT}\n+TardisSite = "Site"\n+TardisDroneUuid = "{uuid}"\n'
            f'+TardisMachineType = "{machine_type}"\nqueue\n'
        )
    ours.until(lambda: tags(pool) == [drone, "theirs"], "the removal of our orphan")
    done = cli.report("drain", cli.save(ours), "--site", SITE, "--yes")
    assert [row["uuid"] for row in done["drones"]] == [drone]
    ours.until(lambda: tags(pool) == ["theirs"], "the end of our drone")
    assert "theirs" not in caplog.text


@pytest.mark.shares_pool
def test_check_names_the_drones_that_stock_would_crash_on(pool, tardis):
    file = cli.save(tardis)
    cli.run("pause", file, "submits", "--for", "1h")
    (drone,) = tardis.start().launch(1, "Booting")
    tardis.kill()
    tardis.config["Sites"][0]["adapter"] = STOCK
    shown = cli.run("check", "--offline", cli.save(tardis), code=1)
    assert f"would crash on them: {drone}" in shown


@pytest.mark.matrix
def test_drain_leaves_startds_that_hang_to_the_daemon(pool, puppets, folder, wrappers):
    """The command would wait for the timeout of each"""
    config = tardis_config(puppets.jdl, pool.address)
    config["BatchSystem"]["timeout"] = "1h"
    with hurried(folder, config, 1) as cobald:
        (drone,) = launch(cobald, pool, 1)
        waiting, _ = wrappers.gate("condor_drain")
        assert cli.report("drain", cobald.file, "--site", SITE, "--yes")["taken"]
        assert waiting.exists()
        until(
            cobald,
            lambda: (
                f"Draining on the order of {getpass.getuser()}: {drone}" in cobald.log
            ),
            "the order",
        )

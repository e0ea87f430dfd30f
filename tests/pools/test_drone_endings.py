"""How the example drone ends: by its site, for lack of work, or with its startd"""

import os
import signal
from pathlib import Path

import pytest

from tardis_resilient.testing import processes
from tardis_resilient.testing.drones import write_drone
from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import await_status, statuses
from tests.support.payloads import RunningJobs
from tests.support.statuses import IDLE, SUSPENDED


@pytest.fixture
def overlay(new_pool):
    return new_pool("collector negotiator schedd")


@pytest.fixture
def tardis(pool, overlay, new_tardis, tmp_path):
    jdl = write_drone(tmp_path, overlay, {"UPDATE_INTERVAL": 2})
    return new_tardis(overlay.address, jdl).start()


def variable(pid, name):
    """Return the value of a variable in the environment of a process."""
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return dict(entry.partition("=")[::2] for entry in entries)[name]


def masters(site):
    """Return the process id of each drone's master, by the drone's uuid."""
    found = {}
    for starter in processes.children(site.pid("startd"), "condor_starter"):
        for script in processes.children(starter):
            for master in processes.children(script, "condor_master"):
                found[variable(master, "TardisDroneUuid")] = master
    return found


def at_work(site, overlay, tardis, folder, count):
    """Start drones with a payload each. Return their job ids, and all their processes.

    Afterwards TARDIS is off, and no job at the site starts again.
    """
    jobs = [tardis.job_id(drone) for drone in tardis.launch(count)]
    tardis.kill()
    RunningJobs(overlay, folder, count)
    for pool in (site, overlay):
        pool.run("condor_qedit", "-constraint", "true", "Requirements", "false")
    found = masters(site)
    assert len(found) == count
    return jobs, {pid for master in found.values() for pid in processes.family(master)}


def await_freedom(overlay, pids):
    """The waits are far shorter than a job lease, an ad's lifetime or a vacate time."""
    wait_until(lambda: {*statuses(overlay).values()} == {IDLE}, "idle payloads")
    wait_until(lambda: not overlay.run("condor_status", "-af", "Name").stdout, "no ad")
    wait_until(lambda: not any(map(processes.alive, pids)), "the processes to end")


def test_payloads_are_free_when_the_job_is_ended(pool, overlay, tardis, tmp_path):
    jobs, pids = at_work(pool, overlay, tardis, tmp_path, 3)
    evicted, held, removed = jobs
    pool.run("condor_vacate_job", evicted)
    pool.run("condor_hold", held)
    # The site adapter ends a job in these two steps.
    pool.run("condor_suspend", removed)
    await_status(pool, removed, SUSPENDED)
    pool.run("condor_rm", removed)
    await_freedom(overlay, pids)


@pytest.mark.matrix
@pytest.mark.settings(GRACEFULLY_REMOVE_JOBS=False)
@pytest.mark.parametrize(
    "command",
    [
        "condor_rm -all",
        "condor_hold -all",
        "condor_drain -graceful SLOT",
        "condor_off -startd",
    ],
)
def test_payloads_are_free_when_the_site_stops(
    pool, overlay, tardis, tmp_path, command
):
    _, pids = at_work(pool, overlay, tardis, tmp_path, 1)
    pool.run(*command.replace("SLOT", pool.slots("Name")[0]["Name"]).split())
    await_freedom(overlay, pids)


def reconfigure(master, *lines):
    """Shorten times only now, or the drone could leave before the test is ready."""
    with open(variable(master, "CONDOR_CONFIG"), "a") as config:
        print(*lines, sep="\n", file=config)
    os.kill(master, signal.SIGHUP)


@pytest.mark.by_version
def test_drone_leaves_without_work_or_without_its_startd(
    pool, overlay, tardis, tmp_path, caplog
):
    drones = tardis.launch(3)
    payloads = RunningJobs(overlay, tmp_path, 1)
    (busy,) = payloads.drones()
    unused, broken = {*drones} - {busy}
    master = masters(pool)
    reconfigure(master[broken], "DRONE_BOOT_TIME = 0")
    for drone in (busy, unused):
        reconfigure(master[drone], "STARTD_NOCLAIM_SHUTDOWN = 1", "DRONE_BOOT_TIME = 0")
    tardis.reach("Down", unused)

    (startd,) = processes.children(master[broken], "condor_startd")
    os.kill(startd, signal.SIGKILL)
    tardis.reach("Down", broken)

    # The partitionable slot of the busy drone has been Unclaimed all this time.
    tardis.stay("Available", busy)
    where = f'PartitionableSlot && TardisDroneUuid == "{busy}"'
    shown = overlay.run("condor_status", "-const", where, "-af", "State", "Activity")
    assert shown.stdout == "Unclaimed Idle\n"
    payloads.finish()
    tardis.reach("Down", busy)

    history = pool.history("TardisDroneUuid", "ExitCode")
    codes = {ad["TardisDroneUuid"]: ad["ExitCode"] for ad in history}
    assert codes[broken] == 99 and {codes[busy], codes[unused]} <= {0, 99}
    assert "Post-mortem" not in caplog.text


@pytest.mark.matrix
@pytest.mark.parametrize("fault", ["collector", "startd"])
def test_drone_that_cannot_join_leaves(
    pool, overlay, new_tardis, tmp_path, caplog, fault
):
    settings = {
        "collector": {
            "COLLECTOR_HOST": f"127.0.0.1:{processes.free_port()}",
            "STARTD_NOCLAIM_SHUTDOWN": 3,
        },
        "startd": {"STARTD": "/bin/false", "DRONE_BOOT_TIME": 3},
    }
    jdl = write_drone(tmp_path, overlay, settings[fault])
    tardis = new_tardis(overlay.address, jdl).start()
    (drone,) = tardis.launch(1, "Down")
    assert "without having joined" in tardis.logged(caplog, f"mortem: drone {drone}")
    assert [ad["ExitCode"] for ad in pool.history("ExitCode")] in ([0], [99])

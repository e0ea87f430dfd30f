"""Both adapters through TARDIS's SSH executors and a real SSH server"""

import pytest
from tardis.utilities.executors.sshexecutor import DupingSSHExecutor, SSHExecutor

from tests.support.jobs import WAIT, statuses, tags
from tests.support.tardis import metric

with_both_executors = pytest.mark.parametrize("kind", [SSHExecutor, DupingSSHExecutor])


@pytest.fixture
def kind():
    return SSHExecutor


@pytest.fixture
def remote(sshd, pool, new_tardis, kind):
    """The pool is both site and overlay"""
    tardis = new_tardis(pool.address)
    for section in (tardis.site, tardis.overlay):
        section["executor"] = kind(**sshd.parameters)
    tardis.overlay["grace"] = {"absence": 2, "collector_warmup": 0}
    tardis.site["grace"] = {"absence": 2}
    return tardis


def launch(pool, tardis, count):
    drones = (tardis if tardis.thread else tardis.start()).order(count)
    pool.advertise({drone: {} for drone in drones})
    tardis.reach("Available", *drones)
    return drones


@with_both_executors
@pytest.mark.shares_pool
def test_life_cycle(pool, remote, puppets, caplog):
    leaving, failing = launch(pool, remote, 2)
    remote.until(lambda: remote.drones[leaving].utilisation == 0.75, "its ratio")
    pool.withdraw(leaving)
    puppets.end(failing, "exit 3")
    remote.reach("Down", leaving, failing)
    assert "ShuttingDown" in remote.trails[leaving]
    assert not pool.jobs()
    remote.until(lambda: f"| trouble in {failing}" in caplog.text, "a post-mortem")


@with_both_executors
def test_submit_that_is_sent_again_leaves_one_job_a_drone(pool, remote, sshd, caplog):
    """TARDIS's executors send a command again if its session ends without a reply"""
    sshd.cut_after = "condor_submit"
    remote.start()
    removed = metric("strays_removed_total", kind="duplicate")
    drones = launch(pool, remote, 3)
    remote.until(lambda: tags(pool) == sorted(drones), "the second jobs to go")
    remote.stay("Available", *drones)
    assert {*map(remote.job_id, drones)} == statuses(pool).keys()
    assert len(pool.history()) == 3
    assert metric("strays_removed_total", kind="duplicate") == removed + 3
    assert "Removed second jobs of a drone" in caplog.text


@pytest.mark.once
def test_link_that_is_cut_during_a_submit_leaves_one_job_a_drone(pool, remote, sshd):
    """The executor sends the command again, or from asyncssh 2.26 on, it raises"""
    sshd.cut_after, sshd.cuts_link = "condor_submit", True
    drones = launch(pool, remote, 3)
    remote.until(lambda: tags(pool) == sorted(drones), "one job for each drone")
    remote.stay("Available", *drones)
    assert sshd.cut_after is None
    assert {*map(remote.job_id, drones)} == statuses(pool).keys()


@pytest.mark.parametrize("outage", ["down", "frozen"])
def test_drones_outlast_sshd(pool, remote, sshd, caplog, outage):
    remote.site["timeout"] = remote.overlay["timeout"] = 8
    drones = launch(pool, remote, 2)
    with getattr(sshd, outage)():
        for daemon in ("schedd", "collector"):
            told = f"Cannot query the {daemon}"
            remote.until(lambda: told in caplog.text, told)  # noqa: B023
        remote.stay("Available", *drones, steps=2)
    for daemon in ("schedd 127.0.0.1", f"collector {pool.address}"):
        told = f"Can query the {daemon} again"
        remote.until(lambda: told in caplog.text, told)  # noqa: B023
    remote.stay("Available", *drones)
    assert tags(pool) == sorted(drones)


def test_submit_into_a_frozen_schedd_commits_later(pool, remote, puppets, wrappers):
    puppets.write(WAIT)
    remote.site |= {"timeout": 8, "grace": {"absence": 60}}
    waiting, opened = wrappers.gate("condor_submit")
    (drone,) = remote.start().order(1)
    remote.until(waiting.exists, "the submit to begin")
    with pool.frozen("schedd"):
        opened.touch()
        remote.reach("Booting", drone)
        assert remote.job_id(drone) is None
    remote.until(lambda: remote.job_id(drone), "the adoption")
    assert tags(pool) == [drone]


def test_submit_that_commits_after_its_drone_is_gone(pool, remote, wrappers, caplog):
    remote.site["timeout"] = 8
    _, opened = wrappers.gate("condor_submit")
    (drone,) = remote.start().launch(1, "Down")
    opened.touch()
    remote.until(lambda: "that TARDIS has given up" in caplog.text, "the removal")
    remote.until(lambda: not pool.jobs(), "an empty queue")
    assert pool.history("TardisDroneUuid") == [{"TardisDroneUuid": drone}]


@pytest.mark.parametrize("kind", [DupingSSHExecutor])
@pytest.mark.shares_pool
def test_description_is_no_shell_script(pool, remote, puppets, wrappers, caplog):
    """The wrapper's shell reads on where a failed command has left its input"""
    marker = puppets.folder / "ran"
    puppets.write(f"note = $$(touch {marker})")
    wrappers.put("condor_submit", "exit 1")
    remote.start().launch(1, "Down")
    assert "Cannot submit" in caplog.text
    assert not marker.exists()

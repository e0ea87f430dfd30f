"""``why`` and ``report`` name the worker nodes on which drones break"""

import pytest

from tests.support.statuses import COMPLETED

from .recorded import at_work, recorded
from .scenarios import HOUR, MINUTE, die

pytestmark = pytest.mark.slow


async def fail_on(history, host, *, after):
    """Give a drone a job that runs on this host without a startd, and then fails."""
    history.world.free_slots = 0
    (drone,) = history.order()
    await history.until(lambda: history.world.live_jobs(drone))
    (job,) = history.world.live_jobs(history.referee.doom(drone))
    job.notes["pilot"], job.host = lambda _: None, host
    history.world.start(job)
    await history.advance(after)
    job.move(COMPLETED, exit_code=7)
    await history.advance(5 * MINUTE)
    history.world.free_slots = 1
    return drone


def bad_hosts(history, *options):
    (site,) = history.ask("report", *options)["sites"]
    return [(host["host"], host["broke"], host["ran"]) for host in site["hosts"]]


@recorded()
async def test_host_that_kills_drones_before_they_join(history):
    await at_work(history, 0, 10)  # They run on node1 to node10.
    unseen = await fail_on(history, "NODE1", after=0)
    seen = await fail_on(history, "node1", after=3 * MINUTE)
    await fail_on(history, "other.example.org", after=0)
    assert bad_hosts(history) == [("node1", 2, 3), ("other.example.org", 1, 1)]
    shown = history.tell("report")
    assert "node1: 2 of the 3 that ran there (2 exited with code 7)" in shown
    (line,) = history.logged(f"Post-mortem: drone {unseen}")
    assert "It last ran on NODE1." in line
    assert history.ask("why", unseen)["host"] == "node1"
    assert "is running on node1." in history.tell("why", seen)

    told = history.ask("why", "Node1.example.org")
    assert (told["kind"], told["ran"], told["broke"]) == ("host", 3, 2)
    assert [(d["uuid"], d["broke"], d["outcome"]) for d in told["drones"][:2]] == [
        (drone, "exited with code 7", "gone: its job ended by itself")
        for drone in (seen, unseen)
    ]
    assert told["drones"][2]["outcome"] == "not ended"
    assert (
        history.ask("why", "node10")["ran"] == history.ask("why", "other")["ran"] == 1
    )
    assert "has nothing on 'node'" in history.tell("why", "node", code=1)
    assert "Did you mean the site Site?" in history.tell("why", "Sitte", code=1)

    await history.advance(2 * HOUR)
    await fail_on(history, "node1", after=0)
    assert bad_hosts(history, "--since", "1h") == [("node1", 1, 2)]


@recorded()
async def test_drone_that_is_given_up_counts_for_its_host(history):
    dead, drained = await at_work(history, 0, 2)
    die(history, dead)
    history.daemon.cancel(drained.drone)
    await history.advance(HOUR)
    assert bad_hosts(history) == [(dead.job.host, 1, 1)]


@recorded()
async def test_failure_stays_with_its_host_when_the_job_runs_again(history):
    (startd,) = await at_work(history, 0, 1)
    history.referee.doom(startd.drone)
    startd.job.requeue(exit_code=3)
    history.world.start(startd.job)
    await history.advance(10 * MINUTE)
    assert bad_hosts(history) == [("node1", 1, 1)]
    assert history.ask("why", startd.drone)["host"] == "node2"
    assert history.ask("why", "node1")["drones"][0]["outcome"] == "went to node2"
    assert history.ask("why", "node2")["broke"] == 0
    await history.advance(2 * HOUR)
    assert bad_hosts(history, "--since", "1h") == []  # although the drone lives on

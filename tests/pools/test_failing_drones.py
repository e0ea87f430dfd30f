"""A drone that keeps failing is noticed, however it fails; and every end comes"""

import pytest

from tests.support.jobs import WAIT, statuses, tags
from tests.support.tardis import metric

from . import also_with_bindings

pytestmark = pytest.mark.settings(PERIODIC_EXPR_INTERVAL=1)


def pause():
    return metric("backoff_seconds", site="Site", machine_type="small")


@also_with_bindings
def test_holds_of_one_job_add_up(pool, tardis, puppets, caplog):
    puppets.write(
        "transfer_executable = false",
        "executable = /no/such/file",
        "periodic_release = time() - EnteredCurrentStatus > 6",
    )
    tardis.site |= {"grace": {"held": 16}, "backoff": {"after": 2}}
    (drone,) = tardis.start().launch(1, "Down")
    assert pause() == 60
    assert f"Post-mortem: drone {drone}, job 1.0, is held" in caplog.text
    (ad,) = tardis.until(lambda: pool.history("NumHolds", "RemoveReason"), "its end")
    assert ad["NumHolds"] > 1 and "held for grace.held" in ad["RemoveReason"]


def test_job_that_is_run_again_after_each_exit(pool, tardis, puppets, caplog):
    puppets.write("on_exit_remove = false")
    tardis.site |= {"grace": {"held": 1}}
    (drone,) = tardis.start().order(1)
    puppets.end(drone, "exit 4")
    tardis.reach("Down", drone)
    assert pause() == 60
    assert "queued for another try; it exited with code 4" in caplog.text


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("", "exited with code 0 after"),
        ("periodic_remove = JobStatus == 2", "PeriodicRemove expression"),
    ],
    ids=["exit 0", "periodic_remove"],
)
def test_drone_that_ends_without_joining_is_broken(
    pool, new_tardis, puppets, caplog, line, told
):
    puppets.write(line)
    tardis = new_tardis(pool.address)
    tardis.site["backoff"] = {"after": 2}
    drones = tardis.start().order(2)
    for drone in [] if line else drones:
        puppets.end(drone)
    tardis.reach("Down", *drones)
    tardis.until(lambda: pause() == 60, "the backoff")
    line = tardis.logged(caplog, "without having joined the overlay")
    assert line.startswith("Post-mortem") and told in line


def test_job_that_leaves_before_its_details_are_read(
    pool, tardis, puppets, wrappers, caplog
):
    # Every job shows as Completed for some milliseconds. This one stays until we look.
    puppets.write("leave_in_queue = true")
    wrappers.put(
        "condor_q",
        'case "$*" in *ExitBySignal*)\n'
        '  while [ -n "$("$REAL" -allusers -af ClusterId)" ]; do sleep 0.2; done\n'
        "esac\n"
        'exec "$REAL" "$@"',
    )
    tardis.site["backoff"] = {"after": 1}
    (drone,) = tardis.start().launch(1)
    tardis.stay("Available", drone)
    puppets.end(drone, "exit 42")
    tardis.reach("Down", drone)
    assert f"| trouble in {drone}" in tardis.logged(caplog, "exited with code 42")
    assert pause() == 60


def test_drone_that_joined_or_that_we_ended_is_not_broken(
    pool, new_tardis, puppets, caplog
):
    tardis = new_tardis(pool.address)
    tardis.site["backoff"] = {"after": 1}
    exiting, removed = joined = tardis.start().order(2)
    pool.advertise({drone: {} for drone in joined})
    tardis.reach("Available", *joined)
    puppets.write(WAIT)
    tardis.cancel(*(idle := tardis.launch(1, "Booting")))
    puppets.end(exiting)
    pool.run("condor_rm", tardis.job_id(removed))
    tardis.reach("Down", *joined, *idle)
    assert (pause(), "Post-mortem" in caplog.text) == (0, False)


@pytest.mark.matrix
def test_cancelled_drones_do_not_prolong_a_backoff(pool, tardis, puppets):
    tardis.site["backoff"] = {"after": 1, "initial": 4, "lifetime": 3}
    puppets.end(*tardis.start().order(1), "exit 1")
    tardis.until(pause, "the backoff")
    tardis.cancel(*(cancelled := tardis.order(50)))
    wanted = tardis.launch(3)
    tardis.reach("Down", *cancelled)
    assert tags(pool) == sorted(wanted)
    assert len(pool.history("ClusterId")) <= 2  # the broken one, and one trial


def test_removal_follows_a_suspend_that_fails(pool, tardis, wrappers, caplog):
    wrappers.put("condor_suspend", "echo restricted >&2; exit 126")
    tardis.cancel(*(drones := tardis.start().launch(1)))
    tardis.reach("Down", *drones)
    assert "Cannot suspend jobs" in caplog.text
    tardis.until(lambda: not statuses(pool), "an empty queue")


@also_with_bindings
def test_grid_job_that_is_held_after_each_removal_is_forced_out(
    pool, tardis, puppets, caplog
):
    puppets.write(
        "universe = grid",
        f"grid_resource = condor nobody@127.0.0.1 {pool.address}",
        f'+x509userproxy = "{puppets.folder}/gone"',
        '+GridJobId = "condor nobody@127.0.0.1 127.0.0.1 1.0"',
    )
    tardis.site["grace"] = {"held": 1, "removal": 25}
    (drone,) = tardis.start().launch(1, "Down")
    assert "Cleanup" in tardis.trails[drone]
    assert "Forced job 1.0" in caplog.text
    tardis.until(lambda: not statuses(pool), "an empty queue")
    (ad,) = pool.history("NumHolds")
    # Nothing releases the job, so each hold but the first has followed a removal.
    assert ad["NumHolds"] > 1

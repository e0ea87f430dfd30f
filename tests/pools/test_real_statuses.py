"""Jobs that prepare or are suspended, and drones that leave with exit code 99"""

import pytest

from tardis_resilient.testing.drones import write_drone
from tests.support import cli
from tests.support.jobs import await_status, statuses
from tests.support.payloads import RunningJobs
from tests.support.statuses import RUNNING, SUSPENDED
from tests.support.tardis import metric

from . import also_with_bindings

PREPARING = 10


@pytest.mark.once
@also_with_bindings
@pytest.mark.settings(JOB_PREPARING_TASK_NAMES="DelayJob")
def test_job_that_prepares_is_booting_and_can_be_ended(pool, new_tardis):
    tardis = new_tardis(pool.address)
    tardis.overlay["grace"] = {"join": 0, "collector_warmup": 0}
    cancelled, drained = drones = tardis.start().launch(2, "Booting")
    tardis.stay("Booting", *drones)
    file = cli.save(tardis)
    assert "in a status that we do not know" in cli.run("why", file, drained)
    assert [*statuses(pool).values()] == [PREPARING] * 2
    tardis.cancel(cancelled)
    cli.run("drain", file, drained, "--yes")
    tardis.reach("Down", *drones)
    tardis.until(lambda: len(pool.history()) == 2, "the history")
    ends = pool.history("LastJobStatus")
    assert [ad["LastJobStatus"] for ad in ends] == [PREPARING] * 2


@pytest.mark.settings(
    WANT_SUSPEND="true",
    SUSPEND="OwnerIsBack",
    CONTINUE="!OwnerIsBack",
    STARTD_ATTRS="OwnerIsBack",
    OwnerIsBack="false",
    POLLING_INTERVAL=1,
)
def test_site_suspends_a_working_drone(pool, new_pool, new_tardis, tmp_path):
    overlay = new_pool("collector negotiator schedd")
    (folder := tmp_path / "drone").mkdir()
    tardis = new_tardis(overlay.address, write_drone(folder, overlay))
    tardis.site["grace"] = {"suspended": 25}
    (drone,) = tardis.start().launch(1)
    payloads, job = RunningJobs(overlay, tmp_path, 1), tardis.job_id(drone)

    def site_wants(status):
        with open(pool.config, "a") as config:
            config.write(f"OwnerIsBack = {status is SUSPENDED}\n")
        pool.run("condor_reconfig", "-startd")
        await_status(pool, job, status)

    site_wants(SUSPENDED)
    tardis.stay("Available", drone, steps=4)
    site_wants(RUNNING)
    tardis.stay("Available", drone)
    assert "Drained" not in [ad["State"] for ad in overlay.slots("State")]
    payloads.finish()
    idle = [{"NumDynamicSlots": 0}]
    tardis.until(lambda: overlay.slots("NumDynamicSlots") == idle, "an idle slot")

    site_wants(SUSPENDED)
    file = cli.save(tardis)

    def waits():
        return cli.report("why", file, drone)["waits"]

    assert tardis.until(waits, "the wait")[0]["setting"] == "grace.suspended (25s)"
    tardis.reach("Down", drone)
    assert cli.report("why", file, drone)["end"]["cause"] == "suspended"
    assert "Draining" not in tardis.trails[drone]


@pytest.mark.matrix
def test_suspensions_between_our_queries_do_not_add_up(pool, tardis, wrappers):
    """Each query finds the job suspended, and ``EnteredCurrentStatus`` unchanged."""
    tardis.site["grace"] = {"suspended": 2}
    (drone,) = tardis.start().launch(1)
    job = tardis.job_id(drone)
    wrappers.put(
        "condor_q",
        "becomes() {\n"
        f'  until [ "$("$REAL" {job} -af JobStatus)" = $2 ]; do\n'
        f"    $1 {job} >/dev/null 2>&1; sleep 0.5\n"
        "  done\n"
        "}\n"
        'case "$*" in *TardisSite*)\n'
        "  becomes condor_continue 2; sleep 1; becomes condor_suspend 7\n"
        "esac\n"
        'exec "$REAL" "$@"',
    )
    tardis.stay("Available", drone, steps=6)


@pytest.mark.matrix
@pytest.mark.parametrize("requeued", [False, True])
def test_drone_that_leaves_by_daemon_shutdown_is_not_broken(
    pool, new_pool, new_tardis, tmp_path, caplog, requeued
):
    overlay = new_pool("collector")
    (folder := tmp_path / "drone").mkdir()
    leave = {"MASTER.DAEMON_SHUTDOWN": "time() > MASTER_StartTime + 30"}
    jdl = write_drone(folder, overlay, leave | {"MASTER_UPDATE_INTERVAL": 2})
    if requeued:
        with open(jdl, "a") as file:
            file.write("on_exit_remove = NumJobCompletions > 1\n")
    tardis = new_tardis(overlay.address, jdl)
    tardis.site["backoff"] = {"after": 1}
    (drone,) = tardis.start().launch(1)
    tardis.reach("Down", drone)
    (ad,) = tardis.until(lambda: pool.history("ExitCode", "NumJobStarts"), "its end")
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (99, 1 + requeued)
    assert metric("backoff_seconds", site="Site", machine_type="small") == 0
    assert "Post-mortem" not in caplog.text and "Backoff" not in caplog.text

"""Unknown statuses, suspensions, exit code 99, and the ages of statuses"""

import asyncio
import gc
import logging
from datetime import datetime, timedelta

import pytest

from tardis_resilient.core.model.ads import JobStatus
from tardis_resilient.core.orders import Order, OrderKind
from tardis_resilient.host.registry import Row
from tardis_resilient.testing import daemon
from tests.support.bench import HOUR, MINUTE, Bench, backoff, resume, suspend
from tests.support.clock import now
from tests.support.statuses import COMPLETED, HELD, REMOVED, RUNNING, SUSPENDED

UNKNOWN = JobStatus.UNKNOWN


@pytest.fixture
def bench(config, schedd, collector):
    with Bench(config, schedd, collector).in_memory() as bench:
        yield bench


def use_fake_overlay(bench):
    bench.config["BatchSystem"] = daemon.tardis_config("", None)["BatchSystem"]


# A status that we do not know


@pytest.mark.parametrize("ran_before", [False, True])
async def test_grace_join_does_not_run_in_an_unknown_status(bench, caplog, ran_before):
    bench.config["BatchSystem"]["grace"] = {"join": "3m"}
    job = await bench.queued()
    if ran_before:
        job.move(RUNNING)
        await bench.reach("Integrating", job.uuid)
    job.move(UNKNOWN)
    await bench.reach("Booting", job.uuid, limit=3 * MINUTE)
    await bench.stay("Booting", job.uuid, HOUR)
    job.move(RUNNING)
    bench.collector.hear(job.uuid)
    await bench.reach("Available", job.uuid)
    assert "Did not join" not in caplog.text


@pytest.mark.parametrize("by", ["TARDIS", "an operator"])
async def test_unwanted_drone_in_an_unknown_status_ends_after_its_payload(
    bench, collectors, by
):
    overlay_schedd = collectors.add_overlay_schedd("users")
    (job := await bench.queued()).move(UNKNOWN)
    overlay_schedd.running["payload"] = job.uuid
    await asyncio.sleep(2 * MINUTE)
    if by == "TARDIS":
        bench.daemon.cancel(job.uuid)
    else:
        bench.orders.append(Order(OrderKind.DRAIN, "", 0, 4e9, "ada", "", (job.uuid,)))
    await bench.reach("Cleanup", job.uuid)
    await bench.stay("Cleanup", job.uuid, HOUR)
    assert job.status is UNKNOWN
    overlay_schedd.running.clear()
    await bench.reach("Down", job.uuid, limit=10 * MINUTE)
    assert job.status is REMOVED


async def test_working_drone_passes_through_an_unknown_status(bench):
    job = await bench.joined(payloads=1)
    job.move(UNKNOWN)
    await asyncio.sleep(20 * MINUTE)
    job.move(RUNNING)
    await bench.reach("Available", job.uuid)
    await bench.stay("Available", job.uuid, HOUR)
    assert "drain" not in bench.collector.calls


@pytest.mark.parametrize("status", [UNKNOWN, SUSPENDED])
async def test_idle_duplicate_does_not_replace_the_job(bench, status):
    (job := await bench.queued()).move(status)
    bench.schedd.add([{"uuid": job.uuid, "site": job.site}])
    await asyncio.sleep(4 * MINUTE)
    assert [*bench.schedd.jobs] == [job.id]


async def test_failure_counts_if_the_next_try_shows_an_unknown_status(bench):
    bench.site["backoff"] = {"after": 1}
    job = await bench.joined()
    job.requeue(exit_code=1)
    job.move(UNKNOWN)
    await asyncio.sleep(2 * MINUTE)
    assert backoff() == 60


# Suspensions


async def test_short_suspensions_do_not_add_up(bench):
    """Each of our queries finds the job suspended, and the run is old."""
    job = await bench.joined(payloads=1)
    await asyncio.sleep(HOUR)
    for _ in range(20):
        suspend(job)
        await bench.stay("Available", job.uuid, 4 * MINUTE)
        resume(job)
    assert "drain" not in bench.collector.calls


@pytest.mark.parametrize("cancelled", [False, True])
async def test_long_suspension_ends_the_drone(bench, cancelled):
    job = await bench.joined()
    suspend(job)
    if cancelled:
        bench.daemon.cancel(job.uuid)
    assert 5 * MINUTE < await bench.reach("Cleanup", job.uuid) < 8 * MINUTE
    await bench.reach("Down", job.uuid)
    assert cancelled or "suspended, and not by TARDIS" in job.remove_reason


async def test_suspension_that_shows_only_the_start_of_the_run(bench):
    job = await bench.joined()
    await asyncio.sleep(HOUR)
    job.status = SUSPENDED
    await bench.restart()
    assert 5 * MINUTE <= await bench.reach("Cleanup", job.uuid) < 8 * MINUTE


@pytest.mark.parametrize("state", ["ShutDown", "ShuttingDown", "Cleanup"])
async def test_suspend_by_tardis_gets_no_grace_after_a_restart(bench, state):
    bench.site["grace"] = {"suspended": "1d"}
    job = await bench.joined()
    await bench.daemon.kill()
    suspend(job)
    rows = bench.registry.rows
    rows[job.uuid] = rows[job.uuid]._replace(state=f"{state}State")
    bench.daemon.start()
    await bench.reach("Down", job.uuid, limit=5 * MINUTE)


async def test_missing_ad_of_a_suspended_drone_runs_no_window(bench):
    bench.site["grace"] = {"suspended": "2h"}
    job = await bench.joined()
    suspend(job)
    bench.collector.ads.clear()
    await bench.stay("Available", job.uuid, HOUR)
    resume(job)
    assert 12 * MINUTE < await bench.reach("ShutDown", job.uuid) < 19 * MINUTE


async def test_resume_is_no_new_run(bench, caplog):
    """The window of a dead startd goes on, and the run ends a backoff in time."""
    bench.site["backoff"] = {"after": 1}
    job, broken = await bench.joined(), await bench.queued()
    broken.move(COMPLETED, exit_code=1)
    bench.collector.ads.clear()
    await asyncio.sleep(2 * MINUTE)
    assert backoff() == 60
    for _ in range(8):
        suspend(job)
        await asyncio.sleep(70)
        resume(job)
        await asyncio.sleep(4 * MINUTE)
        if bench.state(job.uuid) != "Available":
            break
    assert "Missing from a trusted" in caplog.text
    assert "Started again" not in caplog.text
    assert backoff() == 0


# Exit code 99


async def exit_with_99(bench, job, how):
    if how == "requeued":
        job.requeue(exit_code=99)
    elif how == "while we are down":
        await bench.daemon.kill()
        job.move(COMPLETED, exit_code=99)
        bench.daemon.start()
    else:
        job.lingers = (COMPLETED,) if how == "left in the queue" else ()
        job.move(COMPLETED, exit_code=99)
    await asyncio.sleep(3 * MINUTE)


WAYS = ["in the history", "left in the queue", "requeued"]


@pytest.mark.parametrize("our_overlay", [True, False])
@pytest.mark.parametrize("how", [*WAYS, "while we are down"])
async def test_drone_that_leaves_when_idle_is_sound(bench, caplog, how, our_overlay):
    bench.site["backoff"] = {"after": 1}
    if not our_overlay:
        use_fake_overlay(bench)
    job, broken = await bench.joined(), await bench.queued()
    broken.move(COMPLETED, exit_code=1)
    await asyncio.sleep(2 * MINUTE)
    assert backoff() == 60
    caplog.clear()
    await exit_with_99(bench, job, how)
    assert (backoff(), "Post-mortem" in caplog.text) == (0, False)


async def test_drone_that_came_and_left_while_we_were_down_is_not_broken(bench, caplog):
    bench.site["backoff"] = {"after": 1}
    job = await bench.queued()
    await bench.daemon.kill()
    job.move(RUNNING)
    await asyncio.sleep(5 * MINUTE)
    await exit_with_99(bench, job, "while we are down")
    assert (backoff(), "Post-mortem" in caplog.text) == (0, False)


@pytest.mark.parametrize("how", WAYS)
async def test_exit_99_without_joining_is_broken(bench, caplog, how):
    bench.site["backoff"] = {"after": 1}
    (job := await bench.queued()).move(RUNNING)
    await asyncio.sleep(5 * MINUTE)
    await exit_with_99(bench, job, how)
    assert backoff() == 60
    assert "exited with code 99" in caplog.text


# Standstills and steps of a clock


def jump(bench, how, seconds=2 * HOUR):
    if how == "step":
        bench.schedd.skew += seconds
    else:
        asyncio.get_running_loop().skip(seconds)


@pytest.mark.parametrize("how", ["standstill", "step"])
async def test_jump_does_not_age_a_hold(bench, how):
    job = await bench.queued()
    await asyncio.sleep(2 * MINUTE)
    job.move(HELD)
    jump(bench, how)
    assert 3 * MINUTE < await bench.reach("Cleanup", job.uuid) < 8 * MINUTE


@pytest.mark.parametrize("how", ["standstill", "step"])
@pytest.mark.parametrize("whose", ["a drone's", "a duplicate"])
async def test_jump_does_not_force_a_removed_job_out(bench, how, whose):
    bench.schedd.lingers = (REMOVED,)
    job = await bench.queued()
    if whose == "a duplicate":
        (twin,) = bench.schedd.add([{"uuid": job.uuid, "site": job.site}])
        job = bench.schedd.jobs[twin]
    job.move(REMOVED)
    jump(bench, how)
    await asyncio.sleep(55 * MINUTE)
    assert job.id in bench.schedd.jobs
    await asyncio.sleep(10 * MINUTE)
    assert job.id not in bench.schedd.jobs


async def test_step_back_does_not_make_an_old_idle_job_broken(bench):
    """The same holds for an ad whose ``clock`` is old, because the job is unchanged."""
    bench.site["backoff"] = {"after": 1}
    bench.schedd.history_works = False
    job = await bench.queued()
    await asyncio.sleep(15 * MINUTE)
    jump(bench, "step", -15 * MINUTE)
    await asyncio.sleep(2 * MINUTE)
    bench.schedd.drop(job)
    await bench.reach("Down", job.uuid)
    assert backoff() == 0


async def test_untagged_job_is_known_by_its_age_after_a_standstill(bench):
    (job_id,) = bench.schedd.add([{}])
    bench.schedd.jobs[job_id].queued -= 86400
    made = datetime.now() - timedelta(days=1)
    row = Row("old", "Site", "small", "BootingState", job_id, made, datetime.now())
    bench.registry.rows["old"] = row
    bench.schedd.down_until = now() + HOUR
    bench.daemon.start()
    await asyncio.sleep(MINUTE)
    jump(bench, "standstill")
    await bench.stay("Booting", "old", HOUR)


# Hidden jobs and outages


async def hidden_job(bench):
    """Return the job of a new drone. No query shows the job, not even by its id."""
    bench.schedd.blind_until = float("inf")
    bench.schedd.details = lambda *_, **__: asyncio.sleep(0, [])
    return await bench.queued()


async def test_site_goes_on_after_a_lost_spool_with_a_hidden_job(bench):
    job = await hidden_job(bench)
    bench.schedd.lose_queue()
    bench.schedd.blind_until = -1
    assert HOUR < await bench.reach("Down", job.uuid, 2 * HOUR) < HOUR + 10 * MINUTE
    await bench.joined()


@pytest.mark.parametrize(("joins", "jobs"), [(True, 1), (False, 4)])
async def test_hidden_jobs_are_not_submitted_without_end(bench, joins, jobs):
    job = await hidden_job(bench)
    if joins:
        bench.collector.hear(job.uuid)
    for _ in range(12 * 6):
        if not bench.registry.rows:
            await bench.order()
        await asyncio.sleep(10 * MINUTE)
    assert len(bench.schedd.jobs) == jobs


def objects_from(root):
    """Count what can be reached from the core, apart from classes and modules."""
    found, pending = {}, [root]
    while pending:
        if id(each := pending.pop()) not in found and not callable(each):
            found[id(each)] = each
            pending += gc.get_referents(each)
    return len(found)


@pytest.mark.parametrize("fault", ["down", "frozen", "hidden jobs"])
async def test_memory_is_flat_while_drones_are_turned_away(bench, caplog, fault):
    caplog.set_level(logging.ERROR, "cobald.runtime.tardis.resilient")
    job = await (hidden_job(bench) if fault == "hidden jobs" else bench.joined())
    bench.collector.hear(job.uuid)
    if fault != "hidden jobs":
        setattr(bench.schedd, f"{fault}_until", float("inf"))
    await asyncio.sleep(5 * MINUTE)
    tracker = bench.daemon.agents["Site", "small"]._site_adapter._tracker
    counts = []
    for _ in range(3):
        for _ in range(50):
            await bench.order()
        await asyncio.sleep(10 * MINUTE)
        counts.append(objects_from(tracker))
    assert [*bench.registry.rows] == [job.uuid]
    assert counts[-1] - counts[0] < 50

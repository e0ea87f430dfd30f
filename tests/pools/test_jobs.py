"""The site adapter beside a fake batch system, and a schedd that answers"""

import pytest
from tardis.exceptions.tardisexceptions import (
    TardisQuotaExceeded,
    TardisResourceStatusUpdateFailed,
)

from tardis_resilient.testing.daemon import attributes
from tardis_resilient.testing.drones import PAYLOAD
from tests.support.jobs import WAIT, await_status, let_run, statuses, tags
from tests.support.statuses import COMPLETED, HELD, IDLE, REMOVED, RUNNING
from tests.support.tardis import metric

from . import also_with_bindings, on_both_backends


@on_both_backends
def test_drones_submitted_together_live_and_leave(pool, tardis):
    drones = tardis.start().launch(3)
    ads = pool.jobs("ClusterId", "ProcId", "TardisDroneUuid", "TardisSite")
    assert {(ad["ClusterId"], ad["TardisSite"]) for ad in ads} == {(1, "Site")}
    assert {ad["TardisDroneUuid"]: f"1.{ad['ProcId']}" for ad in ads} == {
        drone: tardis.job_id(drone) for drone in drones
    }
    tardis.cancel(*drones)
    tardis.reach("Down", *drones)
    assert tardis.trails[drones[0]][-4:] == [
        "ShutDown",
        "ShuttingDown",
        "Cleanup",
        "Down",
    ]
    assert not pool.jobs()


@pytest.mark.shares_pool
def test_verdicts_follow_the_job(pool, tardis, puppets):
    puppets.write(WAIT)
    tardis.site["grace"] = {"held": 6, "suspended": 1, "absence": "1h"}
    drone = tardis.start().deploy("d")
    job = drone.remote_resource_uuid

    def becomes(status):
        tardis.until(lambda: tardis.status(drone) == status, status)

    assert tardis.status(drone) == "Booting"
    pool.run("condor_hold", job)
    (hold,) = pool.jobs("EnteredCurrentStatus")
    becomes("Error")
    assert pool.jobs()[0]["ServerTime"] >= hold["EnteredCurrentStatus"] + 6
    pool.run("condor_release", job)
    becomes("Booting")
    let_run(pool, job)
    becomes("Running")
    # Until it is refused: one that comes while the job is starting can get lost.
    tardis.until(lambda: pool.run("condor_suspend", job, check=False).returncode, job)
    becomes("Stopped")
    pool.run("condor_rm", job)
    becomes("Deleted")


@also_with_bindings
def test_history_spares_the_wait_for_a_job_that_ended(pool, tardis, puppets):
    tardis.site["grace"] = {"absence": "1h"}
    removed, finished = tardis.start().launch(2)
    pool.run("condor_rm", tardis.job_id(removed))
    puppets.end(finished)
    tardis.reach("Down", removed, finished)


@pytest.mark.shares_pool
def test_terminate_succeeds_for_a_job_that_is_gone_or_marked(pool, tardis, puppets):
    puppets.write(WAIT, "leave_in_queue = true")
    # So that the adapter has not seen what happens to the jobs.
    tardis.config["Sites"][0]["drone_heartbeat_interval"] = 600
    gone, marked = map(tardis.start().deploy, ("gone", "marked"))
    pool.run("condor_rm", "-all")
    pool.run("condor_rm", "-forcex", gone.remote_resource_uuid)
    for drone in (gone, marked) * 2:
        tardis.call(tardis.agent.stop_resource(drone))
        tardis.call(tardis.agent.terminate_resource(drone))
    assert statuses(pool) == {marked.remote_resource_uuid: REMOVED}


@also_with_bindings
@pytest.mark.by_version
def test_job_that_stays_as_removed_is_forced_out(pool, tardis, puppets, caplog):
    puppets.write("leave_in_queue = true")
    tardis.site["grace"] = {"removal": 6}
    (drone,) = tardis.start().launch(1)
    pool.run("condor_rm", tardis.job_id(drone))
    tardis.reach("Down", drone)
    assert tardis.trails[drone][-3:] == ["Available", "Cleanup", "Down"]
    assert "Forced job 1.0" in caplog.text
    await_status(pool, "1.0", None)


def test_completed_job_is_cleared(pool, tardis, puppets):
    puppets.write("leave_in_queue = true")
    (drone,) = tardis.start().launch(1)
    puppets.end(drone)
    tardis.reach("Down", drone)
    await_status(pool, "1.0", None)
    assert pool.history("ExitCode") == [{"ExitCode": 0}]


def test_drone_that_starts_as_it_is_cancelled_is_drained(
    pool, tardis, puppets, wrappers
):
    puppets.write(WAIT)
    (drone,) = tardis.start().launch(1, "Booting")
    waiting, opened = wrappers.gate("condor_rm")
    tardis.cancel(drone)
    tardis.until(waiting.exists, "the removal to begin")
    let_run(pool, "1.0")
    await_status(pool, "1.0", RUNNING)
    opened.touch()
    tardis.reach("Down", drone)
    assert tardis.trails[drone][1:5] == ["Booting", "Cleanup", "Drain", "Draining"]


def new_drones(count):
    """Return the attributes of drones that surely count as new, and so share a bulk.

    They have no creation date. On a busy machine, a date just after TARDIS's start can
    be read as one before it. The adapter then searches the queue for that drone first.
    """
    drones = [attributes(f"site-{number}") for number in range(count)]
    for drone in drones:
        del drone["created"]
    return drones


@on_both_backends
@pytest.mark.by_version
def test_bulks_of_500(pool, tardis, puppets):
    puppets.write(WAIT)
    tardis.site |= {"bulk_size": 500, "bulk_delay": 10}
    tardis.start()
    drones = new_drones(500)
    replies = tardis.gather(map(tardis.agent.deploy_resource, drones))
    assert [r.remote_resource_uuid for r in replies] == [f"1.{n}" for n in range(500)]
    pool.run("condor_rm", "1.7")
    tardis.until(lambda: tardis.status(drones[7]) == "Deleted", "a later answer")
    replies = tardis.gather(map(tardis.agent.resource_status, drones))
    assert [r.resource_status.name for r in replies].count("Booting") == 499
    assert tardis.gather(map(tardis.agent.terminate_resource, drones)) == [None] * 500
    tardis.until(lambda: not statuses(pool), "an empty queue")


@also_with_bindings
@pytest.mark.settings(MAX_JOBS_PER_OWNER=5)
def test_job_limit_takes_what_fits(pool, tardis, puppets, caplog):
    puppets.write(WAIT)
    tardis.start()
    drones = new_drones(8)
    replies = tardis.gather(map(tardis.agent.deploy_resource, drones))
    assert [type(reply) for reply in replies[5:]] == [TardisQuotaExceeded] * 3
    assert tags(pool) == [f"site-{number}" for number in range(5)]
    tardis.reach("Down", *tardis.order(2))
    assert caplog.text.count("Cannot submit small at Site") == 1
    pool.run("condor_rm", "-all")

    def submitted():
        (reply,) = tardis.gather([tardis.agent.deploy_resource(attributes("next"))])
        return not isinstance(reply, Exception)

    tardis.until(submitted, "room for another")


def test_strangers_job_with_the_same_id_is_left_alone(pool, tardis, puppets):
    puppets.write(WAIT)
    tardis.site["grace"] = {"absence": 3}
    cancelled, other = tardis.start().launch(2, "Booting")
    # A job that is queued in the same seconds as the drone's own would pass for it.
    tardis.stay("Booting", cancelled, other, steps=8)
    tardis.kill()
    pool.lose_queue()
    assert pool.submit(f"{PAYLOAD}{WAIT}\nqueue 2\n") == "1.0"
    tardis.start().cancel(cancelled)
    tardis.reach("Down", cancelled, other)
    assert statuses(pool) == {"1.0": IDLE, "1.1": IDLE}


def test_new_job_with_the_id_of_a_lost_one_does_not_break_the_registry(pool, tardis):
    tardis.site["grace"] = {"absence": "1h"}
    (lost,) = tardis.start().launch(1)
    pool.lose_queue()
    tardis.until(lambda: metric("drones_in_grace", side="site"), "an answer")
    (new,) = tardis.launch(1)
    assert (tardis.job_id(lost), tags(pool)) == ("1.0", [new])


@on_both_backends
@pytest.mark.settings(
    SEC_DEFAULT_AUTHENTICATION_METHODS="CLAIMTOBE",
    SEC_CLAIMTOBE_INCLUDE_DOMAIN=True,
    ALLOW_WRITE="*",
)
@pytest.mark.by_version
def test_refused_removal_is_loud(pool, tardis, puppets, monkeypatch, caplog):
    puppets.write(WAIT)
    drone = tardis.start().deploy("d")
    monkeypatch.setenv("_CONDOR_SEC_CLAIMTOBE_USER", "nobody")
    tardis.restart()
    for _ in range(2):
        with pytest.raises(TardisResourceStatusUpdateFailed):
            tardis.call(tardis.agent.terminate_resource(drone))
    assert tardis.status(drone) == "Booting"
    assert statuses(pool) == {"1.0": IDLE}
    (error,) = (r.getMessage() for r in caplog.records if r.levelname == "ERROR")
    assert "refuses to remove the jobs 1.0" in error


@pytest.mark.shares_pool
def test_jdl_edits_take_effect_and_a_bad_one_ends_nothing(
    pool, tardis, puppets, caplog
):
    (first,) = tardis.start().launch(1)
    puppets.write("+Edition = ${Typo}")
    tardis.reach("Down", *tardis.order(2))
    assert f"{puppets.jdl}:9: unknown placeholder ${{Typo}}" in caplog.text
    tardis.stay("Available", first)
    puppets.write("+Edition = 2")
    (second,) = tardis.launch(1)
    editions = {ad["TardisDroneUuid"]: ad.get("Edition") for ad in pool.jobs()}
    assert editions == {first: None, second: 2}


@pytest.mark.shares_pool
def test_jdl_that_htcondor_rejects_is_reported(pool, tardis, puppets, caplog):
    puppets.write("executable = /no/such/file")
    tardis.start().reach("Down", *tardis.order(2))
    assert "/no/such/file" in caplog.text
    assert not pool.jobs()


@on_both_backends
@pytest.mark.by_version
@pytest.mark.shares_pool
def test_post_mortems(pool, tardis, puppets, caplog):
    failing, held, clean = tardis.start().launch(3)
    tardis.until(lambda: len(list(puppets.folder.glob("*.err"))) == 3, "the jobs")
    puppets.end(failing, r"printf 'last \033[2Jwords\n' >&2; exit 42")
    puppets.end(clean)
    pool.run("condor_hold", "-reason", "out of luck", tardis.job_id(held))
    tardis.reach("Down", failing, clean)
    await_status(pool, tardis.job_id(held), HELD)
    tardis.until(lambda: caplog.text.count("Post-mortem") >= 2, "two post-mortems")
    tardis.reach("Booting", held)
    tardis.stay("Booting", held)
    told = [line for line in caplog.messages if "Post-mortem" in line]
    (death,) = (line for line in told if failing in line)
    (hold,) = (line for line in told if held in line)
    assert len(told) == 2
    assert "exited with code 42" in death
    assert death.endswith(f"| trouble in {failing}\n    | last \\x1b[2Jwords")
    assert "is held (code 1): out of luck" in hold


def test_broken_drones_back_off_until_one_lives(pool, tardis, puppets, caplog):
    tardis.site["backoff"] = {"after": 2, "initial": 3, "maximum": 6}

    def pause():
        return metric("backoff_seconds", site="Site", machine_type="small")

    for drone in tardis.start().order(2):
        puppets.end(drone, "exit 1")
    tardis.until(lambda: pause() == 3, "the backoff")
    waiting = tardis.order(4)
    for command, expected in (("exit 1", 6), ("exit 0", 0)):
        (scout,) = tardis.until(lambda: set(tags(pool)) & {*waiting}, "a scout")
        tardis.reach("Available", scout)
        waiting.remove(scout)
        assert [tardis.state(drone) for drone in waiting] == ["Request"] * len(waiting)
        puppets.end(scout, command)
        tardis.until(lambda: pause() == expected, "the next pause")  # noqa: B023
    tardis.reach("Available", *waiting)
    assert {ad["JobStatus"] for ad in pool.history("JobStatus")} == {COMPLETED}


@pytest.mark.parametrize("policy", ["report", "remove"])
@pytest.mark.shares_pool
def test_orphans_while_the_site_has_no_drones(pool, tardis, caplog, policy):
    for site, drone in (("Site", "orphan"), ("Other", "foreign")):
        tagged = f'+TardisSite = "{site}"\n+TardisDroneUuid = "{drone}"\n'
        pool.submit(f"{PAYLOAD}{WAIT}\n{tagged}queue\n")
    tardis.site |= {"orphans": policy, "grace": {"orphan": 5}}
    tardis.start().until(lambda: "Orphans at Site" in caplog.text, "the report")
    left = ["foreign"] if policy == "remove" else ["foreign", "orphan"]
    tardis.until(lambda: metric("orphans", site="Site") == len(left) - 1, "the count")
    tardis.stay("Available", *(drones := tardis.launch(1)))
    assert tags(pool) == sorted(left + drones)
    assert caplog.text.count("Orphans at Site") == 1

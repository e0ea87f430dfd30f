"""The site adapter with its default windows, on the virtual clock"""

import asyncio
import errno
import logging
import re
from unittest.mock import AsyncMock, Mock

import pytest
from tardis.exceptions.tardisexceptions import TardisResourceStatusUpdateFailed

from benchmarks.churn import churn
from tardis_resilient.clock import now
from tardis_resilient.condor import jdl
from tardis_resilient.core.model.ads import SPOOLING, JobStatus
from tardis_resilient.failures import Refused
from tardis_resilient.settings import SettingsError
from tardis_resilient.testing import daemon
from tests.support.statuses import (
    COMPLETED,
    HELD,
    IDLE,
    REMOVED,
    RUNNING,
    SUSPENDED,
    TRANSFERRING,
)
from tests.support.tardis import metric


class Site:
    def __init__(self, config, schedd):
        self.config, self.schedd, self.agent = config, schedd, None

    async def deploy(self, *uuids):
        if self.agent is None:
            daemon.configure(self.config)
            self.agent = daemon.site_agent()
        drones = [daemon.attributes(uuid) for uuid in uuids]
        replies = await asyncio.gather(*map(self.agent.deploy_resource, drones))
        for drone, reply in zip(drones, replies, strict=True):
            drone.update(reply)
        return drones

    def move(self, drone, status, **details):
        self.schedd.jobs[drone.remote_resource_uuid].move(status, **details)

    async def status(self, drone, after=0):
        await asyncio.sleep(after)
        reply = await self.agent.resource_status(drone)
        assert reply.keys() <= {"resource_status", "remote_resource_uuid"}
        return reply.resource_status.name


@pytest.fixture
def site(config, schedd):
    return Site(config, schedd)


def pause():
    return metric("backoff_seconds", site="Site", machine_type="small")


@pytest.mark.parametrize(
    ("status", "hold_code", "seconds", "verdict"),
    [
        (IDLE, None, 9000, "Booting"),
        (RUNNING, None, 61, "Running"),
        (TRANSFERRING, None, 61, "Running"),
        (SUSPENDED, None, 330, "Running"),
        (SUSPENDED, None, 370, "Stopped"),
        (JobStatus.UNKNOWN, None, 9000, "Booting"),
        (HELD, SPOOLING, 3000, "Booting"),
        (HELD, SPOOLING, 4000, "Error"),
        (HELD, 1, 290, "Booting"),
        (HELD, 1, 370, "Error"),
        (REMOVED, None, 3500, "Stopped"),
        (REMOVED, None, 3700, "Deleted"),
        (COMPLETED, None, 61, "Deleted"),
    ],
)
async def test_job_table(site, schedd, status, hold_code, seconds, verdict):
    schedd.lingers = (REMOVED, COMPLETED)
    (drone,) = await site.deploy("d")
    site.move(drone, status, hold_code=hold_code)
    assert await site.status(drone, after=seconds) == verdict
    assert bool(schedd.jobs) == (verdict != "Deleted")


async def test_completed_job_that_cannot_be_cleared_is_not_forgotten(site, schedd):
    schedd.lingers, schedd.forbidden = (COMPLETED,), True
    (drone,) = await site.deploy("d")
    site.move(drone, COMPLETED)
    assert await site.status(drone, after=61) == "Stopped"


@pytest.mark.parametrize("suspend", ["does nothing", "fails"])
async def test_stop_holds_where_suspend_cannot_work(site, schedd, suspend):
    schedd.suspend = suspend
    (drone,) = await site.deploy("d")
    site.move(drone, RUNNING)
    await site.agent.stop_resource(drone)
    assert await site.status(drone, after=61) == "Stopped"


@pytest.mark.parametrize("history", [True, False])
async def test_missing_job(site, schedd, history):
    schedd.history_works = history
    (drone,) = await site.deploy("d")
    site.move(drone, RUNNING)
    assert await site.status(drone, after=61) == "Running"
    site.move(drone, COMPLETED)
    verdicts = [await site.status(drone, after=61) for _ in range(3)]
    assert verdicts == ["Deleted" if history else "Running"] * 2 + ["Deleted"]


async def test_outage_is_shared_and_hardly_counts_as_absence(site, schedd, caplog):
    drones = await site.deploy(*"abc")
    schedd.jobs.clear()
    assert await site.status(drones[0], after=61) == "Booting"
    schedd.down_until, before = now() + 3600, schedd.calls.count("queue")
    for _ in range(59):
        await asyncio.sleep(61)
        for drone in drones:
            with pytest.raises(TardisResourceStatusUpdateFailed):
                await site.status(drone)
    assert schedd.calls.count("queue") - before < 25
    assert caplog.text.count("Cannot query") == 1
    while "Can query" not in caplog.text:
        await asyncio.sleep(1)
    assert await site.status(drones[0]) == "Booting"


async def test_answer_says_nothing_about_a_later_submit(site, config, schedd):
    config["Site"]["grace"] = {"absence": 0}
    await site.deploy("first")
    queue = schedd.queue

    async def slowly(scope):
        jobs = await queue(scope)
        await asyncio.sleep(30)
        return jobs

    schedd.queue = slowly
    await asyncio.sleep(58.5)
    await site.deploy("second")
    await asyncio.sleep(35)
    assert metric("drones_in_grace", site="Site") == 0


async def test_doubled_submit_leaves_one_job_within_two_refreshes(site, schedd):
    schedd.repeat = 1
    drones = await site.deploy(*"ab")
    assert len(schedd.jobs) == 4
    await asyncio.sleep(2 * 60)
    assert schedd.jobs.keys() == {drone.remote_resource_uuid for drone in drones}


@pytest.mark.parametrize("tags", [{"named": "d"}, {"uuid": "d", "site": "Site"}])
async def test_job_that_turns_up_after_its_drone_is_gone(site, schedd, tags):
    await site.deploy()
    drone = daemon.attributes("d", *schedd.add([tags]))
    assert await site.status(drone) == "Booting"
    schedd.blind_until = now() + 600
    assert await site.status(drone, after=300) == "Deleted"
    assert schedd.jobs
    await asyncio.sleep(400)
    assert not schedd.jobs


async def test_passing_error_in_reading_the_jdl_costs_nothing(site, monkeypatch):
    errors, reads, read = [errno.EBUSY], [], jdl.read

    def flaky(machine_type):
        reads.append(errors[-1] if errors else None)
        if errors:
            raise OSError(errors.pop(), "busy")
        return read(machine_type)

    monkeypatch.setattr(jdl, "read", flaky)
    await site.deploy()
    assert reads == [errno.EBUSY]  # no second try, and no sleep, in the constructor
    await site.deploy("at-start")
    errors.append(errno.EAGAIN)
    (drone,) = await site.deploy("later")
    assert (drone.remote_resource_uuid, errors) == ("2.0", [])


async def test_jdl_that_was_never_read_pauses_submits(site, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(jdl, "read", Mock(side_effect=OSError(errno.ESTALE, "stale")))
        with pytest.raises(TardisResourceStatusUpdateFailed):
            await site.deploy("early")
    assert "cannot read the JDL of machine type small: stale" in caplog.text
    await site.deploy("later")
    assert [job.uuid for job in site.schedd.jobs.values()] == ["later"]


async def test_missing_jdl_stops_the_start(site, tmp_path):
    (tmp_path / "drone.jdl").unlink()
    with pytest.raises(SettingsError, match=r"drone\.jdl: cannot read the JDL"):
        await site.deploy("d")


async def test_backoff_doubles_up_to_its_maximum(site):
    for drone in await site.deploy(*"abcde"):
        site.move(drone, HELD)
    await asyncio.sleep(62)
    pauses = []
    for number in range(7):
        pauses.append(pause())
        began = now()
        (drone,) = await site.deploy(f"scout-{number}")
        assert now() - began >= pauses[-1] - 62
        site.move(drone, RUNNING)
        site.move(drone, COMPLETED, exit_code=1)
        await asyncio.sleep(62)
    assert pauses == [60, 120, 240, 480, 960, 1800, 1800]
    (drone,) = await site.deploy("lives")
    site.move(drone, RUNNING)
    await asyncio.sleep(700)
    assert pause() == 0


@pytest.mark.parametrize("end", ["clean", "late", "evicted", "removed", "ours"])
async def test_what_does_not_count_for_the_backoff(site, end):
    drones = await site.deploy(*"abcdef")
    for drone in drones:
        site.move(drone, RUNNING)
    await asyncio.sleep(700 if end == "late" else 130)  # it may have joined by then
    for drone in drones:
        if end == "ours":
            await site.agent.terminate_resource(drone)
        else:
            status = {"evicted": IDLE, "removed": REMOVED}.get(end, COMPLETED)
            site.move(drone, status, exit_code=int(end != "clean"))
    await asyncio.sleep(200)
    assert pause() == 0


@pytest.mark.parametrize(("lifetime", "expected"), [("2m", 0), ("4m", 60)])
async def test_drone_that_lasts_for_the_lifetime_is_not_broken(
    site, config, lifetime, expected
):
    config["Site"]["backoff"] = {"lifetime": lifetime}
    drones = await site.deploy(*"abcde")
    for drone in drones:
        site.move(drone, RUNNING)
    await asyncio.sleep(150)
    for drone in drones:
        site.move(drone, COMPLETED, exit_code=1)
    await asyncio.sleep(62)
    assert pause() == expected


async def test_each_new_mistake_in_the_jdl_is_an_error(site, tmp_path, caplog):
    await site.deploy()
    for number, mistake in enumerate(("${One}", "${One}", "${Two}", "\n${Two}")):
        (tmp_path / "drone.jdl").write_text(f"executable = x\n{mistake}")
        with pytest.raises(TardisResourceStatusUpdateFailed):
            await site.deploy(f"d{number}")
    errors = [r.getMessage() for r in caplog.records if r.levelname == "ERROR"]
    assert [re.search(r"jdl:(\d).*?(One|Two)", e).groups() for e in errors] == [
        ("2", "One"),
        ("2", "Two"),
        ("3", "Two"),
    ]


async def test_each_new_refusal_of_the_schedd_is_a_warning(site, schedd, caplog):
    for number, reason in enumerate(("job 1.0 is big", "job 2.0 is big", "no owner")):
        schedd.submit = AsyncMock(side_effect=Refused(reason))
        with pytest.raises(TardisResourceStatusUpdateFailed):
            await site.deploy(f"d{number}")
        await asyncio.sleep(300)
    assert re.findall("Cannot submit small at Site: (.*?)\\. ", caplog.text) == [
        "job 1.0 is big",
        "no owner",
    ]


async def test_every_decision_can_be_read_at_debug(site, caplog):
    caplog.set_level(logging.DEBUG, "cobald.runtime.tardis.resilient")
    (drone,) = await site.deploy("d")
    site.move(drone, HELD)
    assert await site.status(drone, after=400) == "Error"
    assert "from SUBMITTING to QUEUED: The schedd took the job 1.0" in caplog.text
    assert "to ERROR: The job has been held for grace.held" in caplog.text


async def test_post_mortems_are_bounded(site, schedd, caplog):
    schedd.stderr = b"line\n" * 10**5
    for drone in await site.deploy(*(f"d{n}" for n in range(100))):
        site.move(drone, RUNNING)
        site.move(drone, COMPLETED, exit_code=1)
    await asyncio.sleep(200)
    assert caplog.text.count("Post-mortem") == 5
    assert caplog.text.count("| line") == 50
    assert "and 90 more. The first exited with code 1" in caplog.text


@pytest.mark.parametrize("hangs", ["tail", "details"])
async def test_post_mortem_that_hangs_delays_no_drone(site, schedd, hangs):
    schedd.lingers = (COMPLETED,)
    setattr(schedd, hangs, lambda *_, **__: asyncio.sleep(120, []))
    (drone,) = await site.deploy("d")
    site.move(drone, RUNNING)
    site.move(drone, COMPLETED, exit_code=1)
    assert await site.status(drone, after=60) == "Deleted"
    assert now() < 70


@pytest.mark.parametrize("status", [COMPLETED, REMOVED])
async def test_job_that_is_seen_just_as_it_leaves_the_queue(
    config, site, schedd, caplog, status
):
    config[daemon.SITE]["backoff"] = {"after": 1}
    schedd.lingers, details = (status,), schedd.details

    async def after_it_has_left(keys, **how):
        for job in list(schedd.jobs.values()):
            schedd.drop(job)
        return await details(keys, **how)

    schedd.details = after_it_has_left
    (drone,) = await site.deploy("d")
    site.move(drone, RUNNING)
    site.move(drone, status, exit_code=42)
    while (verdict := await site.status(drone, after=1)) != "Deleted":
        if verdict == "Stopped":
            await site.agent.terminate_resource(drone)
    await asyncio.sleep(200)
    told = "exited with code 42" if status is COMPLETED else "was removed after"
    assert caplog.text.count("Post-mortem") == caplog.text.count(told) == 1
    assert pause() == 60


def test_memory_stays_flat_as_drones_come_and_go():
    blocks = churn(4000, wave=40)
    assert blocks[-1] - blocks[4] < 500  # a leak would be 2,000 or more


async def test_metric_with_a_mistyped_label_is_no_zero(site):
    await site.deploy()
    with pytest.raises(LookupError):
        metric("orphans", site="Stie")

"""Real drones that we have cause to end, under windows of a second.

Each payload runs once and to its end, and then its drone goes.
"""

import os
from string import Template

import pytest

from tardis_resilient.testing.drones import write_drone
from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import condor_c, grid_lines, statuses, tags
from tests.support.overlay import cut_startds_off, kept, use_fake_sites
from tests.support.payloads import RunningJobs
from tests.support.statuses import IDLE, RUNNING
from tests.support.tardis import metric

from . import also_on_every_path

pytestmark = pytest.mark.timeout(600)

#: heartbeats: more than all windows together, grace.limit too
LONG = 10


@pytest.fixture
def overlay(new_pool):
    return new_pool("collector negotiator schedd")


@pytest.fixture
def with_drones(overlay, new_tardis, tmp_path):
    """TARDIS, not yet started, for drones with these settings"""

    def with_drones(**settings):
        (folder := tmp_path / "drone").mkdir()
        jdl = write_drone(folder, overlay, {"UPDATE_INTERVAL": 2, **settings})
        tardis = new_tardis(overlay.address, jdl)
        tardis.overlay["grace"] = {"absence": 1, "collector_warmup": 1}
        tardis.site["grace"] = {"absence": 1, "orphan": 1}
        tardis.jdl = jdl
        return tardis

    return with_drones


def start_by_hand(pool, jdl, drone):
    """A job as we would have submitted it"""
    sizes = "TardisDroneCores=1;TardisDroneMemory=1024"
    job = Template(jdl.read_text()).substitute(
        Environment=f"{sizes};TardisDroneUuid={drone}", Cores=1, Memory=64, Disk=1024
    )
    return pool.submit(
        f'{job}+TardisSite = "Site"\n+TardisDroneUuid = "{drone}"\nqueue\n'
    )


def await_drain(overlay, count=1):
    wait_until(
        lambda: [ad["Activity"] for ad in overlay.slots()].count("Retiring") == count,
        "the drain",
    )


@also_on_every_path
def test_collector_refuses_the_ads_of_working_drones(
    pool, overlay, with_drones, tmp_path, caplog
):
    tardis = with_drones()
    drones = tardis.start().launch(2)
    payloads = RunningJobs(overlay, tmp_path, 1)
    (busy,) = payloads.drones()
    (idle,) = {*drones} - {busy}
    before = metric("releases_total", site="Site")
    cut_startds_off(overlay)
    tardis.reach("Down", idle)
    assert busy in tardis.logged(caplog, "Kept by a payload, which the schedd")
    tardis.stay("Available", busy, steps=3)
    assert kept() == 1 and metric("longest_kept_seconds", site="Site") > 0

    tardis.restart()  # now there is no last ad, only the uuid
    tardis.stay("Available", busy, steps=LONG)
    payloads.finish()
    tardis.reach("Down", busy)
    assert not pool.jobs()
    assert (kept(), metric("releases_total", site="Site")) == (0, before + 2)


@pytest.mark.once
def test_drone_of_another_site_adapter_whose_name_lacks_the_uuid(
    pool, overlay, with_drones, tmp_path
):
    tardis = with_drones(STARTD_NAME="pilot@localhost")
    use_fake_sites(tardis)
    (drone,) = tardis.start().order(1)
    start_by_hand(pool, tardis.jdl, drone)
    tardis.reach("Available", drone)
    payloads = RunningJobs(overlay, tmp_path, 1)
    cut_startds_off(overlay)
    tardis.until(kept, "the schedd's word")
    tardis.stay("Available", drone, steps=LONG)
    payloads.finish()
    tardis.reach("Down", drone)


def test_slot_goes_to_owner_under_its_payload(pool, overlay, with_drones, tmp_path):
    tardis = with_drones(
        IS_OWNER="(START =?= False)",
        START="DynamicSlot =?= true || isUndefined(JobStarts) || JobStarts < 1",
    )
    (drone,) = tardis.start().launch(1)
    payloads = RunningJobs(overlay, tmp_path, 1)
    tardis.until(lambda: overlay.slots()[0]["State"] == "Owner", "the state")
    tardis.until(kept, "the ad's word")
    tardis.stay("Available", drone, steps=LONG)
    before = metric("releases_total", reason="owner")
    payloads.finish()
    tardis.reach("Down", drone)
    assert metric("releases_total", reason="owner") == before + 1


@pytest.mark.once
def test_orphans_after_a_lost_registry_are_drained(
    pool, overlay, with_drones, tmp_path, caplog
):
    tardis = with_drones()
    tardis.site["orphans"] = "remove"
    tardis.start().launch(2)
    payloads = RunningJobs(overlay, tmp_path, 1)
    tardis.kill()
    os.remove("drones.db")
    tardis.start()
    await_drain(overlay)
    tardis.until(lambda: tags(pool) == payloads.drones(), "the idle one's removal")
    assert kept() == 1
    payloads.finish()
    tardis.until(lambda: not pool.jobs(), "the other's removal")


def test_grid_job_that_still_shows_as_idle_is_drained(
    new_pool, use, overlay, with_drones, tmp_path
):
    far = new_pool(settings={"SCHEDD_NAME": "far@localhost"})
    near = use(new_pool("collector schedd", condor_c(far.htcondor, poll=3600)))
    tardis = with_drones()
    with open(tardis.jdl, "a") as jdl:
        print(*grid_lines("far@localhost", far), sep="\n", file=jdl)
    wait_until(lambda: far.run("condor_status", "-schedd").stdout, "the schedd's ad")
    far.run("condor_off", "-negotiator")  # until the near side has had its first look
    (drone,) = tardis.start().launch(1, "Booting")
    tardis.until(lambda: near.jobs("Owner", where='GridJobStatus=?="IDLE"'), "a look")
    far.run("condor_on", "-negotiator")
    payloads = RunningJobs(overlay, tmp_path, 1)
    tardis.cancel(drone)
    await_drain(overlay)
    tardis.stay("Cleanup", drone)
    assert [*statuses(near).values(), *statuses(far).values()] == [IDLE, RUNNING]
    payloads.finish()
    tardis.reach("Down", drone)


@pytest.mark.once
def test_late_job_is_drained(pool, overlay, with_drones, tmp_path, wrappers):
    """It commits, and gets a payload, while we cannot query the schedd"""
    tardis = with_drones()
    wrappers.put("condor_submit", "exit 255")
    (drone,) = tardis.start().launch(1, "Down")
    waiting, opened = wrappers.gate("condor_q")
    tardis.until(waiting.exists, "a query")
    start_by_hand(pool, tardis.jdl, drone)
    payloads = RunningJobs(overlay, tmp_path, 1)
    opened.touch()
    await_drain(overlay)
    payloads.finish()
    tardis.until(lambda: not pool.jobs(), "the removal")


@pytest.mark.once
def test_second_job_with_a_payload_is_drained(
    pool, overlay, with_drones, tmp_path, wrappers
):
    """The two share a name, so the ad of one can hide the other"""
    tardis = with_drones()
    tardis.site["timeout"] = "10m"
    (drone,) = tardis.start().launch(1)
    waiting, opened = wrappers.gate("condor_q")
    tardis.until(waiting.exists, "a query")
    start_by_hand(pool, tardis.jdl, drone)
    payloads = RunningJobs(overlay, tmp_path, 2)
    opened.touch()
    await_drain(overlay)
    tardis.reach("Draining", drone)
    assert tags(pool) == [drone] * 2
    payloads.finish()
    tardis.reach("Down", drone)
    tardis.until(lambda: not pool.jobs(), "the removals")

"""Real drones with several slots, and with the ad of a dead startd beside them"""

import pytest

from tardis_resilient.testing import processes
from tardis_resilient.testing.drones import write_drone
from tests.support.payloads import RunningJobs

from . import also_with_bindings

pytestmark = [pytest.mark.timeout(600), also_with_bindings]


@pytest.fixture
def overlay(new_pool):
    """Its negotiator matches no job to a startd that has stopped sending updates"""
    living = {"NEGOTIATOR_SLOT_CONSTRAINT": "time() - LastHeardFrom < 4"}
    return new_pool("collector negotiator schedd", living)


@pytest.fixture
def launch(pool, overlay, new_tardis, tmp_path):
    """Gives TARDIS and its one drone, which has these settings"""

    def launch(jdl_line="", **settings):
        (folder := tmp_path / "drone").mkdir()
        jdl = write_drone(folder, overlay, {"UPDATE_INTERVAL": 2, **settings})
        jdl.write_text(f"{jdl.read_text()}{jdl_line}\n")
        tardis = new_tardis(overlay.address, jdl).start()
        return tardis, *tardis.launch(1)

    return launch


def await_allocation(tardis, drone, share):
    tardis.until(
        lambda: tardis.call(tardis.batch.get_allocation(drone)) == share,
        f"an allocation of {share}",
    )


def drain(tardis, drone, overlay):
    """Cancel the drone. It stays Draining once an answer has shown the drain."""
    tardis.cancel(drone)
    draining = ("condor_status", "-constraint", "Draining", "-af", "Name")
    tardis.until(lambda: overlay.run(*draining).stdout, "the drain")
    seen = tardis.steps[drone] + 4
    tardis.until(lambda: tardis.steps[drone] >= seen, "the next answers")
    tardis.stay("Draining", drone)


@pytest.mark.parametrize(
    ("busy", "share"),
    [("SlotID > 1", 0.5), pytest.param("SlotID == 3", 0.25, marks=pytest.mark.matrix)],
)
def test_further_slots_count_and_are_drained(
    pool, overlay, launch, tmp_path, busy, share
):
    """Two partitionable slots and a static one. The first slot gets no payload."""
    tardis, drone = launch(
        NUM_CPUS=4,
        SLOT_TYPE_1="50%",
        SLOT_TYPE_2="25%",
        NUM_SLOTS_TYPE_2=1,
        SLOT_TYPE_2_PARTITIONABLE=True,
        SLOT_TYPE_3="25%",
        NUM_SLOTS_TYPE_3=1,
        SLOT_TYPE_3_PARTITIONABLE=False,
        START=busy,
    )
    payloads = RunningJobs(overlay, tmp_path, int(4 * share))
    await_allocation(tardis, drone, share)
    drain(tardis, drone, overlay)
    payloads.finish()
    tardis.reach("Down", drone)
    assert not pool.jobs()


@pytest.mark.matrix
def test_drone_with_one_static_slot(pool, overlay, launch, tmp_path):
    tardis, drone = launch(SLOT_TYPE_1_PARTITIONABLE=False)
    payloads = RunningJobs(overlay, tmp_path, 1)
    await_allocation(tardis, drone, 1)
    drain(tardis, drone, overlay)
    payloads.finish()
    tardis.reach("Down", drone)


def test_job_runs_again_beside_the_ad_of_its_dead_startd(
    pool, overlay, launch, tmp_path, caplog
):
    """The name of each startd ends with the process id of its master"""
    tardis, drone = launch(
        "on_exit_remove = false", STARTD_NAME="$ENV(TardisDroneUuid)@$(PPID)"
    )
    (dead,) = overlay.slots("Name")
    processes.kill_family(int(dead["Name"].rpartition("@")[2]))
    stale = ("condor_status", "-constraint", "time() - LastHeardFrom > 4")
    tardis.until(lambda: overlay.run(*stale).stdout, "its ad to be stale")
    payloads = RunningJobs(overlay, tmp_path, 1)
    await_allocation(tardis, drone, 1)
    tardis.reach("Available", drone)
    drain(tardis, drone, overlay)
    payloads.finish()
    tardis.reach("Down", drone)
    assert dead in overlay.slots("Name") and not pool.jobs()
    assert "Cannot drain" not in caplog.text

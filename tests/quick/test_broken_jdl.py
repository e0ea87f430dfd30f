"""A restart with a JDL that cannot be used"""

import asyncio

import pytest

from tardis_resilient.settings import SettingsError
from tests.support.bench import HOUR, MINUTE, Bench

FAULTS = {
    "missing": lambda jdl: jdl.unlink(),
    "a folder": lambda jdl: (jdl.unlink(), jdl.mkdir()),
    "not UTF-8": lambda jdl: jdl.write_bytes(b"\xff"),
    "a mistake": lambda jdl: jdl.write_text("executable = ${Nothing}"),
}


@pytest.fixture
def bench(config, schedd, collector):
    with Bench(config, schedd, collector).in_memory() as bench:
        yield bench


@pytest.mark.parametrize("fault", FAULTS)
async def test_only_a_first_start_fails(bench, tmp_path, caplog, fault):
    job, jdl = await bench.joined(), tmp_path / "drone.jdl"
    FAULTS[fault](jdl)
    await bench.restart()
    assert "Cannot use the JDL of small at Site" in caplog.text
    await bench.order()
    await bench.stay("Available", job.uuid, 10 * MINUTE)
    assert [*bench.registry.rows] == [job.uuid]
    bench.schedd.drop(job)
    bench.collector.ads.clear()
    await bench.reach("Down", job.uuid)
    with pytest.raises(SettingsError, match=r"drone\.jdl"):
        await bench.restart()


async def test_registry_that_cannot_be_read_may_have_drones(bench, tmp_path):
    job = await bench.joined()
    bench.registry.unreadable_until = float("inf")
    (tmp_path / "drone.jdl").unlink()
    await bench.restart()
    await bench.stay("Available", job.uuid, 10 * MINUTE)


async def test_unread_jdl_may_be_for_grid_jobs(bench, collectors, tmp_path):
    """A grid job can show as idle, and run a payload."""
    users = collectors.add_overlay_schedd("users")
    job = await bench.queued()
    users.running["payload"] = job.uuid
    (tmp_path / "drone.jdl").unlink()
    await bench.restart()
    bench.daemon.cancel(job.uuid)
    await asyncio.sleep(HOUR)
    assert job.id in bench.schedd.jobs
    users.running.clear()
    await bench.reach("Down", job.uuid, limit=10 * MINUTE)

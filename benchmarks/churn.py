"""Drones that come and go, on a virtual clock and against the tests' model"""

import asyncio
import gc
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from tardis.interfaces.batchsystemadapter import MachineStatus
from tardis.interfaces.siteadapter import ResourceStatus

from tardis_resilient import condor
from tardis_resilient.testing import daemon
from tardis_resilient.testing.drones import SLEEPER
from tests.support.clock import run_virtually
from tests.support.model import ModelCollector, ModelCollectors, ModelSchedd

from .meter import HEARTBEAT


def churn(total: int, wave: int = 1000, samples: int = 10) -> list[int]:
    """The interpreter's allocated blocks after each tenth of the drones"""
    schedd, collector = ModelSchedd(), ModelCollector(age=86400)

    async def waves(folder: Path) -> list[int]:
        (jdl := folder / "drone.jdl").write_text(SLEEPER)
        config = daemon.tardis_config(jdl, "model", heartbeat=HEARTBEAT)
        config["Plugins"] = {"SqliteRegistry": {"db_file": folder / "none.db"}}
        daemon.configure(config)
        site, overlay = daemon.site_agent(), daemon.batch_system_agent()

        async def live(uuid: str) -> None:
            drone = daemon.attributes(uuid)
            drone.update(await site.deploy_resource(drone))
            await overlay.integrate_machine(uuid)
            collector.hear(uuid)
            await asyncio.sleep(2 * HEARTBEAT)
            assert await overlay.get_machine_status(uuid) is MachineStatus.Available
            await overlay.drain_machine(uuid)
            await site.terminate_resource(drone)
            del collector.ads[uuid]
            await asyncio.sleep(2 * HEARTBEAT)
            reply = await site.resource_status(drone)
            assert reply.resource_status is ResourceStatus.Deleted

        blocks = []
        for first in range(0, total, wave):
            await asyncio.gather(*(live(f"d-{first + n}") for n in range(wave)))
            schedd.calls.clear()
            collector.calls.clear()
            if (first + wave) % (total // samples) == 0:
                gc.collect()
                blocks.append(sys.getallocatedblocks())
        return blocks

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(condor, "connect_schedd", lambda *_: schedd),
        patch.object(
            condor, "connect_collectors", lambda _: ModelCollectors(collector)
        ),
    ):
        return list(run_virtually(waves(Path(folder))))

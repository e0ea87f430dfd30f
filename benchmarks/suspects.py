"""What it adds to a refresh of the overlay when drones become suspect"""

import asyncio
import os
from typing import NamedTuple
from unittest.mock import patch

from tardis_resilient.settings import OverlaySettings
from tardis_resilient.testing import daemon
from tardis_resilient.testing.pool import Pool
from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import Wrappers
from tests.support.tardis import metric

from . import meter
from .bench import Bench, new_bench
from .meter import HEARTBEAT

SCHEDDS = 2
#: one drone in so many loses its ad
SHARE = 10


class Refresh(NamedTuple):
    cpu: float
    #: of the overlay's schedds
    queries: int


async def _refreshes(bench: Bench, wrappers: Wrappers) -> tuple[Refresh, Refresh]:
    bench.configure("ours")
    agent, queries = daemon.batch_system_agent(), wrappers.count("condor_q")
    uuids = [drone.drone_uuid for drone in bench.drones]
    dead = uuids[::SHARE]
    released = metric("releases_total") + len(dead)

    async def ask() -> list[str]:
        return [(await agent.get_machine_status(uuid)).name for uuid in uuids]

    async def ask_and_hear_out() -> None:
        """The schedds are asked in the background"""
        tasks = len(asyncio.all_tasks())
        await ask()
        while len(asyncio.all_tasks()) > tasks:
            await asyncio.sleep(0.01)

    async def refresh() -> Refresh:
        meter.skip(HEARTBEAT)
        before = queries()
        spent, _ = await meter.cost(bench.pool.pid("collector"), ask_and_hear_out)
        return Refresh(spent.cpu, queries() - before)

    await ask()
    meter.skip(OverlaySettings.collector_warmup)
    await ask()
    quiet = [await refresh() for _ in range(10)]
    bench.pool.withdraw(*dead)
    wait_until(lambda: len(bench.pool.slots("Name")) == len(uuids) - len(dead), "less")
    while metric("releases_total") < released:
        last = await refresh()
    assert (await ask()).count("NotAvailable") == len(dead)
    assert (await refresh()).queries == 0 and queries() == last.queries
    mean = sum(refresh.cpu for refresh in quiet) / len(quiet)
    return Refresh(mean, sum(refresh.queries for refresh in quiet)), last


def measure(count: int) -> tuple[Refresh, Refresh]:
    """A refresh without suspects, and the one in which they are released"""
    with new_bench() as bench:
        pool = bench.pool
        bench.fill(count, tagged=True)
        bench.advertise()
        second = {"COLLECTOR_HOST": pool.address, "SCHEDD_NAME": "second@localhost"}
        wrappers = Wrappers(pool.folder, pool.htcondor.programs)
        with (
            Pool("schedd", second),
            patch.dict(os.environ, PATH=wrappers.path(os.environ["PATH"])),
        ):
            pool.run("condor_reconfig", "-schedd", check=False)  # it advertises at once
            names = ("condor_status", "-schedd", "-af", "Name")
            wait_until(lambda: len(pool.run(*names).stdout.split()) == SCHEDDS, "ads")
            return meter.run(_refreshes(bench, wrappers))

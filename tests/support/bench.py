"""TARDIS's own drones and both adapters, on the model and the virtual clock.

No job starts and no ad comes unless the test says so.
"""

import asyncio
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from tardis_resilient.control import journal_keeper
from tardis_resilient.host import registry
from tardis_resilient.testing.daemon import MACHINE_TYPE, SITE
from tests.simulation.daemon import Daemon, Registry
from tests.support.journal import OrdersOnly

from .clock import now
from .statuses import RUNNING, SUSPENDED
from .tardis import metric

MINUTE, HOUR = 60, 3600


class Bench:
    """Change ``config`` before the first drone is ordered."""

    def __init__(self, config, schedd, collector):
        config["Plugins"] = {"SqliteRegistry": {"db_file": "drones.db"}}
        self.config, self.site = config, config[SITE]
        self.schedd, self.collector = schedd, collector
        self.registry = Registry(lambda row, state: None)
        self.crashes, self.orders = [], []
        self.daemon = Daemon(config, self.registry, self.crashes.append)
        self.state = self.registry.state

    @contextmanager
    def in_memory(self):
        """Replace the files of the registry and the journal."""
        writer = OrdersOnly(self.orders)
        with ExitStack() as stack:
            stack.enter_context(patch.object(registry, "read", self.registry.read))
            stack.enter_context(
                patch.multiple(
                    journal_keeper, Writer=lambda *_: writer, _STAT_FILE_EVERY=30
                )
            )
            yield self
        assert not self.crashes

    async def order(self):
        if not self.daemon.agents:
            self.daemon.start()
            await asyncio.sleep(1)
        drone = self.daemon.order((SITE, MACHINE_TYPE))
        await asyncio.sleep(1)
        return drone

    async def queued(self):
        """Return the idle job of a new drone."""
        drone = await self.order()
        await self.reach("Booting", drone)
        (job,) = (job for job in self.schedd.jobs.values() if job.uuid == drone)
        return job

    async def joined(self, payloads=0):
        """Return the job of a new drone that is Available."""
        (job := await self.queued()).move(RUNNING)
        self.collector.hear(job.uuid, jobs=payloads)
        await self.reach("Available", job.uuid)
        return job

    async def restart(self):
        await self.daemon.kill()
        self.daemon.start()

    async def reach(self, state, drone, limit=HOUR):
        """Return the seconds until the drone is in this state."""
        began = now()
        while self.state(drone) != state:
            assert not self.crashes
            assert now() - began < limit, f"{self.state(drone)}, not {state}"
            await asyncio.sleep(5)
        return now() - began

    async def stay(self, state, drone, seconds):
        end = now() + seconds
        while now() < end:
            assert (self.state(drone), self.crashes) == (state, [])
            await asyncio.sleep(5)


def suspend(job):
    job.move(SUSPENDED)


def resume(job):
    """As on a real schedd, the job shows the start of its run again."""
    job.status, job.changed = RUNNING, job.started


def backoff():
    return metric("backoff_seconds", site=SITE, machine_type=MACHINE_TYPE)

"""The batch-system adapter on the virtual clock, asked as TARDIS would ask it"""

import asyncio

from tardis_resilient.clock import now
from tardis_resilient.testing import daemon

MINUTE = 60


async def start(config, collector, *drones):
    daemon.configure(config)
    for drone in drones:
        collector.hear(drone)
    agent = daemon.batch_system_agent()
    for drone in drones:
        assert (await agent.get_machine_status(drone)).name == "Available"
    return agent


async def minutes_as(status, agent, drone, limit=200, others=()):
    """Ask each minute, until the answer is another. The ``others`` run on too."""
    began = now()
    while (await agent.get_machine_status(drone)).name == status:
        if now() - began >= limit * MINUTE:
            break
        for other in others:
            await agent.get_machine_status(other)
        await asyncio.sleep(MINUTE)
    return round((now() - began) / MINUTE)

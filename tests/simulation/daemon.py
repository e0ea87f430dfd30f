"""TARDIS in a history: its own drones, both adapters, and a registry in memory"""

import asyncio

from tardis.resources import dronestates
from tardis.resources.drone import Drone

from tardis_resilient.failures import Failure
from tardis_resilient.host.registry import Row
from tardis_resilient.settings import listed_machine_types
from tardis_resilient.testing import daemon
from tests.support.clock import cancel_other_tasks, now


class Registry:
    """TARDIS's registry plugin, with its constraint on job ids"""

    def __init__(self, on_state):
        #: is called with a drone's row and its next state
        self.on_state = on_state
        self.rows = {}
        self.unreadable_until = -1

    async def notify(self, state, drone):
        uuid, job_id = drone.drone_uuid, drone.remote_resource_uuid
        if uuid in self.rows and self.rows[uuid].state != str(state):
            self.on_state(self.rows[uuid], str(state))
        if str(state) == "DownState":
            self.rows.pop(uuid, None)
            return
        for row in self.rows.values() if job_id else ():
            if (row.site, row.job_id) == (drone.site_name, job_id) and row.uuid != uuid:
                raise RuntimeError(f"UNIQUE constraint failed for {job_id}")
        self.rows[uuid] = Row(
            uuid=uuid,
            site=drone.site_name,
            machine_type=drone.machine_type,
            state=str(state),
            job_id=job_id,
            created=drone.created,
            updated=drone.updated,
        )

    def read(self, path, traceless):
        if now() < self.unreadable_until:
            raise Failure("database is locked")
        return list(self.rows.values())

    def state(self, uuid):
        row = self.rows.get(uuid)
        return row.state.removesuffix("State") if row else "Down"


class Daemon:
    def __init__(self, config, registry, on_crash):
        self.config, self._registry, self._on_crash = config, registry, on_crash
        #: by site and machine type; empty while it is down
        self.agents = {}
        self.drones, self.cancelled = {}, set()
        self.started = 0
        self._serial = 0

    def start(self):
        daemon.configure(self.config)
        self.started, self.overlay = now(), daemon.batch_system_agent()
        for kind in listed_machine_types(self.config):
            self.agents[kind] = daemon.site_agent(*kind)
            for row in list(self._registry.rows.values()):
                if (row.site, row.machine_type) == kind:
                    self._run(
                        kind,
                        row.uuid,
                        remote_resource_uuid=row.job_id,
                        state=getattr(dronestates, row.state)(),
                        created=row.created,
                        updated=row.updated,
                    )

    async def kill(self):
        self.agents, self.drones = {}, {}
        await cancel_other_tasks()

    def new_uuid(self):
        self._serial += 1
        return f"drone-{self._serial}"

    def order(self, kind):
        self._run(kind, uuid := self.new_uuid())
        return uuid

    def cancel(self, uuid):
        self.drones[uuid].demand = 0
        self.cancelled.add(uuid)

    def _run(self, kind, uuid, **restored):
        agents = self.agents[kind], self.overlay
        drone = Drone(*agents, [self._registry], drone_uuid=uuid, **restored)
        if uuid in self.cancelled:
            drone.demand = 0

        async def run():
            try:
                await drone.run()
            except Exception as error:
                self._on_crash(error)
            self.drones.pop(uuid, None)

        self.drones[uuid] = drone
        asyncio.create_task(run())  # noqa: RUF006

"""Run COBalD in a history, with a real controller, pool factory and registry."""

import asyncio
import itertools
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from cobald.daemon.runners.service import ServiceUnit
from tardis.plugins.sqliteregistry import SqliteRegistry
from tardis.resources.drone import Drone

from tardis_resilient.host import lock
from tardis_resilient.testing import daemon
from tests.support.clock import cancel_other_tasks, now
from tests.support.registry import STATES


class Cobald:
    """Runs COBalD's services on the virtual clock, while ``patched``.

    :param pipeline: puts a controller in front of the pool
    :param mirror: is told each drone's state, even while the file is locked
    """

    def __init__(self, config, factory, pipeline, mirror, on_crash):
        self.config, self.factory, self._pipeline = config, factory, pipeline
        self._mirror, self._on_crash = mirror, on_crash
        #: the controller and the pool; none while it is down
        self.agents = self.pool = None
        self.drones, self.ordered, self.cancelled = {}, set(), set()
        self.locked_until = -1
        # To open a file for each statement would take most of a history's time.
        self._database = sqlite3.connect(
            ":memory:", detect_types=sqlite3.PARSE_DECLTYPES
        )

    def start(self):
        daemon.configure(self.config)
        self.pool = self.factory()
        self.agents = self._pipeline(self.pool)

    async def kill(self):
        await asyncio.sleep(0)  # for services that have just been made
        self.agents, self.drones = None, {}
        await cancel_other_tasks()

    def stored_states(self):
        self._database.row_factory = None
        return dict(self._database.execute(STATES))

    def _adopt(self, unit):
        async def run(service):
            if is_drone := isinstance(service, Drone):
                self.drones[uuid := service.resource_attributes.drone_uuid] = service
                self.ordered.add(uuid)
            try:
                await service.run()
            except Exception as error:
                self._on_crash(error)
            else:
                if is_drone:
                    # COBalD counts its supply until the garbage collector comes by.
                    self.drones.pop(uuid)._supply = 0

        asyncio.create_task(run(unit.service()))  # noqa: RUF006

    @contextmanager
    def patched(self):
        serials, ranks = itertools.count(), itertools.count()
        ids = SimpleNamespace(uuid4=lambda: SimpleNamespace(hex=f"{next(serials):x}"))

        async def notify_plugins(drone, notify=Drone.notify_plugins):
            await notify(drone)
            await self._mirror.notify(drone.state, drone.resource_attributes)

        def set_demand(drone, value):
            drone._demand = value
            if str(drone.state) != "DownState":
                self.cancelled.add(drone.resource_attributes.drone_uuid)

        def connect(_):
            if now() < self.locked_until:
                raise sqlite3.OperationalError("database is locked")
            self._database.row_factory = None  # as in a new connection
            self._database.execute("PRAGMA foreign_keys = OFF")
            return self._database

        def rank(drone):
            """In place of its address, so that a seed always plays the same"""
            return vars(drone).setdefault("rank", next(ranks))

        with closing(self._database), ExitStack() as stack:
            for patcher in (
                patch("trio.sleep", asyncio.sleep),
                patch("tardis.resources.drone.uuid", ids),
                patch.object(
                    ServiceUnit, "__active_units__", SimpleNamespace(add=self._adopt)
                ),
                patch.object(Drone, "notify_plugins", notify_plugins),
                patch.object(Drone, "demand", Drone.demand.setter(set_demand)),
                patch.object(Drone, "__hash__", rank),
                patch.object(SqliteRegistry, "connect", connect),
                patch.object(lock, "hold"),
            ):
                stack.enter_context(patcher)
            yield self

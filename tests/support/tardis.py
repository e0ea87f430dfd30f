"""TARDIS's own drones, agents and registry in this process, without COBalD's waits"""

import asyncio
from collections import Counter, defaultdict

from aioprometheus import REGISTRY
from tardis.configuration.configuration import Configuration
from tardis.resources.drone import Drone
from tardis.resources.poolfactory import get_drones_to_restore, load_plugins
from tardis.utilities.executors.sshexecutor import SSHExecutor

from tardis_resilient.testing import daemon
from tardis_resilient.testing.daemon import MACHINE_TYPE, OURS, SITE, STOCK
from tardis_resilient.testing.processes import wait_until

from .loop import LoopThread


def metric(name, **labels):
    """The sum over the series that have these labels; there has to be one"""
    series = REGISTRY.get(f"tardis_resilient_{name}").get_all()
    values = [value for found, value in series if labels.items() <= found.items()]
    if not values:
        raise LookupError(f"{name} has no {labels}, only {[s for s, _ in series]}")
    return sum(values)


class _Barrier:
    """Stands in for ``asyncio.Barrier``, which Python 3.10 lacks"""

    def __init__(self, parties):
        self._missing, self._complete = parties, asyncio.Event()

    async def wait(self):
        self._missing -= 1
        if not self._missing:
            self._complete.set()
        await self._complete.wait()


class _Drone(Drone):
    async def set_state(self, state):
        is_new = self.state is None
        await super().set_state(state)
        self.on_step(str(state).removesuffix("State"))
        if is_new:
            await self.registered.wait()


class Tardis:
    """Change ``config``, then ``start``. An exception from a drone fails the test."""

    def __init__(self, config):
        self.config = config
        self.site, self.overlay = config[SITE], config["BatchSystem"]
        #: by drone: the states that it went through, and how many steps it took
        self.trails, self.steps = defaultdict(list), Counter()
        self.drones, self.crashes = {}, []
        self.thread = None

    def start(self):
        self.thread = LoopThread()
        self.call, self.gather = self.thread.call, self.thread.gather
        self.call(self._start())
        return self

    async def _start(self):
        daemon.configure(self.config)
        self.batch = daemon.batch_system_agent()
        self._plugins = load_plugins()
        self.agents = {}
        for site in Configuration().Sites:
            for name in self.config[site.name]["MachineTypes"]:
                self.agents[site.name, name] = daemon.site_agent(site.name, name)
                for drone in get_drones_to_restore(self._plugins, site, name):
                    self._run(site.name, name, **drone)
        self.agent = self.agents[SITE, MACHINE_TYPE]

    def kill(self):
        if self.thread is not None:
            self.thread.close()
            self.thread, self.drones = None, {}
            for section in (self.site, self.overlay):  # links end with their daemon
                if isinstance(executor := section.get("executor"), SSHExecutor):
                    executor._connection_state = executor._lock = None
        assert not self.crashes

    def restart(self):
        self.kill()
        self.start()

    def _run(self, site, machine_type, registered=None, **restored):
        agents = self.agents[site, machine_type], self.batch
        drone = _Drone(*agents, list(self._plugins.values()), **restored)
        uuid = drone.resource_attributes.drone_uuid

        def on_step(state):
            self.steps[uuid] += 1
            if self.trails[uuid][-1:] != [state]:
                self.trails[uuid].append(state)

        async def run():
            try:
                await drone.run()
            except Exception as error:
                self.crashes.append(error)

        drone.on_step, drone.registered = on_step, registered
        drone.task = asyncio.create_task(run())
        self.drones[uuid] = drone
        return uuid

    def order(self, count, site=SITE, machine_type=MACHINE_TYPE):
        """Start new drones, and return their uuids.

        Each drone waits until the registry has all of them. A slow registry could
        otherwise split them into several submits.
        """

        async def order():
            registered = _Barrier(count)
            return [self._run(site, machine_type, registered) for _ in range(count)]

        return self.call(order())

    def launch(self, count, state="Available", **where):
        """Order drones, and wait until they are in this state"""
        drones = self.order(count, **where)
        self.reach(state, *drones)
        return drones

    def submit_options(self, **options):
        self.site["MachineTypeConfiguration"][MACHINE_TYPE]["SubmitOptions"] = options

    def use_adapters(self, site, overlay=None):
        """Start anew with these adapters, on the same registry"""
        self.kill()
        self.config["Sites"][0]["adapter"] = site
        if self.overlay["adapter"] in (OURS, STOCK):
            self.overlay["adapter"] = overlay or site
        # On HTCondor 25.14, stock cannot submit more at once.
        self.site["bulk_size"] = 1 if site == STOCK else 100
        return self.start()

    def logged(self, caplog, text):
        """Wait for a line of the log with this text, and give the first"""
        return self.until(
            lambda: next((m for m in caplog.messages if text in m), None), text
        )

    def cancel(self, *drones):
        for uuid in drones:
            self.drones[uuid].demand = 0

    def state(self, uuid):
        return "".join(self.trails[uuid][-1:])

    def job_id(self, uuid):
        return self.drones[uuid].resource_attributes.remote_resource_uuid

    def until(self, condition, what):
        def check():
            assert not self.crashes
            return condition()

        try:
            return wait_until(check, what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; drones: {dict(self.trails)}") from None

    def reach(self, state, *drones):
        self.until(lambda: all(self.state(d) == state for d in drones), state)

    def stay(self, state, *drones, steps=3):
        """The drones are in this state, and in no other, for some more steps"""
        trails = {uuid: list(self.trails[uuid]) for uuid in drones}
        goals = {uuid: self.steps[uuid] + steps for uuid in drones}

        def done():
            for uuid in drones:
                assert self.trails[uuid] == trails[uuid]
                assert self.state(uuid) == state
            return all(self.steps[uuid] >= goal for uuid, goal in goals.items())

        self.until(done, f"{steps} more steps")

    def status(self, drone):
        """What the site adapter says of these attributes, which it updates"""
        drone.update(self.call(self.agent.resource_status(drone)))
        return drone.resource_status.name

    def deploy(self, uuid):
        """A drone without TARDIS's state machine, for direct calls"""
        drone = daemon.attributes(uuid)
        drone.update(self.call(self.agent.deploy_resource(drone)))
        return drone

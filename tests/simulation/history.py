"""One seeded history: TARDIS's own drones and both adapters, under random faults.

All windows have their defaults. A drone is *excused* once something happens to it
that may end it; all other faults stay within the windows.
"""

import asyncio
import logging
import random
import tempfile
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from tardis.resources import dronestates
from tardis.resources.drone import Drone

from tardis_resilient import condor, registry
from tardis_resilient.condor.interface import (
    COMPLETED,
    REMOVED,
    RUNNING,
)
from tardis_resilient.failures import Failure
from tardis_resilient.pacing import now
from tardis_resilient.site import verdicts
from tardis_resilient.testing import daemon
from tardis_resilient.testing.drones import SLEEPER
from tests.support.clock import run_virtually
from tests.support.model import EPOCH

from .faults import Faults
from .world import World, drone_of

TICK = 20
#: Seconds after the last fault by which all has to be in order: a dead startd's ad
#: stays for 30m; then a warm-up or mass absence, grace.absence, grace.removal, and
#: TARDIS's steps.
BOUND = 1800 + 3600 + 900 + 3600 + 900


class Violation(AssertionError):
    def __init__(self, check, detail):
        super().__init__(f"{check}: {detail}")
        self.check = check


class Registry:
    """TARDIS's registry plugin in memory, with its constraint on job ids"""

    def __init__(self, history):
        self.entries, self._history = {}, history
        self.unreadable_until = -1

    async def notify(self, state, drone):
        uuid, job_id = drone.drone_uuid, drone.remote_resource_uuid
        if str(state) == "DownState":
            self._history.check_down(self.entries.pop(uuid))
            return
        if job_id and any(
            entry.job_id == job_id
            for entry in self.entries.values()
            if entry.uuid != uuid
        ):
            raise RuntimeError(f"UNIQUE constraint failed for {job_id}")
        self.entries[uuid] = registry.Entry(
            *(uuid, daemon.SITE, daemon.MACHINE_TYPE, str(state), job_id),
            *(drone.created, drone.updated),
        )

    def read(self, path, traceless):
        if now() < self.unreadable_until:
            raise Failure("database is locked")
        return list(self.entries.values())


class History(logging.Handler):
    def __init__(self, seed, jdl):
        super().__init__(logging.ERROR)
        self.random = random.Random(seed)
        random.seed(seed)  # the adapters' jitter
        self.config = daemon.tardis_config(jdl, "model", heartbeat=60)
        self.config["Plugins"] = {"SqliteRegistry": {"db_file": "model"}}
        # A job that commits after TARDIS has given up and restarted is an orphan.
        self.restarts = self.random.random() < 0.6
        self.config[daemon.SITE]["orphans"] = "remove" if self.restarts else "report"
        self.registry = Registry(self)
        self.wanted = self.random.randint(1, 6)
        self.drones, self.serial = {}, 0
        self.excused, self.doomed, self.cancelled = set(), set(), set()
        self.trace, self.violations = [], []

    def violate(self, check, detail):
        self.violations.append(Violation(check, f"{detail}, at {now():.0f} s"))

    def emit(self, record):
        if record.exc_info:
            self.violate("exception", repr(record.exc_info[1]))

    def live_jobs(self, drone):
        jobs = self.world.schedd.jobs.values()
        return [
            j
            for j in jobs
            if drone_of(j) == drone and j.status not in (REMOVED, COMPLETED)
        ]

    def check_action(self, job, action):
        drone = drone_of(job)
        if drone is None:
            self.violate("stranger", f"{action.value} of job {job.id}")
        elif drone in self.registry.entries and self.live_jobs(drone) == [job]:
            startd = self.world.startds.get(job)
            at_work = job.status == RUNNING and startd and startd.busy
            # A stated limit: one twin's ad can say Drained while the other works.
            at_work = at_work and drone not in self.world.twins
            if drone not in self.excused and (at_work or drone not in self.cancelled):
                self.violate("healthy drone stopped", f"{action.value} of {drone}")

    def check_down(self, entry):
        healthy = entry.uuid not in self.excused and self.live_jobs(entry.uuid)
        if healthy and entry.state != "RequestState":
            self.violate("healthy drone stopped", f"{entry.uuid} went Down")

    def disorder(self):
        entries = self.registry.entries
        if dead := (self.doomed | self.cancelled) & entries.keys():
            return "dead drone stays", [entries[uuid] for uuid in dead]
        jobs = sorted(filter(None, map(drone_of, self.world.schedd.jobs.values())))
        if jobs != sorted(entries):
            return "not one to one", f"jobs of {jobs} for the drones {sorted(entries)}"
        if states := {entry.state for entry in entries.values()} - {"AvailableState"}:
            return "drone never gets to work", states
        return None

    def spawn(self, uuid, **restored):
        drone = Drone(*self.agents, [self.registry], drone_uuid=uuid, **restored)
        if uuid in self.cancelled:
            drone.demand = 0

        async def run():
            try:
                await drone.run()
            except Exception as error:
                self.violate("exception", repr(error))
            del self.drones[uuid]

        self.drones[uuid] = drone
        asyncio.create_task(run())  # noqa: RUF006

    def start_tardis(self):
        daemon.configure(self.config)
        self.agents = daemon.site_agent(), daemon.batch_system_agent()
        for entry in list(self.registry.entries.values()):
            self.spawn(
                entry.uuid,
                remote_resource_uuid=entry.job_id,
                state=getattr(dronestates, entry.state)(),
                created=entry.created,
                updated=entry.updated,
            )

    async def kill_tardis(self):
        self.agents, self.drones = None, {}
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def new_uuid(self):
        self.serial += 1
        return f"site-{self.serial}"

    async def inherit_from_stock(self):
        """Drones that run since yesterday, with jobs that have no tags"""
        named = self.random.random() < 0.5
        for _ in range(self.random.choice([0, self.wanted])):
            uuid, schedd = self.new_uuid(), self.world.schedd
            (job_id,) = schedd.add([{"named": uuid if named else None}])
            job = schedd.jobs[job_id]
            job.notes["drone"] = uuid
            job.queued -= 86400
            self.world.start(job)
            self.world.startds[job].busy = True
            for collector in self.world.collectors:
                collector.hear(uuid)
            self.registry.entries[uuid] = registry.Entry(
                *(uuid, daemon.SITE, daemon.MACHINE_TYPE, "AvailableState", job_id),
                *(datetime.fromtimestamp(EPOCH - age) for age in (86402, 86000)),
            )

    async def advance(self, seconds):
        end = now() + seconds
        while now() < end:
            self.faults.tick()
            self.world.tick()
            if self.agents is None and now() >= self.faults.tardis_down_until:
                self.start_tardis()
            if self.agents is not None and self.random.random() < 0.5:
                for _ in range(self.wanted - len(self.drones.keys() - self.cancelled)):
                    self.spawn(self.new_uuid())
            await asyncio.sleep(min(TICK, end - now()) + 1e-3)
            if self.violations:
                raise self.violations[0]

    async def play(self):
        self.world = World(self.random)
        self.world.schedd.on_action = self.check_action
        self.faults = Faults(self)
        await self.inherit_from_stock()
        self.start_tardis()
        for _ in range(self.random.randint(3, 14)):
            await self.advance(self.random.choice([0.5, 2, 30, 100, 300, 600, 1200]))
            self.trace.append(f"{now():.0f} s: {await self.faults.strike()}")
        await self.advance(self.faults.over_at() - now())
        deadline = now() + BOUND
        await self.advance(300)
        while disorder := self.disorder():
            if now() > deadline:
                raise Violation(*disorder)
            await self.advance(120)

    def run(self):
        wall_clock = SimpleNamespace(
            time=lambda: EPOCH + now(),
            now=lambda: datetime.fromtimestamp(EPOCH + now()),
        )
        log = logging.getLogger("cobald.runtime.tardis")
        with ExitStack() as stack:
            for patcher in (
                patch.object(condor, "connect_schedd", lambda *_: self.world.schedd),
                patch.object(
                    condor, "connect_collectors", lambda _: self.world.overlay
                ),
                patch.object(registry, "read", self.registry.read),
                patch.object(verdicts, "time", wall_clock),
                patch("tardis.resources.drone.datetime", wall_clock),
                patch.multiple(log, handlers=[self], propagate=False),
            ):
                stack.enter_context(patcher)
            run_virtually(self.play())


def violation_in(seed):
    """The violation in the history of this seed, with the faults before it"""
    with tempfile.TemporaryDirectory() as folder:
        (jdl := Path(folder, "drone.jdl")).write_text(SLEEPER)
        history = History(seed, jdl)
        try:
            history.run()
        except Violation as violation:
            return violation.check, "\n  ".join(
                [f"Seed {seed}: {violation}", *history.trace]
            )
    return None

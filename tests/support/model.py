"""A schedd and collectors in memory, behind the interface of ``condor/``.

``tests/pools/test_contract.py`` holds them to the behaviour of real ones.
"""

import asyncio
import re
from dataclasses import dataclass, field

from tardis_resilient.condor.interface import (
    COMPLETED,
    DRONE,
    HELD,
    IDLE,
    REMOVED,
    RUNNING,
    SUSPENDED,
    WAITING,
    Action,
    Job,
    Slot,
    Start,
    Story,
    Survey,
    Tail,
    cluster_of,
)
from tardis_resilient.failures import Failure, OverQuota, Refused, Timeout
from tardis_resilient.pacing import now

EPOCH = 1_800_000_000


class Daemon:
    """Something that can be down or frozen, and has a clock of its own"""

    def __init__(self, skew=0, timeout=120):
        self.skew, self.timeout = skew, timeout
        self.latency = 0.05
        self.down_until = self.frozen_until = -1
        self.calls = []

    def clock(self):
        return int(EPOCH + self.skew + now())

    @property
    def reachable(self):
        return now() >= max(self.down_until, self.frozen_until)

    async def reach(self, call):
        self.calls.append(call)
        await asyncio.sleep(self.latency)
        if (frozen := self.frozen_until - now()) > 0:
            await asyncio.sleep(min(frozen, self.timeout))
            if frozen > self.timeout:
                raise Timeout(f"{call} gave no answer")
        if now() < self.down_until:
            raise (Refused if call == "submit" else Failure)("failed to connect")


@dataclass(eq=False)
class ModelJob:
    id: str
    queued: int
    changed: int
    uuid: str | None = None
    site: str | None = None
    named: str | None = None
    status: int = IDLE
    hold_code: int | None = None
    exit_code: int | None = None
    started: int | None = None
    #: statuses in which it stays in the queue, as with leave_in_queue
    lingers: tuple = ()
    #: for those who watch the model
    notes: dict = field(default_factory=dict)

    def ad(self, clock, names):
        return Job(
            *(self.id, self.status, self.uuid, self.site, self.queued, self.changed),
            *(clock, self.hold_code, self.named if names and not self.uuid else None),
        )


class ModelSchedd(Daemon):
    label = "model"

    def __init__(self, **options):
        super().__init__(**options)
        self.jobs, self.history, self.next_cluster = {}, [], 1
        self.limit = None
        self.forbidden = False
        self.can_suspend = True
        self.history_works = True
        self.blind_until = -1
        self.lingers = ()
        self.stderr = b""
        #: how many of the next actions lose their reply, or arrive twice
        self.lose, self.repeat = 0, 0
        #: submits whose client has given up, and which commit after the freeze
        self.pending = []
        self.on_action = lambda job, action: None

    def add(self, tags):
        """One cluster, with a job for each set of attributes"""
        cluster, self.next_cluster = self.next_cluster, self.next_cluster + 1
        clock = self.clock()
        jobs = [
            ModelJob(f"{cluster}.{proc}", clock, clock, lingers=self.lingers, **tag)
            for proc, tag in enumerate(tags)
        ]
        self.jobs.update({job.id: job for job in jobs})
        return [job.id for job in jobs]

    def move(self, job, status, hold_code=None, exit_code=None):
        job.status, job.changed = status, self.clock()
        job.hold_code = hold_code or (1 if status == HELD else None)
        if status == RUNNING:
            job.started = job.changed
        if status == COMPLETED:
            job.exit_code = exit_code or 0
        if status in (REMOVED, COMPLETED) and status not in job.lingers:
            self._drop(job)

    def _drop(self, job):
        self.history.append(self.jobs.pop(job.id))
        del self.history[:-1000]

    def lose_queue(self):
        self.jobs, self.history, self.next_cluster = {}, [], 1

    def commit_pending(self):
        while self.pending and self.reachable:
            self.add(self.pending.pop())

    async def _deliver(self, effect):
        if self.repeat:
            self.repeat -= 1
            effect()
        result = effect()
        await asyncio.sleep(self.latency)
        if self.lose:
            self.lose -= 1
            raise Failure("connection lost")
        return result

    async def queue(self, scope):
        await self.reach("queue")
        clock = self.clock()
        jobs = [
            job.ad(clock, scope.names)
            for job in self.jobs.values()
            if job.site in scope.sites
            or (
                job.site is None
                and any(a <= cluster_of(job.id) <= b for a, b in scope.untagged)
            )
        ]
        blind = now() < self.blind_until
        await asyncio.sleep(self.latency)
        return [] if blind else jobs

    async def submit(self, description, site, drones, options):
        tags = [{"uuid": drone, "site": site} for drone in drones]
        if re.search(r"(?im)^\s*queue\b", description) or DRONE in drones:
            raise Refused("bad description")

        def commit():
            if self.limit is not None and len(self.jobs) + len(tags) > self.limit:
                raise OverQuota("would exceed MAX_JOBS_PER_OWNER")
            return self.add(tags)

        try:
            await self.reach("submit")
        except Timeout:
            self.pending.append(tags)
            raise
        return await self._deliver(commit)

    def matches(self, job, wanted):
        if job.uuid or wanted.uuid:
            return job.uuid == wanted.uuid
        return job.queued == wanted.queued

    async def act(self, action, jobs):
        def effect():
            found = [
                job
                for wanted in jobs
                if (job := self.jobs.get(wanted.id)) and self.matches(job, wanted)
            ]
            for job in dict.fromkeys([] if self.forbidden else found):
                self._act(action, job)
            return [
                job.ad(self.clock(), False)
                for job in found
                if job.id in self.jobs and not action.done(job.status)
            ]

        await self.reach(action.value)
        return await self._deliver(effect)

    def _act(self, action, job):
        if action is Action.FORCE:
            if job.status == REMOVED:
                self._drop(job)
        elif action is Action.SUSPEND:
            if job.status == RUNNING and self.can_suspend:
                self.on_action(job, action)
                self.move(job, SUSPENDED)
        elif job.status != REMOVED and (
            action is Action.REMOVE or job.status in WAITING
        ):
            self.on_action(job, action)
            self.move(job, REMOVED)

    async def stories(self, keys, *, history, scan=10_000):
        await self.reach("history" if history else "details")
        if history and not self.history_works:
            raise Failure("no history file")
        jobs = self.history[::-1][:scan] if history else self.jobs.values()
        found = [
            Story(
                job.ad(0 if history else self.clock(), True),
                exit_code=job.exit_code,
                reason="via condor_hold" if job.status == HELD else None,
                started=job.started,
                stderr="drone.err",
            )
            for job in jobs
            if job.id in keys or job.uuid in keys or job.named in keys
        ]
        return found[: len(keys)] if history else found

    async def tail(self, path, size):
        await self.reach("tail")
        return Tail(self.stderr[-size:], len(self.stderr), self.clock())


class ModelCollector(Daemon):
    def __init__(self, age=0, signals=True, **options):
        super().__init__(**options)
        self.started, self.signals = now() - age, signals
        #: slot, and when it was last heard from, by drone
        self.ads = {}

    def restart(self, downtime=0):
        self.down_until = self.started = max(now() + downtime, self.down_until)
        self.ads.clear()

    def hear(self, drone, state="Unclaimed", activity="Idle", ratios=(0.75,)):
        if self.reachable:
            self.ads[drone] = Slot(f"slot1@{drone}", state, activity, ratios), now()

    async def survey(self):
        await self.reach("survey")
        start = Start(
            "collector's StatsLifetime",
            int(EPOCH + self.skew + self.started),
            max([heard for _, heard in self.ads.values()] + [now() - 300, self.started])
            - self.started,
        )
        slots = {drone: slot for drone, (slot, _) in self.ads.items()}
        return Survey(slots, [start] if self.signals else [])


class ModelCollectors:
    def __init__(self, *collectors):
        self.members = {f"cm{n}": collector for n, collector in enumerate(collectors)}
        self.on_drain = lambda drone: None

    async def addresses(self):
        return list(self.members)

    async def survey(self, address):
        return await self.members[address].survey()

    async def drain(self, address, slot):
        collector, drone = self.members[address], slot.partition("@")[2]
        await collector.reach("drain")
        if drone not in collector.ads:
            raise Failure(f"can't find address for startd {slot}")
        self.on_drain(drone)

"""A schedd and collectors in memory, behind the interface of ``condor/``.

``tests/pools/test_contract.py`` holds them to the behaviour of real ones.
"""

import asyncio
import re
from dataclasses import dataclass, field

from tardis_resilient.condor.interface import DRONE, NewJobs, Tail
from tardis_resilient.core.model.ads import (
    NOT_RUNNING,
    SPOOLING,
    Action,
    CollectorAnswer,
    Job,
    JobDetails,
    Slot,
    Start,
    cluster_of,
)
from tardis_resilient.core.model.scope import Scope
from tardis_resilient.core.payload.running_jobs import RunningJobs
from tardis_resilient.failures import Failure, OverQuota, Refused, Timeout
from tests.support.clock import now
from tests.support.statuses import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED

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
    schedd: "ModelSchedd" = field(repr=False)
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
    completed: int | None = None
    interruptions: int = 0
    #: as a grid job is whose proxy is gone
    held_after_removal: bool = False
    was_removed: bool = False
    remove_reason: str | None = None
    #: statuses in which it stays in the queue, as with leave_in_queue
    lingers: tuple = ()
    #: for those who watch the model
    notes: dict = field(default_factory=dict)

    def ad(self, clock, names):
        named = self.named if names and not self.uuid else None
        return Job(
            id=self.id,
            status=self.status,
            uuid=self.uuid,
            site=self.site,
            queued=self.queued,
            changed=self.changed,
            clock=clock,
            hold_code=self.hold_code,
            interruptions=self.interruptions,
            named=named,
        )

    def move(self, status, hold_code=None, exit_code=None):
        if status == REMOVED and self.held_after_removal:
            status, self.was_removed = HELD, True
        self.status, self.changed = status, self.schedd.clock()
        self.hold_code = hold_code or (1 if status == HELD else None)
        self.interruptions += status == COMPLETED or self.hold_code not in (
            None,
            SPOOLING,
        )
        if status == RUNNING:
            self.started = self.changed
        if status == COMPLETED:
            self.exit_code, self.completed = exit_code or 0, self.changed
        if status in (REMOVED, COMPLETED) and status not in self.lingers:
            self.schedd.drop(self)

    def requeue(self, exit_code):
        """It exits, and its policy keeps it for another try"""
        self.move(IDLE)
        self.exit_code, self.interruptions = exit_code, self.interruptions + 1

    def details(self, clock):
        ad = self.ad(clock, True)
        if self.completed:
            ad = ad._replace(status=COMPLETED, changed=self.completed)
        return JobDetails(
            ad,
            exit_code=self.exit_code,
            reason={HELD: "via condor_hold", REMOVED: self.remove_reason}.get(
                ad.status
            ),
            started=self.started,
            stderr="drone.err",
        )


class ModelSchedd(Daemon):
    label = "model"

    def __init__(self, **options):
        super().__init__(**options)
        self.jobs, self.history, self.next_cluster = {}, [], 1
        self.limit = None
        self.forbidden = False
        #: ``works``, ``does nothing`` or ``fails``
        self.suspend = "works"
        self.spools = False
        self.flaky_until, self._queries = -1, 0
        self.new_notes = {}
        self.history_works = True
        #: until then, answers are empty; or have only their first row
        self.blind_until = self.curt_until = -1
        self.lingers = ()
        self.stderr = b""
        #: how many of the next actions lose their reply, or arrive twice
        self.lose, self.repeat = 0, 0
        #: submits whose client has given up, and which commit after the freeze
        self.pending, self.withheld = [], []
        self.on_action = lambda job, action: None

    @property
    def dependable(self):
        return self.reachable and now() >= max(
            self.flaky_until, self.blind_until, self.curt_until
        )

    def add(self, tags):
        """One cluster, with a job for each set of attributes"""
        cluster, self.next_cluster = self.next_cluster, self.next_cluster + 1
        clock = self.clock()
        jobs = [
            ModelJob(
                self, f"{cluster}.{proc}", clock, clock, lingers=self.lingers, **tag
            )
            for proc, tag in enumerate(tags)
        ]
        self.jobs.update({job.id: job for job in jobs})
        for job in (job for job in jobs if job.site):
            job.notes |= self.new_notes
            if self.spools:
                job.move(HELD, SPOOLING)
        return [job.id for job in jobs]

    def drop(self, job):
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
        self._queries += 1
        if now() < self.flaky_until and self._queries % 2:
            raise Failure("failed to fetch ads")
        jobs = self._answer(scope)
        await asyncio.sleep(self.latency)
        return jobs

    async def tagged_jobs(self, site, near):
        if not self.reachable:
            raise Failure("failed to connect")
        return self._answer(Scope((site,)), near)

    def _answer(self, scope, ids=None):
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
        jobs = [job for job in jobs if ids is None or job.id in ids]
        jobs = jobs[:1] if now() < self.curt_until else jobs
        return [] if now() < self.blind_until else jobs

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
        return NewJobs(await self._deliver(commit))

    def matches(self, job, wanted):
        if job.uuid or wanted.uuid:
            return job.uuid == wanted.uuid
        return job.queued == wanted.queued

    async def act(self, action, jobs, reason=""):
        def effect():
            found = [
                job
                for wanted in jobs
                if (job := self.jobs.get(wanted.id)) and self.matches(job, wanted)
            ]
            for job in dict.fromkeys([] if self.forbidden else found):
                job.remove_reason = reason or job.remove_reason
                self._act(action, job)
            return [
                job.ad(self.clock(), False)
                for job in found
                if job.id in self.jobs and not action.done(job.status)
            ]

        await self.reach(action.value)
        if action is Action.SUSPEND and self.suspend == "fails":
            raise Failure("condor_suspend: restricted")
        return await self._deliver(effect)

    def _act(self, action, job):
        if action is Action.FORCE:
            if job.status == REMOVED or job.was_removed:
                self.drop(job)
        elif action is Action.SUSPEND:
            if job.status == RUNNING and self.suspend == "works":
                self.on_action(job, action)
                job.move(SUSPENDED)
        elif job.status != REMOVED and (
            action is Action.REMOVE or job.status in NOT_RUNNING
        ):
            self.on_action(job, action)
            job.move(REMOVED)

    async def details(self, keys, *, history, scan=10_000, each=1):
        await self.reach("history" if history else "details")
        if history and not self.history_works:
            raise Failure("no history file")
        jobs = self.history[::-1][:scan] if history else self.jobs.values()
        found = [
            job.details(0 if history else self.clock())
            for job in jobs
            if job.id in keys or job.uuid in keys or job.named in keys
        ]
        return found[: each * len(keys)] if history else found

    async def tail(self, path, size):
        await self.reach("tail")
        return Tail(self.stderr[-size:], len(self.stderr), self.clock())


class ModelOverlaySchedd(Daemon):
    """A schedd of the overlay"""

    def __init__(self, name, **options):
        super().__init__(**options)
        self.name = name
        #: the drone of each running job, by any key
        self.running = {}


class ModelCollector(Daemon):
    def __init__(self, age=0, signals=True, hears=True, **options):
        super().__init__(**options)
        self.started, self.signals, self.hears = now() - age, signals, hears
        #: slot, and when it was last heard from, by drone
        self.ads = {}
        self.schedds = set()
        #: until then, every fifth query fails
        self.flaky_until = -1

    def restart(self, downtime=0):
        self.down_until = self.started = max(now() + downtime, self.down_until)
        self.ads.clear()
        self.schedds.clear()

    def hear(self, drone, state="Unclaimed", activity="Idle", ratios=(0.75,), jobs=0):
        if self.reachable and self.hears:
            fields = (state, activity, ratios, False, jobs, self.clock())
            self.ads[drone] = Slot(f"slot1@{drone}@node", *fields), now()

    def hear_schedd(self, overlay_schedd):
        if self.reachable and self.hears:
            self.schedds.add(overlay_schedd.name)

    async def query(self):
        await self.reach("query")
        if now() < self.flaky_until and len(self.calls) % 5 == 0:
            raise Failure("communication error")
        start = Start(
            "collector's StatsLifetime",
            int(EPOCH + self.skew + self.started),
            max([heard for _, heard in self.ads.values()] + [now() - 300, self.started])
            - self.started,
        )
        slots = {drone: slot for drone, (slot, _) in self.ads.items()}
        schedds = {name: f"<{name}>" for name in sorted(self.schedds)}
        return CollectorAnswer(slots, [start] if self.signals else [], schedds)


class ModelCollectors:
    def __init__(self, *collectors):
        self.members = {f"cm{n}": collector for n, collector in enumerate(collectors)}
        self.overlay_schedds = {}

    def add_overlay_schedd(self, name):
        self.overlay_schedds[name] = overlay_schedd = ModelOverlaySchedd(name)
        for collector in self.members.values():
            collector.hear_schedd(overlay_schedd)
        return overlay_schedd

    async def addresses(self):
        return list(self.members)

    async def query(self, address, read_clock=True):
        return await self.members[address].query()

    async def payloads(self, schedd, address):
        await (overlay_schedd := self.overlay_schedds[schedd]).reach("payloads")
        payloads = RunningJobs()
        for drone in overlay_schedd.running.values():
            payloads.add(f"slot1_1@{drone}@node")
        return payloads

    async def interval(self, name):
        return 300

    async def on_drain(self, drone):
        """What the startd makes of it"""

    async def drain(self, address, slot):
        collector, drone = self.members[address], slot.split("@")[1]
        await collector.reach("drain")
        if drone not in collector.ads:
            raise Failure(f"can't find address for startd {slot}")
        await self.on_drain(drone)

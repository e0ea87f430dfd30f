"""A schedd and collectors in memory, behind the interface of ``condor/``.

``tests/pools/test_contract.py`` holds them to the behaviour of real ones.
"""

import asyncio
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tardis_resilient.condor.interface import DRONE, NewJobs, Tail
from tardis_resilient.core.model.ads import (
    NOT_RUNNING,
    SPOOLING,
    Action,
    CollectorAnswer,
    Job,
    JobDetails,
    JobStatus,
    Slot,
    Start,
    cluster_of,
)
from tardis_resilient.core.model.scope import Scope
from tardis_resilient.core.payload.running_jobs import RunningJobs
from tardis_resilient.core.startd.slots import combine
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
        #: Each is called with the daemon when an answer to a query is on its way.
        self.watchers = []

    def clock(self):
        return int(EPOCH + self.skew + now())

    @property
    def reachable(self):
        return now() >= max(self.down_until, self.frozen_until)

    async def reach(self, call):
        self.calls.append(call)
        await asyncio.sleep(self.latency)
        left = self.timeout
        while (frozen := self.frozen_until - now()) > 0:  # The freeze may be extended.
            await asyncio.sleep(min(frozen, left))
            if frozen > left:
                raise Timeout(f"{call} gave no answer")
            left -= frozen
        if now() < self.down_until:
            raise (Refused if call == "submit" else Failure)("failed to connect")

    def answers(self, answer):
        for watcher in list(self.watchers):
            watcher(self)
        return answer


@dataclass(eq=False)
class ModelJob:
    schedd: "ModelSchedd" = field(repr=False)
    id: str
    queued: int
    changed: int
    uuid: str | None = None
    site: str | None = None
    named: str | None = None
    machine_type: str | None = None
    status: int = IDLE
    #: the worker node of its present or last run
    host: str | None = None
    #: the worker node of the run before that
    earlier_host: str | None = None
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

    @property
    def known_status(self):
        return self.status if self.status <= SUSPENDED else JobStatus.UNKNOWN

    def ad(self, clock, names):
        named = self.named if names and not self.uuid else None
        return Job(
            id=self.id,
            status=self.known_status,
            uuid=self.uuid,
            site=self.site,
            queued=self.queued,
            changed=self.changed,
            clock=clock,
            hold_code=self.hold_code,
            interruptions=self.interruptions,
            named=named,
            machine_type=self.machine_type,
            host=self.host if self.status in (RUNNING, SUSPENDED) else None,
        )

    def move(self, status, hold_code=None, exit_code=None):
        if status == REMOVED and self.held_after_removal:
            status, self.was_removed = HELD, True
        if (self.status, status) == (SUSPENDED, RUNNING):  # The same run goes on.
            self.status, self.changed = status, self.started
            return
        self.status, self.changed = status, self.schedd.clock()
        self.hold_code = hold_code or (1 if status == HELD else None)
        self.interruptions += status == COMPLETED or self.hold_code not in (
            None,
            SPOOLING,
        )
        if status == RUNNING:
            self.started, self.earlier_host = self.changed, self.host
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
            last_host=self.earlier_host if ad.host else self.host,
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
        #: the site that a transform puts into the tag of each new job, or None
        self.retags = None
        self.on_action = lambda job, action, sent: None
        self.on_submit = lambda site: None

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
            if self.retags:
                job.notes["site"], job.site = job.site, self.retags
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
        jobs = self.answers(self._answer(scope))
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

    async def submit(self, description, site, machine_type, drones, options):
        tags = [
            {"uuid": drone, "site": site, "machine_type": machine_type}
            for drone in drones
        ]
        if re.search(r"(?im)^\s*queue\b", description) or DRONE in drones:
            raise Refused("bad description")

        def commit():
            if self.limit is not None and len(self.jobs) + len(tags) > self.limit:
                raise OverQuota("would exceed MAX_JOBS_PER_OWNER")
            return self.add(tags)

        self.on_submit(site)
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
                self._act(action, job, sent)
            return [
                job.ad(self.clock(), False)
                for job in found
                if job.id in self.jobs and not action.done(job.status)
            ]

        sent = now()
        await self.reach(action.value)
        if action is Action.SUSPEND and self.suspend == "fails":
            raise Failure("condor_suspend: restricted")
        return await self._deliver(effect)

    def _act(self, action, job, sent):
        if action is Action.FORCE:
            if job.status == REMOVED or job.was_removed:
                self.drop(job)
        elif action is Action.SUSPEND:
            if job.status == RUNNING and self.suspend == "works":
                self.on_action(job, action, sent)
                job.move(SUSPENDED)
        elif job.status != REMOVED and (
            action is Action.REMOVE or job.known_status in NOT_RUNNING
        ):
            self.on_action(job, action, sent)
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


class RunningJob(NamedTuple):
    """``RemoteHost``, ``StartdIpAddr`` and ``JobLeaseDuration``"""

    host: str
    address: str = ""
    lease: int = 2400


class Ad(NamedTuple):
    slot: Slot
    #: when the collector got the ad, in true time
    heard: float


class ModelOverlaySchedd(Daemon):
    """A schedd of the overlay"""

    def __init__(self, name, **options):
        super().__init__(**options)
        self.name = name
        #: a ``RunningJob`` for each job, or only the uuid of its drone; by any key
        self.running = {}


class ModelCollector(Daemon):
    def __init__(self, age=0, signals=True, hears=True, **options):
        super().__init__(**options)
        self.started, self.signals, self.hears = now() - age, signals, hears
        #: each ``Ad``, by drone and then by the slot's name
        self.ads = {}
        self.schedds = set()
        #: until then, every fifth query fails
        self.flaky_until = -1

    def restart(self, downtime=0):
        self.down_until = self.started = max(now() + downtime, self.down_until)
        self.ads.clear()
        self.schedds.clear()

    def hear(
        self,
        drone,
        state="Unclaimed",
        activity="Idle",
        ratios=(0.75,),
        jobs=0,
        *,
        name=None,
        address="",
        age=None,
    ):
        """Take in the ad of one slot. ``age`` is how long its startd has run."""
        if self.reachable and self.hears:
            name, clock = name or f"slot1@{drone}@node", self.clock()
            slot = Slot(
                name,
                state,
                activity,
                ratios,
                payloads=jobs,
                stamp=clock,
                address=address,
                host=name.rpartition("@")[2],
                started=0 if age is None else clock - int(age),
            )
            self.ads.setdefault(drone, {})[name] = Ad(slot, now())

    def forget(self, drone, startd_name):
        self._drop(drone, lambda ad: ad.slot.name.endswith(f"@{startd_name}"))

    def expire_ads(self, lifetime):
        """A real collector would keep an ad longer if its clock has stepped back"""
        stamp, heard = self.clock() - lifetime, now() - lifetime
        for drone in list(self.ads):
            self._drop(drone, lambda ad: ad.slot.stamp < stamp or ad.heard < heard)

    def _drop(self, drone, goes):
        ads = self.ads.get(drone, {})
        for name in [name for name, ad in ads.items() if goes(ad)]:
            del ads[name]
        if not ads:
            self.ads.pop(drone, None)

    def hear_schedd(self, overlay_schedd):
        if self.reachable and self.hears:
            self.schedds.add(overlay_schedd.name)

    async def query(self):
        await self.reach("query")
        if now() < self.flaky_until and len(self.calls) % 5 == 0:
            raise Failure("communication error")
        slots, heard = {}, max(now() - 300, self.started)
        for drone, ads in self.ads.items():
            listed = [ad.slot for ad in ads.values()]
            slots[drone] = combine(listed) if len(listed) > 1 else listed[0]
            heard = max(heard, *[ad.heard for ad in ads.values()])
        start = Start(
            "collector's StatsLifetime",
            int(EPOCH + self.skew + self.started),
            heard - self.started,
        )
        schedds = {name: f"<{name}>" for name in sorted(self.schedds)}
        starts = [start] if self.signals else []
        return self.answers(CollectorAnswer(slots, starts, schedds))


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
        for job in overlay_schedd.running.values():
            if not isinstance(job, RunningJob):
                job = RunningJob(f"slot1_1@{job}@node")
            payloads.add(job.host, job.address, job.lease)
        return overlay_schedd.answers(payloads)

    async def interval(self, name):
        return 300

    async def on_drain(self, drone):
        """What the startd makes of it"""

    async def drain_startd(self, drone, slot):
        await self.on_drain(drone)

    async def drain(self, address, slot):
        await (collector := self.members[address]).reach("drain")
        drone = next((d for d, ads in collector.ads.items() if slot in ads), None)
        if drone is None:
            raise Failure(f"can't find address for startd {slot}")
        await self.drain_startd(drone, slot)

"""Startds and payloads on top of the model: what a drone's job does once it runs"""

import asyncio
import itertools
from dataclasses import asdict, dataclass

from tardis_resilient.core.model.ads import SPOOLING
from tardis_resilient.failures import Failure
from tests.support.clock import now
from tests.support.model import (
    ModelCollector,
    ModelCollectors,
    ModelJob,
    ModelOverlaySchedd,
    ModelSchedd,
    RunningJob,
)
from tests.support.statuses import (
    BLOCKED,
    COMPLETED,
    HELD,
    IDLE,
    PREPARING,
    REMOVED,
    RUNNING,
    SUSPENDED,
)

#: HTCondor's defaults, in seconds. ``LEASE`` is ``JobLeaseDuration``.
UPDATE_INTERVAL, AD_LIFETIME, LEASE, CLAIM_WORKLIFE = 300, 900, 2400, 1200
LONGEST_PAYLOAD = 7200


@dataclass(eq=False)
class Payload:
    """A user's job. It needs its schedd to finish, and waits for it for its lease."""

    startd: "Startd"
    overlay_schedd: ModelOverlaySchedd
    #: the number of the startd's slot in which it runs
    slot: int
    lease: int
    began: float
    ends: float
    #: when its schedd claimed the slot
    claimed: float
    #: when its schedd and its startd last renewed the lease
    renewed: float


@dataclass(eq=False)
class Startd:
    job: ModelJob
    drone: str
    #: what follows ``slot1@`` in its slots' names
    name: str
    address: str
    started: float
    next_update: float
    payload: Payload | None = None
    #: the last payload, if its schedd is about to run another on the same claim
    predecessor: Payload | None = None
    idle_until: float = -1
    draining: bool = False
    dead: bool = False
    silent_until: float = -1
    owner_until: float = -1
    ratio: object = 0.75
    #: collectors that refuse its next update, as after their restart
    refused: frozenset = frozenset()

    @property
    def runs(self):
        return not self.dead and self.job.status != SUSPENDED

    def slot_name(self, number=1):
        return f"slot{number}@{self.name}"

    def ad_at(self, collector, slot=1):
        return collector.ads.get(self.drone, {}).get(self.slot_name(slot))


def drone_of(job):
    return job.notes.get("drone") or job.uuid


class World:
    """A job with the note ``pilot`` runs that function in place of a startd"""

    def __init__(self, layout, random):
        self.random, self._layout = random, layout
        self.schedds = []
        for number, given in enumerate(layout.schedds):
            self.schedds.append(schedd := ModelSchedd())
            vars(schedd).update(asdict(given), label=f"s{number}")
        self.collectors = [ModelCollector(**asdict(c)) for c in layout.collectors]
        self.overlay = ModelCollectors(*self.collectors)
        self.overlay.drain_startd = self._drain
        self.overlay_schedds = [
            self.overlay.add_overlay_schedd(f"w{number}")
            for number in range(layout.overlay_schedds)
        ]
        self.overlay_schedd_updates = dict.fromkeys(self.overlay_schedds, 0)
        #: by job: its startd; and the second startd of the few jobs that have two
        self.startds, self.second_startds = {}, {}
        #: the drones of which a startd has ever been drained
        self.drained = set()
        #: the chance of an idle job to start in one tick
        self.free_slots = 0.15
        #: whether idle startds get payloads by themselves
        self.has_users = True
        #: what a startd advertises as its one ratio
        self.ratio_of = lambda startd: startd.ratio
        self._hosts, self._swept = itertools.count(1), 0

    def connect(self, access, address):
        return self.schedds[int(address.name[1:])]

    def jobs(self):
        return [job for schedd in self.schedds for job in schedd.jobs.values()]

    def live_jobs(self, drone):
        jobs = (job for job in self.jobs() if drone_of(job) == drone)
        return [job for job in jobs if job.status not in (REMOVED, COMPLETED)]

    def pending(self, drone):
        """Whether a submit for it may still commit"""
        submits = (tags for s in self.schedds for tags in (*s.pending, *s.withheld))
        return any(tag["uuid"] == drone for tags in submits for tag in tags)

    def all_startds(self):
        return [*self.startds.values(), *self.second_startds.values()]

    def startds_of(self, job):
        return [
            each[job] for each in (self.startds, self.second_startds) if job in each
        ]

    def start(self, job, lag=0):
        """With a ``lag``, it shows as idle for that long, as a grid job does"""
        self._end_run(job)
        if lag:
            job.notes["shows_idle_until"] = now() + lag
        else:
            job.move(RUNNING)
        if pilot := job.notes.get("pilot"):
            pilot(job)
        elif drone_of(job):
            self.startds[job] = startd = self.new_startd(job)
            job.host = startd.name.rpartition("@")[2]

    def new_startd(self, job):
        drone, host = drone_of(job), next(self._hosts)
        return Startd(
            job,
            drone,
            name=f"{drone if self._layout.slots_name_drone else 'glidein'}@node{host}",
            address=f"<node{host}:9618>",
            started=now(),
            next_update=now() + self.random.uniform(0, 90),
        )

    def employ(self, startd, seconds=None, lease=LEASE, overlay_schedd=None):
        """Start a payload on it, in place of any other"""
        self._end_payload(startd.payload)
        last, startd.predecessor = startd.predecessor, None
        if last and not overlay_schedd:
            overlay_schedd = last.overlay_schedd
        up = [each for each in self.overlay_schedds if each.reachable]
        seconds = seconds or self.random.choice([100, 600, 1200, LONGEST_PAYLOAD])
        startd.payload = payload = Payload(
            startd,
            overlay_schedd or self.random.choice(up or self.overlay_schedds),
            slot=last.slot if last else self.random.randint(1, self._layout.slots),
            lease=lease,
            began=now(),
            ends=now() + seconds,
            claimed=last.claimed if last else now(),
            renewed=now(),
        )
        host = f"slot{payload.slot}_1@{startd.name}"
        payload.overlay_schedd.running[payload] = RunningJob(
            host, startd.address, lease
        )
        startd.next_update = now()

    def _end_payload(self, payload):
        if payload is not None:
            del payload.overlay_schedd.running[payload]
            if payload.startd.payload is payload:
                payload.startd.payload, payload.startd.next_update = None, now()

    def kill(self, startd):
        """Its ads stay until they expire, and its payload's job for its lease"""
        startd.dead, startd.payload = True, None

    def shut_down(self, startd):
        """A startd that exits frees its payload, and withdraws its ads"""
        if not startd.dead:
            self._end_payload(startd.payload)
            for collector in self.collectors:
                if collector.reachable:
                    collector.forget(startd.drone, startd.name)
        startd.dead = True

    def _end_run(self, job):
        for startds in self.startds, self.second_startds:
            if job in startds:
                self.shut_down(startds.pop(job))

    async def _drain(self, drone, slot):
        name = slot.partition("@")[2]
        startd = next((s for s in self.all_startds() if s.name == name), None)
        if startd is None or not startd.runs:
            await asyncio.sleep(20)
            raise Failure("failed to send DRAIN_JOBS")
        if not startd.draining:
            startd.draining, startd.next_update = True, now()
            self.drained.add(drone)

    def tick(self):
        for schedd in self.schedds:
            schedd.commit_pending()
            for job in [job for job in schedd.jobs.values() if job.status != RUNNING]:
                self._schedule(job)
        for job in list(self.startds):
            lags = job.status == IDLE and "shows_idle_until" in job.notes
            queued = job.schedd.jobs.get(job.id) is job
            if not queued or not (job.status in (RUNNING, SUSPENDED) or lags):
                job.notes.pop("shows_idle_until", None)
                self._end_run(job)
        at = now()
        for startd in self.all_startds():
            if startd.runs:
                if not startd.payload:
                    self._match(startd)
                if at >= startd.next_update and at >= startd.silent_until:
                    self.advertise(startd)
        for overlay_schedd in self.overlay_schedds:
            self._run_overlay_schedd(overlay_schedd, at)
        if at >= self._swept + AD_LIFETIME:
            self._swept = at
            for collector in self.collectors:
                collector.expire_ads(AD_LIFETIME)

    def _schedule(self, job):
        if job.status == IDLE and "shows_idle_until" in job.notes:
            if now() >= job.notes["shows_idle_until"]:
                del job.notes["shows_idle_until"]
                job.move(RUNNING)
        elif job.status == IDLE:
            if job.schedd.reachable and self.random.random() < self.free_slots:
                self.start(job)
        elif job.status in (HELD, BLOCKED, PREPARING) and "release" in job.notes:
            if now() >= job.notes["release"]:
                del job.notes["release"]
                job.move(IDLE)
        elif job.hold_code == SPOOLING:
            job.notes["release"] = now() + self.random.uniform(0, 400)

    def _run_overlay_schedd(self, overlay_schedd, at):
        reachable = overlay_schedd.reachable
        for payload in list(overlay_schedd.running):
            if reachable and payload.startd.runs:
                payload.renewed = at
                if at >= payload.ends:
                    self._finish(payload)
            elif at - payload.renewed >= payload.lease:
                self._end_payload(payload)
        if not reachable:
            self.overlay_schedd_updates[overlay_schedd] = 0
        elif at >= self.overlay_schedd_updates[overlay_schedd]:
            due = at + self.random.uniform(200, 280)
            self.overlay_schedd_updates[overlay_schedd] = due
            for collector in self.collectors:
                collector.hear_schedd(overlay_schedd)

    def _finish(self, payload):
        self._end_payload(payload)
        pause = self.random.choice([0, 0, 600, 4000])
        payload.startd.idle_until = now() + pause
        if not pause and now() - payload.claimed < CLAIM_WORKLIFE:
            payload.startd.predecessor = payload

    def _match(self, startd):
        willing = now() >= max(startd.idle_until, startd.owner_until)
        if willing and self.has_users and not startd.draining:
            if last := startd.predecessor:
                wanted = last.overlay_schedd.reachable
            else:
                wanted = (
                    now() >= startd.silent_until
                    and any(each.reachable for each in self.overlay_schedds)
                    and any(c.reachable and startd.ad_at(c) for c in self.collectors)
                )
            if wanted:
                self.employ(startd, lease=self.random.choice(self._layout.leases))
        startd.predecessor = None

    def advertise(self, startd):
        startd.next_update = now() + UPDATE_INTERVAL - 20
        in_owner = now() < startd.owner_until and not startd.draining
        if in_owner:
            startd.next_update = min(startd.next_update, startd.owner_until)
        for slot in range(1, self._layout.slots + 1):
            jobs = int(startd.payload is not None and startd.payload.slot == slot)
            state, activity = "Owner" if in_owner else "Unclaimed", "Idle"
            if startd.draining:
                state, activity = "Drained", "Retiring" if jobs else "Idle"
            for collector in self.collectors:
                if collector not in startd.refused:
                    collector.hear(
                        startd.drone,
                        state,
                        activity,
                        (self.ratio_of(startd),),
                        jobs,
                        name=startd.slot_name(slot),
                        address=startd.address,
                        age=now() - startd.started,
                    )
        startd.refused = frozenset(c for c in startd.refused if not c.reachable)

    def drop_ads(self, drone):
        for collector in self.collectors:
            collector.ads.pop(drone, None)

"""Startds and payloads on top of the model: what a drone's job does once it runs"""

import asyncio
from dataclasses import asdict, dataclass

from tardis_resilient.core.model.ads import SPOOLING
from tardis_resilient.failures import Failure
from tests.support.clock import now
from tests.support.model import (
    ModelCollector,
    ModelCollectors,
    ModelOverlaySchedd,
    ModelSchedd,
)
from tests.support.statuses import COMPLETED, HELD, IDLE, REMOVED, RUNNING

UPDATE_INTERVAL, AD_LIFETIME = 300, 900
#: how long a schedd goes on showing a job whose startd has died, and reuses a claim
LEASE, CLAIM_WORKLIFE = 2400, 1200
LONGEST_PAYLOAD = 7200


@dataclass(eq=False)
class Payload:
    overlay_schedd: ModelOverlaySchedd
    began: float
    ends: float
    #: when its schedd claimed the slot
    claimed: float


@dataclass(eq=False)
class Startd:
    drone: str
    next_update: float
    payload: Payload | None = None
    #: the last one, if its schedd is about to run another on the same claim
    predecessor: Payload | None = None
    idle_until: float = -1
    draining: bool = False
    dead: bool = False
    silent_until: float = -1
    owner_until: float = -1
    ratio: object = 0.75
    #: collectors that refuse its next update, as after their restart
    refused: frozenset = frozenset()


def drone_of(job):
    return job.notes.get("drone") or job.uuid


class World:
    """A job with the note ``pilot`` runs that function in place of a startd"""

    def __init__(self, layout, random):
        self.random = random
        self.schedds = []
        for number, given in enumerate(layout.schedds):
            self.schedds.append(schedd := ModelSchedd())
            vars(schedd).update(asdict(given), label=f"s{number}")
        self.collectors = [ModelCollector(**asdict(c)) for c in layout.collectors]
        self.overlay = ModelCollectors(*self.collectors)
        self.overlay.on_drain = self._drain
        self.overlay_schedds = [
            self.overlay.add_overlay_schedd(f"w{number}")
            for number in range(layout.overlay_schedds)
        ]
        self.overlay_schedd_updates = dict.fromkeys(self.overlay_schedds, 0)
        #: by job; those of one drone share a slot ad
        self.startds = {}
        self.on_drain_of_twins = lambda drone: None
        #: the chance of an idle job to start in one tick
        self.free_slots = 0.15
        #: whether idle startds get payloads by themselves
        self.has_users = True
        #: what a startd advertises as its one ratio
        self.ratio_of = lambda startd: startd.ratio
        self._swept = 0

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

    def start(self, job, lag=0):
        """With a ``lag``, it shows as idle for that long, as a grid job does"""
        if lag:
            job.notes["shows_idle_until"] = now() + lag
        else:
            job.move(RUNNING)
        if pilot := job.notes.get("pilot"):
            pilot(job)
        elif drone := drone_of(job):
            if job in self.startds:
                self._end_payload(self.startds[job])
            self.startds[job] = Startd(drone, now() + self.random.uniform(0, 90))

    def employ(self, startd, seconds=None):
        """Start a payload on it, in place of any other"""
        self._end_payload(startd)
        last, startd.predecessor = startd.predecessor, None
        overlay_schedd = (
            last.overlay_schedd if last else self.random.choice(self.overlay_schedds)
        )
        seconds = seconds or self.random.choice([100, 600, 1200, LONGEST_PAYLOAD])
        claimed = last.claimed if last else now()
        startd.payload = Payload(overlay_schedd, now(), now() + seconds, claimed)
        overlay_schedd.running[startd.payload] = startd.drone
        startd.next_update = now()

    def _end_payload(self, startd):
        if payload := startd.payload:
            payload.overlay_schedd.running.pop(payload, None)
            startd.payload, startd.next_update = None, now()

    def kill(self, startd):
        """Its schedd goes on showing the payload until the lease runs out"""
        if startd.payload:
            startd.payload.ends = now() + LEASE
        startd.dead, startd.payload = True, None

    async def _drain(self, drone):
        alive = [s for s in self.startds.values() if s.drone == drone and not s.dead]
        if not alive:
            await asyncio.sleep(20)
            raise Failure("failed to send DRAIN_JOBS")
        if len(alive) > 1:
            self.on_drain_of_twins(drone)
        for startd in (startd for startd in alive if not startd.draining):
            startd.draining, startd.next_update = True, now()

    def tick(self):
        for schedd in self.schedds:
            schedd.commit_pending()
            for job in list(schedd.jobs.values()):
                self._schedule(job)
        for job, startd in list(self.startds.items()):
            lags = job.status == IDLE and "shows_idle_until" in job.notes
            queued = job.schedd.jobs.get(job.id) is job
            if not queued or not (job.status == RUNNING or lags):
                job.notes.pop("shows_idle_until", None)
                self._end_payload(self.startds.pop(job))
                self.drop_ads(startd.drone)
            elif not startd.dead:
                self._work(startd)
                self._advertise(startd)
        for overlay_schedd in self.overlay_schedds:
            self._run_overlay_schedd(overlay_schedd)
        if now() >= self._swept + AD_LIFETIME:
            self._swept = now()
            for collector in self.collectors:
                for drone, (_, heard) in list(collector.ads.items()):
                    if now() - heard > AD_LIFETIME:
                        del collector.ads[drone]

    def _schedule(self, job):
        if job.status == IDLE and "shows_idle_until" in job.notes:
            if now() >= job.notes["shows_idle_until"]:
                del job.notes["shows_idle_until"]
                job.move(RUNNING)
        elif job.status == IDLE:
            if job.schedd.reachable and self.random.random() < self.free_slots:
                self.start(job)
        elif job.status == HELD and now() >= job.notes.get("release", float("inf")):
            del job.notes["release"]
            job.move(IDLE)
        elif job.hold_code == SPOOLING and "release" not in job.notes:
            job.notes["release"] = now() + self.random.uniform(0, 400)

    def _run_overlay_schedd(self, overlay_schedd):
        for payload in [p for p in overlay_schedd.running if p.ends <= now()]:
            del overlay_schedd.running[payload]
        if not overlay_schedd.reachable:
            self.overlay_schedd_updates[overlay_schedd] = 0
        elif now() >= self.overlay_schedd_updates[overlay_schedd]:
            self.overlay_schedd_updates[overlay_schedd] = now() + self.random.uniform(
                200, 280
            )
            for collector in self.collectors:
                collector.hear_schedd(overlay_schedd)

    def _work(self, startd):
        if payload := startd.payload:
            if now() >= payload.ends:
                self._end_payload(startd)
                startd.idle_until = now() + self.random.choice([0, 0, 600, 4000])
                if max(startd.idle_until - payload.claimed, 0) < CLAIM_WORKLIFE:
                    startd.predecessor = payload if startd.idle_until == now() else None
        elif self.overlay_schedds and self.has_users and not startd.draining:
            matchable = now() >= startd.silent_until and any(
                c.reachable and startd.drone in c.ads for c in self.collectors
            )
            willing = now() >= max(startd.idle_until, startd.owner_until)
            if willing and (matchable or startd.predecessor):
                if all(
                    overlay_schedd.reachable for overlay_schedd in self.overlay_schedds
                ):
                    self.employ(startd)
            startd.predecessor = None

    def _advertise(self, startd):
        if now() < max(startd.next_update, startd.silent_until):
            return
        startd.next_update = now() + UPDATE_INTERVAL - 20
        state, jobs = ("Unclaimed", "Idle"), int(bool(startd.payload))
        if startd.draining:
            state = ("Drained", "Retiring" if jobs else "Idle")
        elif now() < startd.owner_until:
            state = ("Owner", "Idle")
            startd.next_update = min(startd.next_update, startd.owner_until)
        for collector in self.collectors:
            if collector not in startd.refused:
                collector.hear(startd.drone, *state, (self.ratio_of(startd),), jobs)
        startd.refused = frozenset(c for c in startd.refused if not c.reachable)

    def drop_ads(self, drone):
        for collector in self.collectors:
            collector.ads.pop(drone, None)

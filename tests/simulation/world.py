"""Startds on top of the model: what a drone's job does once it runs"""

from dataclasses import asdict, dataclass

from tardis_resilient.core.ads import SPOOLING
from tardis_resilient.failures import Failure
from tardis_resilient.pacing import now
from tests.support.model import ModelCollector, ModelCollectors, ModelSchedd
from tests.support.statuses import COMPLETED, HELD, IDLE, REMOVED, RUNNING

UPDATE_INTERVAL, AD_LIFETIME = 300, 900


@dataclass
class Startd:
    drone: str
    next_update: float
    #: whether a user's job runs on it
    busy: bool = False
    drained_at: float | None = None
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
        self.startds = {}
        #: drones that have had two startds at once, which share one slot ad
        self.twins = set()
        #: the chance of an idle job to start in one tick
        self.free_slots = 0.15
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

    def start(self, job):
        job.move(RUNNING)
        if pilot := job.notes.get("pilot"):
            pilot(job)
        elif drone := drone_of(job):
            if any(s.drone == drone for j, s in self.startds.items() if j is not job):
                self.twins.add(drone)
            self.startds[job] = Startd(drone, now() + self.random.uniform(0, 90))

    def _drain(self, drone):
        alive = [s for s in self.startds.values() if s.drone == drone and not s.dead]
        if not alive:
            raise Failure("failed to send DRAIN_JOBS")
        for startd in alive:
            if startd.drained_at is None:
                startd.drained_at = now() + self.random.uniform(0, 1200)
                startd.next_update = now()

    def tick(self):
        for schedd in self.schedds:
            schedd.commit_pending()
            for job in list(schedd.jobs.values()):
                self._schedule(job)
        for job, startd in list(self.startds.items()):
            if job.status != RUNNING or job.schedd.jobs.get(job.id) is not job:
                del self.startds[job]
                self.drop_ads(startd.drone)
            elif not startd.dead:
                self._run(startd)
        if now() >= self._swept + AD_LIFETIME:
            self._swept = now()
            for collector in self.collectors:
                for drone, (_, heard) in list(collector.ads.items()):
                    if now() - heard > AD_LIFETIME:
                        del collector.ads[drone]

    def _schedule(self, job):
        if job.status == IDLE:
            if job.schedd.reachable and self.random.random() < self.free_slots:
                self.start(job)
        elif job.status == HELD and now() >= job.notes.get("release", float("inf")):
            del job.notes["release"]
            job.move(IDLE)
        elif job.hold_code == SPOOLING and "release" not in job.notes:
            job.notes["release"] = now() + self.random.uniform(0, 400)

    def _run(self, startd):
        draining = startd.drained_at is not None
        if draining and startd.busy and now() >= startd.drained_at:
            startd.busy, startd.next_update = False, now()
        if now() < max(startd.next_update, startd.silent_until):
            return
        startd.next_update = now() + UPDATE_INTERVAL - 20
        state = ("Unclaimed", "Idle")
        if draining:
            state = ("Drained", "Retiring" if startd.busy else "Idle")
        elif now() < startd.owner_until:
            state = ("Owner", "Idle")
            startd.next_update = min(startd.next_update, startd.owner_until)
        else:
            startd.busy = True
        for collector in self.collectors:
            if collector not in startd.refused:
                collector.hear(startd.drone, *state, (startd.ratio,))
        startd.refused = frozenset(c for c in startd.refused if not c.reachable)

    def drop_ads(self, drone):
        for collector in self.collectors:
            collector.ads.pop(drone, None)

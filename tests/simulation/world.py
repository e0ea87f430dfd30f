"""Startds on top of the model: what a drone's job does once it runs"""

from dataclasses import dataclass

from tardis_resilient.condor.interface import IDLE, RUNNING
from tardis_resilient.failures import Failure
from tardis_resilient.pacing import now
from tests.support.model import ModelCollector, ModelCollectors, ModelSchedd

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
    #: collectors that refuse its next update, as after their restart
    refused: frozenset = frozenset()


def drone_of(job):
    return job.notes.get("drone") or job.uuid


class World:
    def __init__(self, random):
        self.random = random

        def skew():
            return random.choice([0, 0, 7200, -7200, 86400 * 400])

        self.schedd = ModelSchedd(skew=skew())
        self.schedd.can_suspend = random.random() < 0.7
        self.schedd.history_works = random.random() < 0.7
        self.schedd.lingers = random.choice([(), (), (4,), (3, 4)])
        self.schedd.latency = random.choice([0.05, 0.05, 4])
        self.collectors = [
            ModelCollector(
                age=random.choice([0, 1800, 86400, 86400]),
                signals=random.random() < 0.85,
                skew=skew(),
            )
            for _ in range(random.choice([1, 1, 2]))
        ]
        self.overlay = ModelCollectors(*self.collectors)
        self.overlay.on_drain = self._drain
        self.startds = {}
        #: drones that have had two startds at once, which share one slot ad
        self.twins = set()
        self._swept = 0

    def start(self, job):
        self.schedd.move(job, RUNNING)
        if drone := drone_of(job):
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
        schedd = self.schedd
        schedd.commit_pending()
        for job in list(schedd.jobs.values()):
            if job.status == IDLE and schedd.reachable and self.random.random() < 0.15:
                self.start(job)
        for job, startd in list(self.startds.items()):
            if job.status != RUNNING or schedd.jobs.get(job.id) is not job:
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

    def _run(self, startd):
        draining = startd.drained_at is not None
        if draining and startd.busy and now() >= startd.drained_at:
            startd.busy, startd.next_update = False, now()
        if now() < max(startd.next_update, startd.silent_until):
            return
        startd.next_update = now() + UPDATE_INTERVAL - 20
        startd.busy = startd.busy or not draining
        state = ("Unclaimed", "Idle")
        if draining:
            state = ("Drained", "Retiring" if startd.busy else "Idle")
        for collector in self.collectors:
            if collector not in startd.refused:
                collector.hear(startd.drone, *state)
        startd.refused = frozenset(c for c in startd.refused if not c.reachable)

    def drop_ads(self, drone):
        for collector in self.collectors:
            collector.ads.pop(drone, None)

"""This world has drones of several cores, and users who queue one-core payloads."""

import math
import random
from collections import deque
from dataclasses import dataclass, field

from tests.support.clock import now
from tests.support.model import ModelCollector, ModelCollectors, ModelSchedd
from tests.support.statuses import COMPLETED, IDLE, RUNNING

from .world import AD_LIFETIME, LEASE, UPDATE_INTERVAL

TICK = 30
#: seconds from a job's start until its startd joins, and between two negotiations
BOOT, NEGOTIATION = 60, 60
#: the shortest and the longest payload, in seconds
PAYLOADS = 1200, 6000


@dataclass
class Site:
    cores: int = 4
    quota: int = -1
    #: the least and the most seconds for which a job waits in the site's queue
    queue_time: tuple = (60, 300)
    #: whether no job starts, and whether each job fails as it starts
    clogged: bool = False
    broken: bool = False
    #: how many cores of each drone the users' jobs can use; none for all
    usable: int | None = None
    schedd: ModelSchedd = field(default_factory=ModelSchedd)


@dataclass(eq=False)
class Startd:
    drone: str
    site: Site
    joins: float
    #: the start and the end of each payload
    payloads: list = field(default_factory=list)
    draining: bool = False
    silent: bool = False
    advertised: tuple = (None, -math.inf)


class Market:
    """A market matches the users' payloads to the drones that have joined.

    :param load: the cores that the users' jobs would keep busy, on average
    """

    def __init__(self, sites, load):
        self.sites, self.load, self.lengths = sites, load, PAYLOADS
        self.collector = ModelCollector(age=86400)
        self.overlay = ModelCollectors(self.collector)
        self.overlay.on_drain = self._drain
        self._users = self.overlay.add_overlay_schedd("users")
        # One stream each, so that both factories meet the same users.
        self._lengths, self._waits = random.Random(1), random.Random(2)
        self.queue, self._submitted = deque(), 0
        #: by job
        self.startds = {}
        #: when the lease ends, for each payload of a killed startd
        self._leases = {}
        #: core-hours of payloads that were not killed, and of joined cores without one
        self.delivered = self.idle = 0
        #: the ratio that a startd advertises in place of its own, by drone
        self.odd_ratios = {}

    def connect(self, _, address):
        return self.sites[address.name].schedd

    def at(self, name):
        """Return the startds of a site that have joined."""
        site, startds = self.sites[name], self.startds.values()
        return [s for s in startds if s.site is site and s.joins <= now()]

    def go_dark(self, name, seconds):
        """The site loses its schedd and its workers. Their jobs are gone afterwards."""
        site = self.sites[name]
        site.schedd.down_until = now() + seconds
        for job in [job for job in self.startds if job.schedd is site.schedd]:
            startd = self.startds.pop(job)
            if startd.payloads:
                self._leases[startd.drone] = now() + LEASE
            self._kill_payloads(startd)
            job.move(COMPLETED)

    def _kill_payloads(self, startd):
        for began, ends in startd.payloads:
            self.delivered -= (now() - began) / 3600
            self.queue.appendleft(ends - began)

    async def _drain(self, drone):
        for startd in self.startds.values():
            startd.draining |= startd.drone == drone and not startd.silent

    def tick(self):
        self._submitted += self.load * TICK / (sum(PAYLOADS) / 2)
        while self._submitted >= 1:
            self._submitted -= 1
            self.queue.append(self._lengths.uniform(*self.lengths))
        for site in self.sites.values():
            self._start_jobs(site)
        negotiates = now() % NEGOTIATION < TICK and self.collector.reachable
        for job, startd in list(self.startds.items()):
            if job.status != RUNNING:
                self._kill_payloads(self.startds.pop(job))
                self.collector.ads.pop(startd.drone, None)
            elif now() >= startd.joins:
                self._work(startd, negotiates)
        busy = [startd.drone for startd in self.startds.values() if startd.payloads]
        busy += [drone for drone, until in self._leases.items() if now() < until]
        self._users.running = dict(enumerate(busy))
        self.collector.hear_schedd(self._users)
        if now() % AD_LIFETIME < TICK:
            self.collector.expire_ads(AD_LIFETIME)

    def _start_jobs(self, site):
        site.schedd.commit_pending()
        if site.clogged or not site.schedd.reachable:
            return
        for job in [job for job in site.schedd.jobs.values() if job.status == IDLE]:
            if "starts" not in job.notes:
                job.notes["starts"] = now() + self._waits.uniform(*site.queue_time)
            if now() >= job.notes["starts"]:
                job.move(RUNNING)
                if site.broken:
                    job.move(COMPLETED, exit_code=1)
                else:
                    self.startds[job] = Startd(job.uuid, site, now() + BOOT)

    def _work(self, startd, negotiates):
        cores = startd.site.cores
        claims = len(startd.payloads)
        startd.payloads = payloads = [p for p in startd.payloads if p[1] > now()]
        # The schedd reuses a claim at once. A new one takes a negotiation.
        if negotiates and startd.drone in self.collector.ads and not startd.silent:
            claims = cores if startd.site.usable is None else startd.site.usable
        while self.queue and len(payloads) < claims and not startd.draining:
            payloads.append((now(), now() + self.queue.popleft()))
        self.delivered += len(payloads) * TICK / 3600
        self.idle += (cores - len(payloads)) * TICK / 3600
        state = ("Unclaimed", "Idle")
        if startd.draining:
            state = ("Drained", "Retiring" if payloads else "Idle")
        ratio = self.odd_ratios.get(startd.drone, len(payloads) / cores)
        ad, (last, sent) = (*state, (ratio,), len(payloads)), startd.advertised
        if (ad != last or now() - sent >= UPDATE_INTERVAL - TICK) and not startd.silent:
            startd.advertised = ad, now()
            self.collector.hear(startd.drone, *ad)

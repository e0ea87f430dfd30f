"""What all kinds of fault share: their timing, and the choice of their targets"""

import math

from tests.support.clock import now
from tests.support.statuses import IDLE

from ..world import LONGEST_PAYLOAD, drone_of


class BaseFaults:
    def __init__(self, history):
        self.history, self.random, self.world = history, history.random, history.world
        self.referee, self.daemon = history.referee, history.daemon
        self.over_at = 0
        #: Until then, TARDIS knows something that a new process could not find out.
        self._spare_tardis_until = 0
        #: when the last pause ends, and when TARDIS's date is right again
        self.pauses_end = self.date_wrong_until = -math.inf
        self._later = []
        #: Two gaps in a row would add up to one that is longer than the window.
        self._no_gap_before = {"queue": 0, "overlay": 0}

    def until(self, *choices, then=None):
        end = now() + self.random.choice(choices)
        self.over_at = max(self.over_at, end)
        if then:
            self._later.append((end, then))
        return end

    def tick(self):
        due = [action for end, action in self._later if end <= now()]
        self._later = [(end, action) for end, action in self._later if end > now()]
        for action in due:
            action()
        self._excuse_twins()

    def _excuse_twins(self):
        """No ad says which job has started a startd, so a drain may hit either job.

        A grid job may run although it shows as idle or held.
        """
        jobs = self.world.jobs() if self.history.layout.grid else self.world.startds
        drones = [drone for job in jobs if (drone := drone_of(job))]
        if len(set(drones)) < len(drones):
            for startd in self.world.startds.values():
                if startd.payload and drones.count(startd.drone) > 1:
                    self.referee.excuse(startd.drone)

    def spare_tardis(self, until):
        self._spare_tardis_until = max(self._spare_tardis_until, until)

    def gap(self, where, seconds):
        if now() < self._no_gap_before[where]:
            return False
        self._no_gap_before[where] = now() + seconds + 1200
        return True

    def some_schedd(self):
        return self.world.schedds[
            self.random.choice([*self.history.layout.routes.values()])
        ]

    def order_at(self, schedd, count=2):
        routes = self.history.layout.routes
        kinds = [k for k, n in routes.items() if self.world.schedds[n] is schedd]
        return self.history.order(count, self.random.choice(kinds))

    def some_job(self, *statuses):
        jobs = [
            job
            for job in self.world.jobs()
            if job.status in statuses and job.schedd.reachable and drone_of(job)
            if job not in self.world.second_startds and "site" not in job.notes
            if drone_of(job) not in self.referee.doomed
            if "shows_idle_until" not in job.notes
        ]
        return self.random.choice(jobs) if jobs else None

    async def idle_job(self):
        """Jobs soon start, so this may have to order one"""
        if not self.some_job(IDLE) and self.history.order():
            await self.history.advance(10)
        return self.some_job(IDLE)

    def working_startds(self):
        spared = {*self.referee.excused, *self.referee.doomed, *self.daemon.cancelled}
        return [
            startd
            for startd in self.world.startds.values()
            if self.history.registry.state(startd.drone) == "Available"
            and startd.drone not in spared
            and startd.runs
            and startd.job not in self.world.second_startds
            and len(self.world.live_jobs(startd.drone)) == 1
            and not self.world.pending(startd.drone)
        ]

    def some_startd(self):
        startds = self.working_startds()
        return self.random.choice(startds) if startds else None

    async def in_order(self, least=1):
        """Wait until nothing is amiss, and give the startds if there are enough"""
        history = self.history
        history.wanted = max(history.wanted, least)
        await history.settle()
        await history.advance(max(1000, self._no_gap_before["overlay"] - now()))
        startds = self.working_startds()
        return startds if len(startds) == len(self.daemon.drones) >= least else []

    async def outlive(self, startd, within, meanwhile=lambda: None):
        """The startd dies, and is to be given up in time, whatever goes on meanwhile"""
        lease = startd.payload.lease if startd.payload else 0
        self.world.kill(startd)
        self.world.drop_ads(self.referee.doom(startd.drone))
        deadline = now() + max(within, lease) + 600
        while self.history.registry.state(startd.drone) == "Available":
            if now() > deadline:
                self.referee.violate("dead drone stays", startd.drone)
            meanwhile()
            await self.history.advance(300)
        return startd.drone

    def busy_startd(self):
        if self.world.overlay_schedds and (startd := self.some_startd()):
            if not startd.payload and now() >= startd.silent_until:
                if any(each.reachable for each in self.world.overlay_schedds):
                    lease = self.random.choice(self.history.layout.leases)
                    self.world.employ(startd, LONGEST_PAYLOAD, lease)
            return startd if startd.payload else None

    def idle_startd(self):
        """A startd that has no payload"""
        idle = [
            s for s in self.working_startds() if not s.payload and not s.predecessor
        ]
        return self.random.choice(idle) if idle else None

    def silence(self, startd, end):
        for collector in self.world.collectors:
            collector.forget(startd.drone, startd.name)
        startd.silent_until = startd.next_update = max(startd.silent_until, end)

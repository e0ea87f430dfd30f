"""What has to hold in a history.

A drone is *doomed* once it is dead for good, and has to end. It is *excused* while
something may end it that need not: until it has been seen at work again. All other
faults stay within the windows, and must end no drone, if the windows are generous.

Whatever the windows, we release and end no drone that has a payload, but for the limits
that ``docs/faults.md`` states.
"""

from tardis_resilient.core.model import events
from tardis_resilient.core.orders import OrderKind
from tests.support.clock import now
from tests.support.model import EPOCH
from tests.support.tardis import metric

from .world import drone_of

#: seconds at work, with all daemons up, after which the adapters must have noticed:
#: the longest pause after a failed query, and three heartbeats
RECOVERY = 240 + 180
#: seconds from our last look to an action: a refresh, and a schedd that is frozen
LATENCY = 60 + 120 + 20


class Violation(AssertionError):
    def __init__(self, check, detail):
        super().__init__(f"{check}: {detail}")
        self.check = check


class Referee:
    def __init__(self, history):
        self._history = history
        self.doomed = set()
        #: by drone: when it was last seen not at work
        self.excused = {}
        #: drones that TARDIS had given up when it restarted: their jobs are orphans
        self.unwatched = set()
        self.gone, self.violations = set(), []
        #: the overlay's schedds that a collector has named to this run of TARDIS
        self._named = set()
        #: by schedd: when its silence began, and when one last lasted grace.absence
        self._silent_since, self._given_up = {}, {}

    def tardis_killed(self):
        self.unwatched |= self.gone
        self._named = set()

    def observe(self, event):
        if isinstance(event, events.CollectorAnswered):
            self._named |= event.answer.schedds.keys()
        elif isinstance(event, events.SubmitBegan):
            self.check_pause(OrderKind.SUBMITS, event.jobs[0].drone.site)

    def check_pause(self, kind, site):
        """One that has been in force for a refresh allows nothing of its kind"""
        for order in self._history.orders:
            if (
                order.pauses(kind, site)
                and order.starts + 60 < EPOCH + now() < order.ends
            ):
                self.violate("pause ignored", f"{kind.value} at {site}")

    def violate(self, check, detail):
        self.violations.append(Violation(check, f"{detail}, at {now():.0f} s"))

    def excuse(self, drone):
        self.excused[drone] = now()
        return drone

    def doom(self, drone):
        self.doomed.add(drone)
        return drone

    def job_lost(self, job):
        """The job will never work again. Nor will its drone, unless it has another."""
        history, drone = self._history, drone_of(job)
        others = set(history.world.live_jobs(drone)) - {job}
        waiting = history.registry.state(drone) == "Request"
        if others or waiting or history.world.pending(drone):
            return self.excuse(drone)
        return self.doom(drone)

    def tick(self):
        for drone, since in list(self.excused.items()):
            if drone in self.gone:
                del self.excused[drone]
            elif not self.at_work(drone):
                self.excused[drone] = now()
            elif now() - since >= RECOVERY:
                del self.excused[drone]
        for overlay_schedd in self._history.world.overlay_schedds:
            since = self._silent_since.setdefault(overlay_schedd, now())
            if overlay_schedd.reachable:
                self._silent_since[overlay_schedd] = now()
            elif now() - since >= self._history.layout.windows.absence - 60:
                self._given_up[overlay_schedd] = now()
        if self.violations:
            raise self.violations[0]

    def at_work(self, drone):
        """And so that the adapters can see it"""
        history, world = self._history, self._history.world
        jobs = world.live_jobs(drone)
        startd = world.startds.get(jobs[0]) if len(jobs) == 1 else None
        ads = [c.reachable and c.ads.get(drone) for c in world.collectors if c.hears]
        return bool(
            startd
            and not startd.dead
            and history.daemon.agents
            and history.registry.state(drone) == "Available"
            and jobs[0].schedd.dependable
            and all(ad and ad[0].state == "Unclaimed" for ad in ads)
        )

    def _must_live(self, drone):
        excused = drone in self.doomed or drone in self.excused
        return self._history.layout.windows.generous and not excused

    def _protected(self, startd):
        """Whether it has a payload that we must know of"""
        if not (payload := startd.payload) or now() - payload.began < LATENCY:
            return False
        overlay_schedd, collectors = (
            payload.overlay_schedd,
            self._history.world.collectors,
        )
        silent = now() - self._given_up.get(overlay_schedd, -LATENCY) < LATENCY
        # Only a collector answers to which it does not report.
        hidden = {c.hears for c in collectors if c.reachable} == {False}
        unknown = overlay_schedd.name not in self._named and (self._named or hidden)
        if not silent and not unknown:
            return True
        return any(
            ad[0].payloads and now() - max(ad[1], c.down_until, c.frozen_until) > 500
            for c in collectors
            if (ad := c.ads.get(startd.drone))
        )

    def check_release(self, drone):
        """Another site adapter has no gate, and would end it"""
        startds = self._history.world.startds.values()
        if any(s.drone == drone and self._protected(s) for s in startds):
            self.violate("released with a payload", drone)

    def check_action(self, job, action):
        history, drone = self._history, drone_of(job)
        if drone is None:
            self.violate("stranger", f"{action.value} of job {job.id}")
        elif (startd := history.world.startds.get(job)) and self._protected(startd):
            self.violate("payload killed", f"{action.value} of {drone}")
        elif drone in history.registry.rows and history.world.live_jobs(drone) == [job]:
            wanted = drone not in history.daemon.cancelled
            if self._must_live(drone) and (wanted or (startd and startd.payload)):
                self.violate("healthy drone stopped", f"{action.value} of {drone}")

    def check_down(self, row):
        self.gone.add(row.uuid)
        if self._must_live(row.uuid) and self._history.world.live_jobs(row.uuid):
            if row.state != "RequestState":
                self.violate("healthy drone stopped", f"{row.uuid} went Down")

    def disorder(self):
        """What is still wrong, once the faults are over"""
        history, rows = self._history, self._history.registry.rows
        if dead := (self.doomed | history.daemon.cancelled) & rows.keys():
            return "dead drone stays", [rows[uuid] for uuid in sorted(dead)]
        jobs = [job for job in history.world.jobs() if drone_of(job)]
        if not history.layout.windows.generous:
            # A stated limit: a job without tags can be lost with its drone.
            jobs = [j for j in jobs if j.uuid or drone_of(j) not in self.gone]
        if history.layout.orphans == "report":
            orphans = [job for job in jobs if job.uuid in self.unwatched]
            jobs = [job for job in jobs if job not in orphans]
            for site in {site for site, _ in history.layout.routes}:
                count = sum(job.site == site for job in orphans)
                if metric("orphans", site=site) != count:
                    return "not one to one", f"{site} has {count} orphans"
        if (drones := sorted(map(drone_of, jobs))) != sorted(rows):
            return "not one to one", f"jobs of {drones} for the drones {sorted(rows)}"
        if states := {row.state for row in rows.values()} - {"AvailableState"}:
            return "drone never gets to work", states
        if self.excused:
            return "excuse never ends", sorted(self.excused)
        return None

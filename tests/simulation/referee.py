"""What has to hold in a history. The referee knows nothing of our core.

It sees the world, what HTCondor has answered (``shown.py``), the commands that arrive
at the schedds, the states in TARDIS's registry, the operators' orders, and true time.

Payloads
    Whatever the windows, no job with a payload is suspended or removed, and the overlay
    gives TARDIS no status on which it ends such a drone. A payload counts until it has
    finished or the world has lost it, if any program could know of it.
Healthy drones
    Each fault says what it means for the drones that it strikes. A drone is *doomed* if
    it is dead for good, and has to end. It is *excused* if it may end but need not,
    until it has been at work again for a while. All other faults are shorter than
    generous windows, and must then end no drone.
Pauses
    A pause lasts at least for its seconds of true time.
Order
    After the last fault, ``disorder`` has to find nothing within a bound.
"""

from dataclasses import dataclass

from tests.support.clock import now
from tests.support.tardis import metric

from .shown import REACTION, Shown
from .world import drone_of

#: seconds at work, with all daemons up, after which the adapters must have noticed:
#: the longest pause after a failed query, and three heartbeats
RECOVERY = 240 + 180
#: by kind of pause: the seconds for which TARDIS has to run until the pause applies
_NOTICE = {"submits": 60, "shutdowns": REACTION}


class Violation(AssertionError):
    def __init__(self, check, detail):
        super().__init__(f"{check}: {detail}")
        self.check = check


@dataclass
class Pause:
    kind: str
    #: empty for all sites
    site: str
    applies: float
    ends: float


class Referee:
    def __init__(self, history):
        self._history = history
        self.doomed = set()
        #: by drone: when it was last seen not at work
        self.excused = {}
        #: drones whose jobs TARDIS cannot know of, once it has dropped the drones
        self.unwatched = set()
        self.gone, self.violations, self.pauses = set(), [], []
        self._shown = None

    def watch(self, world):
        self._shown = Shown(world)
        for schedd in world.schedds:
            schedd.on_action, schedd.on_submit = self.check_action, self.check_submit

    def violate(self, check, detail):
        self.violations.append(Violation(check, f"{detail}, at {now():.0f} s"))

    # What the history and its faults report

    def tardis_killed(self):
        self.unwatched |= self.gone
        if self._shown is not None:
            self._shown.forget()

    def tardis_stands_still(self, seconds):
        for pause in self.pauses:
            if pause.applies > now():
                pause.applies += seconds

    def ordered(self, kind, site, seconds):
        if kind in _NOTICE:
            self.pauses.append(
                Pause(kind, site, now() + _NOTICE[kind], now() + seconds)
            )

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
        """The world has just moved on"""
        self._shown.tick()
        for drone, since in list(self.excused.items()):
            if drone in self.gone:
                del self.excused[drone]
            elif not self.at_work(drone):
                self.excused[drone] = now()
            elif now() - since >= RECOVERY:
                del self.excused[drone]

    def at_work(self, drone):
        """And so that the adapters can see it"""
        history, world = self._history, self._history.world
        if not history.tardis_runs or history.registry.state(drone) != "Available":
            return False
        jobs = world.live_jobs(drone)
        startd = world.startds.get(jobs[0]) if len(jobs) == 1 else None
        if not (startd and startd.runs and jobs[0].schedd.dependable):
            return False
        startds = [each for each in world.startds_of(jobs[0]) if not each.dead]
        collectors = [each for each in world.collectors if each.hears]
        ads = [c.reachable and s.ad_at(c) for c in collectors for s in startds]
        return all(ad and ad.slot.state == "Unclaimed" for ad in ads)

    # The checks

    def _must_live(self, drone):
        excused = drone in self.doomed or drone in self.excused
        return self._history.layout.windows.generous and not excused

    def _have_payload(self, startds, at):
        return any(s.payload and self._shown.could_know(s.payload, at) for s in startds)

    def _check_pause(self, kind, site):
        for pause in self.pauses:
            if pause.kind == kind and pause.site in ("", site):
                if pause.applies < now() < pause.ends:
                    self.violate("pause ignored", f"{kind} at {site}")

    def check_submit(self, site):
        self._check_pause("submits", site)

    def check_action(self, job, action, sent):
        """A suspend or removal takes effect. Once sent, it cannot be called back."""
        history, drone = self._history, drone_of(job)
        startds = history.world.startds_of(job)
        if drone is None:
            self.violate("stranger", f"{action.value} of job {job.id}")
        elif self._have_payload(startds, sent):
            self.violate("payload killed", f"{action.value} of {drone}")
        elif drone in history.registry.rows and history.world.live_jobs(drone) == [job]:
            wanted = drone not in history.daemon.cancelled
            if self._must_live(drone) and (wanted or any(s.payload for s in startds)):
                self.violate("healthy drone stopped", f"{action.value} of {drone}")

    def check_state(self, row, state):
        """TARDIS moves the drone of this row to another state"""
        drone, world = row.uuid, self._history.world
        if state == "DownState":
            self.gone.add(drone)
            if self._must_live(drone) and world.live_jobs(drone):
                if row.state != "RequestState":
                    self.violate("healthy drone stopped", f"{drone} went Down")
        elif state in _ENDING and row.state not in _ENDING:
            # Another site adapter would end the drone without a further check.
            startds = [s for s in world.all_startds() if s.drone == drone]
            if self._have_payload(startds, now()):
                self.violate("given up with a payload", f"{drone} went to {state}")
            if state == "ShutDownState" or drone not in world.drained:
                self._check_pause("shutdowns", row.site)

    def disorder(self):
        """What is still wrong, once the faults are over"""
        history, rows = self._history, self._history.registry.rows
        if dead := (self.doomed | history.daemon.cancelled) & rows.keys():
            return "dead drone stays", [rows[uuid] for uuid in sorted(dead)]
        jobs = [job for job in history.world.jobs() if drone_of(job)]
        if history.layout.orphans == "report":
            unwatched = self.unwatched - rows.keys()
            orphans = [job for job in jobs if job.uuid in unwatched]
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


#: TARDIS takes a drone to these states when the overlay says NotAvailable or Drained.
_ENDING = ("ShutDownState", "DisintegrateState")

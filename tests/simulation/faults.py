"""What can happen in a history"""

from tardis_resilient.condor.interface import COMPLETED, HELD, IDLE, REMOVED, RUNNING
from tardis_resilient.pacing import now

from .world import drone_of


class Faults:
    def __init__(self, history):
        self.history, self.random, self.world = history, history.random, history.world
        self.schedd = history.world.schedd
        self.tardis_down_until = 0
        #: The memory of a mass absence does not outlive TARDIS.
        self._spare_tardis_until = 0
        self._undo = []
        self._ends = 0
        #: Two gaps in a row would add up to one that is longer than the window.
        self._no_gap_before = {"queue": 0, "overlay": 0}

    def until(self, *choices, then=None):
        end = now() + self.random.choice(choices)
        self._ends = max(self._ends, end)
        if then:
            self._undo.append((end, then))
        return end

    def tick(self):
        due = [undo for end, undo in self._undo if end <= now()]
        self._undo = [(end, undo) for end, undo in self._undo if end > now()]
        for undo in due:
            undo()

    def over_at(self):
        return self._ends + 1

    async def strike(self):
        name = self.random.choice(
            [name for name in dir(self) if name.startswith("do_")]
        )
        if name == "do_restart_tardis":
            if not self.history.restarts or now() < self._spare_tardis_until:
                return "nothing"
            await self.history.kill_tardis()
        return f"{name[3:]} {getattr(self, name)() or ''}"

    def some_job(self, *statuses):
        jobs = [j for j in self.schedd.jobs.values() if j.status in statuses]
        jobs = [job for job in jobs if drone_of(job)]
        return self.random.choice(jobs) if jobs and self.schedd.reachable else None

    def available(self):
        entries = self.history.registry.entries
        return [
            startd
            for startd in self.world.startds.values()
            if startd.drone in entries
            and entries[startd.drone].state == "AvailableState"
            and startd.drone not in self.history.excused | self.history.cancelled
            and len(self.history.live_jobs(startd.drone)) == 1
        ]

    def end(self, job):
        """The job is over. So is its drone, unless it has another."""
        drone = drone_of(job)
        self.history.excused.add(drone)
        pending = any(
            tag["uuid"] == drone for tags in self.schedd.pending for tag in tags
        )
        entry = self.history.registry.entries.get(drone)
        if entry and entry.state != "RequestState":
            if not pending and not self.history.live_jobs(drone):
                self.history.doomed.add(drone)
        return drone

    def gap(self, where, seconds):
        if now() < self._no_gap_before[where]:
            return False
        self._no_gap_before[where] = now() + seconds + 1200
        return True

    def do_restart_collector(self):
        collector = self.random.choice(self.world.collectors)
        # Without signals, a restart between two polls cannot be seen.
        end = self.until(*([0, 10] if collector.signals else []), 200, 2000, 5000)
        collector.restart(end - now())
        for startd in self.world.startds.values():
            if self.random.random() < 0.5:
                startd.refused |= {collector}

    def do_restart_collector_and_cut_it_off(self):
        """For longer than grace.absence, but not than the warm-up"""
        if all(c.signals and c.reachable for c in self.world.collectors):
            if self.gap("overlay", 2400):
                end = self.until(1500, 2400)
                for collector in self.world.collectors:
                    collector.restart()
                for startd in self.world.startds.values():
                    startd.silent_until = end

    def do_freeze_collector(self):
        self.random.choice(self.world.collectors).frozen_until = self.until(
            60, 600, 4000
        )

    def do_lose_one_ad(self):
        if (startds := self.available()) and self.gap("overlay", 480):
            startd = self.random.choice(startds)
            self.world.drop_ads(startd.drone)
            startd.silent_until = startd.next_update = self.until(100, 480)
            return startd.drone

    def do_lose_all_ads(self):
        startds, collectors = self.available(), self.world.collectors
        settled = all(
            c.reachable and now() - max(c.started, c.frozen_until) > 1000
            for c in collectors
        )
        everyone = len(startds) == len(self.history.drones) >= 3
        watched = now() - self.tardis_down_until > 600 and not self.history.excused
        if settled and everyone and watched and self.gap("overlay", 3000):
            self._spare_tardis_until = end = self.until(1500, 3000)
            for startd in startds:
                self.world.drop_ads(startd.drone)
                startd.silent_until = startd.next_update = end
            return len(startds)

    def do_restart_schedd(self):
        self.schedd.down_until = self.until(5, 100, 900, 4000)

    def do_freeze_schedd(self):
        self.schedd.frozen_until = self.until(60, 200, 900)

    def do_freeze_schedd_in_a_submit(self):
        if self.history.agents:
            self.history.spawn(self.history.new_uuid())
            self.schedd.frozen_until = self.until(200, 900)

    def do_commit_a_submit_very_late(self):
        if self.history.agents:
            uuid = self.history.new_uuid()
            self.history.spawn(uuid)
            self.history.excused.add(uuid)
            self.schedd.frozen_until = self.until(130)

            def withhold():
                late, self.schedd.pending = self.schedd.pending, []
                self.until(400, 4000, then=lambda: self.schedd.pending.extend(late))

            self._undo.append((self.schedd.frozen_until, withhold))
            self._ends = max(self._ends, now() + 4200)

    def do_lose_replies(self):
        self.schedd.lose += 2
        self.do_order_drones()

    def do_repeat_commands(self):
        self.schedd.repeat += 2
        self.do_order_drones()

    def do_order_drones(self):
        for _ in range(2 if self.history.agents else 0):
            self.history.spawn(self.history.new_uuid())

    def do_answer_with_an_empty_queue(self):
        if self.gap("queue", 100):
            self.schedd.blind_until = self.until(100)

    def do_limit_jobs(self):
        self.schedd.limit = len(self.schedd.jobs) + 1
        self.until(600, then=lambda: setattr(self.schedd, "limit", None))
        self.do_order_drones()

    def do_forbid_removals(self):
        self.schedd.forbidden = True
        self.until(600, 2000, then=lambda: setattr(self.schedd, "forbidden", False))

    def do_lose_queue(self):
        if self.schedd.reachable and self.random.random() < 0.6:
            jobs = [job for job in self.schedd.jobs.values() if drone_of(job)]
            self.schedd.lose_queue()
            for job in jobs:
                self.end(job)
            for _ in range(self.random.choice([0, 4])):
                self.schedd.add([{}, {}])  # other people's
            self.do_order_drones()

    def do_remove_job(self):
        if job := self.some_job(IDLE, RUNNING):
            self.schedd.move(job, REMOVED)
            return self.end(job)

    def do_end_job(self):
        if job := self.some_job(RUNNING):
            self.schedd.move(job, COMPLETED, exit_code=self.random.choice([0, 1]))
            return self.end(job)

    def do_evict_job(self):
        job = self.some_job(RUNNING)
        if job and drone_of(job) not in self.history.doomed:
            self.schedd.move(job, IDLE)
            self.history.excused.add(drone_of(job))
            return drone_of(job)

    def do_hold_job_briefly(self):
        if job := self.some_job(IDLE):
            self.schedd.move(job, HELD)
            job.notes["hold"] = hold = object()

            def release():
                if job.status == HELD and job.notes["hold"] is hold:
                    self.schedd.move(job, IDLE)

            self.until(240, then=release)
            return drone_of(job)

    def do_hold_job(self):
        if job := self.some_job(IDLE, RUNNING):
            job.notes["hold"] = None
            self.schedd.move(job, HELD)
            self.history.excused.add(drone_of(job))
            return drone_of(job)

    def do_kill_startd(self):
        if not self.schedd.pending and (startds := self.available()):
            startd = self.random.choice(startds)
            if startd.drone not in self.history.excused:
                startd.dead = True
                self.history.excused.add(startd.drone)
                self.history.doomed.add(startd.drone)
                return startd.drone

    def do_cancel_drone(self):
        if self.history.drones:
            uuid = self.random.choice(list(self.history.drones))
            self.history.drones[uuid].demand = 0
            self.history.cancelled.add(uuid)
            return uuid

    def do_cancel_drone_as_it_starts(self):
        """Its payload begins between our last look at the queue and the removal"""
        job = self.some_job(IDLE)
        if job and (drone := self.history.drones.get(drone_of(job))):
            drone.demand = 0
            self.history.cancelled.add(drone_of(job))
            act = self.schedd.act

            async def start_first(action, jobs):
                if job.status == IDLE and any(other.id == job.id for other in jobs):
                    self.world.start(job)
                    self.world.startds[job].busy = True
                return await act(action, jobs)

            self.schedd.act = start_first
            return drone_of(job)

    def do_restart_tardis(self):
        self.tardis_down_until = self.until(0, 0, 100, 3000)
        if self.random.random() < 0.3:
            self.history.registry.unreadable_until = self.tardis_down_until + 100

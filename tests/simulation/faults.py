"""What can happen in a history.

Each ``do_`` method is a kind of fault. It gives what it struck, or nothing if it
found nothing to strike.
"""

import inspect
import math

from tardis_resilient.core.model.ads import SPOOLING
from tardis_resilient.core.orders import OrderKind
from tests.support.clock import now
from tests.support.statuses import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED

from .world import AD_LIFETIME, LEASE, LONGEST_PAYLOAD, drone_of


class Faults:
    def __init__(self, history):
        self.history, self.random, self.world = history, history.random, history.world
        self.referee, self.daemon = history.referee, history.daemon
        self.over_at = 0
        #: The memory of a mass absence does not outlive TARDIS.
        self._spare_tardis_until = 0
        self._later = []
        #: Two gaps in a row would add up to one that is longer than the window.
        self._no_gap_before = {"queue": 0, "overlay": 0}

    @classmethod
    def kinds(cls):
        return [name.removeprefix("do_") for name in dir(cls) if name.startswith("do_")]

    async def strike(self):
        kind = self.random.choice(self.kinds())
        target = getattr(self, f"do_{kind}")()
        if target := await target if inspect.isawaitable(target) else target:
            self.history.reached[kind] += 1
            self.history.trace.append(f"{now():.0f} s: {kind} {target}")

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
            and len(self.world.live_jobs(startd.drone)) == 1
            and not self.world.pending(startd.drone)
        ]

    def some_startd(self):
        startds = self.working_startds()
        return self.random.choice(startds) if startds else None

    # Collectors

    def do_restart_collector(self):
        collector = self.random.choice(self.world.collectors)
        # Without signals, a restart between two polls cannot be seen.
        end = self.until(*([0, 10] if collector.signals else []), 200, 2000, 5000)
        collector.restart(end - now())
        for startd in self.world.startds.values():
            if self.random.random() < 0.5:
                startd.refused |= {collector}
        return f"until {end:.0f}"

    def do_restart_collector_and_cut_it_off(self):
        """For longer than grace.absence, but not than the warm-up"""
        if all(c.signals and c.reachable for c in self.world.collectors):
            if self.gap("overlay", 2400):
                end = self.until(1500, 2400)
                for collector in self.world.collectors:
                    collector.restart()
                for startd in self.world.startds.values():
                    startd.silent_until = max(startd.silent_until, end)
                return f"until {end:.0f}"

    def do_freeze_collector(self):
        end = self.until(60, 600, 4000)
        self.random.choice(self.world.collectors).frozen_until = end
        return f"until {end:.0f}"

    async def in_order(self, least=1):
        """Wait until nothing is amiss, and give the startds if there are enough"""
        history = self.history
        history.wanted = max(history.wanted, least)
        await history.settle()
        await history.advance(max(1000, self._no_gap_before["overlay"] - now()))
        startds = self.working_startds()
        return startds if len(startds) == len(self.daemon.drones) >= least else []

    async def outlive(self, startd, within, meanwhile=lambda: None):
        """The startd dies, and is to be released in time, whatever goes on meanwhile"""
        self.world.kill(startd)
        self.world.drop_ads(self.referee.doom(startd.drone))
        deadline = now() + max(within, LEASE) + 600
        while self.history.registry.state(startd.drone) == "Available":
            if now() > deadline:
                self.referee.violate("dead drone stays", startd.drone)
            meanwhile()
            await self.history.advance(300)
        return startd.drone

    async def do_restart_collectors_again_and_again(self):
        def restart():
            for collector in self.world.collectors:
                if now() - collector.started >= 1200:
                    collector.restart()

        limit = self.history.layout.windows.longest_absence
        if all(c.signals for c in self.world.collectors) and limit <= 18000:
            if startds := await self.in_order():
                return await self.outlive(startds[0], limit, restart)

    async def do_fail_every_fifth_collector_query(self):
        def keep_failing():
            for collector in self.world.collectors:
                collector.flaky_until = self.until(400)

        windows = self.history.layout.windows
        if all(c.signals for c in self.world.collectors):
            if startds := await self.in_order():
                within = windows.collector_warmup + 1.5 * windows.absence
                return await self.outlive(startds[0], within, keep_failing)

    # The overlay's schedds

    def do_stop_an_overlay_schedd(self):
        if self.world.overlay_schedds:
            overlay_schedd = self.random.choice(self.world.overlay_schedds)
            how = self.random.choice(["down_until", "frozen_until"])
            setattr(overlay_schedd, how, end := self.until(60, 600, 2000, 5000))
            for collector in self.world.collectors if how == "down_until" else ():
                collector.schedds.discard(overlay_schedd.name)
            return f"{overlay_schedd.name} {how} {end:.0f}"

    async def do_lose_a_startd_while_an_overlay_schedd_is_frozen(self):
        def freeze():
            self.world.overlay_schedds[0].frozen_until = self.until(400)

        windows = self.history.layout.windows
        if self.world.overlay_schedds and (startds := await self.in_order()):
            within = max(windows.collector_warmup + windows.absence, LEASE)
            return await self.outlive(startds[0], within + windows.absence, freeze)

    # Startds

    def busy_startd(self):
        if self.world.overlay_schedds and (startd := self.some_startd()):
            if not startd.payload and now() >= startd.silent_until:
                self.world.employ(startd, LONGEST_PAYLOAD)
            return startd if startd.payload else None

    def do_cut_a_busy_startd_off(self):
        """For good, or until long after its windows"""
        if startd := self.busy_startd():
            if self.random.random() < 0.5:
                self.silence(startd, math.inf)
                return self.referee.doom(startd.drone)
            self.silence(startd, self.until(2000, 6000))
            return self.referee.excuse(startd.drone)

    async def do_cut_a_busy_startd_off_and_restart_all(self):
        if (drone := self.do_cut_a_busy_startd_off()) and self.do_restart_collector():
            return await self.do_restart_tardis() and drone

    def silence(self, startd, end):
        self.world.drop_ads(startd.drone)
        startd.silent_until = startd.next_update = max(startd.silent_until, end)

    def do_lose_one_ad(self):
        if (startd := self.some_startd()) and self.gap("overlay", 480):
            self.silence(startd, self.until(100, 480))
            return startd.drone

    def do_lose_one_ad_for_too_long(self):
        if (startd := self.some_startd()) and self.gap("overlay", 1100):
            self.silence(startd, self.until(950, 1000, 1100))
            return self.referee.excuse(startd.drone)

    async def do_lose_all_ads(self):
        """Only a pool that was in order shows this as a mass absence"""
        if (startds := await self.in_order(3)) and self.gap("overlay", 3000):
            self._spare_tardis_until = end = self.until(1500, 3000)
            for startd in startds:
                self.silence(startd, end)
            await self.history.advance(1100)  # a job that ends sooner would explain it
            return f"of {len(startds)} until {end:.0f}"

    def do_go_to_owner_briefly(self):
        if (startd := self.some_startd()) and self.gap("overlay", 480):
            startd.owner_until, startd.next_update = self.until(100, 480), now()
            return startd.drone

    def do_go_to_owner(self):
        if startd := self.some_startd():
            startd.owner_until, startd.next_update = math.inf, now()
            return self.referee.doom(startd.drone)

    def do_spoil_a_ratio(self):
        if startd := self.some_startd():
            startd.ratio = self.random.choice([None, math.nan, "high"])
            return startd.drone

    def do_kill_startd(self):
        if startd := self.some_startd():
            self.world.kill(startd)
            return self.referee.doom(startd.drone)

    # Schedds

    def do_restart_schedd(self):
        schedd = self.some_schedd()
        schedd.down_until = self.until(5, 100, 900, 4000)
        return f"{schedd.label} until {schedd.down_until:.0f}"

    def do_restart_schedd_and_its_jobs(self):
        """It was down for longer than their lease"""
        if not (schedd := self.some_schedd()).reachable:
            return None
        schedd.down_until = self.until(2500, 4000)
        for job in schedd.jobs.values():
            if job.status == RUNNING and drone_of(job) not in {
                *self.referee.doomed,
                None,
            }:
                job.move(IDLE)
                self.referee.excuse(drone_of(job))
        return f"{schedd.label} until {schedd.down_until:.0f}"

    def do_freeze_schedd(self):
        schedd = self.some_schedd()
        schedd.frozen_until = self.until(60, 200, 900)
        return f"{schedd.label} until {schedd.frozen_until:.0f}"

    def do_fail_every_other_query(self):
        schedd = self.some_schedd()
        schedd.flaky_until = self.until(600, 3000)
        return f"{schedd.label} until {schedd.flaky_until:.0f}"

    def do_freeze_schedd_in_a_submit(self):
        if drones := self.order_at(schedd := self.some_schedd(), 1):
            schedd.frozen_until = self.until(200, 900)
        return drones

    def do_commit_a_submit_very_late(self):
        schedd, delay = self.some_schedd(), self.random.choice([200, 400, 4000])

        def withhold():
            late, schedd.pending = schedd.pending, []
            schedd.withheld += late
            for tags in late:
                for tag in tags:
                    self.referee.excuse(tag["uuid"])

            def commit():
                schedd.withheld = [t for t in schedd.withheld if t not in late]
                schedd.pending += late

            self.until(delay, then=commit)

        if drones := self.order_at(schedd, 1):
            schedd.frozen_until = self.until(130, then=withhold)
            self.until(delay + 200)
        return drones

    def do_lose_replies(self):
        (schedd := self.some_schedd()).lose += 2
        return self.order_at(schedd)

    def do_repeat_commands(self):
        (schedd := self.some_schedd()).repeat += 2
        return self.order_at(schedd)

    def do_answer_with_an_empty_queue(self):
        if self.gap("queue", 100):
            (schedd := self.some_schedd()).blind_until = self.until(100)
            return schedd.label

    async def do_answer_with_the_first_row(self):
        """For much longer than the site's grace.absence"""
        if await self.in_order(2):
            (schedd := self.some_schedd()).curt_until = self.until(600, 2 * AD_LIFETIME)
            await self.history.advance(schedd.curt_until - now() + 100)
            return schedd.label

    def do_limit_jobs(self):
        schedd = self.some_schedd()
        schedd.limit = len(schedd.jobs) + 1
        self.until(600, then=lambda: setattr(schedd, "limit", None))
        return self.order_at(schedd)

    def do_forbid_removals(self):
        (schedd := self.some_schedd()).forbidden = True
        self.until(600, 2000, then=lambda: setattr(schedd, "forbidden", False))
        return schedd.label

    def do_lose_queue(self):
        if not (schedd := self.some_schedd()).reachable:
            return None
        jobs = [job for job in schedd.jobs.values() if drone_of(job)]
        # A stated limit: a stranger's job of the same id and minute passes for ours.
        young = any(schedd.clock() - job.queued < 70 for job in jobs)
        schedd.lose_queue()
        for job in jobs:
            self.referee.job_lost(job)
        for _ in range(0 if young else self.random.choice([0, 4])):
            schedd.add([{}, {}])  # other people's
        self.order_at(schedd)
        return schedd.label

    # Jobs

    def do_remove_job(self):
        if job := self.some_job(IDLE, RUNNING):
            job.move(REMOVED)
            return self.referee.job_lost(job)

    def do_end_job(self):
        if job := self.some_job(RUNNING):
            job.move(COMPLETED, exit_code=self.random.choice([0, 1]))
            return self.referee.job_lost(job)

    def do_suspend_job(self):
        if job := self.some_job(RUNNING):
            job.move(SUSPENDED)
            return self.referee.job_lost(job)

    def do_evict_job(self):
        if job := self.some_job(RUNNING):
            job.move(IDLE)
            return self.referee.excuse(drone_of(job))

    def do_restart_job(self):
        """It exits and runs again between two queries"""
        if (job := self.some_job(RUNNING)) and self.gap("overlay", 90):
            job.requeue(exit_code=1)
            self.world.drop_ads(drone_of(job))
            self.world.start(job)
            # It is a new startd, which knows nothing of a drain or of its last ad.
            if drone_of(job) in self.daemon.cancelled:
                self.referee.excuse(drone_of(job))
            return drone_of(job)

    async def do_cancel_a_grid_job_that_shows_as_idle(self):
        job = await self.idle_job() if self.history.layout.grid else None
        if job and "pilot" not in job.notes:
            self.world.start(job, lag=self.until(1500) - now())
            await self.history.advance(self.random.choice([100, 500]))
            if (startd := self.world.startds.get(job)) and self.random.random() < 0.5:
                self.silence(startd, self.until(480))
            if drone_of(job) in self.daemon.drones:
                self.daemon.cancel(drone_of(job))
                return self.referee.excuse(drone_of(job))

    async def do_start_a_second_job(self):
        """A submit that was repeated, and that we see only after the schedd's outage"""
        job = self.some_job(RUNNING)
        if job and job.uuid in self.daemon.drones and "pilot" not in job.notes:
            (second,) = job.schedd.add([{"uuid": job.uuid, "site": job.site}])
            self.world.start(job.schedd.jobs[second])
            job.schedd.down_until = self.until(5, 900)
            return self.referee.excuse(job.uuid)

    async def do_hold_job_briefly(self):
        if job := await self.idle_job():
            job.move(HELD)
            job.notes["release"] = self.until(240)
            if job.interruptions > 1:  # the holds of one job add up
                self.referee.excuse(drone_of(job))
            return drone_of(job)

    def do_hold_job(self):
        if job := self.some_job(IDLE, RUNNING):
            job.move(HELD)
            return self.referee.job_lost(job)

    async def do_never_spool(self):
        """The client has died between the commit and the spooling"""
        drones = (
            self.order_at(schedd, 1) if (schedd := self.some_schedd()).spools else ()
        )
        await self.history.advance(10)
        for job in schedd.jobs.values():
            if job.uuid in drones and job.hold_code == SPOOLING:
                job.notes["release"] = math.inf
                self.until(3600)
                return self.referee.job_lost(job)

    def do_hold_at_each_start(self):
        """And release it, as ``periodic_release`` would"""

        def pilot(job):
            job.move(HELD)
            job.notes["release"] = now() + pause

        pause = self.random.choice([0, 100])
        return self.spoil(pilot, lasts=3000)

    def do_exit_at_each_start(self):
        """And stay queued, as with ``max_retries``"""
        return self.spoil(lambda job: job.requeue(exit_code=1), lasts=3000)

    def do_never_start_a_startd(self):
        if self.history.layout.join != "off":
            return self.spoil(lambda job: None, lasts=1800)

    async def spoil(self, pilot, lasts):
        if job := await self.idle_job():
            job.notes["pilot"] = pilot
            self.until(lasts)
            return self.referee.job_lost(job)

    def do_break_the_pilot(self):
        """New jobs of one schedd end as soon as they start, until it is mended"""
        schedd, code = self.some_schedd(), self.random.choice([0, 1, None])

        def pilot(job):
            job.move(REMOVED if code is None else COMPLETED, exit_code=code)
            self.referee.job_lost(job)

        schedd.new_notes = {"pilot": pilot}
        self.until(1000, 2500, then=lambda: setattr(schedd, "new_notes", {}))
        self.history.wanted = max(self.history.wanted, 3)
        for _ in range(3):
            self.until(0, 300, 600, 900, then=lambda: self.order_at(schedd, 3))
        self.until(800, 1200, then=self.do_cancel_waiting_drones)
        return schedd.label

    def do_hold_again_after_removal(self):
        """A grid job whose proxy is gone"""
        if job := self.some_job(IDLE, RUNNING):
            job.held_after_removal = True
            job.move(HELD)
            self.until(3600)
            return self.referee.job_lost(job)

    # TARDIS

    def do_order_drones(self):
        return self.history.order(2)

    def do_cancel_drone(self):
        if self.daemon.drones:
            self.daemon.cancel(uuid := self.random.choice(list(self.daemon.drones)))
            return uuid

    def do_cancel_waiting_drones(self):
        state = self.history.registry.state
        drones = [d for d in self.daemon.drones if state(d) in ("Request", "Booting")]
        for drone in drones:
            self.daemon.cancel(drone)
        return drones

    async def do_cancel_drone_as_it_starts(self):
        """Its payload begins between our last look at the queue and the removal"""
        job = await self.idle_job()
        if job and drone_of(job) in self.daemon.drones and "pilot" not in job.notes:
            self.daemon.cancel(drone_of(job))
            act = job.schedd.act

            async def start_first(action, jobs, reason):
                idle = job.status == IDLE and job not in self.world.startds
                if idle and any(other.id == job.id for other in jobs):
                    self.world.start(job)
                    if job in self.world.startds and self.world.overlay_schedds:
                        self.world.employ(self.world.startds[job], 1200)
                return await act(action, jobs, reason)

            job.schedd.act = start_first
            return drone_of(job)

    def _pause(self, kind):
        site = self.random.choice(["", *(s for s, _ in self.history.layout.routes)])
        end = self.until(100, 2000, 6000)
        self.history.give(kind, end - now(), site)
        return f"{site} until {end:.0f}"

    def do_pause_submits(self):
        paused = self._pause(OrderKind.SUBMITS)
        self.history.order()
        return paused

    def do_pause_shutdowns_as_a_startd_dies(self):
        self.do_kill_startd()
        return self._pause(OrderKind.SHUTDOWNS)

    def do_order_drains(self):
        drones = [d for d in self.history.registry.rows if self.random.random() < 0.5]
        self.history.give(OrderKind.DRAIN, math.inf, drones=tuple(drones))
        return [self.referee.doom(drone) for drone in drones]

    async def do_restart_tardis(self):
        if now() < self._spare_tardis_until:
            return None
        end = self.until(0, 0, 100, 3000)
        await self.history.restart(end - now())
        if self.random.random() < 0.3:
            self.history.registry.unreadable_until = end + 100
        return f"until {end:.0f}"

    async def do_lose_the_registry(self):
        """Jobs without tags would be nobody's"""
        history = self.history
        tagged = all(job.uuid or not drone_of(job) for job in self.world.jobs())
        if tagged and (lost := set(history.registry.rows)):
            if await self.do_restart_tardis():
                history.registry.rows.clear()
                self.referee.gone |= lost
                self.referee.unwatched |= lost
                return sorted(map(self.referee.doom, lost))

    async def do_restart_tardis_in_a_submit(self):
        if now() >= self._spare_tardis_until and self.history.order(2):
            schedd = self.some_schedd()
            await self.history.advance(self.random.choice([0.5, 1.07, 6]))
            if self.random.random() < 0.5:
                schedd.down_until = self.until(300)
            return await self.do_restart_tardis()

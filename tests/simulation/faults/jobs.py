"""Faults of the drones' jobs"""

import math

from tardis_resilient.core.model.ads import SPOOLING
from tests.support.clock import now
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

from ..world import drone_of
from .base import BaseFaults


class JobFaults(BaseFaults):
    def do_remove_job(self):
        if job := self.some_job(IDLE, RUNNING):
            job.move(REMOVED)
            return self.referee.job_lost(job)

    def do_end_job(self):
        if job := self.some_job(RUNNING):
            job.move(COMPLETED, exit_code=self.random.choice([0, 1]))
            return self.referee.job_lost(job)

    def suspend(self, job, *seconds):
        def resume():
            if job.status == SUSPENDED and job.notes.pop("suspended_by_site", False):
                job.move(RUNNING)

        job.notes["suspended_by_site"] = True
        job.move(SUSPENDED)
        return self.until(*seconds, then=resume)

    def do_suspend_job_briefly(self):
        """For less than grace.suspended"""
        if (job := self.some_job(RUNNING)) and self.gap("overlay", 240):
            return f"{drone_of(job)} until {self.suspend(job, 8, 100, 240):.0f}"

    def do_suspend_job(self):
        """For good, or for longer than grace.suspended"""
        if job := self.some_job(RUNNING):
            if self.random.random() < 0.5:
                job.move(SUSPENDED)
                return self.referee.job_lost(job)
            end = self.suspend(job, 600, 2000)
            return f"{self.referee.excuse(drone_of(job))} until {end:.0f}"

    async def do_give_a_job_an_unknown_status(self):
        """Before the job runs, and for longer than grace.join"""
        if job := await self.idle_job():
            job.move(self.random.choice([BLOCKED, PREPARING]))
            job.notes["release"] = self.until(100, 3000)
            return drone_of(job)

    def do_evict_job_and_leave_its_ad(self):
        """Its startd is killed, and the job may run again on another host at once"""
        if (job := self.some_job(RUNNING)) and job in self.world.startds:
            self.world.kill(self.world.startds[job])
            job.move(IDLE)
            if self.random.random() < 0.5:
                self.world.start(job)
            if drone_of(job) in self.daemon.drones and self.random.random() < 0.3:
                self.daemon.cancel(drone_of(job))
            return self.referee.excuse(drone_of(job))

    def do_evict_job(self):
        if job := self.some_job(RUNNING):
            job.move(IDLE)
            return self.referee.excuse(drone_of(job))

    def do_restart_job(self):
        """It exits and runs again between two queries"""
        if (job := self.some_job(RUNNING)) and self.gap("overlay", 90):
            job.requeue(exit_code=1)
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

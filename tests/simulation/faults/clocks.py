"""Standstills of TARDIS, and steps of the date on any machine"""

import asyncio
from unittest.mock import patch

from tests.support.clock import now

from ..world import drone_of
from .base import BaseFaults

#: seconds by which a date steps, until it is set right again
_STEPS = (-600, 40 * 86400)


class ClockFaults(BaseFaults):
    def stand_still(self, *choices):
        if not self.history.tardis_runs:
            return None
        seconds = self.random.choice(choices or (45, 300, 1000, 3000, 8000))
        suspended, began = self.random.random() < 0.5, now()
        self.history.stand_still(seconds, suspended)
        if self.pauses_end > began:  # A pause may last that much longer.
            self.pauses_end += seconds
            self.over_at = max(self.over_at, self.pauses_end)
        how = "suspended" if suspended else "stopped"
        return f"{how} from {began:.0f} until {now():.0f}"

    def do_stand_still(self):
        return self.stand_still()

    async def stand_still_in_a_query(self, daemons, limit):
        """One of these daemons has answered, and TARDIS reads that much later"""
        struck, deadline = [], now() + limit

        def watcher(_):
            if not struck:
                struck.append(self.stand_still())

        for daemon in daemons:
            daemon.watchers.append(watcher)
        while not struck and now() < deadline:
            await self.history.advance(20)
        for daemon in daemons:
            daemon.watchers.remove(watcher)
        return struck and struck[0]

    async def do_stand_still_in_a_query(self):
        daemons = self.random.choice([self.world.collectors, self.world.schedds])
        return await self.stand_still_in_a_query(daemons, 120)

    async def do_stand_still_in_a_payload_check(self):
        """The drone has no ad and no payload. It may get both in the standstill."""
        if startd := self.world.overlay_schedds and self.idle_startd():
            self.silence(startd, self.until(2000))
            self.referee.excuse(startd.drone)
            return await self.stand_still_in_a_query(self.world.overlay_schedds, 1200)

    async def do_stand_still_while_a_schedd_is_silent(self):
        if struck := await self.do_cut_a_busy_startd_off_and_stop_its_schedd():
            await self.history.advance(self.random.choice([100, 1000]))
            return (how := self.stand_still()) and f"{struck}, {how}"

    async def as_tardis_stops(self, drone, happen, limit):
        """Call ``happen`` between the drone's payload check and its suspend"""
        row, calls, deadline = self.history.registry.rows[drone], [], now() + limit
        agent = self.daemon.agents[row.site, row.machine_type]

        async def stop_resource(attributes, stop=agent.stop_resource):
            if attributes.drone_uuid == drone and not calls:
                calls.append(asyncio.get_running_loop().call_later(0.5, happen))
            await stop(attributes)

        with patch.object(agent, "stop_resource", stop_resource):
            while not calls and now() < deadline:
                await self.history.advance(20)
        await self.history.advance(1)
        return bool(calls)

    async def do_stand_still_before_a_stop(self):
        """TARDIS has given up a drone, which comes back in the standstill"""

        def come_back():
            startd.silent_until = startd.next_update = startd.idle_until = now()
            self.stand_still(300, 1000)

        if startd := self.daemon.agents and self.idle_startd():
            self.silence(startd, self.until(1500))
            drone = self.referee.excuse(startd.drone)
            return await self.as_tardis_stops(drone, come_back, limit=1500) and drone

    async def do_stand_still_in_a_pause(self):
        paused = self.pause_something()
        await self.history.advance(self.random.choice([1, 100]))
        return paused and (how := self.stand_still()) and f"{paused}, {how}"

    def _may_step(self, schedds, seconds):
        """Only its age ties a job to its drone, if the job has no tags and no uuid.

        So the running process must have found such jobs before a clock steps.
        """
        jobs = (job for schedd in schedds for job in schedd.jobs.values())
        if all(job.uuid or job.named or not drone_of(job) for job in jobs):
            return True
        troubles = [self.daemon.started, self.history.registry.unreadable_until]
        for s in schedds:
            troubles += s.down_until, s.frozen_until, s.flaky_until, s.blind_until
        if found := self.history.tardis_runs and now() > max(troubles) + 300:
            self.spare_tardis(now() + seconds + 20)
        return found

    async def do_step_the_date(self):
        """Only a process that has seen the right date can notice the step"""
        history, seconds = self.history, self.random.choice([300, 1000, 3000])
        await history.advance(60)
        if now() < max(self.date_wrong_until, self.daemon.started) + 60:
            return None
        if history.tardis_runs and self._may_step(self.world.schedds, seconds):
            history.date_error = self.random.choice(_STEPS)
            self.date_wrong_until = self.until(
                seconds, then=lambda: setattr(history, "date_error", 0)
            )
            if self.pauses_end > now():  # A new process has only the date for that.
                self.spare_tardis(max(self.date_wrong_until, self.pauses_end))
            return f"by {history.date_error} until {self.date_wrong_until:.0f}"

    async def do_step_the_date_in_a_pause(self):
        paused = self.pause_something()
        stepped = await self.do_step_the_date()
        self.history.order()
        return paused and stepped and f"{paused}, {stepped}"

    def step_clock(self, daemon, seconds):
        step = self.random.choice(_STEPS)
        daemon.skew += step
        end = self.until(
            seconds, then=lambda: setattr(daemon, "skew", daemon.skew - step)
        )
        return f"by {step} until {end:.0f}"

    def do_step_the_clock_of_a_schedd(self):
        schedd, seconds = self.some_schedd(), self.random.choice([300, 1000])
        return self._may_step([schedd], seconds) and self.step_clock(schedd, seconds)

    def do_step_the_clock_of_a_collector(self):
        """A step ahead makes all of its ads expire"""
        if self.gap("overlay", 1300):
            return self.step_clock(self.random.choice(self.world.collectors), 1000)

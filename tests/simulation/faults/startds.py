"""Faults of the drones' startds and of their ads"""

import math

from tests.support.clock import now
from tests.support.statuses import COMPLETED

from .base import BaseFaults


class StartdFaults(BaseFaults):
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
            # A new process would not know that the drones have vanished together.
            self.spare_tardis(end := self.until(1500, 3000))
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

    def do_let_idle_drones_leave(self):
        """As by ``DAEMON_SHUTDOWN``, after which ``condor_master`` exits with 99"""
        idle = [s for s in self.working_startds() if s.job.schedd.reachable]
        idle = [startd for startd in idle if not startd.payload]
        for startd in idle:
            startd.job.move(COMPLETED, exit_code=99)
            self.world.shut_down(startd)
        return [self.referee.job_lost(startd.job) for startd in idle]

    async def do_start_a_second_startd(self):
        """One job has two startds for a while. The second may die, or be cut off."""
        if not (first := self.some_startd()):
            return None
        world, job = self.world, first.job
        second = world.second_startds[job] = world.new_startd(job)

        def leave():
            if world.second_startds.get(job) is second:
                world.shut_down(world.second_startds.pop(job))

        end = self.until(2000, 5000, then=leave)
        fate = self.random.choice(["works", "dies", "is cut off"])
        # A startd that is cut off before any poll has listed it leaves no sign.
        waits = [400] if fate == "is cut off" else [100, 400]
        await self.history.advance(self.random.choice(waits))
        if fate == "dies":
            world.kill(second)
        elif fate == "is cut off":
            self.silence(second, end)
            self.referee.excuse(second.drone)
        if first.drone in self.daemon.drones and self.random.random() < 0.5:
            self.daemon.cancel(first.drone)
        return f"{first.drone} {fate} until {end:.0f}"

"""What COBalD and the operators do, and restarts of TARDIS"""

from tardis_resilient.core.orders import OrderKind
from tests.support.clock import now
from tests.support.statuses import IDLE

from ..world import drone_of
from .base import BaseFaults


class TardisFaults(BaseFaults):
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
        """An order that is written as the date steps could mean either date"""
        if abs(now() - self.date_wrong_until) < 100:
            return None
        site = self.random.choice(["", *(s for s, _ in self.history.layout.routes)])
        end = self.until(100, 2000, 6000)
        self.pauses_end = max(self.pauses_end, end)
        if self.history.date_error:
            if not self.history.tardis_runs:
                return None
            self.spare_tardis(max(end, self.date_wrong_until))
        self.history.give(kind, end - now(), site)
        return f"{kind.value} {site} until {end:.0f}"

    def pause_something(self):
        kinds = self.do_pause_submits, self.do_pause_shutdowns_as_a_startd_dies
        return self.random.choice(kinds)()

    def do_pause_submits(self):
        paused = self._pause(OrderKind.SUBMITS)
        self.history.order()
        return paused

    def do_pause_shutdowns_as_a_startd_dies(self):
        self.do_kill_startd()
        return self._pause(OrderKind.SHUTDOWNS)

    def do_order_drains(self):
        if now() < self.date_wrong_until + 100:
            return None
        drones = [d for d in self.history.registry.rows if self.random.random() < 0.5]
        self.history.give(OrderKind.DRAIN, 365 * 86400, drones=tuple(drones))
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

"""Faults of the overlay's collectors"""

from tests.support.clock import now

from .base import BaseFaults


class CollectorFaults(BaseFaults):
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

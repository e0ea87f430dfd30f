"""Faults of the schedds that have the payloads"""

import math

from tests.support.clock import now

from .base import BaseFaults


class OverlayScheddFaults(BaseFaults):
    def stop_overlay_schedd(self, overlay_schedd, *seconds):
        """Nobody could see it if a schedd renewed its leases between two queries"""
        if now() < max(overlay_schedd.down_until, overlay_schedd.frozen_until) + 300:
            return None
        how = self.random.choice(["down_until", "frozen_until"])
        setattr(overlay_schedd, how, end := self.until(*seconds))
        for collector in self.world.collectors if how == "down_until" else ():
            collector.schedds.discard(overlay_schedd.name)
        return f"{overlay_schedd.name} {how} {end:.0f}"

    def do_stop_overlay_schedds(self):
        """One of them, or a third of many"""
        schedds = self.world.overlay_schedds
        chosen = self.random.sample(schedds, math.ceil(len(schedds) / 3))
        stopped = (self.stop_overlay_schedd(s, 60, 600, 2000, 5000) for s in chosen)
        return [each for each in stopped if each]

    async def do_cut_a_busy_startd_off_and_stop_its_schedd(self):
        """The schedd comes back before the payload's lease ends, or afterwards"""
        if not (startd := self.busy_startd()):
            return None
        await self.history.advance(self.random.choice([1, 100, 100]))
        self.silence(startd, self.until(3000, 6000))
        self.referee.excuse(startd.drone)
        await self.history.advance(self.random.choice([1, 1200]))
        if payload := startd.payload:
            seconds = 1000, payload.lease - 100, payload.lease + 600
            stopped = self.stop_overlay_schedd(payload.overlay_schedd, *seconds)
            return stopped and f"{startd.drone}, {stopped}"

    async def do_lose_a_startd_while_an_overlay_schedd_is_frozen(self):
        def freeze():
            self.world.overlay_schedds[0].frozen_until = self.until(400)

        windows = self.history.layout.windows
        if self.world.overlay_schedds and (startds := await self.in_order()):
            lease = max(self.history.layout.leases)
            suspect = windows.collector_warmup + windows.absence
            within = suspect + max(windows.absence, lease)
            return await self.outlive(startds[0], within, freeze)

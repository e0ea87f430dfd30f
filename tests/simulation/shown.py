"""What HTCondor has shown to one process of TARDIS, and what that process could ask.

The referee needs this for one question: could any program in the place of ours have
known of a payload? The answer depends only on the world, and on the answers that the
model's daemons have really given.
"""

import math

from tests.support.clock import now

from .world import LEASE

#: Nobody who polls once a minute can react to a change in fewer seconds. That is one
#: poll, one heartbeat of TARDIS, and a command that waits for a slow schedd.
REACTION = 200


class Shown:
    def __init__(self, world):
        self._world = world
        #: for each collector and overlay schedd: when its last outage began and ended
        self._outages = {}
        self.forget()
        for collector in world.collectors:
            collector.watchers.append(self._collector_answered)
        for overlay_schedd in world.overlay_schedds:
            overlay_schedd.watchers.append(self._schedd_answered)

    def forget(self):
        """A new process has been shown nothing"""
        self._schedd_names, self._startds = set(), set()
        self._in_an_ad, self._in_a_queue = set(), set()

    def _collector_answered(self, collector):
        self._schedd_names |= collector.schedds
        for startd in self._world.all_startds():
            if startd.ad_at(collector):
                self._startds.add(startd)
                if startd.payload and _is_in_ad(startd.payload, collector):
                    self._in_an_ad.add(startd.payload)

    def _schedd_answered(self, overlay_schedd):
        self._in_a_queue.update(overlay_schedd.running)

    def tick(self):
        at = now()
        for daemon in (*self._world.collectors, *self._world.overlay_schedds):
            if (ends := max(daemon.down_until, daemon.frozen_until)) > at:
                began, ended = self._outages.get(daemon, (at, at))
                self._outages[daemon] = began if at < ended else at, ends
            elif daemon in self._outages and self._outages[daemon][1] > at:
                self._outages[daemon] = self._outages[daemon][0], at

    def _is_up(self, daemon, at):
        _, ended = self._outages.get(daemon, (0, -math.inf))
        return daemon.reachable and at - ended >= REACTION

    def could_know(self, payload, at):
        """Whether any program could know at that time that the drone has the payload"""
        startd, schedd = payload.startd, payload.overlay_schedd
        collectors = [c for c in self._world.collectors if c.hears]
        if at - payload.began < REACTION:
            return False
        if startd.drone not in startd.name and startd not in self._startds:
            return False  # Nothing has said to which drone this startd belongs.
        if payload in self._in_a_queue:
            return True
        if payload in self._in_an_ad:
            if any(self._is_up(c, at) and _is_in_ad(payload, c) for c in collectors):
                return True
        named = schedd.name in self._schedd_names
        if self._is_up(schedd, at):
            return named or any(self._is_up(c, at) for c in collectors)
        # The schedd cannot be asked. An ad does not say which lease its payload has.
        began, ended = self._outages.get(schedd, (at, at))
        return named and payload in self._in_an_ad and min(ended, at) - began < LEASE


def _is_in_ad(payload, collector):
    ad = payload.startd.ad_at(collector, payload.slot)
    return ad is not None and ad.slot.payloads > 0 and ad.heard >= payload.began

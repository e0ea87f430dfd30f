"""Slow down the submits of a machine type whose drones keep breaking"""

import math

from ...settings import SiteSettings
from ..model.drone import Drone, Intent
from ..model.outcome import Outcome
from ..model.reasons import Reason


class Backoff:
    """While it lasts, one *trial* drone at a time shows whether the fault is mended"""

    def __init__(self, machine_type: str, settings: SiteSettings):
        self._machine_type, self._settings = machine_type, settings.backoff
        self._lifetime = settings.lifetime
        self._broken_in_a_row = 0
        #: the current wait between submits, 0 while they flow freely
        self.pause = 0.0
        #: when the next trial may begin
        self.opens_at = 0.0
        self.trial: Drone | None = None
        #: when TARDIS last cancelled a trial drone, which shows that demand has dipped
        self._trial_cancelled_at = -math.inf

    def sends_on(self, waiting_since: float, now: float) -> bool:
        """Whether it has ended, or demand has dipped, since a drone began to wait"""
        self._drop_cancelled_trial(now)
        return not self.pause or self._trial_cancelled_at >= waiting_since

    def admit(self, drone: Drone, now: float) -> bool:
        """Whether the drone may be submitted now"""
        self._drop_cancelled_trial(now)
        if self._settings is None or not self.pause or drone is self.trial:
            return True
        if now < self.opens_at:
            return False
        # A trial that stays idle shows nothing, and must not keep its place for ever.
        self.trial = drone
        self.opens_at = now + self._settings.maximum + self._lifetime
        return True

    def drone_broke(self, drone: Drone, out: Outcome) -> None:
        self._broken_in_a_row += 1
        if self._settings is None or self._broken_in_a_row < self._settings.after:
            return
        # The rest of a broken bulk tells nothing new.
        if not self.pause or drone is self.trial:
            doubled = min(2 * self.pause, self._settings.maximum)
            self.pause = doubled or self._settings.initial
            self.opens_at, self.trial = out.now + self.pause, None
            out.decide(
                Reason.BACKOFF_BEGAN,
                drone,
                machine_type=self._machine_type,
                broken=self._broken_in_a_row,
                pause=self.pause,
            )

    def drone_lasted(self, drone: Drone, out: Outcome) -> None:
        if self.pause:
            out.decide(Reason.BACKOFF_ENDED, drone, machine_type=self._machine_type)
        self._broken_in_a_row, self.pause, self.trial = 0, 0.0, None

    def drone_left(self, drone: Drone, now: float) -> None:
        """If it was the trial, it has shown nothing: the next need not wait"""
        self._drop_cancelled_trial(now)
        if drone is self.trial:
            self.trial, self.opens_at = None, now

    def _drop_cancelled_trial(self, now: float) -> None:
        if self.trial is not None and self.trial.intent is not Intent.KEEP:
            self.trial, self.opens_at, self._trial_cancelled_at = None, now, now

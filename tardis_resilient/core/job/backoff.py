"""Slow down the submits of a machine type whose drones keep breaking."""

from ...settings import SiteSettings
from ..model.drone import Drone, Intent
from ..model.outcome import Outcome
from ..model.reasons import Reason


class Backoff:
    """The backoff of one machine type at one site.

    A backoff begins when ``backoff.after`` drones in a row were broken. While it lasts,
    only one *trial* drone at a time is submitted, and the delay between two trials
    doubles. The backoff ends with the first sound drone. ``health.py`` says which
    drones are broken and which are sound.
    """

    def __init__(self, machine_type: str, settings: SiteSettings):
        self._machine_type = machine_type
        self._settings, self._lifetime = settings.backoff, settings.lifetime
        self.broken_in_a_row = 0
        #: The seconds between two trials. It is 0 while there is no backoff.
        self.delay = 0.0
        #: When the next trial may begin.
        self.next_trial_at = 0.0
        #: The drone that is on trial, or None.
        self.trial: Drone | None = None
        #: When TARDIS last cancelled a trial drone, or None.
        self._trial_cancelled_at: float | None = None

    def wait_is_over(self, waiting_since: float, now: float) -> bool:
        """Return whether the backoff has ended or the demand has dropped since then."""
        self._drop_cancelled_trial(now)
        cancelled_at = self._trial_cancelled_at
        demand_dropped = cancelled_at is not None and cancelled_at >= waiting_since
        return not self.delay or demand_dropped

    def admit(self, drone: Drone, now: float) -> bool:
        """Return whether the drone may be submitted now, if need be as the trial."""
        self._drop_cancelled_trial(now)
        if self._settings is None or not self.delay or drone is self.trial:
            return True
        if now < self.next_trial_at:
            return False
        # A trial whose job stays idle shows nothing, so it must give way some time.
        self.trial = drone
        self.next_trial_at = now + self._settings.maximum + self._lifetime
        return True

    def drone_broke(self, drone: Drone, out: Outcome) -> None:
        self.broken_in_a_row += 1
        if self._settings is None or self.broken_in_a_row < self._settings.after:
            return
        # Drones that were submitted before the backoff began do not lengthen the delay.
        if not self.delay or drone is self.trial:
            doubled = min(2 * self.delay, self._settings.maximum)
            self.delay = doubled or self._settings.initial
            self.next_trial_at, self.trial = out.now + self.delay, None
            out.decide(
                Reason.BACKOFF_BEGAN,
                drone,
                machine_type=self._machine_type,
                broken=self.broken_in_a_row,
                pause=self.delay,
            )

    def drone_was_sound(self, drone: Drone, out: Outcome) -> None:
        if self.delay:
            out.decide(Reason.BACKOFF_ENDED, drone, machine_type=self._machine_type)
        self.broken_in_a_row, self.delay, self.trial = 0, 0.0, None

    def drone_left(self, drone: Drone, now: float) -> None:
        """Let the next trial begin at once, if the trial has ended without a result."""
        self._drop_cancelled_trial(now)
        if drone is self.trial:
            self.trial, self.next_trial_at = None, now

    def _drop_cancelled_trial(self, now: float) -> None:
        if self.trial is not None and self.trial.intent is not Intent.KEEP:
            self.trial = None
            self.next_trial_at = self._trial_cancelled_at = now

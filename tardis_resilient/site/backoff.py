"""Slow down the submits of a machine type whose drones keep breaking. No I/O."""

import logging

from ..settings import BackoffSettings
from ..wording import span

logger = logging.getLogger("cobald.runtime.tardis.resilient.site")

#: a drone that has run for this many seconds lives; one that fails earlier is broken
LIVES_AFTER = 600


class Backoff:
    def __init__(self, label: str, settings: BackoffSettings | None):
        self._label, self._settings = label, settings
        self._broken = 0
        #: the current wait between submits, 0 while they flow freely
        self.pause = 0.0
        self.opens_at = 0.0
        #: the one drone that we let through to see whether the fault is mended
        self._scout: str | None = None

    def admit(self, uuid: str, now: float) -> bool:
        if not self.pause:
            return True
        if self._scout is None and now >= self.opens_at:
            self._scout = uuid
        return self._scout == uuid

    def broke(self, uuid: str, now: float) -> None:
        self._broken += 1
        if self._settings is None or self._broken < self._settings.after:
            return
        # The rest of a broken bulk tells nothing new.
        if not self.pause or uuid == self._scout:
            doubled = min(2 * self.pause, self._settings.maximum)
            self.pause = doubled or self._settings.initial
            self.opens_at, self._scout = now + self.pause, None
            logger.warning(
                "Backoff for %s: %d drones in a row were held or failed early. The next"
                " is submitted in %s, and one at a time until a drone lives.",
                *(self._label, self._broken, span(self.pause)),
            )

    def lives(self, uuid: str) -> None:
        if self.pause:
            logger.info("Backoff for %s is over: drone %s lives.", self._label, uuid)
        self._broken, self.pause, self._scout = 0, 0.0, None

    def left(self, uuid: str) -> None:
        """The drone is gone, and has shown neither the one nor the other"""
        if uuid == self._scout:
            self._scout = None

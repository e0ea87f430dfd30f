"""A timer that runs on evidence, and not on the clock."""

from dataclasses import dataclass


@dataclass(slots=True)
class EvidenceTimer:
    """Measures a run of answers that bring the same bad news, such as a missing job.

    The timer shows the time between the first and the latest of those answers. Time
    that has passed since the latest answer does not count, because nothing is known
    about it.
    """

    #: The number of answers in the run. The timer is stopped while this is 0.
    count: int = 0
    #: When the first and the latest answer came. ``skip_outage`` moves both.
    first: float = 0.0
    last: float = 0.0

    def add(self, at: float) -> None:
        """Count one more answer that brings the bad news."""
        if not self.count:
            self.first = at
        self.count += 1
        self.last = at

    def lasted(self, window: float) -> bool:
        """Return whether two of the answers lie at least ``window`` seconds apart."""
        return self.count >= 2 and self.last >= self.due(window)

    def due(self, window: float) -> float:
        """Return from when on a further answer completes ``window``."""
        return self.first + window

    def skip_outage(self, at: float, refresh: float) -> None:
        """Do not count the outage that has just ended. ``at`` is the time now.

        An outage adds half of ``refresh``, the seconds between two queries, to the
        timer, however long it lasted. If it added nothing, a daemon that fails every
        other query would keep a dead drone for ever.
        """
        if self.count:
            gap = max(at - refresh / 2 - self.last, 0)
            self.first += gap
            self.last += gap

    def reset(self) -> None:
        """Stop the timer, because the bad news no longer holds."""
        self.count = 0

    def restart(self, at: float) -> None:
        """Measure from this time on, although the bad news still holds."""
        self.count = min(self.count, 1)
        self.first = self.last = at

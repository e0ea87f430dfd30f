"""Bad news counts only once it has lasted"""

from dataclasses import dataclass


@dataclass(slots=True)
class EvidenceTimer:
    """A run of answers that all bring the same bad news, such as a missing job"""

    count: int = 0
    first: float = 0.0
    last: float = 0.0

    def add(self, at: float) -> None:
        """One more answer, given ``at`` this time, brings it"""
        if not self.count:
            self.first = at
        self.count += 1
        self.last = at

    def resume(self, at: float, refresh: float) -> None:
        """After an outage. However long it was, it counts as half a refresh.

        It must not count in full, and a daemon that fails every other query must not
        keep a drone for ever.
        """
        if self.count:
            gap = max(at - refresh / 2 - self.last, 0)
            self.first, self.last = self.first + gap, self.last + gap

    def reset(self) -> None:
        self.count = 0

    def restart(self, at: float) -> None:
        """The news still stands, but its time counts from here"""
        self.count, self.first, self.last = min(self.count, 1), at, at

    def lasted(self, window: float) -> bool:
        """Whether two of the answers lie at least ``window`` seconds apart.

        Time that has passed since the last answer is no evidence.
        """
        return self.count >= 2 and self.last - self.first >= window

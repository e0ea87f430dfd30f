"""The one debouncer: bad news counts only once it has lasted"""

from dataclasses import dataclass


@dataclass(slots=True)
class Debounce:
    """An unbroken run of answers that all lack something"""

    count: int = 0
    first: float = 0.0
    last: float = 0.0

    def miss(self, at: float) -> None:
        """One more answer, given ``at`` this time, lacks it"""
        if not self.count:
            self.first = at
        self.count += 1
        self.last = at

    def reset(self) -> None:
        self.count = 0

    def lasted(self, window: float) -> bool:
        """Whether two of the answers lie at least ``window`` seconds apart.

        Time that has passed since the last answer is no evidence.
        """
        return self.count >= 2 and self.last - self.first >= window

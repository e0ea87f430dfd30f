"""How old a collector is.

A collector starts empty, and fills as the daemons send their periodic updates. So any
collector can show that a drone is there, but only an old collector can show that a
drone is not there.

HTCondor has no one attribute that always tells when a collector started. Each answer
brings a few *signals*, and the youngest age that any signal gives counts. Without any
signal, a collector is as old as our unbroken run of answers from it.
"""

import math
from collections.abc import Mapping, Sequence

from ..model.ads import Start

#: Two stamps that differ by this many seconds or less name the same start. One of the
#: signals is the difference of two rounded numbers.
_SAME_START = 2
#: We remember this many past starts, because an ad can expire and come back.
_REMEMBERED_STARTS = 16
#: Stands in place of a signal's name if the answer has no signal.
UNBROKEN_RUN = "our unbroken run of answers"


class CollectorAge:
    """What the answers of one collector tell about its start, on our clock."""

    def __init__(self) -> None:
        #: The latest time at which the collector can have started.
        self.started = math.inf
        #: The name of the signal that gave this time.
        self.signal = "no answer yet"
        #: Rises each time that our run of answers is broken by a restart or an outage.
        self.runs = 0
        self._run_began = math.inf
        self._last_answer = -math.inf
        #: The start on our clock, for each signal and stamp that we have seen lately.
        self._starts: dict[tuple[str, int], float] = {}
        #: The stamp of each signal of the collector's present start.
        self.stamps: dict[str, int] = {}

    def take_over(self, stamps: Mapping[str, int]) -> None:
        """Compare the first answer with these stamps, which our last run has seen."""
        if not self.runs:
            self.stamps = dict(stamps)
            self._starts = dict.fromkeys(stamps.items(), math.inf)

    def at(self, now: float) -> float:
        """Return a lower bound of the collector's age in seconds."""
        return max(now - self.started, 0)

    def update(self, signals: Sequence[Start], now: float, *, after_gap: bool) -> bool:
        """Take in the signals of one answer, and return whether they show a restart.

        :param after_gap: whether this is the first answer, or the first after an outage
        """
        current, restarted = {}, False
        for signal, stamp, age in signals:
            earlier = [old for name, old in self._starts if name == signal]
            same = [old for old in earlier if abs(old - stamp) <= _SAME_START]
            if same:
                current[signal, same[0]] = min(now - age, self._starts[signal, same[0]])
            elif earlier:
                # The stamp has changed since our last answer. So the collector started
                # since then, whatever age a clock that has jumped makes it report.
                current[signal, stamp] = max(now - age, self._last_answer)
                restarted = True
            else:
                current[signal, stamp] = now - age
        # A collector that has just restarted has no ads at all, not even its own.
        emptied = not current and self.signal != UNBROKEN_RUN
        if restarted or emptied or after_gap:
            self._run_began = now
            self.runs += 1
        if current:
            youngest = max(current, key=lambda signal: current[signal])
            self.signal, self.started = youngest[0], current[youngest]
        else:
            self.signal, self.started = UNBROKEN_RUN, self._run_began
        past = [item for item in self._starts.items() if item[0] not in current]
        if restarted:
            # Forget the signals that this answer lacks. When they come back, their new
            # stamps tell of this same restart, and must not count as another one.
            seen = {signal for signal, _ in current}
            past = [(key, start) for key, start in past if key[0] in seen]
        self._starts = dict(past[-_REMEMBERED_STARTS:]) | current
        self.stamps = ({} if restarted else self.stamps) | dict(current.keys())
        self._last_answer = now
        return restarted

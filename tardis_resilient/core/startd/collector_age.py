"""How old a collector is, and hence whether its silence about a drone means anything.

A collector starts empty and fills as daemons send their periodic updates. Any
collector can show that a drone is there; only an old one can show that it is not.
"""

import math
from collections.abc import Sequence

from ..model.ads import Start

#: seconds by which a stamp may wobble: one of them is a difference of two roundings
_WOBBLE = 2
#: starts that we know again when an ad comes back after it has expired
_REMEMBERED = 16
UNBROKEN_RUN = "our unbroken run of answers"


class CollectorAge:
    """What one collector's answers tell of its age, in our monotonic clock"""

    def __init__(self, warmup: float):
        self.warmup = warmup
        #: the latest time at which it can have started
        self.born = math.inf
        #: the signal that gave ``born``
        self.signal = "no answer yet"
        #: changes at each restart and outage
        self.epoch = 0
        self.answering = False
        self._run_began = math.inf
        self._answered = -math.inf
        #: what each start that a signal has lately named tells of ``born``
        self._starts: dict[tuple[str, int], float] = {}

    def answer(self, starts: Sequence[Start], at: float) -> bool:
        """Take in the signals of an answer; true if they show a restart"""
        current, restarted = {}, False
        for signal, stamp, age in starts:
            earlier = [old for name, old in self._starts if name == signal]
            same = [old for old in earlier if abs(old - stamp) <= _WOBBLE]
            if same:
                current[signal, same[0]] = min(at - age, self._starts[signal, same[0]])
            elif earlier:
                # We saw it change, whatever age a jumping clock makes it claim.
                current[signal, stamp], restarted = max(at - age, self._answered), True
            else:
                current[signal, stamp] = at - age
        # A collector that has just come back has no ads at all, not even its own.
        emptied = not current and self.signal != UNBROKEN_RUN
        if restarted or emptied or not self.answering:
            self._run_began = at
            self.epoch += 1
        if current:
            (self.signal, _), self.born = max(current.items(), key=lambda item: item[1])
        else:
            self.signal, self.born = UNBROKEN_RUN, self._run_began
        past = [item for item in self._starts.items() if item[0] not in current]
        if restarted:
            # The signals that are still to come will tell of the same restart.
            told = {signal for signal, _ in current}
            past = [item for item in past if item[0][0] in told]
        self._starts = dict(past[-_REMEMBERED:]) | current
        self.answering, self._answered = True, at
        return restarted

    def outage(self) -> None:
        self.answering = False

    def age(self, now: float) -> float:
        return max(now - self.born, 0)

    def trusted(self, now: float) -> bool:
        return self.answering and now - self.born >= self.warmup

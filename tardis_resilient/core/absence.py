"""For how long a startd has been missing, and whether that is too long.

Two timers run. One counts every round in which a collector answers, towards
``grace.limit``. The other counts only the word of a collector that can show the
absence: one that is trusted, and has had the drone's ad. A round without such an answer
pauses a timer. A sighting resets both, and a restart of the collector the second.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from ..settings import OverlaySettings
from .collectors import Round
from .debounce import Debounce
from .drone import Absence
from .reasons import Reason


class Word(NamedTuple):
    """What the collectors that should have a drone's ad are worth in one round"""

    answered: bool
    #: infinite if they are not trusted
    trusted_since: float
    just_started: bool

    @property
    def trusted(self) -> bool:
        return self.trusted_since < math.inf


def word_of(answers: Round, listed_by: Collection[str]) -> Word:
    """One of those that have had the ad is enough. If none has, it takes them all."""
    sources = answers.sources
    if known := answers.addresses.intersection(listed_by):
        heard = [sources[address] for address in known if address in sources]
        since = min((source.trusted_since for source in heard), default=math.inf)
        return Word(bool(heard), since, all(source.just_started for source in heard))
    if len(sources) < len(answers.addresses):
        return Word(False, math.inf, False)
    since = max(source.trusted_since for source in sources.values())
    return Word(True, since, any(source.just_started for source in sources.values()))


def count_round(
    absence: Absence, word: Word, refresh: float, last_round: float, now: float
) -> None:
    """:param last_round: when the round before this ended, with or without answers"""

    def add(timer: Debounce) -> None:
        if timer.last < last_round:
            timer.resume(now, refresh)
        timer.add(now)

    add(absence.answered)
    if word.answered and word.trusted_since > absence.proven.last:
        absence.proven.reset()
    if word.trusted:
        add(absence.proven)


def overdue(
    absence: Absence, settings: OverlaySettings, undoubted: float, *, joining: bool
) -> Reason | None:
    """Why it has lasted too long, if it has.

    :param undoubted: seconds since the doubt after a mass absence has ended
    """
    if (window := settings.join if joining else settings.absence) is None:
        return None
    if absence.proven.lasted(window) and undoubted >= window:
        return Reason.NEVER_JOINED if joining else Reason.ABSENT_TOO_LONG
    if settings.limit is None:
        return None
    if joining:
        lasted = absence.answered.lasted(window + settings.limit)
        return Reason.NEVER_JOINED if lasted else None
    return Reason.LIMIT_REACHED if absence.answered.lasted(settings.limit) else None

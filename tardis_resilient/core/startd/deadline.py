"""For how long a startd has been missing, and whether that is too long.

Two timers run. One counts every round in which a collector answers, towards
``grace.limit``. The other counts only the word of a collector that can show the
absence: one that is trusted, and has had the drone's ad. A round without such an answer
pauses a timer. A sighting resets both, and a restart of the collector the second. After
a mass absence, the second starts anew in a copy, since hindsight may take that back.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from ...settings import OverlaySettings
from ..model.drone import Absence, Forecast
from ..model.reasons import Reason
from ..model.timer import EvidenceTimer
from .collectors import Round


class CollectorEvidence(NamedTuple):
    """What the collectors that should have a drone's ad are worth in one round"""

    answered: bool
    #: infinite if they are not trusted
    trusted_since: float
    just_started: bool
    #: when they are old enough to be trusted
    warm_at: float
    #: their addresses, as evidence
    whose: tuple[str, ...]

    @property
    def trusted(self) -> bool:
        return self.trusted_since < math.inf


def word_of(answers: Round, listed_by: Collection[str]) -> CollectorEvidence:
    """One of those that have had the ad is enough. If none has, it takes them all."""
    sources = answers.sources
    if known := answers.addresses.intersection(listed_by):
        heard = [sources[address] for address in known if address in sources]
        since = min((source.trusted_since for source in heard), default=math.inf)
        warm_at = min((source.warm_at for source in heard), default=math.inf)
        new = all(source.just_started for source in heard)
        whose = tuple(sorted(known.intersection(sources) or known))
        return CollectorEvidence(bool(heard), since, new, warm_at, whose)
    if silent := answers.addresses.difference(sources):
        return CollectorEvidence(
            False, math.inf, False, math.inf, tuple(sorted(silent))
        )
    since = max(source.trusted_since for source in sources.values())
    warm_at = max(source.warm_at for source in sources.values())
    new = any(source.just_started for source in sources.values())
    return CollectorEvidence(True, since, new, warm_at, tuple(sorted(sources)))


class Moment(NamedTuple):
    now: float
    #: when the round before this one ended, with or without answers
    last_round: float
    refresh: float

    def add_to(self, timer: EvidenceTimer) -> None:
        if timer.last < self.last_round:
            timer.resume(self.now, self.refresh)
        timer.add(self.now)


def count_round(
    absence: Absence, word: CollectorEvidence, doubt_until: float, at: Moment
) -> None:
    """:param doubt_until: the end of the doubt after the last mass absence"""
    at.add_to(absence.answered)
    if word.answered and word.trusted_since > absence.proven.last:
        absence.proven.reset()
        absence.undoubted.reset()
    if not word.trusted:
        return
    at.add_to(absence.proven)
    if at.now >= doubt_until:
        if absence.doubt_ended != doubt_until:
            absence.doubt_ended = doubt_until
            absence.undoubted.reset()
        at.add_to(absence.undoubted)


def overdue(
    absence: Absence, settings: OverlaySettings, doubt_until: float, *, joining: bool
) -> Reason | None:
    """Why it has lasted too long, if it has"""
    if (window := settings.join if joining else settings.absence) is None:
        return None
    if doubt_until < absence.began:
        proven = absence.proven.lasted(window)
    else:
        proven = absence.doubt_ended == doubt_until and absence.undoubted.lasted(window)
    if proven:
        return Reason.NEVER_JOINED if joining else Reason.ABSENT_TOO_LONG
    if settings.limit is None:
        return None
    if joining:
        lasted = absence.answered.lasted(window + settings.limit)
        return Reason.NEVER_JOINED if lasted else None
    return Reason.LIMIT_REACHED if absence.answered.lasted(settings.limit) else None


def forecast(
    absence: Absence,
    settings: OverlaySettings,
    word: CollectorEvidence,
    doubt_until: float,
    *,
    joining: bool,
) -> Forecast | None:
    """When it will be ``overdue``, if the collectors go on answering as they do"""
    if (window := settings.join if joining else settings.absence) is None:
        return None
    now, delay = absence.answered.last, None
    if not word.trusted and word.warm_at >= doubt_until:
        start, delay = word.warm_at, "warm-up" if word.answered else "silence"
    elif now < doubt_until:
        start, delay = doubt_until, "mass absence"
    else:
        timer = absence.proven if doubt_until < absence.began else absence.undoubted
        start = timer.first if timer.count else now
    if (limit := settings.limit) is not None:
        due = absence.answered.first + limit + (window if joining else 0)
        if due < start + window:
            return Forecast(due, "grace.limit", limit, delay)
    setting = "grace.join" if joining else "grace.absence"
    return Forecast(start + window, setting, window, delay)

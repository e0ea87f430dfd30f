"""Drones that vanish together have more likely lost the collector than died.

Those that became candidates for release within one ``grace.absence`` are weighed
against those that are present: at each site, and over all. A drone whose job has ended
with its ad is no part of it, and we often learn that later. So each wave is weighed
anew in every round, and says only until when there is doubt.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...settings import OverlaySettings
from ..model.drone import Absence, DroneStartd
from ..model.outcome import Outcome
from ..model.reasons import Reason

_FEWEST = 3
#: seconds that a job may still show as running after its startd has exited
_WINDING_DOWN = 900
#: stands for all sites together, and for the drones whose site is unknown
OVERALL = ""


class Vanishing(NamedTuple):
    at: float
    startd: DroneStartd
    absence: Absence


class Wave(NamedTuple):
    at: float
    vanished: Sequence[Vanishing]
    present: int


class MassAbsence:
    """:param has_ended: whether a startd's job has ended, for all that we know"""

    def __init__(
        self, settings: OverlaySettings, has_ended: Callable[[DroneStartd], bool]
    ):
        self._settings, self._has_ended = settings, has_ended
        self._recent: list[Vanishing] = []
        #: by site, the oldest first
        self._waves: dict[str, list[Wave]] = defaultdict(list)
        #: by site: the end of the doubt after its last wave that still counts
        self._doubt_until: dict[str, float] = {}
        #: the same, of the waves that are too old to be weighed again
        self._settled: dict[str, float] = {}

    def doubt_until(self, site: str = OVERALL) -> float:
        """Until then, no collector can show that a drone of this site is absent"""
        ends = self._doubt_until
        return max(ends.get(site, -math.inf), ends.get(OVERALL, -math.inf))

    def confirm(self, startd: DroneStartd, absence: Absence, *, back: bool) -> None:
        """If its ad is ``back``, or its job runs on for long, no end explains it"""
        job = startd.drone.job
        ran_on = (job.seen if job else startd.asked) - absence.answered.first
        if not absence.confirmed and (back or ran_on >= _WINDING_DOWN):
            absence.confirmed = not self._has_ended(startd)

    def weigh(
        self,
        vanished: Sequence[Vanishing],
        present: Iterable[DroneStartd],
        out: Outcome,
    ) -> None:
        """Once a round. ``present`` is read only if any have ``vanished`` in it."""
        if self._settings.mass_absence is None:
            return
        since = out.now - self._settings.absence
        self._recent = [
            v for v in self._recent if v.at >= since and v.startd.absence is v.absence
        ]
        self._recent += vanished
        if vanished and len(self._recent) >= _FEWEST:
            self._find_waves({v.startd.drone.site for v in vanished}, present, out)
        self._review(out)

    def _find_waves(
        self, sites: set[str], present: Iterable[DroneStartd], out: Outcome
    ) -> None:
        at_site = Counter(startd.drone.site for startd in present)
        by_site = defaultdict(list)
        for vanishing in self._recent:
            by_site[vanishing.startd.drone.site].append(vanishing)
        waves = {OVERALL: Wave(out.now, list(self._recent), at_site.total())}
        for site in sorted(sites - {OVERALL}):
            waves[site] = Wave(out.now, by_site[site], at_site[site])
        told = False
        for site, wave in waves.items():
            if count := self._count(wave):
                self._waves[site].append(wave)
                if not told:  # the line for all sites does for each
                    out.note(
                        *(Reason.MASS_ABSENCE, site),
                        vanished=count,
                        expected=count + wave.present,
                        window=self._settings.collector_warmup,
                    )
                told |= site == OVERALL

    def _count(self, wave: Wave) -> int:
        """How many have vanished with their jobs running; 0 if that is no mass"""
        count = sum(
            absence.confirmed
            or (startd.absence is absence and not self._has_ended(startd))
            for _, startd, absence in wave.vanished
        )
        share = self._settings.mass_absence or 1
        enough = count >= _FEWEST and count > share * (count + wave.present)
        return count if enough else 0

    def _review(self, out: Outcome) -> None:
        before, warmup = self._doubt_until, self._settings.collector_warmup
        hindsight = warmup + self._settings.absence
        for site, waves in self._waves.items():
            while waves and out.now - waves[0].at > hindsight:
                if self._count(wave := waves.pop(0)):
                    self._settled[site] = wave.at + warmup
        self._doubt_until = dict(self._settled)
        for site, waves in self._waves.items():
            if newest := next(filter(self._count, reversed(waves)), None):
                self._doubt_until[site] = newest.at + warmup
        lifted = [
            site
            for site, end in before.items()
            if end > out.now >= self.doubt_until(site)
        ]
        for site in [OVERALL] if OVERALL in lifted else lifted:
            out.note(Reason.MASS_ABSENCE_EXPLAINED, site)

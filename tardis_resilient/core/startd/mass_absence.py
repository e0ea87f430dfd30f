"""Drones that vanish together have more likely lost their collector than died.

It is a *mass absence* if at least three drones vanish within one ``grace.absence``, and
they are more than the share ``mass_absence`` of the drones that had an ad. We judge
that for all sites together, and for each site by itself. A *hold-off* of one
``grace.collector_warmup`` follows, as if the collector had restarted. During the
hold-off, ``grace.absence`` and ``grace.join`` do not run for the drones concerned.

A drone whose job has ended together with its ad has not lost the collector, so it does
not count. We often learn of the job's end only later. Therefore each wave of vanished
drones is counted again in every round, and a hold-off can be lifted early. For the same
reason, a hold-off begins at once, but we report it only when we have
reported enough of the single absences.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...settings import OverlaySettings
from ..model.drone import Absence, Drones, DroneStartd, StartdPhase
from ..model.outcome import Outcome
from ..model.reasons import Reason

_FEWEST_DRONES = 3
#: A job may still show as running for this many seconds after its startd has exited.
_JOB_EXIT_LAG = 900
#: Stands for all sites together. It is also the site of a drone whose site is unknown.
ALL_SITES = ""


class Vanished(NamedTuple):
    """A drone that has lost its ad, or has missed ``grace.join``."""

    at: float
    startd: DroneStartd
    absence: Absence


class _Wave(NamedTuple):
    """Drones that have vanished together, and the number of those that stayed."""

    at: float
    vanished: Sequence[Vanished]
    present: int


class MassAbsence:
    def __init__(self, settings: OverlaySettings, drones: Drones):
        self._settings, self._drones = settings, drones
        #: The drones that vanished within the last ``grace.absence``, and are not back.
        self._recent: list[Vanished] = []
        #: The waves that are still counted again in each round, by site, oldest first.
        self._waves: dict[str, list[_Wave]] = defaultdict(list)
        #: The end of each site's last hold-off.
        self._hold_offs: dict[str, float] = {}
        #: The same, but only from the waves that are too old to be counted again.
        self._final_hold_offs: dict[str, float] = {}
        #: Each site's latest wave, until it is reported or is no mass absence any more.
        self._unreported: dict[str, _Wave] = {}

    def hold_off_until(self, site: str = ALL_SITES) -> float:
        """Return the end of the site's last hold-off, or minus infinity without one."""
        ends = self._hold_offs
        return max(ends.get(site, -math.inf), ends.get(ALL_SITES, -math.inf))

    def may_be_lifted(self, site: str) -> bool:
        """Return whether the site's last hold-off rests on a wave we still count."""
        final = self._final_hold_offs
        settled = max(final.get(site, -math.inf), final.get(ALL_SITES, -math.inf))
        return self.hold_off_until(site) > settled

    def check_job(
        self, startd: DroneStartd, absence: Absence, now: float, *, is_back: bool
    ) -> None:
        """Note if the job has outlived the ad. A later end then does not explain it.

        That is so if the ad is back, or if the job has run on for long without the ad.
        """
        ran_on = startd.job_last_seen - absence.any_answers.first
        if not absence.outlived_by_job and (is_back or ran_on >= _JOB_EXIT_LAG):
            absence.outlived_by_job = not self._job_has_ended(startd, now)

    def end_round(self, vanished: Sequence[Vanished], out: Outcome) -> None:
        """Take in the drones that vanished in this round, and set the hold-offs."""
        if self._settings.mass_absence is None:
            return
        since = out.now - self._settings.absence
        self._recent = [
            each
            for each in self._recent
            if each.at >= since and each.startd.absence is each.absence
        ]
        self._recent += vanished
        if vanished and len(self._recent) >= _FEWEST_DRONES:
            self._find_waves({each.startd.drone.site for each in vanished}, out)
        self._set_hold_offs(out)
        self._report_waves(out)

    def _find_waves(self, sites: set[str], out: Outcome) -> None:
        present = Counter(
            drone.site
            for drone in self._drones.values()
            if drone.startd and drone.startd.phase is StartdPhase.PRESENT
        )
        by_site = defaultdict(list)
        for each in self._recent:
            by_site[each.startd.drone.site].append(each)
        waves = {ALL_SITES: _Wave(out.now, list(self._recent), present.total())}
        for site in sorted(sites - {ALL_SITES}):
            waves[site] = _Wave(out.now, by_site[site], present[site])
        for site, wave in waves.items():
            if self._size(wave, out.now):
                self._waves[site].append(wave)
                self._unreported[site] = wave

    def _report_waves(self, out: Outcome) -> None:
        """Report each wave that is large enough without the drones that may exit."""
        waves = {s: w for s, w in self._unreported.items() if self._size(w, out.now)}
        self._unreported = waves
        # One decision about all sites needs none about each site beside it.
        for site in [ALL_SITES] if ALL_SITES in waves else list(waves):
            wave = waves[site]
            certain = [
                each
                for each in wave.vanished
                if each.absence.reported or each.absence.outlived_by_job
            ]
            if self._size(wave._replace(vanished=certain), out.now):
                size = self._size(wave, out.now)
                out.note(
                    Reason.MASS_ABSENCE,
                    site,
                    vanished=size,
                    expected=size + wave.present,
                    window=self._settings.collector_warmup,
                )
                for covered in list(waves) if site == ALL_SITES else [site]:
                    del waves[covered]

    def _set_hold_offs(self, out: Outcome) -> None:
        now, warmup = out.now, self._settings.collector_warmup
        for site, waves in self._waves.items():
            while waves and now - waves[0].at > warmup + self._settings.absence:
                if self._size(wave := waves.pop(0), now):
                    self._final_hold_offs[site] = wave.at + warmup
        before, self._hold_offs = self._hold_offs, dict(self._final_hold_offs)
        for site, waves in self._waves.items():
            for wave in reversed(waves):
                if self._size(wave, now):
                    self._hold_offs[site] = wave.at + warmup
                    break
        lifted = [
            site
            for site, end in before.items()
            if end > now >= self.hold_off_until(site)
        ]
        for site in [ALL_SITES] if ALL_SITES in lifted else lifted:
            out.note(Reason.MASS_ABSENCE_EXPLAINED, site)

    def _size(self, wave: _Wave, now: float) -> int:
        """Return how many drones of the wave count, or 0 if that is no mass absence."""
        size = sum(
            absence.outlived_by_job
            or (startd.absence is absence and not self._job_has_ended(startd, now))
            for _, startd, absence in wave.vanished
        )
        share = self._settings.mass_absence or 1
        enough = size >= _FEWEST_DRONES and size > share * (size + wave.present)
        return size if enough else 0

    def _job_has_ended(self, startd: DroneStartd, now: float) -> bool:
        # With another site adapter, we only see that TARDIS stops asking.
        not_asked = now - startd.asked > self._settings.longest_call_gap
        return startd.job_has_ended or (startd.drone.job is None and not_asked)

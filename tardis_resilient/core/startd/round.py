"""In each round: which startds have an ad, and which of the others are suspect"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial

from ...settings import OverlaySettings
from ..job.status import job_has_ended, slot_verdict
from ..model.drone import Absence, Drones, DroneStartd, Forecast
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..orders import OrderKind, Orders
from . import deadline, phases
from .collectors import Round, Source
from .mass_absence import MassAbsence, Vanishing
from .phases import DRAINED, JOINING, PRESENT, RELEASED


class RollCall:
    def __init__(self, settings: OverlaySettings, drones: Drones, orders: Orders):
        self._settings, self._drones, self._orders = settings, drones, orders
        self.mass_absence = MassAbsence(settings, self._has_ended)
        #: when the last round ended, with or without answers
        self.last_round = -math.inf
        #: by site: the collectors that have had the ad of any of its drones
        self._site_listed_by: dict[str, frozenset[str]] = defaultdict(frozenset)

    def take(
        self, answers: Round, out: Outcome
    ) -> tuple[list[DroneStartd], list[DroneStartd]]:
        """Give the startds that no ad proves, and those that are back"""
        moment = deadline.Moment(out.now, self.last_round, self._settings.refresh)
        self.last_round = out.now
        if not answers.sources:
            return [], []
        absent, back = self._match(answers, out)
        word_of = cache(partial(deadline.word_of, answers))
        words = {
            startd: word_of(startd.listed_by or self._site_listed_by[startd.drone.site])
            for startd in absent
        }
        vanished = list(self._count(words, answers, moment, out))
        startds = (drone.startd for drone in self._drones.values())
        present = (startd for startd in startds if startd and startd.phase is PRESENT)
        self.mass_absence.weigh(vanished, present, out)
        for startd, word in words.items():
            self._judge(startd, word, out)
        return absent, back

    def _match(
        self, answers: Round, out: Outcome
    ) -> tuple[list[DroneStartd], list[DroneStartd]]:
        absent, back = [], []
        slots, answering = answers.slots, frozenset(answers.sources)
        for uuid, drone in self._drones.items():
            slot = slots.get(uuid)
            if (startd := drone.startd) is None:
                drone.joined |= slot_verdict(slot) is not None
            elif slot is None:
                absent.append(startd)
            else:
                if not startd.listed_by >= answering:
                    self.note_listing(startd, answers.sources)
                gap = startd.absence
                if not phases.shown(startd, slot, out.now, out):
                    absent.append(startd)
                elif gap is not None:
                    self.mass_absence.confirm(startd, gap, back=True)
                    back.append(startd)
        return absent, back

    def note_listing(self, startd: DroneStartd, sources: Mapping[str, Source]) -> None:
        drone = startd.drone
        for address, source in sources.items():
            if address not in startd.listed_by and drone.uuid in source.slots:
                startd.listed_by = _with(startd.listed_by, address)
                self._site_listed_by[drone.site] |= startd.listed_by

    def _count(
        self,
        absent: Mapping[DroneStartd, deadline.CollectorEvidence],
        answers: Round,
        moment: deadline.Moment,
        out: Outcome,
    ) -> Iterator[Vanishing]:
        """Run their timers. Give those that have now become candidates for release."""
        for startd, word in absent.items():
            drone = startd.drone
            gap = phases.lacking(
                *(startd, out),
                in_owner=drone.uuid in answers.slots,
                window=self._settings.absence,
                trusted=word.trusted,
                collectors=word.whose,
            )
            doubt_until = self.mass_absence.doubt_until(drone.site)
            deadline.count_round(gap, word, doubt_until, moment)
            self.mass_absence.confirm(startd, gap, back=False)
            if not gap.weighed and word.answered and self._is_candidate(startd, gap):
                gap.weighed = True
                if not word.just_started:
                    yield Vanishing(out.now, startd, gap)

    def _is_candidate(self, startd: DroneStartd, gap: Absence) -> bool:
        if startd.phase is not JOINING:
            return startd.status is not DRAINED
        join = self._settings.join
        return join is not None and gap.proven.lasted(join)

    def _judge(
        self, startd: DroneStartd, word: deadline.CollectorEvidence, out: Outcome
    ) -> None:
        site, settings = startd.drone.site, self._settings
        if startd.phase is RELEASED or (gap := startd.absence) is None:
            return
        if self._orders.paused(OrderKind.SHUTDOWNS, site):
            return
        doubt_until = self.mass_absence.doubt_until(site)
        joining = startd.phase is JOINING or gap.cause is Reason.NEVER_JOINED
        cause = deadline.overdue(gap, settings, doubt_until, joining=joining)
        phases.judged(startd, cause, out, collectors=word.whose)
        if cause is not None or startd.status is DRAINED or job_has_ended(startd):
            gap.forecast = None
            return
        forecast = deadline.forecast(gap, settings, word, doubt_until, joining=joining)
        if forecast is not None and self._is_news(forecast, gap.forecast):
            gap.forecast = forecast
            out.decide(
                *(Reason.COUNTDOWN, startd.drone, None, None),
                collectors=word.whose,
                left=forecast.due - out.now if forecast.due < math.inf else None,
                setting=forecast.setting,
                window=forecast.window,
                delay=forecast.delay,
            )

    def _is_news(self, new: Forecast, old: Forecast | None) -> bool:
        if old is None or old.setting != new.setting:
            return True
        return abs(new.due - old.due) > 2 * self._settings.refresh

    def _has_ended(self, startd: DroneStartd) -> bool:
        """Of another site adapter's drone, we only see that TARDIS stops asking"""
        lull = self.last_round - startd.asked
        if startd.drone.job is None and lull > self._settings.longest_lull:
            return True
        return job_has_ended(startd)


@cache
def _with(addresses: frozenset[str], address: str) -> frozenset[str]:
    """So that thousands of startds share one set"""
    return addresses | {address}

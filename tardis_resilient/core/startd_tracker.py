"""The drones' startds, matched against the collectors' answers"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

from ..settings import OverlaySettings
from . import absence, startd_phases, witnesses
from .ads import Slot
from .collectors import Collectors, Round, Source
from .drone import (
    Drone,
    DroneJob,
    Drones,
    DroneStartd,
    Intent,
    KnownDrone,
    OverlayStatus,
)
from .inquiries import Inquiries
from .mass_absence import MassAbsence, Vanishing
from .outcome import Drain, Outcome, TellRatios
from .payloads import Payloads
from .ratios import Ratios
from .reasons import Reason
from .startd_phases import (
    AVAILABLE,
    DRAINED,
    DRAINING,
    JOINING,
    MISSING,
    NOT_AVAILABLE,
    PRESENT,
    RELEASED,
    SUSPECT,
)
from .suspects import Suspects
from .verdicts import job_has_ended, slot_verdict

#: seconds after TARDIS's last question that we forget a drone without job and ad
_FORGET_AFTER = 3600


class StartdTracker:
    def __init__(self, settings: OverlaySettings, drones: Drones):
        self.settings, self._drones = settings, drones
        self.collectors = Collectors(settings.collector_warmup)
        self.witnesses = witnesses.Witnesses()
        self.inquiries = Inquiries(settings, self.witnesses)
        self.mass_absence = MassAbsence(settings, self._has_ended)
        #: the ads of the last round by drone uuid, their sources, and its time
        self.slots: Mapping[str, Slot] = {}
        self.sources: Mapping[str, Source] = {}
        self._last_round = -math.inf
        #: by site: the collectors that have had the ad of any of its drones
        self._site_listed_by: dict[str, frozenset[str]] = defaultdict(frozenset)
        self._suspects = Suspects(settings, self.inquiries)
        self._ratios = Ratios(settings)
        #: whether there is a registry that we have not been able to read yet
        self.awaits_registry = settings.registry is not None
        self._oldest_restored = math.inf

    # What TARDIS and the site's half tell and ask

    def _track(
        self, uuid: str, restored: OverlayStatus | None, out: Outcome
    ) -> DroneStartd:
        startd = startd_phases.begin(self._drones.get_or_add(uuid), restored, out)
        if (slot := self.slots.get(uuid)) is not None:
            self._note_listing(startd)
            startd_phases.shown(startd, slot, self._last_round, out)
        return startd

    def restore(self, known: KnownDrone, out: Outcome) -> None:
        """Take in a drone of the registry"""
        self._oldest_restored = min(self._oldest_restored, known.created)
        if known.overlay is not None:
            drone = self._drones.get_or_add(known.uuid)
            drone.site = known.site
            out.intend(drone, known.intent, Reason.RESTORED)
            if drone.startd is None:
                self._track(known.uuid, known.overlay, out)

    def integrate(self, uuid: str, out: Outcome) -> None:
        """The drone's job has started, for the first time or again"""
        self.inquiries.close(uuid)
        self._track(uuid, None, out)

    def job_started(self, drone: Drone, out: Outcome) -> None:
        """The same on the word of the queue, which TARDIS may never get to hear"""
        if drone.startd is not None:
            drone.several_startds = True
            self.inquiries.close(drone.uuid)
            startd_phases.new_run(drone.startd, out)

    def startd_of(self, uuid: str) -> DroneStartd:
        """Of a drone that TARDIS has just asked about"""
        startd = self._drones[uuid].startd
        assert startd is not None
        return startd

    def last_ad(self, uuid: str) -> Slot | None:
        startd = drone.startd if (drone := self._drones.get(uuid)) else None
        return self.slots.get(uuid) or (startd.slot if startd else None)

    def advertises(self, job: DroneJob, now: float) -> bool:
        """Whether its drone keeps renewing its ad, and is not done"""
        drone, settings = job.drone, self.settings
        if (startd := drone.startd) is None or drone.intent is Intent.STOP:
            return False
        listed = startd.phase is PRESENT or drone.uuid in self.slots
        due = max(settings.absence, 2 * (startd.update_interval + settings.refresh))
        return listed and startd.status is not DRAINED and now - startd.renewed <= due

    def _asked(self, uuid: str, out: Outcome) -> DroneStartd:
        """TARDIS asks about the drone"""
        drone = self._drones.get(uuid)
        if drone is None or (startd := drone.startd) is None:
            # It did not join through us, so the registry may have it as Available.
            startd = self._track(uuid, AVAILABLE if self.awaits_registry else None, out)
        startd.asked = out.now
        if startd.phase is SUSPECT:
            self._suspects.asked(startd, out)
        return startd

    def status_asked(self, uuid: str, out: Outcome) -> None:
        startd = self._asked(uuid, out)
        if startd.status is not NOT_AVAILABLE:
            startd.announced = True

    def ratios_asked(self, uuid: str, out: Outcome) -> None:
        ratios = self._ratios.of(self._asked(uuid, out), out, listed=uuid in self.slots)
        out.instructions.append(TellRatios(ratios))

    def drain_asked(self, uuid: str, out: Outcome) -> None:
        startd = self._asked(uuid, out)
        out.intend(startd.drone, Intent.DRAIN, Reason.DRAIN_ASKED)
        startd_phases.drain_asked(startd, out)
        self.order_drain(uuid, out)

    def order_drain(self, uuid: str, out: Outcome) -> None:
        """If a collector has the slot, and it is not draining yet"""
        if (slot := self.slots.get(uuid)) is None:
            return
        startd = drone.startd if (drone := self._drones.get(uuid)) else None
        status = startd.status if startd and slot_verdict(slot) else slot_verdict(slot)
        if status not in (DRAINING, DRAINED):
            out.instructions.append(Drain(uuid, self.collector_of(uuid), slot))

    def collector_of(self, uuid: str) -> str:
        """The address of one that had the drone's ad of ``slots``"""
        name = self.slots[uuid].name
        return next(
            address
            for address, source in self.sources.items()
            if uuid in source.slots and source.slots[uuid].name == name
        )

    # The answers of collectors and schedds

    def end_round(self, addresses: Sequence[str], out: Outcome) -> None:
        """Take in the answers that have come since the last round"""
        answers = self.collectors.end_round(addresses)
        last_round, self._last_round = self._last_round, out.now
        self.slots, self.sources = answers.slots, answers.sources
        self.inquiries.tidy(out.now)
        if not self.sources:
            return
        self.inquiries.collector_started(
            self.collectors.latest_start, self._oldest_restored
        )
        self.witnesses.listed(answers.schedds, out.now)
        absent = self._match(out)
        vanished = list(self._count_absences(absent, answers, last_round, out))
        present = (s for s in self._startds() if s.phase is PRESENT)
        self.mass_absence.weigh(vanished, present, out)
        self._judge(absent, out)
        if self._suspects.review(out):
            out.instructions += witnesses.ask(self.witnesses.all())

    def _startds(self) -> Iterator[DroneStartd]:
        return (drone.startd for drone in self._drones.values() if drone.startd)

    def _match(self, out: Outcome) -> list[DroneStartd]:
        """Give the startds that no ad proves"""
        absent, slots, answering = [], self.slots, frozenset(self.sources)
        for uuid, drone in self._drones.items():
            slot = slots.get(uuid)
            if (startd := drone.startd) is None:
                drone.joined |= slot_verdict(slot) is not None
            elif slot is None:
                absent.append(startd)
            else:
                if not startd.listed_by >= answering:
                    self._note_listing(startd)
                gap = startd.absence
                if not startd_phases.shown(startd, slot, out.now, out):
                    absent.append(startd)
                elif gap is not None:
                    self.mass_absence.confirm(startd, gap, back=True)
                    self.inquiries.close(uuid)
        return absent

    def _note_listing(self, startd: DroneStartd) -> None:
        drone = startd.drone
        for address, source in self.sources.items():
            if address not in startd.listed_by and drone.uuid in source.slots:
                startd.listed_by = _with(startd.listed_by, address)
                self._site_listed_by[drone.site] |= startd.listed_by

    def _count_absences(
        self,
        absent: Sequence[DroneStartd],
        answers: Round,
        last_round: float,
        out: Outcome,
    ) -> Iterator[Vanishing]:
        """Give those that have now become candidates for release"""
        settings, word_of = self.settings, cache(partial(absence.word_of, answers))
        moment = absence.Moment(out.now, last_round, settings.refresh)
        for startd in absent:
            drone = startd.drone
            word = word_of(startd.listed_by or self._site_listed_by[drone.site])
            gap = startd_phases.lacking(
                *(startd, out),
                in_owner=drone.uuid in self.slots,
                window=settings.absence,
                trusted=word.trusted,
            )
            doubt_until = self.mass_absence.doubt_until(drone.site)
            absence.count_round(gap, word, doubt_until, moment)
            self.mass_absence.confirm(startd, gap, back=False)
            if startd.phase is JOINING:
                candidate = settings.join is not None and gap.proven.lasted(
                    settings.join
                )
            else:
                candidate = startd.status is not DRAINED and word.answered
            if candidate and not gap.weighed:
                gap.weighed = True
                if not word.just_started:
                    yield Vanishing(out.now, startd, gap)

    def _judge(self, absent: Sequence[DroneStartd], out: Outcome) -> None:
        self._suspects.members = {}
        for startd in absent:
            drone, gap = startd.drone, startd.absence
            assert gap is not None
            if startd.phase is not RELEASED:
                doubt = self.mass_absence.doubt_until(drone.site)
                joining = startd.phase is JOINING or gap.cause is Reason.NEVER_JOINED
                cause = absence.overdue(gap, self.settings, doubt, joining=joining)
                startd_phases.judged(startd, cause, out)
            if startd.phase is SUSPECT:
                self._suspects.members[startd] = self.slots.get(drone.uuid)
            if drone.job is None and out.now - startd.asked > _FORGET_AFTER:
                if startd.phase is not MISSING and drone.uuid not in self.slots:
                    drone.startd = None
                    del self._drones[drone.uuid]

    def _still_asked(self, startd: DroneStartd, now: float) -> bool:
        return now - startd.asked <= self.settings.longest_lull

    def _has_ended(self, startd: DroneStartd) -> bool:
        """Of another site adapter's drone, we only see that TARDIS stops asking"""
        if startd.drone.job is None and not self._still_asked(startd, self._last_round):
            return True
        return job_has_ended(startd)

    def in_grace(self, now: float) -> int:
        """How many startds are missing, and keep their status meanwhile"""
        return sum(
            self._still_asked(startd, now) and not job_has_ended(startd)
            for startd in self._startds()
            if startd.phase in (MISSING, SUSPECT)
        )

    def witness_answered(
        self, schedd: str, payloads: Payloads | None, out: Outcome
    ) -> None:
        self.witnesses.answered(schedd, payloads, out.now)
        if not self.witnesses.being_asked:  # else the last answer or next round does it
            self._suspects.review(out)


@cache
def _with(addresses: frozenset[str], address: str) -> frozenset[str]:
    """So that thousands of startds share one set"""
    return addresses | {address}

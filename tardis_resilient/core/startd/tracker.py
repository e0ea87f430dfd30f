"""The overlay's half of all drones: what it is told, and what it is asked"""

import math
from collections.abc import Mapping, Sequence

from ...settings import OverlaySettings
from ..job.status import job_has_ended, slot_verdict
from ..model.ads import Slot
from ..model.drone import (
    Drone,
    DroneJob,
    Drones,
    DroneStartd,
    Intent,
    KnownDrone,
    OverlayStatus,
    Presence,
)
from ..model.instructions import Drain, TellRatios
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..orders import Orders
from ..payload import schedds
from ..payload.check import PayloadCheck
from ..payload.running_jobs import RunningJobs
from . import phases
from .collectors import Collectors, Source
from .phases import (
    AVAILABLE,
    DRAINED,
    DRAINING,
    MISSING,
    NOT_AVAILABLE,
    PRESENT,
    RELEASED,
    SUSPECT,
)
from .ratios import Ratios
from .round import RollCall
from .suspects import Suspects

#: seconds after TARDIS's last question that we forget a drone without job and ad
_FORGET_AFTER = 3600


class StartdTracker:
    def __init__(self, settings: OverlaySettings, drones: Drones, orders: Orders):
        self.settings, self._drones, self._orders = settings, drones, orders
        self.collectors = Collectors(settings.collector_warmup, drones)
        self.witnesses = schedds.OverlaySchedds(settings)
        self.inquiries = PayloadCheck(settings, self.witnesses)
        self.roll_call = RollCall(settings, drones, orders)
        #: the ads of the last round by drone uuid, and their sources
        self.slots: Mapping[str, Slot] = {}
        self.sources: Mapping[str, Source] = {}
        self._suspects = Suspects(settings, self.inquiries)
        self._ratios = Ratios(settings)
        #: whether there is a registry that we have not been able to read yet
        self.awaits_registry = settings.registry is not None
        self._oldest_restored = math.inf

    # What TARDIS and the site's half tell and ask

    def _track(
        self, uuid: str, restored: OverlayStatus | None, out: Outcome
    ) -> DroneStartd:
        startd = phases.begin(self._drones.get_or_add(uuid), restored, out)
        if (slot := self.slots.get(uuid)) is not None:
            self.roll_call.note_listing(startd, self.sources)
            phases.shown(startd, slot, self.roll_call.last_round, out)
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
            phases.new_run(drone.startd, out)

    def restart_windows(self, startd: DroneStartd, out: Outcome) -> None:
        if (gap := startd.absence) is None or startd.phase is RELEASED:
            return
        if startd.phase is SUSPECT:
            self.inquiries.close(startd.drone.uuid)
            phases.judged(startd, None, out)
        for timer in (gap.answered, gap.proven, gap.undoubted):
            timer.reset()
        gap.forecast = None

    def startd_of(self, uuid: str) -> DroneStartd:
        """Of a drone that TARDIS has just asked about"""
        startd = self._drones[uuid].startd
        assert startd is not None
        return startd

    def last_ad(self, uuid: str) -> Slot | None:
        startd = drone.startd if (drone := self._drones.get(uuid)) else None
        return self.slots.get(uuid) or (startd.slot if startd else None)

    def presence(self, uuid: str) -> Presence:
        startd = drone.startd if (drone := self._drones.get(uuid)) else None
        if startd is None:
            return Presence.MISSING
        if startd.phase is PRESENT and (slot := self.slots.get(uuid)) is not None:
            return Presence.BUSY if slot.payloads else Presence.LISTED
        # A suspect that is ending anyway is never released.
        ending = startd.status is not AVAILABLE or job_has_ended(startd)
        lost = startd.phase is RELEASED or (startd.phase is SUSPECT and ending)
        return Presence.LOST if lost else Presence.MISSING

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
        if self._orders.drains:
            self._orders.pass_on_drain(startd.drone, out)
        if startd.drone.drain_ordered:
            phases.drain_asked(startd, out)
            self.order_drain(uuid, out)
        if startd.status is not NOT_AVAILABLE:
            startd.announced = True
        if startd.status is not AVAILABLE:
            if (cause := phases.end_cause(startd)) is not None:
                out.ending(startd.drone, cause)

    def ratios_asked(self, uuid: str, out: Outcome) -> None:
        ratios = self._ratios.of(self._asked(uuid, out), out, listed=uuid in self.slots)
        out.instructions.append(TellRatios(ratios))

    def drain_asked(self, uuid: str, out: Outcome) -> None:
        startd = self._asked(uuid, out)
        out.intend(startd.drone, Intent.DRAIN, Reason.DRAIN_ASKED)
        phases.drain_asked(startd, out)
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
        self.slots, self.sources = answers.slots, answers.sources
        self.inquiries.tidy(out.now)
        absent, back = self.roll_call.take(answers, out)
        if not self.sources:
            return
        self.collectors.count_kept(answers, out)
        started = self.collectors.latest_start
        self.witnesses.collector_started(started, self._oldest_restored)
        self.witnesses.listed(answers.schedds, out.now)
        for startd in back:
            self.inquiries.close(startd.drone.uuid)
        for startd in absent:
            self._forget_if_stale(startd, out.now)
        self._suspects.members = {
            s: self.slots.get(s.drone.uuid) for s in absent if s.phase is SUSPECT
        }
        if self._suspects.review(out):
            out.instructions += schedds.ask(self.witnesses.all())

    def _forget_if_stale(self, startd: DroneStartd, now: float) -> None:
        drone = startd.drone
        if drone.job is None and now - startd.asked > _FORGET_AFTER:
            if startd.phase is not MISSING and drone.uuid not in self.slots:
                drone.startd = None
                del self._drones[drone.uuid]

    def witness_answered(
        self, schedd: str, payloads: RunningJobs | None, out: Outcome
    ) -> None:
        self.witnesses.answered(schedd, payloads, out.now)
        if not self.witnesses.being_asked:  # else the last answer or next round does it
            self._suspects.review(out)

    def in_grace(self, now: float) -> int:
        """How many startds are missing, and keep their status meanwhile"""
        startds = (drone.startd for drone in self._drones.values())
        return sum(
            now - startd.asked <= self.settings.longest_lull
            and not job_has_ended(startd)
            for startd in startds
            if startd and startd.phase in (MISSING, SUSPECT)
        )

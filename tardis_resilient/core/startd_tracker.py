"""The drones' startds, matched against the collectors' answers"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..settings import OverlaySettings
from . import startd_phases
from .ads import Slot
from .collectors import Collectors, Source
from .drone import Drone, DroneStartd, Intent, KnownDrone, OverlayStatus
from .outcome import Drain, Outcome, TellRatios
from .reasons import Reason
from .startd_phases import (
    AVAILABLE,
    DRAINED,
    DRAINING,
    MISSING,
    NOT_AVAILABLE,
    PRESENT,
    SUSPECT,
)
from .verdicts import slot_verdict

_FEWEST_FOR_MASS_ABSENCE = 3
#: seconds after TARDIS's last question that we forget a drone without job and ad
_FORGET_AFTER = 3600
#: seconds by which the site's answers may put off a drone's next question
_SLOW_ANSWERS = 30


class StartdTracker:
    def __init__(self, settings: OverlaySettings, drones: dict[str, Drone]):
        self.settings, self._drones = settings, drones
        self.collectors = Collectors(settings.collector_warmup)
        #: the ads of the last round, by drone uuid, and when that was
        self.slots: Mapping[str, Slot] = {}
        self._answered = -math.inf
        #: the collectors that answered in the last round, and whether each was trusted
        self.sources: Mapping[Source, bool] = {}
        #: until then no collector is trusted, because many drones vanished at once
        self.doubt_until = -math.inf
        #: whether there is a registry that we have not been able to read yet
        self.awaits_registry = settings.registry is not None
        self._unusable_ratios: set[str] = set()

    def _track(
        self, uuid: str, restored: OverlayStatus | None, out: Outcome
    ) -> DroneStartd:
        drone = self._drones.get(uuid) or self._drones.setdefault(uuid, Drone(uuid))
        startd = startd_phases.begin(drone, restored, out)
        if (slot := self.slots.get(uuid)) is not None:
            startd_phases.shown(startd, slot, self._answered, out)
        return startd

    def restore(self, known: KnownDrone, out: Outcome) -> None:
        """Take in a drone of the registry"""
        if known.overlay is not None:
            drone = self._drones.setdefault(known.uuid, Drone(known.uuid))
            drone.site = known.site
            out.intend(drone, known.intent, Reason.RESTORED)
            if drone.startd is None:
                self._track(known.uuid, known.overlay, out)

    def integrate(self, uuid: str, out: Outcome) -> None:
        """The drone's job has started, for the first time or again"""
        self._track(uuid, None, out)

    def startd_of(self, uuid: str) -> DroneStartd:
        """Of a drone that TARDIS has just asked about"""
        startd = self._drones[uuid].startd
        assert startd is not None
        return startd

    def _asked(self, uuid: str, out: Outcome) -> DroneStartd:
        """TARDIS asks about the drone"""
        drone = self._drones.get(uuid)
        if drone is None or (startd := drone.startd) is None:
            # It did not join through us, so the registry may have it as Available.
            startd = self._track(uuid, AVAILABLE if self.awaits_registry else None, out)
        startd.asked = out.now
        if startd.phase is SUSPECT:
            startd_phases.release(startd, self.settings.absence, out)
        return startd

    def status_asked(self, uuid: str, out: Outcome) -> None:
        startd = self._asked(uuid, out)
        if startd.status is not NOT_AVAILABLE:
            startd.announced = True

    def ratios_asked(self, uuid: str, out: Outcome) -> None:
        """Tell the usable ratios of the drone's last ad, unless that is too long ago"""
        startd = self._asked(uuid, out)
        old = out.now - startd.seen > self.settings.absence and uuid not in self.slots
        values = () if startd.slot is None or old else startd.slot.ratios
        ratios = []
        for name, value in zip(self.settings.ratios, values, strict=False):
            if (number := _number(value)) is not None:
                ratios.append(number)
            elif name not in self._unusable_ratios:
                self._unusable_ratios.add(name)
                shown = None if value is None else repr(value)
                out.decide(Reason.RATIO_UNUSABLE, startd.drone, ratio=name, value=shown)
        out.instructions.append(TellRatios(ratios))

    def drain_asked(self, uuid: str, out: Outcome) -> None:
        """Order a drain, if a collector has the slot and it is not draining yet"""
        startd = self._asked(uuid, out)
        out.intend(startd.drone, Intent.DRAIN, Reason.DRAIN_ASKED)
        startd_phases.drain_asked(startd, out)
        slot, collector = self.slots.get(uuid), self.collectors.listing(uuid)
        sent = startd.status in (DRAINING, DRAINED) and slot_verdict(slot) is not None
        if slot is not None and collector is not None and not sent:
            out.instructions.append(Drain(collector, slot))

    def end_round(self, addresses: Sequence[str], out: Outcome) -> None:
        """Take in the answers that have come since the last round"""
        previous = self.sources
        self.slots, sources = self.collectors.end_round(addresses)
        self.sources, self._answered = sources, out.now
        if not sources:
            return
        absent, expected = self._match(out)
        # A collector that is young and new to us explains any absence by itself.
        if any(trusted or source in previous for source, trusted in sources.items()):
            self._check_mass_absence(absent, expected, out)
        if out.now < self.doubt_until:
            self.sources = dict.fromkeys(sources, False)
        trusted = [source for source, is_so in self.sources.items() if is_so]
        unbroken = any(map(previous.get, trusted))
        for startd in absent:
            in_owner = startd.drone.uuid in self.slots
            startd_phases.lacking(
                *(startd, self.settings, out),
                in_owner=in_owner,
                trusted=bool(trusted),
                unbroken=unbroken,
            )
            if self._still_asked(startd, out.now):
                startd_phases.release(startd, self.settings.absence, out)
            elif not in_owner and startd.phase is not MISSING:
                self._forget_if_stale(startd, out.now)

    def _match(self, out: Outcome) -> tuple[list[DroneStartd], int]:
        """Give the startds that no ad proves, and how many were present before"""
        absent, expected, slots = [], 0, self.slots
        for uuid, drone in self._drones.items():
            slot = slots.get(uuid)
            if (startd := drone.startd) is None:
                drone.joined |= slot_verdict(slot) is not None
                continue
            expected += startd.phase is PRESENT
            if slot is None or not startd_phases.shown(startd, slot, out.now, out):
                absent.append(startd)
        return absent, expected

    def _check_mass_absence(
        self, absent: Sequence[DroneStartd], expected: int, out: Outcome
    ) -> None:
        share, warmup = self.settings.mass_absence, self.settings.collector_warmup
        vanished = sum(
            startd.phase is PRESENT
            and startd.status is AVAILABLE
            and startd.drone.intent is Intent.KEEP
            and startd.drone.uuid not in self.slots
            for startd in absent
        )
        if share is not None and vanished >= _FEWEST_FOR_MASS_ABSENCE:
            if vanished > share * expected:
                self.doubt_until = out.now + warmup
                out.note(
                    Reason.MASS_ABSENCE,
                    vanished=vanished,
                    expected=expected,
                    window=warmup,
                )

    def _still_asked(self, startd: DroneStartd, now: float) -> bool:
        """Whether TARDIS still asks. A drone whose job has ended is no news."""
        return now - startd.asked <= 2 * self.settings.heartbeat + _SLOW_ANSWERS

    def _forget_if_stale(self, startd: DroneStartd, now: float) -> None:
        drone = startd.drone
        if drone.job is None and now - startd.asked > _FORGET_AFTER:
            drone.startd = None
            del self._drones[drone.uuid]

    def in_grace(self, now: float) -> int:
        """How many startds are missing, and keep their status meanwhile"""
        startds = (drone.startd for drone in self._drones.values() if drone.startd)
        return sum(s.phase is MISSING and self._still_asked(s, now) for s in startds)


def _number(value: object) -> float | None:
    """The stock adapter reads ratios as text, so a string of digits is one too"""
    if type(value) is str:
        with suppress(ValueError):
            value = float(value)
    if (type(value) is float or type(value) is int) and math.isfinite(value):
        return float(value)
    return None

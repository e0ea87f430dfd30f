"""Which drones are in the overlay, decided from the collectors' answers. No I/O.

======================================  ========================================
Slot ad                                 Status
======================================  ========================================
Drained and Idle                        Drained
Drained and anything else               Draining
any other state but Owner               Available
Owner, or none                          the last one; NotAvailable after
                                        ``grace.absence`` before a trusted witness
none so far                             NotAvailable; Drained after ``grace.join``
======================================  ========================================
"""

import logging
import math
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from tardis.interfaces.batchsystemadapter import MachineStatus

from .. import metrics
from ..condor.interface import Slot
from ..debounce import Debounce
from ..settings import OverlaySettings
from ..wording import gist, some, span

logger = logging.getLogger("cobald.runtime.tardis.resilient.overlay")

Available, Draining = MachineStatus.Available, MachineStatus.Draining
Drained, NotAvailable = MachineStatus.Drained, MachineStatus.NotAvailable

#: the status of a restored drone until we see it, by its state in the registry
_RESTORED = {
    "AvailableState": Available,
    "DrainState": Available,
    "DrainingState": Draining,
}
_FEWEST_FOR_MASS = 3
#: TARDIS does not tell when a drone is gone. Seconds after its last question that
#: we forget one, if it is not in the pool either.
_FORGET_AFTER = 3600
#: seconds by which the site's answers may put off a drone's next question
_SLOW_ANSWERS = 30


@dataclass(slots=True)
class _Drone:
    asked: float
    status: MachineStatus = NotAvailable
    #: whether it is, or was, in the overlay as far as we know
    joined: bool = False
    #: whether the last answers lacked it
    missing: bool = False
    #: whether we expect it to leave, since it is being drained
    leaving: bool = False
    #: whether we have released it, and not said so yet
    lost: bool = False
    slot: Slot | None = None
    seen: float = -math.inf
    absence: Debounce = field(default_factory=Debounce)

    @property
    def in_grace(self) -> bool:
        return self.missing and self.joined and self.status is not NotAvailable


def status_of(slot: Slot | None) -> MachineStatus | None:
    """What a slot ad proves by itself"""
    if slot is None or slot.state == "Owner":
        return None
    if slot.state == "Drained":
        return Drained if slot.activity == "Idle" else Draining
    return Available


def _number(value: object) -> float | None:
    """The stock adapter reads ratios as text, so a string of digits is one too"""
    if type(value) is str:
        with suppress(ValueError):
            value = float(value)
    if (type(value) is float or type(value) is int) and math.isfinite(value):
        return float(value)
    return None


class Presence:
    def __init__(self, settings: OverlaySettings):
        self._settings = settings
        self._drones: dict[str, _Drone] = {}
        self._slots: Mapping[str, Slot] = {}
        self._answered = -math.inf
        self._sources: Mapping[Hashable, bool] = {}
        self._bad_ratios: set[str] = set()
        #: until then no collector is trusted, because many drones vanished at once
        self.doubt_until = -math.inf
        #: whether there is a registry that we have not been able to read yet
        self.restoring = settings.registry is not None

    def restore(self, states: Mapping[str, str], now: float) -> None:
        """Take in the drones of TARDIS's registry, with their states"""
        for uuid, state in states.items():
            if state in _RESTORED and uuid not in self._drones:
                self._add(uuid, _Drone(now, _RESTORED[state], joined=True))
        self.restoring = False

    def integrate(self, uuid: str, now: float) -> None:
        """The drone's job has started, for the first time or again"""
        self._add(uuid, _Drone(now))

    def _add(self, uuid: str, drone: _Drone) -> _Drone:
        self._drones[uuid] = drone
        self._see(drone, self._slots.get(uuid))
        return drone

    def _drone(self, uuid: str, now: float) -> _Drone:
        if (drone := self._drones.get(uuid)) is None:
            # It did not join through us, so the registry may have it as Available.
            unknown = _Drone(now, Available, joined=True)
            drone = self._add(uuid, unknown if self.restoring else _Drone(now))
        drone.asked = now
        return drone

    def _see(self, drone: _Drone, slot: Slot | None) -> bool:
        if slot is not None:
            drone.slot, drone.seen = slot, self._answered
        if (status := status_of(slot)) is None:
            return False
        drone.status, drone.joined, drone.missing = status, True, False
        drone.lost = False
        drone.absence.reset()
        return True

    def outage(self) -> None:
        """No collector has answered"""
        self._sources, self._slots = {}, {}

    def observe(
        self, slots: Mapping[str, Slot], sources: Mapping[Hashable, bool], now: float
    ) -> None:
        """Take in one round of answers.

        :param slots: the ads of all collectors that answered
        :param sources: whether each of them is trusted, by its address and epoch
        """
        self._slots, self._answered = slots, now
        absent: dict[str, _Drone] = {}
        returned, expected = [], 0
        for uuid, drone in self._drones.items():
            expected += drone.joined and not drone.missing
            in_grace = drone.in_grace
            if not self._see(drone, slots.get(uuid)):
                absent[uuid] = drone
            elif in_grace:
                returned.append(uuid)
        vanished = {u: d for u, d in absent.items() if d.joined and not d.missing}
        # A collector that is young and new to us explains any absence by itself.
        if any(
            trusted or source in self._sources for source, trusted in sources.items()
        ):
            self._check_mass_absence(vanished, expected, now)
        if now < self.doubt_until:
            sources = dict.fromkeys(sources, False)
        witnesses = [source for source, trusted in sources.items() if trusted]
        unbroken = any(map(self._sources.get, witnesses))
        self._sources = sources
        self._report(returned, vanished, bool(witnesses))
        for drone in absent.values():
            drone.missing = True
            if not unbroken:
                drone.absence.reset()
            if witnesses:
                drone.absence.miss(now)
        self._release(absent, now)

    def _check_mass_absence(
        self, vanished: Mapping[str, _Drone], expected: int, now: float
    ) -> None:
        limit = self._settings.mass_absence
        count = sum(
            drone.status is Available and not drone.leaving and uuid not in self._slots
            for uuid, drone in vanished.items()
        )
        if limit is not None and count >= _FEWEST_FOR_MASS and count > limit * expected:
            self.doubt_until = now + self._settings.collector_warmup
            logger.warning(
                "Mass absence: %d of %d drones vanished together. Taking it for a"
                " collector restart: no drone is released for absence for %s.",
                *(count, expected, span(self._settings.collector_warmup)),
            )

    def _report(
        self, returned: Collection[str], vanished: Collection[str], trusted: bool
    ) -> None:
        metrics.returned.add(len(returned), side="overlay", site="")
        if returned:
            logger.info("Back in the overlay within their grace: %s", some(returned))
        if vanished:
            logger.info(
                "Missing from the overlay, or in state Owner: %s. They keep their"
                " status for %s%s.",
                some(vanished),
                span(self._settings.absence),
                "" if trusted else ", counted from when a collector is trusted",
            )

    def _release(self, absent: Mapping[str, _Drone], now: float) -> None:
        window, join = self._settings.absence, self._settings.join
        lost, late = [], []
        for uuid, drone in absent.items():
            if drone.in_grace:
                if drone.absence.lasted(window):
                    drone.status, drone.lost = NotAvailable, True
            elif now - drone.asked > _FORGET_AFTER and uuid not in self._slots:
                del self._drones[uuid]
            elif not drone.joined and drone.status is NotAvailable:
                if join is not None and drone.absence.lasted(join):
                    drone.status = Drained
                    late.append(uuid)
            if drone.lost and self._wanted(drone, now):
                drone.lost = False
                lost.append(uuid)
        if lost:
            logger.warning(
                "Missing from a trusted collector for %s (grace.absence), now"
                " NotAvailable: %s",
                *(span(window), some(lost)),
            )
        if late:
            logger.warning(
                "Did not join the overlay within %s (grace.join), now Drained: %s",
                *(span(join or 0), some(late)),
            )

    def _wanted(self, drone: _Drone, now: float) -> bool:
        """Whether TARDIS still asks. A drone whose job has ended is no news."""
        return now - drone.asked <= 2 * self._settings.heartbeat + _SLOW_ANSWERS

    def status(self, uuid: str, now: float) -> MachineStatus:
        return self._drone(uuid, now).status

    def ratios(self, uuid: str, now: float) -> list[float]:
        """The usable ratios of the drone's last ad, unless that is too long ago"""
        drone = self._drone(uuid, now)
        stale = now - drone.seen > self._settings.absence and uuid not in self._slots
        if drone.slot is None or stale:
            return []
        ratios = []
        for name, value in zip(self._settings.ratios, drone.slot.ratios, strict=False):
            if (number := _number(value)) is not None:
                ratios.append(number)
            elif name not in self._bad_ratios:
                self._bad_ratios.add(name)
                logger.warning(
                    "The ratio %r is not a number for drone %s, but %s. It is skipped"
                    " wherever that is so.",
                    name,
                    uuid,
                    "undefined, an error or NaN"
                    if value is None
                    else gist(repr(value)),
                )
        return ratios

    def drain(self, uuid: str, now: float) -> Slot | None:
        """Note the wish to drain, and give the slot to send it to, if there is one"""
        drone = self._drone(uuid, now)
        drone.leaving = True
        if not drone.joined and drone.status is NotAvailable:
            # Its job runs, so it may have joined and begun a payload unseen.
            drone.status, drone.joined, drone.missing = Draining, True, True
            drone.absence.reset()
        slot = self._slots.get(uuid)
        sent = drone.status in (Draining, Drained) and status_of(slot) is not None
        return None if sent else slot

    def drained(self, uuid: str, now: float) -> None:
        """The startd took the request; its ad will say so at the next refresh"""
        drone = self._drone(uuid, now)
        if drone.status is Available:
            drone.status = Draining

    def in_grace(self, now: float) -> int:
        return sum(d.in_grace and self._wanted(d, now) for d in self._drones.values())

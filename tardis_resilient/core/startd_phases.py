"""The phases of a drone's startd, and all that changes them.

joining   its job has started, and no collector has had its ad
present   the last answers had its ad; or the registry has it in the overlay
missing   they lacked its ad, or the slot is in state Owner; it keeps its last status
suspect   that has lasted for ``grace.absence`` at a trusted collector
released  TARDIS is told a status on which it shuts the drone down

A reason that ``TRANSITIONS`` lacks for the startd's phase changes nothing.
"""

from ..settings import OverlaySettings
from .ads import Slot
from .drone import Drone, DroneStartd, OverlayStatus, StartdPhase
from .outcome import Outcome
from .reasons import Reason
from .verdicts import slot_verdict

JOINING, PRESENT, MISSING, SUSPECT, RELEASED = StartdPhase
AVAILABLE, DRAINING, DRAINED, NOT_AVAILABLE = OverlayStatus

# fmt: off
_TABLE = (
    # because                    from                  to
    (Reason.JOINED,              (JOINING,),           PRESENT),
    (Reason.BACK_IN_OVERLAY,     (MISSING, SUSPECT),   PRESENT),
    (Reason.BACK_AFTER_RELEASE,  (RELEASED,),          PRESENT),

    (Reason.AD_MISSING,          (PRESENT,),           MISSING),
    (Reason.SLOT_IN_OWNER,       (PRESENT,),           MISSING),
    (Reason.DRAINED_UNSEEN,      (JOINING,),           MISSING),
    (Reason.ABSENT_TOO_LONG,     (MISSING,),           SUSPECT),

    (Reason.RELEASED,            (SUSPECT,),           RELEASED),
    (Reason.NEVER_JOINED,        (JOINING,),           RELEASED),
)
# fmt: on
TRANSITIONS = {
    (before, reason): after for reason, phases, after in _TABLE for before in phases
}
_SIGHTINGS = {
    before: reason
    for (before, reason), after in TRANSITIONS.items()
    if after is PRESENT
}


def begin(drone: Drone, restored: OverlayStatus | None, out: Outcome) -> DroneStartd:
    """Track a startd anew: as joining, or with the status that TARDIS has for it"""
    if restored is None:
        startd = DroneStartd(drone, JOINING, NOT_AVAILABLE, Reason.INTEGRATED, out.now)
    else:
        startd = DroneStartd(drone, PRESENT, restored, Reason.RESTORED, out.now, True)
    before = drone.startd.phase if drone.startd else None
    out.decide(startd.reason, drone, before, startd.phase)
    drone.startd = startd
    return startd


def _move(
    startd: DroneStartd, reason: Reason, out: Outcome, **evidence: object
) -> bool:
    if (after := TRANSITIONS.get((startd.phase, reason))) is not None:
        out.decide(reason, startd.drone, startd.phase, after, **evidence)
        startd.phase = after
    return after is not None


def _set_status(
    startd: DroneStartd, status: OverlayStatus, reason: Reason, out: Outcome
) -> None:
    if status is not startd.status:
        out.decide(reason, startd.drone, startd.status, status)
        startd.status, startd.reason = status, reason


def shown(startd: DroneStartd, slot: Slot, at: float, out: Outcome) -> bool:
    """A collector had this ad ``at`` that time. False if the ad proves nothing."""
    startd.slot, startd.seen = slot, at
    if (status := slot_verdict(slot)) is None:
        return False
    if startd.phase is not PRESENT:
        _move(startd, _SIGHTINGS[startd.phase], out, slot=slot.name)
        startd.absence.reset()
    if status is not startd.status:
        _set_status(startd, status, Reason.SLOT_STATE, out)
    startd.drone.joined = True
    return True


def lacking(
    startd: DroneStartd,
    settings: OverlaySettings,
    out: Outcome,
    *,
    in_owner: bool,
    trusted: bool,
    unbroken: bool,
) -> None:
    """The answers lack its ad, or have it ``in_owner``.

    :param trusted: whether one of them is from a trusted collector
    :param unbroken: whether one such collector was trusted in the round before, too
    """
    reason = Reason.SLOT_IN_OWNER if in_owner else Reason.AD_MISSING
    _move(startd, reason, out, window=settings.absence, trusted=trusted)
    if not unbroken:
        startd.absence.reset()
    if trusted:
        startd.absence.add(out.now)
    if startd.absence.lasted(settings.absence):
        _move(startd, Reason.ABSENT_TOO_LONG, out, answers=startd.absence.count)
    if settings.join is not None and startd.absence.lasted(settings.join):
        if _move(startd, Reason.NEVER_JOINED, out, window=settings.join):
            _set_status(startd, DRAINED, Reason.NEVER_JOINED, out)


def release(startd: DroneStartd, window: float, out: Outcome) -> None:
    """Give up a suspect.

    Until it has seen a drone in the overlay, TARDIS waits for ever on NotAvailable.
    """
    status = NOT_AVAILABLE if startd.announced else DRAINED
    if _move(startd, Reason.RELEASED, out, window=window, status=status.name):
        _set_status(startd, status, Reason.ABSENT_TOO_LONG, out)


def drain_asked(startd: DroneStartd, out: Outcome) -> None:
    """Its job runs, so a drone that we have not seen may have begun a payload"""
    startd.announced = True
    if _move(startd, Reason.DRAINED_UNSEEN, out):
        _set_status(startd, DRAINING, Reason.DRAINED_UNSEEN, out)
        startd.absence.reset()


def drain_sent(startd: DroneStartd, out: Outcome) -> None:
    """The startd took the request; its ad will say so at the next refresh"""
    if startd.status is AVAILABLE:
        _set_status(startd, DRAINING, Reason.DRAIN_SENT, out)

"""The phases of a drone's startd, and all that changes them.

joining   its job has started, and no collector has had its ad
present   the last answers had its ad; or the registry has it in the overlay
missing   they lacked its ad, or the slot is in state Owner; it keeps its last status
suspect   that has lasted too long (``absence``), and only a payload keeps it
released  TARDIS is told a status on which it shuts the drone down

A reason that ``TRANSITIONS`` lacks for the startd's phase changes nothing.
"""

from ..job.status import slot_verdict
from ..model.ads import Slot
from ..model.drone import Absence, Drone, DroneStartd, OverlayStatus, StartdPhase
from ..model.outcome import Outcome
from ..model.reasons import Cause, Reason

JOINING, PRESENT, MISSING, SUSPECT, RELEASED = StartdPhase
AVAILABLE, DRAINING, DRAINED, NOT_AVAILABLE = OverlayStatus

# fmt: off
_TABLE = (
    # because                    from                          to
    (Reason.JOINED,              (JOINING,),                   PRESENT),
    (Reason.BACK_IN_OVERLAY,     (MISSING, SUSPECT),           PRESENT),
    (Reason.BACK_AFTER_RELEASE,  (RELEASED,),                  PRESENT),

    (Reason.AD_MISSING,          (PRESENT,),                   MISSING),
    (Reason.SLOT_IN_OWNER,       (PRESENT,),                   MISSING),
    (Reason.DRAINED_UNSEEN,      (JOINING,),                   MISSING),
    (Reason.DOUBT_RETURNED,      (SUSPECT,),                   MISSING),
    (Reason.NEW_RUN,             (MISSING, SUSPECT, RELEASED), MISSING),

    (Reason.ABSENT_TOO_LONG,     (MISSING,),                   SUSPECT),
    (Reason.LIMIT_REACHED,       (MISSING,),                   SUSPECT),
    (Reason.NEVER_JOINED,        (JOINING,),                   SUSPECT),

    (Reason.RELEASED,            (SUSPECT,),                   RELEASED),
    (Reason.RELEASED_AT_LIMIT,   (SUSPECT,),                   RELEASED),
    (Reason.RELEASED_UNJOINED,   (SUSPECT,),                   RELEASED),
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
#: by the reason for which it was suspect
_RELEASES = {
    Reason.ABSENT_TOO_LONG: Reason.RELEASED,
    Reason.LIMIT_REACHED: Reason.RELEASED_AT_LIMIT,
    Reason.NEVER_JOINED: Reason.RELEASED_UNJOINED,
}
_CAUSES = {
    Reason.ABSENT_TOO_LONG: Cause.ABSENT,
    Reason.LIMIT_REACHED: Cause.ABSENT_AT_LIMIT,
    Reason.NEVER_JOINED: Cause.NEVER_JOINED,
}


def begin(drone: Drone, restored: OverlayStatus | None, out: Outcome) -> DroneStartd:
    """Track a startd anew: as joining, or with the status that TARDIS has for it"""
    if restored is None:
        startd = DroneStartd(drone, JOINING, NOT_AVAILABLE, out.now)
    else:
        startd = DroneStartd(drone, PRESENT, restored, out.now, announced=True)
    reason = Reason.INTEGRATED if restored is None else Reason.RESTORED
    before = drone.startd.phase if drone.startd else None
    out.decide(reason, drone, before, startd.phase)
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
        startd.status = status


def shown(startd: DroneStartd, slot: Slot, at: float, out: Outcome) -> bool:
    """A collector had this ad ``at`` that time. False if the ad proves nothing."""
    if (last := startd.slot) is None:
        startd.renewed = at
    elif last.stamp != slot.stamp:
        startd.update_interval = max(startd.update_interval, at - startd.renewed)
        startd.renewed = at
    startd.slot, startd.seen = slot, at
    if (status := slot_verdict(slot)) is None:
        return False
    if startd.phase is not PRESENT:
        _move(startd, _SIGHTINGS[startd.phase], out, slot=slot.name, host=slot.host)
        startd.absence = None
    if status is not startd.status:  # spares thousands of drones a call
        _set_status(startd, status, Reason.SLOT_STATE, out)
    startd.drone.joined = True
    return True


def lacking(
    startd: DroneStartd, out: Outcome, *, in_owner: bool, **evidence: object
) -> Absence:
    """The answers lack its ad, or have it ``in_owner``"""
    reason = Reason.SLOT_IN_OWNER if in_owner else Reason.AD_MISSING
    _move(startd, reason, out, **evidence)
    if startd.absence is None:
        startd.absence = Absence(out.now)
    return startd.absence


def judged(
    startd: DroneStartd, cause: Reason | None, out: Outcome, **evidence: object
) -> None:
    """Its absence has lasted too long for this ``cause``, or not"""
    absence = startd.absence
    assert absence is not None
    reason = cause or Reason.DOUBT_RETURNED
    if _move(startd, reason, out, answers=absence.proven.count, **evidence):
        absence.cause = cause


def end_cause(startd: DroneStartd) -> Cause | None:
    """Why TARDIS ends the drone when it hears this status, if it does"""
    if startd.phase is RELEASED and startd.absence and startd.absence.cause:
        return _CAUSES[startd.absence.cause]
    return Cause.DRAINED_BY_OTHERS if startd.status in (DRAINING, DRAINED) else None


def release(startd: DroneStartd, out: Outcome, **evidence: object) -> None:
    """Give up a suspect.

    Until it has seen a drone in the overlay, TARDIS waits for ever on NotAvailable.
    """
    assert startd.absence is not None and startd.absence.cause is not None
    reason = _RELEASES[startd.absence.cause]
    status = NOT_AVAILABLE if startd.announced else DRAINED
    _move(startd, reason, out, status=status.name, **evidence)
    _set_status(startd, status, reason, out)


def new_run(startd: DroneStartd, out: Outcome) -> None:
    """Its job has started again. The absence so far was that of another startd."""
    if startd.phase is PRESENT:
        return
    if not startd.announced:
        if startd.phase is not JOINING or startd.absence is not None:
            begin(startd.drone, None, out).asked = startd.asked
        return
    _move(startd, Reason.NEW_RUN, out)
    startd.absence = Absence(out.now, weighed=True)
    if startd.status is not DRAINING:
        _set_status(startd, AVAILABLE, Reason.NEW_RUN, out)


def drain_asked(startd: DroneStartd, out: Outcome) -> None:
    """Its job runs, so a drone that we have not seen may have begun a payload"""
    startd.announced = True
    if _move(startd, Reason.DRAINED_UNSEEN, out):
        startd.absence = None
    if startd.status is NOT_AVAILABLE and startd.phase is not RELEASED:
        _set_status(startd, DRAINING, Reason.DRAINED_UNSEEN, out)


def drain_sent(startd: DroneStartd, out: Outcome) -> None:
    """The startd took the request; its ad will say so at the next refresh"""
    if startd.status is AVAILABLE:
        _set_status(startd, DRAINING, Reason.DRAIN_SENT, out)

"""The phases of a drone's startd, and each step from one phase to another.

joining
    The drone's job has started, and no collector has had the startd's ad.
present
    The last round had the ad. After a restart of TARDIS, a drone is also present if
    TARDIS's registry has it in the overlay.
missing
    The last round lacked the ad, or the slot is in state Owner. The drone keeps its
    last status.
suspect
    The startd has been missing beyond its deadline (``deadline.py``). The drone keeps
    its status until the payload check finds no payload.
released
    We have given up the drone. This has nothing to do with ``condor_release``. When
    TARDIS next asks, it is told a status on which it ends the drone. TARDIS does not
    ask during an outage of the site, so we repeat the payload check until it is told.
"""

from typing_extensions import Unpack

from ..model.ads import Slot
from ..model.decision import Evidence
from ..model.drone import (
    Absence,
    Drone,
    DroneStartd,
    OverlayStatus,
    StartdPhase,
    slot_status,
)
from ..model.outcome import Outcome
from ..model.reasons import Cause, Reason
from .slots import with_former_startds

JOINING, PRESENT, MISSING, SUSPECT, RELEASED = StartdPhase
AVAILABLE, DRAINING, DRAINED, NOT_AVAILABLE = OverlayStatus

# Each row has a reason, the phases in which it can come up, and the next phase. None as
# the next phase means that the reason is meant to change nothing. A phase and a reason
# that the table lacks are a bug: see ``Outcome.unknown_transitions``.
# fmt: off
_TABLE = (
    (Reason.JOINED,             (JOINING,),                             PRESENT),
    (Reason.BACK_IN_OVERLAY,    (MISSING, SUSPECT),                     PRESENT),
    (Reason.BACK_AFTER_RELEASE, (RELEASED,),                            PRESENT),

    (Reason.AD_MISSING,         (PRESENT,),                             MISSING),
    (Reason.SLOT_IN_OWNER,      (PRESENT,),                             MISSING),
    (Reason.DRAINED_UNSEEN,     (JOINING,),                             MISSING),
    (Reason.DOUBT_RETURNED,     (SUSPECT, RELEASED),                    MISSING),
    (Reason.NEW_RUN,            (MISSING, SUSPECT, RELEASED),           MISSING),

    (Reason.ABSENT_TOO_LONG,    (MISSING,),                             SUSPECT),
    (Reason.LIMIT_REACHED,      (MISSING,),                             SUSPECT),
    (Reason.NEVER_JOINED,       (JOINING, MISSING),                     SUSPECT),

    (Reason.RELEASED,           (SUSPECT,),                             RELEASED),
    (Reason.RELEASED_AT_LIMIT,  (SUSPECT,),                             RELEASED),
    (Reason.RELEASED_UNJOINED,  (SUSPECT,),                             RELEASED),

    # Each round repeats that the ad is missing, and that the deadline has passed.
    (Reason.AD_MISSING,         (JOINING, MISSING, SUSPECT, RELEASED),  None),
    (Reason.SLOT_IN_OWNER,      (JOINING, MISSING, SUSPECT, RELEASED),  None),
    (Reason.ABSENT_TOO_LONG,    (SUSPECT,),                             None),
    (Reason.LIMIT_REACHED,      (SUSPECT,),                             None),
    (Reason.NEVER_JOINED,       (SUSPECT,),                             None),
)
# fmt: on
TRANSITIONS = {
    (before, reason): after for reason, phases, after in _TABLE for before in phases
}
#: The reason for which an ad makes the startd present, by the startd's phase.
_SIGHTINGS = {
    before: reason
    for (before, reason), after in TRANSITIONS.items()
    if after is PRESENT
}
#: How giving up a drone is recorded, by the reason for which the drone was suspect.
_REASON_AND_CAUSE = {
    Reason.ABSENT_TOO_LONG: (Reason.RELEASED, Cause.ABSENT),
    Reason.LIMIT_REACHED: (Reason.RELEASED_AT_LIMIT, Cause.ABSENT_AT_LIMIT),
    Reason.NEVER_JOINED: (Reason.RELEASED_UNJOINED, Cause.NEVER_JOINED),
}
_STEPS_OF_AN_ABSENCE = (
    Reason.AD_MISSING,
    Reason.SLOT_IN_OWNER,
    Reason.DOUBT_RETURNED,
    *_REASON_AND_CAUSE,
)


def _move(
    startd: DroneStartd, reason: Reason, out: Outcome, **evidence: Unpack[Evidence]
) -> None:
    if (startd.phase, reason) not in TRANSITIONS:
        out.unknown_transitions.append((startd.phase, reason))
    elif (after := TRANSITIONS[startd.phase, reason]) is not None:
        if _is_news(startd, reason):
            out.decide(reason, startd.drone, startd.phase, after, **evidence)
        startd.phase = after


def _is_news(startd: DroneStartd, reason: Reason) -> bool:
    """Return whether a step is worth a decision. A drone that ends loses its ad."""
    if startd.drone.job_ended:
        return False
    return not (reason in _STEPS_OF_AN_ABSENCE and startd.ends_anyway)


def _set_status(
    startd: DroneStartd, status: OverlayStatus, reason: Reason, out: Outcome
) -> None:
    if status is not startd.status:
        if _is_news(startd, reason):
            out.decide(reason, startd.drone, startd.status, status)
        startd.status = status


def begin(drone: Drone, restored: OverlayStatus | None, out: Outcome) -> DroneStartd:
    """Track a startd: as present with the status that TARDIS has, or as joining."""
    if restored is None:
        reason = Reason.INTEGRATED
        startd = DroneStartd(drone, JOINING, NOT_AVAILABLE, asked=out.now)
    else:
        reason = Reason.RESTORED
        startd = DroneStartd(drone, PRESENT, restored, asked=out.now)
        startd.restored = startd.announced = True
        drone.several_startds = True  # We have not seen the drone's earlier ads.
    before = drone.startd.phase if drone.startd else None
    if _is_news(startd, reason):
        out.decide(reason, drone, before, startd.phase)
    drone.startd = startd
    return startd


def ad_found(startd: DroneStartd, slot: Slot, at: float, out: Outcome) -> bool:
    """Take in an ad that a collector had at that time. Return whether it is present."""
    if startd.slot is None or startd.renewed is None:
        startd.renewed = at
    elif startd.slot.stamp != slot.stamp:
        startd.update_interval = max(startd.update_interval, at - startd.renewed)
        startd.renewed = at
    startd.slot, startd.seen = with_former_startds(slot, startd.slot), at
    startd.drone.several_startds |= bool(startd.slot.startds)
    if (status := slot_status(slot)) is None:
        return False
    if startd.phase is not PRESENT:
        _move(
            startd,
            _SIGHTINGS[startd.phase],
            out,
            slot=slot.name,
            host=slot.host,
            collectors=tuple(sorted(startd.listed_by)),
        )
        startd.absence = None
    _set_status(startd, status, Reason.SLOT_STATE, out)
    startd.drone.joined = True
    return True


def ad_missing(
    startd: DroneStartd, reason: Reason, out: Outcome, **evidence: Unpack[Evidence]
) -> Absence:
    """Note that a round has no usable ad of the startd, and return its absence."""
    _move(startd, reason, out, **evidence)
    if startd.absence is None:
        startd.absence = Absence(began=out.now, joining=startd.phase is JOINING)
    return startd.absence


def deadline_passed(
    startd: DroneStartd, reason: Reason, out: Outcome, **evidence: Unpack[Evidence]
) -> None:
    """Make the startd suspect. A startd that is already suspect keeps its reason."""
    assert startd.absence is not None
    startd.absence.cause = startd.absence.cause or reason
    evidence["answers"] = startd.absence.trusted_answers.count
    _move(startd, reason, out, **evidence)


def deadline_postponed(
    startd: DroneStartd, out: Outcome, **evidence: Unpack[Evidence]
) -> None:
    """Move a suspect or given-up startd back to the phase missing."""
    assert startd.absence is not None
    startd.absence.cause = None
    evidence["answers"] = startd.absence.trusted_answers.count
    _move(startd, Reason.DOUBT_RETURNED, out, **evidence)


def give_up(startd: DroneStartd, out: Outcome, **evidence: Unpack[Evidence]) -> None:
    """Give up a suspect. Its status stays until ``set_final_status`` is called."""
    reason, _ = _reason_and_cause(startd)
    evidence["status"] = _final_status(startd).name
    _move(startd, reason, out, **evidence)


def set_final_status(startd: DroneStartd, out: Outcome) -> None:
    """Set the status on which TARDIS ends a given-up drone, and record the cause."""
    reason, cause = _reason_and_cause(startd)
    _set_status(startd, _final_status(startd), reason, out)
    out.set_end_cause(startd.drone, cause)


def _reason_and_cause(startd: DroneStartd) -> tuple[Reason, Cause]:
    assert startd.absence is not None and startd.absence.cause is not None
    return _REASON_AND_CAUSE[startd.absence.cause]


def _final_status(startd: DroneStartd) -> OverlayStatus:
    """Return the status on which TARDIS ends a drone that we have given up.

    TARDIS waits for ever for a drone that is NotAvailable and has never been anything
    else, because that is how it waits for a new drone to join.
    """
    return NOT_AVAILABLE if startd.announced else DRAINED


def new_run(startd: DroneStartd, out: Outcome) -> None:
    """Begin the windows again, because the drone's job has started a new startd."""
    if startd.phase is PRESENT:
        return
    if not startd.announced:
        if startd.phase is not JOINING or startd.absence is not None:
            begin(startd.drone, None, out).asked = startd.asked
        return
    _move(startd, Reason.NEW_RUN, out)
    startd.absence = Absence(began=out.now, counted_for_mass_absence=True)
    if startd.status is not DRAINING:
        _set_status(startd, AVAILABLE, Reason.NEW_RUN, out)


def drain_asked(startd: DroneStartd, out: Outcome) -> None:
    """Treat a drone that is to be drained as part of the overlay.

    A joining drone may have joined without our seeing it, and may have a payload. So
    it counts as missing from now on, and has to pass the payload check like any other.
    """
    if startd.phase is JOINING:
        _move(startd, Reason.DRAINED_UNSEEN, out)
        startd.absence = None
    if startd.status is NOT_AVAILABLE and not startd.announced:
        _set_status(startd, DRAINING, Reason.DRAINED_UNSEEN, out)
    startd.announced = True


def drain_sent(startd: DroneStartd, out: Outcome) -> None:
    """Note that the startd has accepted a drain. Its ad says so only a round later."""
    if startd.status is AVAILABLE:
        _set_status(startd, DRAINING, Reason.DRAIN_SENT, out)

"""When a startd has been missing for too long.

Two windows run side by side. The startd becomes suspect as soon as either one ends.

``grace.absence``
    This window counts only the answers of a collector that should list the drone, and
    that is *trusted* because it has run for ``grace.collector_warmup``. The window
    begins again when that collector restarts. If many drones vanish together, a
    *hold-off* follows (``mass_absence.py``), and the window begins again after it.
``grace.limit``
    This window counts the answers of any collector, however young. So a dead drone ends
    even if the collectors keep restarting.

A window stands still while it gets no such answers. If the ad comes back, both windows
are cancelled.

For a drone that has never joined the overlay, ``grace.join`` takes the place of
``grace.absence``, and is added to ``grace.limit``. If ``grace.join`` is off, such a
drone has no deadline.
"""

from ...settings import OverlaySettings
from ..model.drone import Absence, Deadline
from ..model.reasons import Reason
from ..model.timer import EvidenceTimer
from .collectors import CollectorEvidence


def count_round(
    absence: Absence,
    evidence: CollectorEvidence,
    hold_off_until: float,
    *,
    now: float,
    previous_round: float,
    refresh: float,
) -> None:
    """Add a round that lacks the startd's ad to each timer for which the round counts.

    :param hold_off_until: when the hold-off after the last mass absence ends
    :param previous_round: when the round before ended, with or without answers
    """

    def add_to(timer: EvidenceTimer) -> None:
        if timer.last < previous_round:
            timer.skip_outage(now, refresh)
        timer.add(now)

    add_to(absence.any_answers)
    trusted_since = evidence.trusted_since
    if evidence.answered:
        if trusted_since is None or trusted_since > absence.trusted_answers.last:
            # The collector has restarted since it last counted.
            absence.trusted_answers.reset()
            absence.after_hold_off.reset()
    if trusted_since is None:
        return
    # A mass absence restarts the window. So ``after_hold_off`` counts from the end of
    # the hold-off. ``trusted_answers`` keeps running too: if the vanished drones turn
    # out to have simply exited, the hold-off is lifted and that timer applies again.
    add_to(absence.trusted_answers)
    if now >= hold_off_until:
        if absence.hold_off_ended != hold_off_until:
            absence.hold_off_ended = hold_off_until
            absence.after_hold_off.reset()
        add_to(absence.after_hold_off)


def deadline_of(
    absence: Absence,
    evidence: CollectorEvidence,
    hold_off_until: float,
    settings: OverlaySettings,
) -> Deadline | None:
    """Return the deadline of a startd without an ad, or None if it has no deadline."""
    joining = absence.joining
    reason = Reason.NEVER_JOINED if joining else Reason.ABSENT_TOO_LONG
    if (window := window_of(reason, settings)) is None:
        return None

    # ``count_round`` keeps two timers for this window. Only one of them applies.
    if hold_off_until < absence.began:
        timer = absence.trusted_answers
    elif absence.hold_off_ended == hold_off_until:
        timer = absence.after_hold_off
    else:
        timer = EvidenceTimer()  # The hold-off has not ended, so nothing counts yet.

    # Find when the window has begun, or when it will begin.
    now = absence.any_answers.last
    if evidence.trusted_since is None and evidence.warm_at >= hold_off_until:
        begins = evidence.warm_at  # This is infinite if the collector is silent.
        delay = "warm-up" if evidence.answered else "silence"
    elif now < hold_off_until:
        begins, delay = hold_off_until, "mass absence"
    else:
        begins, delay = (timer.first if timer.count else now), None

    by_trusted_answers = Deadline(
        reason,
        passed=timer.lasted(window),
        due=begins + window,
        setting="grace.join" if joining else "grace.absence",
        window=window,
        delay=delay,
    )
    limit_came_first = absence.cause is Reason.LIMIT_REACHED
    if settings.limit is None or (by_trusted_answers.passed and not limit_came_first):
        return by_trusted_answers

    limit = settings.limit + window if joining else settings.limit
    by_any_answers = Deadline(
        Reason.NEVER_JOINED if joining else Reason.LIMIT_REACHED,
        passed=absence.any_answers.lasted(limit),
        due=absence.any_answers.due(limit),
        setting="grace.limit",
        window=settings.limit,
        delay=delay,
    )
    comes_first = by_any_answers.passed or by_any_answers.due < by_trusted_answers.due
    return by_any_answers if comes_first else by_trusted_answers


def window_of(reason: Reason, settings: OverlaySettings) -> float | None:
    """Return the window that makes a startd suspect for this reason. None is off."""
    return {
        Reason.ABSENT_TOO_LONG: settings.absence,
        Reason.NEVER_JOINED: settings.join,
        Reason.LIMIT_REACHED: settings.limit,
    }[reason]

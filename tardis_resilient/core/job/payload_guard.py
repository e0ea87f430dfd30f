"""Allow a suspend or a removal only if it cannot harm a payload.

That is plain for a job that has finished, for a job that is removed only while it is
not running, and for a drained startd. Every other action needs the payload check.

An action on a drone that has a payload, or may have one, is held back, and the drone is
drained instead. Whoever wanted the action tries again: TARDIS at its next heartbeat,
and ``unwanted.py`` after the schedd's next answer.

With another batch-system adapter, we know nothing about payloads, and allow all.
"""

from collections.abc import Sequence

from ..model.ads import FINISHED, Action, JobStatus, Slot
from ..model.drone import Intent, OverlayStatus, slot_status
from ..model.instructions import Clearance, JobAction
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..payload.check import Result
from ..payload.schedds import OverlaySchedd
from ..startd.tracker import StartdTracker
from .site import Site

#: For a drone that can still get work, the answers of the overlay's schedds may be only
#: this many seconds older than the action. Actions within that time share one query.
_MAX_AGE_IF_MATCHABLE = 5


def clear(
    site: Site, actions: Sequence[JobAction], since: float, out: Outcome
) -> Clearance:
    """Sort the actions into those that may be done now and those that may not.

    :param since: when these actions were first proposed
    """
    allowed, held_back = [], []
    to_query: dict[str, OverlaySchedd] = {}
    for action in actions:
        if site.overlay is not None and not _is_harmless(action, site, site.overlay):
            result = _check_and_drain(action, site.name, site.overlay, since, out)
            to_query |= {schedd.name: schedd for schedd in result.to_query}
            if not result.may_end:
                held_back.append(action)
                continue
        allowed.append(action)
        if action.action is Action.SUSPEND and action.job is not None:
            # The drone counts as Stopped even if the suspend fails: its removal is
            # next.
            out.raise_intent(action.job.drone, Intent.STOP, Reason.STOP_ASKED)
    if site.overlay is not None:
        site.overlay.schedds.query(to_query.values(), out)
    return Clearance(allowed, held_back, awaited_schedds=list(to_query))


def _check_and_drain(
    action: JobAction, site: str, overlay: StartdTracker, since: float, out: Outcome
) -> Result:
    current_ad, max_age = overlay.slots.get(action.uuid), overlay.settings.refresh
    if current_ad is not None or not overlay.sources:
        max_age = min(max_age, _MAX_AGE_IF_MATCHABLE)
    result = overlay.payload_check.check(
        action.uuid,
        site,
        out,
        current_ad=current_ad,
        last_ad=overlay.last_ad(action.uuid),
        wanted_since=since,
        max_age=max_age,
    )
    # Drain a drone that has a payload. Also drain an idle drone, so that no job starts
    # just before we remove it. But not for a duplicate: that drone is to live on.
    takes_jobs = slot_status(current_ad) is OverlayStatus.AVAILABLE
    if result.has_payload or (takes_jobs and action.reason is not Reason.DUPLICATE):
        overlay.drain(action.uuid, out)
    return result


def _is_harmless(action: JobAction, site: Site, overlay: StartdTracker) -> bool:
    """Return whether it is plain without any query that no payload can suffer."""
    if action.action is Action.FORCE or action.ad.status in FINISHED:
        return True
    may_run = site.status_lags or action.ad.status is JobStatus.UNKNOWN
    if action.action is Action.REMOVE_UNLESS_RUNNING and not may_run:
        # The schedd refuses this removal if the job has started meanwhile.
        return not _runs_unseen(action, overlay.slots.get(action.uuid))
    # A drained startd takes no jobs. But its ad could hide a second startd of the
    # drone.
    if action.job is None or action.job.drone.several_startds:
        return False
    if slot_status(overlay.last_ad(action.uuid)) is not OverlayStatus.DRAINED:
        return False
    overlay.payload_check.forget(action.uuid)
    return True


def _runs_unseen(action: JobAction, current_ad: Slot | None) -> bool:
    """Return whether a job that shows as idle or held has a payload nevertheless.

    That happens when a JobRouter runs a copy of the job. Two kinds of ad do not count.
    The ad of a duplicate's drone comes from the job that the drone keeps. And an ad
    that has not been renewed since the job stopped running is left over from that run.
    """
    if current_ad is None or not current_ad.payloads:
        return False
    if action.reason is Reason.DUPLICATE:
        return False
    if action.job is None or (startd := action.job.drone.startd) is None:
        return True
    return startd.renewed is not None and startd.renewed >= action.job.entered

"""The check before each suspend and removal: a drone with a payload is drained instead.

Whoever wanted to end it comes back: TARDIS at its next heartbeat, and ``strays`` with
the next answer of the schedd. Beside another batch-system adapter, we know of no
payloads, and everything passes.
"""

from collections.abc import Iterator, Sequence

from ..job.site import Site
from ..job.status import slot_verdict
from ..model.ads import FINISHED, Action, Slot
from ..model.drone import OverlayStatus
from ..model.instructions import JobAction
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..startd.tracker import StartdTracker
from . import schedds

#: Seconds by which the schedds' word on a drone that can still get work may be older
#: than the wish to end it. So many such wishes share one query.
_FRESH = 5


def admit(
    site: Site, acts: Sequence[JobAction], since: float, out: Outcome
) -> Iterator[JobAction]:
    """Give the acts that may be done now, and order what the others wait for.

    :param since: since when they have waited for those orders
    """
    overlay = site.overlay
    to_ask: dict[str, schedds.OverlaySchedd] = {}
    for act in acts:
        if overlay is None or _harmless(act, site, overlay):
            yield act
            continue
        listed, last_ad = overlay.slots.get(act.uuid), overlay.last_ad(act.uuid)
        age = overlay.settings.refresh
        if listed is not None or not overlay.sources:
            age = min(age, _FRESH)
        inquiries = overlay.inquiries
        inquiry = inquiries.open(act.uuid, site.name, last_ad, since - age, out.now)
        finding = inquiries.find(inquiry, listed, since - age, out)
        if inquiry.not_before <= since:  # or it is too soon for a second look
            to_ask |= {witness.name: witness for witness in finding.to_ask}
        if _wants_drain(act, listed, has_payload=inquiry.kept_since is not None):
            overlay.order_drain(act.uuid, out)
        if finding.cleared:
            yield act
    out.instructions += schedds.ask(to_ask.values())


def _harmless(act: JobAction, site: Site, overlay: StartdTracker) -> bool:
    """Whether it is plain, without asking a schedd, that no payload can suffer"""
    if act.action is Action.FORCE or act.ad.status in FINISHED:
        return True
    if act.action is Action.REMOVE_UNLESS_RUNNING and not site.status_lags:
        return not _runs_unseen(act, overlay.slots.get(act.uuid))
    if act.job is None or act.job.drone.several_startds:
        return False
    if slot_verdict(overlay.last_ad(act.uuid)) is not OverlayStatus.DRAINED:
        return False
    overlay.inquiries.close(act.uuid)
    return True


def _runs_unseen(act: JobAction, listed: Slot | None) -> bool:
    """For a job that shows as idle or held. A JobRouter's copy of it may be running.

    The ad of a duplicate's drone is that of the job that it keeps, and an ad that has
    not been renewed since the job stopped running is left over from that run.
    """
    if listed is None or not listed.payloads or act.reason is Reason.DUPLICATE:
        return False
    if act.job is None or (startd := act.job.drone.startd) is None:
        return True
    return startd.renewed >= act.job.entered


def _wants_drain(act: JobAction, listed: Slot | None, *, has_payload: bool) -> bool:
    """Also one that is open for work, or it could get some before the act is done.

    But a drain would end a duplicate's drone, of which we want to keep one job.
    """
    open_for_work = slot_verdict(listed) is OverlayStatus.AVAILABLE
    return has_payload or (open_for_work and act.reason is not Reason.DUPLICATE)

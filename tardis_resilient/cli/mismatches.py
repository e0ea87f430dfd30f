"""How registry, queue and overlay disagree about a drone; the first that fits counts"""

from collections.abc import Sequence
from enum import Enum

from ..core.fleet import Fleet
from ..core.job.status import slot_verdict
from ..core.model.ads import FINISHED, Job, JobStatus
from ..core.model.drone import KnownDrone


class Mismatch(str, Enum):
    UNMANAGED = "unmanaged"
    ORPHAN = "orphan"
    DUPLICATE = "duplicate"
    NO_JOB = "no job"
    HELD = "held"
    NO_SLOT = "no slot"
    NOT_RUNNING = "not running"


def mismatch_of(
    fleet: Fleet,
    uuid: str,
    known: KnownDrone | None,
    ads: Sequence[Job],
    *,
    registry_read: bool,
) -> Mismatch | None:
    """By one look at each source. One that gave no answer disagrees with nothing.

    :param known: the drone in the registry
    :param ads: its jobs, and first the one that it keeps
    """
    job = drone.job if (drone := fleet.drones.get(uuid)) else None
    status = ads[0].status if ads else None
    in_overlay = known is not None and known.overlay is not None
    if uuid in fleet.unmanaged:
        return Mismatch.UNMANAGED
    if known is None and registry_read:
        return Mismatch.ORPHAN
    if sum(ad.status not in FINISHED for ad in ads) > 1:
        return Mismatch.DUPLICATE
    if job and job.absence.count and not ads and known and known.needs_job:
        return Mismatch.NO_JOB
    if ads and ads[0].held_for_cause:
        return Mismatch.HELD
    if (in_overlay or status is JobStatus.RUNNING) and lacks_slot(fleet, uuid):
        return Mismatch.NO_SLOT
    if in_overlay and status not in (None, JobStatus.RUNNING, JobStatus.TRANSFERRING):
        return Mismatch.NOT_RUNNING
    return None


def lacks_slot(fleet: Fleet, uuid: str) -> bool:
    """Whether collectors have answered, and the daemon would count it as missing"""
    if not (fleet.has_overlay and fleet.overlay.sources):
        return False
    return slot_verdict(fleet.overlay.slots.get(uuid)) is None

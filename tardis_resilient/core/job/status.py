"""The status that TARDIS is told, with its reason. The first row that fits counts.

A missing job or startd keeps the verdict of its last ad.
"""

from ...settings import SiteSettings
from ..model.ads import FINISHED, WAITING, Job, JobStatus, Slot
from ..model.drone import (
    DroneJob,
    DroneStartd,
    Intent,
    JobPhase,
    OverlayStatus,
    SiteStatus,
)
from ..model.reasons import Cause, Reason

BOOTING, RUNNING, STOPPED, ERROR, DELETED = SiteStatus
AVAILABLE, DRAINING, DRAINED, _ = OverlayStatus
# Each of thousands of drones comes by here, and a member of an enum is slow to look up.
_ENDED, _STOP, _HELD = JobPhase.ENDED, Intent.STOP, JobStatus.HELD

Verdict = tuple[SiteStatus, Reason]

#: seconds; spooling is part of the submit, so by then its client is long dead
_SPOOLING_LIMIT = 3600
#: failures of one job after which it gets no further try
_MOST_FAILURES = 5

_BY_STATUS = {
    JobStatus.IDLE: (BOOTING, Reason.IDLE),
    JobStatus.RUNNING: (RUNNING, Reason.RUNNING),
    JobStatus.TRANSFERRING: (RUNNING, Reason.RUNNING),
    JobStatus.UNKNOWN: (RUNNING, Reason.RUNNING),
    JobStatus.SUSPENDED: (STOPPED, Reason.SUSPENDED),
    JobStatus.REMOVED: (STOPPED, Reason.REMOVED),
    JobStatus.COMPLETED: (STOPPED, Reason.COMPLETED),
}
_WITHOUT_AD = {
    JobPhase.NEW: (BOOTING, Reason.WAITS_FOR_SUBMIT),
    JobPhase.SUBMITTING: (BOOTING, Reason.SUBMIT_BEGAN),
    JobPhase.IN_DOUBT: (BOOTING, Reason.SUBMIT_UNANSWERED),
}
_CAUSES = {
    Reason.HELD_TOO_LONG: Cause.HELD,
    Reason.KEEPS_FAILING: Cause.KEPT_FAILING,
    Reason.SPOOLING_TOO_LONG: Cause.SPOOLING,
    Reason.SUSPENDED: Cause.SUSPENDED,
    Reason.MISSING_TOO_LONG: Cause.LEFT_QUEUE,
    Reason.NOT_SUBMITTED: Cause.NOT_SUBMITTED,
}


def job_verdict(job: DroneJob, settings: SiteSettings) -> Verdict | None:
    """None for a restored drone whose job we have not seen: it has no last status"""
    ad = job.ad
    if job.phase is _ENDED:
        return DELETED, job.reason
    if job.drone.intent is _STOP:
        return STOPPED, Reason.STOP_ASKED
    if job.drone.drain_ordered and _has_not_started(job):
        return ERROR, Reason.DRAIN_ORDERED
    if ad is None:
        return _WITHOUT_AD.get(job.phase)
    if job.health.failures.count and _keeps_failing(job, ad, settings):
        return ERROR, Reason.KEEPS_FAILING
    if ad.status is not _HELD:
        return _BY_STATUS[ad.status]
    if ad.held_for_cause:
        if job.health.held_before + job.status_age >= settings.held:
            return ERROR, Reason.HELD_TOO_LONG
        return BOOTING, Reason.HELD
    if job.status_age >= max(settings.held, _SPOOLING_LIMIT + settings.access.timeout):
        return ERROR, Reason.SPOOLING_TOO_LONG
    return BOOTING, Reason.SPOOLING


def _has_not_started(job: DroneJob) -> bool:
    """There is nothing to drain then. On Error, TARDIS terminates the drone."""
    if job.ad is None:
        return job.phase is JobPhase.NEW
    return job.ad.status in (JobStatus.IDLE, JobStatus.HELD)


def end_cause(job: DroneJob, verdict: Verdict) -> Cause | None:
    """Why TARDIS ends the drone on this verdict, if it does"""
    status, reason = verdict
    if status in (BOOTING, RUNNING):
        return None
    if job.ad is not None and job.finished:
        return cause_of_finish(job.ad)
    return _CAUSES.get(reason, Cause.CANCELLED)


def cause_of_finish(ad: Job) -> Cause:
    """For a job that has finished before anybody here wanted its drone to end"""
    return Cause.EXITED if ad.status is JobStatus.COMPLETED else Cause.REMOVED


def _keeps_failing(job: DroneJob, ad: Job, settings: SiteSettings) -> bool:
    """For failures that are too short to be seen as holds. It must not be running."""
    failures = job.health.failures
    return (
        ad.status in (JobStatus.IDLE, JobStatus.HELD)
        and failures.count >= _MOST_FAILURES
        and failures.lasted(settings.held)
    )


def job_has_ended(startd: DroneStartd) -> bool:
    """Whether we know that the run of the job which started this startd is over"""
    drone = startd.drone
    if drone.startd is not startd or drone.job_ended:
        return True
    if (job := drone.job) is None:
        return False
    stopped = job.ad is not None and job.ad.status in WAITING + FINISHED
    return stopped or job.phase is _ENDED or drone.intent is _STOP


def slot_verdict(slot: Slot | None) -> OverlayStatus | None:
    """What a slot ad proves by itself. In state Owner, it counts as missing."""
    if slot is None or slot.state == "Owner":
        return None
    if slot.state == "Drained":
        return DRAINED if slot.activity == "Idle" and not slot.payloads else DRAINING
    return AVAILABLE


def merge_ads(one: Slot, other: Slot) -> Slot:
    """Two ads of one drone as one: the further from ending it, with any payload"""
    payloads, stamp = max(one.payloads, other.payloads), one.stamp + other.stamp
    if (one.state, one.activity) != (other.state, other.activity):
        order = (AVAILABLE, DRAINING, None, DRAINED)
        one = min(one, other, key=lambda slot: order.index(slot_verdict(slot)))
    return one._replace(payloads=payloads, stamp=stamp)

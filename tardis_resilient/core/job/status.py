"""The status that TARDIS is told about a drone's job.

TARDIS ends the drone on Error, Stopped and Deleted. A job that is missing from the
queue keeps the status of its last ad, until ``phases.py`` decides that the job has
ended.
"""

from typing import NamedTuple

from ...settings import SiteSettings
from ..model.ads import WAITING, Job, JobStatus
from ..model.drone import DroneJob, Intent, SiteStatus
from ..model.reasons import Cause, Reason
from .phases import ENDED, IN_DOUBT, NEW, SUBMITTING

BOOTING, RUNNING, STOPPED, ERROR, DELETED = SiteStatus

#: Spooling is part of the submit. This many seconds after the submit's timeout, no
#: client can still be sending the job's input.
_SPOOLING_LIMIT = 3600
#: A job is ended after this many failures, if they span at least ``grace.held``.
MOST_FAILURES = 5

#: The status and its reason for a job that is neither held nor suspended.
_BY_JOB_STATUS = {
    JobStatus.IDLE: (BOOTING, Reason.IDLE),
    JobStatus.UNKNOWN: (BOOTING, Reason.IDLE),
    JobStatus.RUNNING: (RUNNING, Reason.RUNNING),
    JobStatus.TRANSFERRING: (RUNNING, Reason.RUNNING),
    JobStatus.REMOVED: (STOPPED, Reason.REMOVED),
    JobStatus.COMPLETED: (STOPPED, Reason.COMPLETED),
}
#: The same for a job that we have not seen in the queue, by its phase.
_BY_PHASE = {
    NEW: (BOOTING, Reason.WAITS_FOR_SUBMIT),
    SUBMITTING: (BOOTING, Reason.SUBMIT_BEGAN),
    IN_DOUBT: (BOOTING, Reason.SUBMIT_UNANSWERED),
}
_END_CAUSES = {
    Reason.HELD_TOO_LONG: Cause.HELD,
    Reason.KEEPS_FAILING: Cause.KEPT_FAILING,
    Reason.SPOOLING_TOO_LONG: Cause.SPOOLING,
    Reason.SUSPENDED: Cause.SUSPENDED,
    Reason.MISSING_TOO_LONG: Cause.LEFT_QUEUE,
    Reason.NOT_SUBMITTED: Cause.NOT_SUBMITTED,
}


class Grace(NamedTuple):
    """The time that a suspended or held job has, before its drone is ended."""

    setting: str
    window: float
    #: An answer that shows the job like this at this time or later ends the drone.
    due: float


def status_of(
    job: DroneJob, settings: SiteSettings
) -> tuple[SiteStatus, Reason] | None:
    """Return the job's status and the reason for it. The first case that fits counts.

    Return None for a restored drone whose job we have not seen. We know no last status
    of that job, so TARDIS keeps the drone's state.
    """
    ad = job.ad
    if job.phase is ENDED:
        return DELETED, job.reason
    if job.drone.intent is Intent.STOP:
        return STOPPED, Reason.STOP_ASKED
    if job.drone.drain_ordered and _waits_to_run(job):
        return ERROR, Reason.DRAIN_ORDERED  # There is no startd to drain.
    if ad is None:
        return _BY_PHASE.get(job.phase)
    failures = job.health.failures
    if failures.count >= MOST_FAILURES and failures.lasted(settings.held):
        if _waits_to_run(job):
            return ERROR, Reason.KEEPS_FAILING
    if ad.status in _BY_JOB_STATUS:
        return _BY_JOB_STATUS[ad.status]
    grace = grace_of(job, settings)
    is_over = grace is None or job.seen >= grace.due
    if job.suspended:
        return STOPPED if is_over else RUNNING, Reason.SUSPENDED
    if ad.held_for_cause:
        return (ERROR, Reason.HELD_TOO_LONG) if is_over else (BOOTING, Reason.HELD)
    return (ERROR, Reason.SPOOLING_TOO_LONG) if is_over else (BOOTING, Reason.SPOOLING)


def grace_of(job: DroneJob, settings: SiteSettings) -> Grace | None:
    """Return for how long the job may stay suspended or held.

    Return None if the job is neither, or if TARDIS itself has suspended it.
    """
    if job.suspended and not job.stopped_by_tardis:
        window = settings.suspended
        return Grace("grace.suspended", window, job.entered + window)
    if job.ad is None or job.ad.status is not JobStatus.HELD:
        return None
    if job.ad.held_for_cause:
        left = settings.held - job.health.held_before
        return Grace("grace.held", settings.held, job.entered + left)
    window = max(settings.held, _SPOOLING_LIMIT + settings.access.timeout)
    return Grace("the limit for spooling", window, job.entered + window)


def _waits_to_run(job: DroneJob) -> bool:
    """Return whether the job waits in the queue, or has not been submitted yet."""
    if job.ad is None:
        return job.phase is NEW
    return job.ad.status in WAITING


def end_cause(job: DroneJob, status: SiteStatus, reason: Reason) -> Cause | None:
    """Return why TARDIS ends the drone on this status, or None if it does not."""
    if status in (BOOTING, RUNNING):
        return None
    if job.ad is not None and job.finished:
        return cause_of_finish(job.ad)
    return _END_CAUSES.get(reason, Cause.CANCELLED)


def cause_of_finish(ad: Job) -> Cause:
    """Return the cause for a job that finished while its drone was still wanted."""
    return Cause.EXITED if ad.status is JobStatus.COMPLETED else Cause.REMOVED

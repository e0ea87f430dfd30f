"""The status that TARDIS is told about a drone's job.

TARDIS ends the drone on Error, Stopped and Deleted. A job that is missing from the
queue keeps the status of its last ad, until ``phases.py`` decides that the job has
ended.
"""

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
_MOST_FAILURES = 5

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
    if failures.count >= _MOST_FAILURES and failures.lasted(settings.held):
        if _waits_to_run(job):
            return ERROR, Reason.KEEPS_FAILING
    if ad.status in _BY_JOB_STATUS:
        return _BY_JOB_STATUS[ad.status]
    if job.suspended:
        ends = job.stopped_by_tardis or job.status_age >= settings.suspended
        return STOPPED if ends else RUNNING, Reason.SUSPENDED

    # The job is held.
    if ad.held_for_cause:
        if job.health.held_before + job.status_age >= settings.held:
            return ERROR, Reason.HELD_TOO_LONG
        return BOOTING, Reason.HELD
    if job.status_age >= max(settings.held, _SPOOLING_LIMIT + settings.access.timeout):
        return ERROR, Reason.SPOOLING_TOO_LONG
    return BOOTING, Reason.SPOOLING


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

"""The phases of a drone's job, and all that changes them.

new         TARDIS wants a job, and the drone has none
submitting  our submit is under way
in doubt    a submit may have made a job that we have not seen
restored    the drone is older than this run of TARDIS, and we have not seen its job
queued      the last answer of the schedd showed the job, or it has just been submitted
missing     the last answer lacked it, and we do not know its end
ended       TARDIS is told Deleted at its next question, and then we forget the job

A reason that ``TRANSITIONS`` lacks for the job's phase changes nothing.
"""

import math

from ..model.ads import Job, JobStatus
from ..model.drone import Drone, DroneJob, JobPhase, KnownDrone
from ..model.outcome import Outcome
from ..model.reasons import Reason

NEW, SUBMITTING, IN_DOUBT, RESTORED, QUEUED, MISSING, ENDED = JobPhase

# fmt: off
_TABLE = (
    # because                   from                                     to
    (Reason.NO_JOB_TO_ADOPT,    (RESTORED, IN_DOUBT, ENDED),             NEW),
    (Reason.SUBMIT_BEGAN,       (NEW,),                                  SUBMITTING),
    (Reason.SUBMIT_REFUSED,     (SUBMITTING,),                           NEW),
    (Reason.SUBMIT_UNANSWERED,  (SUBMITTING,),                           IN_DOUBT),
    (Reason.QUEUE_UNKNOWN,      (RESTORED,),                             IN_DOUBT),

    (Reason.SUBMITTED,          (SUBMITTING,),                           QUEUED),
    (Reason.FOUND,              (RESTORED,),                             QUEUED),
    (Reason.ADOPTED,            (NEW, IN_DOUBT, RESTORED),               QUEUED),
    (Reason.ADOPTED,            (QUEUED, MISSING, ENDED),                QUEUED),
    (Reason.BACK_IN_QUEUE,      (RESTORED, MISSING, ENDED),              QUEUED),

    (Reason.NOT_IN_QUEUE,       (RESTORED,),                             RESTORED),
    (Reason.NOT_IN_QUEUE,       (IN_DOUBT,),                             IN_DOUBT),
    (Reason.NOT_IN_QUEUE,       (QUEUED,),                               MISSING),
    (Reason.UNTAGGED_JOB_LEFT,  (QUEUED,),                               MISSING),
    (Reason.AD_STILL_RENEWED,   (RESTORED,),                             RESTORED),
    (Reason.AD_STILL_RENEWED,   (MISSING,),                              MISSING),

    (Reason.MISSING_TOO_LONG,   (RESTORED, IN_DOUBT, MISSING),           ENDED),
    (Reason.END_IN_HISTORY,     (RESTORED, MISSING),                     ENDED),
    (Reason.LEFT_QUEUE,         (QUEUED, MISSING),                       ENDED),
    (Reason.CLEARED,            (QUEUED,),                               ENDED),
    (Reason.FORCED_OUT,         (QUEUED,),                               ENDED),
    (Reason.NOT_SUBMITTED,      (NEW,),                                  ENDED),
    (Reason.CANCELLED,          (NEW,),                                  ENDED),
)
# fmt: on
TRANSITIONS = {
    (before, reason): after for reason, phases, after in _TABLE for before in phases
}


def begin(
    drone: Drone, known: KnownDrone, schedd: str, started: float, out: Outcome
) -> DroneJob:
    """Track the job of a drone, in a run of TARDIS that ``started`` then"""
    inherited = known.deployed or known.job_id is not None or known.created < started
    phase, reason = (RESTORED, Reason.RESTORED) if inherited else (NEW, Reason.ORDERED)
    drone.job = DroneJob(
        *(drone, known.machine_type, known.created, known.updated, inherited),
        *(known.job_id, phase, reason),
    )
    if inherited and known.job_id is None:  # the last run may have left a submit open
        drone.job.doubted_at = out.now
    out.decide(
        *(reason, drone, None, phase),
        job=known.job_id,
        machine_type=known.machine_type,
        schedd=schedd,
    )
    return drone.job


def move(job: DroneJob, reason: Reason, out: Outcome, **evidence: object) -> None:
    if (after := TRANSITIONS.get((job.phase, reason))) is not None:
        out.decide(reason, job.drone, job.phase, after, job=job.id, **evidence)
        job.phase, job.reason = after, reason
        if after is IN_DOUBT and reason is not Reason.NOT_IN_QUEUE:
            job.doubted_at = out.now


def submit_began(job: DroneJob, out: Outcome) -> None:
    job.acted_at = math.inf
    move(job, Reason.SUBMIT_BEGAN, out)


def submit_ended(
    job: DroneJob, job_id: str | None, refused: bool, out: Outcome
) -> None:
    job.acted_at = out.now
    job.absence.reset()
    if job_id is None:
        move(job, Reason.SUBMIT_REFUSED if refused else Reason.SUBMIT_UNANSWERED, out)
    else:
        _keep(job, Job(job_id, JobStatus.IDLE, job.drone.uuid, job.drone.site), out.now)
        move(job, Reason.SUBMITTED, out)


def shown(job: DroneJob, ad: Job, out: Outcome) -> None:
    """The schedd has this job of the drone"""
    if ad.id != job.id or job.phase in (NEW, IN_DOUBT):
        reason = Reason.ADOPTED
    elif job.phase is RESTORED and not job.absence.count:
        reason = Reason.FOUND
    else:
        reason = Reason.BACK_IN_QUEUE
    _keep(job, ad, out.now)
    move(job, reason, out)


def lacking(
    job: DroneJob, window: float, out: Outcome, *, advertises: bool, paused: bool
) -> None:
    """An answer of the schedd lacks the job. ``window`` is ``grace.absence``.

    :param advertises: whether the drone keeps renewing its slot ad
    :param paused: whether its site's shutdowns are
    """
    if job.phase is NEW and not job.inherited:
        return
    job.absence.add(out.now)
    ad = job.ad
    if ad is not None and job.finished:
        # Should this answer mislead, only a tag finds the job after a restart.
        move(job, Reason.LEFT_QUEUE if ad.uuid else Reason.UNTAGGED_JOB_LEFT, out)
    elif job.absence.count == 1:
        job.details_fetched = False
        move(job, Reason.NOT_IN_QUEUE, out, window=window)
    if not job.absence.lasted(window) or (paused and job.id and not job.finished):
        return
    if job.finished or not advertises:
        move(job, Reason.MISSING_TOO_LONG, out, answers=job.absence.count)
    elif job.reason is not Reason.AD_STILL_RENEWED:
        move(job, Reason.AD_STILL_RENEWED, out, window=window)


def removed(job: DroneJob, ad: Job, out: Outcome) -> None:
    """The schedd has removed the job for us, or no longer has it"""
    gone = job.absence.count > 0 and ad.uuid is not None
    ad = ad._replace(status=JobStatus.REMOVED, changed=0)
    if gone:
        job.ad = ad
        move(job, Reason.LEFT_QUEUE, out)
    elif job.phase is QUEUED:
        _keep(job, ad, out.now)


def _keep(job: DroneJob, ad: Job, now: float) -> None:
    """Take the ad, and work out since when the job has had its status"""
    last, entered = job.ad, now
    if ad.changed:  # a second comes off for the rounding of the two stamps
        entered -= max(ad.clock - ad.changed - 1, 0)
    if last is None or last.id != ad.id:
        job.removed_at, job.details_fetched = math.inf, False
    elif last.status is ad.status and last.changed in (ad.changed, 0):
        entered = min(entered, job.entered)
    else:
        job.details_fetched = False
    if ad.status is JobStatus.REMOVED:
        job.removed_at = min(job.removed_at, entered)
    job.ad, job.id, job.entered, job.seen = ad, ad.id, entered, now
    job.absence.reset()


def unchanged(job: DroneJob, ad: Job, now: float) -> bool:
    """A short cut to ``shown``, for most jobs in most answers: true if it applies"""
    last = job.ad
    if (
        job.phase is QUEUED
        and last is not None
        and last.changed == ad.changed
        and last.status is ad.status
        and last.id == ad.id
    ):
        job.ad, job.seen = ad, now
        return True
    return False

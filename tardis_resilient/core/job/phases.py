"""The phases of a drone's job, and each step from one phase to another.

new
    TARDIS wants a job, and the drone has none.
submitting
    Our submit is under way.
in doubt
    A submit got no reply, so it may have made a job that we have not seen.
restored
    The drone is older than this run of TARDIS, and we have not seen its job yet.
queued
    The schedd's last answer showed the job, or we have just submitted the job.
missing
    The schedd's last answer lacked the job, and we do not know that the job has ended.
ended
    TARDIS is told Deleted when it next asks. After that, we forget the job.
"""

import math

from typing_extensions import Unpack

from ..model.ads import Job, JobStatus
from ..model.decision import Evidence
from ..model.drone import Drone, DroneJob, JobPhase, KnownDrone, report_absence_after
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..model.scope import QueueAnswer

NEW, SUBMITTING, IN_DOUBT, RESTORED, QUEUED, MISSING, ENDED = JobPhase

# Each row has a reason, the phases in which it can come up, and the next phase. If the
# next phase is the same one, only a decision is recorded. If it is None, the reason is
# meant to do nothing at all. A phase and a reason that the table lacks are a bug: see
# ``Outcome.unknown_transitions``.
# fmt: off
_TABLE = (
    (Reason.NO_JOB_TO_ADOPT,    (RESTORED, IN_DOUBT, ENDED),        NEW),
    (Reason.SUBMIT_BEGAN,       (NEW,),                             SUBMITTING),
    (Reason.SUBMIT_REFUSED,     (SUBMITTING,),                      NEW),
    (Reason.SUBMIT_UNANSWERED,  (SUBMITTING,),                      IN_DOUBT),
    (Reason.QUEUE_UNKNOWN,      (RESTORED,),                        IN_DOUBT),

    (Reason.SUBMITTED,          (SUBMITTING,),                      QUEUED),
    (Reason.FOUND,              (RESTORED,),                        QUEUED),
    (Reason.ADOPTED,            (NEW, IN_DOUBT, RESTORED),          QUEUED),
    (Reason.ADOPTED,            (QUEUED, MISSING, ENDED),           QUEUED),
    (Reason.BACK_IN_QUEUE,      (RESTORED, MISSING, ENDED),         QUEUED),

    (Reason.NOT_IN_QUEUE,       (RESTORED,),                        RESTORED),
    (Reason.NOT_IN_QUEUE,       (IN_DOUBT,),                        IN_DOUBT),
    (Reason.NOT_IN_QUEUE,       (QUEUED,),                          MISSING),
    (Reason.JOB_STAYS_MISSING,  (RESTORED,),                        RESTORED),
    (Reason.JOB_STAYS_MISSING,  (IN_DOUBT,),                        IN_DOUBT),
    (Reason.JOB_STAYS_MISSING,  (MISSING,),                         MISSING),
    (Reason.UNTAGGED_JOB_LEFT,  (QUEUED,),                          MISSING),
    (Reason.AD_STILL_RENEWED,   (RESTORED,),                        RESTORED),
    (Reason.AD_STILL_RENEWED,   (MISSING,),                         MISSING),

    (Reason.MISSING_TOO_LONG,   (RESTORED, IN_DOUBT, MISSING),      ENDED),
    (Reason.END_IN_HISTORY,     (RESTORED, MISSING),                ENDED),
    (Reason.LEFT_QUEUE,         (QUEUED, MISSING),                  ENDED),
    (Reason.CLEARED,            (QUEUED,),                          ENDED),
    (Reason.FORCED_OUT,         (QUEUED,),                          ENDED),
    (Reason.NOT_SUBMITTED,      (NEW,),                             ENDED),
    (Reason.CANCELLED,          (NEW,),                             ENDED),

    # The job is in the right phase already.
    (Reason.NO_JOB_TO_ADOPT,    (NEW, SUBMITTING),                  None),
    (Reason.BACK_IN_QUEUE,      (QUEUED,),                          None),
    (Reason.UNTAGGED_JOB_LEFT,  (MISSING, ENDED),                   None),
    (Reason.LEFT_QUEUE,         (ENDED,),                           None),
    # The drone waits for a new job, or has ended, so its old job no longer matters.
    (Reason.NOT_IN_QUEUE,       (NEW, ENDED),                       None),
    (Reason.MISSING_TOO_LONG,   (NEW, ENDED),                       None),
    (Reason.AD_STILL_RENEWED,   (NEW, IN_DOUBT, ENDED),             None),
    (Reason.END_IN_HISTORY,     (NEW, SUBMITTING, IN_DOUBT, ENDED), None),
    # An answer of the schedd has overtaken the result of our action.
    (Reason.CLEARED,            (MISSING, ENDED),                   None),
    (Reason.FORCED_OUT,         (MISSING, ENDED),                   None),
)
# fmt: on
TRANSITIONS = {
    (before, reason): after for reason, phases, after in _TABLE for before in phases
}


def move(
    job: DroneJob, reason: Reason, out: Outcome, /, **evidence: Unpack[Evidence]
) -> None:
    """Take the step that the table has for the job's phase and this reason."""
    if (job.phase, reason) not in TRANSITIONS:
        out.unknown_transitions.append((job.phase, reason))
    elif (after := TRANSITIONS[job.phase, reason]) is not None:
        evidence["job"] = job.id
        out.decide(reason, job.drone, job.phase, after, **evidence)
        if after is IN_DOUBT and job.phase is not IN_DOUBT:
            job.unanswered_submit_at = out.now
        job.phase, job.reason, job.steady = after, reason, False


def begin(
    drone: Drone, known: KnownDrone, schedd: str, started: float, out: Outcome
) -> DroneJob:
    """Track the job of a drone. ``started`` is when this run of TARDIS began."""
    inherited = known.deployed or known.job_id is not None or known.created < started
    phase, reason = (RESTORED, Reason.RESTORED) if inherited else (NEW, Reason.ORDERED)
    job = drone.job = DroneJob(
        drone,
        machine_type=known.machine_type,
        created=known.created,
        updated=known.updated,
        inherited=inherited,
        id=known.job_id,
        phase=phase,
        reason=reason,
    )
    if inherited and job.id is None:
        # The last run of TARDIS may have ended in the middle of a submit.
        job.unanswered_submit_at = out.now
    out.decide(
        reason,
        drone,
        after=phase,
        job=job.id,
        machine_type=job.machine_type,
        schedd=schedd,
    )
    return job


def submit_began(job: DroneJob, out: Outcome) -> None:
    job.acted_at = math.inf
    move(job, Reason.SUBMIT_BEGAN, out)


def submit_ended(
    job: DroneJob, job_id: str | None, refused: bool, out: Outcome
) -> None:
    """Take in the result of a submit. Without an id or a refusal, it is in doubt."""
    job.acted_at = out.now
    job.absence.reset()
    if job_id is None:
        move(job, Reason.SUBMIT_REFUSED if refused else Reason.SUBMIT_UNANSWERED, out)
    else:
        ad = Job(job_id, JobStatus.IDLE, job.drone.uuid, job.drone.site)
        _set_ad(job, ad, out.now)
        move(job, Reason.SUBMITTED, out)


def in_queue(job: DroneJob, ad: Job, out: Outcome) -> None:
    """Take in that the schedd has this job of the drone."""
    if ad.id != job.id or job.phase in (NEW, IN_DOUBT):
        reason = Reason.ADOPTED
    elif job.phase is RESTORED and not job.absence.count:
        reason = Reason.FOUND
    else:
        reason = Reason.BACK_IN_QUEUE
    _set_ad(job, ad, out.now)
    move(job, reason, out)


def unchanged_in(answer: QueueAnswer, job: DroneJob, now: float) -> bool:
    """Take the job's ad from the answer if it shows nothing new. Say whether it did.

    This is a short cut past ``identity.jobs_of`` and ``in_queue`` for nearly every job
    in every answer. The benchmark of the status sweep needs it.
    """
    last, uuid = job.ad, job.drone.uuid
    if job.phase is not QUEUED or last is None or uuid in answer.further:
        return False
    ad = answer.tagged.get(uuid) or answer.untagged.get(last.id)
    # These fields are the id, the status, the tags, and the job's two timestamps.
    if ad is None or ad[:6] != last[:6]:
        return False
    job.ad, job.seen = ad, now
    return True


def not_in_queue(
    job: DroneJob, window: float, out: Outcome, *, renews_ad: bool, paused: bool
) -> None:
    """Take in that an answer of the schedd has no job of the drone.

    This rule ends the drone of a job that has gone missing, and also a drone whose
    submit is in doubt and has made no job.

    :param window: the site's ``grace.absence``
    :param renews_ad: whether the drone's startd keeps renewing its slot ad
    :param paused: whether an operator has paused the site's shutdowns
    """
    if job.phase is NEW and not job.inherited:
        return  # We have not submitted a job yet.
    job.absence.add(out.now)
    if job.ad is not None and job.finished:
        # A tagged job ends at once: if this answer is wrong, the tag finds the job
        # again. A job without tags would be lost, so it waits for the window.
        move(job, Reason.LEFT_QUEUE if job.ad.uuid else Reason.UNTAGGED_JOB_LEFT, out)
    elif job.absence.count == 1:
        job.details_fetched = False
        move(job, Reason.NOT_IN_QUEUE, out, window=window)
    elif job.reason is Reason.NOT_IN_QUEUE:
        if job.absence.lasted(report_absence_after(window)):
            move(job, Reason.JOB_STAYS_MISSING, out, window=window)

    if not job.absence.lasted(window) or (paused and pause_protects(job)):
        return
    if job.finished or not renews_ad:
        move(job, Reason.MISSING_TOO_LONG, out, answers=job.absence.count)
    elif job.reason is not Reason.AD_STILL_RENEWED:
        move(job, Reason.AD_STILL_RENEWED, out, window=window)


def pause_protects(job: DroneJob) -> bool:
    """Return whether we know the job to have existed, and not to have finished."""
    return job.id is not None and not job.finished


def removed(job: DroneJob, ad: Job, out: Outcome) -> None:
    """Take in that the schedd has removed the job for us, or no longer has the job."""
    removed_ad = ad._replace(status=JobStatus.REMOVED, changed=0)
    if job.absence.count > 0 and ad.uuid is not None:
        job.ad = removed_ad
        move(job, Reason.LEFT_QUEUE, out)
    elif job.phase is QUEUED:
        _set_ad(job, removed_ad, out.now)


def _set_ad(job: DroneJob, ad: Job, now: float) -> None:
    """Store the ad, and work out on our clock when the job entered its status."""
    last, entered = job.ad, now - _age_of_status(ad)
    if last is None or last.id != ad.id:
        job.removed_at, job.details_fetched = None, False
    elif last.status is ad.status and last.changed in (ad.changed, 0):
        entered = job.entered
    else:
        job.details_fetched = False
        # The schedd's clock can step, and runs on while we stand still. So a status is
        # never older than our last look, unless it is a run that has been resumed.
        if not (job.suspended and ad.status is JobStatus.RUNNING):
            entered = max(entered, job.seen)
    if ad.status is JobStatus.REMOVED and job.removed_at is None:
        job.removed_at = entered
    job.ad, job.id, job.entered, job.seen = ad, ad.id, entered, now
    job.steady = False
    job.absence.reset()


def _age_of_status(ad: Job) -> float:
    """Return for how long the job has surely had its status, by the schedd's clock."""
    # A suspended job that lacks ``LastSuspensionTime`` shows the start of its run.
    if not ad.changed or ad.status is JobStatus.SUSPENDED:
        return 0
    # Both stamps are rounded, so their difference can be a second too large.
    return max(ad.clock - ad.changed - 1, 0)

"""TARDIS's four calls about a drone's job, and the actions that follow from them.

TARDIS *deploys* a drone once, and then asks for its *status* at each heartbeat. To end
a drone, TARDIS *stops* it, which suspends the job, and then *terminates* it, which
removes the job. Each suspend and each removal has to pass ``payload_guard.py``.
"""

import math

from ..model.ads import NOT_RUNNING, Action, Job, JobStatus
from ..model.drone import DroneJob, Intent
from ..model.instructions import JobAction, JobReport, Submit, TurnAway, WaitForBackoff
from ..model.outcome import Outcome
from ..model.reasons import Cause, Reason
from . import phases
from .phases import ENDED, NEW, QUEUED, RESTORED
from .status import BOOTING, DELETED, ERROR, cause_of_finish, end_cause, status_of
from .tracker import JobTracker


def deploy(
    tracker: JobTracker, job: DroneJob, waiting_since: float | None, out: Outcome
) -> Submit | WaitForBackoff | TurnAway | None:
    """Decide whether to submit a job now. On None, the drone just goes on to Booting.

    While a drone waits in this call for a backoff, we cannot see whether COBalD has
    cancelled the drone. So when the backoff ends, or the drone that it has on trial
    (``backoff.py``) is cancelled, all waiting drones go on without a job. TARDIS then
    terminates the cancelled drones, and ``status`` submits the others. While submits
    are paused, each drone goes on like that at once.
    """
    if job.ad is not None:
        return None
    phases.move(job, Reason.NO_JOB_TO_ADOPT, out)
    site = tracker.site
    if site.orders.empties(site.name):
        return TurnAway("its site is drained, and submits paused")
    if not site.may_submit(job.drone):
        return None
    backoff = site.backoffs[job.machine_type]
    if waiting_since is not None and backoff.wait_is_over(waiting_since, out.now):
        return None
    if backoff.admit(job.drone, out.now):
        return Submit(job)
    return WaitForBackoff(backoff.next_trial_at)


def deploy_failed(
    tracker: JobTracker, job: DroneJob, queue_known: bool, error: str, out: Outcome
) -> None:
    """End the drone if it surely has no job. Otherwise the queue has to decide."""
    if job.phase is RESTORED and not queue_known:
        phases.move(job, Reason.QUEUE_UNKNOWN, out, error=error)
    elif job.phase is NEW:
        phases.move(job, Reason.NOT_SUBMITTED, out, error=error)
    if job.phase is ENDED:
        out.set_end_cause(job.drone, Cause.NOT_SUBMITTED)
        # Even a refused submit can leave a job: an executor may have sent it twice.
        never_submitted = job.acted_at == -math.inf and job.reported is None
        tracker.forget(job, out, watch=job.inherited or not never_submitted)


def status(
    tracker: JobTracker, job: DroneJob, cleaned_up: bool, out: Outcome
) -> JobReport | JobAction | None:
    """Return what to tell TARDIS, or first the action that clears a finished job."""
    site = tracker.site
    site.orders.pass_on_drain(job.drone, out)
    if job.phase is NEW and site.may_submit(job.drone):
        # The drone has left ``deploy`` without a job.
        if site.backoffs[job.machine_type].admit(job.drone, out.now):
            out.instructions.append(Submit(job))
    elif job.finished and not cleaned_up and (action := _clean_up(tracker, job)):
        out.set_end_cause(job.drone, cause_of_finish(action.ad))
        return action

    if (found := status_of(job, site.settings)) is None:
        if job.reported is None:
            return None
    elif found[0] is not job.reported:
        new_status, reason = found
        out.decide(reason, job.drone, job.reported, new_status, job=job.id)
        job.reported = new_status
        if (cause := end_cause(job, new_status, reason)) is not None:
            out.set_end_cause(job.drone, cause)
        if new_status is DELETED:
            tracker.forget(job, out, watch=True)
    assert job.reported is not None
    job_id = site.job_ids.id_for_tardis(job)
    job.steady = job_id is not None and _stays_as_it_is(job)
    return JobReport(job.reported, job_id)


def _stays_as_it_is(job: DroneJob) -> bool:
    """Return whether the job's status cannot change merely because time passes."""
    wanted = job.phase is QUEUED and job.drone.intent is Intent.KEEP
    if not wanted or job.ad is None or job.health.failures.count:
        return False
    return job.ad.status in (JobStatus.IDLE, JobStatus.RUNNING, JobStatus.UNKNOWN)


def _clean_up(tracker: JobTracker, job: DroneJob) -> JobAction | None:
    """Return the action that takes a finished job out of the queue, if one is due."""
    if job.phase is not QUEUED or job.ad is None:
        return None
    if job.ad.status is JobStatus.COMPLETED:
        return _action(Action.REMOVE_UNLESS_RUNNING, job, Reason.CLEARED)
    if _removal_overdue(tracker, job):
        return _action(Action.FORCE, job, Reason.FORCED_OUT)
    return None


def _removal_overdue(tracker: JobTracker, job: DroneJob) -> bool:
    """Return whether the job was still queued ``grace.removal`` after its removal."""
    return (due := removal_due(tracker, job)) is not None and job.seen >= due


def removal_due(tracker: JobTracker, job: DroneJob) -> float | None:
    """Return when a removed job is forced out of the queue, or None for never."""
    limit = tracker.site.settings.removal
    return None if limit is None or job.removed_at is None else job.removed_at + limit


def _action(action: Action, job: DroneJob, reason: Reason) -> JobAction:
    assert job.ad is not None
    return JobAction(action, job.ad, reason, job.drone.uuid, job)


def stop(job: DroneJob, out: Outcome) -> JobAction | None:
    """Return the suspend. The drone is stopped once the payload check allows that."""
    if job.ad is None:
        out.raise_intent(job.drone, Intent.STOP, Reason.STOP_ASKED)
        return None
    out.raise_intent(job.drone, Intent.DRAIN, Reason.STOP_ASKED)
    return _action(Action.SUSPEND, job, Reason.STOP_ASKED)


def terminate(job: DroneJob, out: Outcome) -> JobAction | None:
    """Return the removal, or None if there is no job to remove."""
    out.raise_intent(job.drone, Intent.DRAIN, Reason.TERMINATE_ASKED)
    if job.phase is NEW:
        phases.move(job, Reason.CANCELLED, out)
    if job.ad is None or job.ad.status is JobStatus.REMOVED:
        return None
    return _action(removal_for(job), job, Reason.TERMINATE_ASKED)


def removal_for(job: DroneJob) -> Action:
    """Return the kind of removal that is safe for this job.

    TARDIS does not drain a drone that it believes not to be running. If that job has
    started meanwhile, the removal must fail, so that TARDIS drains the drone first.
    """
    told_not_running = job.reported in (BOOTING, ERROR)
    if told_not_running or (job.ad is not None and job.ad.status in NOT_RUNNING):
        return Action.REMOVE_UNLESS_RUNNING
    return Action.REMOVE


def action_ended(
    tracker: JobTracker, done: JobAction, unmoved: Job | None, out: Outcome
) -> JobAction | None:
    """Take in the result of an action. Return the action that follows, if any.

    :param unmoved: the job's present ad if the action had no effect, or else None
    """
    if unmoved is not None and _held_again(done, unmoved):
        unmoved = None
    tracker.refused.discard(done.uuid)
    if unmoved is not None and _was_refused(done.action, unmoved):
        tracker.refused.add(done.uuid)
        out.note(
            Reason.REMOVAL_REFUSED,
            tracker.site.name,
            done.uuid,
            job=unmoved.id,
            schedd=tracker.schedd,
        )
    if (job := done.job) is None:
        return tracker.unwanted.removed(done, out) if unmoved is None else None
    job.acted_at = out.now
    if unmoved is None and done.reason in (Reason.STOP_ASKED, Reason.TERMINATE_ASKED):
        what = "suspended" if done.action is Action.SUSPEND else "removed"
        out.decide(Reason.ACTED, job.drone, job=done.ad.id, done=what)
    if job.id != done.ad.id:
        return None  # The drone has adopted another job meanwhile.
    if unmoved is not None:
        tracker.take_ad(job, unmoved, out)
    elif done.action is Action.FORCE:
        phases.move(job, done.reason, out, window=tracker.site.settings.removal)
    elif done.action is not Action.SUSPEND:
        return _after_removal(tracker, job, done, out)
    return None


def _after_removal(
    tracker: JobTracker, job: DroneJob, done: JobAction, out: Outcome
) -> JobAction | None:
    if done.reason is Reason.CLEARED:
        phases.move(job, Reason.CLEARED, out)
        # With leave_in_queue, the completed job would stay in the queue as Removed. If
        # forcing it out fails, it is found again as a late job.
        may_force = tracker.site.settings.removal is not None
        return done._replace(action=Action.FORCE) if may_force else None
    removed_before = job.removed_at is not None
    phases.removed(job, done.ad, out)
    # A grid job that is held again after each removal is never seen as Removed.
    if removed_before and job.phase is QUEUED and _removal_overdue(tracker, job):
        return done._replace(action=Action.FORCE, reason=Reason.FORCED_OUT)
    return None


def _held_again(done: JobAction, present_ad: Job) -> bool:
    """Return whether the job was removed, and then held again before we could look."""
    removal = done.action in (Action.REMOVE, Action.REMOVE_UNLESS_RUNNING)
    held = done.ad.status is present_ad.status is JobStatus.HELD
    return removal and held and present_ad.interruptions > done.ad.interruptions


def _was_refused(action: Action, unmoved: Job) -> bool:
    """Return whether the schedd should have removed this job, and has not."""
    if action is Action.REMOVE_UNLESS_RUNNING:
        return unmoved.status in NOT_RUNNING
    return action is not Action.SUSPEND

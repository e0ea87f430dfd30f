"""What is done to a drone's job: its submit, and the steps that end it"""

import math

from ..model.ads import WAITING, Action, Job, JobStatus
from ..model.drone import DroneJob, Intent, SiteStatus
from ..model.instructions import JobAction, Submit, TurnAway, WaitForBackoff
from ..model.outcome import Outcome
from ..model.reasons import Cause, Reason
from . import phases
from .phases import ENDED, NEW, QUEUED
from .status import DELETED, cause_of_finish, end_cause, job_verdict
from .tracker import JobTracker

_COMPLETED = JobStatus.COMPLETED


def deploy(
    tracker: JobTracker, job: DroneJob, waiting_since: float | None, out: Outcome
) -> None:
    """Order a submit, or a wait, or nothing: then the drone goes on to Booting.

    While a drone waits here for a backoff, we cannot see whether COBalD has cancelled
    it. So when the backoff ends or its trial is cancelled, all that have waited go on
    without a job. TARDIS terminates the cancelled ones; ``status`` submits the rest.
    In a pause of submits, each drone goes on like that at once.
    """
    if job.ad is not None:
        return
    phases.move(job, Reason.NO_JOB_TO_ADOPT, out)
    site = tracker.site
    if not site.may_submit(job.drone):
        if site.orders.closed(site.name):
            out.instructions.append(TurnAway("its site is drained, and submits paused"))
        return
    backoff = site.backoffs[job.machine_type]
    if waiting_since is not None and backoff.sends_on(waiting_since, out.now):
        return
    admitted = backoff.admit(job.drone, out.now)
    out.instructions.append(
        Submit(job) if admitted else WaitForBackoff(backoff.opens_at)
    )


def deploy_failed(
    tracker: JobTracker, job: DroneJob, queue_known: bool, error: str, out: Outcome
) -> None:
    """TARDIS forgets a drone whose deploy fails: let it, only if there is no job"""
    if not queue_known:
        phases.move(job, Reason.QUEUE_UNKNOWN, out, error=error)
    phases.move(job, Reason.NOT_SUBMITTED, out, error=error)
    if job.phase is ENDED:
        out.ending(job.drone, Cause.NOT_SUBMITTED)
        # An executor may have sent a refused submit twice, and once with success.
        untouched = job.acted_at == -math.inf and job.reported is None
        tracker.forget(job, out, watch=job.inherited or not untouched)


def status(tracker: JobTracker, job: DroneJob, followed_up: bool, out: Outcome) -> None:
    """Set ``job.reported``, unless there is something to be done first"""
    if tracker.site.orders.drains:
        tracker.site.orders.pass_on_drain(job.drone, out)
    if not followed_up and (first := _pending(tracker, job, out.now)) is not None:
        if job.ad is not None:  # it has finished, and is to be cleared away
            out.ending(job.drone, cause_of_finish(job.ad))
        out.instructions.append(first)
        return
    if (verdict := job_verdict(job, tracker.site.settings)) is None:
        return
    if verdict[0] is not job.reported:
        out.decide(verdict[1], job.drone, job.reported, verdict[0], job=job.id)
        job.reported = verdict[0]
        if (cause := end_cause(job, verdict)) is not None:
            out.ending(job.drone, cause)
        if job.reported is DELETED:
            tracker.forget(job, out, watch=True)


def _act(action: Action, job: DroneJob, reason: Reason) -> JobAction:
    assert job.ad is not None
    return JobAction(action, job.ad, reason, job.drone.uuid, job)


def _pending(
    tracker: JobTracker, job: DroneJob, now: float
) -> JobAction | Submit | None:
    ad = job.ad
    if job.phase is QUEUED and ad is not None:
        if ad.status is _COMPLETED:
            return _act(Action.REMOVE_UNLESS_RUNNING, job, Reason.CLEARED)
        if job.removed_at <= now and ad.status is JobStatus.REMOVED:
            if _removal_overdue(tracker, job):
                return _act(Action.FORCE, job, Reason.FORCED_OUT)
    elif job.phase is NEW and tracker.site.may_submit(job.drone):
        if tracker.site.backoffs[job.machine_type].admit(job.drone, now):
            return Submit(job)
    return None


def _removal_overdue(tracker: JobTracker, job: DroneJob) -> bool:
    limit = tracker.site.settings.removal
    return limit is not None and job.seen - job.removed_at >= limit


def stop(job: DroneJob, out: Outcome) -> None:
    """Order a suspend. The drone is not stopped until that has passed the gate."""
    if job.ad is None:
        stopped(job, out)
    else:
        out.intend(job.drone, Intent.DRAIN, Reason.STOP_ASKED)
        out.instructions.append(_act(Action.SUSPEND, job, Reason.STOP_ASKED))


def stopped(job: DroneJob, out: Outcome) -> None:
    """The drone counts as Stopped even if the suspend fails: removal comes next"""
    out.intend(job.drone, Intent.STOP, Reason.STOP_ASKED)


def terminate(job: DroneJob, out: Outcome) -> None:
    out.intend(job.drone, Intent.DRAIN, Reason.TERMINATE_ASKED)
    phases.move(job, Reason.CANCELLED, out)
    if job.ad is not None and job.ad.status is not JobStatus.REMOVED:
        out.instructions.append(_act(removal_for(job), job, Reason.TERMINATE_ASKED))


def removal_for(job: DroneJob) -> Action:
    """TARDIS does not drain a drone that it takes for not running"""
    waiting = job.reported in (SiteStatus.BOOTING, SiteStatus.ERROR)
    waiting |= job.ad is not None and job.ad.status in WAITING
    return Action.REMOVE_UNLESS_RUNNING if waiting else Action.REMOVE


def action_ended(
    tracker: JobTracker, act: JobAction, unmoved: Job | None, out: Outcome
) -> None:
    """The schedd has done it, or else has the job ``unmoved``. Order what follows."""
    job = act.job
    if unmoved is not None and _held_again(act, unmoved):
        unmoved = None
    if unmoved is not None and _refused(act.action, unmoved):
        out.note(
            Reason.REMOVAL_REFUSED,
            *(tracker.site.name, act.uuid),
            job=unmoved.id,
            schedd=tracker.schedd,
        )
    if job is None:
        if unmoved is None:
            tracker.strays.removed(act, out)
        return
    job.acted_at = out.now
    if unmoved is None and act.reason in (Reason.STOP_ASKED, Reason.TERMINATE_ASKED):
        done = "suspended" if act.action is Action.SUSPEND else "removed"
        out.decide(Reason.ACTED, job.drone, job=act.ad.id, done=done)
    if job.id != act.ad.id:
        return
    if unmoved is not None:
        tracker.take_ad(job, unmoved, out)
    elif act.action is Action.FORCE:
        phases.move(job, act.reason, out, window=tracker.site.settings.removal)
    elif act.action is not Action.SUSPEND:
        _after_removal(tracker, job, act, out)


def _after_removal(
    tracker: JobTracker, job: DroneJob, act: JobAction, out: Outcome
) -> None:
    if act.reason is not Reason.CLEARED:
        removed_before = job.removed_at <= out.now
        phases.removed(job, act.ad, out)
        # A grid job that is held again after each removal is never seen as Removed.
        if removed_before and job.phase is QUEUED and _removal_overdue(tracker, job):
            out.instructions.append(
                act._replace(action=Action.FORCE, reason=Reason.FORCED_OUT)
            )
        return
    # With leave_in_queue, the job would stay on as Removed. If this fails, it is late.
    if tracker.site.settings.removal is not None:
        out.instructions.append(act._replace(action=Action.FORCE))
    phases.move(job, Reason.CLEARED, out)


def _held_again(act: JobAction, now: Job) -> bool:
    """Whether the job was removed, and then held anew before we could look"""
    removal = act.action in (Action.REMOVE, Action.REMOVE_UNLESS_RUNNING)
    held = act.ad.status is now.status is JobStatus.HELD
    return removal and held and now.interruptions > act.ad.interruptions


def _refused(action: Action, unmoved: Job) -> bool:
    if action is Action.REMOVE_UNLESS_RUNNING:
        return unmoved.status in WAITING
    return action is not Action.SUSPEND

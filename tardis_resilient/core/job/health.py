"""Which drones are broken, and which are sound.

A job has one *try* after another: a hold, an exit or a failed start ends one, and
HTCondor may then run the job again under the same id. Each try counts at most once for
the backoff, by the table in ``docs/verdicts.md``.

The failures of one job add up until a try runs for ``backoff.lifetime``: see
``verdicts``.
"""

from ..model.ads import FINISHED, Job, JobDetails, JobStatus
from ..model.drone import DroneJob, Health, Intent, Restart
from ..model.instructions import WritePostMortem
from ..model.outcome import Outcome
from ..model.reasons import Reason
from .site import Site


def status_changed(
    site: Site, job: DroneJob, last: Job | None, last_age: float, out: Outcome
) -> None:
    """The job has a new ad. The ``last`` one had had its status for ``last_age``."""
    ad = job.ad
    assert ad is not None
    if last is None or last.id != ad.id:
        job.health = Health(interruptions=ad.interruptions)
    elif last.changed == ad.changed and last.status is ad.status:
        return
    health, drone = job.health, job.drone
    interrupted = ad.interruptions > health.interruptions
    health.interruptions, health.restart = ad.interruptions, None
    if ad.status in FINISHED:
        return
    if last is not None and last.id == ad.id and last.held_for_cause:
        health.held_before += last_age
        health.counted_for_backoff = False
    if ad.held_for_cause:
        _failed(site, job, out)
        drone.joined = False
    elif interrupted and ad.status in (JobStatus.IDLE, JobStatus.RUNNING):
        if not health.counted_for_backoff:
            health.restart = Restart.JOINED if drone.joined else Restart.UNJOINED
        if health.restart is Restart.UNJOINED:
            _failed(site, job, out)
        health.counted_for_backoff = drone.joined = False


def _failed(site: Site, job: DroneJob, out: Outcome) -> None:
    job.health.failures.add(out.now)
    _count(site, job, out, broken=True)


def still_running(site: Site, job: DroneJob, out: Outcome) -> None:
    """For a job that runs, and whose try has not counted yet"""
    _infer_join(site, job, job.status_age)
    if job.status_age >= site.settings.lifetime:
        _count(site, job, out, broken=False)
        job.health.failures.reset()
        job.health.held_before = 0.0
        # A drone that has lasted is not broken, however this try ends.
        job.drone.joined = True


def wants_details(job: DroneJob, ad: Job) -> bool:
    """Whether a job in the queue may have something to tell for a post-mortem"""
    if ad.status is JobStatus.REMOVED:
        return job.drone.intent is Intent.KEEP
    completed = ad.status is JobStatus.COMPLETED
    return completed or ad.held_for_cause or job.health.restart is not None


def details_found(site: Site, job: DroneJob, details: JobDetails, out: Outcome) -> None:
    """Count a job that has ended, and order a post-mortem if there is cause"""
    ad, reason = details.job, None
    if ad.status in FINISHED:
        _infer_join(site, job, details.run_time)
        lasted = details.run_time if details.started else ad.changed - ad.queued
        early = lasted < site.settings.lifetime
        if details.failed:
            reason = Reason.FAILED
            _count(site, job, out, broken=early)
        elif early and _unjoined(job):
            reason = Reason.ENDED_UNJOINED
            _count(site, job, out, broken=True)
        elif ad.status is JobStatus.COMPLETED and (job.drone.joined or not early):
            _count(site, job, out, broken=False)
        job.health.counted_for_backoff = True
    elif ad.held_for_cause:
        reason = Reason.HELD if job.removed_at > out.now else None
    elif job.health.restart is Restart.UNJOINED:
        reason = Reason.RESTARTED
    elif job.health.restart is Restart.JOINED and details.exit_code != 0:
        reason = Reason.RESTARTED
        _failed(site, job, out)
        job.health.counted_for_backoff = False  # that was the try before this one
    if reason is not None:
        _order_post_mortem(job, reason, details, out)


def gone(site: Site, job: DroneJob, out: Outcome) -> None:
    """The drone is Deleted. If the history has not told its end, its last ad must."""
    if (ad := job.ad) is not None:
        running = ad.status is JobStatus.RUNNING
        lasted = job.status_age if running else ad.clock - ad.queued
        if lasted < site.settings.lifetime and _unjoined(job):
            _count(site, job, out, broken=True)
            _order_post_mortem(job, Reason.ENDED_UNJOINED, None, out)


def _unjoined(job: DroneJob) -> bool:
    """Whether it never joined, was still wanted, and has not counted yet"""
    wanted = job.drone.intent is Intent.KEEP
    return wanted and not (job.drone.joined or job.health.counted_for_backoff)


def _infer_join(site: Site, job: DroneJob, ran: float) -> None:
    """Beside another batch-system adapter, we cannot see a drone join.

    It then gets the benefit of the doubt, unless it ends before TARDIS can have asked
    that adapter about it, which takes two heartbeats.
    """
    if site.overlay is None and ran >= 2 * site.settings.heartbeat:
        job.drone.joined = True


def _count(site: Site, job: DroneJob, out: Outcome, *, broken: bool) -> None:
    if not job.health.counted_for_backoff:
        job.health.counted_for_backoff = True
        backoff = site.backoffs[job.machine_type]
        if not broken:
            backoff.drone_lasted(job.drone, out)
        elif job.drone.intent is Intent.KEEP:
            backoff.drone_broke(job.drone, out)


def facts_of(details: JobDetails) -> dict[str, object]:
    """As the evidence of a decision"""
    return {
        "status": details.job.status.name,
        "hold_code": details.job.hold_code,
        "message": details.reason,
        "exit_code": details.exit_code,
        "signal": details.signal,
        "ran": details.run_time if details.started else None,
    }


def _order_post_mortem(
    job: DroneJob, reason: Reason, details: JobDetails | None, out: Outcome
) -> None:
    evidence = {} if details is None else facts_of(details)
    decision = out.decide(reason, job.drone, None, None, job=job.id, **evidence)
    out.instructions.append(WritePostMortem(decision, details))

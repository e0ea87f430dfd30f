"""Which drones are broken, and which are sound.

A job can have several *tries*. A hold, an exit or a failed start ends one try, and
HTCondor may then run the job again under the same id. A try is *early* if it ends
before it has run for ``backoff.lifetime``. Each try counts at most once for the
backoff:

sound
    The try runs for ``backoff.lifetime``. Or the drone has joined the overlay, and its
    job exits cleanly: with code 0, or with the 99 of ``DAEMON_SHUTDOWN``.
broken
    The job is held, or the try ends early with an error. Or the try ends early, not by
    an eviction, and the drone never joined. A try is not broken if TARDIS had begun to
    end the drone.

The holds and other broken tries of one job add up until a try is sound. ``status.py``
ends a drone whose job has too many of them.
"""

from ..model.ads import FINISHED, Job, JobDetails, JobStatus
from ..model.decision import Evidence
from ..model.drone import DroneJob, Health, Intent, Restart
from ..model.instructions import WritePostMortem
from ..model.outcome import Outcome
from ..model.reasons import Reason
from .site import Site

#: A job with any other status has begun a try, or waits to begin one.
_HELD_OR_FINISHED = (JobStatus.HELD, *FINISHED)


def ad_changed(
    site: Site, job: DroneJob, last: Job | None, last_age: float, out: Outcome
) -> None:
    """Count the try that has ended, if the job's new ad shows a hold or a restart.

    :param last: the ad before the new one, or None
    :param last_age: the seconds for which the job had the status in that ad
    """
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
        _count_failure(site, job, out)
        drone.joined = False
    elif interrupted and ad.status is not JobStatus.HELD:
        if last is not None and last.status is JobStatus.RUNNING:
            _assume_joined(site, job, ad.changed - last.changed)
        if not health.counted_for_backoff:
            health.restart = Restart.JOINED if drone.joined else Restart.UNJOINED
        if health.restart is Restart.UNJOINED:
            _count_failure(site, job, out)
        health.counted_for_backoff = drone.joined = False  # A new try begins.


def count_if_lasted(site: Site, job: DroneJob, out: Outcome) -> None:
    """Count the job's present try as sound, if it has been running for long enough."""
    if job.ad is None or job.ad.status is not JobStatus.RUNNING:
        return
    job.health.seen_running = True
    _assume_joined(site, job, job.status_age)
    if job.status_age >= site.settings.lifetime:
        _count_sound(site, job, out)
        job.drone.joined = True  # However this try ends, the drone is not broken.


def wants_details(job: DroneJob) -> bool:
    """Return whether a job in the queue may have something to tell in a post-mortem."""
    ad = job.ad
    if ad is None or ad.status not in _HELD_OR_FINISHED:
        return job.health.restart is not None
    if ad.status is JobStatus.REMOVED:
        return job.drone.intent is Intent.KEEP
    return ad.status is JobStatus.COMPLETED or ad.held_for_cause


def details_found(site: Site, job: DroneJob, details: JobDetails, out: Outcome) -> None:
    """Count the try that the details are about. Ask for a post-mortem if it failed."""
    ad, reason = details.job, None
    if ad.status in FINISHED:
        out.decide(Reason.JOB_END, job.drone, **_evidence(job, details))
        _assume_joined(site, job, details.run_time)
        lasted = details.run_time if details.started else ad.changed - ad.queued
        early = lasted < site.settings.lifetime
        if details.failed:
            reason = Reason.FAILED
            _count_try(site, job, out, broken=early)
        elif early and _should_have_joined(job):
            reason = Reason.ENDED_UNJOINED
            _count_try(site, job, out, broken=True)
        elif ad.status is JobStatus.COMPLETED and (job.drone.joined or not early):
            _count_sound(site, job, out)
        job.health.counted_for_backoff = True
    elif ad.held_for_cause:
        reason = Reason.HELD if job.removed_at is None else None
    elif job.health.restart is Restart.UNJOINED:
        reason = Reason.RESTARTED
    elif job.health.restart is Restart.JOINED:
        if details.exited_cleanly:
            _count_sound(site, job, out)
        else:
            reason = Reason.RESTARTED
            _count_failure(site, job, out)
        job.health.counted_for_backoff = False  # That was the try before this one.
    if reason is not None:
        _post_mortem(job, reason, details, out)


def job_gone(site: Site, job: DroneJob, out: Outcome) -> None:
    """Judge a job by its last ad, if it has ended and the history has not said how."""
    if (ad := job.ad) is not None:
        lasted = job.status_age
        if ad.status is not JobStatus.RUNNING:
            lasted += max(ad.changed - ad.queued, 0)
        if lasted < site.settings.lifetime and _should_have_joined(job):
            _count_try(site, job, out, broken=True)
            _post_mortem(job, Reason.ENDED_UNJOINED, None, out)


def _should_have_joined(job: DroneJob) -> bool:
    """Return whether the drone was wanted, never joined, and is not counted yet."""
    wanted = job.drone.intent is Intent.KEEP
    return wanted and not (job.drone.joined or job.health.counted_for_backoff)


def _assume_joined(site: Site, job: DroneJob, ran: float) -> None:
    """Take a drone that has run a while as joined, if we could not have seen it join.

    That is so with another batch-system adapter, and for a run that ended before this
    run of TARDIS began. TARDIS needs two heartbeats to find that a drone has joined.
    """
    missed = job.inherited and not job.health.seen_running
    if (site.overlay is None or missed) and ran >= 2 * site.settings.heartbeat:
        job.drone.joined = True


def _count_sound(site: Site, job: DroneJob, out: Outcome) -> None:
    job.health.failures.reset()
    job.health.held_before = 0.0
    _count_try(site, job, out, broken=False)


def _count_failure(site: Site, job: DroneJob, out: Outcome) -> None:
    job.health.failures.add(out.now)
    _count_try(site, job, out, broken=True)


def _count_try(site: Site, job: DroneJob, out: Outcome, *, broken: bool) -> None:
    if not job.health.counted_for_backoff:
        job.health.counted_for_backoff = True
        backoff = site.backoffs[job.machine_type]
        if not broken:
            backoff.drone_was_sound(job.drone, out)
        elif job.drone.intent is Intent.KEEP:
            backoff.drone_broke(job.drone, out)


def _host_of_last_try(job: DroneJob, details: JobDetails | None) -> str | None:
    """Return the worker node of the try that has ended, or None if we know of none."""
    if details is None:
        return job.ad.host if job.ad else None
    if details.job.status in _HELD_OR_FINISHED:
        return details.job.host or details.last_host
    return details.last_host  # The job may be running again, on another node.


def _evidence(job: DroneJob, details: JobDetails | None) -> Evidence:
    evidence = Evidence(job=job.id)
    if host := _host_of_last_try(job, details):
        evidence["host"] = host
    if details is None:
        return evidence
    return evidence | Evidence(
        status=details.job.status.name,
        hold_code=details.job.hold_code,
        message=details.reason,
        exit_code=details.exit_code,
        signal=details.signal,
        ran=details.run_time if details.started else None,
    )


def _post_mortem(
    job: DroneJob, reason: Reason, details: JobDetails | None, out: Outcome
) -> None:
    decision = out.decide(reason, job.drone, **_evidence(job, details))
    out.instructions.append(WritePostMortem(job, decision, details))

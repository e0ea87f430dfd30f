"""What has to be true after every event. The simulation checks it after each one."""

import math
from collections.abc import Iterator

from .fleet import Fleet
from .job.status import status_of
from .job.tracker import JobTracker
from .model.drone import DroneJob, DroneStartd, JobPhase, OverlayStatus, StartdPhase


def violations(fleet: Fleet, only: str | None = None) -> Iterator[str]:
    """Yield each statement that should be true and is not, with its drone or site.

    :param only: the uuid of the one drone to check, or None to check everything
    """
    for uuid in fleet.drones if only is None else fleet.drones.keys() & {only}:
        drone = fleet.drones[uuid]
        if drone.job is None and drone.startd is None:
            yield f"{uuid}: a drone has a job or a startd"
        if drone.job is not None:
            broken = _broken_for_job(drone.job, fleet.tracker_of(drone.job))
            yield from (f"{uuid}: {statement}" for statement in broken)
        if drone.startd is not None:
            broken = _broken_for_startd(drone.startd)
            yield from (f"{uuid}: {statement}" for statement in broken)
    for (site, machine_type), tracker in fleet.trackers.items() if only is None else ():
        backoff = tracker.site.backoffs[machine_type]
        if backoff.trial and not (backoff.delay and backoff.trial.job):
            yield f"{site}: a trial drone is tracked, and there is a backoff"
        if any(fleet.drones.get(u) is not j.drone for u, j in tracker.jobs.items()):
            yield f"{site}: each tracked job belongs to a drone of the fleet"


def _broken_for_job(job: DroneJob, tracker: JobTracker) -> Iterator[str]:
    uuid, ad, phase = job.drone.uuid, job.ad, job.phase
    was_queued = phase in (JobPhase.QUEUED, JobPhase.MISSING)
    if tracker.jobs.get(uuid) is not job:
        yield "a drone's job is in its tracker"
    if uuid not in tracker.site.known or uuid in tracker.unwanted.watched:
        yield "the jobs of a tracked drone are neither orphans nor late"
    if phase is not JobPhase.ENDED and was_queued != (ad is not None):
        yield "a job has an ad once it was queued, and not before"
    if ad is not None and (ad.id != job.id or ad.uuid not in (uuid, None)):
        yield "a job's ad has the job's id, and no other drone's tag"
    if was_queued and (phase is JobPhase.MISSING) != (job.absence.count > 0):
        yield "a job is missing if, and only if, the last answer lacked it"
    if (phase is JobPhase.SUBMITTING) != (job.acted_at == math.inf):
        yield "no answer counts for a job during its submit"
    if job.steady:
        status = status_of(job, tracker.site.settings)
        if status is None or status[0] is not job.reported or job.drone.drain_ordered:
            yield "a steady job still has the status that TARDIS was last told"


def _broken_for_startd(startd: DroneStartd) -> Iterator[str]:
    phase, absence = startd.phase, startd.absence
    not_available = startd.status is OverlayStatus.NOT_AVAILABLE
    shut_down = not_available and startd.announced
    if phase is StartdPhase.JOINING and not not_available:
        yield "a joining startd is NotAvailable"
    if shut_down and phase is not StartdPhase.RELEASED:
        yield "TARDIS ends a drone as NotAvailable only if we have given it up"
    if phase is StartdPhase.PRESENT and absence is not None:
        yield "a present startd has no absence"
    if phase in (StartdPhase.SUSPECT, StartdPhase.RELEASED):
        if absence is None or absence.cause is None:
            yield "a suspect or given-up startd has a cause"

"""What is true of a fleet after every event. The simulation checks it each time."""

import math
from collections.abc import Iterator

from .fleet import Fleet
from .job.tracker import JobTracker
from .model.drone import DroneJob, DroneStartd, JobPhase, OverlayStatus, StartdPhase


def violations(fleet: Fleet, only: str | None = None) -> Iterator[str]:
    """Each statement that should hold and does not, with whom it is about.

    :param only: the uuid of the one drone to look at
    """
    for uuid in fleet.drones if only is None else fleet.drones.keys() & {only}:
        drone = fleet.drones[uuid]
        claims = {"it has a job or a startd": bool(drone.job or drone.startd)}
        if drone.job is not None:
            claims |= _of_job(drone.job, fleet.tracker_of(drone.job))
        if drone.startd is not None:
            claims |= _of_startd(drone.startd)
        if not all(claims.values()):
            yield from (f"{uuid}: {text}" for text, true in claims.items() if not true)
    for (site, machine_type), tracker in fleet.trackers.items() if only is None else ():
        backoff = tracker.site.backoffs[machine_type]
        if backoff.trial and not (backoff.pause and backoff.trial.job):
            yield f"{site}: a trial is a tracked drone, in a backoff"
        if any(fleet.drones.get(u) is not j.drone for u, j in tracker.jobs.items()):
            yield f"{site}: each job is that of a drone"


def _of_job(job: DroneJob, tracker: JobTracker) -> dict[str, bool]:
    uuid, ad, phase = job.drone.uuid, job.ad, job.phase
    seen = phase in (JobPhase.QUEUED, JobPhase.MISSING)
    return {
        "its tracker has it": tracker.jobs.get(uuid) is job,
        "its jobs are neither orphans nor late": uuid in tracker.site.known
        and uuid not in tracker.strays.given_up,
        "it has an ad once it was queued, and not before": phase is JobPhase.ENDED
        or seen == (ad is not None),
        "the ad is its own": ad is None
        or (ad.id == job.id and ad.uuid in (uuid, None)),
        "it is missing if, and only if, an answer lacked it": not seen
        or (phase is JobPhase.MISSING) == (job.absence.count > 0),
        "no answer counts during its submit": (phase is JobPhase.SUBMITTING)
        == (job.acted_at == math.inf),
    }


def _of_startd(startd: DroneStartd) -> dict[str, bool]:
    phase, gone = startd.phase, startd.status is OverlayStatus.NOT_AVAILABLE
    return {
        "it is NotAvailable while joining": gone or phase is not StartdPhase.JOINING,
        "TARDIS acts on NotAvailable only after a release": not gone
        or not startd.announced
        or phase is StartdPhase.RELEASED,
        "TARDIS acts on its release": phase is not StartdPhase.RELEASED
        or startd.status is OverlayStatus.DRAINED
        or (gone and startd.announced),
        "no absence counts while it is present": phase is not StartdPhase.PRESENT
        or startd.absence is None,
        "a suspect has a cause": phase is not StartdPhase.SUSPECT
        or bool(startd.absence and startd.absence.cause),
    }

"""Which job belongs to which drone.

A job id alone proves nothing, because ids start again when a schedd loses its queue.
Our own jobs carry their drone's uuid in a tag. A job from TARDIS's stock adapter has no
tag. We know it by the uuid in its environment or arguments, or else by its id together
with a ``QDate`` that fits the drone's age.
"""

from collections.abc import Collection, Iterable

from ..model.ads import Job, JobDetails, JobStatus, cluster_of
from ..model.drone import DroneJob
from ..model.scope import QueueAnswer

#: An untagged job was queued within this many seconds of its drone's creation.
_SUBMIT_WINDOW = 600
#: The same, for a job that does not name its drone although the JDL would make it.
_NARROW_SUBMIT_WINDOW = 60
#: A job may seem this many seconds younger than the last change of its drone's state.
_AGE_SLACK = 30
#: Of several jobs of one drone, we keep the highest rank.
_RANK = {
    JobStatus.RUNNING: 4,
    JobStatus.TRANSFERRING: 4,
    JobStatus.SUSPENDED: 3,
    JobStatus.IDLE: 2,
    JobStatus.UNKNOWN: 2,
    JobStatus.HELD: 1,
    JobStatus.REMOVED: 0,
    JobStatus.COMPLETED: 0,
}


def jobs_of(
    job: DroneJob, answer: QueueAnswer, jdl_names_drone: bool
) -> list[Job] | None:
    """Return the drone's jobs in an answer, or None if the query may have missed it."""
    last, tagged = job.ad, answer.tagged_for(job.drone.uuid)
    may_be_untagged = job.inherited if last is None else last.uuid is None
    if not may_be_untagged:
        return tagged
    if last is not None or answer.scope.names:
        ad = answer.untagged.get(job.id or "")
        if ad is not None and owns(
            job, ad, (answer.began, answer.ended), jdl_names_drone
        ):
            return [ad, *tagged]
        if last is None and (ad := answer.named.get(job.drone.uuid)) is not None:
            return [ad, *tagged]
        if answer.scope.covers(job.id):
            return tagged
    # The query has not covered the untagged jobs. A restored drone that has a tagged
    # job needs no search for an untagged one.
    return tagged if tagged and last is None else None


def owns(
    job: DroneJob, ad: Job, asked: tuple[float, float], jdl_names_drone: bool
) -> bool:
    """Return whether an ad that has the id of the drone's job really is that job.

    :param asked: when the query that gave the ad began and ended
    """
    if ad.uuid is not None:
        return ad.uuid == job.drone.uuid
    if job.ad is not None:
        return job.ad.uuid is None and job.ad.queued == ad.queued
    if ad.named is not None:
        return ad.named == job.drone.uuid
    if not ad.clock:
        return False
    # We compare ages and not dates, because the schedd's clock may differ from ours.
    earliest, latest = (at - (ad.clock - ad.queued) - 1 for at in asked)
    window = _NARROW_SUBMIT_WINDOW if jdl_names_drone else _SUBMIT_WINDOW
    slack = 0 if jdl_names_drone else _AGE_SLACK
    near = job.created - window <= earliest and latest <= job.created + window
    return near and earliest <= job.updated + slack


def stood_still(job: DroneJob, seconds: float) -> None:
    """Keep the drone's age true for ``owns``. Our clock has left out these seconds."""
    job.created -= seconds
    job.updated -= seconds


def job_to_keep(
    ads: Iterable[Job], current_id: str | None, being_removed: Collection[str] = ()
) -> Job:
    """Choose among a drone's jobs: a running one, then its current, then the oldest.

    :param being_removed: the ids of jobs that we are already removing
    """

    def merit(ad: Job) -> tuple[bool, int, bool, int]:
        rank = _RANK[ad.status]
        usable = rank > 0 and ad.id not in being_removed
        return usable, rank, ad.id == current_id, -cluster_of(ad.id)

    return max(ads, key=merit)


def job_that_served(found: Iterable[JobDetails], current_id: str | None) -> JobDetails:
    """Choose among all jobs that a drone has had the one that was no mere duplicate."""

    def merit(details: JobDetails) -> tuple[bool, bool, int, int]:
        ad = details.job
        removed = ad.status is JobStatus.REMOVED
        lasted = details.run_time if details.started else -1
        return ad.id == current_id, not removed, lasted, ad.changed - ad.queued

    return max(found, key=merit)

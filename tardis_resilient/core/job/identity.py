"""Which job is whose. An id proves nothing: ids start again when a queue is lost."""

from collections.abc import Collection, Iterable

from ..model.ads import Job, JobDetails, JobStatus, cluster_of
from ..model.drone import DroneJob
from ..model.scope import Scope

#: seconds around a drone's creation in which its job was queued: in general, and
#: for a job that does not name its drone although the JDL would have it do so
_SUBMIT_WINDOW, _NARROW_WINDOW = 600, 60
#: seconds that the ages of a job and its drone may disagree
_AGE_SLACK = 30
#: which of a drone's jobs to keep, by status; any other status ranks 1
_RANK = {
    JobStatus.RUNNING: 3,
    JobStatus.TRANSFERRING: 3,
    JobStatus.IDLE: 2,
    JobStatus.REMOVED: 0,
    JobStatus.COMPLETED: 0,
}


class QueueAnswer:
    """One answer of a schedd, indexed for the drones that look into it"""

    def __init__(self, ads: Iterable[Job], scope: Scope, began: float, ended: float):
        self.scope, self.began, self._ended = scope, began, ended
        #: by drone uuid: one job, and the rare further ones
        self.tagged: dict[str, Job] = {}
        self.further: dict[str, list[Job]] = {}
        #: by job id, and by the drone that they name
        self.untagged: dict[str, Job] = {}
        self.named: dict[str, Job] = {}
        for ad in ads:
            if ad.uuid is not None:
                if self.tagged.setdefault(ad.uuid, ad) is not ad:
                    self.further.setdefault(ad.uuid, []).append(ad)
            else:
                self.untagged[ad.id] = ad
                if ad.named is not None:
                    self.named.setdefault(ad.named, ad)

    def tagged_for(self, uuid: str) -> list[Job]:
        if (ad := self.tagged.get(uuid)) is None:
            return []
        return [ad, *self.further.get(uuid, ())]

    def jobs_of(self, job: DroneJob, jdl_names_drone: bool) -> list[Job] | None:
        """All jobs of the drone; none if the query may have left one out"""
        last, tagged = job.ad, self.tagged_for(job.drone.uuid)
        if not (last.uuid is None if last else job.inherited):
            return tagged
        if last is not None or self.scope.names:
            ad = self.untagged.get(job.id or "")
            if ad is not None and owns(
                job, ad, (self.began, self._ended), jdl_names_drone
            ):
                return [ad, *tagged]
            if last is None and (ad := self.named.get(job.drone.uuid)) is not None:
                return [ad, *tagged]
            if self.scope.covers(job.id):
                return tagged
        # Most restored drones are found by their tag, and need no search for more.
        return tagged if tagged and last is None else None


def owns(
    job: DroneJob, ad: Job, asked: tuple[float, float], jdl_names_drone: bool
) -> bool:
    """Whether an ad with the id of the drone's job is that job.

    :param asked: when the query for ``ad`` began and ended
    """
    if ad.uuid is not None:
        return ad.uuid == job.drone.uuid
    if job.ad is not None:
        return job.ad.uuid is None and job.ad.queued == ad.queued
    if ad.named is not None:
        return ad.named == job.drone.uuid
    if not ad.clock:
        return False
    # Ages, not dates: the schedd's clock need not agree with ours.
    earliest, latest = (at - (ad.clock - ad.queued) - 1 for at in asked)
    window, slack = (
        (_NARROW_WINDOW, 0) if jdl_names_drone else (_SUBMIT_WINDOW, _AGE_SLACK)
    )
    near = job.created - window <= earliest and latest <= job.created + window
    return near and earliest <= job.updated + slack


def job_to_keep(
    ads: Iterable[Job], current: str | None, condemned: Collection[str] = ()
) -> Job:
    """Of a drone's jobs: a running one, then its ``current`` one, then the oldest.

    :param condemned: ids of jobs that we are already removing
    """

    def merit(ad: Job) -> tuple[bool, int, bool, int]:
        rank = _RANK.get(ad.status, 1)
        viable = rank > 0 and ad.id not in condemned
        return viable, rank, ad.id == current, -cluster_of(ad.id)

    return max(ads, key=merit)


def job_that_served(found: Iterable[JobDetails], current: str | None) -> JobDetails:
    """Of all jobs that a drone has had, its own: not a second one that we removed"""

    def merit(details: JobDetails) -> tuple[bool, bool, int, int]:
        ad = details.job
        removed = ad.status is JobStatus.REMOVED
        lasted = details.run_time if details.started else -1
        return ad.id == current, not removed, lasted, ad.changed - ad.queued

    return max(found, key=merit)

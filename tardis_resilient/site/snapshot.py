"""One answer of a schedd, indexed for the drones that look into it"""

from collections.abc import Iterable

from ..condor.interface import EVERYWHERE, Job, Scope, cluster_of
from .verdicts import Record, owns


class Snapshot:
    def __init__(self, jobs: Iterable[Job], scope: Scope, began: float, ended: float):
        self.scope, self.began, self.ended = scope, began, ended
        #: by drone uuid: one job, and the rare further ones
        self.tagged: dict[str, Job] = {}
        self.further: dict[str, list[Job]] = {}
        #: by job id, and by the drone that they name
        self.untagged: dict[str, Job] = {}
        self.named: dict[str, Job] = {}
        for job in jobs:
            if job.uuid is not None:
                if self.tagged.setdefault(job.uuid, job) is not job:
                    self.further.setdefault(job.uuid, []).append(job)
            else:
                self.untagged[job.id] = job
                if job.named is not None:
                    self.named.setdefault(job.named, job)

    def tagged_for(self, uuid: str) -> list[Job]:
        if (job := self.tagged.get(uuid)) is None:
            return []
        return [job, *self.further.get(uuid, ())]

    def job_of(self, record: Record, jdl_names_drone: bool) -> Job | None:
        """The job without tags that is this drone's"""
        if record.job is None and not self.scope.names:
            return None
        job = self.untagged.get(record.job_id or "")
        if job is not None and owns(record, job, self.began, jdl_names_drone):
            return job
        return self.named.get(record.uuid) if record.job is None else None

    def covers(self, job_id: str | None) -> bool:
        """Whether an untagged job with this id, or with any, would be in the answer"""
        if job_id is None:
            return EVERYWHERE in self.scope.untagged
        cluster = cluster_of(job_id)
        return any(first <= cluster <= last for first, last in self.scope.untagged)

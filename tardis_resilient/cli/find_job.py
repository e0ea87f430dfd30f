"""Find the job of a drone, in the queues or else in the histories"""

import time
from typing import NamedTuple

from ..condor.interface import Schedd
from ..core.job.identity import job_that_served, owns
from ..core.model.ads import Job, JobDetails, JobStatus, parse_job_id
from ..failures import Failure
from ..pacing import now
from .progress import waiting_for
from .view import View

#: where to look, and for how many records per key. Before a drone's own job, the
#: history can have second jobs that we removed, and strangers' jobs with its id.
_SEARCHES = (("queue", 1), ("history", 1), ("history", 20))
#: Seconds by which a job's age is uncertain. The daemon takes a job for the drone's if
#: it may be old enough, lest it leak one; we show it only if it surely is.
_ROUNDING = 2


class NotFound(Failure):
    pass


class Found(NamedTuple):
    details: JobDetails
    schedd: Schedd
    source: str


class JobSearch:
    """:param wanted: a drone uuid or a job id"""

    def __init__(self, view: View, wanted: str):
        self._view, self._wanted = view, wanted
        self._asked_id = self._id = parse_job_id(wanted)
        ids = {u: d.entry.drone.job_id for u, d in view.drones.items() if d.entry}
        if self._id is None:
            #: whose job it has to be; empty for an id that the registry lacks
            self._uuids, self._id = {wanted}, ids.get(wanted)
            self._keys = [wanted, *filter(None, [self._id])]
        else:
            self._uuids = {uuid for uuid, job_id in ids.items() if job_id == self._id}
            self._keys = [self._id]

    async def run(self, scan: int) -> Found:
        if not self._view.schedds:
            raise NotFound("no site of this configuration uses HTCondor")
        found: list[Found] = []
        failures, exhausted = "", set()
        for source, each in _SEARCHES:
            for schedd in self._view.schedds.values():
                if (source, schedd) in exhausted:
                    continue
                try:
                    with waiting_for(f"the {source} of the schedd {schedd.label}"):
                        answer = await schedd.details(
                            self._keys,
                            history=source == "history",
                            scan=scan,
                            each=each,
                        )
                except Failure as failure:
                    failures += (
                        f" Cannot read the {source} of {schedd.label}: {failure}"
                    )
                    answer = []
                if len(answer) < len(self._keys):
                    exhausted.add((source, schedd))
                found += (Found(d, schedd, source) for d in answer if self._fits(d.job))
                ads = (each.details.job for each in found)
                if any(map(self._is_conclusive, ads)):
                    return self._best(found)
        if found:
            return self._best(found)
        raise NotFound(
            f"Found {self._wanted} neither in the queue nor in the last {scan} records"
            f" of the history; --scan reads further back.{failures}"
        )

    def _fits(self, ad: Job) -> bool:
        if not self._uuids:
            return True
        if (named := ad.uuid or ad.named) is not None:
            return named in self._uuids
        # The history does not tell the schedd's time, so ours has to do.
        ad, fleet = ad._replace(clock=ad.clock or int(time.time())), self._view.fleet
        asked = now() + _ROUNDING
        jobs = (fleet.drones[uuid].job for uuid in self._uuids & fleet.drones.keys())
        return any(
            job.id == ad.id
            and owns(job, ad, (asked, asked), fleet.tracker_of(job).names(job))
            for job in filter(None, jobs)
        )

    def _names_a_drone(self, ad: Job) -> bool:
        if ad.site is not None and not self._uuids:
            return ad.site in self._view.fleet.sites
        return bool(ad.uuid or ad.named)

    def _is_conclusive(self, ad: Job) -> bool:
        """A job that was removed may have been a second one"""
        own = ad.id == self._id or ad.status is not JobStatus.REMOVED
        return own and self._names_a_drone(ad)

    def _best(self, found: list[Found]) -> Found:
        found = [f for f in found if self._names_a_drone(f.details.job)] or found
        if self._asked_id is not None:
            return found[0]
        best = job_that_served((each.details for each in found), self._id)
        return next(each for each in found if each.details is best)

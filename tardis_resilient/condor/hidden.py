"""Keep track of jobs that we have submitted, and that our queries do not show.

A job that a query right after its submit lacks has either ended at once, or is
*hidden*: by a transform that changes its tags, say, or by a wrapper of ``condor_q``.
It stops being hidden when

- an answer shows it with its tags, or the history shows its end; or
- the history cannot be read, the queue lacks even its id, and the queries show other
  jobs of the site or an hour has passed.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from ..core.model.ads import Job
from ..failures import Failure
from ..pacing import now
from .interface import Schedd

_LONGEST_DOUBT = 3600


class HiddenJobWatch:
    def __init__(self, schedd: Schedd):
        self._schedd = schedd
        #: by site and job id: the job's drone, and since when it is hidden
        self._hidden: dict[str, dict[str, tuple[str, float]]] = {}

    def of(self, site: str) -> dict[str, str]:
        """The drone of each hidden job, by job id"""
        return {i: drone for i, (drone, _) in self._hidden.get(site, {}).items()}

    async def update(
        self, site: str, expected: Mapping[str, str], answer: Sequence[Job]
    ) -> Collection[str]:
        """The ids of those ``expected`` jobs that are hidden.

        :param expected: the drones of jobs that ``answer`` should show, by job id
        """
        shown = {job.id: job.uuid for job in answer if job.site == site}
        unseen = {i: drone for i, drone in expected.items() if shown.get(i) != drone}
        hidden = self._hidden.setdefault(site, {})
        since = {i: hidden[i][1] if i in hidden else now() for i in unseen}
        if unseen:
            try:
                ended = await self._in_history(unseen)
            except Failure:
                ended = {
                    i for i in unseen if shown or now() - since[i] > _LONGEST_DOUBT
                }
                ended -= await self._maybe_queued(ended)
            unseen = {i: drone for i, drone in unseen.items() if i not in ended}
        for job_id in expected:
            hidden.pop(job_id, None)
        hidden.update({i: (drone, since[i]) for i, drone in unseen.items()})
        return unseen

    async def _in_history(self, drones: Mapping[str, str]) -> set[str]:
        """Ids can come again, so a job whose text names another drone is not meant"""
        jobs = (s.job for s in await self._schedd.details(drones, history=True))
        return {j.id for j in jobs if (j.named or j.uuid) in (drones.get(j.id), None)}

    async def _maybe_queued(self, job_ids: Collection[str]) -> set[str]:
        if job_ids:
            with suppress(Failure):
                found = await self._schedd.details(job_ids, history=False)
                return {details.job.id for details in found}
        return set(job_ids)

"""One query per schedd per refresh, for all sites and machine types that use it"""

import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence

from ...condor.interface import HiddenJobs, Schedd
from ...core.fleet import Fleet
from ...core.job.identity import QueueAnswer
from ...core.model.ads import Job
from ...core.model.drone import DroneJob
from ...core.model.events import QueueAnswered, QueueFailed
from ...core.model.instructions import FetchDetails, Instruction, RemoveUnwantedJobs
from ...core.model.scope import Scope
from ...failures import Failure, Refused
from ...pacing import FailureStreak, Refresher, now
from ...settings import SiteSettings
from ...wording import abbreviate
from .. import Prepare, Tell

_UNHIDE = (
    "Look for a schedd transform or an 'append' option that changes TardisSite or"
    " TardisDroneUuid, and for a wrapper or setting with which condor_q shows other"
    " jobs than condor_submit makes. This ends when the queue or the history shows"
    " them."
)

JobIdsBySite = Mapping[str, Collection[str]]
Follower = Callable[[Sequence[Instruction]], None]


class ScheddPoller:
    def __init__(self, schedd: Schedd, fleet: Fleet, prepare: Prepare, tell: Tell):
        self.schedd = schedd
        self._fleet, self._prepare, self._tell = fleet, prepare, tell
        outage = FailureStreak(
            f"query the schedd {schedd.label}",
            "Drones keep their state, and none is submitted",
            math.inf,
        )
        self.refresher = Refresher(self._fetch, math.inf, outage)
        #: jobs that we submitted, and that the last answer should have shown
        self.hidden: JobIdsBySite = {}
        self._blindness: dict[str, FailureStreak] = {}
        self._followers: dict[str, Follower] = {}

    def serve(self, site: SiteSettings, follow: Follower) -> None:
        """Refresh often enough for this site, and hand it its instructions"""
        self._followers[site.name] = follow
        self._blindness[site.name] = FailureStreak(
            f"see the jobs of {site.name} at the schedd {self.schedd.label}",
            "Its drones keep their state, and none is submitted",
            site.refresh,
            logging.ERROR,
        )
        interval = min(self.refresher.interval, site.refresh)
        self.refresher.interval = self.refresher.outage.interval = interval

    async def _fetch(self) -> None:
        await self._prepare()
        label = self.schedd.label
        scope, began = self._fleet.next_scope(label), now()
        try:
            ads, self.hidden = await self._query(scope)
        except Exception as error:
            self._tell(QueueFailed(label, str(error)))
            raise
        for site, blindness in self._blindness.items():
            if job_ids := self.hidden.get(site):
                told = f"we submitted {abbreviate(job_ids)}"
                blindness.failed(
                    Failure(f"{told}, but our queries do not show that", _UNHIDE)
                )
            else:
                blindness.over()
        answer = QueueAnswer(ads, scope, began, now())
        for instruction in self._tell(QueueAnswered(label, answer, self.hidden)):
            assert isinstance(instruction, FetchDetails | RemoveUnwantedJobs)
            self._followers[instruction.site]([instruction])

    async def _query(self, scope: Scope) -> tuple[list[Job], JobIdsBySite]:
        """The jobs, and those that should be among them"""
        try:
            return await self.schedd.queue(scope), {}
        except HiddenJobs as partial:
            return partial.answer, partial.hidden

    def check_answer(self, site: str) -> None:
        """Raise a failure, unless the last answer was good for this site"""
        if failure := self.refresher.outage.failure or self._blindness[site].failure:
            raise failure.again()

    def silent_for(self, site: str) -> float:
        """Return for how many seconds the schedd has given this site no usable
        answer."""
        return max(self.refresher.outage.lasted, self._blindness[site].lasted)

    async def wait_until_observed(self, job: DroneJob) -> None:
        """Wait for a good and recent answer that covers the drone"""
        tracker = self._fleet.tracker_of(job)
        await self.refresher.current()
        self.check_answer(job.drone.site)
        while not job.observed:
            if job.drone.job is not job:
                raise Refused(f"drone {job.drone.uuid} has ended")
            await self.refresher.renew(tracker.site.settings.bulk_delay)
            self.check_answer(job.drone.site)

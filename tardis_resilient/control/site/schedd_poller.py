"""Query one schedd once per refresh, for all sites and machine types that use it."""

import math

from ...clock import now
from ...condor.interface import Schedd
from ...core.job.tracker import JobTracker
from ...core.model.drone import DroneJob
from ...core.model.events import QueueAnswered, QueueFailed, QueueQueryBegan
from ...core.model.scope import QueueAnswer
from ...failures import Failure, Refused
from ...pacing import FailureStreak, Refresher
from .. import Prepare, Tell
from .hidden_job_search import HiddenJobSearch


class ScheddPoller:
    def __init__(self, schedd: Schedd, prepare: Prepare, tell: Tell):
        self.schedd, self._prepare, self._tell = schedd, prepare, tell
        # ``add_site`` sets the interval.
        streak = FailureStreak(
            f"query the schedd {schedd.label}",
            "Drones keep their state, and none is submitted",
            math.inf,
        )
        self.refresher = Refresher(self._refresh, math.inf, streak)
        #: The search for each site's hidden jobs.
        self.searches: dict[str, HiddenJobSearch] = {}

    def add_site(self, tracker: JobTracker) -> None:
        """Serve this site too, and refresh at least as often as it needs."""
        site = tracker.site.settings
        self.searches[site.name] = HiddenJobSearch(tracker, self.schedd, self._tell)
        interval = min(self.refresher.interval, site.refresh)
        self.refresher.interval = self.refresher.streak.interval = interval

    async def _refresh(self) -> None:
        await self._prepare()
        label = self.schedd.label
        searches = [(search, search.hidden) for search in self.searches.values()]
        try:
            scope, began = self._tell(QueueQueryBegan(label)), now()
            ads = await self.schedd.queue(scope)
            for search, expected in searches:
                await search.after_refresh(expected, ads)
            self._tell(QueueAnswered(label, QueueAnswer(ads, scope, began, now())))
        except Exception as error:
            self._tell(QueueFailed(label, str(error)))
            raise

    async def wait_until_observed(self, tracker: JobTracker, job: DroneJob) -> None:
        """Wait for a recent answer that shows whether the drone has a job.

        Raise a ``Failure`` if the schedd is down.
        """
        await self.refresher.refresh_if_due()
        raise_if_down(tracker)
        while not job.observed:
            if job.forgotten:
                raise Refused(f"drone {job.drone.uuid} has ended")
            await self.refresher.renew(tracker.site.settings.bulk_delay)
            raise_if_down(tracker)


def raise_if_down(tracker: JobTracker) -> None:
    """Raise a ``Failure`` unless the schedd's last answer was usable for this site."""
    if tracker.outage.error is not None:
        raise Failure(tracker.outage.error)

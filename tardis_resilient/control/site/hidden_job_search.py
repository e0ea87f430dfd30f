"""Look for jobs that we have submitted. ``core/job/hidden.py`` judges the results."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...condor.interface import Schedd
from ...core.job.hidden import not_shown
from ...core.job.tracker import JobTracker
from ...core.model.ads import Job
from ...core.model.events import SubmittedJobsSought
from ...failures import Failure, Refused
from ...pacing import FailureStreak
from ...wording import abbreviate
from .. import Tell

_REMEDY = (
    "Look for a schedd transform or an 'append' option that changes TardisSite or"
    " TardisDroneUuid, and for a wrapper or setting with which condor_q shows other"
    " jobs than condor_submit makes. This ends when the queue or the history shows"
    " the jobs, or when there has been no trace of the jobs for an hour or more."
)


class HiddenJobSearch:
    """Looks for the submitted jobs of one site at one schedd.

    In each method, ``expected`` has the uuid of each job's drone, by job id.
    """

    def __init__(self, tracker: JobTracker, schedd: Schedd, tell: Tell):
        self._hidden, self._site = tracker.hidden, tracker.site.name
        self._schedd, self._tell = schedd, tell
        self._streak = FailureStreak(
            f"see the jobs of {self._site} at the schedd {schedd.label}",
            "Its drones keep their state, and none is submitted",
            tracker.site.settings.refresh,
            logging.ERROR,
        )

    @property
    def hidden(self) -> dict[str, str]:
        """A copy of the jobs that are hidden now."""
        return dict(self._hidden.drones)

    async def before_submit(self) -> None:
        """Raise ``Refused`` if jobs of an earlier submit are still hidden."""
        if self.hidden:
            await self.look_for(self.hidden)
        if hidden := self.hidden:
            raise Refused(f"our queries do not show the jobs {abbreviate(hidden)}")

    async def look_for(self, expected: Mapping[str, str]) -> None:
        """Query these jobs alone. If that query fails, we have learnt nothing."""
        with suppress(Failure):
            answer = await self._schedd.tagged_jobs(self._site, expected)
            await self._explain(expected, answer)

    async def after_refresh(
        self, expected: Mapping[str, str], answer: Sequence[Job]
    ) -> None:
        """Look in a refresh's answer for the jobs that were hidden when it began."""
        if expected:
            await self._explain(expected, answer)
        # A job that was submitted during this refresh is judged by the next refresh.
        if hidden := [job_id for job_id in self.hidden if job_id in expected]:
            text = (
                f"we submitted {abbreviate(hidden)}, but our queries do not show that"
            )
            self._streak.failed(Failure(text, _REMEDY))
        elif not self.hidden:
            self._streak.over()

    async def _explain(
        self, expected: Mapping[str, str], answer: Sequence[Job]
    ) -> None:
        """Ask what has become of the jobs that the answer lacks, and tell the core."""
        in_history = in_queue = None
        if lacking := not_shown(self._site, expected, answer):
            in_history = await self._by_id(lacking, history=True)
            in_queue = await self._by_id(lacking, history=False)
        self._tell(
            SubmittedJobsSought(
                self._site, self._schedd.label, expected, answer, in_history, in_queue
            )
        )

    async def _by_id(
        self, ids: Mapping[str, str], *, history: bool
    ) -> list[Job] | None:
        """Return the jobs with these ids, whatever their tags, or None on a failure."""
        try:
            found = await self._schedd.details(ids, history=history)
        except Failure:
            return None
        return [details.job for details in found]

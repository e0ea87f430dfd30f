"""TARDIS's calls about the drones of one site at one schedd."""

from contextlib import suppress

from ...core.job.tracker import JobTracker
from ...core.model import events
from ...core.model.drone import DroneJob, Intent, KnownDrone
from ...core.model.instructions import JobAction, JobReport
from ...failures import Failure
from .. import Tell
from .diagnostics import JobDiagnostics
from .job_ender import JobEnder
from .payload_guard import PayloadGuard
from .schedd_poller import ScheddPoller, raise_if_down
from .submitter import Submitter


class SiteController:
    """Carries out TARDIS's calls about the jobs of one site at one schedd.

    A call raises a ``Failure`` if it cannot be done now. TARDIS then repeats the call.
    """

    def __init__(
        self, tracker: JobTracker, poller: ScheddPoller, guard: PayloadGuard, tell: Tell
    ):
        self.tracker, self._poller, self._tell = tracker, poller, tell
        self.refresher = poller.refresher
        settings = tracker.site.settings
        #: The submitter of each machine type.
        self.submitters: dict[str, Submitter] = {}
        self.ender = JobEnder(settings, poller.schedd, guard, tell)
        self.diagnostics = JobDiagnostics(settings, poller.schedd, tell)
        poller.add_site(tracker)

    def introduce(self, drone: KnownDrone) -> DroneJob:
        return self._tell(events.DroneIntroduced(drone))

    async def status(self, job: DroneJob) -> JobReport:
        """Return the job's status by the schedd's last answer."""
        raise_if_down(self.tracker)
        if not job.observed:
            await self._poller.wait_until_observed(self.tracker, job)
        if job in self.diagnostics.pending:
            await self.diagnostics.give_head_start()
        reply = self._tell(events.StatusAsked(job))
        if isinstance(reply, JobAction):
            # If the clean-up fails, the status is still that of the last answer.
            with suppress(Failure):
                await self.ender.carry_out(reply)
            reply = self._tell(events.StatusAsked(job, cleaned_up=True))
        if not isinstance(reply, JobReport):
            raise Failure(f"the job of drone {job.drone.uuid} is not in the queue")
        return reply

    async def stop(self, job: DroneJob) -> None:
        await self._poller.wait_until_observed(self.tracker, job)
        if (suspend := self._tell(events.StopAsked(job))) is None:
            return
        try:
            await self.ender.carry_out(suspend)
        except Failure:
            # A suspend that the payload check has allowed may fail: the removal is
            # next.
            if job.drone.intent is not Intent.STOP:
                raise

    async def terminate(self, job: DroneJob) -> None:
        # Do not wait if the drone has no job. ``status`` may just have started a
        # submit, and we can still cancel that.
        if job.ad is not None or not job.observed:
            await self._poller.wait_until_observed(self.tracker, job)
        if job in self.diagnostics.pending:
            await self.diagnostics.give_head_start()
        if (removal := self._tell(events.TerminateAsked(job))) is not None:
            await self.ender.carry_out(removal)

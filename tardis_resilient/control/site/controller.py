"""TARDIS's calls about the drones of one site at one schedd"""

from collections.abc import Sequence
from contextlib import suppress

from ...core.job.tracker import JobTracker
from ...core.model import events
from ...core.model.drone import DroneJob, Intent, KnownDrone, SiteStatus
from ...core.model.instructions import (
    FetchDetails,
    Instruction,
    JobAction,
    RemoveUnwantedJobs,
    Submit,
    WritePostMortem,
)
from ...failures import Failure
from .. import Tell
from .diagnostics import JobDiagnostics
from .job_ender import JobEnder
from .payload_guard import PayloadGuard
from .schedd_poller import ScheddPoller
from .submitter import Submitter


class SiteController:
    def __init__(
        self, tracker: JobTracker, poller: ScheddPoller, gate: PayloadGuard, tell: Tell
    ):
        self.tracker, self.poller, self._tell = tracker, poller, tell
        #: by machine type
        self.submitters: dict[str, Submitter] = {}
        settings = tracker.site.settings
        self._ender = JobEnder(settings, poller.schedd, gate, tell)
        self._diagnostics = JobDiagnostics(settings, poller.schedd, tell)
        poller.serve(settings, self._start)

    def _start(self, instructions: Sequence[Instruction]) -> None:
        """Follow the instructions for which no call of TARDIS's waits"""
        for instruction in instructions:
            match instruction:
                case FetchDetails():
                    self._diagnostics.fetch(instruction.jobs)
                case RemoveUnwantedJobs():
                    self._ender.remove_strays(instruction.acts)
                case WritePostMortem():
                    self._diagnostics.write_post_mortems([instruction])
                case Submit(job):
                    self.submitters[job.machine_type].submit_in_background(job)

    def introduce(self, drone: KnownDrone) -> DroneJob:
        self._start(self._tell(events.DroneIntroduced(drone)))
        return self.tracker.jobs[drone.uuid]

    async def status(self, job: DroneJob) -> SiteStatus:
        await self.poller.refresher.refresh_if_due()
        self.poller.check_answer(job.drone.site)
        if not job.observed:
            await self.poller.wait_until_observed(job)
        if job in self._diagnostics.pending:
            await self._diagnostics.give_head_start()
        if instructions := self._tell(events.StatusAsked(job)):
            self._start(instructions)
            # If the clean-up fails, the verdict is still that of the last answer.
            with suppress(Failure):
                await self._carry_out(instructions)
            self._start(self._tell(events.StatusAsked(job, followed_up=True)))
        if job.reported is None:
            raise Failure(f"the job of drone {job.drone.uuid} is not in the queue")
        return job.reported

    async def stop(self, job: DroneJob) -> None:
        await self.poller.wait_until_observed(job)
        try:
            await self._carry_out(self._tell(events.StopAsked(job)))
        except Failure:
            if job.drone.intent is not Intent.STOP:  # it has not passed the gate
                raise

    async def terminate(self, job: DroneJob) -> None:
        # Without a pause if there is no job: ``status`` may just have ordered one.
        if job.ad is not None or not job.observed:
            await self.poller.wait_until_observed(job)
        if job in self._diagnostics.pending:
            await self._diagnostics.give_head_start()
        await self._carry_out(self._tell(events.TerminateAsked(job)))

    async def _carry_out(self, instructions: Sequence[Instruction]) -> None:
        for act in instructions:
            if isinstance(act, JobAction):
                await self._ender.carry_out(act)

"""Get exactly one job for each new drone of one machine type."""

import asyncio
import errno
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ... import blocking
from ...clock import now
from ...closure import Closed, Closure
from ...condor import jdl
from ...core.job.tracker import JobTracker
from ...core.model import events
from ...core.model.drone import DroneJob, JobPhase
from ...core.model.instructions import TurnAway, WaitForBackoff
from ...failures import Failure, OverQuota, Refused
from ...host import registry
from ...pacing import Batcher, FailureStreak, running, spawn
from ...settings import MachineType, SettingsError
from ...telemetry.log import site_logger
from .. import Tell
from .schedd_poller import ScheddPoller

#: These errors in reading the JDL come from the system, and say nothing about the file.
_PASSING_ERRORS = (
    errno.EAGAIN,
    errno.EBUSY,
    errno.EINTR,
    errno.EIO,
    errno.EMFILE,
    errno.ENFILE,
    errno.ESTALE,
    errno.ETIMEDOUT,
)
#: Reading the JDL may take this many seconds, for it can be on a network file system.
_READ_TIMEOUT = 10


class Submitter:
    def __init__(
        self,
        tracker: JobTracker,
        machine_type: MachineType,
        poller: ScheddPoller,
        tell: Tell,
    ):
        self._tracker, self._site, self._type = tracker, tracker.site, machine_type
        self._poller, self._tell = poller, tell
        #: The JDL as we last read it. None until a read has succeeded.
        self._jdl: jdl.Jdl | None = None
        #: The batch system's factors for cores, memory and disk. TARDIS passes them
        #: with each deploy, so this is None until the first one.
        self.units: Mapping[str, float] | None = None
        self._backoff_queue = asyncio.Lock()
        settings, label = (
            self._site.settings,
            f"{machine_type.name} at {self._site.name}",
        )
        self._batcher: Batcher[DroneJob, None] = Batcher(
            self._submit_bulk, settings.bulk_size, settings.bulk_delay
        )
        self._submit_streak = FailureStreak(
            f"submit {label}", "COBalD will ask for new drones", settings.refresh
        )
        self._jdl_streak = FailureStreak(
            f"use the JDL of {label}",
            "Nothing is submitted until it is mended, and running drones go on",
            settings.refresh,
            logging.ERROR,
        )
        self._rereading: asyncio.Task[jdl.Jdl] | None = None
        self._read_jdl_at_start()

    def _read_jdl_at_start(self) -> None:
        """Let a broken JDL stop the start, unless there are drones to manage."""
        try:
            template = jdl.read(self._type)
        except (OSError, SettingsError) as error:
            if isinstance(error, OSError):
                if error.errno in _PASSING_ERRORS:
                    return  # The first submit tries again.
                error = jdl.unreadable(self._type, error)
            if not _may_have_drones(self._site.settings.registry):
                raise error from None
            self._jdl_streak.failed(Refused("; ".join(error.args)))
        else:
            with suppress(Failure):  # The first submit tells the core again.
                self._use(template)

    def closure(self) -> Closure | None:
        """Return what keeps new drones from getting a job, or None if nothing does.

        A broken JDL is read again, because no submit comes along to do that.
        """
        site, backoff = self._site, self._site.backoffs[self._type.name]
        if site.submits_paused:
            return Closure(Closed.PAUSE)
        if (outage := self._tracker.outage).lasted(now()) > site.settings.absence:
            error = f"{self._tracker.schedd}: {outage.error}"
            return Closure(Closed.OUTAGE, evidence=error, since=outage.first_failed)
        if self._jdl_streak.failure is not None:
            if now() >= self._jdl_streak.retry_at and not running(self._rereading):
                self._rereading = spawn(self._current_jdl())
            return Closure(Closed.JDL, evidence=str(self._jdl_streak.failure))
        if backoff.delay:
            broken = f"{backoff.broken_in_a_row} broken drones in a row"
            return Closure(Closed.BACKOFF, backoff.next_trial_at, broken)
        if (failure := self._submit_streak.failure) is not None:
            at_limit = isinstance(failure, OverQuota)
            reason = Closed.JOB_LIMIT if at_limit else Closed.SUBMIT
            return Closure(reason, self._submit_streak.retry_at, str(failure))
        return None

    async def deploy(self, job: DroneJob) -> str | None:
        """Find the drone's job, or submit one. Return the job id for TARDIS, if any.

        Raise the failure if the drone surely has no job. If we cannot tell, the drone
        stays, for now without a job id.
        """
        queue_known = False
        try:
            await self._poller.wait_until_observed(self._tracker, job)
            queue_known = True
            if await self._may_submit(job):
                await self._batcher(job)
        except Failure as failure:
            self._tell(events.DeployFailed(job, queue_known, str(failure)))
            if job.phase is JobPhase.ENDED:
                raise
        return self._tell(events.DeployEnded(job))

    async def _may_submit(self, job: DroneJob) -> bool:
        """Return whether the core wants a submit. In a backoff, drones take turns."""
        since, refresh = now(), self._site.settings.refresh
        reply = self._tell(events.DeployAsked(job))
        if isinstance(reply, WaitForBackoff):
            async with self._backoff_queue:
                reply = self._tell(events.DeployAsked(job, since))
                while isinstance(reply, WaitForBackoff):
                    await asyncio.sleep(min(reply.until - now(), refresh))
                    reply = self._tell(events.DeployAsked(job, since))
        if isinstance(reply, TurnAway):
            raise Refused(reply.why)
        return reply is not None

    def submit_in_background(self, job: DroneJob) -> None:
        """Submit the job of a drone that has gone on to Booting without one."""

        async def submit() -> None:
            try:
                await self._batcher(job)
            except Failure as failure:
                self._tell(
                    events.DeployFailed(job, queue_known=True, error=str(failure))
                )

        if self.units is not None:
            spawn(submit())

    def _use(self, template: jdl.Jdl) -> jdl.Jdl:
        self._tell(
            events.JdlRead(
                self._site.name, self._type.name, template.names_drone, template.is_grid
            )
        )
        if self._jdl is None or self._jdl.warnings != template.warnings:
            for warning in template.warnings:
                site_logger.warning("%s.", warning)
        self._jdl = template
        return template

    async def _current_jdl(self) -> jdl.Jdl:
        """Read the JDL again, so that an operator's change needs no restart."""
        try:
            template = await blocking.run_with_timeout(
                lambda: jdl.read(self._type),
                timeout=_READ_TIMEOUT,
                what=str(self._type.jdl),
            )
        except (OSError, SettingsError, Failure) as error:
            if isinstance(error, OSError):
                was_usable = self._jdl_streak.failure is None
                if error.errno in _PASSING_ERRORS and self._jdl and was_usable:
                    return self._jdl
                error = jdl.unreadable(self._type, error)
            raise self._jdl_streak.failed(Refused("; ".join(error.args))) from None
        self._jdl_streak.over()
        return self._use(template)

    def _still_needs_job(self, job: DroneJob) -> bool:
        """A drone that waits for its bulk can be cancelled or paused, or get a job."""
        return job.phase is JobPhase.NEW and self._site.may_submit(job.drone)

    async def _submit_bulk(self, jobs: Sequence[DroneJob]) -> list[Failure | None]:
        """Submit these jobs. Return for each one why it has failed, or None."""
        assert self.units is not None
        self._submit_streak.raise_until_retry()
        description = (await self._current_jdl()).render(self.units)
        waiting, size = list(dict.fromkeys(jobs)), len(jobs)
        while waiting := list(filter(self._still_needs_job, waiting)):
            try:
                await self._submit(description, waiting[:size])
            except Failure as failure:
                # A submit makes all of its jobs or none. At the schedd's limit, we find
                # how many still fit by halving.
                if isinstance(failure, OverQuota) and min(size, len(waiting)) > 1:
                    size = (min(size, len(waiting)) + 1) // 2
                    continue
                self._submit_streak.failed(failure)
                if not isinstance(failure, OverQuota):
                    # The queue may show the jobs, whatever we were told.
                    with suppress(Failure):
                        await self._poller.refresher.renew(0)
                failed = set(waiting)
                return [failure if job in failed else None for job in jobs]
            self._submit_streak.over()
        return [None] * len(jobs)

    async def _submit(self, description: str, jobs: Sequence[DroneJob]) -> None:
        search = self._poller.searches[self._site.name]
        uuids, ids, refused = [job.drone.uuid for job in jobs], None, False
        try:
            self._tell(events.SubmitBegan(jobs))
            await search.before_submit()
            ids, complete = await self._poller.schedd.submit(
                description,
                self._site.name,
                self._type.name,
                uuids,
                self._type.submit_options,
            )
            # Only right after the submit can we tell a hidden job from one that has
            # ended. The schedd may drop the jobs of an incomplete submit without a
            # trace.
            if complete:
                await search.look_for(dict(zip(ids, uuids, strict=True)))
        except Refused:
            refused = True
            raise
        finally:
            await self._end_submit(jobs, ids, refused)

    async def _end_submit(
        self, jobs: Sequence[DroneJob], ids: Sequence[str] | None, refused: bool
    ) -> None:
        """Tell the core the result. Until it knows, no answer counts for these jobs."""
        while jobs := [job for job in jobs if job.phase is JobPhase.SUBMITTING]:
            try:
                self._tell(events.SubmitEnded(jobs, ids, refused))
                return
            except Failure:  # That is a bug in the core. The tags will find the jobs.
                ids = None
                await asyncio.sleep(self._site.settings.refresh)


def _may_have_drones(path: Path | None) -> bool:
    """Return whether TARDIS's registry has drones of any site, or cannot be read."""
    try:
        return path is not None and bool(registry.read(path, traceless=True))
    except Failure:
        return True

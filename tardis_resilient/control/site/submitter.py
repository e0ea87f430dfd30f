"""Get each new drone of one machine type exactly one job"""

import asyncio
import errno
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ... import blocking
from ...closure import Closed, Closure
from ...condor import jdl
from ...core.job.site import Site
from ...core.model import events
from ...core.model.drone import DroneJob, JobPhase
from ...core.model.instructions import Submit, TurnAway, WaitForBackoff
from ...core.orders import OrderKind
from ...failures import Failure, OverQuota, Refused
from ...pacing import Batcher, FailureStreak, now, running, spawn
from ...settings import MachineType, SettingsError
from ...telemetry.log import site_logger
from .. import Tell
from .schedd_poller import ScheddPoller

#: errors in reading the JDL that say nothing about the file
_PASSING = (
    *(errno.EAGAIN, errno.EBUSY, errno.EINTR, errno.ESTALE, errno.EMFILE),
    *(errno.ENFILE, errno.EIO, errno.ETIMEDOUT),
)
#: seconds that reading the JDL may take, on a network file system
_READ_TIME = 10


class Submitter:
    def __init__(
        self, site: Site, machine_type: MachineType, poller: ScheddPoller, tell: Tell
    ):
        self._site, self._type, self._poller = site, machine_type, poller
        self._tell, settings = tell, site.settings
        self._jdl: jdl.Jdl | None = None
        try:
            self._use(jdl.read(machine_type))
        except OSError as error:  # after a passing one, the first submit reads it
            if error.errno not in _PASSING:
                raise jdl.unreadable(machine_type, error) from None
        #: the batch system's factors for cores, memory and disk, from the last deploy
        self._units: Mapping[str, float] | None = None
        self._backoff_queue = asyncio.Lock()
        self._batcher: Batcher[DroneJob, None] = Batcher(
            self._bulk, settings.bulk_size, settings.bulk_delay
        )
        label = f"{machine_type.name} at {site.name}"
        self._submitting = FailureStreak(
            f"submit {label}", "COBalD will ask for new drones", settings.refresh
        )
        self._reading = FailureStreak(
            f"use the JDL of {label}",
            "Submits pause until it is mended, and running drones go on",
            settings.refresh,
            logging.ERROR,
        )
        self._rereading: asyncio.Task[jdl.Jdl] | None = None

    def closure(self) -> Closure | None:
        """Return what keeps new drones from getting a job, or None if nothing does. A
        broken JDL is read again."""
        site, backoff = self._site, self._site.backoffs[self._type.name]
        if site.orders.paused(OrderKind.SUBMITS, site.name):
            return Closure(Closed.PAUSE)
        if self._poller.silent_for(site.name) > site.settings.absence:
            return Closure(Closed.OUTAGE)
        if self._reading.failure is not None:
            if now() >= self._reading.retry_at and not running(self._rereading):
                self._rereading = spawn(self._current_jdl())
            return Closure(Closed.JDL)
        if backoff.pause:
            return Closure(Closed.BACKOFF, backoff.opens_at)
        if (failure := self._submitting.failure) is not None:
            at_limit = isinstance(failure, OverQuota)
            reason = Closed.JOB_LIMIT if at_limit else Closed.SUBMIT
            return Closure(reason, self._submitting.retry_at)
        return None

    async def deploy(self, job: DroneJob, units: Mapping[str, float]) -> None:
        """Find the drone's job, or make one.

        TARDIS forgets a drone whose deploy raises. So this raises only if there is
        no job; if we cannot tell, the drone stays, for now without a job id.
        """
        self._units, queue_known = units, False
        try:
            await self._poller.wait_until_observed(job)
            queue_known = True
            if await self._wait_for_order(job):
                await self._batcher(job)
        except Failure as failure:
            self._tell(events.DeployFailed(job, queue_known, str(failure)))
            if job.phase is JobPhase.ENDED:
                raise

    async def _wait_for_order(self, job: DroneJob) -> bool:
        """Whether the core orders a submit. In a backoff, one drone asks at a time."""
        since, refresh = now(), self._site.settings.refresh
        orders = self._tell(events.DeployAsked(job))
        if orders and isinstance(orders[0], WaitForBackoff):
            async with self._backoff_queue:
                while orders := self._tell(events.DeployAsked(job, since)):
                    if not isinstance(wait := orders[0], WaitForBackoff):
                        break
                    await asyncio.sleep(min(wait.until - now(), refresh))
        if orders and isinstance(orders[0], TurnAway):
            raise Refused(orders[0].why)
        return Submit(job) in orders

    def submit_in_background(self, job: DroneJob) -> None:
        """For a drone that has gone on to Booting without a job"""

        async def submit() -> None:
            try:
                await self._batcher(job)
            except Failure as failure:
                self._tell(
                    events.DeployFailed(job, queue_known=True, error=str(failure))
                )

        if self._units is not None:
            spawn(submit())

    def _use(self, template: jdl.Jdl) -> jdl.Jdl:
        # The first that we read is the nearest to the JDL of restored drones.
        if self._jdl is None and template.names_drone:
            self._site.naming_types.add(self._type.name)
        self._site.status_lags |= template.is_grid
        if self._jdl is None or self._jdl.warnings != template.warnings:
            for warning in template.warnings:
                site_logger.warning("%s.", warning)
        self._jdl = template
        return template

    async def _current_jdl(self) -> jdl.Jdl:
        try:
            template = await blocking.run_with_timeout(
                lambda: jdl.read(self._type),
                timeout=_READ_TIME,
                what=str(self._type.jdl),
            )
        except (OSError, SettingsError, Failure) as error:
            if isinstance(error, OSError):
                if error.errno in _PASSING and self._jdl and not self._reading.failure:
                    return self._jdl
                error = jdl.unreadable(self._type, error)
            raise self._reading.failed(Refused("; ".join(error.args))) from None
        self._reading.over()
        return self._use(template)

    def _still_due(self, job: DroneJob) -> bool:
        """While it waited, it may have been cancelled or paused, or adopted a job"""
        return job.phase is JobPhase.NEW and self._site.may_submit(job.drone)

    async def _bulk(self, jobs: Sequence[DroneJob]) -> list[Failure | None]:
        assert self._units is not None
        self._submitting.check()
        description = (await self._current_jdl()).render(self._units)
        waiting, size = list(dict.fromkeys(jobs)), len(jobs)
        while waiting := list(filter(self._still_due, waiting)):
            try:
                await self._submit(description, waiting[:size])
            except Failure as failure:
                # A submit is all or nothing, so find by halving what still fits.
                if isinstance(failure, OverQuota) and min(size, len(waiting)) > 1:
                    size = (min(size, len(waiting)) + 1) // 2
                    continue
                self._submitting.failed(failure)
                if not isinstance(failure, OverQuota):
                    # The queue may show the jobs, whatever we were told.
                    with suppress(Failure):
                        await self._poller.refresher.renew(0)
                failed = set(waiting)
                return [failure if job in failed else None for job in jobs]
            self._submitting.over()
        return [None] * len(jobs)

    async def _submit(self, description: str, jobs: Sequence[DroneJob]) -> None:
        ids, refused = None, False
        self._tell(events.SubmitBegan(jobs))
        try:
            ids = await self._poller.schedd.submit(
                description,
                self._site.name,
                [job.drone.uuid for job in jobs],
                self._type.submit_options,
            )
        except Refused:
            refused = True
            raise
        finally:
            self._tell(events.SubmitEnded(jobs, ids, refused))

"""One site's business with one schedd: carries out what the ledger decides"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from tardis.interfaces.siteadapter import ResourceStatus

from .. import metrics, registry
from ..condor.interface import (
    REMOVED,
    WAITING,
    Action,
    Job,
    Scope,
)
from ..failures import Failure, Refused
from ..pacing import Batcher, Outage, now, running, spawn
from ..settings import SiteSettings
from ..wording import some, span
from . import verdicts
from .backoff import logger
from .census import Census
from .inquest import Inquest
from .ledger import Ledger
from .queue import Queue
from .snapshot import Snapshot
from .strays import Stray
from .verdicts import Record

#: seconds between errors about jobs that the schedd will not remove
_COMPLAIN_EVERY = 600
_STRAY_KINDS = {
    "duplicate": "second jobs of a drone",
    "late": "jobs of drones that TARDIS has given up",
    "orphan": "orphans",
}
_UNHIDE = (
    "Look for a schedd transform or an 'append' option that changes TardisSite or"
    " TardisDroneUuid, and for a wrapper or setting with which condor_q shows other"
    " jobs than condor_submit makes. This ends when the queue or the history shows"
    " them."
)


class Desk:
    def __init__(self, settings: SiteSettings, census: Census, queue: Queue):
        self.ledger = Ledger(settings, census)
        self.schedd, self.refresher = queue.schedd, queue.refresher
        self._settings, self.site = settings, settings.name
        #: jobs that we submitted, and that the last answer should have shown
        self.hidden_jobs = 0
        self.meet = partial(Record.of, started=now())
        self._inquest = Inquest(self.schedd, self.ledger, settings)
        self._sweep: asyncio.Task[None] | None = None
        self._complain_at = now()
        self._batchers: dict[Action, Batcher[Job, Job | None]] = {
            action: Batcher(
                partial(self._bulk, action), settings.bulk_size, settings.bulk_delay
            )
            for action in Action
        }
        self._acting = Outage(
            f"stop or remove jobs at the schedd {self.schedd.label}",
            "TARDIS asks again",
            settings.refresh,
        )
        self._reading = Outage(
            "read TARDIS's registry", "No job counts as an orphan", settings.refresh
        )
        self._seeing = Outage(
            f"see the jobs of {settings.name} at the schedd {self.schedd.label}",
            "Its drones keep their state, and none is submitted",
            settings.refresh,
            logging.ERROR,
        )
        queue.subscribe(self, settings.refresh)
        metrics.adoptions.add(0, site=settings.name)
        metrics.refusals.add(0, site=settings.name)
        for kind in _STRAY_KINDS:
            metrics.strays_removed.add(0, site=settings.name, kind=kind)

    # The queue's side

    async def prepare(self) -> None:
        if not self.ledger.restoring or self._settings.registry is None:
            return
        try:
            entries = await registry.load(self._settings.registry)
        except Failure as failure:
            self._reading.failed(failure)
            return
        self._reading.over()
        ours, others = [], []
        for entry in entries:
            if entry.site != self._settings.name:
                continue
            if entry.machine_type in self.ledger.backoffs:
                record = self.meet(entry.uuid, entry.machine_type, *entry[4:])
                record.stopping = entry.state == "ShuttingDownState"
                ours.append(record)
                if len(ours) % 1000 == 0:
                    await asyncio.sleep(0)
            elif entry.machine_type not in self._settings.machine_types:
                others.append(entry.uuid)
        self.ledger.restore(ours, others)

    def scope(self) -> Scope:
        return self.ledger.scope()

    def outage(self) -> None:
        self.ledger.outage()

    def miss_hidden(self, job_ids: Collection[str]) -> None:
        """In place of an answer: one that lacks these jobs says nothing of any"""
        self.hidden_jobs = len(job_ids)
        told = f"we submitted {some(job_ids)}, but our queries do not show that"
        self._seeing.failed(Failure(told, _UNHIDE))
        self.ledger.outage()

    def observe(self, snapshot: Snapshot) -> None:
        self.hidden_jobs = 0
        self._seeing.over()
        strays = self.ledger.observe(snapshot)
        self._inquest.start()
        if strays and not running(self._sweep):
            self._sweep = spawn(self._remove_strays(strays))

    async def _remove_strays(self, strays: Sequence[Stray]) -> None:
        groups = defaultdict(list)
        for job, kind, action in strays:
            groups[kind, action].append(job)
        for (kind, action), jobs in groups.items():
            unmoved = await self._bulk(action, jobs)
            done = [
                f"{job.id} ({job.uuid or 'no tag'})"
                for job, left in zip(jobs, unmoved, strict=True)
                if left is None
            ]
            if done and action is not Action.FORCE:
                site = self._settings.name
                metrics.strays_removed.add(len(done), site=site, kind=kind)
                logger.warning("Removed %s: %s", _STRAY_KINDS[kind], some(done))

    # The drones' side

    def _check_answer(self) -> None:
        """Raise a failure, unless the last answer was good for this site"""
        if failure := self.refresher.outage.failure or self._seeing.failure:
            raise failure.again()

    async def inform(self, record: Record) -> None:
        """Wait for a good and recent answer that covers the drone"""
        await self.refresher.current()
        self._check_answer()
        while not record.informed:
            if record.uuid not in self.ledger.records:
                raise Refused(f"drone {record.uuid} has ended")
            await self.refresher.renew(self._settings.bulk_delay)
            self._check_answer()

    async def status(self, record: Record) -> ResourceStatus:
        """The verdict by the last answer; waiting for a due one is up to the caller"""
        self._check_answer()
        if not record.informed:
            await self.inform(record)
        if self._inquest.concerns(record):
            await self._inquest.settle()
        if (action := verdicts.chore(record, self._settings)) is not None:
            await self._finish(record, action)
        status = verdicts.verdict(record, self._settings)
        if status is None:
            raise Failure(f"the job of drone {record.uuid} is not in the queue")
        record.reported = status
        if status is ResourceStatus.Deleted:
            self.ledger.forget(record, now())
        return status

    async def _finish(self, record: Record, action: Action) -> None:
        if await self._act(record, action) is not None:
            return
        if action is Action.FORCE:
            logger.warning(
                "Forced job %s of drone %s out after %s (grace.removal).",
                *(record.job_id, record.uuid, span(self._settings.removal or 0)),
            )
        elif self._settings.removal is not None:
            # With leave_in_queue, a completed job would stay on as Removed.
            await self._act(record, Action.FORCE)
        record.ended = True

    async def stop(self, record: Record) -> None:
        """Suspend the job. Where that cannot be done, removal comes next anyway."""
        await self.inform(record)
        await self._act(record, Action.SUSPEND)
        record.stopping = True

    async def terminate(self, record: Record) -> None:
        await self.inform(record)
        if self._inquest.concerns(record):
            await self._inquest.settle()
        job = record.job
        if job is None or job.status == REMOVED:
            return
        record.judged = True  # our own removals say nothing about the machine type
        if await self._act(record, verdicts.removal(record)) is not None:
            raise Refused(f"job {job.id} was not removed")
        if record.job_id == job.id:
            missing = record.absence.count
            record.see(job._replace(status=REMOVED, changed=0), now())
            record.ended = missing > 0 and record.on_its_way_out

    async def _act(self, record: Record, action: Action) -> Job | None:
        """The job as it is now, if it did not budge"""
        if record.job is None:
            return None
        unmoved = await self._batchers[action](record.job)
        record.acted = now()
        if unmoved is not None and unmoved.id == record.job_id:
            record.see(unmoved, now())
        return unmoved

    async def _bulk(self, action: Action, jobs: Sequence[Job]) -> list[Job | None]:
        self._acting.check()
        try:
            unmoved = {job.id: job for job in await self.schedd.act(action, jobs)}
        except Exception as error:
            raise self._acting.failed(error) from error
        self._acting.over()
        if action is not Action.SUSPEND:
            self._complain(
                [
                    job.id
                    for job in unmoved.values()
                    if action is not Action.CANCEL or job.status in WAITING
                ]
            )
        return [unmoved.get(job.id) for job in jobs]

    def _complain(self, refused: Sequence[str]) -> None:
        metrics.refusals.add(len(refused), site=self._settings.name)
        if refused and now() >= self._complain_at:
            self._complain_at = now() + _COMPLAIN_EVERY
            logger.error(
                "The schedd %s refuses to remove the jobs %s, most likely for lack of"
                " permission: TARDIS must act as their owner. We keep trying.",
                *(self.schedd.label, some(refused)),
            )

"""Find out why jobs are held, finished or missing, and have the bad ones logged.

These are side queries: they run in the background, and their failure costs a drone
nothing but the quick way to its verdict.
"""

import asyncio
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

from ...condor.interface import Schedd
from ...core.model.drone import DroneJob
from ...core.model.events import DetailsFound
from ...core.model.instructions import WritePostMortem
from ...failures import Failure
from ...pacing import FailureStreak, now, running, spawn, within
from ...settings import SiteSettings
from ...telemetry import post_mortems
from .. import Tell

#: jobs per query; more are ordered again after the next answer
_MOST_JOBS = 1000
#: seconds from the start of a query that a job's removal waits for it
_HEAD_START = 2
#: post-mortems per minute, and the seconds and bytes of stderr for each
_RATE, _TAIL_TIME, _TAIL_BYTES = 5, 10, 2048


class JobDiagnostics:
    def __init__(self, settings: SiteSettings, schedd: Schedd, tell: Tell):
        self._schedd, self._tell = schedd, tell
        #: the jobs that we are asking about, or are about to; an ordered set
        self.pending: dict[DroneJob, None] = {}
        self._task: asyncio.Task[None] | None = None
        self._began = -math.inf
        self._minute, self._written = -math.inf, 0
        self._outages = {
            history: FailureStreak(
                f"read {what} of the schedd {schedd.label}", meanwhile, settings.refresh
            )
            for history, what, meanwhile in (
                (True, "the history", "Missing jobs wait out grace.absence"),
                (False, "the details of jobs", "Their post-mortems are left out"),
            )
        }

    def fetch(self, jobs: Iterable[DroneJob]) -> None:
        self.pending |= dict.fromkeys(islice(jobs, _MOST_JOBS))
        if not running(self._task):
            self._began, self._task = now(), spawn(self._work())

    async def give_head_start(self) -> None:
        """Wait a moment for the details, before a job and its spooled output go"""
        if self._task is not None and (left := self._began + _HEAD_START - now()) > 0:
            await asyncio.wait([self._task], timeout=left)

    async def _work(self) -> None:
        while jobs := list(islice(self.pending, _MOST_JOBS)):
            self._began = now()
            try:
                queued = [job for job in jobs if not job.absence.count]
                missing = [job for job in jobs if job.absence.count]
                await asyncio.gather(
                    self._look_up(queued, history=False),
                    self._look_up(missing, history=True),
                )
            finally:
                for job in jobs:
                    del self.pending[job]

    async def _look_up(self, jobs: Sequence[DroneJob], *, history: bool) -> None:
        by_id = {j.id: j for j in jobs if j.id}
        outage = self._outages[history]
        if not by_id or now() < outage.retry_at:
            return
        try:
            found = await self._schedd.details(by_id, history=history)
        except Failure as failure:
            outage.failed(failure)
            return
        outage.over()
        orders = self._tell(DetailsFound(by_id, found))
        # A job can finish, and leave the queue before we ask. TARDIS may then be told
        # Deleted before the next answer, which would have sent us to the history.
        left = [j for j in jobs if j.finished and not j.details_fetched]
        await asyncio.gather(
            self._write([o for o in orders if isinstance(o, WritePostMortem)]),
            self._look_up([] if history else left, history=True),
        )

    def write_post_mortems(self, orders: Sequence[WritePostMortem]) -> None:
        spawn(self._write(orders))

    async def _write(self, orders: Sequence[WritePostMortem]) -> None:
        if orders and now() >= self._minute + 60:
            self._minute, self._written = now(), 0
        room = max(_RATE - self._written, 0)
        self._written += len(orders)
        await asyncio.gather(*map(self._write_one, orders[:room]))
        if rest := orders[room:]:
            post_mortems.log_summary([order.decision for order in rest])

    async def _write_one(self, order: WritePostMortem) -> None:
        stderr, details = b"", order.details
        if details is not None and details.stderr and details.started:
            with suppress(Failure):
                reading = self._schedd.tail(details.stderr, _TAIL_BYTES)
                stderr = (await within(_TAIL_TIME, reading, "")).data
        post_mortems.log(order.decision, stderr)

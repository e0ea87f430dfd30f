"""Find out why jobs are held, finished or missing, and log a post-mortem of bad ones.

These queries run in the background. If one fails, no drone is harmed: a missing job
only has to wait for ``grace.absence``, or a post-mortem is left out.
"""

import asyncio
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

from ...clock import now
from ...condor.interface import Schedd
from ...core.model.drone import DroneJob
from ...core.model.events import DetailsFound
from ...core.model.instructions import WritePostMortem
from ...failures import Failure
from ...pacing import FailureStreak, running, spawn, within
from ...settings import SiteSettings
from ...telemetry import post_mortems
from .. import Tell

#: The most jobs in one query. The core asks for the others after the next answer.
_MOST_JOBS = 1000
#: A job's removal waits for its details until this many seconds after the query began.
_HEAD_START = 2
#: Further post-mortems within a minute share one line, without their stderr.
_POST_MORTEMS_PER_MINUTE = 5
_STDERR_TIMEOUT = 10
_STDERR_BYTES = 2048


class JobDiagnostics:
    def __init__(self, settings: SiteSettings, schedd: Schedd, tell: Tell):
        self._schedd, self._tell = schedd, tell
        #: The jobs that we are looking up or are about to, as an ordered set.
        self.pending: dict[DroneJob, None] = {}
        self._fetching: asyncio.Task[None] | None = None
        self._query_began = 0.0
        self._unwritten: list[WritePostMortem] = []
        self._writing: asyncio.Task[None] | None = None
        self._minute_began, self._written_in_minute = -math.inf, 0
        self._history_streak = FailureStreak(
            f"read the history of the schedd {schedd.label}",
            "Missing jobs wait out grace.absence",
            settings.refresh,
        )
        self._queue_streak = FailureStreak(
            f"read the details of jobs of the schedd {schedd.label}",
            "Their post-mortems are left out",
            settings.refresh,
        )

    def fetch(self, jobs: Iterable[DroneJob]) -> None:
        self.pending |= dict.fromkeys(islice(jobs, _MOST_JOBS))
        if not running(self._fetching):
            self._query_began, self._fetching = now(), spawn(self._fetch_pending())

    async def give_head_start(self) -> None:
        """Wait a moment for the details, before a job's spooled stderr is gone."""
        left = self._query_began + _HEAD_START - now()
        if self._fetching is not None and left > 0:
            await asyncio.wait([self._fetching], timeout=left)

    async def _fetch_pending(self) -> None:
        while jobs := list(islice(self.pending, _MOST_JOBS)):
            self._query_began = now()
            try:
                queued = [job for job in jobs if not job.absence.count]
                missing = [job for job in jobs if job.absence.count]
                await asyncio.gather(
                    self._look_up(queued, history=False),
                    self._look_up(missing, history=True),
                )
                if self._writing is not None and running(self._writing):
                    await asyncio.wait([self._writing])  # The head start covers stderr.
            finally:
                for job in jobs:
                    del self.pending[job]

    async def _look_up(self, jobs: Sequence[DroneJob], *, history: bool) -> None:
        by_id = {job.id: job for job in jobs if job.id}
        streak = self._history_streak if history else self._queue_streak
        if not by_id or now() < streak.retry_at:
            return
        try:
            found = await self._schedd.details(by_id, history=history)
        except Failure as failure:
            streak.failed(failure)
            return
        streak.over()
        self._tell(DetailsFound(by_id, found))
        if not history:
            # A finished job can leave the queue just before we ask. TARDIS may then be
            # told Deleted before the next answer would send us to the history.
            left = [job for job in jobs if job.finished and not job.details_fetched]
            await self._look_up(left, history=True)

    def write_post_mortem(self, instruction: WritePostMortem) -> None:
        """Log a post-mortem in the background, with all others of the same event."""
        if not self._unwritten:
            self._writing = spawn(self._write_all())
        self._unwritten.append(instruction)

    async def _write_all(self) -> None:
        instructions, self._unwritten = self._unwritten, []
        if now() >= self._minute_began + 60:
            self._minute_began, self._written_in_minute = now(), 0
        room = max(_POST_MORTEMS_PER_MINUTE - self._written_in_minute, 0)
        self._written_in_minute += len(instructions)
        await asyncio.gather(*map(self._write_one, instructions[:room]))
        if rest := instructions[room:]:
            post_mortems.log_summary([instruction.decision for instruction in rest])

    async def _write_one(self, instruction: WritePostMortem) -> None:
        stderr, details = b"", instruction.details
        if details is not None and details.stderr and details.started:
            with suppress(Failure):
                reading = self._schedd.tail(details.stderr, _STDERR_BYTES)
                stderr = (await within(_STDERR_TIMEOUT, reading, details.stderr)).data
        post_mortems.log(instruction.decision, stderr)

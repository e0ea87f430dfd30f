"""Find out why jobs are held, completed or missing, and log the bad ones.

These are side queries: they run in the background, and their failure costs a drone
nothing but the quick way to its verdict.
"""

import asyncio
import math
from contextlib import suppress
from itertools import islice

from ..condor.interface import Schedd, Story
from ..failures import Failure
from ..pacing import Outage, now, running, spawn, within
from ..settings import SiteSettings
from ..wording import gist, harmless, some, span
from .backoff import logger
from .ledger import Ledger
from .verdicts import Record

#: jobs per inquest; more wait for the next answer
_MOST_CASES = 1000
#: seconds from the start of an inquest that a job's removal waits for it
_HEAD_START = 2
#: post-mortems per minute, and the seconds, bytes and lines of each
_RATE, _TAIL_TIME, _TAIL_BYTES, _TAIL_LINES = 5, 10, 2048, 10


def outcome(story: Story) -> str:
    """How a job that is held or has completed came to that"""
    if story.job.held_for_cause:
        told = (
            f"is held (code {story.job.hold_code}): {gist(story.reason or 'no reason')}"
        )
        if not (story.exit_code or story.signal):
            return told
    else:
        told = ""
    how = (
        f"by signal {story.signal}" if story.signal else f"with code {story.exit_code}"
    )
    if story.started and not told:
        how += f" after {span(max(story.job.changed - story.started, 0))}"
    return f"{told}; it exited {how}" if told else f"exited {how}"


class Inquest:
    def __init__(self, schedd: Schedd, ledger: Ledger, settings: SiteSettings):
        self._schedd, self._ledger = schedd, ledger
        self._task: asyncio.Task[None] | None = None
        self._began = -math.inf
        self._open: dict[str, Record] = {}
        self._minute, self._logged = -math.inf, 0
        self._outages = {
            history: Outage(
                f"read {what} of the schedd {schedd.label}", meanwhile, settings.refresh
            )
            for history, what, meanwhile in (
                (True, "the history", "Missing jobs wait out grace.absence"),
                (False, "the details of jobs", "Their post-mortems are left out"),
            )
        }

    def start(self) -> None:
        if self._ledger.cases and not running(self._task):
            waiting = self._ledger.cases
            self._open = dict(islice(waiting.items(), _MOST_CASES))
            waiting.clear()
            self._began = now()
            self._task = spawn(self._inquire())

    def concerns(self, record: Record) -> bool:
        return record.uuid in self._open or record.uuid in self._ledger.cases

    async def settle(self) -> None:
        """Give the inquest a moment, before a job and its spooled output go"""
        self.start()
        if self._task is not None and (left := self._began + _HEAD_START - now()) > 0:
            await asyncio.wait([self._task], timeout=left)

    async def _inquire(self) -> None:
        try:
            await asyncio.gather(
                self._look_up(history=False), self._look_up(history=True)
            )
        finally:
            self._open = {}

    async def _look_up(self, *, history: bool) -> None:
        cases = {
            record.job_id: record
            for record in self._open.values()
            if record.job_id and bool(record.absence.count) == history
        }
        outage = self._outages[history]
        if not cases or now() < outage.retry_at:
            return
        try:
            stories = await self._schedd.stories(cases, history=history)
        except Failure as failure:
            outage.failed(failure)
            return
        outage.over()
        bad = self._ledger.learn(cases, stories, now())
        if bad and now() >= self._minute + 60:
            self._minute, self._logged = now(), 0
        room = max(_RATE - self._logged, 0)
        self._logged += len(bad)
        await asyncio.gather(*(self._post_mortem(*case) for case in bad[:room]))
        if rest := bad[room:]:
            logger.warning(
                "More drones were held or failed: %s. The first %s. For the others, run"
                " 'tardis-resilient logs'.",
                *(some([record.uuid for record, _ in rest]), outcome(rest[0][1])),
            )

    async def _post_mortem(self, record: Record, story: Story) -> None:
        lines = []
        if story.stderr and story.started:
            with suppress(Failure):
                reading = self._schedd.tail(story.stderr, _TAIL_BYTES)
                tail = await within(_TAIL_TIME, reading, "")
                lines = tail.data.decode(errors="replace").splitlines()[-_TAIL_LINES:]
        stderr = "".join(f"\n    | {harmless(line)}" for line in lines)
        logger.warning(
            "Post-mortem: drone %s, job %s, %s. %s",
            *(record.uuid, story.job.id, outcome(story).rstrip(".")),
            f"Its stderr ends with:{stderr}"
            if lines
            else "There is no stderr to show.",
        )

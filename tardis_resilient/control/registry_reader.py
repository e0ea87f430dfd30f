"""Tell the core which drones TARDIS's registry holds, before the first queries.

After a restart, TARDIS tells an adapter of a drone only when that drone takes a step.
The core needs all drones at once, with their states. Without the registry, it could not
tell the job of a restored drone from an orphan.
"""

import asyncio
from pathlib import Path

from ..core.fleet import Fleet
from ..core.model.events import RegistryRead
from ..failures import Failure
from ..host import registry
from ..pacing import FailureStreak, running, spawn
from . import Tell
from .journal_keeper import JournalKeeper

#: The most drones that the core restores before other tasks get their turn.
_BATCH_SIZE = 1000


class RegistryReader:
    """Reads the registry for all adapters of a daemon.

    :param path: the registry's file; None if ``SqliteRegistry`` is not configured
    :param journal: knows why some of the drones are ending; None without a registry
    """

    def __init__(
        self, path: Path | None, journal: JournalKeeper | None, fleet: Fleet, tell: Tell
    ):
        self._path = path
        self._journal = journal
        self._fleet = fleet
        self._tell = tell
        #: The latest read. None before the first read.
        self._task: asyncio.Task[None] | None = None
        self._outage = FailureStreak(
            "read TARDIS's registry",
            "Restored drones count as Available, and no job counts as an orphan",
            0,
        )

    async def read_if_awaited(self) -> None:
        """Read the registry if the core still lacks it, and wait until the read ends.

        Callers that come during a read share that read. A failure is logged and not
        raised, and the next call tries again.
        """
        if self._path is not None and self._fleet.awaits_registry:
            if self._task is None or not running(self._task):
                self._task = spawn(self._read(self._path))
            await asyncio.wait([self._task])

    async def _read(self, path: Path) -> None:
        if self._journal is not None:
            await self._journal.tell_end_causes()
        try:
            entries = await registry.load(path)
        except Failure as failure:
            self._outage.failed(failure)
            return
        self._outage.over()
        for start in range(0, len(entries), _BATCH_SIZE):
            batch = [entry.drone for entry in entries[start : start + _BATCH_SIZE]]
            self._tell(RegistryRead(batch, more_follow=True))
            await asyncio.sleep(0)
        self._tell(RegistryRead([]))

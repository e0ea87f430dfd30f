"""Read TARDIS's registry once for all adapters, before their first queries"""

import asyncio
from pathlib import Path

from ..core.fleet import Fleet
from ..core.model.events import RegistryRead
from ..failures import Failure
from ..host import registry
from ..pacing import FailureStreak, running, spawn
from . import Tell

#: drones restored per turn of the event loop
_AT_ONCE = 1000


class RegistryReader:
    def __init__(self, path: Path | None, fleet: Fleet, tell: Tell):
        self._path, self._fleet, self._tell = path, fleet, tell
        self._task: asyncio.Task[None] | None = None
        self._outage = FailureStreak(
            "read TARDIS's registry",
            "Restored drones count as Available, and no job counts as an orphan",
            0,
        )

    async def read_if_awaited(self) -> None:
        if self._path is not None and self._fleet.awaits_registry:
            if self._task is None or not running(self._task):
                self._task = spawn(self._read(self._path))
            await asyncio.wait([self._task])

    async def _read(self, path: Path) -> None:
        try:
            entries = await registry.load(path)
        except Failure as failure:
            self._outage.failed(failure)
            return
        self._outage.over()
        for start in range(0, len(entries), _AT_ONCE):
            part = [entry.drone for entry in entries[start : start + _AT_ONCE]]
            self._tell(RegistryRead(part, more_follow=True))
            await asyncio.sleep(0)
        self._tell(RegistryRead([]))

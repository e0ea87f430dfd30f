"""Ask the overlay's schedds for their running jobs: side by side, and only on demand"""

import asyncio

from ...condor.interface import Collectors
from ...core.model.events import OverlayScheddAnswered, OverlayScheddQueried
from ...core.model.instructions import QueryOverlaySchedds
from ...core.payload.schedds import PATIENCE
from ...pacing import FailureStreak, spawn
from .. import Tell

#: with the drains, fewer than ``turns`` allows, so that a collector's query finds room
_AT_ONCE = 6


class OverlayScheddPoller:
    def __init__(self, source: Collectors, tell: Tell):
        self._source, self._tell = source, tell
        self._places = asyncio.Semaphore(_AT_ONCE)
        #: by the schedd's name
        self._queries: dict[str, asyncio.Task[None]] = {}
        self._outages: dict[str, FailureStreak] = {}

    def start(self, order: QueryOverlaySchedds) -> None:
        """Those that answered last time go first"""
        for name in sorted(order.schedds, key=self._outages.__contains__):
            if name not in self._queries:
                self._queries[name] = spawn(self._query(name, order.schedds[name]))

    async def wait(self, order: QueryOverlaySchedds) -> None:
        """Until they have all answered or failed, or may count as silent"""
        self.start(order)
        queries = [self._queries[name] for name in order.schedds]
        await asyncio.wait(queries, timeout=PATIENCE)

    async def _query(self, name: str, address: str) -> None:
        outage = self._outages.get(name) or FailureStreak(
            f"query the overlay's schedd {name}",
            "Drones that are to end wait for it for grace.absence",
            0,
        )
        payloads = None
        async with self._places:
            self._tell(OverlayScheddQueried(name))
            try:
                payloads = await self._source.payloads(name, address)
            except Exception as error:
                outage.failed(error)
                self._outages[name] = outage
            else:
                outage.over()
                self._outages.pop(name, None)
            finally:
                del self._queries[name]
        self._tell(OverlayScheddAnswered(name, payloads))

"""Ask the overlay schedds for their running jobs, when the payload check needs them.

A silent schedd often lets a query hang until the timeout, and many can be silent at
once. So a query that takes long is cut short if other schedds are waiting, and is
repeated in one of the places that slow schedds may use. In this way each schedd is
asked soon, and its silence begins to count.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from ...clock import now
from ...condor.interface import Collectors
from ...core.model.events import (
    OverlayScheddAnswered,
    OverlayScheddPostponed,
    OverlayScheddQueried,
)
from ...core.model.instructions import QueryOverlaySchedds
from ...core.payload.running_jobs import RunningJobs
from ...core.payload.schedds import SILENT_AFTER
from ...limiter import CutShort, Limiter
from ...pacing import FailureStreak, spawn
from .. import Tell

#: These queries and the drains together must stay below the transport's
#: ``MOST_CALLS``, so that a query of a collector always finds a place.
MOST_QUERIES = 6
_RESERVED_FOR_HEALTHY_SCHEDDS = 2
#: A query is slow after this many seconds.
_SLOW_AFTER = 2
#: We forget a schedd's failure after this many seconds without another query of it.
_FORGET_OUTAGE_AFTER = 7 * 86400


class OverlayScheddPoller:
    """Carries out ``QueryOverlaySchedds``, and tells the core each schedd's answer."""

    def __init__(self, source: Collectors, tell: Tell):
        self._source = source
        self._tell = tell
        self._limiter = Limiter(
            MOST_QUERIES,
            reserved=_RESERVED_FOR_HEALTHY_SCHEDDS,
            slow_after=_SLOW_AFTER,
            cut_short=True,
        )
        #: The queries that run or wait for a place, by the name of the schedd.
        self._queries: dict[str, asyncio.Task[None]] = {}
        #: The schedds whose last query failed, by name.
        self._outages: dict[str, FailureStreak] = {}

    def start(self, instruction: QueryOverlaySchedds) -> None:
        """Query each schedd in the background, unless a query of it is under way."""
        for name, address in instruction.schedds.items():
            if name not in self._queries:
                self._queries[name] = spawn(self._query(name, address))

    async def wait_for(self, names: Collection[str]) -> None:
        """Wait for the queries of these schedds that are under way.

        Stop waiting after the time in which the core expects a schedd to answer.
        """
        if queries := [self._queries[name] for name in names if name in self._queries]:
            await asyncio.wait(queries, timeout=SILENT_AFTER)

    async def _query(self, name: str, address: str) -> None:
        async def ask() -> RunningJobs:
            self._tell(OverlayScheddQueried(name))
            return await self._source.payloads(name, address)

        async def ask_in_turn(*, failed_before: bool) -> RunningJobs:
            with suppress(CutShort):
                return await self._limiter.run(name, ask, low_priority=failed_before)
            self._tell(OverlayScheddPostponed(name))
            # The schedd counts as slow, so this second try is not cut short.
            return await self._limiter.run(name, ask)

        outage = self._outages.pop(name, None) or FailureStreak(
            f"query the overlay's schedd {name}",
            "Drones that are to end wait for it for grace.absence, or for the lease of"
            " a known payload",
            0,
        )
        payloads = None
        try:
            payloads = await ask_in_turn(failed_before=outage.failure is not None)
        except Exception as error:
            outage.failed(error)
            self._outages = {
                other: streak
                for other, streak in self._outages.items()
                if streak.retry_at > now() - _FORGET_OUTAGE_AFTER
            }
            self._outages[name] = outage
        else:
            outage.over()
        finally:
            del self._queries[name]
        self._tell(OverlayScheddAnswered(name, payloads))

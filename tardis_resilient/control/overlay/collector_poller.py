"""Query all collectors side by side, once per refresh. That is one *round*."""

import asyncio
import logging
import math

from ...clock import now
from ...condor.interface import Collectors
from ...core.model.events import (
    CollectorAnswered,
    CollectorFailed,
    RoundEnded,
    ScheddIntervalFound,
)
from ...core.startd.tracker import StartdTracker
from ...failures import Failure
from ...pacing import FailureStreak, Refresher, running, spawn
from ...telemetry import gauges
from .. import Prepare, Tell

#: Once one collector has answered, a round waits this many seconds for the others.
_WAIT_FOR_OTHERS = 2
#: We look up the list of collectors again after this many seconds.
_LIST_EVERY = 600


class _Queries:
    """The queries of one collector. At most one is under way at a time."""

    def __init__(self, address: str, refresh: float):
        self.task: asyncio.Task[bool] | None = None
        #: When the collector last answered. Before its first answer, when we began.
        self.answered = now()
        self.streak = FailureStreak(
            f"query the collector {address}",
            "No drone is given up because this collector lacks it",
            refresh,
        )


class CollectorPoller:
    def __init__(
        self, source: Collectors, tracker: StartdTracker, prepare: Prepare, tell: Tell
    ):
        self._source, self._tracker = source, tracker
        self._prepare, self._tell = prepare, tell
        self._refresh = refresh = tracker.settings.refresh
        #: By the collector's address.
        self._queries: dict[str, _Queries] = {}
        self._listed_at = -math.inf
        self._schedd_interval_sought = False
        self._listing_streak = FailureStreak(
            "find the overlay's collectors", "Drones keep their status", refresh
        )
        # Each collector logs its own failures. This streak only spaces out the rounds.
        streak = FailureStreak(
            "query any collector", "Drones keep their status", refresh, logging.DEBUG
        )
        self.refresher = Refresher(self._round, refresh, streak)

    @property
    def has_answered(self) -> bool:
        """Whether any collector has ever answered."""
        return self._tracker.schedds.listed_once

    async def _round(self) -> None:
        await self._prepare()
        await self._list_collectors()
        pending = self._start_queries()
        while pending:
            done, pending = await asyncio.wait(pending, return_when="FIRST_COMPLETED")
            if any(query.result() for query in done):
                break
        if pending:
            timeout = min(_WAIT_FOR_OTHERS, self._refresh / 2)
            await asyncio.wait(pending, timeout=timeout)
        self._tell(RoundEnded(list(self._queries)))
        if not self._tracker.sources:
            raise Failure("no collector answers")
        if self._tracker.schedds.may_be_unlisted and not self._schedd_interval_sought:
            self._schedd_interval_sought = True
            spawn(self._find_schedd_interval())

    def _start_queries(self) -> "set[asyncio.Task[bool]]":
        """Query each collector that is due, and return all queries that are under way.

        A collector that is down is queried less often, unless all of them are down.
        """
        collectors = map(self._tracker.collectors.get, self._queries)
        all_down = all(collector.outage.error is not None for collector in collectors)
        for address, queries in self._queries.items():
            if not running(queries.task):
                if all_down or now() >= queries.streak.retry_at:
                    queries.task = spawn(self._query(address, queries))
        return {q.task for q in self._queries.values() if q.task and not q.task.done()}

    async def _query(self, address: str, queries: _Queries) -> bool:
        """Tell the core the collector's answer, and return whether there was one."""
        # While a collector keeps answering, the core follows its age on our own clock.
        read_clock = not self._tracker.collectors.get(address).answers
        try:
            answer = await self._source.query(address, read_clock=read_clock)
        except Exception as error:
            queries.streak.failed(error)
            self._tell(CollectorFailed(address, str(error)))
            return False
        queries.streak.over()
        queries.answered = now()
        self._tell(CollectorAnswered(address, answer))
        return True

    async def _find_schedd_interval(self) -> None:
        """Find out for how long a new collector may lack the ads of the schedds."""
        if seconds := await self._source.interval("SCHEDD_INTERVAL"):
            self._tell(ScheddIntervalFound(seconds))

    async def _list_collectors(self) -> None:
        if now() < self._listed_at + _LIST_EVERY:
            return
        try:
            addresses = await self._source.addresses()
        except Failure as failure:
            self._listing_streak.failed(failure)
            if self._queries:  # The old list will do for now.
                self._listed_at = now()
            return
        self._listing_streak.over()
        self._listed_at = now()
        for address in self._queries.keys() - set(addresses):
            del self._queries[address]
            gauges.forget_collector(address)
        for address in addresses:
            if address not in self._queries:
                self._add(address)

    def _add(self, address: str) -> None:
        queries = self._queries[address] = _Queries(address, self._refresh)
        gauges.watch_collector(address, self._tracker, lambda: queries.answered)

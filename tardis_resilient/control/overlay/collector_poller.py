"""Ask all collectors side by side, once per refresh"""

import asyncio
import logging
import math

from ...condor.interface import Collectors
from ...core.model.events import (
    CollectorAnswered,
    CollectorFailed,
    CollectorsPolled,
    ScheddIntervalFound,
)
from ...core.model.instructions import QueryOverlaySchedds
from ...core.startd.tracker import StartdTracker
from ...failures import Failure
from ...pacing import FailureStreak, Refresher, now, running, spawn
from ...telemetry import gauges
from .. import Prepare, Tell
from .schedd_poller import OverlayScheddPoller

#: seconds that a round waits for the other collectors once one has answered
_PATIENCE = 2
#: seconds after which we look up the list of collectors again
_ADDRESSES_FOR = 600


class _Collector:
    """One collector, with at most one query under way"""

    def __init__(self, address: str, source: Collectors, refresh: float, tell: Tell):
        self._address, self._source, self._tell = address, source, tell
        self.query: asyncio.Task[bool] | None = None
        self.answered = now()
        self.outage = FailureStreak(
            f"query the collector {address}",
            "No drone is released on its word",
            refresh,
        )

    def ask(self, *, regardless: bool) -> None:
        if not running(self.query) and (regardless or now() >= self.outage.retry_at):
            self.query = spawn(self._query())

    async def _query(self) -> bool:
        try:
            answer = await self._source.query(self._address)
        except Exception as error:
            self.outage.failed(error)
            self._tell(CollectorFailed(self._address, str(error)))
            return False
        self.outage.over()
        self.answered = now()
        self._tell(CollectorAnswered(self._address, answer))
        return True


class CollectorPoller:
    def __init__(
        self,
        source: Collectors,
        tracker: StartdTracker,
        prepare: Prepare,
        witnesses: OverlayScheddPoller,
        tell: Tell,
    ):
        self._source, self._tracker = source, tracker
        self._prepare, self._witnesses, self._tell = prepare, witnesses, tell
        self._refresh = refresh = tracker.settings.refresh
        self._collectors: dict[str, _Collector] = {}
        self._listed = -math.inf
        self._interval_sought = False
        self._listing = FailureStreak(
            "find the overlay's collectors", "Drones keep their status", refresh
        )
        # Each cause has its own line in the log; this one paces the rounds.
        outage = FailureStreak(
            "query any collector", "Drones keep their status", refresh, logging.DEBUG
        )
        self.refresher = Refresher(self._round, refresh, outage)

    @property
    def has_answered(self) -> bool:
        """Whether any collector ever has"""
        return self._tracker.witnesses.listed_once

    async def _round(self) -> None:
        await self._prepare()
        await self._list_collectors()
        collectors = list(self._collectors.values())
        healthy = any(collector.outage.failure is None for collector in collectors)
        for collector in collectors:
            collector.ask(regardless=not healthy)
        pending = {c.query for c in collectors if c.query and not c.query.done()}
        while pending:
            done, pending = await asyncio.wait(pending, return_when="FIRST_COMPLETED")
            if any(query.result() for query in done):
                break
        if pending:
            await asyncio.wait(pending, timeout=min(_PATIENCE, self._refresh / 2))
        for order in self._tell(CollectorsPolled(list(self._collectors))):
            assert isinstance(order, QueryOverlaySchedds)
            self._witnesses.start(order)
        if not self._tracker.sources:
            raise Failure("none answers")
        if not self._interval_sought and self._tracker.witnesses.in_doubt:
            self._interval_sought = True
            spawn(self._find_schedd_interval())

    async def _find_schedd_interval(self) -> None:
        """It tells how long a collector that has started may lack the schedds' ads"""
        if seconds := await self._source.interval("SCHEDD_INTERVAL"):
            self._tell(ScheddIntervalFound(seconds))

    async def _list_collectors(self) -> None:
        if now() < self._listed + _ADDRESSES_FOR:
            return
        try:
            addresses = await self._source.addresses()
        except Failure as failure:
            self._listing.failed(failure)
            if self._collectors:
                self._listed = now()
            return
        self._listing.over()
        self._listed = now()
        for address in self._collectors.keys() - set(addresses):
            del self._collectors[address]
            gauges.forget_collector(address)
        for address in addresses:
            if address not in self._collectors:
                self._add(address)

    def _add(self, address: str) -> None:
        collector = _Collector(address, self._source, self._refresh, self._tell)
        self._collectors[address] = collector
        gauges.watch_collector(address, self._tracker, lambda: collector.answered)

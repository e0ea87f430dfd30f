"""Ask all collectors side by side, once per refresh, and tell ``Presence``"""

import asyncio
import logging
import math
from collections.abc import Hashable, Mapping

from .. import metrics, registry
from ..condor.interface import Collectors, Slot, Survey, livelier
from ..failures import Failure
from ..pacing import Outage, Refresher, now, running, spawn
from ..settings import OverlaySettings
from ..wording import span
from .presence import Presence, logger
from .trust import Trust

#: seconds that a round waits for the other collectors once one has answered
_PATIENCE = 2
#: seconds after which we look up the list of collectors again
_ADDRESSES_FOR = 600


class _Collector:
    """One collector, with at most one query under way"""

    def __init__(self, address: str, collectors: Collectors, settings: OverlaySettings):
        self.address = address
        self.trust = Trust(settings.collector_warmup)
        self.slots: Mapping[str, Slot] = {}
        self.query: asyncio.Task[bool] | None = None
        self._unused: Survey | None = None
        self._collectors = collectors
        self._answered = now()
        self._was_trusted: bool | None = None
        self.outage = Outage(
            f"query the collector {address}",
            "No drone is released on its word",
            settings.refresh,
        )

    def ask(self, *, regardless: bool) -> None:
        if not running(self.query) and (regardless or now() >= self.outage.retry_at):
            self.query = spawn(self._survey())

    async def _survey(self) -> bool:
        try:
            survey = await self._collectors.survey(self.address)
        except Exception as error:
            self.outage.failed(error)
            self.trust.outage()
            self._unused = None
            return False
        self.outage.over()
        self._unused, self._answered = survey, now()
        if self.trust.answer(survey.starts, now()):
            logger.warning("The collector %s has restarted.", self.address)
            self._was_trusted = None
        self._report_trust()
        return True

    def _report_trust(self) -> None:
        trusted, age = self.trust.trusted(now()), self.trust.age(now())
        if trusted != self._was_trusted:
            left = span(self.trust.warmup - age)
            logger.info(
                "The collector %s is at least %s old, by %s: %s.",
                *(self.address, span(age), self.trust.signal),
                "trusted" if trusted else f"it cannot show absence for {left}",
            )
        self._was_trusted = trusted

    def collect(self) -> bool:
        """Take the answer, if one has come. A late one counts in the next round."""
        survey, self._unused = self._unused, None
        self.slots = survey.slots if survey else {}
        return survey is not None

    @property
    def trusted(self) -> bool:
        """Judged at the time of the answer, not at the time that we use it"""
        return self.trust.trusted(self._answered)

    def publish(self, presence: Presence) -> None:
        metrics.collector_age.watch(
            lambda: self.trust.age(now()), collector=self.address
        )
        metrics.collector_trusted.watch(
            lambda: int(self.trust.trusted(now()) and now() >= presence.doubt_until),
            collector=self.address,
        )
        metrics.answer_age.watch(
            lambda: now() - self._answered, daemon="collector", target=self.address
        )

    def unpublish(self) -> None:
        metrics.collector_age.forget(collector=self.address)
        metrics.collector_trusted.forget(collector=self.address)
        metrics.answer_age.forget(daemon="collector", target=self.address)


class Watch:
    def __init__(self, collectors: Collectors, settings: OverlaySettings):
        self.presence = Presence(settings)
        self._source, self._settings = collectors, settings
        self._collectors: dict[str, _Collector] = {}
        self._listed = -math.inf
        self._listing = Outage(
            "find the overlay's collectors",
            "Drones keep their status",
            settings.refresh,
        )
        self._reading = Outage(
            "read TARDIS's registry",
            "Restored drones count as Available",
            settings.refresh,
        )
        # Each cause has its own line in the log; this one paces the rounds.
        outage = Outage(
            "query any collector",
            "Drones keep their status",
            settings.refresh,
            logging.DEBUG,
        )
        self.refresher = Refresher(self._round, settings.refresh, outage)
        metrics.in_grace.watch(
            lambda: self.presence.in_grace(now()), side="overlay", site=""
        )

    def collector_of(self, uuid: str) -> str | None:
        """The address of a collector that knows the drone"""
        return next((a for a, c in self._collectors.items() if uuid in c.slots), None)

    async def _round(self) -> None:
        await self._restore()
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
            patience = min(_PATIENCE, self._settings.refresh / 2)
            await asyncio.wait(pending, timeout=patience)
        answering = [collector for collector in collectors if collector.collect()]
        if not answering:
            self.presence.outage()
            raise Failure("none answers")
        slots = dict(answering[0].slots)
        for collector in answering[1:]:
            for uuid, slot in collector.slots.items():
                known = slots.setdefault(uuid, slot)
                if known[1:3] != slot[1:3]:
                    slots[uuid] = livelier(known, slot)
        sources: dict[Hashable, bool] = {
            (c.address, c.trust.epoch): c.trusted for c in answering
        }
        self.presence.observe(slots, sources, now())

    async def _restore(self) -> None:
        if self.presence.restoring and self._settings.registry is not None:
            try:
                entries = await registry.load(self._settings.registry)
            except Failure as failure:
                self._reading.failed(failure)
            else:
                self._reading.over()
                self.presence.restore({e.uuid: e.state for e in entries}, now())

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
            self._collectors.pop(address).unpublish()
        for address in addresses:
            if address not in self._collectors:
                collector = _Collector(address, self._source, self._settings)
                collector.publish(self.presence)
                self._collectors[address] = collector

"""TARDIS's calls about the drones' startds. A refresh that fails changes no status."""

import asyncio
import logging
import math

from ..condor.interface import Collectors
from ..core import events
from ..core.drone import OverlayStatus
from ..core.outcome import Drain, TellRatios
from ..core.startd_tracker import StartdTracker
from ..failures import Failure
from ..pacing import Refresher, as_failure, now
from ..report.log import overlay_logger
from . import Tell

_DRAINS_AT_ONCE = 8
#: seconds between warnings about drains, which TARDIS repeats at every heartbeat
_WARN_EVERY = 600


class OverlayController:
    def __init__(
        self,
        collectors: Collectors,
        tracker: StartdTracker,
        refresher: Refresher,
        tell: Tell,
    ):
        self._collectors, self._tracker = collectors, tracker
        self._refresher, self._tell = refresher, tell
        self._drains = asyncio.Semaphore(_DRAINS_AT_ONCE)
        #: by remedy, so that a dead startd does not hide a missing permission
        self._warn_at: dict[str, float] = {}

    def integrate(self, uuid: str) -> None:
        self._tell(events.IntegrateAsked(uuid))

    async def status(self, uuid: str) -> OverlayStatus:
        await self._refresher.refresh_if_due()
        self._tell(events.MachineStatusAsked(uuid))
        return self._tracker.startd_of(uuid).status

    async def ratios(self, uuid: str) -> list[float]:
        await self._refresher.refresh_if_due()
        (order,) = self._tell(events.RatiosAsked(uuid))
        assert isinstance(order, TellRatios)
        return order.ratios

    async def drain(self, uuid: str) -> None:
        await self._refresher.refresh_if_due()
        async with self._drains:
            for order in self._tell(events.DrainAsked(uuid)):
                assert isinstance(order, Drain)
                try:
                    await self._collectors.drain(order.collector, order.slot.name)
                except Exception as error:
                    self._report_failed_drain(uuid, as_failure(error))
                else:
                    self._tell(events.DrainSent(uuid))

    def _report_failed_drain(self, uuid: str, failure: Failure) -> None:
        level = logging.DEBUG
        if now() >= self._warn_at.get(failure.remedy, -math.inf):
            level, self._warn_at[failure.remedy] = logging.WARNING, now() + _WARN_EVERY
        overlay_logger.log(
            level,
            "Cannot drain drone %s: %s. TARDIS asks again while it is Available.",
            *(uuid, failure.explained),
        )

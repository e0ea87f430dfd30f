"""TARDIS's calls about the drones' startds. A refresh that fails changes no status."""

from ...core.model import events
from ...core.model.drone import OverlayStatus
from ...core.model.instructions import Drain, TellRatios
from ...core.startd.tracker import StartdTracker
from ...pacing import Refresher
from .. import Tell
from .drainer import Drainer


class OverlayController:
    def __init__(
        self, tracker: StartdTracker, refresher: Refresher, drainer: Drainer, tell: Tell
    ):
        self._tracker, self._refresher = tracker, refresher
        self._drainer, self._tell = drainer, tell
        self.presence = tracker.presence

    def integrate(self, uuid: str) -> None:
        self._tell(events.IntegrateAsked(uuid))

    async def status(self, uuid: str) -> OverlayStatus:
        await self._refresher.refresh_if_due()
        for order in self._tell(events.MachineStatusAsked(uuid)):
            assert isinstance(order, Drain)
            self._drainer.start(order)
        return self._tracker.startd_of(uuid).status

    async def ratios(self, uuid: str) -> list[float]:
        await self._refresher.refresh_if_due()
        (order,) = self._tell(events.RatiosAsked(uuid))
        assert isinstance(order, TellRatios)
        return order.ratios

    async def drain(self, uuid: str) -> None:
        await self._refresher.refresh_if_due()
        for order in self._tell(events.DrainAsked(uuid)):
            assert isinstance(order, Drain)
            self._drainer.start(order)
            await self._drainer.wait_for(order.uuid)

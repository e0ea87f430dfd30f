"""TARDIS's calls about the drones' startds.

No call fails. If no collector answers, each drone keeps its last status.
"""

from ...core.model import events
from ...core.model.drone import OverlayStatus
from ...core.startd.tracker import StartdTracker
from ...pacing import Refresher
from .. import Tell
from .drainer import Drainer


class OverlayController:
    def __init__(
        self, tracker: StartdTracker, refresher: Refresher, drainer: Drainer, tell: Tell
    ):
        self._refresher, self._drainer, self._tell = refresher, drainer, tell
        self.presence = tracker.presence

    def integrate(self, uuid: str) -> None:
        self._tell(events.IntegrateAsked(uuid))

    async def status(self, uuid: str) -> OverlayStatus:
        await self._refresher.refresh_if_due()
        return self._tell(events.MachineStatusAsked(uuid))

    async def ratios(self, uuid: str) -> list[float]:
        await self._refresher.refresh_if_due()
        return self._tell(events.RatiosAsked(uuid))

    async def drain(self, uuid: str) -> None:
        await self._refresher.refresh_if_due()
        self._tell(events.DrainAsked(uuid))
        await self._drainer.wait_for(uuid)

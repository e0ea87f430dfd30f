"""TARDIS's calls about the drones' startds.

No call fails, because TARDIS survives no exception from a batch-system adapter. If no
collector answers, or if we meet a bug of our own, each drone keeps its last status.
"""

from ...core.model import events
from ...core.model.drone import Drones, OverlayStatus, Presence
from ...core.startd.tracker import StartdTracker
from ...pacing import Refresher, as_failure
from .. import Tell
from .drainer import Drainer


class OverlayController:
    def __init__(
        self,
        tracker: StartdTracker,
        drones: Drones,
        refresher: Refresher,
        drainer: Drainer,
        tell: Tell,
    ):
        self._tracker, self._drones, self._refresher = tracker, drones, refresher
        self._drainer, self._tell = drainer, tell
        #: The drones that TARDIS drains, and whose drain a bug has kept from the core.
        self._lost_drains: set[str] = set()

    def integrate(self, uuid: str) -> None:
        try:
            self._tell(events.IntegrateAsked(uuid))
        except Exception as error:
            # The core also begins to wait for a startd at TARDIS's next question.
            as_failure(error)

    async def status(self, uuid: str) -> OverlayStatus:
        if uuid in self._lost_drains:
            await self.drain(uuid)
            if uuid in self._lost_drains:
                return OverlayStatus.DRAINING
        try:
            await self._refresher.refresh_if_due()
            return self._tell(events.MachineStatusAsked(uuid))
        except Exception as error:
            as_failure(error)
            return self._unchanged_status(uuid)

    def _unchanged_status(self, uuid: str) -> OverlayStatus:
        """Return the status on which TARDIS leaves the drone in its state."""
        if (startd := self._drones.startd_of(uuid)) is None:
            # Without the registry, any drone may be a restored one that is Available.
            in_overlay = self._tracker.awaits_registry
        elif startd.status is OverlayStatus.AVAILABLE or not startd.drone.end_cause:
            in_overlay = startd.announced
        else:
            return OverlayStatus.DRAINING
        return OverlayStatus.AVAILABLE if in_overlay else OverlayStatus.NOT_AVAILABLE

    async def ratios(self, uuid: str) -> list[float]:
        try:
            await self._refresher.refresh_if_due()
            return self._tell(events.RatiosAsked(uuid))
        except Exception as error:
            as_failure(error)
            return []

    async def drain(self, uuid: str) -> None:
        try:
            await self._refresher.refresh_if_due()
            self._tell(events.DrainAsked(uuid))
            self._lost_drains.discard(uuid)
            await self._drainer.wait_for(uuid)
        except Exception as error:
            as_failure(error)
            self._lost_drains.add(uuid)

    def presence(self, uuid: str) -> Presence:
        try:
            return self._tracker.presence(uuid)
        except Exception as error:
            as_failure(error)
            return Presence.MISSING  # Our pool factory does not cancel such a drone.

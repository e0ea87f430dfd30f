"""Our implementation of TARDIS's interface for batch systems.

Any exception from this adapter ends TARDIS, so ``OverlayController`` lets none out.
"""

from tardis.interfaces.batchsystemadapter import BatchSystemAdapter, MachineStatus
from tardis.utilities.attributedict import AttributeDict

from ..core.model.drone import OverlayStatus
from ..host import configuration
from ..settings import overlay_settings
from .shared_runtime import runtime_for

_STATUSES = {
    OverlayStatus.AVAILABLE: MachineStatus.Available,
    OverlayStatus.DRAINING: MachineStatus.Draining,
    OverlayStatus.DRAINED: MachineStatus.Drained,
    OverlayStatus.NOT_AVAILABLE: MachineStatus.NotAvailable,
}


class ResilientHTCondorAdapter(BatchSystemAdapter):
    """The class behind ``adapter: ResilientHTCondor`` under ``BatchSystem``."""

    def __init__(self) -> None:
        config = configuration.sections()
        settings = overlay_settings(config)
        self._overlay = runtime_for(None, config).add_overlay(settings)
        # These two are for our pool factory.
        self.has_ratios, self.presence = bool(settings.ratios), self._overlay.presence

    async def integrate_machine(self, drone_uuid: str) -> None:
        self._overlay.integrate(drone_uuid)

    async def disintegrate_machine(self, drone_uuid: str) -> None:
        """Do nothing, because a startd leaves the pool by itself."""

    async def get_machine_status(self, drone_uuid: str) -> MachineStatus:
        return _STATUSES[await self._overlay.status(drone_uuid)]

    async def get_resource_ratios(self, drone_uuid: str) -> list[float]:
        return await self._overlay.ratios(drone_uuid)

    # For a drone without ratios, these two defaults make COBalD's controllers neither
    # raise nor lower the demand.
    async def get_allocation(self, drone_uuid: str) -> float:
        return max(await self._overlay.ratios(drone_uuid), default=0.0)

    async def get_utilisation(self, drone_uuid: str) -> float:
        return min(await self._overlay.ratios(drone_uuid), default=1.0)

    async def drain_machine(self, drone_uuid: str) -> None:
        """Drain the startd. TARDIS repeats this call while the drone is Available."""
        await self._overlay.drain(drone_uuid)

    @property
    def machine_meta_data_translation_mapping(self) -> AttributeDict:
        """The factors from TARDIS's GiB to HTCondor's MiB of memory and KiB of disk."""
        return AttributeDict(Cores=1, Memory=1024, Disk=1024 * 1024)

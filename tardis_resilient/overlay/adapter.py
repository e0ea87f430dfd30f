"""TARDIS's batch-system interface. TARDIS survives no exception from it."""

import asyncio
import logging
import math
from typing import ClassVar

from tardis.configuration.configuration import Configuration
from tardis.interfaces.batchsystemadapter import BatchSystemAdapter, MachineStatus
from tardis.utilities.attributedict import AttributeDict

from .. import condor
from ..failures import Failure
from ..pacing import as_failure, now
from ..settings import overlay_settings
from .presence import logger
from .watch import Watch

_DRAINS_AT_ONCE = 8
#: seconds between warnings about drains, which TARDIS repeats at every heartbeat
_WARN_EVERY = 600


class ResilientHTCondorAdapter(BatchSystemAdapter):
    """``adapter: ResilientHTCondor`` under ``BatchSystem``"""

    _latest: ClassVar[Watch | None] = None

    def __init__(self) -> None:
        config = Configuration()
        keys = ("BatchSystem", "Plugins", "Sites")
        settings = overlay_settings({key: getattr(config, key, None) for key in keys})
        self._collectors = condor.connect_collectors(settings)
        self._watch = Watch(self._collectors, settings)
        self._drains = asyncio.Semaphore(_DRAINS_AT_ONCE)
        #: by remedy, so that a dead startd does not hide a missing permission
        self._warn_at: dict[str, float] = {}
        if ResilientHTCondorAdapter._latest is not None:
            ResilientHTCondorAdapter._latest.refresher.retire()
        ResilientHTCondorAdapter._latest = self._watch
        self._watch.refresher.start()

    async def integrate_machine(self, drone_uuid: str) -> None:
        self._watch.presence.integrate(drone_uuid, now())

    async def disintegrate_machine(self, drone_uuid: str) -> None:
        """A startd leaves the pool by itself"""

    # A refresh that fails is in the log, and drones keep their status.

    async def get_machine_status(self, drone_uuid: str) -> MachineStatus:
        if (fetch := self._watch.refresher.due()) is not None:
            await fetch
        return self._watch.presence.status(drone_uuid, now())

    async def get_resource_ratios(self, drone_uuid: str) -> list[float]:
        if (fetch := self._watch.refresher.due()) is not None:
            await fetch
        return self._watch.presence.ratios(drone_uuid, now())

    # Without ratios, these defaults move neither of COBalD's controllers.
    async def get_allocation(self, drone_uuid: str) -> float:
        return max(await self.get_resource_ratios(drone_uuid), default=0.0)

    async def get_utilisation(self, drone_uuid: str) -> float:
        return min(await self.get_resource_ratios(drone_uuid), default=1.0)

    async def drain_machine(self, drone_uuid: str) -> None:
        """TARDIS asks again for as long as the drone is Available"""
        if (fetch := self._watch.refresher.due()) is not None:
            await fetch
        async with self._drains:
            slot = self._watch.presence.drain(drone_uuid, now())
            collector = self._watch.collector_of(drone_uuid)
            if slot is None or collector is None:
                return
            try:
                await self._collectors.drain(collector, slot.name)
            except Exception as error:
                self._report_failed_drain(drone_uuid, as_failure(error))
            else:
                self._watch.presence.drained(drone_uuid, now())

    def _report_failed_drain(self, drone_uuid: str, failure: Failure) -> None:
        level = logging.DEBUG
        if now() >= self._warn_at.get(failure.remedy, -math.inf):
            level, self._warn_at[failure.remedy] = logging.WARNING, now() + _WARN_EVERY
        logger.log(
            level,
            "Cannot drain drone %s: %s. TARDIS asks again while it is Available.",
            *(drone_uuid, failure.explained),
        )

    @property
    def machine_meta_data_translation_mapping(self) -> AttributeDict:
        """From TARDIS's units (GiB) to HTCondor's (MiB of memory, KiB of disk)"""
        return AttributeDict(Cores=1, Memory=1024, Disk=1024 * 1024)

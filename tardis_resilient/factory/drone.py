"""TARDIS's drone, which also tells its pool what is known of it"""

import asyncio
import logging
import math
from functools import cached_property
from typing import Any

from tardis.agents.batchsystemagent import BatchSystemAgent
from tardis.agents.siteagent import SiteAgent
from tardis.interfaces.batchsystemadapter import BatchSystemAdapter
from tardis.interfaces.state import State
from tardis.resources.drone import Drone
from tardis.resources.dronestates import (
    AvailableState,
    DownState,
    DrainState,
    RequestState,
)

from ..core.drone import Intent
from ..core.usage import Evidence, Reading, Tally
from ..host.overlay_adapter import ResilientHTCondorAdapter
from ..host.states import STATES
from ..pacing import RateLimit, now
from .plugins import Plugins

logger = logging.getLogger("cobald.runtime.tardis.resilient")

_STAYING = {name for name, meaning in STATES.items() if meaning.intent is Intent.KEEP}
_NOTHING = Reading()
#: seconds for which a restored drone that has an ad is spared for its lack of ratios
RATIOS_AWAITED = 1800


class SiteOfPool(SiteAgent):
    """TARDIS would look these up, and validate the site anew, at each drone's step"""

    @cached_property
    def drone_heartbeat_interval(self) -> int:
        return super().drone_heartbeat_interval

    @cached_property
    def drone_minimum_lifetime(self) -> int:
        return super().drone_minimum_lifetime

    @cached_property
    def machine_meta_data(self) -> Any:
        return super().machine_meta_data


class Overlay(BatchSystemAgent):
    def __init__(self, adapter: BatchSystemAdapter):
        super().__init__(adapter)
        self._ours = adapter if isinstance(adapter, ResilientHTCondorAdapter) else None

    @cached_property
    def machine_meta_data_translation_mapping(self) -> Any:
        return super().machine_meta_data_translation_mapping

    def evidence(self, uuid: str, utilisation: float, allocation: float) -> Evidence:
        """What is behind the ratios that it has just told. Others cannot say."""
        if self._ours is not None:
            return self._ours.evidence(uuid, utilisation, allocation)
        usable = math.isfinite(utilisation + allocation)
        return Evidence.RATIOS if usable else Evidence.AD


class Shared:
    """What the drones of one pool have in common"""

    def __init__(self, site: SiteOfPool, overlay: Overlay, plugins: Plugins):
        self.site, self.overlay, self.plugins = site, overlay, plugins
        self.tally = Tally()
        #: when one of them last got its ratios, or learnt that there are none
        self.answered = -math.inf
        self.errors = RateLimit(3600)


class PooledDrone(Drone):
    """:param restored: its row of the registry, if it is not new"""

    def __init__(self, shared: Shared, **restored: Any):
        super().__init__(shared.site, shared.overlay, shared.plugins.all, **restored)
        self._shared, self._reading = shared, _NOTHING
        self._uuid: str = self.resource_attributes["drone_uuid"]
        self._restored = bool(restored)
        self._ratios_due: float | None = None
        if restored:
            self.resource_attributes.resource_status = STATES[str(self.state)].status
            self._supply = self.maximum_demand if self.is_available else 0
            self._count(Evidence.NONE, unseen=self.is_available)

    @property
    def is_available(self) -> bool:
        return type(self._state) is AvailableState

    @property
    def can_be_ranked(self) -> bool:
        return self._reading.evidence >= Evidence.AD and not self._reading.unseen

    async def run(self) -> None:
        """Other adapters than ours raise errors that TARDIS does not survive"""
        while True:
            try:
                await Drone.run(self)
                return
            except Exception as error:
                if self._shared.errors.allows(type(error), now()):
                    logger.exception(
                        "A step of drone %s failed in %s. The daemon goes on, and logs"
                        " this kind of error once an hour for each machine type.",
                        *(self._uuid, self.state),
                    )
            self._count(Evidence.NONE, self._reading.unseen)
            if isinstance(self.state, RequestState):  # as when a site refuses it
                await self.set_state(DownState())
            await asyncio.sleep(max(self.heartbeat_interval, 1))

    async def database_state(self) -> None:
        """TARDIS would open the registry here, to no effect: see ``set_state``"""

    async def set_state(self, state: State) -> None:
        """Each step ends here"""
        before, shared = self._state, self._shared
        if self._uuid in shared.plugins.asked_to_drain and str(state) in _STAYING:
            logger.info("Draining drone %s, as its registry row asks.", self._uuid)
            state = DrainState()
        await super().set_state(state)
        if before is None and not self.demand:  # cancelled as it awaited its row
            await self.set_state(DownState())
        elif type(state) is not AvailableState:
            self._count(Evidence.NONE, unseen=False)
        else:
            shared.answered = now()
            ratios = self._utilisation, self._allocation
            # On its way from Integrating, a drone has no supply and no ratios yet.
            asked = type(before) is AvailableState
            found = Evidence.NONE
            if asked:
                found = shared.overlay.evidence(self._uuid, *ratios)
            self._count(found, self._reading.unseen and not self._is_seen(found))

    def _is_seen(self, evidence: Evidence) -> bool:
        """Ratios that a mistake keeps undefined must not hold a pool for ever"""
        if evidence is not Evidence.AD:
            return evidence is Evidence.RATIOS
        self._ratios_due = self._ratios_due or now() + RATIOS_AWAITED
        return now() >= self._ratios_due

    def _count(self, evidence: Evidence, unseen: bool) -> None:
        old = self._reading
        new = _NOTHING
        if type(self._state) is not DownState:
            ratios = old.ratios
            if evidence is Evidence.RATIOS:
                ratios = self._utilisation, self._allocation
            stays = self._restored and type(self._state).__name__ in _STAYING
            new = Reading(
                self._supply, evidence, ratios, self._demand if stays else 0, unseen
            )
        if new != old:
            self._reading = new
            self._shared.tally.replace(old, new)

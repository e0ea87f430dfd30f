"""Our drone is TARDIS's, and also works out its ``Standing`` after each step."""

import asyncio
import logging
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tardis.agents.batchsystemagent import BatchSystemAgent
from tardis.agents.siteagent import SiteAgent
from tardis.interfaces.batchsystemadapter import BatchSystemAdapter
from tardis.interfaces.state import State
from tardis.resources import dronestates
from tardis.resources.drone import Drone
from tardis.resources.dronestates import (
    AvailableState,
    BootingState,
    DownState,
    DrainState,
    IntegratingState,
    RequestState,
)
from tardis.utilities.attributedict import AttributeDict

from ..adapters.overlay import ResilientHTCondorAdapter
from ..core.model.drone import Intent, Presence
from ..host.states import STATES
from ..pacing import now
from . import split
from .split import CANCELLED, IDLE, LEAVING, LOST, UNKNOWN, WAITING, WORKING, Standing

if TYPE_CHECKING:
    from .pool import DronePool

logger = logging.getLogger("cobald.runtime.tardis.resilient")

_STAYING = {
    getattr(dronestates, name, None)
    for name, meaning in STATES.items()
    if meaning.intent is Intent.KEEP
}
_QUEUED = {type(None), RequestState, BootingState}
#: A ratio beyond this is a mistake, even where ratios are written in per cent.
_LARGEST_RATIO = 100
#: heartbeats that a new drone gets to find payloads, before it counts for the weight
_SETTLED_AFTER = 5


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
        self.ours = adapter if isinstance(adapter, ResilientHTCondorAdapter) else None
        self.expects_ratios = self.ours is not None and self.ours.has_ratios

    @cached_property
    def machine_meta_data_translation_mapping(self) -> Any:
        return super().machine_meta_data_translation_mapping


class _Attributes(AttributeDict):
    """These attributes of a drone keep their text until they change.

    TARDIS formats them twice a step, even if it logs nothing. That would take a tenth
    of the daemon's time.
    """

    def __format__(self, _: str) -> str:
        items, text = vars(self).get("formatted", (None, ""))
        if items != self:
            vars(self)["formatted"] = dict(self), (text := str(self))
        return str(text)


class PooledDrone(Drone):
    """:param restored: its row of the registry, if it is not new"""

    def __init__(self, pool: "DronePool", **restored: Any):
        super().__init__(pool.site, pool.overlay, pool.plugins.all, **restored)
        self._pool = pool
        self.resource_attributes = _Attributes(self.resource_attributes)
        self.uuid: str = self.resource_attributes["drone_uuid"]
        self.known = split.Drone(settled=bool(restored))
        self._measurements = 0
        if restored:
            self.resource_attributes.resource_status = STATES[str(self.state)].status
            if type(self.state) is AvailableState:
                self.known.standing = UNKNOWN
                self.known.supply = self._supply = self.maximum_demand
            elif type(self.state) not in _STAYING:
                self.known.standing = LEAVING

    @property
    def is_queued(self) -> bool:
        """Return whether the drone's job has yet to start."""
        return type(self._state) in _QUEUED

    async def run(self) -> None:
        """Other adapters than ours raise errors that TARDIS does not survive"""
        # COBalD would look at it each second, to find out whether it has been started.
        vars(self).pop("__service_unit__", None)
        while True:
            try:
                await Drone.run(self)
                return
            except Exception as error:
                if self._pool.errors.allows(type(error), now()):
                    logger.exception(
                        "A step of drone %s failed in %s. The daemon goes on, and logs"
                        " this kind of error once an hour for each machine type.",
                        self.uuid,
                        self.state,
                    )
            with suppress(Exception):
                await self._finish_failed_step()
            await asyncio.sleep(max(self.heartbeat_interval, 1))

    async def _finish_failed_step(self) -> None:
        """End a failed step in the way that TARDIS does for the errors it survives."""
        if type(self._state) is RequestState:
            await self.set_state(DownState())
        elif type(self._state) is AvailableState:
            overlay = self._pool.overlay
            self._allocation = await overlay.get_allocation(self.uuid)
            self._utilisation = await overlay.get_utilisation(self.uuid)
            self._supply = self.maximum_demand
            await self.set_state(AvailableState())

    async def database_state(self) -> None:
        """TARDIS would open the registry here, to no effect: see ``set_state``"""

    async def set_state(self, state: State) -> None:
        """Each step ends here"""
        before, pool = type(self._state), self._pool
        if self.uuid in pool.plugins.asked_to_drain and type(state) in _STAYING:
            logger.info("Draining drone %s, as its registry row asks.", self.uuid)
            state = DrainState()
        elif type(state) is IntegratingState and not self._demand:
            state = DrainState()  # TARDIS would wait until it joins, if it ever does
        await super().set_state(state)
        if type(state) is not before:
            pool.note_change(self, before)
        if type(state) is RequestState and not self._demand:
            await self.set_state(DownState())  # it was cancelled as it awaited its row
        else:
            self._classify(measured=type(state) is before is AvailableState)

    def _classify(self, *, measured: bool) -> None:
        """Update what the split and the controller know of this drone.

        :param measured: whether TARDIS has just asked for the drone's ratios
        """
        known, pool = self.known, self._pool
        before = known.standing, known.supply, known.ratios, known.has_ratios
        presence = Presence.LISTED
        if self.is_queued:  # TARDIS would keep the figures of a job's earlier run
            self._supply, known.ratios, known.has_ratios = 0, None, False
        elif pool.overlay.ours is not None:
            presence = pool.overlay.ours.presence(self.uuid)
        if measured:
            pool.last_measured, self._measurements = now(), self._measurements + 1
            if self._measurements == _SETTLED_AFTER:
                known.settled = pool.changed = True
            known.has_ratios = presence >= Presence.LISTED and self._ratios_are_usable()
            if known.has_ratios:
                known.ratios = max(self._utilisation, 0), max(self._allocation, 0)
        known.standing = self._standing(presence)
        known.supply = 0 if known.standing is LOST else self._supply
        known.replaced |= known.standing is LOST
        if before != (known.standing, known.supply, known.ratios, known.has_ratios):
            pool.changed = True

    def _ratios_are_usable(self) -> bool:
        """Return whether the drone's ratios are real and within bounds. Where it has no
        ratio, our adapter gives a utilisation above the allocation."""
        utilisation, allocation = self._utilisation, self._allocation
        if self._pool.overlay.expects_ratios and utilisation > allocation:
            return False
        return abs(utilisation) <= _LARGEST_RATIO and abs(allocation) <= _LARGEST_RATIO

    def _standing(self, presence: Presence) -> Standing:
        if presence is Presence.LOST:
            return LOST
        if not self._demand:
            return CANCELLED
        if type(self._state) not in _STAYING:
            return LEAVING
        if presence is Presence.BUSY:
            return WORKING
        if not self._supply:  # The first ratios come a heartbeat after the join.
            return WORKING if type(self._state) is AvailableState else WAITING
        if presence is Presence.MISSING:
            return UNKNOWN
        # Another adapter shows no payloads, and an ad can lack NumDynamicSlots.
        utilisation, allocation = self.known.ratios or (0, 0)
        in_use = min(utilisation, allocation) if self._pool.overlay.ours else allocation
        return WORKING if in_use else IDLE

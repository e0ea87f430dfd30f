"""The drone of our pool factory, and the two agents through which it calls adapters.

The drone runs TARDIS's own states. One run of a state is a *step* of the drone, and the
drone takes one step in each heartbeat. After each step, the drone works out its
``Standing``, which tells the split whether the drone may be cancelled.
"""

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
from tardis.resources.dronestates import (
    AvailableState,
    BootingState,
    DownState,
    DrainState,
    IntegratingState,
    RequestState,
)
from tardis.utilities.attributedict import AttributeDict

from ..adapters import shared_runtime
from ..adapters.overlay import ResilientHTCondorAdapter
from ..clock import now
from ..core.model.drone import Intent, Presence
from ..core.model.reasons import Cause
from ..host.drone import AdjustableDrone
from ..host.states import STATES
from . import split
from .split import CANCELLED, IDLE, LEAVING, LOST, UNKNOWN, WAITING, WORKING, Standing

if TYPE_CHECKING:
    from .pool import DronePool

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: The state classes of a drone that TARDIS wants to keep.
_STAYING = {
    getattr(dronestates, name, None)
    for name, meaning in STATES.items()
    if meaning.intent is Intent.KEEP
}
#: The state classes of a drone whose job has not started. A new drone's state is None.
_QUEUED = {type(None), RequestState, BootingState}
#: A ratio beyond this limit is a mistake, even where ratios are written in per cent.
_LARGEST_RATIO = 100
#: The heartbeats that a new drone has to find payloads, before its utilisation counts
#: for the weight of its pool.
_SETTLED_AFTER = 5


class CachingSiteAgent(SiteAgent):
    """A site agent that looks up the site's settings once. TARDIS's agent looks them
    up, and can validate the site again, at each step of each drone."""

    @cached_property
    def drone_heartbeat_interval(self) -> int:
        return super().drone_heartbeat_interval

    @cached_property
    def drone_minimum_lifetime(self) -> int:
        return super().drone_minimum_lifetime

    @cached_property
    def machine_meta_data(self) -> Any:
        return super().machine_meta_data


class OverlayAgent(BatchSystemAgent):
    """A batch-system agent that knows whether its adapter is ours."""

    def __init__(self, adapter: BatchSystemAdapter):
        super().__init__(adapter)
        #: Our adapter, which also tells us of payloads. None with any other adapter.
        self.ours = adapter if isinstance(adapter, ResilientHTCondorAdapter) else None
        #: Whether the adapter is ours and has ``ratios`` in its configuration.
        self.expects_ratios = self.ours is not None and self.ours.has_ratios

    @cached_property
    def machine_meta_data_translation_mapping(self) -> Any:
        return super().machine_meta_data_translation_mapping


class _Attributes(AttributeDict):
    """The attributes of a drone, which keep their formatted text until they change.

    TARDIS formats the attributes twice in each step, even if it logs nothing. That
    would take a tenth of the daemon's time.
    """

    def __format__(self, _: str) -> str:
        items, text = vars(self).get("formatted", (None, ""))
        if items != self:
            text = str(self)
            vars(self)["formatted"] = dict(self), text
        return str(text)


class PooledDrone(AdjustableDrone):
    """A drone that reports to its pool, and that survives an error of any adapter.

    :param restored: the drone's row of the registry; empty for a new drone
    """

    def __init__(self, pool: "DronePool", **restored: Any):
        super().__init__(pool.site, pool.overlay, pool.plugins.all, **restored)
        self._pool = pool
        self.resource_attributes = _Attributes(self.resource_attributes)
        self.uuid: str = self.resource_attributes["drone_uuid"]
        #: What the split and the controller know of this drone.
        self.known = split.Drone(settled=bool(restored))
        #: How often TARDIS has asked for this drone's ratios.
        self._measurements = 0
        if restored:
            self.resource_attributes.resource_status = STATES[str(self.state)].status
            if type(self.state) is AvailableState:
                # TARDIS would report no supply until the first step has ended, and a
                # controller that follows the supply would lower the demand.
                self.set_supply(self.maximum_demand)
                self.known.standing, self.known.supply = UNKNOWN, self.supply
            elif type(self.state) not in _STAYING:
                self.known.standing = LEAVING

    @property
    def is_queued(self) -> bool:
        """Return whether the drone's job has yet to start."""
        return type(self.state) in _QUEUED

    @property
    def status(self) -> str:
        """Return the drone's state in the words of ``core/census.py``."""
        if (standing := self.known.standing) is WAITING:
            return "waiting" if self.is_queued else "starting"
        return {LOST: UNKNOWN, CANCELLED: LEAVING}.get(standing, standing).name.lower()

    async def run(self) -> None:
        """Run TARDIS's states until the drone is Down, and log a step that fails.

        Adapters other than ours can raise errors with which TARDIS would end the
        daemon.
        """
        self.leave_service_list()
        while True:
            try:
                await super().run()  # type: ignore[no-untyped-call]
                return
            except Exception as error:
                if self._pool.error_log_limit.allows(type(error), now()):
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
        if type(self.state) is RequestState:
            await self.set_state(DownState())
        elif type(self.state) is AvailableState:
            overlay = self._pool.overlay
            self.set_allocation(await overlay.get_allocation(self.uuid))
            self.set_utilisation(await overlay.get_utilisation(self.uuid))
            self.set_supply(self.maximum_demand)
            await self.set_state(AvailableState())

    async def database_state(self) -> None:
        """Return None, and do not open the registry.

        TARDIS calls this in each step to see whether the drone's row asks for a drain.
        The ``Recorder`` looks that up for all drones, and ``set_state`` acts on it.
        """

    async def set_state(self, state: State) -> None:
        """End a step. TARDIS calls this even if the state stays the same."""
        before, pool = type(self.state), self._pool
        if self.uuid in pool.plugins.asked_to_drain and type(state) in _STAYING:
            logger.info("Draining drone %s, as its registry row asks.", self.uuid)
            state = DrainState()
        elif type(state) is IntegratingState and not self.demand:
            # The drone is cancelled. TARDIS would first wait until the drone joins the
            # overlay, which may never happen.
            state = DrainState()
        if type(state) is DrainState and (cause := self._cause_of_drain(before)):
            shared_runtime.drain_decided(self.uuid, cause)
        await super().set_state(state)
        if type(state) is not before:
            pool.note_change(self, before)
        if type(state) is RequestState and not self.demand:
            # The drone was cancelled while it waited for its row in the registry.
            await self.set_state(DownState())
        else:
            self._update_known(measured=type(state) is before is AvailableState)

    def _cause_of_drain(self, before: type) -> Cause | None:
        """Return why the drone goes from the state ``before`` to ``DrainState``.

        TARDIS looks at the registry, the demand and the lifetime in the same order.
        Return None for a drone that is drained again, and has its cause already.
        """
        if self.uuid in self._pool.plugins.asked_to_drain:
            return Cause.REST
        if not self.demand:
            return Cause.LESS_DEMAND
        return Cause.LIFETIME if before is AvailableState else None

    def _update_known(self, *, measured: bool) -> None:
        """Update what the split and the controller know of this drone.

        :param measured: whether TARDIS has just asked for the drone's ratios
        """
        known, pool = self.known, self._pool
        before = known.standing, known.supply, known.ratios, known.has_ratios
        presence = Presence.LISTED
        if self.is_queued:
            # If the job has gone back to idle, TARDIS keeps the figures of its last
            # run.
            self.set_supply(0)
            known.ratios, known.has_ratios = None, False
        elif pool.overlay.ours is not None:
            presence = pool.overlay.ours.presence(self.uuid)
        if measured:
            pool.last_measured = now()
            self._measurements += 1
            if self._measurements == _SETTLED_AFTER:
                known.settled = pool.changed = True
            known.has_ratios = presence >= Presence.LISTED and self._ratios_are_usable()
            if known.has_ratios:
                known.ratios = max(self.utilisation, 0), max(self.allocation, 0)
        known.standing = self._standing(presence)
        known.supply = 0 if known.standing is LOST else self.supply
        known.replaced |= known.standing is LOST
        if before != (known.standing, known.supply, known.ratios, known.has_ratios):
            pool.changed = True

    def _ratios_are_usable(self) -> bool:
        """Return whether the drone's ratios are measured values within the limits.

        For a drone without ratios, our adapter gives a utilisation of 1 and an
        allocation of 0. A measured utilisation is never above the allocation.
        """
        utilisation, allocation = self.utilisation, self.allocation
        if self._pool.overlay.expects_ratios and utilisation > allocation:
            return False
        return abs(utilisation) <= _LARGEST_RATIO and abs(allocation) <= _LARGEST_RATIO

    def _standing(self, presence: Presence) -> Standing:
        if presence is Presence.LOST:
            return LOST
        if not self.demand:
            return CANCELLED
        if type(self.state) not in _STAYING:
            return LEAVING
        if presence is Presence.BUSY:
            return WORKING
        if not self.supply:
            # A drone gets its supply and its first ratios one heartbeat after it joins.
            return WORKING if type(self.state) is AvailableState else WAITING
        if presence is Presence.MISSING:
            return UNKNOWN
        # We also judge by the ratios, because other adapters do not tell us of payloads
        # and a slot's ad can lack NumDynamicSlots.
        utilisation, allocation = self.known.ratios or (0, 0)
        in_use = min(utilisation, allocation) if self._pool.overlay.ours else allocation
        return WORKING if in_use else IDLE

"""What operators have ordered with the commands ``pause`` and ``drain``."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from .model.drone import Drone, Intent
from .model.outcome import Outcome
from .model.reasons import Cause, Reason


class OrderKind(Enum):
    #: A pause in which no job is submitted.
    SUBMITS = "submits"
    #: A pause in which no drone is ended because its ad or its job is missing.
    SHUTDOWNS = "shutdowns"
    DRAIN = "drain"


class Order(NamedTuple):
    """One pause or drain."""

    kind: OrderKind
    #: Empty for a pause of all sites, and for a drain of single drones.
    site: str
    #: Seconds since the epoch. The core does not read these: it is told which orders
    #: are in force.
    starts: float
    ends: float
    #: The operator who gave the order.
    by: str
    note: str = ""
    #: The uuids of the drones to drain.
    drones: tuple[str, ...] = ()
    #: The order's number in the journal. None until the order is stored.
    id: int | None = None

    def pauses(self, kind: OrderKind, site: str) -> bool:
        return self.kind is kind and self.site in ("", site)


class Orders:
    """The orders that are in force."""

    def __init__(self) -> None:
        self._pauses: Sequence[Order] = ()
        self._drain_by_uuid: dict[str, Order] = {}
        self._drained_sites: set[str] = set()

    def replace(self, in_force: Sequence[Order], out: Outcome) -> None:
        before = self._pauses
        self._pauses = [o for o in in_force if o.kind is not OrderKind.DRAIN]
        for pause in before:
            if pause not in self._pauses:
                _record(Reason.PAUSE_ENDED, pause, out)
        for pause in self._pauses:
            if pause not in before:
                _record(Reason.PAUSE_BEGAN, pause, out)
        drains = [order for order in in_force if order.kind is OrderKind.DRAIN]
        self._drain_by_uuid = {uuid: order for order in drains for uuid in order.drones}
        self._drained_sites = {order.site for order in drains}

    def paused(self, kind: OrderKind, site: str) -> bool:
        return self.pause(kind, site) is not None

    def pause(self, kind: OrderKind, site: str) -> Order | None:
        """Return a pause of this kind that is in force at the site, or None."""
        return next((pause for pause in self._pauses if pause.pauses(kind, site)), None)

    def empties(self, site: str) -> bool:
        """Return whether the whole site is drained, and its submits are paused too."""
        return site in self._drained_sites and self.paused(OrderKind.SUBMITS, site)

    def pass_on_drain(self, drone: Drone, out: Outcome) -> None:
        """Mark the drone for draining, if an operator has ordered that."""
        if (order := self._drain_by_uuid.get(drone.uuid)) and not drone.drain_ordered:
            drone.drain_ordered = True
            out.decide(Reason.DRAIN_ORDERED, drone, by=order.by)
            # The command drains the startd itself, and its ad can reach us first.
            if drone.end_cause is Cause.DRAINED_BY_OTHERS:
                drone.end_cause = None
            out.raise_intent(drone, Intent.DRAIN, Reason.DRAIN_ORDERED)


def _record(reason: Reason, pause: Order, out: Outcome) -> None:
    out.note(
        reason,
        pause.site,
        what=pause.kind.value,
        until=pause.ends,
        by=pause.by,
        note=pause.note,
    )

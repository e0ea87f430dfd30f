"""What an operator has ordered with the commands ``pause`` and ``drain``"""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from .model.drone import Drone, Intent
from .model.outcome import Outcome
from .model.reasons import Cause, Reason


class OrderKind(Enum):
    #: pauses
    SUBMITS = "submits"
    SHUTDOWNS = "shutdowns"
    DRAIN = "drain"


class Order(NamedTuple):
    kind: OrderKind
    #: empty for a pause of all sites, and for a drain of single drones
    site: str
    #: Seconds since the epoch. The core is told when an order is in force.
    starts: float
    ends: float
    #: who gave it
    by: str
    note: str = ""
    #: the uuids, for a drain
    drones: tuple[str, ...] = ()

    def pauses(self, kind: OrderKind, site: str) -> bool:
        return self.kind is kind and self.site in ("", site)


class Orders:
    """Those that are in force"""

    def __init__(self) -> None:
        self.pauses: Sequence[Order] = ()
        #: by drone uuid
        self.drains: dict[str, Order] = {}
        self._drained_sites: set[str] = set()

    def replace(self, in_force: Sequence[Order], out: Outcome) -> None:
        before = self.pauses
        self.pauses = [order for order in in_force if order.kind is not OrderKind.DRAIN]
        for reason, these, others in (
            (Reason.PAUSE_ENDED, before, self.pauses),
            (Reason.PAUSE_BEGAN, self.pauses, before),
        ):
            for pause in (pause for pause in these if pause not in others):
                out.note(
                    *(reason, pause.site),
                    what=pause.kind.value,
                    until=pause.ends,
                    by=pause.by,
                    note=pause.note,
                )
        drains = [order for order in in_force if order.kind is OrderKind.DRAIN]
        self.drains = {uuid: order for order in drains for uuid in order.drones}
        self._drained_sites = {order.site for order in drains}

    def paused(self, kind: OrderKind, site: str) -> bool:
        return bool(self.pauses) and any(p.pauses(kind, site) for p in self.pauses)

    def closed(self, site: str) -> bool:
        """Whether the site is to become empty, even of drones that wait for a submit"""
        return site in self._drained_sites and self.paused(OrderKind.SUBMITS, site)

    def pass_on_drain(self, drone: Drone, out: Outcome) -> None:
        """Mark the drone, if there is an order for it"""
        if not drone.drain_ordered and (order := self.drains.get(drone.uuid)):
            drone.drain_ordered = True
            out.decide(Reason.DRAIN_ORDERED, drone, by=order.by)
            if drone.end_cause is Cause.DRAINED_BY_OTHERS:  # the command was quicker
                drone.end_cause = None
            out.intend(drone, Intent.DRAIN, Reason.DRAIN_ORDERED)

"""COBalD's pools with the figures of ``core.usage``.

COBalD's own go through all drones for each figure, and that for each pool whenever the
demand is set.
"""

from abc import abstractmethod
from collections.abc import Iterable
from functools import partial

from cobald.composite.factory import FactoryPool
from cobald.composite.weighted import WeightedComposite
from cobald.decorator.logger import Logger
from cobald.interfaces import Pool, PoolDecorator

from ..core.usage import Split, Usage, combine
from ..host import UnknownTardis
from ..pacing import now
from .drone import PooledDrone, Shared

#: seconds beyond a heartbeat without an answer, after which a pool's ratios are stale
_LATE = 5


def require_known_pools() -> None:
    if lacking := [n for n in ("_grow", "_shrink") if not hasattr(FactoryPool, n)]:
        raise UnknownTardis(f"COBalD with FactoryPool.{lacking[0]}")


class _Tallied:
    parent: "_Tallied | None" = None

    @abstractmethod
    def usage(self, at: float) -> Usage: ...

    def revise_split(self) -> None:
        """Split the demand anew, if what restored drones have shown calls for it"""
        if self.parent is not None:
            self.parent.revise_split()

    @property
    def supply(self) -> float:
        return self.usage(now()).supply

    @property
    def utilisation(self) -> float:
        return self.usage(now()).utilisation

    @property
    def allocation(self) -> float:
        return self.usage(now()).allocation


class DronePool(_Tallied, FactoryPool):
    """The drones of one machine type at one site"""

    def __init__(self, shared: Shared, restored: Iterable[PooledDrone]):
        # Nothing slow may come first: COBalD can start a pool before it is made.
        super().__init__(*restored, factory=partial(PooledDrone, shared))
        self._shared = shared
        self._stale_after = shared.site.drone_heartbeat_interval + _LATE

    def usage(self, at: float) -> Usage:
        usage = self._shared.tally.usage
        # Under a frozen schedd or collector, the drones wait and report nothing.
        if usage.listed and at - self._shared.answered > self._stale_after:
            return usage.outdated()
        return usage

    def _grow(self, target: float) -> None:
        self.revise_split()
        super()._grow(self.demand if self._shared.plugins.can_record else 0)

    def _shrink(self, target: float) -> None:
        """Drones that cannot be ranked stay, and so do as many others as would if
        these were the first to go"""
        self.revise_split()
        any_listed = self.usage(now()).listed
        unranked = {
            drone
            for drone in self._hatchery
            if isinstance(drone, PooledDrone) and drone.is_available
            if not (any_listed and drone.can_be_ranked)
        }
        self._hatchery -= unranked
        super()._shrink(self.demand)
        self._hatchery |= unranked


class DemandLog(Logger):
    """Works out its line only if that is logged"""

    @property
    def demand(self) -> float:
        return self.target.demand

    @demand.setter
    def demand(self, value: float) -> None:
        if self._logger.isEnabledFor(self.level):
            Logger.demand.fset(self, value)  # type: ignore[attr-defined]
        else:
            self.target.demand = value


def _undecorated(pool: Pool) -> _Tallied:
    inner = pool.target if isinstance(pool, PoolDecorator) else pool
    assert isinstance(inner, _Tallied)
    return inner


class Composite(_Tallied, WeightedComposite):
    """Pools that share a demand"""

    _demand: float

    def __init__(self, *children: Pool):
        super().__init__(*children, weight="utilisation")
        self._parts = [_undecorated(child) for child in children]
        for part in self._parts:
            part.parent = self
        self._split = Split()
        self._last: tuple[list[Usage], Usage] = [], combine([])

    def usage(self, at: float) -> Usage:
        parts, (known, usage) = [part.usage(at) for part in self._parts], self._last
        if parts != known:
            self._last = parts, (usage := combine(parts))
        return usage

    @property
    def demand(self) -> float:
        return self._demand

    @demand.setter
    def demand(self, value: float) -> None:
        self._set_demand(value)

    def _set_demand(self, value: float) -> None:
        self._demand, at = value, now()
        shares = self._split(value, [part.usage(at) for part in self._parts])
        for child, share in zip(self.children, shares, strict=True):
            child.demand = share


class Site(Composite):
    """The machine types of a site. COBalD applies a quota only as a demand is set, so
    one that a restart has lowered would wait for the controller to move."""

    def __init__(self, children: Iterable[Pool], quota: float):
        self._quota = quota
        super().__init__(*children)

    def revise_split(self) -> None:
        super().revise_split()
        if self._demand > self._quota and not self.usage(now()).unseen:
            self._set_demand(self._quota)


class Root(Composite):
    """All sites. While no drone has ratios, we tell an allocation of 0, at which
    COBalD's controllers rest. Another may lower the demand at that, in vain."""

    _told_blindly = False
    #: cores of the restored drones that were unseen when the demand was last set
    _unseen = 0.0

    def _is_blind(self) -> bool:
        usage = self.usage(now())
        return bool(usage.supply) and not usage.current

    @property
    def allocation(self) -> float:
        self._told_blindly = self._is_blind()
        return super().allocation

    def _set_demand(self, value: float) -> None:
        if value >= self._demand or not (self._told_blindly and self._is_blind()):
            self._unseen = self.usage(now()).unseen
            super()._set_demand(value)

    def revise_split(self) -> None:
        if self._unseen and self.usage(now()).unseen < self._unseen:
            self._set_demand(self._demand)

"""Work out what COBalD's controllers read: supply, utilisation and allocation.

These are the same figures that TARDIS's factory gives, as long as all drones are
settled and have ratios, and every pool can grow.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from .split import LEAVING, Drone


class Figures(NamedTuple):
    """The figures of one pool, or of all pools together.

    The defaults are those of a pool without supply, which COBalD takes for fully used.
    """

    #: The cores of the drones that have joined the overlay.
    supply: float = 0
    #: A drone without ratios counts as fully used, so that it cannot lower the demand.
    utilisation: float = 1
    #: The mean of the drones' last known allocations. None if there is supply, but no
    #: drone has ever had ratios.
    allocation: float | None = 1
    #: The mean of the settled drones' last known utilisations, which gives the pool its
    #: weight. None if no settled drone has had ratios.
    last_utilisation: float | None = None
    #: How many drones give supply and are not leaving.
    staying: int = 0
    #: How many of the staying drones have ratios that are up to date.
    with_ratios: int = 0

    @property
    def lacks_ratios(self) -> bool:
        """Return whether there are staying drones, and none of them has ratios."""
        return bool(self.staying) and not self.with_ratios


def of_drones(drones: Iterable[Drone]) -> Figures:
    """Return the figures of one pool. Only drones that give supply count."""
    if not (supplying := [drone for drone in drones if drone.supply]):
        return Figures()
    last = [drone.ratios for drone in supplying if drone.ratios]
    settled = [d.ratios[0] for d in supplying if d.ratios and d.settled]
    current = [d.ratios[0] if d.ratios and d.has_ratios else 1 for d in supplying]
    staying = [drone.has_ratios for drone in supplying if drone.standing < LEAVING]
    return Figures(
        supply=sum(drone.supply for drone in supplying),
        utilisation=fmean(current),
        allocation=fmean([ratios[1] for ratios in last]) if last else None,
        last_utilisation=fmean(settled) if settled else None,
        staying=len(staying),
        with_ratios=sum(staying),
    )


def of_pools(
    pools: Sequence[Figures],
    weights: Sequence[float],
    can_grow: Sequence[bool],
    demand: float,
) -> Figures:
    """Combine the pools' figures. Each pool counts by its weight, as in TARDIS.

    A pool that cannot grow, because it is closed or at its quota, counts no more than
    its part of the demand. Otherwise its busy drones would make the controller ask for
    ever more drones, which would stand idle in other pools.
    """
    supply, total = sum(pool.supply for pool in pools), sum(weights)
    if not supply:
        return Figures()
    limited = [
        0 if grows else min(weight / total, pool.supply / max(demand, supply))
        for pool, weight, grows in zip(pools, weights, can_grow, strict=True)
    ]
    # The pools that can grow share the rest of the total weight of 1.
    growing = [weight * grows for weight, grows in zip(weights, can_grow, strict=True)]
    scale = (1 - sum(limited)) / (sum(growing) or 1)
    parts = [part + w * scale for part, w in zip(limited, growing, strict=True)]
    return Figures(
        supply=supply,
        utilisation=_mean([pool.utilisation for pool in pools], parts),
        allocation=_mean([pool.allocation for pool in pools], parts),
        staying=sum(pool.staying for pool in pools),
        with_ratios=sum(pool.with_ratios for pool in pools),
    )


def _mean(values: Sequence[float | None], weights: Sequence[float]) -> float:
    """Return the weighted mean of the values that are not None."""
    known = [(v, w) for v, w in zip(values, weights, strict=True) if v is not None]
    return sum(v * w for v, w in known) / (sum(w for _, w in known) or 1)

"""What COBalD's controllers are told of the drones, and how their demand is split.

While all drones have ratios and none is restored, the figures are those of TARDIS's own
pools. A drone without ratios keeps its last ones for the split, so that no demand
moves, and counts as fully used for the controller, so that none is taken away.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

#: Sums are integers in this unit, so that adding and taking away leaves no rest.
_ONE = 2**60


class Evidence(IntEnum):
    """What the batch system has just said of a drone"""

    NONE = 0
    #: it has an ad, but no usable ratio
    AD = 1
    RATIOS = 2


class Reading(NamedTuple):
    """One drone"""

    supply: float = 0
    evidence: Evidence = Evidence.NONE
    #: its last utilisation and allocation, if it has had any
    ratios: tuple[float, float] | None = None
    #: its cores, if it is older than this run of TARDIS and is to stay
    restored: float = 0
    #: whether it is a restored one whose first ratios are still awaited
    unseen: bool = False


class Usage(NamedTuple):
    """A pool of drones, or several"""

    supply: float
    #: for the split: the utilisation by each drone's last ratios
    weight: float
    utilisation: float
    #: by each drone's last ratios; none if there is supply, but never had any
    last_allocation: float | None
    #: drones with an ad, and those of them with ratios
    listed: int
    current: int
    #: cores of the restored drones; of the unseen ones; and of those that are
    #: not known to be idle
    restored: float
    unseen: float
    restored_in_use: float

    @property
    def allocation(self) -> float:
        """0 while no drone has ratios, at which no controller asks for more"""
        return 0.0 if self.supply and not self.current else self.last_allocation or 0.0

    def outdated(self) -> "Usage":
        """The same pool, once none of its drones has had an answer for too long"""
        return self._replace(utilisation=max(self.utilisation, 1), listed=0, current=0)


class _Sums(NamedTuple):
    supply: int = 0
    #: drones with supply, and those of them that have had ratios
    working: int = 0
    rated: int = 0
    weight: int = 0
    utilisation: int = 0
    allocation: int = 0
    listed: int = 0
    current: int = 0
    restored: int = 0
    unseen: int = 0
    restored_in_use: int = 0


def _terms(drone: Reading) -> _Sums:
    restored = int(drone.restored * _ONE)
    if not drone.supply:
        return _Sums(restored=restored, restored_in_use=restored)
    weight, allocation = (int(ratio * _ONE) for ratio in drone.ratios or (0, 0))
    current = drone.evidence is Evidence.RATIOS
    return _Sums(
        supply=int(drone.supply * _ONE),
        working=1,
        rated=drone.ratios is not None,
        weight=weight,
        utilisation=weight if current else max(weight, _ONE),
        allocation=allocation,
        listed=drone.evidence >= Evidence.AD,
        current=current,
        restored=restored,
        unseen=restored if drone.unseen else 0,
        restored_in_use=restored if drone.ratios != (0, 0) else 0,
    )


class Tally:
    """The usage of one pool, at a cost that does not grow with its drones.

    One thread may change it while others read ``usage``.
    """

    def __init__(self) -> None:
        self._sums = _Sums()
        self.usage = _usage(self._sums)

    def replace(self, old: Reading, new: Reading) -> None:
        """A drone begins and ends with an empty reading"""
        columns = zip(self._sums, _terms(old), _terms(new), strict=True)
        self._sums = _Sums._make(total - out + in_ for total, out, in_ in columns)
        self.usage = _usage(self._sums)


def _usage(sums: _Sums) -> Usage:
    """COBalD takes a pool without supply for fully used, so that it gets some"""
    working, rated = sums.working * _ONE, sums.rated * _ONE
    return Usage(
        sums.supply / _ONE,
        sums.weight / rated if rated else 1.0,
        sums.utilisation / working if working else 1.0,
        sums.allocation / rated if rated else None if working else 1.0,
        *(sums.listed, sums.current),
        *(cores / _ONE for cores in (sums.restored, sums.unseen, sums.restored_in_use)),
    )


def combine(pools: Sequence[Usage]) -> Usage:
    """Each pool counts by its weight"""
    if not pools:
        return _usage(_Sums())
    if len(pools) == 1 and pools[0].weight:
        return pools[0]
    supplies, weights, utilisations, _, *counts = zip(*pools, strict=True)
    rated = [pool for pool in pools if pool.last_allocation is not None]
    allocations = [pool.last_allocation or 0 for pool in rated]
    return Usage(
        sum(supplies),
        _mean(weights, weights),
        _mean(utilisations, weights if any(weights) else supplies),
        _mean(allocations, [pool.weight for pool in rated]) if rated else None,
        *map(sum, counts),
    )


def _mean(values: Sequence[float], weights: Sequence[float]) -> float:
    total = sum(weights)
    weighted = sum(v * weight for v, weight in zip(values, weights, strict=True))
    return weighted / total if total else 0.0


class Split:
    """Divides a demand among pools by their weights, but spares restored drones.

    A restart loses the demand: COBalD starts again from what there is. Where a quota
    has held one site back, the demand was much more than that, and its plain shares
    would now drain the other sites. So each pool has a claim for its restored drones,
    and only what is over or short goes toward the shares, until the two agree.
    A pool whose weight is still a guess gets no more than its claim.
    """

    def __init__(self) -> None:
        self._settled = False

    def __call__(self, demand: float, pools: Sequence[Usage]) -> list[float]:
        shares = _shares(demand, [pool.weight for pool in pools])
        if self._settled or len(pools) < 2:
            return shares
        return [
            min(part, pool.restored)
            if pool.unseen and pool.last_allocation is None
            else part
            for part, pool in zip(
                self._spare(demand, shares, pools), pools, strict=True
            )
        ]

    def _spare(
        self, demand: float, shares: list[float], pools: Sequence[Usage]
    ) -> list[float]:
        unseen = [pool.unseen for pool in pools]
        claims = [p.restored if any(unseen) else p.restored_in_use for p in pools]
        gaps = _minus(shares, claims)
        if min(gaps) >= 0 or (max(gaps) <= 0 and not any(unseen)):
            self._settled = not any(unseen)
            return shares
        # What is short is first taken where it drains nothing.
        booting = [max(c - p.supply, 0) for c, p in zip(claims, pools, strict=True)]
        for cores in (booting, unseen):
            short = min(max(sum(claims) - demand, 0), sum(cores))
            claims = _minus(claims, _shares(short, cores))
        short = sum(claims) - demand
        gaps = _minus(claims, shares) if short > 0 else _minus(shares, claims)
        return _minus(claims, _shares(short, [max(gap, 0) for gap in gaps]))


def _minus(these: Sequence[float], those: Sequence[float]) -> list[float]:
    return [this - that for this, that in zip(these, those, strict=True)]


def _shares(amount: float, weights: Sequence[float]) -> list[float]:
    if not (total := sum(weights)):
        return [amount / len(weights) for _ in weights]
    return [amount * weight / total if weight else 0.0 for weight in weights]

"""The rule by which the pools share a demand. ``docs/factory.md`` explains it.

The demand is handed out drone by drone, so each share is a whole number of drones.
"""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class Standing(IntEnum):
    """The class of a drone. A pool that has to shrink cancels the later ones first."""

    #: It has joined or was restored, has no ad, and its window is not over.
    UNKNOWN = 0
    #: It has a payload.
    WORKING = 1
    #: It has joined, and has no payload.
    IDLE = 2
    #: It is ordered, and has not joined yet.
    WAITING = 3
    #: It drains or stops although we have not cancelled it, as after its lifetime.
    LEAVING = 4
    #: We have cancelled it. It only counts against the quota.
    CANCELLED = 5
    #: It has been missing beyond its window. It only counts against the quota.
    LOST = 6


UNKNOWN, WORKING, IDLE, WAITING, LEAVING, CANCELLED, LOST = Standing


@dataclass(slots=True, eq=False)
class Drone:
    """What the split and the controller know of one drone"""

    standing: Standing = WAITING
    #: its cores once it has joined, as TARDIS counts them
    supply: float = 0
    #: its last utilisation and allocation; none before the first usable ones
    ratios: tuple[float, float] | None = None
    #: whether ``ratios`` is still up to date
    has_ratios: bool = False
    #: whether its work has gone to other drones, because it was lost or a trial
    replaced: bool = False


class Pool(NamedTuple):
    site: str
    #: of one drone
    cores: float
    #: the mean of its drones' last utilisations; none if no drone has had ratios
    utilisation: float | None
    #: the oldest first
    drones: Sequence[Drone] = ()
    #: whether it can get new drones
    is_open: bool = True
    #: whether its waiting drones are as likely to start as those of an open pool
    keeps_waiting: bool = True
    #: the drone that is to show whether a closed pool works again
    trial: Drone | None = None
    #: whether a closed pool needs a new such drone
    wants_trial: bool = False


@dataclass(slots=True)
class Share:
    """What one pool gets. It cancels the drones that it does not keep."""

    keep: list[Drone] = field(default_factory=list)
    order: int = 0
    #: the cores of these drones, and of those that still wait for room in the quota
    cores: float = 0


#: in place of 0, so that idle pools share what no other pool can take
_LEAST_WEIGHT = 1e-9


def weights(pools: Sequence[Pool]) -> list[float]:
    """TARDIS's weights, in its two levels: sites, then machine types.

    A closed machine type leaves its part to the others of its site.
    """
    own = [
        1.0 if pool.utilisation is None else max(pool.utilisation, _LEAST_WEIGHT)
        for pool in pools
    ]
    open_sites = {pool.site for pool in pools if pool.is_open}
    of_site = defaultdict(list)
    for pool, weight in zip(pools, own, strict=True):
        if pool.is_open or pool.site not in open_sites:
            of_site[pool.site].append(weight)
    # A site weighs sum(w * w) / sum(w), and a machine type has w / sum(w) of that.
    scale = {s: sum(w * w for w in ws) / sum(ws) ** 2 for s, ws in of_site.items()}
    return [weight * scale[pool.site] for pool, weight in zip(pools, own, strict=True)]


def split(
    demand: float, pools: Sequence[Pool], quotas: Mapping[str, float]
) -> list[Share]:
    """The share of each pool. ``quotas`` has the cores of each site."""
    plan = _Plan(demand, pools, quotas)
    best = min(max((pool.utilisation or 0 for pool in pools), default=0), 1)
    floor, others, last_resort = [], [], []
    for index, pool in enumerate(pools):
        badly_used = pool.utilisation is not None and pool.utilisation < best / 2
        of_floor, of_others, of_last_resort = _sort_out(pool, badly_used)
        floor += [(drone, index) for drone in of_floor]
        others.append(of_others)
        last_resort.append(of_last_resort)
    for drone, index in sorted(floor, key=lambda entry: _worth(entry[0])):
        plan.keep(index, drone)
    plan.add_trials()
    plan.hand_out(others)
    plan.hand_out(last_resort)
    plan.add_first_drones()
    return plan.shares


def _sort_out(pool: Pool, badly_used: bool) -> tuple[list[Drone], ...]:
    """The pool's floor, its drones that compete by weight, and those that stay only
    if no open pool takes their place. The last two have the most wanted drone last."""
    by_standing: list[list[Drone]] = [[] for _ in Standing]
    for drone in pool.drones:
        if drone is not pool.trial or drone.standing is UNKNOWN:
            by_standing[drone.standing].append(drone)
    floor, working, idle, waiting, leaving, *_ = by_standing
    if badly_used:
        idle = sorted(working, key=_worth) + idle
    else:
        floor += working
    if not pool.keeps_waiting:
        return floor, idle[::-1], waiting[::-1]
    return floor, (idle + waiting + (leaving if pool.is_open else []))[::-1], []


def _worth(drone: Drone) -> tuple[bool, float, bool]:
    """Sorts first the drones that we want most. An unknown drone that comes after a
    working one stays all the same, and so no working drone goes in its place."""
    utilisation = drone.ratios[0] if drone.ratios else 1
    return drone.replaced, -utilisation, drone.standing is UNKNOWN


class _Plan:
    """The shares so far, and how much of the demand and the quotas they leave"""

    def __init__(
        self, demand: float, pools: Sequence[Pool], quotas: Mapping[str, float]
    ):
        self.shares = [Share() for _ in pools]
        self._demand, self._pools, self._weights = demand, pools, weights(pools)
        self._handed_out = self._largest_drone = 0.0
        #: by site: the cores that no share has, and those that no present drone has
        self._unplanned, self._room = dict(quotas), dict(quotas)
        for pool in pools:
            self._room[pool.site] -= pool.cores * len(pool.drones)

    def _take(self, index: int, *, counts: bool) -> None:
        pool = self._pools[index]
        self.shares[index].cores += pool.cores
        self._unplanned[pool.site] -= pool.cores
        if counts:
            self._handed_out += pool.cores
            self._largest_drone = max(self._largest_drone, pool.cores)

    def keep(self, index: int, drone: Drone, *, counts: bool = True) -> bool:
        """Keep a drone if it fits. The demand is rounded up to a whole drone.

        :param counts: whether the drone counts against the demand
        """
        pool = self._pools[index]
        rounding = max(self._largest_drone - pool.cores, 0)
        wanted = not counts or self._handed_out < self._demand + rounding
        fits = wanted and pool.cores <= self._unplanned[pool.site]
        if kept := fits or drone.standing is UNKNOWN:
            self.shares[index].keep.append(drone)
            self._take(index, counts=counts)
        return kept

    def order(self, index: int, *, counts: bool = True) -> bool:
        """Plan a new drone if it fits. While drones that are on their way out hold its
        place in the quota, it is not ordered, and its demand goes to other pools."""
        pool = self._pools[index]
        wanted = not counts or self._handed_out < self._demand
        if fits := wanted and pool.cores <= self._unplanned[pool.site]:
            if has_room := pool.cores <= self._room[pool.site]:
                self._room[pool.site] -= pool.cores
                self.shares[index].order += 1
            self._take(index, counts=counts and has_room)
        return fits

    def hand_out(self, candidates: Sequence[list[Drone]]) -> None:
        """Give each next drone to the pool that has the least for its weight.

        An open pool that has run out of ``candidates`` gets new drones.
        """

        def rank(index: int) -> tuple[float, int]:
            # A present drone has a lead, so that no small change of weights moves it.
            part = self._pools[index].cores * (0.25 if candidates[index] else 0.75)
            return (self.shares[index].cores + part) / self._weights[index], index

        line = sorted(map(rank, range(len(self._pools))))
        while line:
            _, index = heapq.heappop(line)
            if candidates[index]:
                given = self.keep(index, candidates[index].pop())
            else:
                given = self._pools[index].is_open and self.order(index)
            if given:
                heapq.heappush(line, rank(index))

    def add_trials(self) -> None:
        """A trial comes on top of the demand, and takes no other drone's place"""
        for index, pool in enumerate(self._pools):
            if pool.trial is not None:
                if self._demand > 0 and pool.trial.standing is not UNKNOWN:
                    self.keep(index, pool.trial, counts=False)
            elif pool.wants_trial and pool.cores <= self._room[pool.site]:
                staying = sum(drone.standing < LEAVING for drone in pool.drones)
                if self._demand > staying * pool.cores:
                    self.order(index, counts=False)

    def add_first_drones(self) -> None:
        """While drones wait, give one to each open pool that has none.

        Otherwise a site whose jobs never start could hold all of a small demand.
        """
        kept = (drone for share in self.shares for drone in share.keep)
        ordered = any(share.order for share in self.shares)
        if ordered or any(drone.standing is WAITING for drone in kept):
            for index, pool in enumerate(self._pools):
                if pool.is_open and not self.shares[index].cores:
                    staying = [d for d in pool.drones if d.standing < LEAVING]
                    if not staying:
                        self.order(index, counts=False)
                    elif staying[0].standing is WAITING:
                        self.keep(index, staying[0], counts=False)

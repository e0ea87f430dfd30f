"""This is the rule by which the pools share a demand; see ``docs/factory.md``.

The demand is handed out drone by drone, so each share is a whole number of drones.
"""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class Standing(IntEnum):
    """Each drone is in one of these classes. A pool that has to shrink cancels the
    drones of the later classes first."""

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
    """This is what the split and the controller know of one drone."""

    standing: Standing = WAITING
    #: its cores once it has joined, as TARDIS counts them
    supply: float = 0
    #: its last utilisation and allocation; none before the first usable ones
    ratios: tuple[float, float] | None = None
    #: whether ``ratios`` is still up to date
    has_ratios: bool = False
    #: whether it has had the time to find payloads, so that it counts for the weight
    settled: bool = True
    #: whether its work has gone to other drones, because it was lost or a trial
    replaced: bool = False


class Pool(NamedTuple):
    site: str
    #: of one drone
    cores: float
    #: the mean of its settled drones' last utilisations; none if there are none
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
    """A share is what one pool gets. The pool cancels the drones not in ``keep``."""

    keep: list[Drone] = field(default_factory=list)
    order: int = 0
    #: the cores of these drones, and of those that still wait for room in the quota
    cores: float = 0


#: in place of 0, so that idle pools share what no other pool can take
_LEAST_WEIGHT = 1e-9


def weights(pools: Sequence[Pool]) -> list[float]:
    """Weigh the pools as TARDIS does: first the sites, then their machine types.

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
    """Return the share of each pool. ``quotas`` has the cores of each site."""
    plan = _Plan(demand, pools, quotas)
    best = min(max((pool.utilisation or 0 for pool in pools), default=0), 1)
    groups = [_sort_out(pool, best) for pool in pools]
    plan.keep_floors([each.floor for each in groups])
    if demand > 0 and _may_be_stuck(pools, plan.shares):
        for index in sorted(range(len(pools)), key=lambda index: -pools[index].cores):
            if pools[index].is_open and not plan.shares[index].cores:
                candidates = groups[index].floor or groups[index].others
                plan.give(index, candidates, in_any_case=True)
    plan.add_trials()
    plan.hand_out([each.others for each in groups])
    plan.hand_out([each.last_resort for each in groups])
    return plan.shares


def _may_be_stuck(pools: Sequence[Pool], floors: Sequence[Share]) -> bool:
    """Return whether all of a small demand could go to jobs that never start, or to the
    dead drones of an unreachable site. Each open pool then gets one drone in any
    case."""
    if not any(drone.supply for pool in pools for drone in pool.drones):
        return True
    return any(floor.keep for floor in floors) and all(
        drone.standing is UNKNOWN and not pool.is_open
        for pool, floor in zip(pools, floors, strict=True)
        for drone in floor.keep
    )


class _Groups(NamedTuple):
    """These lists sort one pool's drones by their claim to stay. In each list, the
    drone that we want most is the last."""

    floor: list[Drone]
    #: those that compete with all other pools, by weight
    others: list[Drone]
    #: those that stay only if no open pool takes their place
    last_resort: list[Drone]


def _sort_out(pool: Pool, best_utilisation: float) -> _Groups:
    by_standing: list[list[Drone]] = [[] for _ in Standing]
    for drone in reversed(pool.drones):
        if drone is not pool.trial or drone.standing is UNKNOWN:
            by_standing[drone.standing].append(drone)
    unknown, working, idle, waiting, leaving, *_ = by_standing
    if pool.utilisation is not None and pool.utilisation < best_utilisation / 2:
        # One working drone stays: an empty pool would get the weight 1 and be refilled.
        working.sort(key=_worth, reverse=True)
        working, idle = working[-1:], idle + working[:-1]
    if not pool.keeps_waiting:
        return _Groups(working + unknown, idle, waiting)
    leaving = leaving if pool.is_open else []
    return _Groups(working + unknown, leaving + waiting + idle, [])


def _worth(drone: Drone) -> tuple[bool, float, bool]:
    """Return a key that sorts first the drones that we want most. If the last drones
    are of class UNKNOWN, they still stay, and no working drone is drained instead."""
    is_unknown = drone.standing is UNKNOWN
    utilisation = drone.ratios[0] if drone.ratios else 0 if is_unknown else 1
    return drone.replaced, -utilisation, is_unknown


class _Plan:
    """A plan holds the shares so far, and what they leave of the demand and quotas."""

    def __init__(
        self, demand: float, pools: Sequence[Pool], quotas: Mapping[str, float]
    ):
        self.shares = [Share() for _ in pools]
        self._demand, self._pools, self._weights = demand, pools, weights(pools)
        self._handed_out = self._largest_drone = 0.0
        #: by site: the quota less the shares so far
        self._unplanned = dict(quotas)
        #: by site: the quota less all drones that exist or have been ordered
        self._room = dict(quotas)
        for pool in pools:
            self._room[pool.site] -= pool.cores * len(pool.drones)

    def _fits(self, index: int) -> bool:
        pool = self._pools[index]
        return pool.cores <= self._unplanned[pool.site]

    def _take(self, index: int, drones: int = 1, *, counts: bool) -> None:
        """Add drones to a pool's share, and take their cores from the site's quota.

        :param counts: whether the drones count against the demand
        """
        pool = self._pools[index]
        self.shares[index].cores += drones * pool.cores
        self._unplanned[pool.site] -= drones * pool.cores
        if counts and drones:
            self._handed_out += drones * pool.cores
            self._largest_drone = max(self._largest_drone, pool.cores)

    def _order(self, index: int) -> bool:
        """Order a drone, unless drones on their way out still fill the quota"""
        pool = self._pools[index]
        if has_room := pool.cores <= self._room[pool.site]:
            self._room[pool.site] -= pool.cores
            self.shares[index].order += 1
        return has_room

    def keep(self, index: int, drone: Drone, *, in_any_case: bool = False) -> bool:
        """Keep a drone if the quota and the demand allow it. The shares may pass the
        demand by less than their largest drone."""
        rounding = max(self._largest_drone - self._pools[index].cores, 0)
        wanted = in_any_case or self._handed_out < self._demand + rounding
        if kept := (wanted and self._fits(index)) or drone.standing is UNKNOWN:
            self.shares[index].keep.append(drone)
            self._take(index, counts=True)
        return kept

    def keep_floors(self, floors: Sequence[Sequence[Drone]]) -> None:
        """Keep each pool's floor, which is its working and unknown drones. If the
        demand or a quota is too small for them, drop the least used first."""
        needed = dict.fromkeys(self._unplanned, 0.0)
        for pool, floor in zip(self._pools, floors, strict=True):
            needed[pool.site] += pool.cores * len(floor)
        all_fit = all(needed[site] <= cores for site, cores in self._unplanned.items())
        if all_fit and sum(needed.values()) <= self._demand:
            for index, floor in enumerate(floors):  # This spares us the sort.
                self.shares[index].keep += floor
                self._take(index, len(floor), counts=True)
            return
        entries = [
            (d, index) for index, floor in enumerate(floors) for d in floor[::-1]
        ]
        for drone, index in sorted(entries, key=lambda entry: _worth(entry[0])):
            self.keep(index, drone)

    def give(
        self, index: int, candidates: list[Drone], *, in_any_case: bool = False
    ) -> bool:
        """Give a pool the last of its ``candidates``, or else a new drone.

        A new drone that has to wait for room keeps its place in the quota, and leaves
        its part of the demand to the other pools meanwhile.

        :param in_any_case: even if the demand is met
        """
        if candidates:
            return self.keep(index, candidates.pop(), in_any_case=in_any_case)
        wanted = in_any_case or self._handed_out < self._demand
        if given := wanted and self._pools[index].is_open and self._fits(index):
            self._take(index, counts=self._order(index))
        return given

    def hand_out(self, candidates: Sequence[list[Drone]]) -> None:
        """Give each next drone to the pool with the fewest cores for its weight"""
        largest = max((pool.cores for pool in self._pools), default=0)

        def rank(index: int) -> tuple[float, float, int]:
            # We prefer existing drones, so that a small change of weights moves none.
            # In a tie the larger drone wins, or small ones could always fill the quota.
            handicap = largest * (0.25 if candidates[index] else 0.75)
            cores = self.shares[index].cores + handicap
            return cores / self._weights[index], -self._pools[index].cores, index

        line = sorted(map(rank, range(len(self._pools))))
        while line:
            *_, index = heapq.heappop(line)
            if self.give(index, candidates[index]):
                heapq.heappush(line, rank(index))

    def add_trials(self) -> None:
        """Keep or order each closed pool's trial drone. A trial comes on top of the
        demand, and only where the quota has room."""
        for index, pool in enumerate(self._pools):
            if not (self._demand > 0 and self._fits(index)):
                continue
            if pool.trial is not None and pool.trial.standing is not UNKNOWN:
                self.shares[index].keep.append(pool.trial)
                self._take(index, counts=False)
            elif pool.trial is None and pool.wants_trial:
                staying = sum(drone.standing < LEAVING for drone in pool.drones)
                if self._demand > staying * pool.cores and self._order(index):
                    self._take(index, counts=False)

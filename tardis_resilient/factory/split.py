"""The rule by which the pools share COBalD's demand; see ``docs/factory.md``.

The demand, in cores, is handed out drone by drone. So each share is a whole number of
drones. ``split`` works in this order, and always within the quota of each site:

1. Each pool keeps its *floor*, which is its working and unknown drones.
2. If no drone is known to run, each open pool gets one drone.
3. A closed pool gets its trial drone, on top of the demand.
4. The rest of the demand goes to the pools by their weights. A pool keeps an existing
   drone before it gets a new drone.
5. A closed pool keeps its waiting drones for any demand that is still left.

This module has no I/O and no clock, and changes no drone.
"""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class Standing(IntEnum):
    """What a drone is doing, which decides whether the drone may be cancelled.

    A pool that has to shrink first cancels the drones that are later in this list.
    """

    #: The drone has joined or was restored, and has no ad. Its grace period is not
    #: over.
    UNKNOWN = 0
    #: The drone has a payload.
    WORKING = 1
    #: The drone has joined the overlay, and has no payload.
    IDLE = 2
    #: The drone has not joined the overlay yet.
    WAITING = 3
    #: The drone drains or stops although we have not cancelled it, for example at the
    #: end of its lifetime.
    LEAVING = 4
    #: We have cancelled the drone. It counts only against the quota.
    CANCELLED = 5
    #: The drone has had no ad for its whole grace period. It counts only against the
    #: quota.
    LOST = 6


UNKNOWN, WORKING, IDLE, WAITING, LEAVING, CANCELLED, LOST = Standing


@dataclass(slots=True, eq=False)
class Drone:
    """What the split and the controller know of one drone."""

    standing: Standing = WAITING
    #: The drone's cores once it has joined the overlay, and 0 before.
    supply: float = 0
    #: The drone's last usable utilisation and allocation. None if it has had none.
    ratios: tuple[float, float] | None = None
    #: Whether ``ratios`` is up to date.
    has_ratios: bool = False
    #: Whether the drone has had time to find payloads, and counts for its pool's
    #: weight.
    settled: bool = True
    #: Whether other drones have taken this drone's part of the demand, because it was
    #: lost or is a trial. If there are too many working drones, this one goes first.
    replaced: bool = False


class Pool(NamedTuple):
    """What the split knows of one machine type at one site."""

    site: str
    #: The cores of one drone.
    cores: float
    #: The mean of the settled drones' last utilisations. None if there is no such
    #: value.
    utilisation: float | None
    #: All drones that are not Down. Of two equal drones, the earlier one is kept.
    drones: Sequence[Drone] = ()
    #: Whether the pool can get new drones.
    is_open: bool = True
    #: Whether the pool's waiting drones are as likely to start as those of an open
    #: pool.
    keeps_waiting: bool = True
    #: The drone that shows whether a closed pool works again. None if there is none.
    trial: Drone | None = None
    #: Whether it is time for a new trial drone.
    wants_trial: bool = False


@dataclass(slots=True)
class Share:
    """What one pool gets of the demand."""

    #: The drones that stay. The pool cancels its other drones.
    keep: list[Drone] = field(default_factory=list)
    #: How many drones the pool has to make.
    new_drones: int = 0
    #: The cores of the kept drones, the new drones, and any drones that cannot be made
    #: until the site's quota has room.
    cores: float = 0


#: The weight of a pool whose utilisation is 0. With a weight above 0, idle pools still
#: share the demand that no other pool can take.
_LEAST_WEIGHT = 1e-9


def weights(pools: Sequence[Pool]) -> list[float]:
    """Return the weight of each pool, which grows with the pool's utilisation.

    As in TARDIS, the sites are weighed first, and then the machine types of each site.
    A closed pool leaves its part to the open pools of its site.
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
    """Return the share of each pool. ``quotas`` has the most cores for each site."""
    plan = _Plan(demand, pools, quotas)
    best = min(max((pool.utilisation or 0 for pool in pools), default=0), 1)
    groups = [_group_drones(pool, best) for pool in pools]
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
    """Return whether no drone is known to run.

    That is so if no drone has joined, or if the floors have only unknown drones of
    closed pools. All of a small demand could then go to jobs that never start, or to
    the dead drones of a site that we cannot reach.
    """
    if not any(drone.supply for pool in pools for drone in pool.drones):
        return True
    return any(floor.keep for floor in floors) and all(
        drone.standing is UNKNOWN and not pool.is_open
        for pool, floor in zip(pools, floors, strict=True)
        for drone in floor.keep
    )


class _Groups(NamedTuple):
    """One pool's drones, grouped by the rule of ``split`` that can keep them.

    In each list, the drone that we want most is the last.
    """

    #: The drones that stay before any demand is shared by weight.
    floor: list[Drone]
    #: The drones that compete with all other pools, by weight.
    others: list[Drone]
    #: The drones that stay only if no open pool takes their place.
    last_resort: list[Drone]


def _group_drones(pool: Pool, best_utilisation: float) -> _Groups:
    """Group the drones that the pool could keep.

    A pool with less than half of ``best_utilisation`` has only one working drone in its
    floor, so that the demand can move to pools that are better used.
    """
    by_standing: list[list[Drone]] = [[] for _ in Standing]
    for drone in reversed(pool.drones):
        if drone is not pool.trial or drone.standing is UNKNOWN:
            by_standing[drone.standing].append(drone)
    unknown, working, idle, waiting, leaving, *_ = by_standing
    if pool.utilisation is not None and pool.utilisation < best_utilisation / 2:
        # One drone stays, because an empty pool has the weight 1 and would be refilled.
        working.sort(key=_keep_order, reverse=True)
        working, idle = working[-1:], idle + working[:-1]
    if not pool.keeps_waiting:
        return _Groups(working + unknown, idle, waiting)
    leaving = leaving if pool.is_open else []
    return _Groups(working + unknown, leaving + waiting + idle, [])


def _keep_order(drone: Drone) -> tuple[bool, float, bool]:
    """Return a key that sorts the drones that we want most to the front.

    An unknown drone that has never had ratios counts as unused. We never cancel an
    unknown drone, even if the demand has no room for it. Nor do we cancel a working
    drone in its place.
    """
    is_unknown = drone.standing is UNKNOWN
    utilisation = drone.ratios[0] if drone.ratios else 0 if is_unknown else 1
    return drone.replaced, -utilisation, is_unknown


class _Plan:
    """The shares so far, and what the shares leave of the demand and of the quotas.

    The methods name a pool by its index in ``pools``.
    """

    def __init__(
        self, demand: float, pools: Sequence[Pool], quotas: Mapping[str, float]
    ):
        self.shares = [Share() for _ in pools]
        self._demand = demand
        self._pools = pools
        self._weights = weights(pools)
        #: The cores of the demand that the shares have used up.
        self._handed_out = 0.0
        #: The cores of the largest drone that counts against the demand.
        self._largest_drone = 0.0
        #: For each site, the quota less the shares so far.
        self._unplanned = dict(quotas)
        #: For each site, the quota less all drones that exist or will be made.
        self._room = dict(quotas)
        for pool in pools:
            self._room[pool.site] -= pool.cores * len(pool.drones)

    def _fits(self, index: int) -> bool:
        """Return whether the site's quota allows one more drone in the pool's share."""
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

    def _add_new_drone(self, index: int) -> bool:
        """Add a new drone unless existing drones, such as cancelled drones, still fill
        the site's quota. Return whether the drone was added."""
        pool = self._pools[index]
        if has_room := pool.cores <= self._room[pool.site]:
            self._room[pool.site] -= pool.cores
            self.shares[index].new_drones += 1
        return has_room

    def keep(self, index: int, drone: Drone, *, in_any_case: bool = False) -> bool:
        """Keep a drone if the quota and the demand allow it, and return whether we did.

        An unknown drone is always kept. The shares may exceed the demand by less than
        their largest drone.

        :param in_any_case: keep the drone even if the demand is met
        """
        rounding = max(self._largest_drone - self._pools[index].cores, 0)
        wanted = in_any_case or self._handed_out < self._demand + rounding
        if kept := (wanted and self._fits(index)) or drone.standing is UNKNOWN:
            self.shares[index].keep.append(drone)
            self._take(index, counts=True)
        return kept

    def keep_floors(self, floors: Sequence[Sequence[Drone]]) -> None:
        """Keep the floor of each pool. If the demand or a quota is too small for all
        floors, leave out the least used drones."""
        needed = dict.fromkeys(self._unplanned, 0.0)
        for pool, floor in zip(self._pools, floors, strict=True):
            needed[pool.site] += pool.cores * len(floor)
        all_fit = all(needed[site] <= cores for site, cores in self._unplanned.items())
        if all_fit and sum(needed.values()) <= self._demand:
            # Everything fits, so we need no sort.
            for index, floor in enumerate(floors):
                self.shares[index].keep += floor
                self._take(index, len(floor), counts=True)
            return
        entries = [
            (d, index) for index, floor in enumerate(floors) for d in floor[::-1]
        ]
        for drone, index in sorted(entries, key=lambda entry: _keep_order(entry[0])):
            self.keep(index, drone)

    def give(
        self, index: int, candidates: list[Drone], *, in_any_case: bool = False
    ) -> bool:
        """Give a pool the last of its ``candidates``, or else a new drone. Return
        whether the pool's share has grown.

        A new drone that has to wait for room keeps its place in the quota. Meanwhile,
        its part of the demand goes to the other pools.

        :param in_any_case: give a drone even if the demand is met
        """
        if candidates:
            return self.keep(index, candidates.pop(), in_any_case=in_any_case)
        wanted = in_any_case or self._handed_out < self._demand
        if given := wanted and self._pools[index].is_open and self._fits(index):
            self._take(index, counts=self._add_new_drone(index))
        return given

    def hand_out(self, candidates: Sequence[list[Drone]]) -> None:
        """Give drone after drone to the pool that has the fewest cores for its weight,
        until no pool can take another drone."""
        largest = max((pool.cores for pool in self._pools), default=0)

        def rank(index: int) -> tuple[float, float, int]:
            # We prefer existing drones, so that a small change of weights moves none.
            # In a tie the larger drone wins. Otherwise small drones could always fill
            # the quota.
            handicap = largest * (0.25 if candidates[index] else 0.75)
            cores = self.shares[index].cores + handicap
            return cores / self._weights[index], -self._pools[index].cores, index

        line = sorted(map(rank, range(len(self._pools))))
        while line:
            *_, index = heapq.heappop(line)
            if self.give(index, candidates[index]):
                heapq.heappush(line, rank(index))

    def add_trials(self) -> None:
        """Keep or make the trial drone of each closed pool.

        A trial does not count against the demand, but needs room in the quota. A pool
        whose own drones already meet the demand gets no new trial.
        """
        for index, pool in enumerate(self._pools):
            if not (self._demand > 0 and self._fits(index)):
                continue
            if pool.trial is not None and pool.trial.standing is not UNKNOWN:
                self.shares[index].keep.append(pool.trial)
                self._take(index, counts=False)
            elif pool.trial is None and pool.wants_trial:
                staying = sum(drone.standing < LEAVING for drone in pool.drones)
                if self._demand > staying * pool.cores and self._add_new_drone(index):
                    self._take(index, counts=False)

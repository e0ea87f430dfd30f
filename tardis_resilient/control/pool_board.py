"""Gather what the daemon knows of each pool, for the journal and for the metrics.

The drones come from ``core/census.py``. Our site adapter says why it cannot submit. Our
pool factory, if the daemon uses it, adds the demand and its own limits.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..clock import now, wall_time
from ..closure import Closed, Closure
from ..core import census
from ..core.census import Count, PoolName
from ..core.fleet import Fleet
from ..core.orders import Order, OrderKind
from ..journal.pools import Pool
from ..wording import excerpt, iso

#: After a decision, we count the drones again if the count is this many seconds old.
_RECOUNT_AFTER = 5
#: For each reason, the kind of limit that it is, and a sentence on what ends the limit.
LIMITS = {
    Closed.PAUSE: ("pause", "The command 'resume' ends the pause sooner."),
    Closed.OUTAGE: ("outage", "That lasts until the schedd answers."),
    Closed.JDL: ("jdl", "That lasts until the file is mended."),
    Closed.BACKOFF: ("backoff", "The backoff ends when a trial drone works."),
    Closed.JOB_LIMIT: ("quota", "That lasts until the schedd takes a job again."),
    Closed.SUBMIT: ("outage", "That lasts until a submit succeeds."),
    Closed.START: ("start", "That lasts until one of its jobs starts."),
    Closed.REGISTRY: ("outage", "That lasts until the registry can be written."),
    Closed.QUOTA: ("quota", "That lasts until a drone ends, or the quota is raised."),
}


class FromFactory(NamedTuple):
    """What our pool factory knows of one pool. ``Pool`` explains the figures."""

    demand: float
    total_demand: float
    supply: float
    quota: float
    #: What keeps the pool from growing, beyond what our site adapter knows, or None.
    limit: Closure | None
    #: Counts the drones by state, for a pool where an adapter is not ours.
    count_states: Callable[[], Mapping[str, int]]


class PoolBoard:
    """Describes each pool that has our site adapter or our pool factory."""

    def __init__(self, fleet: Fleet):
        self._fleet = fleet
        #: For each pool with our site adapter, a function for why it cannot submit.
        self.closures: dict[PoolName, Callable[[], Closure | None]] = {}
        #: For each pool of our pool factory, a function for the factory's figures.
        self.factory: Mapping[PoolName, Callable[[], FromFactory]] = {}
        #: The shortest refresh of any schedd or collector, but at most a minute.
        self.interval: float = 60
        self._counts: dict[PoolName, Count] = {}
        self._counted_at = -math.inf
        #: Whether the core has made a decision since the last count.
        self.is_outdated = False
        #: The reason of each limit, and the date since which the pool has had it.
        self._limited: dict[PoolName, tuple[Closed, float]] = {}

    def count(self) -> dict[PoolName, Count]:
        """Count the drones again, and return the counts."""
        self._counted_at, self._counts = now(), census.take(self._fleet, now())
        self.is_outdated = False
        for name, ask in self.factory.items():
            if not (name in self.closures and self._fleet.has_overlay):
                self._counts[name].drones = dict(ask().count_states())
        return self._counts

    def figures(self, name: PoolName) -> Pool:
        """Describe one pool by a recent count of its drones, but without its limit."""
        # The journal has us count in each interval. Without a journal, a scrape does.
        oldest = _RECOUNT_AFTER if self.is_outdated else math.inf
        if now() - self._counted_at >= min(oldest, 2 * self.interval):
            self.count()
        count, pool = self._counts[name], Pool(*name)
        if name in self.factory:
            told = self.factory[name]()
            pool.demand, pool.total_demand = told.demand, told.total_demand
            pool.supply, quota = told.supply, told.quota
        else:
            pool.supply = count.supplied
            quota = self._fleet.sites[pool.site].settings.quota
        pool.quota = quota if quota < math.inf else None
        pool.drones = {s: n for s in census.STATES if (n := count.drones.get(s))}
        if (job := count.longest_waiting) is not None:
            pool.longest_waiting = job.drone.uuid
            pool.longest_wait_seconds = max(round(self._counted_at - job.entered), 0)
        if (job := count.longest_starting) is not None:
            pool.longest_joining = job.drone.uuid
            pool.longest_join_seconds = max(round(self._counted_at - job.entered), 0)
        return pool

    def describe(self, name: PoolName, end_of: Callable[[Order], float]) -> Pool:
        """Describe one pool with its present limit.

        :param end_of: gives the date at which a pause ends
        """
        pool, offset = self.figures(name), wall_time() - now()
        reason_before, since = self._limited.pop(name, (None, 0))
        if (closure := self._closure(name)) is None:
            return pool
        reason, trial_at, evidence, began = closure
        if reason is not reason_before:
            since = (now() if began is None else began) + offset
        self._limited[name] = reason, since
        pause = self._fleet.orders.pause(OrderKind.SUBMITS, pool.site)
        if reason is Closed.PAUSE and pause is not None:
            evidence = ": ".join(filter(None, (f"by {pause.by}", pause.note)))
            since, pool.limited_until = min(pause.starts, since), iso(end_of(pause))
        elif trial_at is not None and trial_at > now():
            pool.limited_until = iso(trial_at + offset)
        pool.limited_by, pool.limit_ends = LIMITS[reason]
        pool.limit_detail, pool.limited_since = reason.name.lower(), iso(since)
        pool.limit_text = reason.value + (f" ({excerpt(evidence)})" if evidence else "")
        return pool

    def _closure(self, name: PoolName) -> Closure | None:
        """Return the first thing that keeps the pool from getting another drone."""
        if name in self.closures and (closure := self.closures[name]()):
            return closure
        if name in self.factory:
            return self.factory[name]().limit
        # TARDIS's factory adds drones until they reach the quota, or pass it.
        site = self._fleet.sites[name[0]].settings
        cores = sum(
            sum(self._counts[site.name, each].drones.values()) * kind.meta_data["Cores"]
            for each, kind in site.machine_types.items()
        )
        return Closure(Closed.QUOTA) if cores >= site.quota else None

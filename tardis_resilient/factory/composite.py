"""All pools together, as the one pool that COBalD's controller sees."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from cobald.composite.weighted import WeightedComposite
from cobald.daemon import service
from cobald.decorator.logger import Logger

from ..clock import now
from ..control.pool_board import FromFactory
from ..core.census import PoolName
from ..pacing import RateLimit, as_failure
from . import figures, split
from .pool import DronePool

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: The most seconds by which the figures for the controller lag behind the drones.
_SURVEY_INTERVAL = 5
#: The least seconds between two warnings that the controller rests.
_LOG_INTERVAL = 600


@service(flavour=asyncio)
class Composite(WeightedComposite):
    """Splits the demand among the pools at each step, even if the demand is unchanged.

    While there are drones and no drone has ratios, nobody knows how well the drones are
    used. The controller then has to *rest*, which means that it keeps its demand. So we
    report an allocation of 0 and a utilisation of 1, at which COBalD's linear and
    relative controllers change nothing. If another controller lowers the demand after
    it has read this allocation, we ignore the new demand.

    :param quotas: the most cores that each site may have
    """

    def __init__(self, pools: Sequence[DronePool], quotas: Mapping[str, float]):
        # As in TARDIS's factory, a COBalD ``Logger`` logs the demand of each pool.
        names = (f"{p.site_name}_{p.site.machine_type}".lower() for p in pools)
        logged = (Logger(pool, name) for pool, name in zip(pools, names, strict=True))
        super().__init__(*logged, weight="utilisation")
        self._pools = pools
        self._quotas = quotas
        self._total_demand: float = sum(pool.demand for pool in pools)
        #: Whether the controller's last allocation was the 0 that stands for no ratios.
        self._controller_rests = False
        self._rest_is_logged = False
        self._log_limit = RateLimit(_LOG_INTERVAL)
        self._survey()

    @property
    def supply(self) -> float:
        return self._figures.supply

    @property
    def utilisation(self) -> float:
        return self._figures.utilisation

    @property
    def allocation(self) -> float:
        current = self._figures
        self._controller_rests = current.lacks_ratios
        return 0 if current.lacks_ratios else current.allocation or 0

    @property
    def demand(self) -> float:
        return self._total_demand

    @demand.setter
    def demand(self, value: float) -> None:
        rests = self._controller_rests and self._figures.lacks_ratios
        # No comparison with NaN is true, so a demand of NaN is always ignored.
        if value >= (self._total_demand if rests else -float("inf")):
            self._total_demand = value

    def for_status(self) -> dict[PoolName, Callable[[], FromFactory]]:
        """Return for each machine type at each site what gives its present figures."""
        by_name = defaultdict(list)  # A machine type can be listed twice.
        for pool in self._pools:
            by_name[pool.site_name, pool.site.machine_type].append(pool)
        return {name: partial(self._tell, pools) for name, pools in by_name.items()}

    def _tell(self, pools: Sequence[DronePool]) -> FromFactory:
        return FromFactory(
            demand=sum(pool.demand for pool in pools),
            total_demand=self._total_demand,
            supply=sum(pool.supply for pool in pools),
            quota=self._quotas[pools[0].site_name],
            limit=pools[0].limit(),
            count_states=lambda: Counter(d.status for p in pools for d in p.children),
        )

    async def run(self) -> None:
        """Survey the pools every few seconds, and take a step once in each interval."""
        interval = min((pool.interval for pool in self._pools), default=30)
        surveys = max(round(interval / _SURVEY_INTERVAL), 1)
        while True:
            try:
                for _ in range(surveys):
                    await asyncio.sleep(interval / surveys)
                    self._survey()
                self._step()
            except Exception as error:  # COBalD would end the daemon.
                as_failure(error)

    def _survey(self) -> None:
        """Update the figures that the controller reads."""
        room = dict(self._quotas)
        for pool in self._pools:
            pool.survey()
            room[pool.site_name] -= pool.cores * len(pool.drones)
        for pool in self._pools:
            pool.fits_quota = pool.cores <= room[pool.site_name]
        outlines = [pool.outline() for pool in self._pools]
        self._figures = figures.of_pools(
            [pool.figures for pool in self._pools],
            weights=split.weights(outlines),
            can_grow=[pool.is_open and pool.fits_quota for pool in self._pools],
            demand=self._total_demand,
        )

    def _step(self) -> None:
        """Split the demand, and let each pool make or cancel drones for its share."""
        described = [pool.describe() for pool in self._pools]
        shares = split.split(self._total_demand, described, self._quotas)
        for pool, logged, share in zip(self._pools, self.children, shares, strict=True):
            logged.demand = share.cores
            pool.follow(share)
        self._log_rest()

    def _log_rest(self) -> None:
        """Log when the controller begins and ceases to rest.

        The rate is limited, because ratios come and go with each timeout of a frozen
        schedd.
        """
        if self._rest_is_logged and not self._figures.lacks_ratios:
            self._rest_is_logged = False
            logger.warning("The controller no longer rests for lack of ratios.")
        elif self._figures.lacks_ratios and not self._rest_is_logged:
            if self._log_limit.allows("rest", now()):
                self._rest_is_logged = True
                logger.warning(
                    "None of the %d drones has usable ratios, so the controller rests"
                    " at a demand of %g. Drones that end are still replaced.",
                    self._figures.staying,
                    self._total_demand,
                )

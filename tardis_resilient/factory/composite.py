"""COBalD's controller sees all pools together as one composite pool."""

import asyncio
import logging
from collections.abc import Mapping, Sequence

from cobald.composite.weighted import WeightedComposite
from cobald.daemon import service
from cobald.decorator.logger import Logger

from ..pacing import RateLimit, as_failure, now
from . import figures, split
from .pool import DronePool

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: the most seconds by which the controller's figures lag behind the drones
_SURVEY_INTERVAL = 5


@service(flavour=asyncio)
class Composite(WeightedComposite):
    """The composite splits the demand among the pools at each step, whether or not the
    controller has moved.

    While drones are there and none has ratios, the allocation is 0, at which COBalD's
    linear and relative controllers rest. Any other controller that reads this 0 is made
    to rest too: it cannot lower the demand until there are ratios again.

    :param quotas: the cores of each site
    """

    _demand: float

    def __init__(self, pools: Sequence[DronePool], quotas: Mapping[str, float]):
        names = (f"{p.site_name}_{p.site.machine_type}".lower() for p in pools)
        logged = (Logger(pool, name) for pool, name in zip(pools, names, strict=True))
        super().__init__(*logged, weight="utilisation")
        self._pools, self._quotas = pools, quotas
        self._controller_rests = self._rest_is_logged = False
        self._log_limit = RateLimit(600)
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
        return self._demand

    @demand.setter
    def demand(self, value: float) -> None:
        rests = self._controller_rests and self._figures.lacks_ratios
        if value >= (self._demand if rests else -float("inf")):
            self._demand = value

    async def run(self) -> None:
        interval = min((pool.interval for pool in self._pools), default=30)
        surveys = max(round(interval / _SURVEY_INTERVAL), 1)
        while True:
            try:
                for _ in range(surveys):
                    await asyncio.sleep(interval / surveys)
                    self._survey()
                self._step()
            except Exception as error:
                if self._log_limit.allows("error", now()):
                    as_failure(error)

    def _survey(self) -> None:
        room = dict(self._quotas)
        for pool in self._pools:
            pool.survey()
            room[pool.site_name] -= pool.cores * len(pool.drones)
        outlines = [pool.outline() for pool in self._pools]
        self._figures = figures.of_pools(
            [pool.figures for pool in self._pools],
            split.weights(outlines),
            [pool.is_open and pool.cores <= room[pool.site] for pool in outlines],
            self._demand,
        )

    def _step(self) -> None:
        described = [pool.describe() for pool in self._pools]
        shares = split.split(self._demand, described, self._quotas)
        for pool, logged, share in zip(self._pools, self.children, shares, strict=True):
            logged.demand = share.cores
            pool.follow(share)
        self._log_rest()

    def _log_rest(self) -> None:
        """Log when the controller begins and ceases to rest. This is rate-limited, as
        ratios come and go with each timeout of a frozen schedd."""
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
                    self._demand,
                )

"""What holds for a whole site, whichever schedd its machine types use"""

from collections import deque

from ...settings import SiteSettings
from ..model.drone import Drone
from ..orders import OrderKind, Orders
from ..startd.tracker import StartdTracker
from .backoff import Backoff

#: Seconds from our last word on a drone until the registry has surely dropped it.
#: In between, TARDIS asks the batch system once more, whose collector may be frozen.
_REGISTRY_LAG = 3600


class JobIdOwners:
    """Which drone may be told which job id.

    The registry holds an id once per site, and a second holder ends TARDIS. That
    happens when ids start again, or when two schedds serve one site.
    """

    def __init__(self, *, has_registry: bool) -> None:
        self._has_registry = has_registry
        #: whether the ids of all rows of the registry have been claimed
        self.complete = False
        self._holders: dict[str, str] = {}
        self._leaving: deque[tuple[float, str]] = deque()

    def note(self, job_id: str, uuid: str) -> None:
        """TARDIS already has this id for the drone"""
        self._holders.setdefault(job_id, uuid)

    def claim(self, job_id: str, uuid: str) -> bool:
        if self.complete:
            return self._holders.setdefault(job_id, uuid) == uuid
        return not self._has_registry or self._holders.get(job_id) == uuid

    def release(self, uuid: str, now: float) -> None:
        self._leaving.append((now + _REGISTRY_LAG, uuid))

    def expire(self, now: float) -> None:
        left = set()
        while self._leaving and self._leaving[0][0] <= now:
            left.add(self._leaving.popleft()[1])
        if left:
            self._holders = {i: u for i, u in self._holders.items() if u not in left}


class Site:
    def __init__(self, settings: SiteSettings, orders: Orders):
        self.settings, self.name, self.orders = settings, settings.name, orders
        #: drones that TARDIS has or lately had; the jobs of any other are orphans
        self.known: set[str] = set()
        self.job_ids = JobIdOwners(has_registry=settings.registry is not None)
        #: by machine type
        self.backoffs: dict[str, Backoff] = {}
        #: the machine types whose JDL passes the drone's uuid on to the job
        self.naming_types: set[str] = set()
        #: whether a job can run while it shows as idle or held, as a grid job can
        self.status_lags = False
        #: none beside another batch-system adapter
        self.overlay: StartdTracker | None = None

    def may_submit(self, drone: Drone) -> bool:
        """As far as the operators' orders go"""
        return not (
            drone.drain_ordered or self.orders.paused(OrderKind.SUBMITS, self.name)
        )

    @property
    def shutdowns_paused(self) -> bool:
        return self.orders.paused(OrderKind.SHUTDOWNS, self.name)

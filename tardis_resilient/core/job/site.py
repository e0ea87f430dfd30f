"""What holds for a whole site, whichever schedds its machine types use."""

from ...settings import SiteSettings
from ..model.drone import Drone, DroneJob
from ..orders import OrderKind, Orders
from ..startd.tracker import StartdTracker
from .backoff import Backoff

#: This many seconds after we have told TARDIS Deleted, its registry has surely dropped
#: the drone. In between, TARDIS asks the batch system once more, which can take long.
_REGISTRY_LAG = 3600


class JobIdOwners:
    """Makes sure that TARDIS is never told one job id for two drones of a site.

    TARDIS's registry holds an id only once per site, and a second row with the same id
    ends the daemon. Ids repeat when a schedd has lost its queue, or when two schedds
    serve one site. A drone whose id is taken goes without: its tag finds its job.
    """

    def __init__(self, *, has_registry: bool) -> None:
        self._has_registry = has_registry
        #: Whether we have read the registry, and so know all ids that it holds.
        self.registry_read = False
        #: The uuid of the drone that owns each id.
        self._owners: dict[str, str] = {}
        #: The drones that have ended, each with the time at which its ids become free.
        self._ended: dict[str, float] = {}

    def note(self, job_id: str, uuid: str) -> None:
        """Note that TARDIS already has this id for this drone."""
        self._owners.setdefault(job_id, uuid)

    def id_for_tardis(self, job: DroneJob) -> str | None:
        """Reserve and return the job's id, or None if another drone may own the id."""
        if job.id is None or not self._has_registry:
            return job.id
        uuid = job.drone.uuid
        if self.registry_read:
            self._owners.setdefault(job.id, uuid)
        return job.id if self._owners.get(job.id) == uuid else None

    def drone_ended(self, job: DroneJob, now: float) -> None:
        # A drone without a job owns no id. An outage can turn away any number of those.
        if job.id is not None:
            self._ended[job.drone.uuid] = now + _REGISTRY_LAG

    def drone_returned(self, uuid: str) -> None:
        self._ended.pop(uuid, None)

    def expire(self, now: float) -> None:
        """Free the ids of the drones that the registry has surely dropped by now."""
        gone = {uuid for uuid, free_at in self._ended.items() if free_at <= now}
        for uuid in gone:
            del self._ended[uuid]
        if gone:
            self._owners = {
                job_id: uuid
                for job_id, uuid in self._owners.items()
                if uuid not in gone
            }


class Site:
    def __init__(self, settings: SiteSettings, orders: Orders):
        self.settings, self.name, self.orders = settings, settings.name, orders
        #: The drones that TARDIS has or lately had. A job of any other is an orphan.
        self.known: set[str] = set()
        self.job_ids = JobIdOwners(has_registry=settings.registry is not None)
        #: The backoff of each machine type.
        self.backoffs: dict[str, Backoff] = {}
        #: Whether the JDL puts the drone's uuid into the job, by machine type.
        self._jdl_names_drone: dict[str, bool] = {}
        self._has_grid_jdl = False
        #: None with another batch-system adapter.
        self.overlay: StartdTracker | None = None

    def jdl_read(self, machine_type: str, *, names_drone: bool, is_grid: bool) -> None:
        # The first version that we read is the nearest to that of restored drones.
        self._jdl_names_drone.setdefault(machine_type, names_drone)
        self._has_grid_jdl |= is_grid

    @property
    def status_lags(self) -> bool:
        """Whether a job can be running while it shows as idle or held.

        A grid job can. A JDL that we have not been able to read may be for grid jobs.
        """
        all_read = self._jdl_names_drone.keys() >= self.backoffs.keys()
        return self._has_grid_jdl or not all_read

    def jdl_names_drone(self, job: DroneJob) -> bool:
        return self._jdl_names_drone.get(job.machine_type, False)

    def may_submit(self, drone: Drone) -> bool:
        """Return whether the operators' orders allow a submit for this drone."""
        return not (drone.drain_ordered or self.submits_paused)

    @property
    def submits_paused(self) -> bool:
        return self.orders.paused(OrderKind.SUBMITS, self.name)

    @property
    def shutdowns_paused(self) -> bool:
        return self.orders.paused(OrderKind.SHUTDOWNS, self.name)

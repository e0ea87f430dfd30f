"""One pool: the drones of one machine type at one site."""

from functools import partial
from operator import attrgetter

from cobald.composite.factory import FactoryPool
from tardis.interfaces.siteadapter import SiteAdapter
from tardis.resources.dronestates import (
    BootingState,
    DownState,
    IntegrateState,
    RequestState,
)

from ..clock import now
from ..closure import Closed, Closure
from ..pacing import RateLimit
from ..settings import SettingsError
from . import figures, split
from .closures import ClosureWatch
from .drone import CachingSiteAgent, OverlayAgent, PooledDrone
from .plugins import Plugins
from .split import CANCELLED, IDLE, LEAVING, UNKNOWN, WAITING, WORKING

#: If no drone of a pool has been asked for its ratios for one heartbeat and this many
#: seconds, the pool's ratios are out of date.
_HEARTBEAT_MARGIN = 5


class DronePool(FactoryPool):
    """Makes and cancels drones as ``split`` says, and has no rule of its own for that.

    :param start_window: the site's ``grace.start``; None if jobs may wait for ever
    """

    def __init__(
        self,
        adapter: SiteAdapter,
        overlay: OverlayAgent,
        plugins: Plugins,
        start_window: float | None,
    ):
        super().__init__(factory=partial(PooledDrone, self))
        self.site = CachingSiteAgent(adapter)
        self.overlay = overlay
        self.plugins = plugins
        self.site_name: str = adapter.site_name
        #: The cores of one drone.
        self.cores: float = self.site.machine_meta_data["Cores"]
        if not self.cores > 0:
            key = f"{self.site_name}.MachineMetaData.{adapter.machine_type}.Cores"
            raise SettingsError(f"{key}: expected a number above 0, got {self.cores}")
        #: Whether the site's quota has room for another drone of this pool.
        self.fits_quota = True
        self.error_log_limit = RateLimit(3600)
        #: When TARDIS last asked for the ratios of any drone. None before the first
        #: time, and once ``survey`` has marked the ratios as out of date.
        self.last_measured: float | None = None
        #: Whether a drone has changed since ``figures`` was worked out.
        self.changed = True
        self.figures = figures.Figures()
        #: Whether a drone that we want has a job that has not started yet.
        self._jobs_wait = False
        self._watch = ClosureWatch(adapter, start_window)
        #: The drone that shows whether this closed pool works again, or None.
        self._trial: PooledDrone | None = None
        #: All drones that are not Down, the oldest first.
        self.drones: dict[split.Drone, PooledDrone] = {}
        for row in plugins.add_pool(self.site, self.drones.values()):
            drone = PooledDrone(self, **row)
            self.drones[drone.known] = drone
            plugins.note_restored(drone.state, drone.resource_attributes)
        self.demand = self.cores * len(self.drones)

    async def run(self) -> None:
        """Do nothing, because ``Composite.run`` takes the step for all pools."""

    @property  # type: ignore[misc]
    def children(self) -> list[PooledDrone]:  # type: ignore[override]
        return list(self.drones.values())

    @property
    def supply(self) -> float:
        return self.figures.supply

    @property
    def utilisation(self) -> float:
        return self.figures.utilisation

    @property
    def allocation(self) -> float:
        return self.figures.allocation or 0

    def note_change(self, drone: PooledDrone, before: type) -> None:
        """Note that a drone has left the state ``before``."""
        self.changed, after = True, type(drone.state)
        if before is RequestState and drone.demand:
            self._watch.submit_ended(failed=after is not BootingState)
        if after is IntegrateState:
            self._watch.job_started()
        elif after is DownState:
            del self.drones[drone.known]

    def survey(self) -> None:
        """Update the pool's figures, and find out whether the pool is closed."""
        self._expire_ratios()
        if self.changed:
            self.figures, self.changed = figures.of_drones(self.drones), False
            self._jobs_wait = self._oldest_queued() is not None
        before = self._watch.closure
        self._watch.update(jobs_wait=self._jobs_wait)
        if before is None and (closure := self._watch.closure) is not None:
            if closure.reason is Closed.START and (oldest := self._oldest_queued()):
                self._begin_trial(oldest)

    def _expire_ratios(self) -> None:
        """Mark the working and idle drones as unknown if no drone finishes a step.

        While a schedd or a collector is frozen, all drones hang in their steps and
        cannot update their own standing.
        """
        limit = self.site.drone_heartbeat_interval + _HEARTBEAT_MARGIN
        if self.last_measured is not None and now() - self.last_measured > limit:
            self.last_measured, self.changed = None, True
            for known in self.drones:
                if known.standing in (WORKING, IDLE) and known.supply:
                    known.standing, known.has_ratios = UNKNOWN, False

    def _oldest_queued(self) -> PooledDrone | None:
        """Return the oldest waiting drone whose job has not started, or None."""
        waiting = (d for known, d in self.drones.items() if known.standing is WAITING)
        return next((drone for drone in waiting if drone.is_queued), None)

    def _begin_trial(self, drone: PooledDrone) -> None:
        self._trial, drone.known.replaced = drone, True
        self._watch.trial_began()

    @property
    def is_open(self) -> bool:
        """Return whether a new drone could get a row in the registry, and a job."""
        return self._watch.closure is None and self.plugins.can_record

    def limit(self) -> Closure | None:
        """Return what keeps the pool from growing, and our site adapter cannot know."""
        if (closure := self._watch.closure_beyond_adapter) is not None:
            return closure
        if not self.plugins.can_record:
            return Closure(Closed.REGISTRY)
        return None if self.fits_quota else Closure(Closed.QUOTA)

    def outline(self) -> split.Pool:
        """Describe the pool without its drones, which is enough to weigh it."""
        utilisation = self.figures.last_utilisation
        return split.Pool(self.site_name, self.cores, utilisation, is_open=self.is_open)

    def describe(self) -> split.Pool:
        """Describe the pool and its drones for ``split``.

        This also ends the trial if its drone has ended or has used up its time, or if
        the pool needs no trial any more.
        """
        closure, trial = self._watch.closure, self._trial
        trial_at = closure.trial_at if closure else None
        trial_due = trial_at is not None and now() >= trial_at
        if trial is not None:
            ended = trial.known.standing >= LEAVING or trial.known not in self.drones
            overdue = trial_due and type(trial.state) is not RequestState
            if ended or overdue or trial_at is None:
                self._trial = trial = None
                self._watch.trial_ended()
        drones = self.children
        if self._jobs_wait:  # A job that has started is worth more than an older one.
            drones.sort(key=attrgetter("is_queued"))
        return self.outline()._replace(
            drones=[drone.known for drone in drones],
            # At a limit such as MAX_JOBS_PER_OWNER, the queued jobs can still start.
            keeps_waiting=closure is None or closure.reason is Closed.JOB_LIMIT,
            trial=trial.known if trial else None,
            wants_trial=trial_due and self.plugins.can_record,
        )

    def follow(self, share: split.Share) -> None:
        """Cancel drones and make new drones, so that the pool has its share."""
        for known in self.drones.keys() - share.keep:
            if known.standing <= LEAVING:
                self.drones[known].demand = 0
                known.standing, self.changed = CANCELLED, True
        if self.is_open:
            for known in share.keep:
                known.replaced = False
        for _ in range(share.new_drones):
            drone = PooledDrone(self)
            self.drones[drone.known], self.changed = drone, True
            if not self.is_open:
                self._begin_trial(drone)

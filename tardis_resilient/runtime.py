"""Builds and connects all parts for one configuration.

Every event reaches the core through ``Runtime._tell``. That is the one place that gives
the core the time, passes on its decisions, and hands out its instructions.
"""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path

from . import clock, condor
from .clock import now
from .control.journal_keeper import JournalKeeper
from .control.overlay.collector_poller import CollectorPoller
from .control.overlay.controller import OverlayController
from .control.overlay.drainer import Drainer
from .control.overlay.schedd_poller import OverlayScheddPoller
from .control.pool_board import LIMITS, FromFactory, PoolBoard
from .control.registry_reader import RegistryReader
from .control.site.controller import SiteController
from .control.site.payload_guard import PayloadGuard
from .control.site.routes import Routes
from .control.site.schedd_poller import ScheddPoller
from .control.site.submitter import Submitter
from .core.census import PoolName
from .core.fleet import Fleet
from .core.model import instructions
from .core.model.drone import DroneJob
from .core.model.events import DrainDecided, Event, Reply, StoodStill
from .core.model.outcome import Outcome
from .core.model.reasons import Cause
from .failures import Failure
from .pacing import RateLimit, Refresher, as_failure
from .settings import OverlaySettings, SiteSettings
from .telemetry import gauges
from .telemetry.counters import count
from .telemetry.log import DecisionLog

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: Seconds between two errors about the same unknown transition.
_REPORT_BUG_EVERY = 3600


class Runtime:
    """TARDIS makes its adapters one by one, and each adapter adds its part here.

    :param configured: every site and machine type that TARDIS has, with any adapter
    :param registry: the file of TARDIS's registry, or None if it has none
    :param files: the digest of each YAML file that the daemon has loaded, by its path
    """

    # These two exist once ``add_overlay`` has run. No instruction needs them before.
    _drainer: Drainer
    _overlay_schedds: OverlayScheddPoller

    def __init__(
        self,
        configured: Collection[tuple[str, str]],
        registry: Path | None,
        files: Mapping[str, str],
    ):
        self._fleet = Fleet(configured)
        self._sites = {site for site, _ in configured}
        self._log = DecisionLog()
        self._bug_reports = RateLimit(_REPORT_BUG_EVERY)
        self._routes = Routes()
        self._guard = PayloadGuard(self._tell)
        self._board = PoolBoard(self._fleet)
        self._journal: JournalKeeper | None = None
        if registry is not None:
            self._journal = JournalKeeper(
                registry, files, self._fleet, self._board, self._tell
            )
        self._registry = RegistryReader(
            registry, self._journal, self._fleet, self._tell
        )
        #: By the schedd's label.
        self._pollers: dict[str, ScheddPoller] = {}
        #: By site, and then by the schedd's label.
        self._controllers: dict[str, dict[str, SiteController]] = {}
        self._refreshers: set[Refresher] = set()
        self._retired = False
        gauges.watch_pauses(self._fleet.orders, self._sites)

    def _tell(self, event: Event[Reply]) -> Reply:
        """Hand an event to the core. A bug raises a ``Failure``, like an outage."""
        at = now()
        try:
            outcome = self._fleet.handle(event, at)
        except Exception as error:
            raise as_failure(error) from error
        if outcome.decisions or outcome.unknown_transitions:
            self._report(outcome)
        for instruction in outcome.instructions:
            try:
                self._start(instruction)
            except Exception as error:  # The core repeats what is left undone.
                as_failure(error)
        reply: Reply = outcome.reply
        return reply

    def _report(self, outcome: Outcome) -> None:
        self._board.is_outdated = True
        try:
            if self._journal is not None and outcome.decisions:
                self._journal.add(outcome.decisions)
            self._log.write(outcome.decisions)
            count(outcome.decisions)
        except Exception as error:  # A bug in a log line must not cost an instruction.
            as_failure(error)
        for phase, reason in outcome.unknown_transitions:
            if self._bug_reports.allows((phase, reason), outcome.now):
                logger.error(
                    "Unknown transition; please report it: a drone in %s met %s. The"
                    " drone stays in that phase.",
                    phase,
                    reason,
                )

    def _start(self, instruction: instructions.Instruction) -> None:
        """Hand an instruction to the loop that carries it out in the background."""
        match instruction:
            case instructions.Submit(job):
                submitter = self._controller_of(job).submitters[job.machine_type]
                submitter.submit_in_background(job)
            case instructions.RemoveUnwantedJobs(site, schedd, actions):
                self._controllers[site][schedd].ender.remove_unwanted(actions)
            case instructions.FetchDetails(site, schedd, jobs):
                self._controllers[site][schedd].diagnostics.fetch(jobs)
            case instructions.WritePostMortem(job):
                self._controller_of(job).diagnostics.write_post_mortem(instruction)
            case instructions.Drain():
                self._drainer.start(instruction)
            case instructions.QueryOverlaySchedds():
                self._overlay_schedds.start(instruction)

    def _controller_of(self, job: DroneJob) -> SiteController:
        return self._controllers[job.drone.site][self._fleet.tracker_of(job).schedd]

    def _stood_still(self, seconds: float) -> None:
        with suppress(Failure):  # Any caller of ``now`` would get that failure.
            self._tell(StoodStill(seconds))
        for refresher in self._refreshers:
            refresher.expire()

    async def _prepare(self) -> None:
        if not self._retired:
            refresh = min(refresher.interval for refresher in self._refreshers)
            clock.watch(refresh, self._stood_still)
        await self._registry.read_if_awaited()
        if self._journal is not None:
            await self._journal.wait_for_orders()

    def add_overlay(self, settings: OverlaySettings) -> OverlayController:
        collectors = condor.connect_collectors(settings)
        tracker = self._fleet.add_overlay(settings)
        self._drainer = Drainer(collectors, self._tell)
        self._overlay_schedds = OverlayScheddPoller(collectors, self._tell)
        poller = CollectorPoller(collectors, tracker, self._prepare, self._tell)
        self._guard.add_overlay(poller, self._overlay_schedds, settings.access.timeout)
        gauges.watch_overlay(tracker, self._sites)
        self._keep_refreshing(poller.refresher)
        return OverlayController(
            tracker, self._fleet.drones, poller.refresher, self._drainer, self._tell
        )

    def add_machine_type(self, settings: SiteSettings, name: str) -> SiteController:
        """Add a machine type. If it is listed twice, it gets the same parts again."""
        machine_type = settings.machine_types[name]
        schedd = self._routes.schedd_for(settings, machine_type)
        if (poller := self._pollers.get(schedd.label)) is None:
            poller = ScheddPoller(schedd, self._prepare, self._tell)
            self._pollers[schedd.label] = poller
            gauges.watch_schedd(schedd.label, poller.refresher)
        tracker = self._fleet.add_machine_type(settings, name, schedd.label, now())
        of_site = self._controllers.setdefault(settings.name, {})
        if (controller := of_site.get(schedd.label)) is None:
            controller = SiteController(tracker, poller, self._guard, self._tell)
            of_site[schedd.label] = controller
        if name not in controller.submitters:
            submitter = Submitter(tracker, machine_type, poller, self._tell)
            controller.submitters[name] = submitter
            self._board.closures[settings.name, name] = submitter.closure
            self._watch_pool((settings.name, name))
        gauges.watch_site(tracker.site, [each.tracker for each in of_site.values()])
        self._keep_refreshing(poller.refresher)
        return controller

    def add_factory(self, pools: Mapping[PoolName, Callable[[], FromFactory]]) -> None:
        """Let ``status`` and the metrics show what our pool factory knows."""
        self._board.factory = pools
        for name in pools:
            self._watch_pool(name)

    def _watch_pool(self, name: PoolName) -> None:
        describe = partial(self._board.describe, name, attrgetter("ends"))
        gauges.watch_pool(name, describe, {kind for kind, _ in LIMITS.values()})

    def _keep_refreshing(self, refresher: Refresher) -> None:
        self._refreshers.add(refresher)
        self._board.interval = min(self._board.interval, refresher.interval)
        if self._journal is not None:
            self._journal.serve(refresher.interval)
        refresher.start()

    def drain_decided(self, uuid: str, cause: Cause) -> None:
        """Take note of why our pool factory has TARDIS drain a drone."""
        with suppress(Failure):
            self._tell(DrainDecided(uuid, cause))

    def retire(self) -> None:
        """Stop the background work, because another runtime takes over.

        An adapter of this runtime that is still called queries HTCondor on demand.
        """
        self._retired = True
        for refresher in self._refreshers:
            refresher.retire()
        if self._journal is not None:
            self._journal.retire()

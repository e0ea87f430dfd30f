"""Builds and connects all parts for one configuration, and gives the core the time"""

from collections.abc import Collection
from pathlib import Path

from . import condor
from .control.journal_keeper import JournalKeeper
from .control.overlay.collector_poller import CollectorPoller
from .control.overlay.controller import OverlayController
from .control.overlay.drainer import Drainer
from .control.overlay.schedd_poller import OverlayScheddPoller
from .control.registry_reader import RegistryReader
from .control.site.controller import SiteController
from .control.site.payload_guard import OverlayParts, PayloadGuard
from .control.site.routes import Routes
from .control.site.schedd_poller import ScheddPoller
from .control.site.submitter import Submitter
from .core.fleet import Fleet
from .core.model.events import Event
from .core.model.instructions import Instruction
from .pacing import Refresher, as_failure, now
from .settings import OverlaySettings, SiteSettings
from .telemetry import gauges
from .telemetry.counters import count
from .telemetry.log import DecisionLog


class Runtime:
    """TARDIS makes its adapters one by one, and each adds its part here.

    :param configured: every site and machine type that TARDIS has, with any adapter
    """

    def __init__(self, configured: Collection[tuple[str, str]], registry: Path | None):
        self._fleet = Fleet(configured)
        self._log = DecisionLog()
        self._routes = Routes()
        self._gate = PayloadGuard(self._tell)
        self._sites = {site for site, _ in configured}
        gauges.watch_pauses(self._fleet.orders, self._sites)
        self._registry = RegistryReader(registry, self._fleet, self._tell)
        self._journal = JournalKeeper(registry, self._tell) if registry else None
        #: by schedd; and by site and schedd
        self._pollers: dict[str, ScheddPoller] = {}
        self._controllers: dict[str, dict[str, SiteController]] = {}
        self._refreshers: set[Refresher] = set()

    def _tell(self, event: Event) -> list[Instruction]:
        outcome = self._fleet.handle(event, now())
        if outcome.decisions:
            if self._journal is not None:
                self._journal.add(outcome.decisions)
            try:
                self._log.write(outcome.decisions)
                count(outcome.decisions)
            except Exception as error:  # a bug in a report must cost no instruction
                as_failure(error)
        return outcome.instructions

    async def _prepare(self) -> None:
        await self._registry.read_if_awaited()
        if self._journal is not None:
            await self._journal.wait_for_orders()

    def add_overlay(self, settings: OverlaySettings) -> OverlayController:
        collectors = condor.connect_collectors(settings)
        tracker = self._fleet.add_overlay(settings)
        witnesses = OverlayScheddPoller(collectors, self._tell)
        drainer = Drainer(collectors, self._tell)
        poller = CollectorPoller(
            collectors, tracker, self._prepare, witnesses, self._tell
        )
        self._gate.overlay = OverlayParts(poller, witnesses, drainer)
        gauges.watch_overlay(tracker, self._sites)
        self._keep_refreshing(poller.refresher)
        return OverlayController(tracker, poller.refresher, drainer, self._tell)

    def add_machine_type(self, settings: SiteSettings, name: str) -> SiteController:
        """A machine type that is listed twice gets the same parts both times"""
        machine_type = settings.machine_types[name]
        schedd = self._routes.schedd_for(settings, machine_type)
        if (poller := self._pollers.get(schedd.label)) is None:
            poller = ScheddPoller(schedd, self._fleet, self._prepare, self._tell)
            self._pollers[schedd.label] = poller
            gauges.watch_schedd(schedd.label, poller.refresher)
        tracker = self._fleet.add_machine_type(settings, name, schedd.label, now())
        of_site = self._controllers.setdefault(settings.name, {})
        if (controller := of_site.get(schedd.label)) is None:
            controller = SiteController(tracker, poller, self._gate, self._tell)
            of_site[schedd.label] = controller
        if name not in controller.submitters:
            submitter = Submitter(tracker.site, machine_type, poller, self._tell)
            controller.submitters[name] = submitter
        gauges.watch_site(
            tracker.site,
            [each.tracker for each in of_site.values()],
            lambda: sum(
                len(each.poller.hidden.get(settings.name, ()))
                for each in of_site.values()
            ),
        )
        self._keep_refreshing(poller.refresher)
        return controller

    def _keep_refreshing(self, refresher: Refresher) -> None:
        self._refreshers.add(refresher)
        if self._journal is not None:
            self._journal.serve(refresher.interval)
        refresher.start()

    def retire(self) -> None:
        """Another runtime takes over: query HTCondor only when an adapter is asked"""
        for refresher in self._refreshers:
            refresher.retire()
        if self._journal is not None:
            self._journal.retire()

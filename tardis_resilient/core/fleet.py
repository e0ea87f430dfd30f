"""The one way into the core."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from ..settings import OverlaySettings, SiteSettings
from .job import actions, identity, payload_guard
from .job import phases as job_phases
from .job.backoff import Backoff
from .job.site import Site
from .job.tracker import JobTracker
from .model import events
from .model.ads import Job
from .model.drone import DroneJob, Drones, KnownDrone
from .model.events import Event
from .model.handover import Handover
from .model.outcome import Outcome
from .model.reasons import Reason
from .model.scope import union
from .orders import Order, OrderKind, Orders
from .startd.collectors import Collector
from .startd.tracker import StartdTracker


class Fleet:
    """All drones of one configuration.

    At the start, each adapter adds its part with ``add_overlay`` or
    ``add_machine_type``. After that, only ``handle`` changes anything in the core. Code
    outside the core may read the core's state, as the metrics and the commands do.

    :param configured: every site and machine type that TARDIS has, with any adapter
    """

    def __init__(self, configured: Collection[tuple[str, str]]):
        self._configured = configured
        self.drones = Drones(site for site, _ in configured)
        self.orders = Orders()
        self.sites: dict[str, Site] = {}
        #: The tracker for each schedd and site.
        self.schedds: dict[str, dict[str, JobTracker]] = {}
        #: The same trackers, by site and machine type.
        self.trackers: dict[tuple[str, str], JobTracker] = {}
        #: None with another batch-system adapter.
        self._overlay: StartdTracker | None = None
        #: The drones in the registry whose machine type the configuration lacks.
        self.unmanaged: set[str] = set()

    def add_overlay(self, settings: OverlaySettings) -> StartdTracker:
        self._overlay = StartdTracker(settings, self.drones, self.orders)
        for site in self.sites.values():
            site.overlay = self._overlay
        return self._overlay

    def add_machine_type(
        self, settings: SiteSettings, name: str, schedd: str, now: float
    ) -> JobTracker:
        site = self.sites.setdefault(settings.name, Site(settings, self.orders))
        site.overlay = self._overlay
        site.backoffs.setdefault(name, Backoff(name, settings))
        at_schedd = self.schedds.setdefault(schedd, {})
        if site.name not in at_schedd:
            at_schedd[site.name] = JobTracker(site, schedd, self.drones, now)
        tracker = self.trackers[site.name, name] = at_schedd[site.name]
        tracker.awaits_registry = settings.registry is not None
        return tracker

    @property
    def has_overlay(self) -> bool:
        return self._overlay is not None

    @property
    def overlay(self) -> StartdTracker:
        assert self._overlay is not None, "there is no batch-system adapter of ours"
        return self._overlay

    @property
    def all_trackers(self) -> list[JobTracker]:
        return [each for at_one in self.schedds.values() for each in at_one.values()]

    @property
    def awaits_registry(self) -> bool:
        parts = [*self.trackers.values(), self._overlay]
        return any(part is not None and part.awaits_registry for part in parts)

    def tracker_of(self, job: DroneJob) -> JobTracker:
        return self.trackers[job.drone.site, job.machine_type]

    def is_of_another_daemon(self, ad: Job) -> bool:
        """Return whether a tagged job names a machine type that its site lacks here.

        Two daemons can use one name for a site, with different machine types.
        """
        named = ad.machine_type is not None
        return named and (ad.site, ad.machine_type) not in self._configured

    def handover(self, now: float) -> Handover:
        """Return what the daemon's next run should know of this run."""
        collectors = self.overlay.collectors.by_address if self.has_overlay else {}
        daemons: list[JobTracker | Collector] = [*self.all_trackers]
        daemons += collectors.values()
        return Handover(
            [outage for each in daemons for outage in each.outage.handover(now)],
            {address: each.age.stamps for address, each in collectors.items()},
        )

    def handle(self, event: Event[Any], now: float) -> Outcome:
        """Take in one event that has happened at this time, and return what follows."""
        out = Outcome(now)
        match event:
            # TARDIS calls. The first three cases are the most frequent.
            case events.StatusAsked():
                tracker = self.tracker_of(event.job)
                out.reply = actions.status(tracker, event.job, event.cleaned_up, out)
            case events.RatiosAsked():
                out.reply = self.overlay.ratios(event.uuid, out)
            case events.MachineStatusAsked():
                if event.uuid not in self.drones:
                    # TARDIS asks once more about a drone whose job we have forgotten.
                    ended = (
                        event.uuid in t.unwanted.watched for t in self.all_trackers
                    )
                    self.drones.get_or_add(event.uuid).job_ended = any(ended)
                out.reply = self.overlay.status(event.uuid, out)
            case events.DroneIntroduced(known):
                tracker = self.trackers[known.site, known.machine_type]
                out.reply = tracker.track(known, out)
            case events.DeployAsked(job, since):
                out.reply = actions.deploy(self.tracker_of(job), job, since, out)
            case events.DeployEnded(job):
                out.reply = self.tracker_of(job).site.job_ids.id_for_tardis(job)
            case events.StopAsked(job):
                out.reply = actions.stop(job, out)
            case events.TerminateAsked(job):
                out.reply = actions.terminate(job, out)
            case events.IntegrateAsked(uuid):
                self.overlay.integrate(uuid, out)
            case events.DrainAsked(uuid):
                self.overlay.drain_asked(uuid, out)
            case events.DrainDecided(uuid, cause):
                if (drained := self.drones.get(uuid)) is not None:
                    out.set_end_cause(drained, cause)
                elif self.awaits_registry:
                    self.drones.earlier_causes.setdefault(uuid, cause)

            # We have read a file.
            case events.HandoverRead(handover, age):
                self._take_over(handover, now - age)
            case events.EndCausesRead(causes):
                self.drones.earlier_causes.update(causes)
                for uuid in causes.keys() & self.drones.keys():
                    self.drones[uuid].earlier_cause = causes[uuid]
            case events.RegistryRead(drones, more_follow):
                self._restore(drones, out)
                if not more_follow:
                    self._end_restore()
            case events.OrdersChanged(in_force):
                self._follow_orders(in_force, out)
            case events.JdlRead(site, name, names_drone, grid):
                self.sites[site].jdl_read(name, names_drone=names_drone, is_grid=grid)

            # We query a site's schedd.
            case events.QueueQueryBegan(schedd):
                trackers = self.schedds[schedd].values()
                out.reply = union([tracker.query_began() for tracker in trackers])
            case events.QueueAnswered():
                self._queue_answered(event, out)
            case events.QueueFailed(schedd, error):
                for tracker in self.schedds[schedd].values():
                    tracker.query_failed(error, out)
            case events.DetailsFound(jobs, found):
                for details in found:
                    if (asked := jobs.get(details.job.id)) is not None:
                        self.tracker_of(asked).details_found(asked, details, out)
            case events.SubmittedJobsSought(site, schedd):
                slots = self.overlay.slots if self.has_overlay else {}
                self.schedds[schedd][site].hidden.update(event, slots, now)

            # We query the overlay.
            case events.CollectorAnswered(address, answer):
                self.overlay.collectors.answered(address, answer, out)
            case events.CollectorFailed(address, error):
                self.overlay.collectors.failed(address, error, out)
            case events.RoundEnded(addresses):
                self.overlay.rounds.end_round(addresses, out)
            case events.ScheddIntervalFound(seconds):
                self.overlay.schedds.schedd_interval = seconds
            case events.OverlayScheddQueried(schedd):
                self.overlay.schedds.query_began(schedd, now)
            case events.OverlayScheddPostponed(schedd):
                self.overlay.schedds.query_postponed(schedd)
            case events.OverlayScheddAnswered(schedd, running_jobs):
                self.overlay.schedd_answered(schedd, running_jobs, out)

            # Our own process.
            case events.StoodStill(seconds):
                out.note(Reason.STOOD_STILL, lasted=seconds)
                for drone in self.drones.values():
                    if drone.job is not None:
                        identity.stood_still(drone.job, seconds)
                if self._overlay is not None:
                    self._overlay.schedds.stood_still(seconds, now)

            # We act.
            case events.SubmitBegan(submitted):
                for job in submitted:
                    job_phases.submit_began(job, out)
            case events.SubmitEnded(submitted, ids, refused):
                for number, job in enumerate(submitted):
                    job_id = ids[number] if ids else None
                    job_phases.submit_ended(job, job_id, refused, out)
            case events.DeployFailed(job, queue_known, error):
                tracker = self.tracker_of(job)
                actions.deploy_failed(tracker, job, queue_known, error, out)
            case events.ActionsProposed(site, proposed, since):
                out.reply = payload_guard.clear(self.sites[site], proposed, since, out)
            case events.ActionsEnded(site, schedd, ended, unmoved):
                tracker = self.schedds[schedd][site]
                following = (
                    actions.action_ended(tracker, a, unmoved.get(a.ad.identity), out)
                    for a in ended
                )
                out.reply = [action for action in following if action is not None]
            case events.DrainSent(uuid):
                self.overlay.drain_sent(uuid, out)
            case _:
                raise TypeError(f"the core does not handle {event}")
        return out

    def _take_over(self, handover: Handover, as_of: float) -> None:
        if self.has_overlay:
            for address, stamps in handover.collector_starts.items():
                self.overlay.collectors.add(address).age.take_over(stamps)
        for outage in handover.outages:
            if tracker := self.schedds.get(outage.name, {}).get(outage.site):
                tracker.outage.take_over(outage, as_of)
            elif not outage.site and self.has_overlay:
                self.overlay.collectors.add(outage.name).outage.take_over(outage, as_of)

    def _restore(self, drones: Sequence[KnownDrone], out: Outcome) -> None:
        for known in drones:
            pool = known.site, known.machine_type
            if (tracker := self.trackers.get(pool)) is not None:
                if tracker.awaits_registry:
                    tracker.restore(known, out)
            elif (site := self.sites.get(known.site)) is not None:
                # We do not track this drone. But its job is no orphan, and its row in
                # the registry still holds the job's id.
                site.known.add(known.uuid)
                if known.job_id is not None:
                    site.job_ids.note(known.job_id, known.uuid)
            if pool in self._configured:
                if self._overlay is not None and self._overlay.awaits_registry:
                    self._overlay.restore(known, out)
            elif known.uuid not in self.unmanaged:
                self.unmanaged.add(known.uuid)
                out.note(
                    Reason.UNMANAGED,
                    known.site,
                    known.uuid,
                    machine_type=known.machine_type,
                )

    def _end_restore(self) -> None:
        self.drones.earlier_causes.clear()
        for part in (*self.trackers.values(), self._overlay):
            if part is not None:
                part.awaits_registry = False
        for site in self.sites.values():
            site.job_ids.registry_read = True

    def _follow_orders(self, in_force: Sequence[Order], out: Outcome) -> None:
        """Begin a site's windows again if its pause of shutdowns begins or ends."""
        sites = {drone.site for drone in self.drones.values()}

        def paused_sites() -> set[str]:
            return {s for s in sites if self.orders.paused(OrderKind.SHUTDOWNS, s)}

        paused_before = paused_sites()
        self.orders.replace(in_force, out)
        changed = paused_before ^ paused_sites()
        for drone in self.drones.values():
            if drone.job is not None:
                drone.job.steady = False  # A drain may have been ordered.
                if drone.site in changed:
                    drone.job.absence.restart(out.now)
            if drone.site in changed and drone.startd is not None:
                self.overlay.restart_windows(drone.startd, out)

    def _queue_answered(self, event: events.QueueAnswered, out: Outcome) -> None:
        """Hand the answer to each site that uses the schedd.

        The jobs whose drone we do not track are sorted by site here, in one pass, so
        that the work does not grow with the number of sites.
        """
        answer, trackers = event.answer, self.schedds[event.schedd]
        uuids = set(answer.tagged)
        for tracker in trackers.values():
            uuids.difference_update(tracker.jobs)
        untracked: dict[str | None, dict[str, list[Job]]] = defaultdict(dict)
        for uuid in sorted(uuids):
            for ad in answer.tagged_for(uuid):
                if not self.is_of_another_daemon(ad):
                    untracked[ad.site].setdefault(uuid, []).append(ad)
        for site, tracker in trackers.items():
            if site in answer.scope.sites:
                tracker.query_answered(answer, untracked[site], out)

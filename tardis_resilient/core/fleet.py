"""All drones of one configuration: the one way into the core"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache

from ..settings import OverlaySettings, SiteSettings
from .job import actions as job_actions
from .job import phases as job_phases
from .job.backoff import Backoff
from .job.site import Site
from .job.tracker import JobTracker
from .model import events
from .model.ads import Action, Job
from .model.drone import DroneJob, Drones, KnownDrone
from .model.events import Event
from .model.outcome import Outcome
from .model.reasons import Reason
from .model.scope import Scope, union
from .orders import Order, OrderKind, Orders
from .payload import gate
from .startd import phases as startd_phases
from .startd.tracker import StartdTracker


class Fleet:
    """Each adapter adds its part, and then all events go to ``handle``.

    :param configured: every site and machine type that TARDIS has, with any adapter
    """

    def __init__(self, configured: Collection[tuple[str, str]]):
        self._configured = configured
        self.drones = Drones(site for site, _ in configured)
        self.orders = Orders()
        self.sites: dict[str, Site] = {}
        #: by schedd and site
        self.schedds: dict[str, dict[str, JobTracker]] = {}
        #: the same trackers, by site and machine type
        self.trackers: dict[tuple[str, str], JobTracker] = {}
        self._overlay: StartdTracker | None = None
        #: drones of the registry that no adapter looks after, and TARDIS neither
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
    def awaits_registry(self) -> bool:
        parts = [*self.trackers.values(), self._overlay]
        return any(part is not None and part.awaits_registry for part in parts)

    def next_scope(self, schedd: str) -> Scope:
        """What the next query of this schedd has to cover"""
        return union([t.next_scope() for t in self.schedds[schedd].values()])

    def tracker_of(self, job: DroneJob) -> JobTracker:
        return self.trackers[job.drone.site, job.machine_type]

    def handle(self, event: Event, now: float) -> Outcome:
        """The first three cases come for each drone at each heartbeat"""
        out = Outcome(now)
        match event:
            case events.StatusAsked():
                tracker = self.tracker_of(event.job)
                job_actions.status(tracker, event.job, event.followed_up, out)
            case events.RatiosAsked():
                self.overlay.ratios_asked(event.uuid, out)
            case events.MachineStatusAsked():
                self.overlay.status_asked(event.uuid, out)

            case events.DroneIntroduced(known):
                self.trackers[known.site, known.machine_type].track(known, out)
            case events.DeployAsked(job, waiting_since):
                job_actions.deploy(self.tracker_of(job), job, waiting_since, out)
            case events.StopAsked(job):
                job_actions.stop(job, out)
            case events.TerminateAsked(job):
                job_actions.terminate(job, out)
            case events.IntegrateAsked(uuid):
                self.overlay.integrate(uuid, out)
            case events.DrainAsked(uuid):
                self.overlay.drain_asked(uuid, out)

            case events.RegistryRead(drones, more_follow):
                self._restore(drones, out)
                if not more_follow:
                    self._end_restore()
            case events.OrdersChanged(in_force):
                self._follow(in_force, out)
            case events.QueueAnswered():
                self._queue_answered(event, out)
            case events.QueueFailed(schedd, error):
                for tracker in self.schedds[schedd].values():
                    tracker.outage(error, out)
            case events.DetailsFound(jobs, found):
                for details in found:
                    if (asked := jobs.get(details.job.id)) is not None:
                        self.tracker_of(asked).learn(asked, details, out)
            case events.CollectorAnswered(address, answer):
                self.overlay.collectors.answered(address, answer, out)
            case events.CollectorFailed(address, error):
                self.overlay.collectors.failed(address, error, out)
            case events.CollectorsPolled(addresses):
                self.overlay.end_round(addresses, out)
            case events.ScheddIntervalFound(seconds):
                self.overlay.witnesses.schedd_interval = seconds
            case events.OverlayScheddQueried(schedd):
                self.overlay.witnesses.asked(schedd, now)
            case events.OverlayScheddAnswered(schedd, payloads):
                self.overlay.witness_answered(schedd, payloads, out)

            case events.ActionsProposed(site, acts, since):
                for act in gate.admit(self.sites[site], acts, since, out):
                    if act.action is Action.SUSPEND and act.job is not None:
                        job_actions.stopped(act.job, out)
                    out.instructions.append(act)
            case events.SubmitBegan(submitted):
                for job in submitted:
                    job_phases.submit_began(job, out)
            case events.SubmitEnded(submitted, ids, refused):
                for number, job in enumerate(submitted):
                    job_id = ids[number] if ids else None
                    job_phases.submit_ended(job, job_id, refused, out)
            case events.DeployFailed(job, queue_known, error):
                tracker = self.tracker_of(job)
                job_actions.deploy_failed(tracker, job, queue_known, error, out)
            case events.ActionsEnded(site, schedd, acts, unmoved):
                tracker = self.schedds[schedd][site]
                for act in acts:
                    job_actions.action_ended(
                        tracker, act, unmoved.get(act.ad.identity), out
                    )
            case events.DrainSent(uuid):
                if (drone := self.drones.get(uuid)) and drone.startd:
                    startd_phases.drain_sent(drone.startd, out)
            case _:
                raise TypeError(f"the core does not handle {event}")
        return out

    def _restore(self, drones: Sequence[KnownDrone], out: Outcome) -> None:
        overlay = self._overlay
        for known in drones:
            kind = known.site, known.machine_type
            if (tracker := self.trackers.get(kind)) is not None:
                if tracker.awaits_registry:
                    tracker.restore(known, out)
            elif (site := self.sites.get(known.site)) is not None:
                # Its job is no orphan, and its row in the registry keeps its id.
                site.known.add(known.uuid)
                if known.job_id is not None:
                    site.job_ids.note(known.job_id, known.uuid)
            if kind in self._configured:
                if overlay is not None and overlay.awaits_registry:
                    overlay.restore(known, out)
            elif known.uuid not in self.unmanaged:
                self.unmanaged.add(known.uuid)
                out.note(
                    *(Reason.UNMANAGED, known.site, known.uuid),
                    machine_type=known.machine_type,
                )

    def _end_restore(self) -> None:
        for part in (*self.trackers.values(), self._overlay):
            if part is not None:
                part.awaits_registry = False
        for site in self.sites.values():
            site.job_ids.complete = site.settings.registry is not None

    def _follow(self, in_force: Sequence[Order], out: Outcome) -> None:
        """The windows for absence start afresh where their pause begins or ends"""
        before = self.orders.pauses
        self.orders.replace(in_force, out)

        @cache
        def changed(site: str) -> bool:
            was_paused = any(
                pause.pauses(OrderKind.SHUTDOWNS, site) for pause in before
            )
            return was_paused != self.orders.paused(OrderKind.SHUTDOWNS, site)

        for drone in (drone for drone in self.drones.values() if changed(drone.site)):
            if drone.job is not None:
                drone.job.absence.restart(out.now)
            if drone.startd is not None:
                self.overlay.restart_windows(drone.startd, out)

    def _queue_answered(self, event: events.QueueAnswered, out: Outcome) -> None:
        """The work is by the job, not by the job and site: sites can be many"""
        answer, trackers = event.answer, self.schedds[event.schedd]
        strangers = set(answer.tagged)
        for tracker in trackers.values():
            strangers.difference_update(tracker.jobs)
        untracked: dict[str | None, dict[str, list[Job]]] = defaultdict(dict)
        for uuid in sorted(strangers):
            for ad in answer.tagged_for(uuid):
                untracked[ad.site].setdefault(uuid, []).append(ad)
        for name, tracker in trackers.items():
            if name in event.blind_to:
                tracker.outage("our queries lack jobs that we have submitted", out)
            elif name in answer.scope.sites:
                tracker.observe(answer, untracked[name], out)

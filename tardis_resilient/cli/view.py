"""One look at the registry, the queues and the collectors.

The answers go to a private instance of the daemon's core. So jobs and slots are matched
to drones by the same rules as in the daemon. The core's instructions are ignored, so a
look changes nothing.
"""

import asyncio
from dataclasses import dataclass, field
from itertools import chain

from ..clock import now
from ..condor.interface import Collectors, Schedd
from ..control.site.routes import Routes
from ..core.fleet import Fleet
from ..core.job.identity import job_to_keep, jobs_of
from ..core.model import events
from ..core.model.ads import Job, JobStatus, Slot, startds_of
from ..core.model.drone import slot_status
from ..core.model.scope import QueueAnswer
from ..core.startd.collector_age import UNBROKEN_RUN
from ..failures import Failure
from ..host import registry
from .config.setup import Setup
from .daemons import CollectorReport, ScheddReport
from .names import spellings_of_host
from .progress import waiting_for

#: The first query of a schedd finds the jobs with our tag. If a drone has no such job,
#: a second query looks for jobs that TARDIS's own adapter has submitted.
_MOST_QUERIES = 2


@dataclass
class DroneView:
    """What the registry and the queue say about one drone."""

    uuid: str
    site: str
    #: None if the registry lacks the drone, or could not be read.
    entry: registry.Entry | None = None
    #: The drone's jobs in the queue. The job that the daemon would keep comes first.
    jobs: list[Job] = field(default_factory=list)
    #: Whether the drone's schedd has answered.
    queue_known: bool = False
    #: The labels of the schedds that have a job of the drone.
    schedds: tuple[str, ...] = ()

    @property
    def job_ids(self) -> list[str]:
        """The ids in the queue, or the id in the registry if the queue is unknown."""
        if self.queue_known or not (self.entry and self.entry.drone.job_id):
            return [job.id for job in self.jobs]
        return [self.entry.drone.job_id]

    @property
    def status(self) -> JobStatus | None:
        """The status of the job that the daemon would keep. None if we saw no job."""
        return self.jobs[0].status if self.jobs else None


class View:
    """The drones of one configuration. Call ``read_registry``, then ``ask_pools``.

    Neither method raises if a source fails. The error is kept in the view instead.

    :param only: the one site to look at, or None for all sites
    """

    def __init__(self, setup: Setup, only: str | None = None):
        self._setup, self._only = setup, only
        self.fleet = Fleet(set(setup.machine_types))
        #: The schedds of the sites, by label.
        self.schedds: dict[str, Schedd] = {}
        #: The drones of the registry, and those that only a tagged job names, by uuid.
        self.drones: dict[str, DroneView] = {}
        #: The tagged jobs that name a machine type which the configuration lacks.
        self.jobs_of_other_daemons: list[Job] = []
        self.collector_reports: list[CollectorReport] = []
        self.schedd_reports: list[ScheddReport] = []
        #: Whether the registry exists and has been read.
        self.registry_read = False
        #: Why the registry could not be read. None if reading it has not failed.
        self.registry_error: str | None = None
        #: The remedy for each error of a collector or schedd. Empty if none is known.
        self.remedies: dict[str, str] = {}
        routes = Routes()
        for site in setup.sites:
            for name, machine_type in site.machine_types.items():
                schedd = routes.schedd_for(site, machine_type)
                if only not in (None, site.name):
                    continue  # The labels of the other schedds depend on this one's.
                self.schedds[schedd.label] = schedd
                self.fleet.add_machine_type(site, name, schedd.label, now())
                if jdl := setup.jdls.get((site.name, name)):
                    read = events.JdlRead(site.name, name, jdl.names_drone, jdl.is_grid)
                    self.fleet.handle(read, now())
        if setup.overlay and setup.collectors:
            self.fleet.add_overlay(setup.overlay)

    async def read_registry(self) -> None:
        """Add the drones of TARDIS's registry, if the configuration has a registry."""
        if (path := self._setup.registry) is None:
            return
        try:
            entries = await registry.load(path, traceless=True)
        except Failure as failure:
            self.registry_error = str(failure)
            return
        self.registry_read = path.exists()
        entries = [each for each in entries if self._only in (None, each.drone.site)]
        for entry in entries:
            known = entry.drone
            self.drones[known.uuid] = DroneView(known.uuid, known.site, entry)
        self.fleet.handle(events.RegistryRead([e.drone for e in entries]), now())

    async def ask_pools(self) -> None:
        """Query all schedds and all collectors at the same time."""
        queries = [self._ask_schedd(schedd) for schedd in self.schedds.values()]
        if self.fleet.has_overlay and self._setup.collectors:
            queries.append(self._ask_collectors(self._setup.collectors))
        await asyncio.gather(*queries)

    @property
    def overlay_known(self) -> bool:
        """Whether at least one collector has answered."""
        return self.fleet.has_overlay and bool(self.fleet.overlay.sources)

    @property
    def errors(self) -> dict[str, str]:
        """The error of each collector and schedd that gave no answer, by its name."""
        errors = {f"the collector {c.address}": c.error for c in self.collector_reports}
        errors |= {f"the schedd {s.name}": s.error for s in self.schedd_reports}
        return {name: error for name, error in errors.items() if error}

    def slot_of(self, uuid: str) -> Slot | None:
        """Return the drone's slot, or None if no collector has listed one."""
        return self.fleet.overlay.slots.get(uuid) if self.overlay_known else None

    def host_of(self, drone: DroneView) -> str | None:
        """Return the host in the drone's slot ad, or else that of its job, or None."""
        slot = self.slot_of(drone.uuid)
        of_job = drone.jobs[0].host if drone.jobs else None
        return slot.host if slot and slot.host else of_job

    def hosts_of(self, drone: DroneView) -> list[str]:
        """Return where the drone runs now, by its jobs and then by its slot ads."""
        slot = self.slot_of(drone.uuid)
        startds = startds_of(slot) if slot else ()
        hosts = [job.host for job in drone.jobs]
        hosts += (startd.host for startd in startds if not startd.superseded)
        return list(dict.fromkeys(host.lower() for host in hosts if host))

    def drones_on(self, host: str) -> list[DroneView]:
        """Return the drones that run on the host that an operator has typed."""
        hosts = {uuid: self.hosts_of(drone) for uuid, drone in self.drones.items()}
        spellings = spellings_of_host(host, set(chain.from_iterable(hosts.values())))
        return [self.drones[u] for u in hosts if spellings.intersection(hosts[u])]

    def lacks_slot(self, uuid: str) -> bool:
        """Return whether the daemon would count the drone as missing from the overlay.

        That is so if a collector has answered, and the drone has no usable slot.
        """
        return self.overlay_known and slot_status(self.slot_of(uuid)) is None

    def _note_failure(self, failure: Failure) -> str:
        """Keep the failure's remedy, and return its message."""
        self.remedies[str(failure)] = failure.remedy
        return str(failure)

    async def _ask_collectors(self, source: Collectors) -> None:
        """Find the addresses of the collectors, and query each collector once."""
        try:
            with waiting_for("COLLECTOR_HOST"):
                addresses = await source.addresses()
        except Failure as failure:
            report = CollectorReport("COLLECTOR_HOST", self._note_failure(failure))
            self.collector_reports = [report]
            return
        self.collector_reports = await asyncio.gather(
            *(self._ask_collector(source, address) for address in addresses)
        )
        self.fleet.handle(events.RoundEnded(addresses), now())

    async def _ask_collector(self, source: Collectors, address: str) -> CollectorReport:
        """Query one collector, and report its age as the core sees it."""
        try:
            with waiting_for(f"the collector {address}"):
                answer = await source.query(address)
        except Failure as failure:
            return CollectorReport(address, self._note_failure(failure))
        at = now()
        self.fleet.handle(events.CollectorAnswered(address, answer), at)
        report = CollectorReport(address, slots=len(answer.slots))
        collector = self.fleet.overlay.collectors.get(address)
        if collector.age.signal != UNBROKEN_RUN:
            age = collector.age.at(at)
            report.age_seconds, report.signal = round(age), collector.age.signal
            report.trusted = collector.is_trusted(at)
            report.trusted_in_seconds = round(max(collector.warmup - age, 0))
        return report

    async def _ask_schedd(self, schedd: Schedd) -> None:
        """Query one schedd, and add its jobs to their drones."""
        trackers = self.fleet.schedds[schedd.label]
        report = ScheddReport(schedd.label, sites=list(trackers))
        self.schedd_reports.append(report)
        tracked = [(t, job) for t in trackers.values() for job in t.jobs.values()]
        for _ in range(_MOST_QUERIES):
            began = now()
            scope = self.fleet.handle(events.QueueQueryBegan(schedd.label), began).reply
            try:
                with waiting_for(f"the schedd {schedd.label}"):
                    answer = QueueAnswer(await schedd.queue(scope), scope, began, now())
            except Failure as failure:
                report.error = self._note_failure(failure)
                return
            self.fleet.handle(events.QueueAnswered(schedd.label, answer), now())
            if all(job.observed for _, job in tracked):
                break
        found = {uuid: answer.tagged_for(uuid) for uuid in answer.tagged}
        for tracker, job in tracked:
            names_drone = tracker.site.jdl_names_drone(job)
            found[job.drone.uuid] = jobs_of(job, answer, names_drone) or []
        for uuid, ads in found.items():
            if uuid not in self.drones:
                if self.fleet.is_of_another_daemon(ads[0]):
                    self.jobs_of_other_daemons += ads
                    continue
                self.drones[uuid] = DroneView(uuid, ads[0].site or "")
            self._add_jobs(self.drones[uuid], ads)
            self.drones[uuid].schedds += (schedd.label,) if ads else ()
            report.jobs += len(ads)

    def _add_jobs(self, drone: DroneView, ads: list[Job]) -> None:
        """Add the jobs from one schedd. A drone can have jobs at several schedds."""
        drone.queue_known = True
        if by_id := {ad.id: ad for ad in (*ads, *drone.jobs)}:
            current = drone.entry.drone.job_id if drone.entry else None
            kept = job_to_keep(by_id.values(), current)
            drone.jobs = sorted(by_id.values(), key=lambda ad: ad is not kept)

"""One look at registry, queues and collectors, through a core of our own.

Its instructions are not followed, so nothing is changed.
"""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ..condor.interface import Collectors, Schedd
from ..control.site.routes import Routes
from ..core.fleet import Fleet
from ..core.job.identity import QueueAnswer, job_to_keep
from ..core.model import events
from ..core.model.ads import Job, Slot
from ..core.startd.collector_age import UNBROKEN_RUN
from ..failures import Failure
from ..host import registry
from ..pacing import now
from ..wording import escape_control, format_duration
from .config.setup import Setup
from .mismatches import Mismatch, mismatch_of
from .progress import waiting_for
from .screen import Screen

#: the first query finds tagged jobs, and the second those of the stock adapter
_MOST_QUERIES = 2


@dataclass
class CollectorReport:
    address: str
    error: str | None = None
    #: a lower bound; none if the collector gives no signal
    age_seconds: int | None = None
    signal: str | None = None
    trusted: bool = False
    trusted_in_seconds: int | None = None
    slots: int = 0


@dataclass
class ScheddReport:
    name: str
    sites: list[str]
    error: str | None = None
    jobs: int = 0


@dataclass
class DroneView:
    uuid: str
    site: str
    entry: registry.Entry | None = None
    #: first the one that the daemon keeps
    jobs: list[Job] = field(default_factory=list)
    #: whether its schedd has answered
    queue_known: bool = False

    @property
    def job_ids(self) -> list[str]:
        """By the registry, if the queue is not known"""
        if self.queue_known or not (self.entry and self.entry.drone.job_id):
            return [job.id for job in self.jobs]
        return [self.entry.drone.job_id]


class View:
    def __init__(self, setup: Setup):
        self._setup = setup
        self.fleet = Fleet(set(setup.machine_types))
        #: by label
        self.schedds: dict[str, Schedd] = {}
        self.drones: dict[str, DroneView] = {}
        self.collector_reports: list[CollectorReport] = []
        self.schedd_reports: list[ScheddReport] = []
        self.registry_read = False
        self.registry_error: str | None = None
        #: by the error of a collector or schedd, if its cause is known
        self.remedies: dict[str, str] = {}
        routes = Routes()
        for site in setup.sites:
            for name, machine_type in site.machine_types.items():
                schedd = routes.schedd_for(site, machine_type)
                self.schedds[schedd.label] = schedd
                tracker = self.fleet.add_machine_type(site, name, schedd.label, now())
                if (jdl := setup.jdls.get((site.name, name))) and jdl.names_drone:
                    tracker.site.naming_types.add(name)
        if setup.overlay and setup.collectors:
            self.fleet.add_overlay(setup.overlay)

    async def read_registry(self) -> None:
        if (path := self._setup.registry) is None:
            return
        try:
            entries = await registry.load(path, traceless=True)
        except Failure as failure:
            self.registry_error = str(failure)
            return
        self.registry_read = path.exists()
        for entry in entries:
            known = entry.drone
            self.drones[known.uuid] = DroneView(known.uuid, known.site, entry)
        self.fleet.handle(events.RegistryRead([e.drone for e in entries]), now())

    async def ask_pools(self) -> None:
        looks = [self._ask_schedd(schedd) for schedd in self.schedds.values()]
        if self.fleet.has_overlay and self._setup.collectors:
            looks.append(self._ask_collectors(self._setup.collectors))
        await asyncio.gather(*looks)

    @property
    def overlay_known(self) -> bool:
        return self.fleet.has_overlay and bool(self.fleet.overlay.sources)

    @property
    def errors(self) -> dict[str, str]:
        """Of the collectors and schedds that gave no answer"""
        errors = {f"the collector {c.address}": c.error for c in self.collector_reports}
        errors |= {f"the schedd {s.name}": s.error for s in self.schedd_reports}
        return {name: error for name, error in errors.items() if error}

    def slot_of(self, uuid: str) -> Slot | None:
        return self.fleet.overlay.slots.get(uuid) if self.overlay_known else None

    def mismatch(self, drone: DroneView) -> Mismatch | None:
        known = drone.entry.drone if drone.entry else None
        return mismatch_of(
            self.fleet, drone.uuid, known, drone.jobs, registry_read=self.registry_read
        )

    def _error(self, failure: Failure) -> str:
        self.remedies[str(failure)] = failure.remedy
        return str(failure)

    async def _ask_collectors(self, source: Collectors) -> None:
        try:
            with waiting_for("COLLECTOR_HOST"):
                addresses = await source.addresses()
        except Failure as failure:
            report = CollectorReport("COLLECTOR_HOST", self._error(failure))
            self.collector_reports = [report]
            return
        self.collector_reports = await asyncio.gather(
            *(self._ask_collector(source, address) for address in addresses)
        )
        self.fleet.handle(events.CollectorsPolled(addresses), now())

    async def _ask_collector(self, source: Collectors, address: str) -> CollectorReport:
        try:
            with waiting_for(f"the collector {address}"):
                answer = await source.query(address)
        except Failure as failure:
            return CollectorReport(address, self._error(failure))
        self.fleet.handle(events.CollectorAnswered(address, answer), at := now())
        report = CollectorReport(address, slots=len(answer.slots))
        trust = self.fleet.overlay.collectors[address].trust
        if trust.signal != UNBROKEN_RUN:
            report.age_seconds, report.signal = round(trust.age(at)), trust.signal
            report.trusted = trust.trusted(at)
            report.trusted_in_seconds = round(max(trust.warmup - trust.age(at), 0))
        return report

    async def _ask_schedd(self, schedd: Schedd) -> None:
        trackers = self.fleet.schedds[schedd.label]
        self.schedd_reports.append(report := ScheddReport(schedd.label, list(trackers)))
        tracked = [(t, job) for t in trackers.values() for job in t.jobs.values()]
        for _ in range(_MOST_QUERIES):
            scope, began = self.fleet.next_scope(schedd.label), now()
            try:
                with waiting_for(f"the schedd {schedd.label}"):
                    answer = QueueAnswer(await schedd.queue(scope), scope, began, now())
            except Failure as failure:
                report.error = self._error(failure)
                return
            self.fleet.handle(events.QueueAnswered(schedd.label, answer), now())
            if all(job.observed for _, job in tracked):
                break
        found = {uuid: answer.tagged_for(uuid) for uuid in answer.tagged}
        for tracker, job in tracked:
            found[job.drone.uuid] = answer.jobs_of(job, tracker.names(job)) or []
        for uuid, ads in found.items():
            if uuid not in self.drones:
                self.drones[uuid] = DroneView(uuid, ads[0].site or "")
            self._add_jobs(self.drones[uuid], ads)
            report.jobs += len(ads)

    def _add_jobs(self, drone: DroneView, ads: list[Job]) -> None:
        drone.queue_known = True
        if by_id := {ad.id: ad for ad in (*ads, *drone.jobs)}:
            current = drone.entry.drone.job_id if drone.entry else None
            kept = job_to_keep(by_id.values(), current)
            drone.jobs = sorted(by_id.values(), key=lambda ad: ad is not kept)


def show_daemons(
    screen: Screen, collectors: list[CollectorReport], schedds: list[ScheddReport]
) -> None:
    for collector in collectors:
        if collector.error:
            told = f"no answer: {collector.error}"
        elif collector.age_seconds is None:
            told = "age unknown; trusted after a warm-up of unbroken answers"
        else:
            left = collector.trusted_in_seconds or 0
            until = f"{datetime.now() + timedelta(seconds=left):%H:%M:%S}"
            told = (
                f"at least {format_duration(collector.age_seconds)} old,"
                f" by {collector.signal}; "
                + ("trusted" if collector.trusted else f"not trusted until {until}")
                + f"; slots: {collector.slots}"
            )
        screen.line(
            told, "bold", lead=f"Collector {escape_control(collector.address)}: "
        )
    for schedd in schedds:
        told = f"jobs of {', '.join(schedd.sites)}: {schedd.jobs}"
        if schedd.error:
            told = f"no answer: {schedd.error}"
        screen.line(told, "bold", lead=f"Schedd {escape_control(schedd.name)}: ")

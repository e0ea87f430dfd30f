"""One look at registry, queues and collectors, which changes none of them"""

import asyncio
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from .. import condor, registry
from ..condor.classads import around
from ..condor.interface import (
    EVERYWHERE,
    Collectors,
    Job,
    Schedd,
    Scope,
    Slot,
    livelier,
    parse_job_id,
)
from ..failures import Failure
from ..overlay.trust import UNBROKEN_RUN, Trust
from ..pacing import now
from ..settings import SiteSettings
from ..site.plant import schedd_key
from ..site.snapshot import Snapshot
from ..site.verdicts import Record
from .setup import Setup


@dataclass
class CollectorView:
    address: str
    error: str | None = None
    #: a lower bound; none if the collector gives no signal
    age_seconds: int | None = None
    signal: str | None = None
    trusted: bool = False
    trusted_in_seconds: int | None = None
    slots: int = 0


@dataclass
class ScheddView:
    name: str
    sites: list[str]
    error: str | None = None
    jobs: int = 0


@dataclass
class DroneView:
    uuid: str
    site: str
    entry: registry.Entry | None = None
    jobs: list[Job] = field(default_factory=list)
    #: whether its schedd has answered
    queue_known: bool = False


@dataclass
class View:
    collectors: list[CollectorView] = field(default_factory=list)
    schedds: list[ScheddView] = field(default_factory=list)
    drones: dict[str, DroneView] = field(default_factory=dict)
    #: none if no collector has answered
    slots: dict[str, Slot] | None = None
    registry_known: bool = False
    registry_error: str | None = None
    #: by the error of a collector or schedd, if its cause is known
    remedies: dict[str, str] = field(default_factory=dict)
    #: the collector that gave each drone's slot ad
    listed_by: dict[str, str] = field(default_factory=dict)

    def note(self, failure: Failure) -> str:
        self.remedies[str(failure)] = failure.remedy
        return str(failure)


@dataclass
class Route:
    """A schedd, and the machine types of each site that use it"""

    schedd: Schedd
    machine_types: dict[str, set[str]] = field(default_factory=dict)


def routes(sites: Iterable[SiteSettings]) -> list[Route]:
    found: dict[Hashable, Route] = {}
    for site in sites:
        for machine_type in site.machine_types.values():
            if (key := schedd_key(site, machine_type)) not in found:
                schedd = condor.connect_schedd(site.access, machine_type.schedd)
                found[key] = Route(schedd)
            found[key].machine_types.setdefault(site.name, set()).add(machine_type.name)
    return list(found.values())


async def look(setup: Setup) -> View:
    view = View()
    if setup.registry is not None:
        try:
            for entry in await registry.load(setup.registry, traceless=True):
                view.drones[entry.uuid] = DroneView(entry.uuid, entry.site, entry)
            view.registry_known = setup.registry.exists()
        except Failure as failure:
            view.registry_error = str(failure)
    looks = [_look_at_schedd(route, setup, view) for route in routes(setup.sites)]
    if setup.overlay and setup.collectors:
        warmup = setup.overlay.collector_warmup
        looks.append(_look_at_overlay(setup.collectors, warmup, view))
    await asyncio.gather(*looks)
    return view


async def _look_at_overlay(collectors: Collectors, warmup: float, view: View) -> None:
    async def ask(collector: CollectorView) -> None:
        try:
            survey = await collectors.survey(collector.address)
        except Failure as failure:
            collector.error = view.note(failure)
            return
        trust = Trust(warmup)
        trust.answer(survey.starts, 0)
        collector.slots = len(survey.slots)
        if trust.signal != UNBROKEN_RUN:
            collector.age_seconds, collector.signal = round(trust.age(0)), trust.signal
            collector.trusted = trust.trusted(0)
            collector.trusted_in_seconds = round(max(warmup - trust.age(0), 0))
        view.slots = slots = view.slots or {}
        for uuid, slot in survey.slots.items():
            slots[uuid] = livelier(slots.get(uuid, slot), slot)
            view.listed_by[uuid] = collector.address

    try:
        view.collectors = [CollectorView(a) for a in await collectors.addresses()]
    except Failure as failure:
        view.collectors = [CollectorView("COLLECTOR_HOST", view.note(failure))]
    else:
        await asyncio.gather(*map(ask, view.collectors))


async def _look_at_schedd(route: Route, setup: Setup, view: View) -> None:
    sites = tuple(route.machine_types)
    view.schedds.append(seen := ScheddView(route.schedd.label, list(sites)))
    entries = [
        drone.entry
        for drone in view.drones.values()
        if drone.entry
        and drone.entry.machine_type in route.machine_types.get(drone.site, ())
    ]
    try:
        tagged = await _snapshot(route.schedd, Scope(sites))
        jobs = {uuid: tagged.tagged_for(uuid) for uuid in tagged.tagged}
        if rest := [entry for entry in entries if entry.uuid not in jobs]:
            jobs |= await _untagged(route.schedd, sites, rest, setup)
    except Failure as failure:
        seen.error = view.note(failure)
        return
    seen.jobs = sum(map(len, jobs.values()))
    for uuid, found in jobs.items():
        drone = view.drones.setdefault(uuid, DroneView(uuid, found[0].site or ""))
        drone.jobs += (j for j in found if j.id not in {k.id for k in drone.jobs})
        drone.queue_known = True
    for entry in entries:
        view.drones[entry.uuid].queue_known = True


async def _snapshot(schedd: Schedd, scope: Scope) -> Snapshot:
    began = now()
    return Snapshot(await schedd.queue(scope), scope, began, now())


async def _untagged(
    schedd: Schedd, sites: tuple[str, ...], entries: list[registry.Entry], setup: Setup
) -> Mapping[str, list[Job]]:
    """The jobs that the stock adapter submitted for these drones"""
    ids = [parse_job_id(entry.job_id) for entry in entries]
    stretches = (EVERYWHERE,) if None in ids else around(filter(None, ids))
    snapshot = await _snapshot(schedd, Scope(sites, stretches, names=True))
    found = {}
    for entry in entries:
        record = Record.of(entry.uuid, entry.machine_type, *entry[4:], started=0)
        template = setup.jdls.get((entry.site, entry.machine_type))
        if job := snapshot.job_of(record, bool(template and template.names_drone)):
            found[entry.uuid] = [job]
    return found

"""Warn of the payloads that a drain would evict, for ``check`` and for ``drain``.

``condor/retirement.py`` has the rule. This module fetches what the rule needs for the
living startds of some drones, and puts the result into words.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ..condor.interface import Collectors
from ..condor.retirement import JobTimes, SlotTimes, evictions
from ..core.model.ads import startds_of
from ..core.model.instructions import Drain
from ..core.payload.running_jobs import startd_key
from ..failures import Failure
from ..wording import abbreviate, excerpt, format_duration
from . import progress
from .findings import Findings
from .view import View

#: An eviction is *soon* if it can come within this many seconds.
SOON = 30 * 60
#: The warnings name this many payloads that are evicted at once, and as many others.
_MOST_NAMED = 10


@dataclass
class PayloadToEvict:
    """A payload that the drain evicts at once or soon, unless it finishes before."""

    job_id: str
    schedd: str
    owner: str
    #: The seconds from now to the eviction. Both are 0 if it comes at once.
    earliest_seconds: int
    latest_seconds: int

    @property
    def when(self) -> str:
        first, last = map(format_duration, (self.earliest_seconds, self.latest_seconds))
        if not self.latest_seconds:
            return "at once"
        return f"in {last}" if first == last else f"in {first} to {last}"


@dataclass
class Forecast:
    """What a drain would do to the payloads of one drone."""

    evictions: list[PayloadToEvict] = field(default_factory=list)
    #: Why ``evictions`` may lack payloads or have wrong times. None if we know all.
    unknown: str | None = None


class Startds:
    """The living startds of some drones, with all their slots. Call ``ask`` first."""

    def __init__(self, source: Collectors, view: View, drones: Iterable[str]):
        self._source, self._overlay = source, view.fleet.overlay
        self._drones = [uuid for uuid in drones if uuid in self._overlay.slots]
        self._drains = [
            drain for uuid in self._drones for drain in self._overlay.drains_for(uuid)
        ]
        #: The slots by collector, and by the name and the endpoint of their startd.
        self._slots: dict[tuple[str, str, str], list[SlotTimes]] = defaultdict(list)
        #: Why a collector or a schedd gave no answer, by its address or its name.
        self._collector_errors: dict[str, str] = {}
        self._schedd_errors: dict[str, str] = {}
        #: The running jobs of the schedds that have answered, by ``GlobalJobId``.
        self._jobs: dict[str, JobTimes] = {}

    async def ask(self) -> None:
        """Fetch the slots from each collector through which a startd is drained."""
        collectors = {drain.collector for drain in self._drains}
        await asyncio.gather(*map(self._ask_collector, collectors))

    async def _ask_collector(self, address: str) -> None:
        try:
            with progress.waiting_for(f"the collector {address}"):
                slots = await self._source.slot_times(address)
        except Failure as failure:
            error = f"the collector {address} gave no answer: {failure}"
            self._collector_errors[address] = error
            return
        for slot in slots:
            startd = startd_key(slot.name, slot.address)
            self._slots[(address, *startd)].append(slot)

    def _slots_of(self, drain: Drain) -> list[SlotTimes]:
        startd = startd_key(drain.slot.name, drain.slot.address)
        return self._slots[(drain.collector, *startd)]

    def warn_of_settings(self, findings: Findings) -> None:
        """Warn of the drones that have a slot on which a drain evicts every payload."""
        for error in self._collector_errors.values():
            findings.warning(
                f"Cannot read the drones' retirement time, because {error}",
                "Run this again.",
            )
        found = [
            (drain.uuid, slot)
            for drain in self._drains
            for slot in self._slots_of(drain)
            if slot.evicts_every_payload
        ]
        if found:
            retirement = _span([slot.retirement or 0 for _, slot in found])
            drones = abbreviate(sorted({uuid for uuid, _ in found}))
            vacates = [slot.vacate for _, slot in found if slot.vacate is not None]
            vacate = f" of {_span(vacates)}" if vacates else ""
            findings.warning(
                f"These drones advertise a MaxJobRetirementTime of {retirement}, which"
                f" does not exceed their MachineMaxVacateTime{vacate}, so each drain"
                f" immediately evicts their payloads: {drones}",
                "Set MAXJOBRETIREMENTTIME in the drones' configuration to more than the"
                " run time of your longest payload plus MachineMaxVacateTime, as"
                " examples/drone.conf does.",
            )

    def warn_of_dead(self, findings: Findings) -> None:
        """Name the startds that a drain leaves out, because they count as dead."""
        if dead := [
            startd.name
            for uuid in self._drones
            for startd in startds_of(self._overlay.slots[uuid])
            if startd.superseded
        ]:
            findings.warning(
                "These startds count as dead, because they have sent no ad since"
                f" another startd of their drone started: {abbreviate(dead)}",
                "The plan leaves them out. If one is alive, wait for its next ad.",
            )

    async def forecasts(self) -> dict[str, Forecast]:
        """Ask the schedds of the payloads, and return a forecast for each drone."""
        slots = (slot for drain in self._drains for slot in self._slots_of(drain))
        names = {slot.payload.schedd for slot in slots if slot.payload}
        await asyncio.gather(*map(self._ask_schedd, names))
        forecasts: dict[str, Forecast] = defaultdict(Forecast)
        for drain in self._drains:
            self._add_startd(forecasts[drain.uuid], drain)
        return dict(forecasts)

    async def _ask_schedd(self, name: str) -> None:
        schedd = next((s for s in self._overlay.schedds if s.name == name), None)
        label = f"the overlay's schedd {excerpt(name)}"
        if schedd is None:
            self._schedd_errors[name] = f"no collector has the address of {label}"
            return
        try:
            with progress.waiting_for(label):
                self._jobs |= await self._source.job_times(name, schedd.address)
        except Failure as failure:
            self._schedd_errors[name] = f"{label} gave no answer: {failure}"

    def _add_startd(self, forecast: Forecast, drain: Drain) -> None:
        """Add the evictions on one startd to the forecast for its drone."""
        outdated = "the slot ads do not show the present job of each claimed slot"
        found = evictions(self._slots_of(drain), self._jobs)
        if error := self._collector_errors.get(drain.collector):
            forecast.unknown = error
        elif len(found) < drain.slot.payloads:
            forecast.unknown = outdated
        for payload, earliest, latest, vacate_known in found:
            if earliest <= SOON:
                forecast.evictions.append(
                    PayloadToEvict(
                        payload.job_id, payload.schedd, payload.owner, earliest, latest
                    )
                )
            if payload.global_id not in self._jobs:
                forecast.unknown = self._schedd_errors.get(payload.schedd, outdated)
            elif not vacate_known:
                forecast.unknown = "a vacate time is not a plain number"


def _span(values: Collection[int]) -> str:
    least, most = min(values), max(values)
    return f"{most} seconds" if least == most else f"{least} to {most} seconds"


def warn_of_payloads(forecasts: Mapping[str, Forecast], findings: Findings) -> None:
    """Name the first payloads that are evicted, count all, and say what is unknown.

    :param forecasts: by drone uuid
    """
    due = [(uuid, each) for uuid, f in forecasts.items() for each in f.evictions]
    due.sort(key=lambda pair: (pair[1].latest_seconds, pair[0], pair[1].job_id))
    at_once = [pair for pair in due if not pair[1].latest_seconds]
    soon = due[len(at_once) :]
    for uuid, each in (*at_once[:_MOST_NAMED], *soon[:_MOST_NAMED]):
        findings.warning(
            f"The drain would evict job {excerpt(each.job_id)} of {excerpt(each.owner)}"
            f" {each.when} (drone {uuid}, schedd {excerpt(each.schedd)})",
            "",
        )
    if due:
        counts = {"at once": at_once, f"within {format_duration(SOON)}": soon}
        total = ", ".join(f"{len(v)} {when}" for when, v in counts.items() if v)
        owners = Counter(excerpt(each.owner) for _, each in due).most_common()
        findings.warning(
            f"Payloads that the drain can evict: {total}. By owner:"
            f" {abbreviate([f'{owner} {count}' for owner, count in owners])}",
            "An evicted job has to start again. To spare a job, drain its drone after"
            " the job has finished. --json lists them all.",
        )
    unknown = defaultdict(list)
    for uuid, forecast in forecasts.items():
        if forecast.unknown:
            unknown[forecast.unknown].append(uuid)
    for reason, drones in unknown.items():
        findings.warning(
            f"Cannot tell which payloads the drain would evict on {abbreviate(drones)},"
            f" or how soon, because {reason}",
            "Any payload of these drones may be evicted at once.",
        )

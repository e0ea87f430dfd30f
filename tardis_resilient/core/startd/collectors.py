"""The overlay's collectors: what each has last said, and which can show absence"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..job.status import job_has_ended, merge_ads
from ..model.ads import CollectorAnswer, Slot
from ..model.drone import Drone, Drones, StartdPhase
from ..model.outage import Incidents
from ..model.outcome import Outcome
from ..model.reasons import Reason
from .collector_age import CollectorAge


class Source(NamedTuple):
    """A collector that has answered in a round"""

    slots: Mapping[str, Slot]
    #: since when it has been trusted, through any outages; infinite if it is not
    trusted_since: float
    #: whether it is young and new to us, which explains any absence by itself
    just_started: bool
    #: when its warm-up ends
    warm_at: float


class Round(NamedTuple):
    """What all collectors have said in one round of queries"""

    #: by address; and the addresses of all, silent or not
    sources: Mapping[str, Source]
    addresses: frozenset[str]
    #: by drone uuid
    slots: Mapping[str, Slot]
    #: addresses, by name
    schedds: Mapping[str, str]


@dataclass
class Collector:
    trust: CollectorAge
    incidents: Incidents
    #: an answer that no round has used yet, and whether it was trusted as it came
    unused: CollectorAnswer | None = None
    trusted: bool | None = None
    trusted_since: float = math.inf
    #: its start as we first found it, and put off by each outage
    first_start: float = math.inf
    failing_since: float | None = None
    #: ``CollectorAge.epoch`` in the last round that had an answer of it
    epoch: int = 0


class Collectors:
    def __init__(self, warmup: float, drones: Drones):
        self._warmup, self._drones = warmup, drones
        self._by_address: dict[str, Collector] = {}

    def __getitem__(self, address: str) -> Collector:
        if address not in self._by_address:
            self._by_address[address] = Collector(
                CollectorAge(self._warmup), Incidents("collector", address)
            )
        return self._by_address[address]

    def answered(self, address: str, answer: CollectorAnswer, out: Outcome) -> None:
        collector = self[address]
        trust, collector.unused = collector.trust, answer
        if restarted := trust.answer(answer.starts, out.now):
            in_outage = collector.incidents.restarted(self._listed_by(address))
        collector.incidents.answered(out)
        if restarted:
            out.note(Reason.COLLECTOR_RESTARTED, collector=address, in_outage=in_outage)
        trusted, age = trust.trusted(out.now), trust.age(out.now)
        if restarted or trusted != collector.trusted:
            out.note(
                Reason.COLLECTOR_TRUSTED if trusted else Reason.COLLECTOR_YOUNG,
                collector=address,
                age=age,
                signal=trust.signal,
                left=max(self._warmup - age, 0),
            )
        if (failed := collector.failing_since) is not None:
            collector.first_start = min(
                collector.first_start + out.now - failed, out.now
            )
        elif collector.trusted is None:
            collector.first_start = trust.born
        collector.failing_since = None
        collector.trusted = trusted
        if restarted or not trusted:
            collector.trusted_since = math.inf
        if trusted:
            collector.trusted_since = min(collector.trusted_since, out.now)

    def failed(self, address: str, error: str, out: Outcome) -> None:
        collector = self[address]
        collector.trust.outage()
        collector.incidents.failed(error, self._listed_by(address), out)
        collector.unused = None
        if collector.failing_since is None:
            collector.failing_since = out.now

    def _listed_by(self, address: str) -> Iterator[Drone]:
        """The drones that are present, by this collector or by the registry"""
        for drone in self._drones.values():
            if (startd := drone.startd) and startd.phase is StartdPhase.PRESENT:
                if address in startd.listed_by or not startd.listed_by:
                    yield drone

    def count_kept(self, answers: Round, out: Outcome) -> None:
        """Once the phases have followed a round"""
        for address in answers.sources:
            self[address].incidents.count_kept(_is_back, out)

    def end_round(self, addresses: Sequence[str]) -> Round:
        self._by_address = {address: self[address] for address in addresses}
        slots: dict[str, Slot] = {}
        sources: dict[str, Source] = {}
        schedds: dict[str, str] = {}
        for address, collector in self._by_address.items():
            answer, collector.unused = collector.unused, None
            if answer is None:
                continue
            new = collector.epoch != collector.trust.epoch and not collector.trusted
            collector.epoch = collector.trust.epoch
            warm_at = collector.trust.born + self._warmup
            sources[address] = Source(
                answer.slots, collector.trusted_since, new, warm_at
            )
            schedds |= answer.schedds
            if not slots:
                slots.update(answer.slots)
                continue
            for uuid, slot in answer.slots.items():
                slots[uuid] = merge_ads(slots[uuid], slot) if uuid in slots else slot
        return Round(sources, frozenset(addresses), slots, schedds)

    @property
    def latest_start(self) -> float:
        """As we first found them; infinite while one has never answered"""
        return max(collector.first_start for collector in self._by_address.values())


def _is_back(drone: Drone) -> bool | None:
    """None while it may still come back"""
    startd = drone.startd
    if startd is None or startd.phase is StartdPhase.RELEASED or job_has_ended(startd):
        return False
    return startd.phase is StartdPhase.PRESENT or None

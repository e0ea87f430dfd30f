"""The overlay's collectors: what each has answered, and which ones are trusted.

A collector is *trusted* once it has run for ``grace.collector_warmup``. By then every
startd has had time to report to it, so an ad that it lacks is really missing.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..model.ads import CollectorAnswer, Slot
from ..model.drone import Drone, Drones, StartdPhase
from ..model.outage import Outage
from ..model.outcome import Outcome
from ..model.reasons import Reason
from .collector_age import CollectorAge
from .slots import merge


class Source(NamedTuple):
    """One collector's answer in a round."""

    slots: Mapping[str, Slot]
    #: Since when the collector has been trusted, through any outages. None if it is
    #: not.
    trusted_since: float | None
    #: When the collector's warm-up ends.
    warm_at: float
    #: Whether this is the first answer of a young collector, which explains by itself
    #: why many ads are missing.
    just_started: bool


class CollectorEvidence(NamedTuple):
    """What the collectors that should list a drone are worth in one round."""

    addresses: tuple[str, ...]
    #: Whether they have answered in this round.
    answered: bool = False
    #: The other fields are as in ``Source``.
    trusted_since: float | None = None
    warm_at: float = math.inf
    just_started: bool = False


class Round(NamedTuple):
    """What all collectors have said in one round of queries."""

    #: The addresses of all collectors, whether they have answered or not.
    addresses: frozenset[str]
    #: The answers, by the collector's address.
    sources: Mapping[str, Source]
    #: The slot ads of all answers together, by drone uuid.
    slots: Mapping[str, Slot]
    #: The addresses of the overlay's schedds, by name.
    schedds: Mapping[str, str]

    def evidence(self, listed_by: Collection[str]) -> CollectorEvidence:
        """Return the evidence on a drone whose ad these collectors have had.

        Any one of those collectors can show that the ad is missing. If no collector has
        had the ad, we do not know where the startd reports to, so it takes them all.
        """
        expected = self.addresses.intersection(listed_by)
        answering = (expected or self.addresses).intersection(self.sources)
        silent = (expected or self.addresses) - answering
        if not answering or (silent and not expected):
            return CollectorEvidence(tuple(sorted(silent)))
        sources = [self.sources[address] for address in answering]
        trusted = [s.trusted_since for s in sources if s.trusted_since is not None]
        warm_at = [source.warm_at for source in sources]
        new = [source.just_started for source in sources]
        addresses = tuple(sorted(answering))
        if expected:
            since = min(trusted, default=None)
            return CollectorEvidence(addresses, True, since, min(warm_at), all(new))
        since = max(trusted) if len(trusted) == len(sources) else None
        return CollectorEvidence(addresses, True, since, max(warm_at), any(new))


@dataclass
class Collector:
    """What we know about one collector."""

    warmup: float
    outage: Outage
    age: CollectorAge = field(default_factory=CollectorAge)
    #: The collector's start as we first found it, moved later by the length of each
    #: outage since. None until the collector has answered.
    first_start: float | None = None
    #: When it became trusted. None if it was not trusted at its last answer.
    trusted_since: float | None = None
    #: The answer for the next round. None if there is none.
    new_answer: CollectorAnswer | None = None
    #: ``age.runs`` in the last round that had an answer of this collector.
    runs_in_last_round: int = 0

    @property
    def answers(self) -> bool:
        """Whether the last query of this collector has succeeded."""
        return self.age.runs > 0 and self.outage.error is None

    def is_trusted(self, now: float) -> bool:
        return self.answers and now - self.age.started >= self.warmup


class Collectors:
    def __init__(self, warmup: float, drones: Drones):
        self._warmup, self._drones = warmup, drones
        self.by_address: dict[str, Collector] = {}

    def get(self, address: str) -> Collector:
        """Return what we know about a collector. An unknown one has never answered."""
        known = self.by_address.get(address)
        return known or Collector(self._warmup, Outage("collector", address))

    def add(self, address: str) -> Collector:
        """Return the same as ``get``, and keep it."""
        return self.by_address.setdefault(address, self.get(address))

    def answered(self, address: str, answer: CollectorAnswer, out: Outcome) -> None:
        collector = self.add(address)
        age, outage, now = collector.age, collector.outage, out.now
        first_answer = collector.first_start is None
        collector.new_answer = answer
        restarted = age.update(answer.starts, now, after_gap=not collector.answers)
        if collector.first_start is None:
            collector.first_start = age.started if outage.error is None else now
        else:
            collector.first_start = min(collector.first_start + outage.lasted(now), now)
        in_outage = restarted and outage.daemon_restarted(self._present_at(address))
        outage.query_answered(self._present_at(address), out)
        if restarted:
            out.note(Reason.COLLECTOR_RESTARTED, collector=address, in_outage=in_outage)

        trusted = collector.is_trusted(now)
        was_trusted = collector.trusted_since is not None
        if first_answer or restarted or trusted != was_trusted:
            collector.trusted_since = now if trusted else None
            out.note(
                Reason.COLLECTOR_TRUSTED if trusted else Reason.COLLECTOR_YOUNG,
                collector=address,
                age=age.at(now),
                signal=age.signal,
                left=max(self._warmup - age.at(now), 0),
            )

    def failed(self, address: str, error: str, out: Outcome) -> None:
        collector = self.add(address)
        collector.new_answer = None
        collector.outage.query_failed(error, self._present_at(address), out)

    def _present_at(self, address: str) -> Iterator[Drone]:
        """Yield the drones that this collector or TARDIS's registry has as present."""
        for drone in self._drones.values():
            if (startd := drone.startd) and startd.phase is StartdPhase.PRESENT:
                if address in startd.listed_by or not startd.listed_by:
                    yield drone

    def end_round(self, addresses: Sequence[str]) -> Round:
        """Return the answers that have come since the last round, and use them up."""
        self.by_address = {address: self.get(address) for address in addresses}
        sources: dict[str, Source] = {}
        slots: dict[str, Slot] = {}
        schedds: dict[str, str] = {}
        for address, collector in self.by_address.items():
            answer, collector.new_answer = collector.new_answer, None
            if answer is None:
                continue
            new_run = collector.runs_in_last_round != collector.age.runs
            collector.runs_in_last_round = collector.age.runs
            sources[address] = Source(
                answer.slots,
                collector.trusted_since,
                warm_at=collector.age.started + self._warmup,
                just_started=new_run and collector.trusted_since is None,
            )
            schedds |= answer.schedds
            for uuid, slot in answer.slots.items():
                slots[uuid] = merge(slots[uuid], slot) if uuid in slots else slot
        return Round(frozenset(addresses), sources, slots, schedds)

    def count_survivors(self, answers: Round, out: Outcome) -> None:
        """Record the drones that this round shows to have outlasted an outage."""
        for address in answers.sources:
            self.by_address[address].outage.count_survivors(_is_back, out)

    @property
    def latest_start(self) -> float | None:
        """The latest ``first_start`` of all. None while one has never answered."""
        starts = [collector.first_start for collector in self.by_address.values()]
        known = [start for start in starts if start is not None]
        return max(known) if len(known) == len(starts) else None


def _is_back(drone: Drone) -> bool | None:
    """Return whether the drone is back in the overlay, or None if it still may come."""
    startd = drone.startd
    if startd is None or startd.phase is StartdPhase.RELEASED or startd.job_has_ended:
        return False
    return True if startd.phase is StartdPhase.PRESENT else None

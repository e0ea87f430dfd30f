"""The overlay's collectors: what each has last said, and which can show absence"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .ads import CollectorAnswer, Slot
from .outcome import Outcome
from .reasons import Reason
from .trust import Trust
from .verdicts import livelier

#: a collector's address, and a count that changes at each of its restarts and outages
Source = tuple[str, int]


@dataclass
class Collector:
    trust: Trust
    #: an answer that no round has used yet, and whether it was trusted as it came
    unused: CollectorAnswer | None = None
    trusted: bool | None = None
    #: its ads in the last round
    slots: Mapping[str, Slot] = field(default_factory=dict)


class Collectors:
    def __init__(self, warmup: float):
        self._warmup = warmup
        self._by_address: dict[str, Collector] = {}

    def __getitem__(self, address: str) -> Collector:
        if address not in self._by_address:
            self._by_address[address] = Collector(Trust(self._warmup))
        return self._by_address[address]

    def answered(self, address: str, answer: CollectorAnswer, out: Outcome) -> None:
        collector = self[address]
        trust, collector.unused = collector.trust, answer
        if restarted := trust.answer(answer.starts, out.now):
            out.note(Reason.COLLECTOR_RESTARTED, collector=address)
        trusted, age = trust.trusted(out.now), trust.age(out.now)
        if restarted or trusted != collector.trusted:
            out.note(
                Reason.COLLECTOR_TRUSTED if trusted else Reason.COLLECTOR_YOUNG,
                collector=address,
                age=age,
                signal=trust.signal,
                left=max(self._warmup - age, 0),
            )
        collector.trusted = trusted

    def failed(self, address: str) -> None:
        self[address].trust.outage()
        self[address].unused = None

    def end_round(
        self, addresses: Sequence[str]
    ) -> tuple[dict[str, Slot], dict[Source, bool]]:
        """The ads of all that have answered, and whether each of those is trusted"""
        self._by_address = {address: self[address] for address in addresses}
        slots: dict[str, Slot] = {}
        sources = {}
        for address, collector in self._by_address.items():
            answer, collector.unused = collector.unused, None
            collector.slots = answer.slots if answer else {}
            if answer is not None:
                sources[address, collector.trust.epoch] = bool(collector.trusted)
            if not slots:
                slots.update(collector.slots)
                continue
            for uuid, slot in collector.slots.items():
                known = slots.setdefault(uuid, slot)
                if (known.state, known.activity) != (slot.state, slot.activity):
                    slots[uuid] = livelier(known, slot)
        return slots, sources

    def listing(self, uuid: str) -> str | None:
        """The address of a collector that had the drone's ad in the last round"""
        return next((a for a, c in self._by_address.items() if uuid in c.slots), None)

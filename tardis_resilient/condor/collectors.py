"""Real collectors, in terms of ClassAd queries"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from sys import intern
from typing import NamedTuple

from ..core.job.status import merge_ads
from ..core.model.ads import CollectorAnswer, Slot, Start
from ..core.payload.running_jobs import RunningJobs
from ..failures import Failure
from ..settings import OverlaySettings
from ..settings.expressions import check_expressions
from ..telemetry import metrics
from .interface import Collectors
from .running_jobs import running_jobs
from .transport import Row, Transport

_SLOT = ("MyType", "LastHeardFrom", "Machine", "Name", "State", "Activity")
_DAEMON = (
    *("MyAddress", "DaemonStartTime", "COLLECTOR_StartTime", "MyCurrentTime"),
    *("StatsLastUpdateTime", "StatsLifetime"),
)
_COLUMNS = (*_SLOT, "TardisDroneUuid", *_DAEMON, "NumDynamicSlots", "ScheddName")
_DAEMONS = (
    'member(MyType,{"Collector","Scheduler","Submitter"})=?=true'
    '||COLLECTOR_StartTime=!=undefined&&MyType=="DaemonMaster"'
)
#: seconds between a master's note of starting a collector and the collector's own
_START_LAG = 3


class DaemonAd(NamedTuple):
    """The ad of a collector or of its master; 0 stands for an unknown time"""

    kind: str
    machine: str
    address: str
    heard: int = 0
    daemon_start: int = 0
    collector_start: int = 0
    current_time: int = 0
    stats_update: int = 0
    stats_lifetime: int = 0

    @classmethod
    def of(cls, row: Row) -> "DaemonAd":
        texts = [value if type(value) is str else "" for value in row[:8]]
        times = [value if type(value) is int else 0 for value in (row[1], *row[8:13])]
        return cls(texts[0], texts[2].lower(), texts[7].lower(), *times)

    def stamps(self) -> Iterator[tuple[str, int]]:
        if self.kind == "Collector":
            yield "collector's DaemonStartTime", self.daemon_start
            yield "collector's StatsLifetime", self.stats_update - self.stats_lifetime
        else:
            yield "master's COLLECTOR_StartTime", self.collector_start
            yield "master's DaemonStartTime", self.daemon_start

    def starts(self, clock: int) -> Iterator[Start]:
        """Ages as two spans: in the sender's clock until it sent the ad, and in the
        collector's from the arrival until ``clock``"""
        sent = self.stats_update or self.current_time
        since = max(clock - self.heard, 0) if self.heard else 0
        for signal, stamp in self.stamps():
            if stamp > 0:
                # A second comes off for the rounding of whole-second stamps.
                yield Start(signal, stamp, max(max(sent - stamp, 0) + since - 1, 0))

    def listens_at(self, address: str) -> bool:
        asked = re.match(r"<?(\[.*?\]|[^:?>]*)(?::(\d+))?", address.lower())
        own = re.match(r"<(\[.*?\]|[^:]*):(\d+)", self.address)
        if not asked or not own or own[2] != (asked[2] or "9618"):
            return False
        names = [self.machine, *re.findall(r"alias=([^&>]*)", self.address)]
        return asked[1] in {own[1], *names, *(name.split(".")[0] for name in names)}


def starts_of(address: str, ads: Sequence[DaemonAd], clock: int) -> list[Start]:
    """The signals of the collector at ``address``; where in doubt, of any other too.

    :param clock: a lower bound on the collector's time, or 0
    """
    collectors = [ad for ad in ads if ad.kind == "Collector"]
    masters = [ad for ad in ads if ad.kind != "Collector"]
    if own := [ad for ad in collectors if ad.listens_at(address)]:
        collectors = own
        masters = [ad for ad in masters if ad.machine in {c.machine for c in own}]
        stamps = [stamp for ad in own for _, stamp in ad.stamps() if stamp > 0]
        masters = [
            ad
            for ad in masters
            if any(abs(ad.collector_start - stamp) <= _START_LAG for stamp in stamps)
        ] or masters
    return [start for ad in collectors + masters for start in ad.starts(clock)]


def _read_slot(row: Row) -> tuple[str, Slot]:
    """With its drone's uuid. This runs for every slot."""
    _, heard, machine, name, state, activity, uuid, address = row[:8]
    if by_host := not uuid or type(uuid) is not str:
        uuid = str(machine).split(".")[0]
    fields = (
        str(name),
        intern(str(state)),
        intern(str(activity)),
        tuple(row[15:]),
        by_host,
        max(row[13], 0) if type(row[13]) is int else 0,
        heard if type(heard) is int else 0,
        address if type(address) is str else "",
        intern(machine) if type(machine) is str else "",
    )
    return uuid, tuple.__new__(Slot, fields)


def _read_schedds(rows: Sequence[Row]) -> dict[str, str]:
    """A Submitter ad can be left from before its schedd moved: the newest counts"""

    def rank(row: Row) -> tuple[bool, int]:
        return row[0] == "Scheduler", row[1] if type(row[1]) is int else 0

    return {
        str(row[3] if row[0] == "Scheduler" else row[14]): str(row[7])
        for row in sorted(rows, key=rank)
    }


class RealCollectors(Collectors):
    def __init__(self, transport: Transport, settings: OverlaySettings):
        check_expressions(settings)
        self._slots = "PartitionableSlot=?=true"
        if settings.constraint:
            self._slots += f"&&({settings.constraint})"
        self._transport, self._settings = transport, settings
        self._columns = (*_COLUMNS, *(f"({r})" for r in settings.ratios.values()))
        #: the collectors whose last answer was good
        self._answering: set[str] = set()

    async def addresses(self) -> Sequence[str]:
        names: Sequence[str] = self._settings.pools
        if not names:
            with metrics.command("config", "overlay"):
                listed = await self._transport.setting("COLLECTOR_HOST")
                if not (names := listed.replace(",", " ").split()):
                    raise Failure("COLLECTOR_HOST is empty")
        return list(dict.fromkeys(names))

    async def query(self, address: str) -> CollectorAnswer:
        answering = address in self._answering
        self._answering.discard(address)
        with metrics.command("status", address):
            # While it keeps answering, the caller has a clock of its own to go by.
            clock = 0 if answering else await self._clock(address)
            slots, daemons, schedds = await self._ads(address)
        self._answering.add(address)
        return CollectorAnswer(slots, starts_of(address, daemons, clock), schedds)

    async def _clock(self, address: str) -> int:
        """The collector's time, on its own word. An ad that is sent to it can bring
        any ``LastHeardFrom`` along, and the stored copy of its own is up to 15m old."""
        chunks = self._transport.collector_ads(address, _COLUMNS)
        ads = [DaemonAd.of(row) async for rows in chunks for row in rows]
        own = [ad for ad in ads if ad.listens_at(address)]
        return min((ad.stats_update for ad in own or ads), default=0)

    async def _ads(
        self, address: str
    ) -> tuple[dict[str, Slot], list[DaemonAd], dict[str, str]]:
        """The slots by drone, the collector's own ads, and the schedds' addresses"""
        slots: dict[str, Slot] = {}
        daemons: list[DaemonAd] = []
        schedd_ads: list[Row] = []
        async for rows in self._transport.status(
            address, f"{self._slots}||{_DAEMONS}", self._columns, self._settings.options
        ):
            for row in rows:
                if row[0] in ("Collector", "DaemonMaster"):
                    daemons.append(DaemonAd.of(row))
                elif row[0] in ("Scheduler", "Submitter"):
                    schedd_ads.append(row)
                else:
                    uuid, slot = _read_slot(row)
                    slots[uuid] = (
                        merge_ads(slots[uuid], slot) if uuid in slots else slot
                    )
        return slots, daemons, _read_schedds(schedd_ads)

    async def payloads(self, schedd: str, address: str) -> RunningJobs:
        return await running_jobs(self._transport, schedd, address)

    async def drain(self, address: str, slot: str) -> None:
        with metrics.command("drain", address):
            await self._transport.drain(address, slot)

    async def check_drain(self, address: str, slot: str) -> None:
        await self._transport.check_drain(address, slot)

    async def without_retirement(self, address: str) -> Collection[str]:
        constraint = f"{self._slots}&&MaxJobRetirementTime<=0"
        request = (address, constraint, _COLUMNS, self._settings.options)
        chunks = self._transport.status(*request)
        return [_read_slot(row)[0] async for rows in chunks for row in rows]

    async def interval(self, name: str) -> float | None:
        with suppress(Failure, ValueError):
            return float(await self._transport.setting(name))
        return None

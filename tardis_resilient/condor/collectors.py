"""What we ask the collectors of the overlay pool, and how we read their answers.

One query per collector and refresh fetches all that the core needs: the slots of the
drones, the ads that tell the collector's age, and the addresses of the overlay schedds.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from sys import intern

from ..core.model.ads import CollectorAnswer, Slot
from ..core.payload.running_jobs import RunningJobs
from ..core.startd.slots import combine
from ..failures import Failure
from ..settings import OverlaySettings
from ..settings.expressions import check_expressions
from ..telemetry import metrics
from .collector_start import TIME_COLUMNS, DaemonAd, starts_of
from .interface import Collectors
from .retirement import JobTimes, SlotTimes, job_times, slot_times
from .running_jobs import running_jobs
from .transport import Row, Transport

#: Each row begins with these columns, in the order in which ``_read_slot`` reads them.
_SLOT_COLUMNS = (
    "MyType",
    "LastHeardFrom",
    "Machine",
    "Name",
    "State",
    "Activity",
    "TardisDroneUuid",
    "MyAddress",
    "NumDynamicSlots",
    "PartitionableSlot",
    "TotalSlotCpus",
    "Draining",
)
#: The columns for ads of all types. The configured ratios follow them.
_COLUMNS = (*_SLOT_COLUMNS, *TIME_COLUMNS, "ScheddName")
_STARTED, _SENT = _COLUMNS.index("DaemonStartTime"), _COLUMNS.index("MyCurrentTime")
#: Selects the partitionable slots, and the static slots that name a drone.
_SLOTS = (
    "(PartitionableSlot=?=true"
    '||DynamicSlot=!=true&&isString(TardisDroneUuid)&&MyType=="Machine")'
)
#: Selects the ads that tell when a collector started and where the schedds are.
_DAEMONS = (
    'member(MyType,{"Collector","Scheduler","Submitter"})=?=true'
    '||COLLECTOR_StartTime=!=undefined&&MyType=="DaemonMaster"'
)


def _by_name(row: Row) -> dict[str, object]:
    return dict(zip(_COLUMNS, row, strict=False))


def _read_slot(row: Row) -> tuple[str, Slot]:
    """Return the uuid of a slot's drone, and the slot.

    This runs for every slot at every refresh. Texts that many slots share are
    interned, to save memory.
    """
    _, heard, machine, name, state, activity, uuid, address = row[:8]
    dynamic_slots, partitionable, cores, draining = row[8:12]
    by_host = not uuid or type(uuid) is not str
    if by_host:
        # Like TARDIS's own adapter, take the short host name for the uuid.
        uuid = str(machine).split(".")[0]
    ratios = tuple(row[len(_COLUMNS) :])
    if partitionable is True:
        payloads = max(dynamic_slots, 0) if type(dynamic_slots) is int else 0
    else:
        # The ratios are written for a partitionable slot, whose Cpus fall as it fills.
        # A static slot is either full or empty, and is Claimed even while it drains.
        payloads = int(state in ("Claimed", "Preempting"))
        ratios = (payloads,) * len(ratios)
        if payloads and draining is True:
            state = "Drained"
    heard, started, sent = heard if type(heard) is int else 0, row[_STARTED], row[_SENT]
    knows_age = type(started) is int and type(sent) is int and started <= sent
    return uuid, Slot(
        name=str(name),
        state=intern(str(state)),
        activity=intern(str(activity)),
        ratios=ratios,
        by_host=by_host,
        payloads=payloads,
        stamp=heard,
        address=address if type(address) is str else "",
        host=intern(machine) if type(machine) is str else "",
        cores=cores if type(cores) in (int, float) and 0 < cores < math.inf else 1,
        started=heard - (sent - started) if knows_age else 0,
    )


def _read_schedds(rows: Sequence[Row]) -> dict[str, str]:
    """Return the address of each schedd by name, from Scheduler and Submitter ads.

    A schedd that flocks to the pool has only Submitter ads there. Such an ad can be
    left over from before its schedd moved. So a Scheduler ad counts first, and then
    the newest Submitter ad.
    """

    def rank(ad: Mapping[str, object]) -> tuple[bool, int]:
        heard = ad["LastHeardFrom"]
        return ad["MyType"] == "Scheduler", heard if type(heard) is int else 0

    addresses = {}
    for ad in sorted(map(_by_name, rows), key=rank):
        name = ad["Name"] if ad["MyType"] == "Scheduler" else ad["ScheddName"]
        addresses[str(name)] = str(ad["MyAddress"])
    return addresses


class RealCollectors(Collectors):
    """Implements ``Collectors`` with ClassAd queries, which a transport carries."""

    def __init__(self, transport: Transport, settings: OverlaySettings):
        check_expressions(settings)
        self._slot_constraint = _SLOTS
        if settings.constraint:
            self._slot_constraint += f"&&({settings.constraint})"
        self._transport, self._settings = transport, settings
        self._columns = (*_COLUMNS, *(f"({r})" for r in settings.ratios.values()))

    async def addresses(self) -> Sequence[str]:
        names: Sequence[str] = self._settings.pools
        if not names:
            with metrics.command("config", "overlay"):
                listed = await self._transport.setting("COLLECTOR_HOST")
                if not (names := listed.replace(",", " ").split()):
                    raise Failure("COLLECTOR_HOST is empty")
        return list(dict.fromkeys(names))

    async def query(self, address: str, *, read_clock: bool = True) -> CollectorAnswer:
        with metrics.command("status", address):
            clock = await self._clock(address) if read_clock else 0
            slots, daemons, schedds = await self._ads(address)
        return CollectorAnswer(slots, starts_of(address, daemons, clock), schedds)

    async def _clock(self, address: str) -> int:
        """Return a lower bound on the collector's current time, or 0 without its ad.

        This needs a query of its own, for which the collector refreshes its ad. In the
        main query, that ad is up to 15 minutes old. ``LastHeardFrom`` is no help,
        because the collector keeps the value that an ad arrives with.
        """
        chunks = self._transport.collector_ads(address, _COLUMNS)
        ads = [DaemonAd.of(_by_name(row)) async for rows in chunks for row in rows]
        own = [ad for ad in ads if ad.listens_at(address)]
        return min((ad.stats_update for ad in own or ads), default=0)

    async def _ads(
        self, address: str
    ) -> tuple[dict[str, Slot], list[DaemonAd], dict[str, str]]:
        """Return the slots by drone, the ``DaemonAd``s and the schedds' addresses."""
        slots: dict[str, Slot] = {}
        further_slots: dict[str, list[Slot]] = defaultdict(list)
        daemons: list[DaemonAd] = []
        schedd_ads: list[Row] = []
        constraint = f"{self._slot_constraint}||{_DAEMONS}"
        async for rows in self._transport.status(
            address, constraint, self._columns, self._settings.options
        ):
            for row in rows:
                if row[0] in ("Collector", "DaemonMaster"):
                    daemons.append(DaemonAd.of(_by_name(row)))
                elif row[0] in ("Scheduler", "Submitter"):
                    schedd_ads.append(row)
                else:
                    uuid, slot = _read_slot(row)
                    if slots.setdefault(uuid, slot) is not slot:
                        further_slots[uuid].append(slot)
        for uuid, further in further_slots.items():
            slots[uuid] = combine([slots[uuid], *further])
        return slots, daemons, _read_schedds(schedd_ads)

    async def payloads(self, schedd: str, address: str) -> RunningJobs:
        return await running_jobs(self._transport, schedd, address)

    async def drain(self, address: str, slot: str) -> None:
        with metrics.command("drain", address):
            await self._transport.drain(address, slot)

    async def check_drain(self, address: str, slot: str) -> None:
        await self._transport.check_drain(address, slot)

    async def slot_times(self, address: str) -> Sequence[SlotTimes]:
        return await slot_times(self._transport, address, self._settings.options)

    async def job_times(self, schedd: str, address: str) -> Mapping[str, JobTimes]:
        return await job_times(self._transport, schedd, address)

    async def interval(self, name: str) -> float | None:
        with suppress(Failure, ValueError):
            return float(await self._transport.setting(name))
        return None

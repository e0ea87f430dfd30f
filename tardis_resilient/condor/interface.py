"""What the adapters can ask of HTCondor, and what they get back.

Every call returns or raises a ``Failure``. The configured timeout is for each of
its requests to a daemon, from the moment that the request gets its turn.
Timestamps are in the clock of the daemon that made them, never in ours.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

from ..failures import Failure
from ..settings import Options

#: the values of ``JobStatus``
IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED = range(1, 8)
STATUS_NAMES = dict(
    enumerate(
        (
            "idle",
            "running",
            "removed",
            "completed",
            "held",
            "transferring",
            "suspended",
        ),
        start=1,
    )
)
#: states in which a job runs no payload
WAITING = (IDLE, COMPLETED, HELD)
#: the ``HoldReasonCode`` while input files are being spooled
SPOOLING = 16

_JOB_ID = re.compile(r"([1-9][0-9]{0,9})(\.(?:0|[1-9][0-9]{0,9}))?")


def parse_job_id(value: object) -> str | None:
    """``cluster.proc``, also for a bare cluster id; none for anything else"""
    match = _JOB_ID.fullmatch(str(value).strip())
    return match and (match[0] if match[2] else f"{match[0]}.0")


def cluster_of(job_id: str) -> int:
    return int(job_id.partition(".")[0])


class Job(NamedTuple):
    id: str
    status: int
    #: the tags ``TardisDroneUuid`` and ``TardisSite``; the stock adapter sets none,
    #: and a job with only one counts as one without
    uuid: str | None = None
    site: str | None = None
    #: ``QDate``, ``EnteredCurrentStatus`` and the time of the answer
    queued: int = 0
    changed: int = 0
    clock: int = 0
    hold_code: int | None = None
    #: the drone that the environment or the arguments name, if we asked
    named: str | None = None

    @property
    def held_for_cause(self) -> bool:
        return self.status == HELD and self.hold_code != SPOOLING


#: first and last ``ClusterId`` of a stretch of the queue
Stretch = tuple[int, int]
EVERYWHERE: Stretch = (0, 2**40)


@dataclass(frozen=True)
class Scope:
    """The jobs that a query is about.

    A copy of a job, as the JobRouter or the grid universe makes it, is never one.
    """

    #: all jobs that are tagged with one of these sites
    sites: tuple[str, ...]
    #: all jobs without tags in these stretches
    untagged: tuple[Stretch, ...] = ()
    #: whether to fill in ``Job.named``, which can take a second query
    names: bool = False


@dataclass(frozen=True)
class Story:
    """What became of a job"""

    job: Job
    exit_code: int | None = None
    signal: int | None = None
    reason: str | None = None
    started: int | None = None
    #: where the job's output goes on the submit side
    stdout: str | None = None
    stderr: str | None = None
    #: whether that is the schedd's spool, which is cleared when the job leaves
    spooled: bool = False

    @property
    def failed(self) -> bool:
        """Whether the job ended by itself, and badly"""
        return self.job.status == COMPLETED and bool(self.exit_code or self.signal)


@dataclass(frozen=True)
class Tail:
    """The end of a file"""

    data: bytes
    size: int
    modified: int


class Action(Enum):
    SUSPEND = "suspend"
    REMOVE = "remove"
    #: remove, but only while the job is in one of the ``WAITING`` states
    CANCEL = "cancel"
    #: drop a job that is already Removed from the queue
    FORCE = "force"

    def done(self, status: int) -> bool:
        """Whether a job that is still queued with this status needs no repeat"""
        if self is Action.SUSPEND:
            return status == SUSPENDED
        return self is not Action.FORCE and status == REMOVED


class HiddenJobs(Failure):
    """An answer that lacks jobs which we submitted, and which have not ended.

    It says nothing about their sites, and is as good as any about the others.
    """

    #: the ids of those jobs, by site
    hidden: Mapping[str, Collection[str]]
    answer: list[Job]


class Schedd(Protocol):
    #: for logs and metrics
    label: str

    async def queue(self, scope: Scope) -> list[Job]:
        """Raises ``HiddenJobs`` if the answer cannot be believed for some sites"""

    async def submit(
        self, description: str, site: str, drones: Sequence[str], options: Options
    ) -> list[str]:
        """Queue one tagged job per drone, all or none, and give their ids.

        ``description`` has no ``queue`` statement, and ``DRONE`` for the uuid.
        Refused while jobs of the site are hidden from our queries.
        """

    async def act(self, action: Action, jobs: Sequence[Job]) -> list[Job]:
        """Act on jobs that still have this id *and* this tag, or else ``QDate``.

        Gives those that are still there and unmoved, as they are now.
        """

    async def stories(
        self, keys: Collection[str], *, history: bool, scan: int = ...
    ) -> list[Story]:
        """Look up job ids or drone uuids in the queue, or in the history.

        The history gives the newest first, and reads at most ``scan`` records.
        """

    async def tail(self, path: str, size: int) -> Tail:
        """Up to ``size`` bytes from the end of a file, where the commands run"""


#: the macro that stands for the drone's uuid in a submit description
DRONE_MACRO = "tardis_resilient_drone"
DRONE = f"$({DRONE_MACRO})"


class Slot(NamedTuple):
    name: str
    state: str
    activity: str
    #: one per configured ratio, in order, and of any type
    ratios: Sequence[object] = ()
    #: whether its host's name stands in for a uuid, as with any worker that is no drone
    by_host: bool = False


def livelier(one: Slot, other: Slot) -> Slot:
    """Of two ads of one drone, the one that is further from ending it"""

    def nearness(slot: Slot) -> int:
        if slot.state == "Drained":
            return 3 if slot.activity == "Idle" else 1
        return 2 if slot.state == "Owner" else 0

    return min(one, other, key=nearness)


class Start(NamedTuple):
    """One signal of when a collector started"""

    signal: str
    #: in somebody else's clock: good only to tell one start from another
    stamp: int
    #: a lower bound, in seconds
    age: float


@dataclass(frozen=True)
class Survey:
    """One collector's answer"""

    #: by drone uuid
    slots: Mapping[str, Slot]
    starts: Sequence[Start] = ()


class Collectors(Protocol):
    async def addresses(self) -> Sequence[str]: ...

    async def survey(self, address: str) -> Survey: ...

    async def drain(self, address: str, slot: str) -> None:
        """Drain gracefully the startd that this collector knows by this slot name"""

    async def check_drain(self, address: str, slot: str) -> None:
        """Raise ``Denied`` if it is known beforehand that a drain would be"""

    async def update_interval(self) -> float | None:
        """Seconds between a startd's updates, by HTCondor's configuration here"""

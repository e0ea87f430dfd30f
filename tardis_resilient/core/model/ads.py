"""What schedds and collectors say, and what can be done to a job.

Timestamps are in the clock of the daemon that made them, never in ours.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import NamedTuple


class JobStatus(IntEnum):
    """The attribute ``JobStatus``"""

    UNKNOWN = 0
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    TRANSFERRING = 6
    SUSPENDED = 7


#: statuses in which a job runs no payload
WAITING = (JobStatus.IDLE, JobStatus.COMPLETED, JobStatus.HELD)
#: statuses from which a job never runs again
FINISHED = (JobStatus.REMOVED, JobStatus.COMPLETED)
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
    """The part of a job ad that each refresh reads"""

    id: str
    status: JobStatus
    #: the tags ``TardisDroneUuid`` and ``TardisSite``; the stock adapter sets none,
    #: and a job with only one counts as one without
    uuid: str | None = None
    site: str | None = None
    #: ``QDate``, ``EnteredCurrentStatus`` and the time of the answer
    queued: int = 0
    changed: int = 0
    clock: int = 0
    hold_code: int | None = None
    #: how often it was held, has exited or has lost its shadow, all together
    interruptions: int = 0
    #: the drone that the environment or the arguments name, if we asked
    named: str | None = None

    @property
    def identity(self) -> tuple[str, str | int]:
        """Tells it from another job that has, or had, the same id"""
        return self.id, self.queued if self.uuid is None else self.uuid

    @property
    def held_for_cause(self) -> bool:
        return self.status is JobStatus.HELD and self.hold_code != SPOOLING


@dataclass(frozen=True)
class JobDetails:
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
        completed = self.job.status is JobStatus.COMPLETED
        return completed and bool(self.exit_code or self.signal)

    @property
    def run_time(self) -> int:
        """Seconds from its last start to its last change of status"""
        return max(self.job.changed - self.started, 0) if self.started else 0


class Action(Enum):
    SUSPEND = "suspend"
    REMOVE = "remove"
    #: remove, but only while the job has one of the ``WAITING`` statuses
    REMOVE_UNLESS_RUNNING = "remove unless running"
    #: drop a job that was removed before from the queue
    FORCE = "force"

    def done(self, status: JobStatus) -> bool:
        """Whether a job that is still queued with this status needs no repeat"""
        if self is Action.SUSPEND:
            return status is JobStatus.SUSPENDED
        return self is not Action.FORCE and status is JobStatus.REMOVED


class Slot(NamedTuple):
    """The ad of a startd's partitionable slot"""

    name: str
    state: str
    activity: str
    #: one per configured ratio, in order, and of any type
    ratios: Sequence[object] = ()
    #: whether its host's name stands in for a uuid, as with any worker that is no drone
    by_host: bool = False
    #: ``NumDynamicSlots``
    payloads: int = 0
    #: from ``LastHeardFrom``: good only to tell that the ad has been renewed
    stamp: int = 0
    #: ``MyAddress``
    address: str = ""
    #: ``Machine``
    host: str = ""


class Start(NamedTuple):
    """One signal of when a collector started"""

    signal: str
    #: in somebody else's clock: good only to tell one start from another
    stamp: int
    #: a lower bound, in seconds
    age: float


@dataclass(frozen=True)
class CollectorAnswer:
    #: by drone uuid
    slots: Mapping[str, Slot]
    starts: Sequence[Start] = ()
    #: the address of each schedd that has a Schedd or Submitter ad, by its name
    schedds: Mapping[str, str] = field(default_factory=dict)

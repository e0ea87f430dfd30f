"""What schedds and collectors tell us, and what can be done to a job.

Each timestamp in an ad comes from the clock of the daemon that made the ad. It is never
compared with our own clock.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import NamedTuple


class JobStatus(IntEnum):
    """The job attribute ``JobStatus``."""

    #: Any other value or type, such as 9 (Blocked) and 10 (Preparing).
    UNKNOWN = 0
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    TRANSFERRING = 6
    SUSPENDED = 7


#: A job with one of these statuses may run later, and is not known to run now.
WAITING = (JobStatus.IDLE, JobStatus.HELD, JobStatus.UNKNOWN)
#: The statuses in which ``Action.REMOVE_UNLESS_RUNNING`` removes a job.
NOT_RUNNING = (*WAITING, JobStatus.COMPLETED)
#: A job with one of these statuses never runs again.
FINISHED = (JobStatus.REMOVED, JobStatus.COMPLETED)
#: The ``HoldReasonCode`` of a job whose input files are being spooled.
SPOOLING = 16
#: The exit code of a ``condor_master`` whose ``DAEMON_SHUTDOWN`` has come true.
DAEMON_SHUTDOWN = 99

_JOB_ID = re.compile(r"([1-9][0-9]{0,9})(\.(?:0|[1-9][0-9]{0,9}))?")


def parse_job_id(value: object) -> str | None:
    """Return a job id or a bare cluster id as ``cluster.proc``, and otherwise None."""
    match = _JOB_ID.fullmatch(str(value).strip())
    return match and (match[0] if match[2] else f"{match[0]}.0")


def cluster_of(job_id: str) -> int:
    return int(job_id.partition(".")[0])


class Job(NamedTuple):
    """The attributes of a job ad that each query of the queue reads."""

    id: str
    status: JobStatus
    #: Our two *tags*, ``TardisDroneUuid`` and ``TardisSite``. Both are None unless the
    #: job has both. TARDIS's stock adapter submits jobs without tags.
    uuid: str | None = None
    site: str | None = None
    #: ``QDate``
    queued: int = 0
    #: ``EnteredCurrentStatus``. It is 0 if we have set the status after our own action.
    #: A suspend and a resume leave that attribute at the start of the run. So for a
    #: suspended job, this is ``LastSuspensionTime``.
    changed: int = 0
    #: ``ServerTime``, the schedd's clock when the ad was read. It is 0 in the history.
    #: A refresh can return the earlier ad of an unchanged idle or running job.
    clock: int = 0
    #: ``HoldReasonCode``. None if the job has none.
    hold_code: int | None = None
    #: The number of the job's holds, exits and shadow exceptions together.
    interruptions: int = 0
    #: The drone uuid in the job's environment or arguments. None if there is none, or
    #: if the query did not ask for it.
    named: str | None = None
    #: ``TardisMachineType``. None if the job lacks that attribute.
    machine_type: str | None = None
    #: The worker node in ``RemoteHost``. None unless the job runs on a slot.
    host: str | None = None

    @property
    def identity(self) -> tuple[str, str | int]:
        """A value that tells this job from any other job with the same id."""
        return self.id, self.queued if self.uuid is None else self.uuid

    @property
    def held_for_cause(self) -> bool:
        """Whether the job is held for any other reason than spooling its input."""
        return self.status is JobStatus.HELD and self.hold_code != SPOOLING


@dataclass(frozen=True)
class JobDetails:
    """Why a job is held, or how it has ended. A field is None if the ad lacks it."""

    job: Job
    exit_code: int | None = None
    signal: int | None = None
    #: HTCondor's reason for the hold or the removal.
    reason: str | None = None
    #: ``JobCurrentStartDate``
    started: int | None = None
    #: The paths of the job's output on the submit side.
    stdout: str | None = None
    stderr: str | None = None
    #: Whether those paths are in the spool, which is cleared when the job leaves.
    spooled: bool = False
    #: The worker node in ``LastRemoteHost``, where the job's last run has ended.
    last_host: str | None = None
    #: ``RequestCpus``, ``RequestMemory`` and ``RequestDisk``.
    requests: tuple[int | None, ...] = (None, None, None)

    @property
    def exited_cleanly(self) -> bool:
        """Whether the job's last exit had one of the codes of a normal end."""
        return self.exit_code in (0, DAEMON_SHUTDOWN)

    @property
    def failed(self) -> bool:
        """Whether the job has exited by itself, with an error code or a signal."""
        completed = self.job.status is JobStatus.COMPLETED
        bad_code = self.exit_code is not None and not self.exited_cleanly
        return completed and (bad_code or bool(self.signal))

    @property
    def run_time(self) -> int:
        """The seconds from the job's last start to its last change of status."""
        return max(self.job.changed - self.started, 0) if self.started else 0


class Action(Enum):
    """What we can ask a schedd to do to a job."""

    SUSPEND = "suspend"
    REMOVE = "remove"
    #: Remove the job only if it has one of the ``NOT_RUNNING`` statuses.
    REMOVE_UNLESS_RUNNING = "remove unless running"
    #: Drop a removed job from the queue, as ``condor_rm -forcex`` does.
    FORCE = "force"

    def done(self, status: JobStatus) -> bool:
        """Return whether the action has worked on a job that now has this status."""
        if self is Action.SUSPEND:
            return status is JobStatus.SUSPENDED
        return self is not Action.FORCE and status is JobStatus.REMOVED


class Slot(NamedTuple):
    """The ad of a partitionable or static slot, or several such ads taken together.

    ``startd/slots.py`` makes one ``Slot`` of all the ads of a drone.
    """

    name: str
    state: str
    activity: str
    #: The value of each configured ratio, in order. A value can be of any type.
    ratios: Sequence[object] = ()
    #: Whether the ad has no drone uuid, so that the host's name is used in its place.
    by_host: bool = False
    #: ``NumDynamicSlots``. For a static slot, 1 if the slot is claimed.
    payloads: int = 0
    #: ``LastHeardFrom``, on the collector's clock.
    stamp: int = 0
    #: ``MyAddress``
    address: str = ""
    #: ``Machine``
    host: str = ""
    #: ``TotalSlotCpus``, or 1 if that is not a positive number.
    cores: float = 1
    #: When the startd started, on the collector's clock. It is 0 if that is unknown.
    started: int = 0
    #: Whether another startd of the drone has started since this one was last heard.
    superseded: bool = False
    #: One ``Slot`` for each startd if the drone has several, and otherwise empty.
    startds: tuple["Slot", ...] = ()


def startds_of(drone: Slot) -> Sequence[Slot]:
    """Return one ``Slot`` for each startd of a drone, also for superseded startds."""
    return drone.startds or (drone,)


class Start(NamedTuple):
    """One sign of when a collector started, from its own ad or from its master's."""

    #: Names the attribute that gives the sign.
    signal: str
    #: The start time in that ad. We use it only to tell one start from another.
    stamp: int
    #: The collector has run for at least this many seconds.
    age: float


@dataclass(frozen=True)
class CollectorAnswer:
    """All that one query of a collector gives."""

    #: The slot ads, by drone uuid.
    slots: Mapping[str, Slot]
    starts: Sequence[Start] = ()
    #: The address of each schedd that has a Schedd or Submitter ad, by its name.
    schedds: Mapping[str, str] = field(default_factory=dict)

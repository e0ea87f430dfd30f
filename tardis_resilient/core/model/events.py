"""What the core is told: calls from TARDIS, answers, and the outcome of actions"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..job.identity import QueueAnswer
from ..orders import Order
from ..payload.running_jobs import RunningJobs
from .ads import CollectorAnswer, Job, JobDetails
from .drone import DroneJob, KnownDrone
from .instructions import JobAction


class Event:
    __slots__ = ()


# Calls from TARDIS to the site adapter


@dataclass
class DroneIntroduced(Event):
    """TARDIS calls about a drone whose job we do not track"""

    drone: KnownDrone


@dataclass
class DeployAsked(Event):
    job: DroneJob
    #: since when the call has waited for a backoff
    waiting_since: float | None = None


@dataclass(slots=True)
class StatusAsked(Event):
    job: DroneJob
    #: whether this call's instructions have been tried, so that the verdict is left
    followed_up: bool = False


@dataclass
class StopAsked(Event):
    job: DroneJob


@dataclass
class TerminateAsked(Event):
    job: DroneJob


# Calls from TARDIS to the batch-system adapter


@dataclass
class IntegrateAsked(Event):
    uuid: str


@dataclass(slots=True)
class MachineStatusAsked(Event):
    uuid: str


@dataclass(slots=True)
class RatiosAsked(Event):
    uuid: str


@dataclass
class DrainAsked(Event):
    uuid: str


# Answers


@dataclass
class RegistryRead(Event):
    drones: Sequence[KnownDrone]
    #: a large registry comes in parts
    more_follow: bool = False


@dataclass
class OrdersChanged(Event):
    in_force: Sequence[Order]


@dataclass
class QueueAnswered(Event):
    schedd: str
    answer: QueueAnswer
    #: sites about which it says nothing, as it lacks jobs that we have just submitted
    blind_to: Collection[str] = ()


@dataclass
class QueueFailed(Event):
    schedd: str
    error: str


@dataclass
class DetailsFound(Event):
    #: the jobs that we asked about, by id
    jobs: Mapping[str, DroneJob]
    details: Sequence[JobDetails]


@dataclass
class CollectorAnswered(Event):
    address: str
    answer: CollectorAnswer


@dataclass
class CollectorFailed(Event):
    address: str
    error: str


@dataclass
class CollectorsPolled(Event):
    """A round of queries is over. An answer that comes later counts for the next."""

    addresses: Sequence[str]


@dataclass
class ScheddIntervalFound(Event):
    """``SCHEDD_INTERVAL`` of HTCondor's configuration here"""

    seconds: float


@dataclass
class OverlayScheddQueried(Event):
    """The query of one of the overlay's schedds has begun"""

    schedd: str


@dataclass
class OverlayScheddAnswered(Event):
    schedd: str
    #: none if the query has failed
    payloads: RunningJobs | None


# Actions, and their outcomes


@dataclass
class ActionsProposed(Event):
    """These are about to be done. The instructions repeat those that may be."""

    site: str
    acts: Sequence[JobAction]
    #: since when they have waited at the gate
    since: float


@dataclass
class SubmitBegan(Event):
    jobs: Sequence[DroneJob]


@dataclass
class SubmitEnded(Event):
    """With neither ids nor a refusal, its outcome is open"""

    jobs: Sequence[DroneJob]
    ids: Sequence[str] | None
    refused: bool


@dataclass
class DeployFailed(Event):
    job: DroneJob
    #: whether the schedd's queue was known when it failed
    queue_known: bool
    error: str


@dataclass
class ActionsEnded(Event):
    site: str
    schedd: str
    acts: Sequence[JobAction]
    #: the jobs that did not budge, as they are now, by ``Job.identity``
    unmoved: Mapping[object, Job]


@dataclass
class DrainSent(Event):
    uuid: str

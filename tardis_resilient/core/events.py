"""What the core is told: calls from TARDIS, answers, and the outcome of actions"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from .ads import CollectorAnswer, Job, JobDetails
from .drone import DroneJob, KnownDrone
from .identity import QueueAnswer
from .outcome import Act

# Calls from TARDIS to the site adapter


@dataclass(slots=True)
class DroneIntroduced:
    """TARDIS calls about a drone whose job we do not track"""

    drone: KnownDrone


@dataclass(slots=True)
class DeployAsked:
    job: DroneJob
    #: since when the call has waited for a backoff
    waiting_since: float | None = None


@dataclass(slots=True)
class StatusAsked:
    job: DroneJob
    #: whether the instructions for this call have been tried, so that only the
    #: verdict is left
    followed_up: bool = False


@dataclass(slots=True)
class StopAsked:
    job: DroneJob


@dataclass(slots=True)
class TerminateAsked:
    job: DroneJob


# Calls from TARDIS to the batch-system adapter


@dataclass(slots=True)
class IntegrateAsked:
    uuid: str


@dataclass(slots=True)
class MachineStatusAsked:
    uuid: str


@dataclass(slots=True)
class RatiosAsked:
    uuid: str


@dataclass(slots=True)
class DrainAsked:
    uuid: str


# Answers


@dataclass(slots=True)
class RegistryRead:
    drones: Sequence[KnownDrone]


@dataclass(slots=True)
class QueueAnswered:
    schedd: str
    answer: QueueAnswer
    #: sites about which it says nothing, as it lacks jobs that we have just submitted
    blind_to: Collection[str] = ()


@dataclass(slots=True)
class DetailsFound:
    #: the jobs that we asked about, by id
    jobs: Mapping[str, DroneJob]
    details: Sequence[JobDetails]


@dataclass(slots=True)
class CollectorAnswered:
    address: str
    answer: CollectorAnswer


@dataclass(slots=True)
class CollectorFailed:
    address: str


@dataclass(slots=True)
class QueueFailed:
    schedd: str


@dataclass(slots=True)
class CollectorsPolled:
    """A round of queries is over. An answer that comes later counts for the next."""

    addresses: Sequence[str]


# Outcomes of actions


@dataclass(slots=True)
class SubmitBegan:
    jobs: Sequence[DroneJob]


@dataclass(slots=True)
class SubmitEnded:
    """With neither ids nor a refusal, its outcome is open"""

    jobs: Sequence[DroneJob]
    ids: Sequence[str] | None
    refused: bool


@dataclass(slots=True)
class DeployFailed:
    job: DroneJob
    #: whether the schedd's queue was known when it failed
    queue_known: bool


@dataclass(slots=True)
class ActionsEnded:
    site: str
    schedd: str
    acts: Sequence[Act]
    #: the jobs that did not budge, as they are now, by id
    unmoved: Mapping[str, Job]


@dataclass(slots=True)
class DrainSent:
    uuid: str


Event = (
    DroneIntroduced
    | DeployAsked
    | StatusAsked
    | StopAsked
    | TerminateAsked
    | IntegrateAsked
    | MachineStatusAsked
    | RatiosAsked
    | DrainAsked
    | RegistryRead
    | QueueAnswered
    | QueueFailed
    | DetailsFound
    | CollectorAnswered
    | CollectorFailed
    | CollectorsPolled
    | SubmitBegan
    | SubmitEnded
    | DeployFailed
    | ActionsEnded
    | DrainSent
)

"""All that the core can be told. ``Event[X]`` is an event whose reply is an ``X``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..orders import Order
from ..payload.running_jobs import RunningJobs
from .ads import CollectorAnswer, Job, JobDetails
from .drone import DroneJob, KnownDrone, OverlayStatus
from .handover import Handover
from .instructions import (
    Clearance,
    JobAction,
    JobReport,
    Submit,
    TurnAway,
    WaitForBackoff,
)
from .reasons import Cause
from .scope import QueueAnswer, Scope

Reply = TypeVar("Reply")


class Event(Generic[Reply]):
    """Something that has happened outside the core."""

    __slots__ = ()


# TARDIS calls the site adapter.


@dataclass
class DroneIntroduced(Event[DroneJob]):
    """TARDIS calls about a drone whose job we do not track yet."""

    drone: KnownDrone


@dataclass
class DeployAsked(Event[Submit | WaitForBackoff | TurnAway | None]):
    """TARDIS wants a job for a drone. On the reply None, nothing is submitted now."""

    job: DroneJob
    #: Since when this call has waited for a backoff. None if it has not waited.
    waiting_since: float | None = None


@dataclass
class DeployEnded(Event[str | None]):
    """TARDIS's call returns. The reply is the job id to tell TARDIS, or None."""

    job: DroneJob


@dataclass(slots=True)
class StatusAsked(Event[JobReport | JobAction | None]):
    """TARDIS asks for the status of a drone's job.

    If the reply is an action, try that action, and ask again with ``cleaned_up``. The
    reply is None for a restored drone whose job we have not found.
    """

    job: DroneJob
    cleaned_up: bool = False


@dataclass
class StopAsked(Event[JobAction | None]):
    """TARDIS stops a drone. The reply is the suspend, if there is a job to suspend."""

    job: DroneJob


@dataclass
class TerminateAsked(Event[JobAction | None]):
    """TARDIS terminates a drone. The reply is the removal, if one is needed."""

    job: DroneJob


# TARDIS calls the batch-system adapter.


@dataclass
class IntegrateAsked(Event[None]):
    """TARDIS has seen the drone's job start, and waits for the startd to join."""

    uuid: str


@dataclass(slots=True)
class MachineStatusAsked(Event[OverlayStatus]):
    uuid: str


@dataclass(slots=True)
class RatiosAsked(Event[list[float]]):
    uuid: str


@dataclass
class DrainAsked(Event[None]):
    uuid: str


@dataclass
class DrainDecided(Event[None]):
    """Our pool factory has sent the drone to ``DrainState``, for this cause."""

    uuid: str
    cause: Cause


# We have read a file.


@dataclass
class HandoverRead(Event[None]):
    """The journal has what the daemon's last run knew, ``age`` seconds ago."""

    handover: Handover
    age: float


@dataclass
class EndCausesRead(Event[None]):
    """By the journal, earlier runs began to end these drones, which are not gone."""

    causes: Mapping[str, Cause]


@dataclass
class RegistryRead(Event[None]):
    """TARDIS's registry has these drones. A large registry comes in several parts."""

    drones: Sequence[KnownDrone]
    more_follow: bool = False


@dataclass
class OrdersChanged(Event[None]):
    """An operator's pause or drain has begun or ended."""

    in_force: Sequence[Order]


@dataclass
class JdlRead(Event[None]):
    site: str
    machine_type: str
    #: Whether the JDL puts the drone's uuid into the job's environment or arguments.
    names_drone: bool
    #: Whether the JDL is for the grid universe.
    is_grid: bool


# We query a site's schedd.


@dataclass
class QueueQueryBegan(Event[Scope]):
    """The reply says which jobs the query has to ask for."""

    schedd: str


@dataclass
class QueueAnswered(Event[None]):
    schedd: str
    answer: QueueAnswer


@dataclass
class QueueFailed(Event[None]):
    schedd: str
    error: str


@dataclass
class DetailsFound(Event[None]):
    """The schedd has answered a ``FetchDetails``."""

    #: The jobs that we asked about, by id.
    jobs: Mapping[str, DroneJob]
    details: Sequence[JobDetails]


@dataclass
class SubmittedJobsSought(Event[None]):
    """We have looked for jobs that we have submitted. See ``job/hidden.py``."""

    site: str
    schedd: str
    #: The jobs that we have looked for: the uuid of each job's drone, by job id.
    expected: Mapping[str, str]
    #: The answer to a query by our tags.
    answer: Sequence[Job]
    #: What the history and the queue have under the ids that this answer lacks. Each is
    #: None if that query has failed or was not needed.
    in_history: Sequence[Job] | None
    in_queue: Sequence[Job] | None


# We query the overlay.


@dataclass
class CollectorAnswered(Event[None]):
    address: str
    answer: CollectorAnswer


@dataclass
class CollectorFailed(Event[None]):
    address: str
    error: str


@dataclass
class RoundEnded(Event[None]):
    """The collectors have had time to answer. A late answer goes to the next round."""

    #: The addresses of all collectors, whether they have answered or not.
    addresses: Sequence[str]


@dataclass
class ScheddIntervalFound(Event[None]):
    """We have read ``SCHEDD_INTERVAL`` from HTCondor's configuration."""

    seconds: float


@dataclass
class OverlayScheddQueried(Event[None]):
    """A query for the running jobs of one of the overlay's schedds has begun."""

    schedd: str


@dataclass
class OverlayScheddPostponed(Event[None]):
    """A slow query has made way for other schedds, and waits for another turn."""

    schedd: str


@dataclass
class OverlayScheddAnswered(Event[None]):
    schedd: str
    #: None if the query has failed.
    running_jobs: RunningJobs | None


# Our own process.


@dataclass
class StoodStill(Event[None]):
    """This process has not run for a while. The core's clock has left that time out."""

    seconds: float


# We act.


@dataclass
class SubmitBegan(Event[None]):
    jobs: Sequence[DroneJob]


@dataclass
class SubmitEnded(Event[None]):
    """With neither ids nor a refusal, the submit may or may not have made the jobs."""

    jobs: Sequence[DroneJob]
    ids: Sequence[str] | None
    refused: bool


@dataclass
class DeployFailed(Event[None]):
    """The submit has failed, or the query of the queue that comes before the submit."""

    job: DroneJob
    #: Whether that query had succeeded.
    queue_known: bool
    error: str


@dataclass
class ActionsProposed(Event[Clearance]):
    """We are about to suspend or remove jobs. The reply says which we may."""

    site: str
    actions: Sequence[JobAction]
    #: When these actions were first proposed.
    since: float


@dataclass
class ActionsEnded(Event[list[JobAction]]):
    """The schedd has answered. The reply has the removed jobs to force out at once."""

    site: str
    schedd: str
    actions: Sequence[JobAction]
    #: The present ads of the jobs on which the action had no effect, by identity.
    unmoved: Mapping[object, Job]


@dataclass
class DrainSent(Event[None]):
    """The drone's startd has accepted a request to drain."""

    uuid: str

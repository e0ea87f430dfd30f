"""What the core tells control/ to do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .ads import Action, Job, JobDetails, Slot
from .decision import Decision
from .drone import DroneJob
from .reasons import Reason, removal_text


class Submit(NamedTuple):
    job: DroneJob


class WaitForBackoff(NamedTuple):
    """Ask again later, and no sooner than this if it is still to come"""

    until: float


class TurnAway(NamedTuple):
    """Let TARDIS drop a drone that has no job"""

    why: str


class JobAction(NamedTuple):
    action: Action
    ad: Job
    reason: Reason
    #: the drone that the job may be running; a job without tags does not tell
    uuid: str
    #: none for a job that no drone wants
    job: DroneJob | None = None

    @property
    def explanation(self) -> str:
        """For ``RemoveReason``. It is the same for all jobs that share a cause."""
        cause = self.job.drone.end_cause if self.job else None
        return f"tardis-resilient: {removal_text(self.reason, cause)}"


class RemoveUnwantedJobs(NamedTuple):
    site: str
    acts: Sequence[JobAction]


class FetchDetails(NamedTuple):
    """Look these jobs up: in the queue, or in the history if the queue lacks them"""

    site: str
    jobs: Sequence[DroneJob]


class WritePostMortem(NamedTuple):
    decision: Decision
    #: where to find the job's stderr, if anything is known of the job
    details: JobDetails | None


class TellRatios(NamedTuple):
    ratios: list[float]


class Drain(NamedTuple):
    uuid: str
    collector: str
    slot: Slot


class QueryOverlaySchedds(NamedTuple):
    """Ask these schedds of the overlay for their running jobs, if not yet under way"""

    #: addresses, by name
    schedds: Mapping[str, str]


Instruction = (
    Submit
    | WaitForBackoff
    | TurnAway
    | JobAction
    | RemoveUnwantedJobs
    | FetchDetails
    | WritePostMortem
    | TellRatios
    | Drain
    | QueryOverlaySchedds
)

"""What the core wants done.

An *instruction* runs in the background: ``runtime.py`` hands each one to the loop in
``control/`` that carries it out. Work that the caller has to wait for comes back as the
*reply* to the caller's event instead.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .ads import Action, Job, JobDetails, Slot
from .decision import Decision
from .drone import DroneJob, SiteStatus
from .reasons import Reason, removal_text


class JobAction(NamedTuple):
    """A suspend or a removal of one job. It has to pass the payload check first."""

    action: Action
    ad: Job
    reason: Reason
    #: The drone that the job may be running. The ad of an untagged job does not say.
    uuid: str
    #: None for a job that no drone wants.
    job: DroneJob | None = None

    @property
    def explanation(self) -> str:
        """The job's ``RemoveReason``. It is the same for all jobs with one cause."""
        cause = self.job.drone.end_cause if self.job else None
        return f"tardis-resilient: {removal_text(self.reason, cause)}"


# Instructions


class Submit(NamedTuple):
    """Submit a job for this drone. This is also a reply to ``DeployAsked``."""

    job: DroneJob


class RemoveUnwantedJobs(NamedTuple):
    """Remove jobs that no drone wants."""

    site: str
    schedd: str
    actions: Sequence[JobAction]


class FetchDetails(NamedTuple):
    """Look up these jobs in the queue, or in the history if the queue lacks them."""

    site: str
    schedd: str
    jobs: Sequence[DroneJob]


class WritePostMortem(NamedTuple):
    """Log why a job is held or has failed, with the end of its stderr."""

    job: DroneJob
    decision: Decision
    #: None if neither the queue nor the history has the job.
    details: JobDetails | None


class Drain(NamedTuple):
    """Drain one startd of a drone. This collector has the startd's slot ad."""

    uuid: str
    collector: str
    slot: Slot


class QueryOverlaySchedds(NamedTuple):
    """Ask these schedds for their running jobs, unless such a query is under way."""

    #: The schedds' addresses, by name.
    schedds: Mapping[str, str]


Instruction = (
    Submit
    | RemoveUnwantedJobs
    | FetchDetails
    | WritePostMortem
    | Drain
    | QueryOverlaySchedds
)


# Replies


class WaitForBackoff(NamedTuple):
    """The drone may not be submitted yet. Ask again by this time."""

    until: float


class TurnAway(NamedTuple):
    """The drone gets no job. Let TARDIS drop it."""

    why: str


class JobReport(NamedTuple):
    """What to tell TARDIS about a drone's job."""

    status: SiteStatus
    #: None if the drone has no job, or if TARDIS must not be told the id yet.
    job_id: str | None


class Clearance(NamedTuple):
    """The result of the payload check for a number of actions."""

    allowed: list[JobAction]
    held_back: list[JobAction]
    #: The overlay schedds whose answers may allow more of the actions.
    awaited_schedds: Sequence[str]

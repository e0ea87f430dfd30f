"""What the core gives for an event: instructions, and decisions"""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from .ads import Action, Job, JobDetails, Slot
from .drone import Drone, DroneJob, Intent
from .reasons import Cause, Reason


class Decision(NamedTuple):
    """One thing that has changed"""

    at: float
    reason: Reason
    #: a uuid; none if it is about a collector or a machine type
    drone: str | None
    site: str
    #: a phase, a status or an intent; none where the change is not of one of these
    before: Enum | None
    after: Enum | None
    #: text, numbers and none, by name
    evidence: Mapping[str, Any]
    #: those in the drone's last ad
    payloads: int | None = None


class Submit(NamedTuple):
    job: DroneJob


class WaitForBackoff(NamedTuple):
    """Ask again later, and no sooner than this if it is still to come"""

    until: float


class TurnAway(NamedTuple):
    """Let TARDIS drop a drone that has no job"""

    why: str


class Act(NamedTuple):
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
        return f"tardis-resilient: {(cause or self.reason).value}"


class RemoveStrays(NamedTuple):
    site: str
    acts: Sequence[Act]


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


class AskWitnesses(NamedTuple):
    """Ask these schedds of the overlay for their running jobs, if not yet under way"""

    #: addresses, by name
    schedds: Mapping[str, str]


Instruction = (
    Submit
    | WaitForBackoff
    | TurnAway
    | Act
    | RemoveStrays
    | FetchDetails
    | WritePostMortem
    | TellRatios
    | Drain
    | AskWitnesses
)


_CAUSE_OF_INTENT = {
    Reason.RESTORED: Cause.BEFORE_RESTART,
    Reason.DRAIN_ORDERED: Cause.DRAIN_COMMAND,
    Reason.DRAIN_ASKED: Cause.DRAINED_BY_TARDIS,
    Reason.STOP_ASKED: Cause.CANCELLED,
    Reason.TERMINATE_ASKED: Cause.CANCELLED,
}


class Outcome:
    """Collects all that follows from one event, which happened ``now``"""

    __slots__ = ("decisions", "instructions", "now")

    def __init__(self, now: float):
        self.now = now
        self.instructions: list[Instruction] = []
        self.decisions: list[Decision] = []

    def decide(
        self,
        reason: Reason,
        drone: Drone,
        before: Enum | None = None,
        after: Enum | None = None,
        **evidence: object,
    ) -> Decision:
        change = before, after, evidence, drone.payloads
        self.decisions.append(
            Decision(self.now, reason, drone.uuid, drone.site, *change)
        )
        return self.decisions[-1]

    def note(
        self,
        reason: Reason,
        site: str = "",
        uuid: str | None = None,
        **evidence: object,
    ) -> None:
        """A decision that changes no phase or status, or is not about a drone"""
        self.decisions.append(
            Decision(self.now, reason, uuid, site, None, None, evidence)
        )

    def intend(self, drone: Drone, intent: Intent, reason: Reason) -> None:
        """TARDIS never takes back its wish to end a drone"""
        if intent > drone.intent:
            self.decide(reason, drone, drone.intent, intent)
            drone.intent = intent
        if intent is not Intent.KEEP:
            self.ending(drone, _CAUSE_OF_INTENT[reason])

    def ending(self, drone: Drone, cause: Cause) -> None:
        """The drone is bound to end. What comes after the first cause only follows."""
        if drone.end_cause is None:
            drone.end_cause = cause
            self.decide(Reason.ENDING, drone, cause=cause.name)

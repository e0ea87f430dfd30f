"""What the core gives for an event: instructions, and decisions"""

from enum import Enum
from typing import cast

from .decision import Decision, Evidence
from .drone import Drone, Intent
from .instructions import Instruction
from .reasons import Cause, Reason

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
        change = before, after, cast(Evidence, evidence), drone.payloads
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
            Decision(self.now, reason, uuid, site, None, None, cast(Evidence, evidence))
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

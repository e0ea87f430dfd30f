"""All that follows from one event."""

from enum import Enum
from typing import Any

from typing_extensions import Unpack

from .decision import Decision, Evidence, evidence_of_cause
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
    """The core passes this object around as ``out``, and adds to it as it goes."""

    __slots__ = ("decisions", "instructions", "now", "reply", "unknown_transitions")

    def __init__(self, now: float):
        #: When the event happened. The core has no other clock.
        self.now = now
        #: The reply for whoever told the event. ``events.py`` gives its type.
        self.reply: Any = None
        self.instructions: list[Instruction] = []
        self.decisions: list[Decision] = []
        #: Each phase and reason that was met, and that its table of transitions lacks.
        #: That is a bug of ours. The phase stays as it is, and the runtime logs it.
        self.unknown_transitions: list[tuple[Enum, Reason]] = []

    def decide(
        self,
        reason: Reason,
        drone: Drone,
        before: Enum | None = None,
        after: Enum | None = None,
        **evidence: Unpack[Evidence],
    ) -> Decision:
        """Record a decision about a drone that we track."""
        decision = Decision(
            at=self.now,
            reason=reason,
            drone=drone.uuid,
            site=drone.site,
            before=before,
            after=after,
            evidence=evidence,
            payloads=drone.payloads,
        )
        self.decisions.append(decision)
        return decision

    def note(
        self,
        reason: Reason,
        site: str = "",
        uuid: str | None = None,
        **evidence: Unpack[Evidence],
    ) -> None:
        """Record a decision about a daemon, a site, or a drone that we know by uuid."""
        self.decisions.append(
            Decision(self.now, reason, uuid, site, None, None, evidence)
        )

    def raise_intent(self, drone: Drone, intent: Intent, reason: Reason) -> None:
        """Record that the drone is to end. TARDIS never takes that back."""
        if intent > drone.intent:
            self.decide(reason, drone, drone.intent, intent)
            drone.intent = intent
            if drone.job is not None:
                drone.job.steady = False
        if intent is not Intent.KEEP:
            self.set_end_cause(drone, _CAUSE_OF_INTENT[reason])

    def set_end_cause(self, drone: Drone, cause: Cause) -> None:
        """Record why the drone ends. Later causes only follow from the first one."""
        if drone.end_cause is None:
            drone.end_cause = cause = drone.earlier_cause or cause
            self.decide(Reason.ENDING, drone, **evidence_of_cause(cause))

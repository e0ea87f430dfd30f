"""Checks that look inside the core. They are no part of the referee."""

from tardis_resilient.core import invariants
from tardis_resilient.core.model import events

#: Nearly all events are of these kinds. Unless one leads to a decision, the check of
#: the invariants after the next answer of HTCondor is soon enough.
_QUESTIONS = {
    events.RatiosAsked,
    events.MachineStatusAsked,
    events.StatusAsked,
    events.QueueQueryBegan,
    events.CollectorAnswered,
    events.OverlayScheddQueried,
    events.OverlayScheddAnswered,
}


def checked(handle, reached, violate):
    """Wrap ``Fleet.handle``, to count its decisions and to check its own rules"""

    def handle_and_check(fleet, event, at):
        outcome = handle(fleet, event, at)
        for decision in outcome.decisions:
            reached[decision.before, decision.reason] += 1
        for unknown in outcome.unknown_transitions:
            violate("unknown transition", f"{unknown}, at {event}")
        if outcome.decisions or type(event) not in _QUESTIONS:
            for broken in invariants.violations(fleet):
                violate("invariant", f"{broken}, after {event}")
        return outcome

    return handle_and_check

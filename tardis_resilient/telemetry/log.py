"""Writes the core's decisions to the log, with the level and text of the catalogue.

The decisions of one event share a line if the line would differ only in its list of
drones or jobs. At DEBUG, each of the remaining decisions gets a line of its own, with
all its evidence.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence

from ..clock import wall_time
from ..core.model.decision import Decision
from ..pacing import RateLimit
from ..wording import abbreviate, escape_control
from . import phrases
from .catalogue import OVERLAY, ROWS, SITE

logger = logging.getLogger("cobald.runtime.tardis.resilient")
site_logger = logger.getChild(SITE)
overlay_logger = logger.getChild(OVERLAY)

#: Seconds between two lines of a rate-limited reason about the same schedd.
_REPEAT_INTERVAL = 600


class DecisionLog:
    """The log of decisions. It remembers when it last wrote a rate-limited line."""

    def __init__(self) -> None:
        self._rate_limit = RateLimit(_REPEAT_INTERVAL)

    def write(self, decisions: Sequence[Decision]) -> None:
        """Log the decisions that followed from one event."""
        groups = defaultdict(list)
        debugging = logger.isEnabledFor(logging.DEBUG)
        for decision in decisions:
            row = ROWS[decision.reason]
            if row.level > logging.DEBUG and not decision.changes_status_or_intent:
                facts = _facts(decision)
                names = phrases.placeholders(row.text)
                key = decision.reason, tuple(map(facts.get, names))
                groups[key].append(decision)
            elif debugging:
                logger.debug("%s", _debug_line(decision))
        for key, group in groups.items():
            first = group[0]
            row = ROWS[first.reason]
            if row.rate_limited and not self._rate_limit.allows(key, first.at):
                continue
            line = phrases.fill(row.text, _facts(first) | _lists(group))
            target = logger.getChild(row.adapter) if row.adapter else logger
            target.log(row.level, "%s", line)


def _facts(decision: Decision) -> dict[str, object]:
    """Return the facts that can tell two log lines of one reason apart."""
    site, drone = decision.site, decision.drone
    return {"site": site, "at_site": site, "drone": drone, **decision.evidence}


def _lists(group: Sequence[Decision]) -> dict[str, object]:
    """Return the lists of the drones and jobs that share a line."""
    uuids = [decision.drone or "no tag" for decision in group]
    job_ids = [str(decision.evidence.get("job")) for decision in group]
    jobs = [f"{job_id} ({uuid})" for job_id, uuid in zip(job_ids, uuids, strict=True)]
    return {
        "uuids": abbreviate(uuids),
        "all_uuids": abbreviate(uuids, len(uuids)),
        "job_ids": abbreviate(job_ids),
        "jobs": abbreviate(jobs),
    }


def _debug_line(decision: Decision) -> str:
    """Return a line with all that one decision holds."""
    before, after = decision.before, decision.after
    who = f"Drone {decision.drone}" if decision.drone else decision.site or "All sites"
    facts = _facts(decision) | {"at": wall_time(), "payloads": decision.payloads}
    change = ""
    if after is not None:
        origin = "" if before is None else f" from {before.name}"
        change = f" goes{origin} to {after.name}"
        facts["new"] = after.name
    text = phrases.fill(ROWS[decision.reason].text, facts)
    if phrases.UNKNOWN in text:
        # A change of status lacks the evidence of the decision that it follows from.
        text = decision.reason.name
    return escape_control(f"{who}{change}: {text} {decision.evidence}")

"""The log line for each decision; one for all drones that share it in one event.

A decision without a line of its own is logged at DEBUG, with its reason and evidence.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from logging import ERROR, INFO, WARNING

from ..core.model.decision import Decision
from ..core.model.drone import Intent, OverlayStatus, SiteStatus
from ..core.model.reasons import Reason
from ..pacing import RateLimit
from ..wording import abbreviate, escape_control, excerpt, format_duration, format_time

logger = logging.getLogger("cobald.runtime.tardis.resilient")
site_logger, overlay_logger = logger.getChild("site"), logger.getChild("overlay")

_MISSING_AD = (
    "Missing from the overlay, or in state Owner: {drones}. They keep their status for"
    " {window}{trusted}."
)
_AGE = "The collector {collector} is at least {age} old, by {signal}: "
#: In braces: evidence, ``site``, ``drone``, or ``_LISTS`` of all who share the line.
#: ``scope`` names the site, if the decision is about one.
_SITE_LINES = {
    Reason.ADOPTED: (INFO, "Drone {drone} adopts the job {job}."),
    Reason.NOT_IN_QUEUE: (
        INFO,
        "Missing from the queue of {site}: {drones}. They keep their status for"
        " {window}, unless the history shows their end.",
    ),
    Reason.BACK_IN_QUEUE: (INFO, "Back in the queue of {site}: {drones}"),
    Reason.AD_STILL_RENEWED: (
        WARNING,
        "Missing from the queue of {site} for {window}, but still advertising:"
        " {drones}. They keep their status for as long as they do.",
    ),
    Reason.FORCED_OUT: (
        WARNING,
        "Forced job {job} of drone {drone} out after {window} (grace.removal).",
    ),
    Reason.REMOVAL_REFUSED: (
        ERROR,
        "The schedd {schedd} refuses to remove the jobs {ids}, most likely for lack of"
        " permission: TARDIS must act as their owner. We keep trying.",
    ),
    Reason.DUPLICATE: (WARNING, "Removed second jobs of a drone: {jobs}"),
    Reason.LATE: (WARNING, "Removed jobs of drones that TARDIS has given up: {jobs}"),
    Reason.ORPHAN: (WARNING, "Removed orphans: {jobs}"),
    Reason.ORPHAN_FOUND: (
        WARNING,
        "Orphans at {site}, jobs with its tag whose drone TARDIS does not know: {jobs}."
        " They are {remove_after}.",
    ),
    Reason.BACKOFF_BEGAN: (
        WARNING,
        "Backoff for {machine_type} at {site}: {broken} drones in a row were held or"
        " failed early. The next is submitted in {pause}, and one at a time until a"
        " drone lives.",
    ),
    Reason.BACKOFF_ENDED: (
        INFO,
        "Backoff for {machine_type} at {site} is over: drone {drone} lives.",
    ),
    Reason.UNMANAGED: (
        WARNING,
        "Nothing manages these drones of the registry, as the configuration has no"
        " machine type {machine_type} at {site}: {all_drones}. Their jobs are left"
        " alone. Put the machine type back until they end.",
    ),
}
_OVERLAY_LINES = {
    Reason.AD_MISSING: (INFO, _MISSING_AD),
    Reason.SLOT_IN_OWNER: (INFO, _MISSING_AD),
    Reason.BACK_IN_OVERLAY: (INFO, "Back in the overlay within their grace: {drones}"),
    Reason.NEW_RUN: (
        INFO,
        "Started again while missing from the overlay: {drones}. Their grace begins"
        " anew.",
    ),
    Reason.HAS_PAYLOAD: (
        WARNING,
        "Kept by a payload, which {by} shows: {drones}. They would be ended otherwise.",
    ),
    Reason.SCHEDD_SILENT: (
        WARNING,
        "No word from the overlay's schedd {schedds} on whether these have a payload:"
        " {drones}. They are kept for {window} of that (grace.absence).",
    ),
    Reason.RELEASED: (
        WARNING,
        "Missing from a trusted collector for {window} (grace.absence), now {status}:"
        " {drones}{silent}",
    ),
    Reason.RELEASED_AT_LIMIT: (
        WARNING,
        "Missing from the collectors that answer for {window} (grace.limit), now"
        " {status}: {drones}{silent}",
    ),
    Reason.RELEASED_UNJOINED: (
        WARNING,
        "Did not join the overlay within {window} (grace.join), now {status}:"
        " {drones}{silent}",
    ),
    Reason.MASS_ABSENCE: (
        WARNING,
        "Mass absence{scope}: {vanished} of {expected} drones vanished together. Taking"
        " it for a collector restart: no drone{scope} is released for absence for"
        " {window}.",
    ),
    Reason.MASS_ABSENCE_EXPLAINED: (
        INFO,
        "The drones that vanished together{scope} had simply ended. Releases go on.",
    ),
    Reason.COLLECTOR_RESTARTED: (WARNING, "The collector {collector} has restarted."),
    Reason.COLLECTOR_TRUSTED: (INFO, _AGE + "trusted."),
    Reason.COLLECTOR_YOUNG: (INFO, _AGE + "it cannot show absence for {left}."),
    Reason.RATIO_UNUSABLE: (
        WARNING,
        "The ratio {ratio!r} is not a number for drone {drone}, but {value}. It is"
        " skipped wherever that is so.",
    ),
}
_ORDER_LINES = {
    Reason.PAUSE_BEGAN: (
        WARNING,
        "Pause of {what}{scope} until {until}, ordered by {by}{note}.",
    ),
    Reason.PAUSE_ENDED: (WARNING, "The pause of {what}{scope} by {by} is over."),
    Reason.DRAIN_ORDERED: (INFO, "Draining on the order of {by}: {drones}"),
}
_LINES = _SITE_LINES | _OVERLAY_LINES | _ORDER_LINES
_LOGGERS = dict.fromkeys(_SITE_LINES, site_logger)
_LOGGERS |= dict.fromkeys(_OVERLAY_LINES, overlay_logger)
_LISTS = ("drones", "all_drones", "ids", "jobs")
#: the fields in which decisions have to agree to share a line
_SHARED = {
    reason: [name for name in re.findall(r"{(\w+)", text) if name not in _LISTS]
    for reason, (_, text) in _LINES.items()
}
#: seconds between errors about the jobs that one schedd will not remove
_COMPLAIN_EVERY = 600


class DecisionLog:
    def __init__(self) -> None:
        self._complaints = RateLimit(_COMPLAIN_EVERY)

    def write(self, decisions: Sequence[Decision]) -> None:
        groups = defaultdict(list)
        debugging = logger.isEnabledFor(logging.DEBUG)
        for decision in decisions:
            if decision.reason in _LINES and not _is_repeat(decision):
                facts: dict[str, object] = {
                    "site": decision.site,
                    "scope": decision.site,
                    "drone": decision.drone,
                }
                facts |= decision.evidence
                shared = tuple((name, facts[name]) for name in _SHARED[decision.reason])
                groups[decision.reason, shared].append(decision)
            elif debugging:
                logger.debug("%s", _in_full(decision))
        for (reason, shared), group in groups.items():
            if reason is Reason.REMOVAL_REFUSED:
                if not self._complaints.allows(shared, group[0].at):
                    continue
            level, text = _LINES[reason]
            words = {name: _in_words(name, value) for name, value in shared}
            target = _LOGGERS.get(reason, logger)
            target.log(level, "%s", text.format(**words, **_lists(group)))


def _is_repeat(decision: Decision) -> bool:
    """A change of status or intent repeats the reason of the decision behind it"""
    return isinstance(decision.after, SiteStatus | OverlayStatus | Intent)


def _lists(group: Sequence[Decision]) -> dict[str, str]:
    drones = [decision.drone or "no tag" for decision in group]
    ids = [str(decision.evidence.get("job")) for decision in group]
    return {
        "drones": abbreviate(drones),
        "all_drones": abbreviate(drones, len(drones)),
        "ids": abbreviate(ids),
        "jobs": abbreviate([f"{i} ({d})" for i, d in zip(ids, drones, strict=True)]),
    }


def _in_words(name: str, value: object) -> str:
    match name, value:
        case "window" | "pause" | "age" | "left", float(seconds) | int(seconds):
            return format_duration(seconds)
        case "until", float(moment):
            return format_time(moment)
        case "note", str(note):
            return note and f": {excerpt(note).rstrip('.')}"
        case "trusted", _:
            return "" if value else ", counted from when a collector is trusted"
        case "scope", str(site):
            return site and f" at {escape_control(site)}"
        case "silent", ():
            return ""
        case "silent", tuple(names):
            schedds = excerpt(", ".join(names))
            return f". The schedd {schedds} gave no word on their payloads."
        case _, tuple(names):
            return escape_control(", ".join(names))
        case "remove_after", float(seconds) | int(seconds):
            return f"removed after {format_duration(seconds)} (grace.orphan)"
        case "remove_after", _:
            return "left alone, unless you set 'orphans: remove'"
        case "status", str(status):
            return status.title().replace("_", "")
        case "value", _:
            return (
                "undefined, an error or NaN" if value is None else excerpt(str(value))
            )
    return escape_control(str(value))


def _in_full(decision: Decision) -> str:
    before, after = decision.before, decision.after
    change = "" if before is None else f" from {before.name}"
    change = "" if after is None else f" goes{change} to {after.name}"
    who = f"Drone {decision.drone}" if decision.drone else decision.site or "All sites"
    return escape_control(
        f"{who}{change}: {decision.reason.value}. {decision.evidence}"
    )

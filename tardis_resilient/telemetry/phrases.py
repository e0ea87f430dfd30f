"""Fills in the texts of the catalogue, for the log and for the command ``why``.

A name in braces is a key of ``Evidence``, or one of these:

=======================  =============================================================
site, drone, job         The decision's own site, drone uuid and job id.
at_site                  " at SITE", or nothing if the decision is about all sites.
on_host                  " on HOST", or nothing if the decision names no worker node.
new                      The new phase or status.
uuids, all_uuids         The first few, or all, of the drones that share a log line.
job_ids, jobs            The ids of their jobs, without and with the drones' uuids.
with_payloads            The number of payloads in the drone's last slot ad, as a
last_payloads            clause or as a sentence. A shared log line leaves it out.
at_least                 "at least ", if an outage has ended while the daemon was down.
job_end                  How the job has ended.
schedds_asked            A sentence on the overlay schedds that we asked.
countdown                A sentence on when the drone's grace period ends.
=======================  =============================================================
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from ..core.model.ads import DAEMON_SHUTDOWN
from ..core.model.decision import cause_in
from ..core.model.drone import OverlayStatus
from ..core.model.reasons import Cause
from ..wording import excerpt, format_duration, format_time

#: Stands in for a fact that the decision lacks.
UNKNOWN = "(unknown)"
#: A sentence for each value of the evidence ``delay``.
_DELAYS = {
    "warm-up": "A young collector cannot show absence (grace.collector_warmup). ",
    "mass absence": "After a mass absence, we wait one grace.collector_warmup. ",
    "silence": "The collector that had the slot ad gives no answer. ",
    "pause": "A pause of shutdowns has begun. ",
    "payload": "A payload shows after all. ",
}


@cache
def placeholders(text: str) -> tuple[str, ...]:
    """Return the names that ``text`` has in braces."""
    return tuple(re.findall(r"{(\w+)}", text))


def fill(text: str, facts: Mapping[str, Any]) -> str:
    """Return ``text`` with each name in braces replaced by its phrase.

    :param facts: A decision's evidence, and as many as are known of ``site``,
        ``drone``, ``job``, ``new``, ``payloads`` and ``at`` (in seconds since the
        epoch). A shared log line adds its lists, as finished text.
    """
    if "uuids" not in facts:
        text = text.replace(": {uuids}", "").replace(": {all_uuids}", "")
    return text.format_map({name: _phrase(name, facts) for name in placeholders(text)})


def _phrase(name: str, facts: Mapping[str, Any]) -> str:
    """Return the words for one name. Foreign text is made safe for a terminal."""
    match name, facts.get(name):
        # Lists of a shared log line.
        case "uuids" | "all_uuids" | "job_ids" | "jobs", str(finished):
            return finished
        case "job_ids" | "jobs", None:
            return _phrase("job", facts)

        # Phrases that are made from other facts.
        case "at_site", _:
            return f" at {_phrase('site', facts)}" if facts.get("site") else ""
        case "on_host", _:
            return f" on {_phrase('host', facts)}" if facts.get("host") else ""
        case "with_payloads" | "last_payloads", _:
            if (count := facts.get("payloads")) is None:
                return ""
            lead = ", with" if name == "with_payloads" else ". The drone last had"
            return f"{lead} {count_of(count, 'payload')}"
        case "at_least", _:
            return "at least " if "unseen" in facts else ""
        case "job_end", _:
            return job_end(facts).rstrip(".")
        case "schedds_asked", _ if facts.get("schedds"):
            return f"We asked the overlay's schedds: {_phrase('schedds', facts)}."
        case "schedds_asked", _:
            return "We know of no schedd of the overlay."
        case "countdown", _ if facts.get("left") is not None:
            due = format_time(facts["at"] + facts["left"])
            return f"We wait for the slot ad until {due} ({_phrase('setting', facts)})."
        case "countdown", _:
            return "The timer of the grace period stands still."

        # Evidence that has a meaning even when it is None or empty.
        case "delay", delay:
            return _DELAYS.get(str(delay), "")
        case "in_owner", in_owner:
            return ", in state Owner" if in_owner else ""
        case "trusted", trusted:
            return "" if trusted else ", counted from when a collector is trusted"
        case "setting", None:
            return "grace.absence"  # Older journals do not always name the setting.
        case "silent", () | None:
            return ""
        case "remove_after", None:
            return "left alone, unless you set 'orphans: remove'"
        case "value", None:
            return "undefined, an error or NaN"
        case _, None:
            return UNKNOWN

        # All other evidence.
        case "silent", names:
            return (
                f" The schedd {excerpt(', '.join(names))} gave no answer on payloads."
            )
        case "remove_after", float(seconds) | int(seconds):
            return f"removed after {format_duration(seconds)} (grace.orphan)"
        case "window" | "pause" | "age" | "left" | "lasted", float(span) | int(span):
            return format_duration(span)
        case "until", float(moment) | int(moment):
            return format_time(moment)
        case "status", str(status) if status in OverlayStatus.__members__:
            return status.title().replace("_", "")  # This is how TARDIS spells it.
        case "status", "UNKNOWN":
            return "in a status that we do not know, such as Blocked or Preparing"
        case "status" | "new", str(status):
            return status.lower().replace("_", " ")
        case "cause", _:
            return cause_in_words(cause_in(facts))
        case "note", str(note):
            return note and f": {excerpt(note).rstrip('.')}"
        case _, tuple(names):
            return excerpt(", ".join(names))
    return excerpt(str(facts[name])).rstrip(".")


def cause_in_words(cause: Cause | None) -> str:
    return cause.value if cause else "unknown"


def count_of(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 drone" or "2 drones"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def job_end(evidence: Mapping[str, Any]) -> str:
    """Return how a job has ended, as the rest of the sentence "The job ..."."""
    if evidence.get("status") == "REMOVED":
        return f"was removed: {excerpt(evidence.get('message') or 'no reason given')}"
    if signal := evidence.get("signal"):
        return f"exited by signal {signal}"
    if evidence.get("exit_code") == DAEMON_SHUTDOWN:
        return f"exited with code {DAEMON_SHUTDOWN}, as on a master's DAEMON_SHUTDOWN"
    return f"exited with code {evidence.get('exit_code')}"

"""Parses the options that take a time, and converts the times in the JSON output.

A *moment* is a number of seconds since the epoch.
"""

import re
from datetime import datetime

from ..failures import Failure
from ..journal.expiry import MAX_AGE
from ..settings import moments, values
from ..wording import excerpt, format_duration, format_time
from .findings import Findings

_YEAR = 366 * 86400


def epoch(iso_time: str) -> float:
    """Return the moment of a time in ISO 8601."""
    return datetime.fromisoformat(iso_time).timestamp()


def local(iso_time: str) -> str:
    """Return a time in ISO 8601 for a person, in this machine's time zone."""
    return format_time(epoch(iso_time))


def parse_for(text: str, findings: Findings) -> float:
    """Return the seconds that the option ``--for`` gives."""
    try:
        seconds = _duration("--for", text, findings)
    except ValueError as expected:
        raise Failure(f"--for: expected {expected}, got {excerpt(text)!r}") from None
    if seconds > MAX_AGE:
        raise Failure(f"--for: a pause lasts at most {format_duration(MAX_AGE)}")
    return seconds


def parse_from(text: str, now: float) -> float:
    """Return the moment of ``--from``. A time of day means its next occurrence."""
    try:
        moment = moments.parse(text, now, ahead=True)
    except ValueError as expected:
        raise Failure(f"--from: expected {expected}, got {excerpt(text)!r}") from None
    if abs(moment - now) > _YEAR:
        raise Failure(f"--from: {excerpt(text)!r} is more than a year away")
    return moment


def parse_since(text: str, now: float, findings: Findings) -> float:
    """Return the moment of ``--since``. A time of day means its last occurrence."""
    try:
        if moments.is_duration(text):
            moment = now - _duration("--since", text, findings)
        else:
            moment = moments.parse(text, now, ahead=False)
    except ValueError as expected:
        raise Failure(
            f"--since: expected {expected}, got {excerpt(text)!r}",
            "It also takes a duration, such as 12h or 1w.",
        ) from None
    if not now - _YEAR <= moment < now:
        raise Failure(f"--since: {excerpt(text)!r} is not within the past year")
    return moment


def _duration(option: str, text: str, findings: Findings) -> float:
    """Parse a duration. Warn if it has no unit, or an M that could stand for months."""
    seconds = values.positive_duration(text)
    if re.search(r"[\d.]\s*$|^[\d.\s]+M\s*$", text):
        findings.warning(
            f"{option} {excerpt(text)} is read as {seconds:.10g} seconds",
            "Write a unit: s, m for minutes, h, d or w.",
        )
    return seconds

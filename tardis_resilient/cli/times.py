"""Parses the times that an operator types, and converts those in the JSON output.

A *moment* is a number of seconds since the epoch.
"""

from contextlib import suppress
from datetime import datetime, timedelta, timezone

from ..failures import Failure
from ..journal.expiry import MAX_AGE
from ..settings import values
from ..wording import excerpt, format_duration, format_time

_TIME_FORMATS = "a local time such as 06:00 or '2027-01-05 06:00', or one in ISO 8601"
_YEAR = 366 * 86400


def iso(moment: float) -> str:
    """Return a moment as the JSON output has it: in ISO 8601, in UTC."""
    return datetime.fromtimestamp(round(moment), timezone.utc).isoformat()


def epoch(iso_time: str) -> float:
    """Return the moment of a time in ISO 8601."""
    return datetime.fromisoformat(iso_time).timestamp()


def local(iso_time: str) -> str:
    """Return a time in ISO 8601 for a person, in this machine's time zone."""
    return format_time(epoch(iso_time))


def parse_for(text: str) -> float:
    """Return the seconds that the option ``--for`` gives."""
    try:
        seconds = values.positive_duration(text)
    except ValueError as expected:
        raise Failure(f"--for: expected {expected}, got {excerpt(text)!r}") from None
    if seconds > MAX_AGE:
        raise Failure(f"--for: a pause lasts at most {format_duration(MAX_AGE)}")
    return seconds


def parse_from(text: str, now: float) -> float:
    """Return the moment of ``--from``. A time of day means its next occurrence."""
    if (moment := _parse_time(text, now, direction=1)) is None:
        raise Failure(f"--from: expected {_TIME_FORMATS}, got {excerpt(text)!r}")
    if moment > now + _YEAR:
        raise Failure(f"--from: {excerpt(text)!r} is more than a year away")
    return moment


def parse_since(text: str, now: float) -> float:
    """Return the moment of ``--since``. A time of day means its last occurrence."""
    try:
        moment: float | None = now - values.positive_duration(text)
    except ValueError:
        moment = _parse_time(text, now, direction=-1)
    if moment is None:
        raise Failure(
            f"--since: expected a duration such as 12h or 7d, {_TIME_FORMATS},"
            f" got {excerpt(text)!r}"
        )
    if not now - _YEAR <= moment < now:
        raise Failure(f"--since: {excerpt(text)!r} is not within the past year")
    return moment


def _parse_time(text: str, now: float, direction: int) -> float | None:
    """Return the moment that ``text`` names, or None if it is not a time.

    :param direction: Where to look for a time without a date: 1 is the future, and -1
        is the past.
    """
    text = text.strip().upper().replace("Z", "+00:00")  # Python 3.10 knows no "Z".
    if text == "NOW":
        return now
    for pattern in ("%H:%M", "%H:%M:%S"):
        with suppress(ValueError):
            time = datetime.strptime(text, pattern).time()
            date = datetime.combine(datetime.fromtimestamp(now), time)
            if (date.timestamp() - now) * direction < 0:
                date += timedelta(days=direction)
            return date.timestamp()
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(text).timestamp()
    return None

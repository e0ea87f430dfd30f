"""Times as an operator types them, and as the JSON has them"""

from contextlib import suppress
from datetime import datetime, timedelta, timezone

from ..failures import Failure
from ..journal.writer import KEPT_FOR
from ..settings import values
from ..wording import excerpt, format_duration, format_time

_DATES = "a local time such as 06:00 or '2027-01-05 06:00', or one in ISO 8601"
_A_YEAR = 366 * 86400


def iso(moment: float) -> str:
    return datetime.fromtimestamp(round(moment), timezone.utc).isoformat()


def epoch(iso_time: str) -> float:
    return datetime.fromisoformat(iso_time).timestamp()


def local(iso_time: str) -> str:
    return format_time(epoch(iso_time))


def length(text: str) -> float:
    """The value of ``--for``"""
    try:
        seconds = values.positive_duration(text)
    except ValueError as expected:
        raise Failure(f"--for: expected {expected}, got {excerpt(text)!r}") from None
    if seconds > KEPT_FOR:
        raise Failure(f"--for: a pause lasts at most {format_duration(KEPT_FOR)}")
    return seconds


def start(text: str, now: float) -> float:
    """The value of ``--from``. A time of day is the next of its kind."""
    if (moment := _date(text, now, 1)) is None:
        raise Failure(f"--from: expected {_DATES}, got {excerpt(text)!r}")
    if moment > now + _A_YEAR:
        raise Failure(f"--from: {excerpt(text)!r} is more than a year away")
    return moment


def since(text: str, now: float) -> float:
    """The value of ``--since``. A time of day is the last of its kind."""
    try:
        moment: float | None = now - values.positive_duration(text)
    except ValueError:
        moment = _date(text, now, -1)
    if moment is None:
        raise Failure(
            f"--since: expected a duration such as 12h or 7d, {_DATES},"
            f" got {excerpt(text)!r}"
        )
    if not now - _A_YEAR <= moment < now:
        raise Failure(f"--since: {excerpt(text)!r} is not within the past year")
    return moment


def _date(text: str, now: float, direction: int) -> float | None:
    text = text.strip().upper().replace("Z", "+00:00")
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

"""Parse a point in time, as an operator types it.

A text is read whole or refused. The libraries that parse free-form dates guess instead:
they take "4" for a day of the month, or the "+2" of "UTC+2" for a zone in the west.
"""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from . import values

_EXPECTED = (
    "a local time such as 06:00, 'tomorrow 6:00', '2027-01-05 06:00' or 'in 2h'. UTC or"
    " an offset such as +01:00 may follow a time of day"
)
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%G-w%V-%u")
_MOMENT = re.compile(
    r"""
    (?P<day> yesterday | today | tomorrow | \d{4}[-/]\d\d?[-/]\d\d? | \d{8}
           | \d\d?\.\d\d?\.\d{4} | \d{4}-w\d\d-\d )?
    (?: (?(day) (?: (?P<iso>t) | ,?[ ](?:at[ ])? ) )
        (?P<hour>\d\d?)
        (?: (?(iso) :? | : ) (?P<minute>\d\d)
            (?: (?(iso) :? | : ) (?P<second>\d\d) (?:[.,]\d+)? )? )?
        [ ]? (?P<half> am | pm )?
        [ ]? (?P<zone> z | (?:utc|gmt)? (?: [+-] \d\d? (?: :? [0-5]\d )? )? )
    )?
    """,
    re.VERBOSE | re.ASCII,
)


def is_duration(text: str) -> bool:
    """Return whether the text is a duration. Eight digits are a date."""
    with suppress(ValueError):
        values.duration(text)
        return not re.fullmatch(r"\d{8}", text.strip())
    return False


def parse(text: str, now: float, *, ahead: bool) -> float:
    """Return seconds since the epoch, or raise ``ValueError`` with what was expected.

    :param ahead: whether a time without a day is the next one, or else the last one
    """
    if re.search(r"\d\s*M\b", text):
        raise ValueError("m for minutes, and not M, which could stand for months")
    text = " ".join(text.lower().split()).replace("noon", "12:00")
    text = re.sub(r"(.+) (yesterday|today|tomorrow)$", r"\2 \1", text)
    if text == "now":
        return now
    if span := re.fullmatch(r"in (.+[a-z])|(.+[a-z]) ago", text):
        return now + values.duration(span[1] or span[2]) * (1 if span[1] else -1)
    match = _MOMENT.fullmatch(text)
    if not (match and (match["day"] or match["minute"] or match["half"])):
        raise ValueError(_EXPECTED)
    if (match["zone"] or "").startswith("-") and not (match["iso"] or match["second"]):
        raise ValueError("one time and no range, or a zone such as UTC-05:00")
    try:
        zone, clock = _zone(match["zone"]), _clock(match)
        today = datetime.fromtimestamp(now, zone).date()
        moment = datetime.combine(_day(match["day"] or "today", today), clock, zone)
        # A time within the present minute means now, and not this time tomorrow.
        seconds_ahead = moment.timestamp() - now
        if not match["day"] and (seconds_ahead <= -60 if ahead else seconds_ahead > 0):
            moment += timedelta(days=1 if ahead else -1)
        readings = {moment.replace(fold=fold).timestamp() for fold in (0, 1)}
    except (ValueError, OverflowError, OSError):
        raise ValueError(_EXPECTED) from None
    if len(readings) > 1:
        raise ValueError("UTC or an offset after a time at which the clocks change")
    return readings.pop()


def _zone(text: str | None) -> tzinfo | None:
    """Return the zone, or None for this machine's."""
    if not text:
        return None
    found = re.search(r"([+-])(\d\d?):?(\d\d)?$", text)
    sign, hours, minutes = found.groups() if found else ("+", "0", None)
    offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
    return timezone(-offset if sign == "-" else offset)


def _clock(match: re.Match[str]) -> time:
    hour, minute, second = (
        int(match[key] or 0) for key in ("hour", "minute", "second")
    )
    if match["half"]:
        hour = datetime.strptime(f"{hour}", "%I").hour + 12 * (match["half"] == "pm")
    return time(hour, minute, second)


def _day(text: str, today: date) -> date:
    if text in _DAYS_AHEAD:
        return today + timedelta(days=_DAYS_AHEAD[text])
    for pattern in _DATE_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text, pattern).date()
    raise ValueError(text)

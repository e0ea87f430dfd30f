"""Format values for an operator, in log lines and in the output of the commands."""

from collections.abc import Collection, Mapping
from datetime import datetime, timezone
from itertools import islice


def format_duration(seconds: float) -> str:
    """Format a duration as the configuration spells it, such as ``1h30m``.

    Only the two largest units that are not zero are shown.
    """
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = zip((days, hours, minutes, rest), "dhms", strict=True)
    return "".join([f"{number}{unit}" for number, unit in parts if number][:2])


def format_time(moment: float) -> str:
    """Format seconds since the epoch as a date and time in this machine's time zone."""
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"


def iso(moment: float) -> str:
    """Format seconds since the epoch as the JSON output has them: ISO 8601, in UTC."""
    return datetime.fromtimestamp(round(moment), timezone.utc).isoformat()


def list_counts(counts: Mapping[str, int]) -> str:
    """Return a text such as "2 waiting, 5 working"."""
    return ", ".join(f"{number} {name}" for name, number in counts.items())


def abbreviate(names: Collection[str], shown: int = 5) -> str:
    """List the first few names, and say how many more there are."""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return escape_control(", ".join(islice(names, shown))) + more


def escape_control(text: str) -> str:
    """Escape line breaks and other characters that could control a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def excerpt(text: str, limit: int = 400) -> str:
    """Cut another program's output down to one line that is safe to log or print."""
    line = " ".join(text[: 4 * limit].split())
    return escape_control(line if len(line) <= limit else line[:limit] + "...")

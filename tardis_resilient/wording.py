"""Values as an operator reads them in a log line"""

from collections.abc import Collection
from datetime import datetime
from itertools import islice


def format_duration(seconds: float) -> str:
    """A duration in the spelling of the configuration, such as ``1h30m``"""
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = zip((days, hours, minutes, rest), "dhms", strict=True)
    return "".join([f"{number}{unit}" for number, unit in parts if number][:2])


def format_time(moment: float) -> str:
    """Seconds since the epoch, in this machine's time zone"""
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"


def abbreviate(names: Collection[str], shown: int = 5) -> str:
    """The first few of what may be thousands of names"""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return escape_control(", ".join(islice(names, shown))) + more


def escape_control(text: str) -> str:
    """``text`` on one line, with nothing in it that a terminal would obey"""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def excerpt(text: str, limit: int = 400) -> str:
    """Foreign output, cut down to one harmless line"""
    line = " ".join(text[: 4 * limit].split())
    return escape_control(line if len(line) <= limit else line[:limit] + "...")

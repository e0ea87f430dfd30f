"""Read single values from YAML, and collect what is wrong with them"""

import math
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, TypeVar

T = TypeVar("T")

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*"
#: YAML's escapes can make these, but no file name or argument can hold them
_NO_TEXT = re.compile("[\0\ud800-\udfff]")


class SettingsError(ValueError):
    """The configuration is wrong; each problem names its key, or its file and line"""

    def __init__(self, *problems: str):
        super().__init__("\n".join(problems))
        self.problems = problems


def number(value: object) -> float:
    """A number that is not negative, quoted or not"""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if 0 <= float(value) < math.inf:
                return float(value)
    raise ValueError("a number that is not negative")


def positive(value: object) -> float:
    with suppress(ValueError):
        if result := number(value):
            return result
    raise ValueError("a number above 0")


def count(value: object) -> int:
    with suppress(ValueError):
        if (result := positive(value)).is_integer():
            return int(result)
    raise ValueError("a whole number above 0")


def fraction(value: object) -> float:
    with suppress(ValueError):
        if (result := positive(value)) <= 1:
            return result
    raise ValueError("a fraction above 0 and up to 1, such as 0.5")


def duration(value: object) -> float:
    """Seconds, from a number or from text such as ``1h30m``"""
    with suppress(ValueError, KeyError):
        text = value.strip().lower() if isinstance(value, str) else ""
        if not re.fullmatch(f"(?:{_PART})+", text):
            return number(value)
        parts = re.findall(_PART, text)
        return number(sum(float(amount) * _UNITS[unit] for amount, unit in parts))
    raise ValueError("a duration: seconds, or text such as 90s, 15m or 1h30m")


def positive_duration(value: object) -> float:
    if result := duration(value):
        return result
    raise ValueError("a duration above 0")


def text(value: object) -> str:
    if isinstance(value, str) and value.strip() and not _NO_TEXT.search(value):
        return value
    raise ValueError("text")


def is_off(value: object) -> bool:
    """YAML reads a bare ``off`` as false, and a quoted one as text"""
    return value is False or (isinstance(value, str) and value.strip().lower() == "off")


def or_off(parse: Callable[[object], T]) -> Callable[[object], T | None]:
    def parse_or_off(value: object) -> T | None:
        try:
            return None if is_off(value) else parse(value)
        except ValueError as error:
            raise ValueError(f"off, or {error}") from None

    return parse_or_off


def one_of(*choices: str) -> Callable[[object], str]:
    def choose(value: object) -> str:
        if (word := str(value).strip().lower()) in choices:
            return word
        near = nearest(word, choices, 0.6)
        raise ValueError(" or ".join(choices) + (f" (nearest: {near})" if near else ""))

    return choose


def option(value: object) -> str | None:
    """The value of a command-line option; none for a flag.

    The stock adapters paste values into a shell line, so configurations quote
    them for it. Those quotes come off; nothing is expanded.
    """
    if value is None or not str(value).strip():
        return None
    word = str(value).strip()
    if (
        isinstance(value, bool | Mapping | list)
        or "\n" in word
        or _NO_TEXT.search(word)
    ):
        raise ValueError("one line of text, or nothing at all for a flag")
    with suppress(ValueError):
        if word[0] in "'\"" and len(words := shlex.split(word)) == 1:
            return words[0]
    return word


def nearest(word: str, choices: Collection[str], cutoff: float) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.strip().lower(), by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


class Section:
    """A mapping of the YAML. It notes problems and goes on, to report all at once."""

    def __init__(self, path: str, content: object, problems: list[str]):
        self.path, self.problems = path, problems
        self.content: Mapping[Any, Any] = {}
        if isinstance(content, Mapping):
            self.content = content
        elif content is not None:
            problems.append(f"{path}: expected keys and values, got {content!r}")
            self.problems = []  # that its keys are missing only follows from this

    def where(self, key: object) -> str:
        return f"{self.path}.{key}" if self.path else str(key)

    def complain(self, key: object, problem: str) -> None:
        self.problems.append(f"{self.where(key)}: {problem}")

    def section(
        self, key: str, *, required: bool = False, needed_by: str = ""
    ) -> "Section":
        if required and self.content.get(key) is None:
            self._missing(key, needed_by)
            return Section(self.where(key), None, [])
        return Section(self.where(key), self.content.get(key), self.problems)

    def get(
        self, key: str, parse: Callable[[object], T], default: T, required: bool = False
    ) -> T:
        if key not in self.content:
            if required:
                self._missing(key)
            return default
        try:
            return parse(value := self.content[key])
        except ValueError as expected:
            got = {None: "nothing", True: "true (on, yes)", False: "false (off, no)"}
            shown = got[value] if value is None or isinstance(value, bool) else None
            self.complain(key, f"expected {expected}, got {shown or repr(value)}")
            return default

    def _missing(self, key: str, needed_by: str = "") -> None:
        near = nearest(key, [str(other) for other in self.content if other != key], 0.8)
        why = f", but {needed_by} needs this section" if needed_by else ""
        hint = f" (there is {near!r})" if near else ""
        self.complain(key, f"is missing{why}{hint}")

    def only(self, *keys: str) -> None:
        """Complain about every key but these"""
        for key in self.content:
            if key not in keys:
                near = nearest(str(key), keys, 0)
                valid = ", ".join(keys)
                self.complain(
                    key, f"unknown key; did you mean {near!r}? Valid: {valid}"
                )

    def no_near_miss(self, ours: Collection[str], stock: Collection[str]) -> None:
        """Complain about keys that are nearly ours, and leave others alone"""
        for key in self.content:
            near = nearest(str(key), ours, 0.8)
            if near and key not in ours and key not in stock:
                self.complain(key, f"unknown key; did you mean {near!r}?")

"""Read single values from the YAML, and collect what is wrong with them.

Most functions here are *parsers*. A parser takes a value from the YAML and returns it
with the right type. For a bad value it raises ``ValueError`` with a description of what
it expected, such as "a number above 0". ``Section.get`` turns that description into a
message that names the key.
"""

import math
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
#: One number with its unit, such as the ``30m`` of ``1h30m``.
_DURATION_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*"
#: YAML's escapes can produce NUL and surrogates. No file name or argument allows them.
_ILLEGAL_CHARACTER = re.compile("[\0\ud800-\udfff]")


class SettingsError(ValueError):
    """The configuration is wrong. Each problem names its key, or its file and line."""

    def __init__(self, *problems: str):
        super().__init__("\n".join(problems))
        self.problems = problems


def number(value: object) -> float:
    """Parse a finite number that is not negative. It may be in quotes."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if 0 <= float(value) < math.inf:
                return float(value)
    raise ValueError("a number that is not negative")


def positive(value: object) -> float:
    """Parse a number above 0."""
    with suppress(ValueError):
        if result := number(value):
            return result
    raise ValueError("a number above 0")


def count(value: object) -> int:
    """Parse a whole number above 0."""
    with suppress(ValueError):
        if (result := positive(value)).is_integer():
            return int(result)
    raise ValueError("a whole number above 0")


def fraction(value: object) -> float:
    """Parse a number above 0 and up to 1."""
    with suppress(ValueError):
        if (result := positive(value)) <= 1:
            return result
    raise ValueError("a fraction above 0 and up to 1, such as 0.5")


def duration(value: object) -> float:
    """Parse a number of seconds, or text such as ``1h30m``, and return seconds."""
    with suppress(ValueError, KeyError):
        text = value.strip().lower() if isinstance(value, str) else ""
        if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
            return number(value)
        parts = re.findall(_DURATION_PART, text)
        return number(sum(float(n) * _SECONDS_PER_UNIT[unit] for n, unit in parts))
    raise ValueError("a duration: seconds, or text such as 90s, 15m or 1h30m")


def positive_duration(value: object) -> float:
    if result := duration(value):
        return result
    raise ValueError("a duration above 0")


def text(value: object) -> str:
    """Parse text that is not blank, and that can be passed to a program."""
    if (
        isinstance(value, str)
        and value.strip()
        and not _ILLEGAL_CHARACTER.search(value)
    ):
        return value
    raise ValueError("text")


def names(value: object) -> list[str]:
    if isinstance(value, list | tuple) and all(isinstance(v, str) for v in value):
        return list(value)
    raise ValueError("a list of names")


def is_off(value: object) -> bool:
    """Return whether the value is ``off``. Without quotes, YAML reads that as False."""
    return value is False or (isinstance(value, str) and value.strip().lower() == "off")


def or_off(parse: Callable[[object], T]) -> Callable[[object], T | None]:
    """Return a parser that gives None for ``off``, and otherwise uses ``parse``."""

    def parse_or_off(value: object) -> T | None:
        try:
            return None if is_off(value) else parse(value)
        except ValueError as error:
            raise ValueError(f"off, or {error}") from None

    return parse_or_off


def one_of(*choices: str) -> Callable[[object], str]:
    """Return a parser that accepts only these words, in upper or lower case."""

    def choose(value: object) -> str:
        if (word := str(value).strip().lower()) in choices:
            return word
        near = nearest(word, choices, 0.6)
        raise ValueError(" or ".join(choices) + (f" (nearest: {near})" if near else ""))

    return choose


def option(value: object) -> str | None:
    """Parse the value of a command-line option. Return None for a flag, which is empty.

    TARDIS's own adapters paste the value into a shell command, so existing
    configurations quote it for the shell. We remove those quotes, and expand nothing.
    """
    if value is None or not str(value).strip():
        return None
    word = str(value).strip()
    if (
        isinstance(value, bool | Mapping | list)
        or "\n" in word
        or _ILLEGAL_CHARACTER.search(word)
    ):
        raise ValueError("one line of text, or nothing at all for a flag")
    with suppress(ValueError):
        if word[0] in "'\"" and len(words := shlex.split(word)) == 1:
            return words[0]
    return word


def nearest(word: str, choices: Collection[str], cutoff: float) -> str | None:
    """Return the choice that is most like ``word``, for a "did you mean" hint.

    Return None if no choice reaches ``cutoff``, a similarity from 0 to 1. Case is
    ignored.
    """
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.strip().lower(), by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


def _describe(value: object) -> str:
    """Describe a bad value, with the spellings that it may have had in the YAML."""
    if isinstance(value, bool):
        return "true (on, yes)" if value else "false (off, no)"
    return "nothing" if value is None else repr(value)


class Section:
    """One mapping in the YAML, such as ``BatchSystem`` or ``Topas.grace``.

    A mistake raises nothing here. It is added to ``problems`` and reading goes on with
    a default, so that the operator sees all mistakes at once.

    :param path: the keys that lead here, joined by dots; empty for the top level
    :param content: what the YAML has at that place; None counts as an empty mapping
    :param problems: the list of messages, which all sections of one file share
    """

    def __init__(self, path: str, content: object, problems: list[str]):
        self.path, self.problems = path, problems
        self.content: Mapping[Any, Any] = {}
        if isinstance(content, Mapping):
            self.content = content
        elif content is not None:
            problems.append(f"{path}: expected keys and values, got {content!r}")
            # Do not also report each required key as missing.
            self.problems = []

    def where(self, key: object) -> str:
        """Return the full path of a key, such as ``Topas.grace.held``."""
        return f"{self.path}.{key}" if self.path else str(key)

    def complain(self, key: object, problem: str) -> None:
        """Note a problem with a key of this section."""
        self.problems.append(f"{self.where(key)}: {problem}")

    def section(
        self, key: str, *, required: bool = False, needed_by: str = ""
    ) -> "Section":
        """Return the section under ``key``, which is empty if the key is missing.

        :param needed_by: what requires the section, for the message if it is missing
        """
        if required and self.content.get(key) is None:
            self._missing(key, needed_by)
            return Section(self.where(key), None, [])
        return Section(self.where(key), self.content.get(key), self.problems)

    def get(
        self, key: str, parse: Callable[[object], T], default: T, required: bool = False
    ) -> T:
        """Return the parsed value of a key, or ``default`` if it is missing or bad."""
        if key not in self.content:
            if required:
                self._missing(key)
            return default
        value = self.content[key]
        try:
            return parse(value)
        except ValueError as expected:
            self.complain(key, f"expected {expected}, got {_describe(value)}")
            return default

    def _missing(self, key: str, needed_by: str = "") -> None:
        near = nearest(key, [str(other) for other in self.content if other != key], 0.8)
        why = f", but {needed_by} needs this section" if needed_by else ""
        hint = f" (there is {near!r})" if near else ""
        self.complain(key, f"is missing{why}{hint}")

    def only(self, *keys: str) -> None:
        """Note a problem for every key that is not among ``keys``."""
        for key in self.content:
            if key not in keys:
                near = nearest(str(key), keys, 0)
                valid = ", ".join(keys)
                self.complain(
                    key, f"unknown key; did you mean {near!r}? Valid: {valid}"
                )

    def no_near_miss(self, ours: Collection[str], stock: Collection[str]) -> None:
        """Note a problem for every key that looks like a misspelling of one of ours.

        Other unknown keys are allowed, because TARDIS's own adapters allow them.

        :param stock: keys of TARDIS's own adapters, which never count as misspelt
        """
        for key in self.content:
            near = nearest(str(key), ours, 0.8)
            if near and key not in ours and key not in stock:
                self.complain(key, f"unknown key; did you mean {near!r}?")

"""The options that stock hands to ``condor_status`` and ``condor_submit``.

Each is honoured, dropped as harmless, or refused by name. The tools take any
abbreviation down to some length, so the tables have that length for each name.
"""

import re
from collections.abc import Iterator, Mapping

from . import values
from .model import Access
from .values import Section

_STATUS_HONOURED = {"pool": 1, "constraint": 3, "target": 4}
#: They choose slot ads, as we do, or a format or order that we have no use for.
#: ``avail`` and ``limit`` would only hide drones that are there.
_STATUS_DROPPED = {
    **{"startd": 4, "slots": 2, "any": 2, "avail": 2, "limit": 2, "state": 4},
    **{"server": 2, "compact": 3, "nocompact": 5, "sort": 2, "natural": 3},
    **{"long": 1, "xml": 1, "json": 2, "wide": 3, "totals": 1, "attributes": 2},
    **{"format": 1, "af": 2, "autoformat": 5, "print-format": 2, "statistics": 5},
    **{"debug": 2, "expert": 1},
}
_SUBMIT_HONOURED = {"name": 1, "pool": 1, "remote": 1, "spool": 1}
_SUBMIT_DROPPED = {"verbose": 1, "terse": 3, "maxjobs": 3}
_SUBMIT_REFUSED = {
    **{"address": 2, "queue": 1, "iterate": 2, "table": 5, "generator": 1},
    **{"dry-run": 3, "dump": 2, "digest": 6, "interactive": 1, "file": 1},
    **{"factory": 3, "capabilities": 3, "help": 1},
}
_TOOLS_ONLY = "'backend: bindings' cannot honour this option; use 'tools'"


def status_options(section: Section, access: Access) -> dict[str, str | None]:
    """Those that are honoured, spelled out"""
    options: dict[str, str | None] = {}
    for key, name, value in _read(section, _STATUS_HONOURED, _STATUS_DROPPED):
        if name not in _STATUS_HONOURED:
            section.complain(
                key,
                "is no option of condor_status, or one that would hide drones; remove"
                " it, or choose slots with 'constraint'",
            )
        elif value is None:
            section.complain(key, "needs a value")
        elif name == "target" and access.backend == "bindings":
            section.complain(key, _TOOLS_ONLY)
        elif name == "constraint" and name in options:
            options[name] = f"({options[name]})&&({value})"
        else:
            options[name] = value
    return options


def submit_options(section: Section, access: Access) -> dict[str, str | None]:
    """Those that we act on are spelled out; any other is for the tool to judge"""
    options: dict[str, str | None] = {}
    known = _SUBMIT_HONOURED | _SUBMIT_REFUSED
    for key, name, value in _read(section, known, _SUBMIT_DROPPED):
        if problem := _submit_problem(name, value, access):
            section.complain(key, problem)
        else:
            options[name] = value
    return options


def _submit_problem(name: str, value: str | None, access: Access) -> str | None:
    if name == "address":
        return "condor_q cannot follow it; use 'name' and 'pool'"
    if name in _SUBMIT_REFUSED:
        return "does not submit one job per drone; remove it"
    if name not in _SUBMIT_HONOURED:
        return _TOOLS_ONLY if access.backend == "bindings" else None
    if name == "spool":
        return None if value is None else "is a flag: leave its value empty"
    if value is None:
        return "needs a value"
    if name != "pool" and re.search(r'^[-<]|["\\:]', value):
        return (
            f"condor_q and condor_rm cannot find a schedd by {value!r}; give the Name"
            " that 'condor_status -schedd' shows, and its collector as 'pool'"
        )
    return None


def _read(
    section: Section, known: Mapping[str, int], dropped: Mapping[str, int]
) -> Iterator[tuple[str, str, str | None]]:
    """The key, the full name and the value of each option that is not dropped"""
    for key in section.content:
        word = str(key).lstrip("-")
        name = _full_name(word, known)
        if name is None and _full_name(word, dropped):
            continue
        noted = len(section.problems)
        value = section.get(key, values.option, None)
        if len(section.problems) > noted:
            continue
        if re.fullmatch(r"[A-Za-z][\w:,.-]*", word):
            yield key, name or word, value
        else:
            section.complain(key, "is not the name of an option")


def _full_name(word: str, names: Mapping[str, int]) -> str | None:
    word = word.partition(":")[0]  # as in long:json
    fitting = (
        n for n, least in names.items() if n.startswith(word) and len(word) >= least
    )
    return next(fitting, None)

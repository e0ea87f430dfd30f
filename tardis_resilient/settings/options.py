"""Check the options that the YAML gives for ``condor_status`` and ``condor_submit``.

TARDIS's own adapters pass every option to the tool. We choose the ads and the output
format ourselves, and need exactly one job per drone. So each option that we know is
honoured, dropped as harmless, or refused with a message that names it.
"""

import re
from collections.abc import Iterator, Mapping

from . import values
from .model import Access
from .values import Section


def _table(spellings: str) -> dict[str, str]:
    """Return the shortest abbreviation of each option, by the option's full name.

    The tools accept abbreviations. ``con[straint]`` means that they take ``con``,
    ``constraint``, and everything in between.
    """
    return {re.sub(r"[\[\]]", "", s): s.partition("[")[0] for s in spellings.split()}


_STATUS_HONOURED = _table("p[ool] con[straint] targ[et]")
#: These options select slot ads, which we do anyway, or a format or a sort order that
#: we do not need. ``avail`` and ``limit`` would only hide drones that are there.
_STATUS_DROPPED = _table(
    "star[td] sl[ots] an[y] av[ail] li[mit] stat[e] se[rver] com[pact] nocom[pact]"
    " so[rt] nat[ural] l[ong] x[ml] js[on] wid[e] t[otals] at[tributes] f[ormat] af"
    " autof[ormat] pr[int-format] stati[stics] de[bug] e[xpert]"
)
_SUBMIT_HONOURED = _table("n[ame] p[ool] r[emote] s[pool]")
_SUBMIT_DROPPED = _table("v[erbose] ter[se] max[jobs]")
_SUBMIT_REFUSED = _table(
    "ad[dress] q[ueue] it[erate] table g[enerator] dry[-run] du[mp] digest"
    " i[nteractive] f[ile] fac[tory] cap[abilities] h[elp]"
)
_TOOLS_ONLY = "'backend: bindings' cannot honour this option; use 'tools'"


def status_options(section: Section, access: Access) -> dict[str, str | None]:
    """Return the ``condor_status`` options that we honour, under their full names."""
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
    """Return the options to pass to ``condor_submit``.

    An option that we honour gets its full name. An option that we do not know is passed
    on as it is, and ``condor_submit`` accepts or rejects it.
    """
    options: dict[str, str | None] = {}
    known = _SUBMIT_HONOURED | _SUBMIT_REFUSED
    for key, name, value in _read(section, known, _SUBMIT_DROPPED):
        if problem := _submit_problem(name, value, access):
            section.complain(key, problem)
        else:
            options[name] = value
    return options


def _submit_problem(name: str, value: str | None, access: Access) -> str | None:
    """Return why a submit option cannot be used, or None if it can."""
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
    section: Section, known: Mapping[str, str], dropped: Mapping[str, str]
) -> Iterator[tuple[str, str, str | None]]:
    """Yield the YAML key, the name and the value of each option that is not dropped.

    The name is the full name if the option is ``known``. An option with a malformed key
    or value is noted as a problem and skipped.
    """
    for key in section.content:
        word = str(key).lstrip("-")
        name = _full_name(word, known)
        if name is None and _full_name(word, dropped):
            continue
        problems_before = len(section.problems)
        value = section.get(key, values.option, None)
        if len(section.problems) > problems_before:
            continue
        if re.fullmatch(r"[A-Za-z][\w:,.-]*", word):
            yield key, name or word, value
        else:
            section.complain(key, "is not the name of an option")


def _full_name(word: str, table: Mapping[str, str]) -> str | None:
    """Return the option that ``word`` abbreviates, or None if the table has none."""
    word = word.partition(":")[0]  # An option can have a suffix, such as long:json.
    for name, shortest in table.items():
        if word.startswith(shortest) and name.startswith(word):
            return name
    return None

"""Keep our tags from hiding the slot's attributes of the same names.

In ``requirements = TardisDroneUuid =?= undefined``, which keeps drones off drones,
HTCondor looks the name up in the job first. A job of the stock adapter has no such
attribute, so the slot's counts. For ours, we write ``TARGET.`` in front.
"""

import re
from collections.abc import Collection, Mapping

TAGS = ("TardisDroneUuid", "TardisSite")

#: the settings that are evaluated against a slot
_MATCHING = re.compile(
    r"(my\.)?(remote_)*(requirements|rank|preferences|concurrency_limits_expr"
    r"|request_?\w+|require_\w+)"
)
#: a string or a comment, a macro, a name with its scope, or a bare name
_TOKEN = re.compile(
    r'"(?:\\"|[^"])*"|^[ \t]*#.*|\$\w*\((?P<macro>[\w.]+)'
    r"|(?P<scoped>\w+\.[\w.]+)|(?P<bare>\w+)",
    re.MULTILINE,
)


def setting_name(key: str) -> str:
    """One spelling for each setting: ``+Name`` is ``my.name``"""
    return re.sub(r"^\+", "my.", key.lower())


def used_in_matching(values: Mapping[str, list[str]]) -> set[str]:
    """Of these settings, those that a match evaluates, also by way of others.

    :param values: all that the JDL assigns to each, by its ``setting_name``
    """
    found: set[str] = set()
    pending = set(filter(_MATCHING.fullmatch, values))
    while pending:
        found.add(name := pending.pop())
        for token in _TOKEN.finditer("\n".join(values[name])):
            used = token["macro"] or token["scoped"] or f"my.{token['bare']}"
            if (used := used.lower()) in values and used not in found:
                pending.add(used)
    return found


def point_at_slot(expression: str, tags: Collection[str]) -> str:
    """With ``TARGET.`` before each of these tags that has no scope"""
    lower = {tag.lower() for tag in tags}
    return _TOKEN.sub(
        lambda t: f"TARGET.{t[0]}" if t["bare"] and t[0].lower() in lower else t[0],
        expression,
    )

"""Keep our job attributes from hiding the slot's attributes of the same names.

Sites write ``requirements = TardisDroneUuid =?= undefined`` to keep a drone from
starting inside another drone. HTCondor looks such a bare name up in the job first, and
then in the slot. A job of TARDIS's own adapter has no such attribute, so the slot's
value counts. Our jobs do have it, so we put ``TARGET.`` in front of the name.
"""

import re
from collections.abc import Collection, Mapping

#: The attributes that we add to every job.
TAGS = ("TardisDroneUuid", "TardisSite", "TardisMachineType")

#: The submit settings that HTCondor evaluates against a slot.
_MATCHING = re.compile(
    r"(my\.)?(remote_)*(requirements|rank|preferences|concurrency_limits_expr"
    r"|request_?\w+|require_\w+)"
)
#: One token of an expression: a string, a comment, a macro, a name with a scope such as
#: ``MY.``, or a bare name. Strings and comments are matched only to skip them.
_TOKEN = re.compile(
    r'"(?:\\"|[^"])*"|^[ \t]*#.*|\$\w*\((?P<macro>[\w.]+)'
    r"|(?P<scoped>\w+\.[\w.]+)|(?P<bare>\w+)",
    re.MULTILINE,
)


def setting_name(key: str) -> str:
    """Return the one spelling that we use for a setting: ``+Name`` is ``my.name``."""
    return re.sub(r"^\+", "my.", key.lower())


def used_in_matching(values: Mapping[str, list[str]]) -> set[str]:
    """Return the settings that a match evaluates, and the settings that they refer to.

    :param values: all values that the JDL assigns to a setting, by its ``setting_name``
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
    """Return the expression with ``TARGET.`` before each bare use of these tags."""
    lower = {tag.lower() for tag in tags}
    return _TOKEN.sub(
        lambda t: f"TARGET.{t[0]}" if t["bare"] and t[0].lower() in lower else t[0],
        expression,
    )

"""Find the drone that an operator means. All commands take the same names."""

import re
from collections.abc import Collection, Iterable
from sqlite3 import Connection

from ..failures import Failure
from ..journal import decisions
from ..wording import abbreviate, excerpt

#: A uuid as TARDIS makes it, alone or within the name of a slot.
_UUID = re.compile(r"[^@]+-[0-9a-f]{10}(?=@|$)")


def resolve(
    typed: str, uuids: Collection[str], slots: Iterable[tuple[str, str]]
) -> str:
    """Return the uuid that a name stands for, or else the name, to be searched for.

    The name can be a uuid in any case, the start of a uuid or of its last part, or the
    name of a slot, such as a payload's ``RemoteHost``. Raise if it fits several drones.

    :param slots: the name of a slot and its drone's uuid, the latest slot first
    """
    typed, name = typed.strip(), typed.strip().lower()
    if not name or typed in uuids:
        return typed
    parts, startd = name.split("@"), name.split("@")[1:] or None
    fitting = (
        [uuid for uuid in uuids if uuid.lower() in parts]
        or [uuid for slot, uuid in slots if slot.lower().split("@")[1:] == startd][:1]
        or [u for u in uuids if u.lower().startswith(name) or f"-{name}" in u.lower()]
    )
    if len(fitting) > 1:
        raise Failure(
            f"{excerpt(typed)!r} fits several drones: {abbreviate(sorted(fitting))}",
            "Type more of the uuid.",
        )
    whole = _UUID.search(name)
    return fitting[0] if fitting else whole[0] if whole else typed


def in_journal(
    journal: Connection, typed: str
) -> tuple[set[str], list[tuple[str, str]]]:
    """Return the uuids and the slots of the journal that ``resolve`` needs."""
    if decisions.of_drone(journal, typed):
        return {typed}, []
    startd = typed.strip().partition("@")[2]
    return set(decisions.drones(journal)), decisions.slots_like(journal, startd)

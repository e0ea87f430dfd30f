"""Find the drone or the host that an operator means. All commands take these names."""

import re
from collections.abc import Collection, Iterable
from sqlite3 import Connection

from ..core.model.ads import parse_job_id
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


def may_be_host(typed: str) -> bool:
    """Return False for a job id, a whole uuid and a slot, which need no search."""
    is_drone = parse_job_id(typed) or _UUID.fullmatch(typed.lower()) or "@" in typed
    return bool(typed) and not is_drone


def spellings_of_host(typed: str, known: Collection[str]) -> set[str]:
    """Return those of the known names, in lower case, that stand for one typed host.

    A name can be short or full, and ``wn1`` fits ``wn1.example.org``, but never
    ``wn10``. Raise if the typed name fits hosts in several domains.
    """
    name = typed.strip().lower().removesuffix(".")
    fitting = {host for host in known if _begins(host, name) or _begins(name, host)}
    longest = max((name, *fitting), key=len)
    if not all(_begins(longest, host) for host in fitting):
        raise Failure(
            f"{excerpt(typed)!r} fits several hosts: {abbreviate(sorted(fitting))}",
            "Type the full name.",
        )
    # A short name is not surely this host's if a host in another domain has it too.
    others = [host for host in known if host not in fitting]
    return {host for host in fitting if not any(_begins(o, host) for o in others)}


def _begins(full: str, short: str) -> bool:
    """Return whether two names are equal, or ``short`` lacks only a domain."""
    is_address = full.replace(".", "").isdigit()
    return full == short or (full.startswith(f"{short}.") and not is_address)


def in_journal(
    journal: Connection, typed: str
) -> tuple[set[str], list[tuple[str, str]]]:
    """Return the uuids and the slots of the journal that ``resolve`` needs."""
    if decisions.of_drone(journal, typed):
        return {typed}, []
    startd = typed.strip().partition("@")[2]
    return set(decisions.drones(journal)), decisions.slots_like(journal, startd)

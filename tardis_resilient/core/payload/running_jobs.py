"""The running jobs of one overlay schedd, and how we tell which drone they run on."""

import re
from collections import defaultdict
from typing import NamedTuple

from ..model.ads import Slot

_WORD = re.compile(r"[^\W_]+")
_SOCKET = re.compile(r"[?&]sock=[^&>]*")


def _startd_name(slot_name: str) -> str:
    """Return the NAME that ``slot1@NAME`` and its dynamic ``slot1_1@NAME`` share."""
    return slot_name.partition("@")[2].lower()


def _endpoint(address: str) -> str:
    """Return a startd's address without the parts that can change, such as a CCB id."""
    socket = _SOCKET.search(address)
    return address.partition("?")[0].strip("<>") + (socket[0][1:] if socket else "")


def names_drone(name: str, uuid: str) -> bool:
    """Return whether the uuid stands in the name, and not as part of a longer word."""
    name, uuid = name.lower(), uuid.lower()
    start = name.find(uuid)
    while start >= 0:
        end = start + len(uuid)
        if not (name[start - 1 : start].isalnum() or name[end : end + 1].isalnum()):
            return True
        start = name.find(uuid, start + 1)
    return False


class StartdIdentity(NamedTuple):
    """All by which a running job can be tied to a drone."""

    uuid: str
    #: The startd's name and address. Both are empty if we have seen no ad of the drone.
    startd_name: str = ""
    endpoint: str = ""

    @classmethod
    def of(cls, uuid: str, last_ad: Slot | None) -> "StartdIdentity":
        if last_ad is None:
            return cls(uuid)
        return cls(uuid, _startd_name(last_ad.name), _endpoint(last_ad.address))


class RunningJobs:
    """The startds on which a schedd has jobs.

    The names are indexed by the words in them, because thousands of drones may each
    look for their uuid among tens of thousands of names.
    """

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._endpoints: set[str] = set()
        self._names_by_word: dict[str, list[str]] = defaultdict(list)

    def add(self, remote_host: str, address: str = "") -> None:
        """Add one job by its ``RemoteHost`` and its ``StartdIpAddr``."""
        if address:
            self._endpoints.add(_endpoint(address))
        name = _startd_name(remote_host) or remote_host.lower()
        if name and name not in self._names:
            self._names.add(name)
            for word in _WORD.findall(name):
                self._names_by_word[word].append(name)

    def run_on(self, drone: StartdIdentity) -> bool:
        """Return whether any of the jobs runs on this drone."""
        if drone.startd_name in self._names or drone.endpoint in self._endpoints:
            return True
        # The last word of a uuid is the part that differs from drone to drone.
        last_word = "".join(_WORD.findall(drone.uuid.lower())[-1:])
        candidates = self._names_by_word.get(last_word, ())
        return any(names_drone(name, drone.uuid) for name in candidates)

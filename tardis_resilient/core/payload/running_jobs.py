"""The running jobs of one schedd of the overlay, and which drone each is on"""

import re
from collections import defaultdict
from typing import NamedTuple

from ..model.ads import Slot

_WORD = re.compile(r"[^\W_]+")
_SOCKET = re.compile(r"[?&]sock=[^&>]*")


def _startd_name(slot_name: str) -> str:
    """``slot1@NAME`` and its dynamic ``slot1_1@NAME`` are of one startd"""
    return slot_name.partition("@")[2].lower()


def _endpoint(address: str) -> str:
    """Without the parts that can change while a startd runs, such as its CCB id"""
    socket = _SOCKET.search(address)
    return address.partition("?")[0].strip("<>") + (socket[0][1:] if socket else "")


def names_drone(name: str, uuid: str) -> bool:
    """Whether the uuid stands in the name, and not as a part of a longer one"""
    name, uuid = name.lower(), uuid.lower()
    start = name.find(uuid)
    while start >= 0:
        end = start + len(uuid)
        if not (name[start - 1 : start].isalnum() or name[end : end + 1].isalnum()):
            return True
        start = name.find(uuid, start + 1)
    return False


class StartdIdentity(NamedTuple):
    """By what a job can be tied to a drone. Without an ad, there is only the uuid."""

    uuid: str
    #: the end of the uuid, which tells it from others
    word: str
    startd_name: str
    endpoint: str

    @classmethod
    def of(cls, uuid: str, last_ad: Slot | None) -> "StartdIdentity":
        word = "".join(_WORD.findall(uuid.lower())[-1:])
        if last_ad is None:
            return cls(uuid, word, "", "")
        return cls(uuid, word, _startd_name(last_ad.name), _endpoint(last_ad.address))


class RunningJobs:
    """Indexed, as thousands of drones can look into tens of thousands of jobs"""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._endpoints: set[str] = set()
        self._by_word: dict[str, list[str]] = defaultdict(list)

    def add(self, remote_host: str, address: str = "") -> None:
        """One job's ``RemoteHost`` and ``StartdIpAddr``"""
        if address:
            self._endpoints.add(_endpoint(address))
        name = _startd_name(remote_host) or remote_host.lower()
        if name and name not in self._names:
            self._names.add(name)
            for word in _WORD.findall(name):
                self._by_word[word].append(name)

    def run_on(self, drone: StartdIdentity) -> bool:
        if drone.startd_name in self._names or drone.endpoint in self._endpoints:
            return True
        names = self._by_word.get(drone.word, ())
        return any(names_drone(name, drone.uuid) for name in names)

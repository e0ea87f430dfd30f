"""The running jobs of one overlay schedd, and how we tell which drone they run on."""

import re
from collections import defaultdict
from typing import NamedTuple

from ..model.ads import Slot, startds_of

#: HTCondor's default for ``JobLeaseDuration``. For this many seconds, a job goes on
#: without its schedd, and the schedd can reconnect to it.
DEFAULT_LEASE = 2400

_WORD = re.compile(r"[^\W_]+")
_SOCKET = re.compile(r"[?&]sock=[^&>]*")


def startd_name_of(slot_name: str) -> str:
    """Return the NAME that ``slot1@NAME`` and its dynamic ``slot1_1@NAME`` share."""
    return slot_name.partition("@")[2].lower()


def endpoint_of(address: str) -> str:
    """Return a startd's address without the parts that can change, such as a CCB id."""
    socket = _SOCKET.search(address)
    return address.partition("?")[0].strip("<>") + (socket[0][1:] if socket else "")


def startd_key(slot_name: str, address: str) -> tuple[str, str]:
    """Return a value that all slots of one startd share, and no other slot has."""
    return startd_name_of(slot_name), endpoint_of(address)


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
    #: The name and the address of each startd. Both are empty if we have seen no ad.
    names: tuple[str, ...] = ()
    endpoints: tuple[str, ...] = ()

    @classmethod
    def of(cls, uuid: str, last_ad: Slot | None) -> "StartdIdentity":
        if last_ad is None:
            return cls(uuid)
        startds = startds_of(last_ad)
        return cls(
            uuid,
            tuple(startd_name_of(startd.name) for startd in startds),
            tuple(endpoint_of(startd.address) for startd in startds),
        )


class RunningJobs:
    """The startds on which a schedd has jobs, with the leases of those jobs.

    The names are indexed by the words in them, because thousands of drones may each
    look for their uuid among tens of thousands of names.
    """

    def __init__(self) -> None:
        self._leases_by_name: dict[str, list[float]] = {}
        self._name_by_endpoint: dict[str, str] = {}
        self._names_by_word: dict[str, list[str]] = defaultdict(list)

    def add(
        self, remote_host: str, address: str = "", lease: float = DEFAULT_LEASE
    ) -> None:
        """Add a job by ``RemoteHost``, ``StartdIpAddr`` and ``JobLeaseDuration``."""
        endpoint = endpoint_of(address)
        if not (name := startd_name_of(remote_host) or remote_host.lower() or endpoint):
            return
        if endpoint:
            self._name_by_endpoint[endpoint] = name
        if name not in self._leases_by_name:
            for word in _WORD.findall(name):
                self._names_by_word[word].append(name)
        self._leases_by_name.setdefault(name, []).append(lease)

    def leases_on(self, drone: StartdIdentity) -> list[float]:
        """Return the lease of each job that runs on this drone."""
        names = {*drone.names}
        names.update(self._name_by_endpoint.get(each, "") for each in drone.endpoints)
        # The last word of a uuid is the part that differs from drone to drone.
        last_word = "".join(_WORD.findall(drone.uuid.lower())[-1:])
        candidates = self._names_by_word.get(last_word, ())
        names.update(name for name in candidates if names_drone(name, drone.uuid))
        return [lease for name in names for lease in self._leases_by_name.get(name, ())]

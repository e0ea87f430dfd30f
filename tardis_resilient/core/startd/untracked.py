"""The last ads of startds that TARDIS does not ask about.

The startd of an orphan can run payloads, and so can that of a job that still shows as
idle. If such a startd loses its ad, the payload check needs the last ad. That ad ties
running jobs to the drone, and tells whether the drone had a payload.
"""

from collections.abc import Mapping
from itertools import takewhile

from ..model.ads import Slot
from ..model.drone import Drones
from ..payload.running_jobs import names_drone
from .slots import with_former_startds

#: We forget an ad this many seconds after the collectors have lost it.
_FORGET_AFTER = 86400


class UntrackedAds:
    def __init__(self, drones: Drones):
        self._drones = drones
        #: The ads of the last round with answers, by drone uuid.
        self._listed: dict[str, Slot] = {}
        #: The ads that have gone, each with the time when it went, the oldest first.
        self._gone: dict[str, tuple[Slot, float]] = {}

    def get(self, uuid: str) -> Slot | None:
        gone = self._gone.get(uuid)
        return gone[0] if gone else self._listed.get(uuid)

    def update(self, slots: Mapping[str, Slot], now: float) -> None:
        """Take in the ads of one round."""
        listed = {
            uuid: with_former_startds(slot, self.get(uuid))
            for uuid, slot in slots.items()
            if self._drones.startd_of(uuid) is None
        }
        for uuid in self._gone.keys() & slots.keys():
            del self._gone[uuid]
        for uuid, slot in self._listed.items():
            if uuid not in slots and (
                slot.payloads or not names_drone(slot.name, uuid)
            ):
                self._gone[uuid] = slot, now
        self._listed = listed
        for uuid in list(
            takewhile(lambda u: now - self._gone[u][1] > _FORGET_AFTER, self._gone)
        ):
            del self._gone[uuid]

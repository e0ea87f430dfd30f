"""Outages and restarts of one schedd or collector, and the drones that outlast them.

This only keeps count, for the journal. No verdict depends on it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .drone import Drone
from .outcome import Outcome
from .reasons import Reason


class Incidents:
    """:param kind: ``schedd`` or ``collector``
    :param site: for a schedd, the site whose drones are counted
    """

    def __init__(self, kind: str, name: str, site: str = ""):
        self._daemon: dict[str, Any] = {"daemon": kind, "name": name}
        self._site = site
        self.down = False
        #: when the last outage began
        self.began = math.inf
        #: drones that have not been seen since, with the payloads that they had
        self._awaited: dict[Drone, int | None] = {}
        self._restarted = False

    def failed(self, error: str, drones: Iterable[Drone], out: Outcome) -> None:
        """:param drones: those that are alive; read only as an outage begins"""
        if not self.down:
            self.down, self.began, self._restarted = True, out.now, False
            self._await(drones)
            out.note(Reason.OUTAGE_BEGAN, self._site, None, error=error, **self._daemon)

    def answered(self, out: Outcome) -> None:
        if self.down:
            self.down, lasted = False, out.now - self.began
            out.note(
                Reason.OUTAGE_ENDED, self._site, None, lasted=lasted, **self._daemon
            )

    def restarted(self, drones: Iterable[Drone]) -> bool:
        """True if it explains the last outage. Its signal can come late."""
        explains = not self._restarted and (self.down or bool(self._awaited))
        self._restarted = True
        if not explains:
            self._await(drones)
        return explains

    def _await(self, drones: Iterable[Drone]) -> None:
        self._awaited |= {drone: drone.payloads for drone in drones}

    def count_kept(self, kept: Callable[[Drone], bool | None], out: Outcome) -> None:
        """:param kept: whether a drone has outlasted it; none if that is still open"""
        payloads: dict[str, list[int]] = defaultdict(list)
        awaited, self._awaited = self._awaited, {}
        for drone, before in awaited.items():
            if (found := kept(drone)) is None:
                self._awaited[drone] = before
            elif found:
                after = drone.payloads or 0
                payloads[drone.site].append(
                    min(after, after if before is None else before)
                )
        for site, each in payloads.items():
            out.note(
                *(Reason.KEPT, site, None),
                drones=len(each),
                payloads=sum(each),
                **self._daemon,
            )

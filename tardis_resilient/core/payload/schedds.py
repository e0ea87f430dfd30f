"""The overlay's schedds, and what each has last said of its running jobs.

A drone that no collector lists gets no new work. So the only harm in ending it is to
its running payloads, and their schedds know those.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ...settings import OverlaySettings
from ..model.instructions import QueryOverlaySchedds
from .running_jobs import RunningJobs

#: Seconds from when the collectors first lack a schedd's ad until we forget it: at a
#: query that fails, or without one. A collector that has restarted lacks it too.
_FORGET_IF_SILENT, _FORGET = 3600, 7 * 86400
#: HTCondor's default for the seconds between a schedd's ads
SCHEDD_INTERVAL = 300
#: seconds that a query may take before it counts as silence, however short the windows
PATIENCE = 10


@dataclass
class OverlaySchedd:
    name: str
    address: str
    unlisted_since: float = math.inf
    #: its last answer, and when the query for that began
    payloads: RunningJobs | None = None
    as_of: float = -math.inf
    #: when the query began that is under way, and the first since its last answer
    asked: float = math.inf
    silent_since: float = math.inf
    #: when a query last failed, unless it has answered since
    failed: float = -math.inf

    def silent_until(self, now: float) -> float:
        """The latest time at which we know that it gave no answer"""
        return now if now - self.asked >= PATIENCE else self.failed


class OverlaySchedds:
    def __init__(self, settings: OverlaySettings) -> None:
        self._limit = math.inf if settings.limit is None else settings.limit
        #: never before its silence has been waited out
        self._forget_if_silent = max(_FORGET_IF_SILENT, settings.absence)
        self.schedd_interval: float = SCHEDD_INTERVAL
        #: when collectors first and last answered, and when the last one began to fill
        self._first_answer, self._last_answer = math.inf, -math.inf
        self._filling_since = -math.inf
        self._by_name: dict[str, OverlaySchedd] = {}

    @property
    def listed_once(self) -> bool:
        """Whether any collector has answered yet, so that we can know them"""
        return self._first_answer < math.inf

    def collector_started(self, at: float, oldest_drone: float) -> None:
        """If that was while drones ran and we did not, it may lack their schedds yet.

        :param at: infinite while a collector has never answered
        """
        self._filling_since = at if at >= oldest_drone else -math.inf

    @property
    def in_doubt(self) -> bool:
        """Whether we know of no schedd, and yet there may be some"""
        since, wait = self._filling_since, 2 * self.schedd_interval
        if since == math.inf:
            since, wait = self._first_answer, max(self._limit, wait)
        return not self._by_name and self._last_answer - since < wait

    def all(self) -> Iterable[OverlaySchedd]:
        return self._by_name.values()

    def listed(self, schedds: Mapping[str, str], now: float) -> None:
        """The collectors that have answered have these addresses, by name"""
        self._first_answer, self._last_answer = min(self._first_answer, now), now
        for name, address in schedds.items():
            witness = self._by_name.setdefault(name, OverlaySchedd(name, address))
            witness.address, witness.unlisted_since = address, math.inf
        for name in self._by_name.keys() - schedds.keys():
            witness = self._by_name[name]
            witness.unlisted_since = min(witness.unlisted_since, now)
            if now - witness.unlisted_since > _FORGET:
                del self._by_name[name]

    def asked(self, name: str, now: float) -> None:
        if (witness := self._by_name.get(name)) is not None:
            witness.asked, witness.silent_since = now, min(witness.silent_since, now)

    def answered(self, name: str, payloads: RunningJobs | None, now: float) -> None:
        """Without ``payloads``, the query has failed"""
        if (witness := self._by_name.get(name)) is None or witness.asked > now:
            return
        if payloads is not None:
            witness.payloads, witness.as_of = payloads, witness.asked
            witness.silent_since, witness.failed = math.inf, -math.inf
            witness.unlisted_since = math.inf
        else:
            witness.failed = now
            if now - witness.unlisted_since > self._forget_if_silent:
                del self._by_name[name]
        witness.asked = math.inf

    @property
    def being_asked(self) -> bool:
        return any(witness.asked < math.inf for witness in self.all())

    def drop_answers(self) -> None:
        """They can be large, and nobody needs them now"""
        for witness in self.all():
            witness.payloads, witness.as_of = None, -math.inf


def ask(witnesses: Iterable[OverlaySchedd]) -> list[QueryOverlaySchedds]:
    """The instruction, unless there is nobody to ask"""
    schedds = {witness.name: witness.address for witness in witnesses}
    return [QueryOverlaySchedds(schedds)] if schedds else []

"""The overlay's schedds, and what each one has last said about its running jobs.

A drone that no collector lists gets no new work. So ending the drone can only harm the
payloads that already run on it, and the schedds of those payloads know about them.

We learn the schedds from their ads in the collectors, and remember their addresses. So
we can still ask a schedd when the collectors are down or have lost its ad.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ...settings import OverlaySettings
from ..model.instructions import QueryOverlaySchedds
from ..model.outcome import Outcome
from .running_jobs import RunningJobs, StartdIdentity

#: We forget a schedd that has had no ad for this many seconds, when a query of it
#: fails.
_FORGET_IF_SILENT = 3600
#: We forget a schedd that has had no ad and given no answer for this many seconds.
_FORGET_AFTER = 7 * 86400
#: HTCondor's default for the seconds between two ads of a schedd.
SCHEDD_INTERVAL = 300
#: A query that is still under way after this many seconds counts as silence.
SILENT_AFTER = 10


@dataclass
class OverlaySchedd:
    name: str
    address: str
    #: Since when the collectors have lacked its ad. None if it has an ad, or answers.
    unlisted_since: float | None = None
    #: The schedd's last answer. None if it has given none, or we have dropped it.
    running_jobs: RunningJobs | None = None
    #: When the query for that answer began.
    answer_as_of: float = -math.inf
    #: When the core asked for the query that is open. None if no query is open.
    query_wanted: float | None = None
    #: When that query got its turn, and began. None while it waits for its turn.
    query_began: float | None = None
    #: When the first query began that the schedd has not answered, or None.
    unanswered_since: float | None = None
    #: When a query last failed. None if the schedd has answered since.
    failed_at: float | None = None
    #: When a payload check last reckoned with a known payload of this schedd.
    needed_at: float = -math.inf

    def leases_on(self, drone: StartdIdentity) -> list[float]:
        """Return the leases on this drone in the last answer, however old that is."""
        return self.running_jobs.leases_on(drone) if self.running_jobs else []

    def failed_since(self, moment: float) -> bool:
        return self.failed_at is not None and self.failed_at >= moment

    def silent_until(self, now: float, *, count_waiting: bool) -> float | None:
        """Return the latest time at which the schedd was silent, or None.

        :param count_waiting: whether a silent schedd stays silent while its next query
            waits for its turn. Many silent schedds have to share a few turns.
        """
        if self.unanswered_since is None:
            return None
        open_since = self.query_wanted if count_waiting else self.query_began
        if open_since is not None:
            if now - max(open_since, self.unanswered_since) >= SILENT_AFTER:
                return now
        return self.failed_at


class OverlaySchedds:
    """All schedds that a collector has named to us."""

    def __init__(self, settings: OverlaySettings) -> None:
        self._settings = settings
        self._by_name: dict[str, OverlaySchedd] = {}
        #: Whoever wants to end a drone calls again within this many seconds.
        self.longest_gap = settings.longest_call_gap + 2 * settings.refresh
        self.schedd_interval: float = SCHEDD_INTERVAL
        #: When a collector first answered, or None until one has, and when one last
        #: did.
        self._first_listed: float | None = None
        self._last_listed = 0.0
        #: The latest start of any collector. None while a collector has never answered.
        self.collectors_started: float | None = None
        #: When the oldest drone in TARDIS's registry was made.
        self.oldest_drone = math.inf

    def __iter__(self) -> Iterator[OverlaySchedd]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    @property
    def listed_once(self) -> bool:
        """Whether any collector has answered yet. Until then we know of no schedd."""
        return self._first_listed is not None

    def listed(self, addresses: Mapping[str, str], now: float) -> None:
        """Take in the schedds that the collectors have named in one round."""
        if self._first_listed is None:
            self._first_listed = now
        self._last_listed = now
        for name, address in addresses.items():
            schedd = self._by_name.setdefault(name, OverlaySchedd(name, address))
            schedd.address, schedd.unlisted_since = address, None
        for name in self._by_name.keys() - addresses.keys():
            schedd = self._by_name[name]
            if schedd.unlisted_since is None:
                schedd.unlisted_since = now
            if now - schedd.unlisted_since > _FORGET_AFTER:
                del self._by_name[name]

    @property
    def may_be_unlisted(self) -> bool:
        """Whether the ads of schedds that we do not know may still be on the way.

        A collector that restarted while drones ran and TARDIS did not needs time to get
        the schedds' ads again. A collector that has never answered may have the ads,
        unless another collector has named a schedd.
        """
        if self._first_listed is None:
            return False
        started, time_to_fill = self.collectors_started, 2 * self.schedd_interval
        if started is None:
            if self._by_name:
                return False
            limit, waited = self._settings.limit, self._last_listed - self._first_listed
            return limit is None or waited < max(limit, time_to_fill)
        young = self._last_listed - started < time_to_fill
        return young and started >= self.oldest_drone

    def query(self, schedds: Iterable[OverlaySchedd], out: Outcome) -> None:
        """Give the instruction to query these schedds, if there are any."""
        addresses = {}
        for schedd in schedds:
            addresses[schedd.name] = schedd.address
            if schedd.query_wanted is None:
                schedd.query_wanted = out.now
                self._end_silence_after_gap(schedd, out.now)
        if addresses:
            out.instructions.append(QueryOverlaySchedds(addresses))

    def query_began(self, name: str, now: float) -> None:
        if (schedd := self._by_name.get(name)) is not None:
            schedd.query_began = now
            if schedd.unanswered_since is None:
                schedd.unanswered_since = now

    def query_postponed(self, name: str) -> None:
        if (schedd := self._by_name.get(name)) is not None:
            schedd.query_began = None

    def query_ended(self, name: str, answer: RunningJobs | None, now: float) -> None:
        """Take in a schedd's answer. The answer is None if the query has failed."""
        if (schedd := self._by_name.get(name)) is None:
            return
        began, schedd.query_began, schedd.query_wanted = schedd.query_began, None, None
        if began is None:
            return
        if answer is not None:
            schedd.running_jobs, schedd.answer_as_of = answer, began
            schedd.unanswered_since = schedd.failed_at = schedd.unlisted_since = None
            return
        schedd.failed_at = now
        # A silent schedd protects drones for grace.absence, so keep it that long. Keep
        # it also while the lease of one of its jobs keeps a drone.
        keep_for = max(_FORGET_IF_SILENT, self._settings.absence)
        needed = now - schedd.needed_at <= self.longest_gap
        if schedd.unlisted_since is not None and not needed:
            if now - schedd.unlisted_since > keep_for:
                del self._by_name[name]

    def stood_still(self, seconds: float, now: float) -> None:
        """Want new answers, because the schedds have gone on while we did not run.

        A query that is under way counts neither as an answer nor as silence. The jobs
        in an old answer stay known payloads.
        """
        for schedd in self:
            schedd.answer_as_of, schedd.query_began = -math.inf, None
            if schedd.query_wanted is not None:
                schedd.query_wanted = now
            if schedd.failed_at is not None:
                schedd.failed_at -= seconds
            self._end_silence_after_gap(schedd, now)

    def _end_silence_after_gap(self, schedd: OverlaySchedd, now: float) -> None:
        """Begin the silence again if the schedd may have been back while not asked."""
        if not schedd.failed_since(now - self.longest_gap):
            schedd.unanswered_since = schedd.failed_at = None

    def drop_answers(self) -> None:
        """Free the memory of the answers, which can be large."""
        for schedd in self:
            schedd.running_jobs, schedd.answer_as_of = None, -math.inf

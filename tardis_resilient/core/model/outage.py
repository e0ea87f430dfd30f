"""Whether one schedd or collector is down, and which drones outlast its outages."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from typing_extensions import Unpack

from .decision import Evidence
from .drone import Drone
from .handover import OpenOutage
from .outcome import Outcome
from .reasons import Reason

#: The sign of a restart can first show in this answer after the outage that it made.
_LATEST_SIGN_OF_RESTART = 3


class Outage:
    """The one record of whether a daemon gives usable answers.

    Statuses depend on this record. While a site's schedd is down, TARDIS is told no
    status for the site's drones, and the time does not count against a missing job. A
    collector that is down is not trusted.

    The count of the drones that outlast an outage or a restart is only for the journal.

    :param daemon: "schedd" or "collector"
    :param site: for a schedd, the site that this record is for
    """

    def __init__(self, daemon: str, name: str, site: str = ""):
        self._daemon, self._name, self._site = daemon, name, site
        #: Why the last query failed. None while the daemon is not down.
        self.error: str | None = None
        #: Whether an outage has begun and not ended. An earlier run may have begun it.
        self._is_open = False
        #: When the first and the latest query of the present or the last outage failed.
        self.first_failed = self._last_failed = 0.0
        #: When the first query of that outage failed in this run.
        self._began_in_this_run = 0.0
        self._queried = False
        #: The drones that have not been seen since, with the payloads that they had.
        self._awaited: dict[Drone, int | None] = {}
        self._restart_seen = False
        #: How many answers have come since the last outage. Infinite without an outage.
        self._answers_since = math.inf

    def lasted(self, now: float) -> float:
        """Return for how many seconds the queries have failed in this run, or 0."""
        return 0 if self.error is None else now - self._began_in_this_run

    def handover(self, now: float) -> list[OpenOutage]:
        """Return the outage for our next run to take over, if there is one."""
        ages = now - self.first_failed, now - self._last_failed
        return [OpenOutage(self._site, self._name, *ages)] if self._is_open else []

    def take_over(self, outage: OpenOutage, as_of: float) -> None:
        """Go on with an outage of our last run, unless we have sent a query since."""
        if not self._queried:
            self._is_open = True
            self.first_failed = as_of - outage.first_failed_ago
            self._last_failed = as_of - outage.last_failed_ago

    def query_failed(self, error: str, alive: Iterable[Drone], out: Outcome) -> None:
        """Begin an outage, or go on with it. ``alive`` is read only as it begins."""
        if self.error is None:
            self._began_in_this_run, self._restart_seen = out.now, False
            self._await(alive)
        if not self._is_open:
            self._is_open, self.first_failed = True, out.now
            self._note(Reason.OUTAGE_BEGAN, out, error=error)
        self.error, self._last_failed, self._queried = error, out.now, True

    def query_answered(self, alive: Iterable[Drone], out: Outcome) -> None:
        """End the outage, if there is one."""
        if self.error is not None:
            self._note(Reason.OUTAGE_ENDED, out, lasted=out.now - self.first_failed)
        elif self._is_open:  # The outage has ended while we were down.
            self._await(alive)
            self._note(
                Reason.OUTAGE_ENDED,
                out,
                lasted=self._last_failed - self.first_failed,
                unseen=out.now - self._last_failed,
            )
        self._answers_since = 1 if self._is_open else self._answers_since + 1
        self.error, self._is_open, self._queried = None, False, True

    def _note(self, reason: Reason, out: Outcome, **evidence: Unpack[Evidence]) -> None:
        evidence["daemon"], evidence["name"] = self._daemon, self._name
        out.note(reason, self._site, **evidence)

    def daemon_restarted(self, alive: Iterable[Drone]) -> bool:
        """Note a restart, and return whether the restart explains the last outage.

        The sign of a restart can come some answers after the outage has ended.
        """
        just_ended = self._answers_since < _LATEST_SIGN_OF_RESTART
        unsettled = self._is_open or just_ended or bool(self._awaited)
        explains_outage = unsettled and not self._restart_seen
        self._restart_seen = True
        if not explains_outage:
            self._await(alive)
        return explains_outage

    def _await(self, drones: Iterable[Drone]) -> None:
        self._awaited |= {drone: drone.payloads for drone in drones}

    def count_survivors(
        self, survived: Callable[[Drone], bool | None], out: Outcome
    ) -> None:
        """Record how many drones and payloads have outlasted the outage or restart.

        :param survived: says whether a drone has, or None if that is still open
        """
        payloads_by_site: dict[str, list[int]] = defaultdict(list)
        awaited, self._awaited = self._awaited, {}
        for drone, before in awaited.items():
            if (found := survived(drone)) is None:
                self._awaited[drone] = before
            elif found:
                after = drone.payloads or 0
                kept = after if before is None else min(before, after)
                payloads_by_site[drone.site].append(kept)
        for site, payloads in payloads_by_site.items():
            out.note(
                Reason.KEPT,
                site,
                drones=len(payloads),
                payloads=sum(payloads),
                daemon=self._daemon,
                name=self._name,
            )

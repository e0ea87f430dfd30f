"""Whether one schedd or collector is down, and which drones outlast its outages."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from .drone import Drone
from .outcome import Outcome
from .reasons import Reason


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
        #: When the present or the last outage began.
        self.began = 0.0
        #: The drones that have not been seen since, with the payloads that they had.
        self._awaited: dict[Drone, int | None] = {}
        self._restart_seen = False

    def lasted(self, now: float) -> float:
        """Return for how many seconds the daemon has been down, or 0 if it is not."""
        return 0 if self.error is None else now - self.began

    def query_failed(self, error: str, alive: Iterable[Drone], out: Outcome) -> None:
        """Begin an outage, or go on with it. ``alive`` is read only as it begins."""
        if self.error is None:
            self.began, self._restart_seen = out.now, False
            self._await(alive)
            out.note(
                Reason.OUTAGE_BEGAN,
                self._site,
                error=error,
                daemon=self._daemon,
                name=self._name,
            )
        self.error = error

    def query_answered(self, out: Outcome) -> None:
        if self.error is not None:
            out.note(
                Reason.OUTAGE_ENDED,
                self._site,
                lasted=self.lasted(out.now),
                daemon=self._daemon,
                name=self._name,
            )
            self.error = None

    def daemon_restarted(self, alive: Iterable[Drone]) -> bool:
        """Note a restart, and return whether the restart explains the last outage.

        The sign of a restart can come some answers after the outage has ended.
        """
        unsettled = self.error is not None or bool(self._awaited)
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

"""The outages and restarts of schedds and collectors, as ``report`` lists them.

The journal has separate entries for the start of an outage, for its end, for a restart,
and for the drones that were seen again afterwards. An *episode* joins these entries.
"""

from collections import Counter
from dataclasses import dataclass, field
from sqlite3 import Connection

from ..core.model.reasons import Reason
from ..journal import decisions
from ..journal.decisions import Entry
from . import times

_REASONS = (
    Reason.OUTAGE_BEGAN,
    Reason.OUTAGE_ENDED,
    Reason.COLLECTOR_RESTARTED,
    Reason.KEPT,
)


@dataclass
class Incident:
    """An episode with the counts of one site. The fields are those of the JSON."""

    #: "schedd" or "collector".
    daemon: str
    name: str
    outage: bool
    restart: bool
    began: str
    #: None if the outage lasts, or if TARDIS stopped before its end.
    ended: str | None
    #: Why the first query of the outage failed. None for a restart without an outage.
    error: str | None
    drones_kept: int
    payloads_kept: int


@dataclass
class Episode:
    """An outage of one daemon, a restart, or a restart together with its outage."""

    #: The entry with which the episode began.
    first: Entry
    #: "schedd" or "collector".
    daemon: str
    name: str
    #: When the episode ended. None if the journal does not show the end.
    ended: float | None = None
    #: When we noticed the restart. None if there was no restart.
    restarted: float | None = None
    #: The drones, and their payloads, that were seen again afterwards, by site.
    drones: Counter[str] = field(default_factory=Counter)
    payloads: Counter[str] = field(default_factory=Counter)

    def at_site(self, site: str) -> Incident:
        """Return the episode with the counts of one site."""
        return Incident(
            daemon=self.daemon,
            name=self.name,
            outage=self.is_outage,
            restart=self.restarted is not None,
            began=times.iso(self.first.at),
            ended=None if self.ended is None else times.iso(self.ended),
            error=self.first.evidence.get("error"),
            drones_kept=self.drones[site],
            payloads_kept=self.payloads[site],
        )

    @property
    def is_outage(self) -> bool:
        return self.first.reason is Reason.OUTAGE_BEGAN


def read_episodes(journal: Connection) -> list[Episode]:
    """Return all episodes in the journal, in the order in which they began."""
    episodes = []
    # The latest episode of each daemon. A schedd has separate episodes for each site.
    latest: dict[tuple[str, str], Episode] = {}
    for entry in decisions.with_reasons(journal, _REASONS):
        facts = entry.evidence
        daemon = facts.get("daemon", "collector")
        name = facts.get("name") or facts.get("collector", "")
        key = entry.site if daemon == "schedd" else "", name
        episode = latest.get(key)
        if entry.reason is Reason.OUTAGE_BEGAN:
            latest[key] = Episode(entry, daemon, name)
            episodes.append(latest[key])
        elif entry.reason is Reason.COLLECTOR_RESTARTED:
            if episode is None or not facts.get("in_outage"):
                episode = latest[key] = Episode(entry, daemon, name, ended=entry.at)
                episodes.append(episode)
            episode.restarted = entry.at
        elif episode is not None and entry.reason is Reason.OUTAGE_ENDED:
            episode.ended = entry.at
        elif episode is not None:
            episode.drones[entry.site] += facts.get("drones", 0)
            episode.payloads[entry.site] += facts.get("payloads", 0)
    return episodes

"""Reads the outages and restarts of schedds and collectors.

The journal has separate entries for the start of an outage, for its end, for a restart,
and for the drones that were seen again afterwards. An *episode* joins these entries.
"""

from collections import Counter
from dataclasses import dataclass, field
from sqlite3 import Connection

from ..core.model.reasons import Reason
from . import decisions, state
from .decisions import Entry

_REASONS = (
    Reason.OUTAGE_BEGAN,
    Reason.OUTAGE_ENDED,
    Reason.COLLECTOR_RESTARTED,
    Reason.KEPT,
)


@dataclass
class Episode:
    """An outage of one daemon, a restart, or a restart together with its outage."""

    #: The entry with which the episode began.
    first: Entry
    #: "schedd" or "collector".
    daemon: str
    name: str
    #: When the episode ended, or was last seen if it ended while our daemon was down.
    #: None if the journal does not show the end.
    ended: float | None = None
    #: For how many seconds our daemon knows the outage to have lasted. None until then.
    lasted: float | None = None
    #: Whether our daemon saw the end when it came.
    end_seen: bool = True
    #: Whether the outage still lasted at our daemon's last write.
    is_open: bool = False
    #: When we noticed the restart. None if there was no restart.
    restarted: float | None = None
    #: The drones, and their payloads, that were seen again afterwards, by site.
    drones: Counter[str] = field(default_factory=Counter)
    payloads: Counter[str] = field(default_factory=Counter)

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
            episode.ended = entry.at - facts.get("unseen", 0)
            episode.lasted, episode.end_seen = (
                facts.get("lasted"),
                "unseen" not in facts,
            )
        elif episode is not None:
            episode.drones[entry.site] += facts.get("drones", 0)
            episode.payloads[entry.site] += facts.get("payloads", 0)
    ours = state.daemon(journal)
    for outage in ours.handover.outages if ours else ():
        if episode := latest.get((outage.site, outage.name)):
            episode.is_open = True
    return episodes

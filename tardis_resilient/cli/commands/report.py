"""The command ``report``, which sums up a period of the journal for each site."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from sqlite3 import Connection

from ...clock import wall_time
from ...core.model.reasons import GIVING_UP, Reason
from ...journal import decisions, ends, hosts, orders, usage
from ...journal.hosts import Host
from ...journal.outages import Episode, read_episodes
from ...journal.writer import ALIVE_INTERVAL
from ...wording import iso
from .. import our_daemon
from ..config.setup import Setup
from ..findings import Finding, Findings
from ..times import parse_since
from .pause import Pause

#: A timeline divides the period into this many parts, with one character for each.
PARTS = 60
#: The characters of a timeline. If several apply to one part, the last one shows.
MARKS = {
    " ": "no record",
    ".": "quiet",
    "P": "pause",
    "M": "mass absence",
    "S": "schedd outage",
    "C": "collector outage",
    "R": "collector restart",
}
#: The fields of ``SiteReport`` that count drones, with the reasons that they count.
_DRONE_COUNTS = {
    "submitted": [Reason.SUBMITTED],
    "returned": [Reason.BACK_IN_OVERLAY],
    "kept_by_payload": [Reason.HAS_PAYLOAD],
    "released": [*GIVING_UP],
    "strays_removed": [Reason.DUPLICATE, Reason.LATE, Reason.ORPHAN],
}


@dataclass
class Incident:
    """An outage or a restart, with the counts of one site."""

    #: "schedd" or "collector".
    daemon: str
    name: str
    outage: bool
    restart: bool
    began: str
    #: None if the journal does not show the end.
    ended: str | None
    #: The outage's length, or None without an end; and whether it may have been longer.
    seconds: int | None
    at_least: bool
    #: Whether the outage still lasted at the daemon's last write.
    lasts: bool
    #: For how much of that length TARDIS was down, and so could not see the outage.
    unwatched_seconds: int
    #: Why the first query of the outage failed. None for a restart without an outage.
    error: str | None
    #: The drones that were seen again afterwards. Their payloads count by the ad before
    #: or by the ad after, whichever has fewer.
    drones_kept: int
    payloads_kept: int
    #: The sites of this report that had the incident.
    sites: list[str]

    @property
    def identity(self) -> object:
        """A value that is equal for the same incident at different sites."""
        return self.daemon, self.name, self.began, self.ended

    @classmethod
    def of(cls, episode: Episode, site: str, unwatched: float) -> "Incident":
        # The dates span more than the length if the daemon has stood still.
        by_dates = (episode.ended or 0) - episode.first.at
        return cls(
            daemon=episode.daemon,
            name=episode.name,
            outage=episode.is_outage,
            restart=episode.restarted is not None,
            began=iso(episode.first.at),
            ended=None if episode.ended is None else iso(episode.ended),
            seconds=None if episode.lasted is None else round(episode.lasted),
            at_least=not episode.end_seen or by_dates > (episode.lasted or 0) + 1,
            lasts=episode.is_open,
            unwatched_seconds=round(unwatched),
            error=episode.first.evidence.get("error"),
            drones_kept=episode.drones[site],
            payloads_kept=episode.payloads[site],
            sites=[site],
        )


@dataclass
class CoreHours:
    """What a site has delivered. ``Count`` in ``core/census.py`` explains these."""

    supplied: float
    #: None if no slot ad has shown the use of any supplied core.
    used: float | None
    starting: float
    draining: float


@dataclass
class Gap:
    """A time that the daemon did not see."""

    since: str
    until: str
    seconds: int


@dataclass
class SiteReport:
    """What happened at one site. The fields are those of the JSON output."""

    site: str
    core_hours: CoreHours
    #: The supplied core-hours whose use no current slot ad showed.
    unmeasured_core_hours: float
    #: The worker nodes on which drones have broken.
    hosts: list[Host]
    outages: int
    collector_restarts: int
    mass_absences: int
    #: The most that were kept through any one incident.
    drones_kept: int
    payloads_kept: int
    #: The number of different drones that were submitted, came back to the overlay in
    #: time, were kept by a payload, were given up, and had an unwanted job removed.
    submitted: int
    returned: int
    kept_by_payload: int
    released: int
    strays_removed: int
    #: The number of drones that ended, by their general and by their exact ``Cause``.
    ended: dict[str, int]
    ended_in_detail: dict[str, int]
    #: The number of drones that failed, by how they last did.
    failed: dict[str, int]
    #: How often a backoff began or grew, by machine type.
    backoffs: dict[str, int]
    incidents: list[Incident]
    pauses: list[Pause]
    #: One of ``MARKS`` for each part of the period.
    timeline: str
    #: The number of drones that ended in each part of the period.
    ended_in_parts: list[int]


@dataclass
class PeriodReport:
    """The result of ``report``. The fields are those of the JSON output."""

    ok: bool
    since: str
    until: str
    #: For how much of the period the daemon ran and wrote the journal.
    recorded_seconds: int
    #: How many decisions the daemon could not write.
    lost: int
    #: The times that the core-hours lack, because the daemon was down or stood still.
    unseen: list[Gap]
    #: Each incident that several sites had, once. The sites list these incidents too.
    shared_incidents: list[Incident]
    sites: list[SiteReport]
    findings: list[Finding]


def report(setup: Setup, since: str, site: str | None) -> PeriodReport:
    """Sum up the time from ``since`` until now. A ``site`` of None means all sites."""
    now, findings = wall_time(), Findings()
    daemon = our_daemon.look(setup)
    runs_on = daemon.running is not False and not daemon.is_silent
    with setup.journal().reading() as journal:
        period = _Period(journal, parse_since(since, now, findings), now, runs_on)
    names = list(dict.fromkeys([*setup.site_names, *period.sites]))
    if site is not None:
        names = [setup.site_named(site, names)]
    # After a step back of the clock, the runs of the daemon can overlap.
    recorded = sum(end - start for start, end in period.recorded)
    sites = [period.of_site(name) for name in names]
    return PeriodReport(
        ok=True,
        since=iso(period.since),
        until=iso(now),
        recorded_seconds=round(min(recorded, now - period.since)),
        lost=period.lost,
        unseen=[Gap(iso(a), iso(b), round(b - a)) for a, b in period.unseen],
        shared_incidents=_shared(sites),
        sites=sites,
        findings=list(findings),
    )


def _shared(sites: Sequence[SiteReport]) -> list[Incident]:
    """Return the incidents that several sites had, with their counts added up."""
    merged: dict[object, Incident] = {}
    for incident in (incident for site in sites for incident in site.incidents):
        earlier = merged.setdefault(incident.identity, incident)
        if earlier is not incident:
            merged[incident.identity] = replace(
                earlier,
                drones_kept=earlier.drones_kept + incident.drones_kept,
                payloads_kept=earlier.payloads_kept + incident.payloads_kept,
                sites=earlier.sites + incident.sites,
            )
    shared = (each for each in merged.values() if len(set(each.sites)) > 1)
    return sorted(shared, key=lambda incident: incident.began)


class _Period:
    """What the journal holds on a period, for all sites.

    The constructor reads everything, so that the journal is open only briefly. Times
    are seconds since the epoch.

    :param runs_on: whether the daemon's last run goes on until the end of the period
    """

    def __init__(self, journal: Connection, since: float, until: float, runs_on: bool):
        self.since = since
        self._until = until
        #: The length of one part of the period.
        self._step = (until - since) / PARTS
        runs = decisions.runs(journal)
        self.lost = sum(run.lost for run in runs if run.alive >= since)
        #: The start and the end of each run of the daemon.
        self._runs = [(run.started, min(run.alive, until)) for run in runs]
        if runs and runs_on:
            self._runs[-1] = runs[-1].started, until
        first = max(since, decisions.deleted_before(journal) or since)
        #: The start and the end of each stretch of the period that the journal covers.
        self.recorded = [
            (max(start, first), end)
            for start, end in self._runs
            if end > max(start, first)
        ]
        episodes = read_episodes(journal)
        self._episodes = [e for e in episodes if self._last_seen(e) >= since]
        self._absences = decisions.with_reasons(journal, [Reason.MASS_ABSENCE], since)
        pauses = orders.pauses_ending_after(journal, since)
        self._pauses = [pause for pause in pauses if pause.starts <= until]
        #: The number of drones, by key of ``_DRONE_COUNTS`` and by site.
        self._drones = {
            name: decisions.drones_by_site(journal, reasons, since)
            for name, reasons in _DRONE_COUNTS.items()
        }
        self._ends = ends.count(journal, since, self._step)
        self._failures = ends.failures(journal, since)
        self._backoffs = decisions.with_reasons(journal, [Reason.BACKOFF_BEGAN], since)
        self._usage = usage.by_site(journal, since, until)
        self._hosts = hosts.with_breaks(journal, since)
        #: The start and the end of each stretch that the core-hours lack.
        self.unseen = usage.gaps(journal, since, until)
        if runs_on and self.unseen and self.unseen[-1][0] >= until - 2 * ALIVE_INTERVAL:
            if self.unseen[-1][1] == until:
                self.unseen.pop()  # The daemon sees that time, and has yet to write it.

    def _last_seen(self, episode: Episode) -> float:
        """Return the episode's end, or else the end of the last run that saw it."""
        began = episode.first.at
        runs = (
            end for start, end in self._runs[::-1] if episode.is_open or start <= began
        )
        return episode.ended or max(next(runs, began), began)

    def _unwatched(self, episode: Episode) -> float:
        """Return the seconds between the runs of the daemon within an episode."""
        began, ended = episode.first.at, episode.ended or 0
        gaps = ((before[1], after[0]) for before, after in pairwise(self._runs))
        return sum(
            end - max(start, began)
            for start, end in gaps
            if began < end <= ended and start < end
        )

    @property
    def sites(self) -> list[str]:
        """The sites where drones were submitted, ran or ended, configured or not."""
        ended = {each.site for each in self._ends}
        return sorted(ended.union(self._drones["submitted"], self._usage) - {""})

    def of_site(self, site: str) -> SiteReport:
        """Return the report of one site, with all that concerns every site."""
        here = ("", site)
        episodes = [episode for episode in self._episodes if episode.first.site in here]
        incidents = [
            Incident.of(each, site, self._unwatched(each)) for each in episodes
        ]
        pauses = [pause for pause in self._pauses if pause.site in here]
        absences = [entry.at for entry in self._absences if entry.site in here]
        ended, in_detail, in_parts = Counter[str](), Counter[str](), [0] * PARTS
        for _, part, cause, count in (each for each in self._ends if each.site == site):
            ended[cause.general.name.lower() if cause else "unknown"] += count
            in_detail[cause.name.lower() if cause else "unknown"] += count
            in_parts[min(part, PARTS - 1)] += count
        backoffs = (each.evidence for each in self._backoffs if each.site == site)

        spans = [(".", start, end) for start, end in self.recorded]
        spans += (("P", pause.starts, pause.ends) for pause in pauses)
        spans += (("M", moment, moment) for moment in absences)
        for episode in episodes:
            if episode.is_outage:
                mark = "S" if episode.daemon == "schedd" else "C"
                spans.append((mark, episode.first.at, self._last_seen(episode)))
            if episode.restarted is not None:
                spans.append(("R", episode.restarted, episode.restarted))

        sums = self._usage.get(site, usage.CoreSeconds())
        hours = [round(seconds / 3600, 6) for seconds in sums]
        supplied, used, starting, draining, unmeasured = hours
        known_use = None if not used and 0 < supplied <= unmeasured else used
        return SiteReport(
            site=site,
            core_hours=CoreHours(supplied, known_use, starting, draining),
            unmeasured_core_hours=unmeasured,
            hosts=self._hosts[site],
            outages=sum(incident.outage for incident in incidents),
            collector_restarts=sum(incident.restart for incident in incidents),
            mass_absences=len(absences),
            drones_kept=max((each.drones_kept for each in incidents), default=0),
            payloads_kept=max((each.payloads_kept for each in incidents), default=0),
            **{name: self._drones[name][site] for name in _DRONE_COUNTS},
            ended=dict(ended.most_common()),
            ended_in_detail=dict(in_detail.most_common()),
            failed={
                how: n for (at, how), n in self._failures.most_common() if at == site
            },
            backoffs=dict(Counter(each.get("machine_type", "") for each in backoffs)),
            incidents=incidents,
            pauses=[Pause.of(pause, self._until) for pause in pauses],
            timeline=self._timeline(spans),
            ended_in_parts=in_parts,
        )

    def _timeline(self, spans: Sequence[tuple[str, float, float]]) -> str:
        """Draw the spans, each of which is a mark with its start and its end."""
        marks, rank = [" "] * PARTS, list(MARKS).index
        for mark, start, end in sorted(spans, key=lambda span: rank(span[0])):
            first, last = self._part(start), self._part(end)
            marks[first : last + 1] = mark * (last + 1 - first)
        return "".join(marks)

    def _part(self, moment: float) -> int:
        """Return the number of the part of the period that is nearest to ``moment``."""
        return min(max(int((moment - self.since) / self._step), 0), PARTS - 1)

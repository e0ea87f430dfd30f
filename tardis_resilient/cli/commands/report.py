"""The command ``report``, which sums up a period of the journal for each site."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from sqlite3 import Connection

from ...clock import wall_time
from ...core.model.reasons import GIVING_UP, Cause, Reason
from ...journal import decisions, ends, orders
from ...journal.outages import Episode, read_episodes
from ...telemetry.phrases import cause_in_words, count_of
from ...wording import excerpt, format_duration
from .. import our_daemon
from ..config.setup import Setup
from ..findings import Finding, Findings
from ..screen import Screen
from ..times import epoch, iso, local, parse_since
from .pause import Pause

#: A timeline divides the period into this many parts, with one character for each.
_PARTS = 60
#: The characters of a timeline. If several apply to one part, the last one shows.
_MARKS = {
    " ": "no record",
    ".": "quiet",
    "P": "pause",
    "M": "mass absence",
    "S": "schedd outage",
    "C": "collector outage",
    "R": "collector restart",
}
#: The text output lists this many of a site's latest incidents.
_MAX_INCIDENTS_SHOWN = 10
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
    drones_kept: int
    payloads_kept: int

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
        )


@dataclass
class SiteReport:
    """What happened at one site. The fields are those of the JSON output."""

    site: str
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
    #: One of ``_MARKS`` for each part of the period.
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
    return PeriodReport(
        ok=True,
        since=iso(period.since),
        until=iso(now),
        recorded_seconds=round(min(recorded, now - period.since)),
        lost=period.lost,
        sites=[period.of_site(name) for name in names],
        findings=list(findings),
    )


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
        self._step = (until - since) / _PARTS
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
        """The sites where drones were submitted or ended, configured or not."""
        return sorted(
            {each.site for each in self._ends}.union(self._drones["submitted"]) - {""}
        )

    def of_site(self, site: str) -> SiteReport:
        """Return the report of one site, with all that concerns every site."""
        here = ("", site)
        episodes = [episode for episode in self._episodes if episode.first.site in here]
        incidents = [
            Incident.of(each, site, self._unwatched(each)) for each in episodes
        ]
        pauses = [pause for pause in self._pauses if pause.site in here]
        absences = [entry.at for entry in self._absences if entry.site in here]
        ended, in_detail, in_parts = Counter[str](), Counter[str](), [0] * _PARTS
        for _, part, cause, count in (each for each in self._ends if each.site == site):
            ended[cause.general.name.lower() if cause else "unknown"] += count
            in_detail[cause.name.lower() if cause else "unknown"] += count
            in_parts[min(part, _PARTS - 1)] += count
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

        return SiteReport(
            site=site,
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
        marks, rank = [" "] * _PARTS, list(_MARKS).index
        for mark, start, end in sorted(spans, key=lambda span: rank(span[0])):
            first, last = self._part(start), self._part(end)
            marks[first : last + 1] = mark * (last + 1 - first)
        return "".join(marks)

    def _part(self, moment: float) -> int:
        """Return the number of the part of the period that is nearest to ``moment``."""
        return min(max(int((moment - self.since) / self._step), 0), _PARTS - 1)


def show(screen: Screen, report: PeriodReport) -> None:
    """Print the report for a person."""
    screen.findings(report.findings)
    seconds = epoch(report.until) - epoch(report.since)
    screen.line(
        f"From {local(report.since)} to {local(report.until)}. The journal covers"
        f" {format_duration(report.recorded_seconds)} of these"
        f" {format_duration(seconds)}."
    )
    if report.lost:
        lost = f"The journal failed for a while, and lacks {report.lost} decisions."
        screen.line(lost, "red")
    for site in report.sites:
        screen.line()
        screen.line(f"Site {site.site}", "bold")
        _show_timeline(screen, site, report)
        _show_counts(screen, site)
    screen.line()
    step = format_duration(seconds / _PARTS)
    screen.line(f"A column is {step}. Ended: drones, + for more than 9.", "dim")
    marks = (f"{mark.strip() or 'blank'} {meaning}" for mark, meaning in _MARKS.items())
    screen.line(f"Events: {', '.join(marks)}", "dim")


def _show_timeline(screen: Screen, site: SiteReport, report: PeriodReport) -> None:
    ended = ("+" if count > 9 else str(count or " ") for count in site.ended_in_parts)
    screen.line(f"  Events |{site.timeline}|")
    screen.line(f"  Ended  |{''.join(ended)}|")
    since, until = epoch(report.since), epoch(report.until)
    first, middle, last = (
        f"{datetime.fromtimestamp(moment):%m-%d %H:%M}"
        for moment in (since, (since + until) / 2, until)
    )
    screen.line(f"{'':9}{first}{middle:^{_PARTS + 2 - len(first + last)}}{last}", "dim")


def _show_counts(screen: Screen, site: SiteReport) -> None:
    screen.line(
        f"  Outages: {site.outages}. Collector restarts: {site.collector_restarts}."
        + (f" Most kept through one: {_describe_kept(site)}." if site.incidents else "")
    )
    if earlier := len(site.incidents[:-_MAX_INCIDENTS_SHOWN]):
        screen.line(f"    {earlier} earlier incidents are in the output of --json.")
    for incident in site.incidents[-_MAX_INCIDENTS_SHOWN:]:
        screen.line(f"    {local(incident.began)}  {_describe_incident(incident)}")
    for pause in site.pauses:
        screen.line(f"  Pause of {pause}")
    counts = {
        "Submitted": site.submitted,
        "Missing from the overlay, and back in time": site.returned,
        "Mass absences": site.mass_absences,
        "Kept by a payload": site.kept_by_payload,
        "Given up": site.released,
        "Duplicate, late and orphan jobs removed": site.strays_removed,
    }
    for name, count in counts.items():
        if count:
            screen.line(f"  {name}: {count}")
    screen.line(f"  Ended: {sum(site.ended.values())}")
    for cause, count in site.ended_in_detail.items():
        words = cause_in_words(Cause.__members__.get(cause.upper()))
        screen.line(f"    {count:5}  {words}")
    if site.failed:
        screen.line(f"  Failed: {sum(site.failed.values())}", "red")
    for how, count in site.failed.items():
        screen.line(f"    {count:5}  {how}")
    for name, count in site.backoffs.items():
        screen.line(
            f"  Backoff for {name}: began or grew {count_of(count, 'time')}", "red"
        )


def _describe_kept(counts: SiteReport | Incident) -> str:
    drones = count_of(counts.drones_kept, "drone")
    return f"{drones}, {count_of(counts.payloads_kept, 'payload')}"


def _describe_incident(incident: Incident) -> str:
    what = []
    if incident.seconds is not None:
        at_least = "at least " if incident.at_least else ""
        what.append(f"no answer for {at_least}{format_duration(incident.seconds)}")
        if unwatched := incident.unwatched_seconds:
            what.append(f"of which TARDIS was down for {format_duration(unwatched)}")
    elif incident.outage:
        end = "so far" if incident.lasts else "with no end on record"
        what.append(f"no answer, {end}")
    if incident.restart:
        what.append("restarted")
    daemon = f"{incident.daemon} {excerpt(incident.name, 60)}"
    return f"{daemon}: {', '.join(what)}; kept {_describe_kept(incident)}"

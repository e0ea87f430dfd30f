"""``report``: what the journal shows for a period, site by site"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from sqlite3 import Connection

from ...core.model.reasons import Cause, Reason
from ...journal import decisions, orders
from ...journal.decisions import Entry, Run
from ...journal.writer import ALIVE_EVERY
from ...pacing import wall_time
from ...telemetry.phrases import cause_in_words, count_of
from ...wording import excerpt, format_duration
from .. import times
from ..config.setup import Setup
from ..screen import Screen
from ..times import epoch, local
from .pause import Pause
from .why import cause_of

#: parts of the period in a timeline
PARTS = 60
#: the marks of a timeline; where several fit, the last of them shows
MARKS = {
    " ": "no record",
    ".": "quiet",
    "P": "pause",
    "M": "mass absence",
    "S": "schedd outage",
    "C": "collector outage",
    "R": "collector restart",
}
_ABOUT_DAEMONS = (
    *(Reason.OUTAGE_BEGAN, Reason.OUTAGE_ENDED),
    *(Reason.COLLECTOR_RESTARTED, Reason.KEPT),
)
_RELEASES = (Reason.RELEASED, Reason.RELEASED_AT_LIMIT, Reason.RELEASED_UNJOINED)
_STRAYS = (Reason.DUPLICATE, Reason.LATE, Reason.ORPHAN)


@dataclass
class _Episode:
    """An outage or a restart, or both, for all sites that it concerns"""

    first: Entry
    daemon: str
    name: str
    #: none while its end is not known
    ended: float | None
    outage: bool
    restart: float | None = None
    #: by site
    drones: Counter[str] = field(default_factory=Counter)
    payloads: Counter[str] = field(default_factory=Counter)


@dataclass
class Incident:
    daemon: str
    name: str
    outage: bool
    restart: bool
    began: str
    #: none if it lasts, or the daemon stopped before its end
    ended: str | None
    error: str | None
    drones_kept: int
    payloads_kept: int


@dataclass
class SiteReport:
    site: str
    outages: int
    collector_restarts: int
    mass_absences: int
    #: sums over the incidents
    drones_kept: int
    payloads_kept: int
    #: different drones
    submitted: int
    returned: int
    kept_by_payload: int
    released: int
    strays_removed: int
    #: by cause
    ended: dict[str, int]
    incidents: list[Incident]
    pauses: list[Pause]
    #: for each part of the period: one of ``MARKS``, and the drones that ended
    timeline: str
    ended_in_parts: list[int]


@dataclass
class PeriodReport:
    ok: bool
    since: str
    until: str
    #: how much of the period the daemon ran, and wrote the journal
    recorded_seconds: int
    #: decisions that it could not write
    lost: int
    sites: list[SiteReport]


def report(setup: Setup, since: str, site: str | None) -> PeriodReport:
    file, now = setup.journal(), wall_time()
    with file.reading() as journal:
        period = _Period(journal, times.since(since, now), now)
    names = list(dict.fromkeys([*setup.site_names, *period.sites]))
    if site is not None:
        names = [setup.site_named(site, names)]
    return PeriodReport(
        ok=True,
        since=times.iso(period.since),
        until=times.iso(now),
        recorded_seconds=round(sum(end - start for start, end in period.recorded)),
        lost=period.lost,
        sites=[period.of_site(name) for name in names],
    )


def _episodes(entries: Sequence[Entry]) -> Iterator[_Episode]:
    """Each is given as it begins, and filled in afterwards"""
    latest: dict[tuple[str, str], _Episode] = {}
    for entry in entries:
        facts = entry.evidence
        daemon = facts.get("daemon", "collector")
        name = facts.get("name") or facts.get("collector", "")
        key = entry.site if daemon == "schedd" else "", name
        episode = latest.get(key)
        if entry.reason is Reason.OUTAGE_BEGAN:
            latest[key] = _Episode(entry, daemon, name, None, True)
            yield latest[key]
        elif entry.reason is Reason.COLLECTOR_RESTARTED:
            if episode is None or not facts.get("in_outage"):
                episode = latest[key] = _Episode(entry, daemon, name, entry.at, False)
                yield episode
            episode.restart = entry.at
        elif episode is not None and entry.reason is Reason.OUTAGE_ENDED:
            episode.ended = entry.at
        elif episode is not None:
            episode.drones[entry.site] += facts.get("drones", 0)
            episode.payloads[entry.site] += facts.get("payloads", 0)


class _Period:
    """All that a report needs, read in one go"""

    def __init__(self, journal: Connection, since: float, until: float):
        self.since, self._until, self._step = since, until, (until - since) / PARTS
        runs = decisions.runs(journal)
        self.lost = sum(run.lost for run in runs if run.alive >= since)
        self._runs = [(run.started, self._end_of(run, runs)) for run in runs]
        kept = max(since, decisions.complete_since(journal))
        self.recorded = [(max(a, kept), b) for a, b in self._runs if b > kept]
        episodes = list(_episodes(decisions.with_reasons(journal, _ABOUT_DAEMONS)))
        self._episodes = [e for e in episodes if self._seen_until(e) >= since]
        self._waves = decisions.with_reasons(journal, [Reason.MASS_ABSENCE], since)
        pauses = orders.pauses_ending_after(journal, since)
        self._pauses = [pause for pause in pauses if pause.starts <= until]
        self._drones = {
            reason: Counter(decisions.drones_by_site(journal, reason, since))
            for reason in (
                *(Reason.SUBMITTED, Reason.BACK_IN_OVERLAY, Reason.HAS_PAYLOAD),
                *(*_RELEASES, *_STRAYS),
            )
        }
        self._ended: dict[str, Counter[str]] = defaultdict(Counter)
        self._ended_in_parts: dict[str, Counter[int]] = defaultdict(Counter)
        self._count_ends(journal)

    def _end_of(self, run: Run, runs: Sequence[Run]) -> float:
        still_runs = run is runs[-1] and self._until - run.alive < 2 * ALIVE_EVERY
        return self._until if still_runs else min(run.alive, self._until)

    def _seen_until(self, episode: _Episode) -> float:
        """Its end, or else that of the run in which it began"""
        began = episode.first.at
        ends = (end for start, end in reversed(self._runs) if start <= began)
        return episode.ended or max(next(ends, began), began)

    def _count_ends(self, journal: Connection) -> None:
        for site, part, facts, count in decisions.tally(
            journal, Reason.GONE, self.since, self._step
        ):
            self._ended_in_parts[site][min(part, PARTS - 1)] += count
            self._ended[site][str(facts.get("cause") or "unknown").lower()] += count
        forgotten = Cause.BEFORE_RESTART.name
        for entry in decisions.with_cause(journal, forgotten, self.since):
            if cause := cause_of(decisions.of_drone(journal, entry.drone or "")):
                self._ended[entry.site][forgotten.lower()] -= 1
                self._ended[entry.site][cause.name.lower()] += 1

    @property
    def sites(self) -> list[str]:
        """Also those that have left the configuration"""
        return sorted({*self._ended, *self._drones[Reason.SUBMITTED]} - {""})

    def of_site(self, site: str) -> SiteReport:
        def drones(*reasons: Reason) -> int:
            return sum(self._drones[reason][site] for reason in reasons)

        episodes = [e for e in self._episodes if e.first.site in ("", site)]
        ended = self._ended[site].most_common()
        return SiteReport(
            site=site,
            outages=sum(episode.outage for episode in episodes),
            collector_restarts=sum(e.restart is not None for e in episodes),
            mass_absences=sum(wave.site in ("", site) for wave in self._waves),
            drones_kept=sum(episode.drones[site] for episode in episodes),
            payloads_kept=sum(episode.payloads[site] for episode in episodes),
            submitted=drones(Reason.SUBMITTED),
            returned=drones(Reason.BACK_IN_OVERLAY),
            kept_by_payload=drones(Reason.HAS_PAYLOAD),
            released=drones(*_RELEASES),
            strays_removed=drones(*_STRAYS),
            ended={cause: count for cause, count in ended if count},
            incidents=[_incident(episode, site) for episode in episodes],
            pauses=[
                Pause.of(pause, self._until)
                for pause in self._pauses
                if pause.site in ("", site)
            ],
            timeline=self._timeline(site, episodes),
            ended_in_parts=[self._ended_in_parts[site][part] for part in range(PARTS)],
        )

    def _timeline(self, site: str, episodes: Sequence[_Episode]) -> str:
        spans = [(".", start, end) for start, end in self.recorded]
        spans += (("P", p.starts, p.ends) for p in self._pauses if p.site in ("", site))
        spans += (("M", w.at, w.at) for w in self._waves if w.site in ("", site))
        for episode in episodes:
            if episode.outage:
                mark = episode.daemon[0].upper()
                spans.append((mark, episode.first.at, self._seen_until(episode)))
            if episode.restart is not None:
                spans.append(("R", episode.restart, episode.restart))
        marks, order = [" "] * PARTS, list(MARKS)
        for mark, start, end in sorted(spans, key=lambda span: order.index(span[0])):
            first, last = self._part(start), self._part(end)
            marks[first : last + 1] = mark * (last + 1 - first)
        return "".join(marks)

    def _part(self, moment: float) -> int:
        return min(max(int((moment - self.since) / self._step), 0), PARTS - 1)


def _incident(episode: _Episode, site: str) -> Incident:
    return Incident(
        daemon=episode.daemon,
        name=episode.name,
        outage=episode.outage,
        restart=episode.restart is not None,
        began=times.iso(episode.first.at),
        ended=None if episode.ended is None else times.iso(episode.ended),
        error=episode.first.evidence.get("error"),
        drones_kept=episode.drones[site],
        payloads_kept=episode.payloads[site],
    )


#: the latest incidents of a site that are listed
_INCIDENTS = 10


def show(screen: Screen, report: PeriodReport) -> None:
    seconds = epoch(report.until) - epoch(report.since)
    screen.line(
        f"From {local(report.since)} to {local(report.until)}. The journal covers"
        f" {format_duration(report.recorded_seconds)} of these"
        f" {format_duration(seconds)}."
    )
    if report.lost:
        screen.line(f"It failed for a while, and lacks {report.lost} decisions.", "red")
    for site in report.sites:
        screen.line()
        screen.line(f"Site {site.site}", "bold")
        _show_timeline(screen, site, report)
        _show_counts(screen, site)
    screen.line()
    step = format_duration(seconds / PARTS)
    screen.line(f"A column is {step}. Ended: drones, + for more than 9.", "dim")
    marks = (f"{mark.strip() or 'blank'} {meaning}" for mark, meaning in MARKS.items())
    screen.line(f"Events: {', '.join(marks)}", "dim")


def _show_timeline(screen: Screen, site: SiteReport, report: PeriodReport) -> None:
    ended = ("+" if n > 9 else str(n or " ") for n in site.ended_in_parts)
    screen.line(f"  Events |{site.timeline}|")
    screen.line(f"  Ended  |{''.join(ended)}|")
    since, until = epoch(report.since), epoch(report.until)
    first, middle, last = (
        f"{datetime.fromtimestamp(moment):%m-%d %H:%M}"
        for moment in (since, (since + until) / 2, until)
    )
    screen.line(f"{'':9}{first}{middle:^{PARTS + 2 - len(first + last)}}{last}", "dim")


def _show_counts(screen: Screen, site: SiteReport) -> None:
    screen.line(
        f"  Outages: {site.outages}. Collector restarts: {site.collector_restarts}."
        f" Kept through them: {_kept(site)}."
    )
    if earlier := len(site.incidents[:-_INCIDENTS]):
        screen.line(f"    {earlier} earlier ones are in the output of --json.")
    for incident in site.incidents[-_INCIDENTS:]:
        screen.line(f"    {local(incident.began)}  {_describe_incident(incident)}")
    for pause in site.pauses:
        screen.line(f"  Pause of {pause}")
    counts = {
        "Submitted": site.submitted,
        "Missing from the overlay, and back in time": site.returned,
        "Mass absences": site.mass_absences,
        "Kept by a payload": site.kept_by_payload,
        "Released": site.released,
        "Second, late and orphan jobs removed": site.strays_removed,
    }
    for name, count in counts.items():
        if count:
            screen.line(f"  {name}: {count}")
    screen.line(f"  Ended: {sum(site.ended.values())}")
    for cause, count in site.ended.items():
        screen.line(f"    {count:5}  {cause_in_words(cause.upper())}")


def _kept(through: SiteReport | Incident) -> str:
    drones = count_of(through.drones_kept, "drone")
    return f"{drones}, {count_of(through.payloads_kept, 'payload')}"


def _describe_incident(incident: Incident) -> str:
    what = ["restarted"] if incident.restart else []
    if incident.outage and incident.ended:
        lasted = format_duration(epoch(incident.ended) - epoch(incident.began))
        what.insert(0, f"no answer for {lasted}")
    elif incident.outage:
        what.insert(0, "no answer, with no end on record")
    name = excerpt(incident.name, 60)
    return f"{incident.daemon} {name}: {', '.join(what)}; kept {_kept(incident)}"

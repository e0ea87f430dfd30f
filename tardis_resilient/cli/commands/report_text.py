"""Prints the result of ``report`` for a person."""

from collections.abc import Sequence
from dataclasses import astuple
from datetime import datetime

from ...core.model.reasons import Cause
from ...telemetry.phrases import cause_in_words, count_of
from ...wording import abbreviate, excerpt, format_duration, list_counts
from ..screen import Screen
from ..times import epoch, local
from .report import MARKS, PARTS, Incident, PeriodReport, SiteReport

#: A list of incidents, gaps or hosts has at most this many lines.
_MOST_LINES = 10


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
    screen.line()
    _show_core_hours(screen, report)
    if report.shared_incidents:
        screen.line()
        screen.line("Shared by several sites", "bold")
        _show_incidents(screen, report.shared_incidents, len(report.sites))
    for pause in report.sites[0].pauses if report.sites else ():
        if pause.site is None:
            screen.line(f"Pause of {pause}")
    shared = {incident.identity for incident in report.shared_incidents}
    for site in report.sites:
        screen.line()
        screen.line(f"Site {site.site}", "bold")
        _show_timeline(screen, site, report)
        own = [each for each in site.incidents if each.identity not in shared]
        if own != site.incidents:
            screen.line(
                f"  Shared outages and restarts: {len(site.incidents) - len(own)}."
                + (" Besides these:" if own else "")
            )
        if own or not site.incidents:
            _show_incidents(screen, own, 1)
        _show_counts(screen, site)
        if site.hosts:
            screen.line("  Hosts on which drones broke:", "red")
        hosts = [
            f"{host.host}: {host.broke} of the {host.ran} that ran there"
            f" ({list_counts(host.how)})"
            for host in site.hosts
        ]
        _show_list(screen, hosts[:_MOST_LINES], len(hosts))
    screen.line()
    step = format_duration(seconds / PARTS)
    screen.line(f"A column is {step}. Ended: drones, + for more than 9.", "dim")
    marks = (f"{mark.strip() or 'blank'} {meaning}" for mark, meaning in MARKS.items())
    screen.line(f"Events: {', '.join(marks)}", "dim")


def _show_list(screen: Screen, lines: Sequence[str], total: int) -> None:
    for line in lines:
        screen.line(f"    {line}")
    if total > len(lines):
        screen.line(f"    {total - len(lines)} more are in the output of --json.")


def _show_core_hours(screen: Screen, report: PeriodReport) -> None:
    """Print one table for all sites, and what its figures lack."""
    rows = [(site.site, astuple(site.core_hours)) for site in report.sites]
    if len(rows) > 1:
        columns = zip(*(figures for _, figures in rows), strict=True)
        rows.append(("Total", tuple(None if None in c else sum(c) for c in columns)))
    screen.table(
        ("Core-hours", "Supplied", "Used", "Starting", "Draining"),
        ((site, *map(_figure, figures)) for site, figures in rows),
    )
    screen.line("Used and draining are parts of supplied. Starting is not.", "dim")
    for site in report.sites:
        if (part := site.unmeasured_core_hours) > site.core_hours.supplied / 100:
            screen.line(
                f"For {part / site.core_hours.supplied:.0%} of what {site.site}"
                " supplied, no current slot ad showed the use."
            )
    if unseen := sum(gap.seconds for gap in report.unseen):
        length = format_duration(unseen)
        screen.line(f"The table lacks {length} that the daemon did not see:", "yellow")
    gaps = [f"{local(gap.since)} to {local(gap.until)}" for gap in report.unseen]
    _show_list(screen, gaps[-_MOST_LINES:], len(gaps))


def _figure(core_hours: float | None) -> str | None:
    if core_hours is None:
        return None
    return f"{core_hours:.1f}" if core_hours >= 10 else f"{core_hours:.3f}"


def _show_timeline(screen: Screen, site: SiteReport, report: PeriodReport) -> None:
    ended = ("+" if count > 9 else str(count or " ") for count in site.ended_in_parts)
    screen.line(f"  Events |{site.timeline}|")
    screen.line(f"  Ended  |{''.join(ended)}|")
    since, until = epoch(report.since), epoch(report.until)
    first, middle, last = (
        f"{datetime.fromtimestamp(moment):%m-%d %H:%M}"
        for moment in (since, (since + until) / 2, until)
    )
    screen.line(f"{'':9}{first}{middle:^{PARTS + 2 - len(first + last)}}{last}", "dim")


def _show_incidents(screen: Screen, incidents: Sequence[Incident], sites: int) -> None:
    """Print the incidents of so many sites. If only some had one, name those."""
    outages = sum(incident.outage for incident in incidents)
    restarts = sum(incident.restart for incident in incidents)
    text = f"  Outages: {outages}. Collector restarts: {restarts}."
    if incidents:
        drones = max(incident.drones_kept for incident in incidents)
        payloads = max(incident.payloads_kept for incident in incidents)
        text += f" Most kept through one: {_describe_kept(drones, payloads)}."
    screen.line(text)
    lines = [
        f"{local(each.began)}  {_describe_incident(each)}"
        + (f" at {abbreviate(each.sites)}" if len(each.sites) < sites else "")
        for each in incidents[-_MOST_LINES:]
    ]
    _show_list(screen, lines, len(incidents))


def _show_counts(screen: Screen, site: SiteReport) -> None:
    for pause in site.pauses:
        if pause.site is not None:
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


def _describe_kept(drones: int, payloads: int) -> str:
    return f"{count_of(drones, 'drone')}, {count_of(payloads, 'payload')}"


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
    kept = _describe_kept(incident.drones_kept, incident.payloads_kept)
    return f"{daemon}: {', '.join(what)}; kept {kept}"

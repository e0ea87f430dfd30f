"""``why``, ``report``, ``pause`` and ``resume`` for a person. Times are local."""

from datetime import datetime

from ..journal.writer import ALIVE_EVERY
from ..pacing import wall_time
from ..wording import excerpt, format_duration
from .commands.pause import PauseReport
from .commands.report import MARKS, PARTS, Incident, PeriodReport, SiteReport
from .commands.why import End, WhyReport
from .screen import Screen
from .sentences import cause_in_words, count_of
from .times import epoch, local

#: the latest incidents of a site that are listed
_INCIDENTS = 10
_STATES = {
    "working": "is working",
    "waiting": "is waiting",
    "ending": "is being ended",
    "gone": "is gone",
    "unknown": "is no longer in the registry",
}


def why(screen: Screen, report: WhyReport) -> None:
    of = [
        report.site and f"site {report.site}",
        report.job_id and f"job {report.job_id}",
    ]
    details = f" ({', '.join(filter(None, of))})" if any(of) else ""
    screen.line(f"Drone {report.drone}{details} {_STATES[report.state]}.", "bold")
    if report.end is not None:
        _end(screen, report.end, report.payloads)
    for wait in report.waits:
        screen.line()
        screen.line(f"It waits for {wait.what}.", "bold")
        until = ""
        if wait.until is not None:
            ahead = epoch(wait.until) > wall_time()
            until = f"{local(wait.until)}{' at the earliest' if ahead else ''}. "
        _facts(
            screen,
            ("Since", local(wait.since)),
            ("On the word of", wait.source),
            ("Setting", wait.setting),
            ("Until", until + wait.ends),
        )
    screen.line()
    for line in report.timeline:
        screen.line(line.text, "dim", lead=f"{local(line.time)}  ")
    notes = list(report.notes)
    if report.state != "gone" and report.as_of:
        if wall_time() - epoch(report.as_of) > 2 * ALIVE_EVERY:
            notes.append(
                f"The daemon last wrote at {local(report.as_of)}. No window runs while"
                " it is down."
            )
    for note in notes:
        screen.line(note, "yellow", lead="note: ")


def _end(screen: Screen, end: End, payloads: int | None) -> None:
    schedds = [f"{end.site_schedd} (site)"] if end.site_schedd else []
    schedds += (f"{name} (overlay)" for name in end.overlay_schedds)
    _facts(
        screen,
        ("Cause", end.text),
        ("Ended by", end.by),
        ("Collectors asked", ", ".join(end.collectors) or "none had its ad"),
        ("Schedds asked", ", ".join(schedds) or "none"),
        ("Last payloads", "we saw no ad" if payloads is None else str(payloads)),
    )


def _facts(screen: Screen, *facts: tuple[str, str | None]) -> None:
    for name, value in facts:
        if value:
            screen.line(f"  {name + ':':18}{value}")


def report(screen: Screen, report: PeriodReport) -> None:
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
        _timeline(screen, site, report)
        _counts(screen, site)
    screen.line()
    step = format_duration(seconds / PARTS)
    screen.line(f"A column is {step}. Ended: drones, + for more than 9.", "dim")
    marks = (f"{mark.strip() or 'blank'} {meaning}" for mark, meaning in MARKS.items())
    screen.line(f"Events: {', '.join(marks)}", "dim")


def _timeline(screen: Screen, site: SiteReport, report: PeriodReport) -> None:
    ended = ("+" if n > 9 else str(n or " ") for n in site.ended_in_parts)
    screen.line(f"  Events |{site.timeline}|")
    screen.line(f"  Ended  |{''.join(ended)}|")
    since, until = epoch(report.since), epoch(report.until)
    first, middle, last = (
        f"{datetime.fromtimestamp(moment):%m-%d %H:%M}"
        for moment in (since, (since + until) / 2, until)
    )
    screen.line(f"{'':9}{first}{middle:^{PARTS + 2 - len(first + last)}}{last}", "dim")


def _counts(screen: Screen, site: SiteReport) -> None:
    screen.line(
        f"  Outages: {site.outages}. Collector restarts: {site.collector_restarts}."
        f" Kept through them: {_kept(site)}."
    )
    if earlier := len(site.incidents[:-_INCIDENTS]):
        screen.line(f"    {earlier} earlier ones are in the output of --json.")
    for incident in site.incidents[-_INCIDENTS:]:
        screen.line(f"    {local(incident.began)}  {_incident(incident)}")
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


def _incident(incident: Incident) -> str:
    what = ["restarted"] if incident.restart else []
    if incident.outage and incident.ended:
        lasted = format_duration(epoch(incident.ended) - epoch(incident.began))
        what.insert(0, f"no answer for {lasted}")
    elif incident.outage:
        what.insert(0, "no answer, with no end on record")
    name = excerpt(incident.name, 60)
    return f"{incident.daemon} {name}: {', '.join(what)}; kept {_kept(incident)}"


def pauses(screen: Screen, report: PauseReport) -> None:
    for pause in report.lifted:
        screen.line(str(pause), "green", lead="Lifted: ")
    for pause in report.pauses:
        screen.line(str(pause), "yellow", lead="Pause: ")
    screen.findings(report.findings)
    if not report.pauses:
        screen.line("There is no pause now.")
    if report.pauses or report.lifted:
        screen.line("A running daemon follows within 15 seconds.")

"""``check``, ``status``, ``logs`` and ``drain`` for a person"""

from collections import Counter
from dataclasses import asdict
from datetime import datetime, timedelta

from ..wording import escape_control, format_duration
from . import times
from .commands.check import CheckReport
from .commands.drain import DrainReport, Step
from .commands.logs import LogsReport
from .commands.status import ROWS, StatusReport
from .screen import Screen


def _daemons(screen: Screen, report: CheckReport | StatusReport) -> None:
    for collector in report.collectors:
        if collector.error:
            told = f"no answer: {collector.error}"
        elif collector.age_seconds is None:
            told = "age unknown; trusted after a warm-up of unbroken answers"
        else:
            left = collector.trusted_in_seconds or 0
            until = f"{datetime.now() + timedelta(seconds=left):%H:%M:%S}"
            told = (
                f"at least {format_duration(collector.age_seconds)} old,"
                f" by {collector.signal}; "
                + ("trusted" if collector.trusted else f"not trusted until {until}")
                + f"; slots: {collector.slots}"
            )
        screen.line(
            told, "bold", lead=f"Collector {escape_control(collector.address)}: "
        )
    for schedd in report.schedds:
        told = f"jobs of {', '.join(schedd.sites)}: {schedd.jobs}"
        if schedd.error:
            told = f"no answer: {schedd.error}"
        screen.line(told, "bold", lead=f"Schedd {escape_control(schedd.name)}: ")


def check(screen: Screen, report: CheckReport) -> None:
    for section, windows in report.windows.items():
        told = (
            f"{k} {'off' if v is None else format_duration(v)}"
            for k, v in windows.items()
        )
        screen.line(", ".join(told), "bold", lead=f"{escape_control(section)}: ")
    _daemons(screen, report)
    screen.findings(report.findings)
    levels = [finding.level for finding in report.findings]
    screen.line(
        f"Errors: {levels.count('error')}. Warnings: {levels.count('warning')}.",
        "green" if report.ok else "red",
    )


def status(screen: Screen, report: StatusReport) -> None:
    _daemons(screen, report)
    if report.registry_error:
        screen.line(report.registry_error, "red", lead="Registry: ")
    if report.journal_error:
        screen.line(report.journal_error, "yellow", lead="Journal: ")
    for pause in report.pauses:
        screen.line(str(pause), "yellow", lead="Pause: ")
    if report.drones:
        screen.line()
        screen.table(
            (
                "Drone",
                "Registry",
                "Job",
                "Queue",
                "Overlay",
                "Host",
                "Payloads",
                "Problem",
            ),
            (
                (
                    *(row.uuid, row.registry, " ".join(row.job_ids)),
                    *(row.queue, row.overlay, row.host, row.payloads, row.problem),
                )
                for row in report.drones
            ),
        )
    if waiting := [(row.uuid, row.waits_for) for row in report.drones if row.waits_for]:
        screen.line()
        for uuid, wait in waiting:
            until = f", until {times.local(wait.until)}" if wait.until else ""
            screen.line(f"{uuid} waits for {wait.what}{until}.")
    screen.line()
    summary = asdict(report.summary)
    more = f" ({report.omitted} not shown; --all lists them)"
    screen.line(
        f"Drones: {summary.pop('drones')}{more if report.omitted else ''}", "bold"
    )
    for column, counts in summary.items():
        if counts:
            told = ", ".join(f"{n} {value}" for value, n in sorted(counts.items()))
            screen.line(f"  {column}: {told}")


def logs(screen: Screen, report: LogsReport) -> None:
    screen.line(
        f"Drone {report.drone or '(not named by its job)'}, job {report.job_id},"
        f" from the {report.source} of the schedd {report.schedd}",
        "bold",
    )
    for key in (
        "status",
        "exit_code",
        "signal",
        "reason",
        "submitted",
        "started",
        "ended",
    ):
        if (value := getattr(report, key)) is not None:
            screen.line(f"  {key.replace('_', ' ')}: {value}")
    for stream, output in (("stdout", report.stdout), ("stderr", report.stderr)):
        cut = ", cut to its end" if output.cut else ""
        screen.line()
        screen.line(f"{stream} ({output.path or 'none'}{cut})", "bold")
        if output.note:
            screen.line(f"  {output.note}", "yellow")
        for line in output.lines:
            screen.line(f"  | {line}")


_STEPS = {
    Step.DRAIN: "drain now; each ends when its payloads have",
    Step.DRAINING: "draining already",
    Step.REMOVE: "not running; the daemon removes their jobs",
    Step.LATER: "no ad; the daemon drains each when its ad shows",
    Step.NOTHING: "no ad, and not managed by our adapters; nothing can be done",
}


def drain_plan(screen: Screen, report: DrainReport) -> None:
    if rows := report.drones[:ROWS]:
        screen.table(
            ("Drone", "Site", "Host", "Payloads", "Action"),
            ((r.uuid, r.site, r.host, r.payloads, r.action.value) for r in rows),
        )
    if more := len(report.drones) - len(rows):
        screen.line(f"and {more} more")
    screen.line()
    payloads = sum(row.payloads or 0 for row in report.drones)
    screen.line(f"Drones: {len(report.drones)}. Payloads: {payloads}.", "bold")
    for step, count in Counter(row.action for row in report.drones).items():
        screen.line(f"  {count} {_STEPS[step]}")
    screen.findings(report.findings)


def drain(screen: Screen, report: DrainReport) -> None:
    screen.findings(report.findings)
    if not report.done:
        screen.line("Nothing was drained.")
        return
    sent = sum(row.action is Step.DRAIN and not row.error for row in report.drones)
    screen.line(
        f"Startds that took the drain: {sent}. 'tardis-resilient status' shows how the"
        " drones end.",
        "green" if report.ok else "red",
    )

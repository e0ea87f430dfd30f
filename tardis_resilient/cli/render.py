"""The reports of the subcommands, for a person. The JSON has the same content."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..wording import escape_control, format_duration
from .check import CheckReport
from .findings import Finding
from .logs import LogsReport
from .status import StatusReport


class Screen:
    """Prints foreign text as text: no markup, no control characters"""

    def __init__(self, *, errors: bool = False):
        stream = sys.stderr if errors else sys.stdout
        terminal = stream.isatty()
        self._console = Console(
            file=stream, force_terminal=terminal, width=None if terminal else 1000
        )

    def line(self, text: str = "", style: str = "", lead: str = "") -> None:
        """``style`` is for ``lead`` if there is one, else for ``text``"""
        parts = [(lead, style), (escape_control(text), "" if lead else style)]
        self._console.print(Text.assemble(*parts), soft_wrap=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        table = Table(box=None, pad_edge=False)
        for name in header:
            table.add_column(name, overflow="fold")
        for row in rows:
            table.add_row(*(Text(escape_control(str(cell or "-"))) for cell in row))
        self._console.print(table)

    def findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            colour = "red" if finding.level == "error" else "yellow"
            self.line(finding.message, colour, lead=f"{finding.level}: ")
            if finding.remedy:
                self.line(f"    {finding.remedy}")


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
    if report.drones:
        screen.line()
        screen.table(
            ("Drone", "Registry", "Job", "Queue", "Overlay", "Problem"),
            (
                (
                    *(row.uuid, row.registry, " ".join(row.job_ids)),
                    *(row.queue, row.overlay, row.problem),
                )
                for row in report.drones
            ),
        )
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

"""What all commands do: read the configuration, print a report, set the exit code."""

import json
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import typer

from ..failures import Failure
from . import progress
from .config.setup import Purpose, Setup, load
from .findings import Finding
from .screen import Screen

Report = TypeVar("Report")


@dataclass
class _ErrorReport:
    """The report of any command that could not do its work."""

    ok: bool
    findings: list[Finding]


@contextmanager
def using_pools(config: Path, directory: Path | None, as_json: bool) -> Iterator[Setup]:
    """Provide the setup for a command that queries schedds and collectors."""
    with _working_with(load(config, directory, Purpose.POOLS), as_json) as setup:
        yield setup


@contextmanager
def using_journal(
    config: Path, directory: Path | None, as_json: bool
) -> Iterator[Setup]:
    """Provide the setup for a command that needs only the journal and the registry."""
    with (
        _working_with(load(config, directory, Purpose.JOURNAL), as_json) as setup,
        progress.waiting_for("the journal"),
    ):
        yield setup


@contextmanager
def _working_with(setup: Setup, as_json: bool) -> Iterator[Setup]:
    """Show progress. Exit with 1 if the setup has errors or the block fails."""
    if setup.findings.errors:
        _fail(setup.findings.errors, as_json)
    try:
        with progress.shown(as_json=as_json):
            yield setup
    except Failure as failure:
        _fail([Finding("error", str(failure), failure.remedy)], as_json)


def confirmed(done: str) -> bool:
    """Ask whether to carry out a plan. ``done`` completes "nothing was ..."."""
    # An event loop's own handler of Ctrl-C would not end the question.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(typer.Abort):
        return typer.confirm("Go ahead?", err=True)
    raise Failure(f"Got no answer, so nothing was {done}", "--yes does not ask.")


def _fail(errors: list[Finding], as_json: bool) -> NoReturn:
    """Print the errors, and exit with 1. Only JSON goes to standard output."""
    finish(
        _ErrorReport(ok=False, findings=errors),
        as_json,
        show=lambda _, report: Screen(stderr=True).findings(report.findings),
    )


def finish(
    report: Report, as_json: bool, show: Callable[[Screen, Report], None]
) -> NoReturn:
    """Print the report, and exit with 0 if its field ``ok`` is true, else with 1."""
    fields: Any = report
    if as_json:
        print(json.dumps(asdict(fields), indent=2))
    else:
        show(Screen(), report)
    raise typer.Exit(0 if fields.ok else 1)

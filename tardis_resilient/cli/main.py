"""The command line"""

import asyncio
import io
import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, NoReturn, TypeVar

import typer

from .. import __version__
from . import check, logs, render, setup, status
from .find_job import NotFound
from .findings import Finding
from .render import Screen

app = typer.Typer(
    help="See what the ResilientHTCondor adapters see. Safe beside a running daemon:"
    " nothing is started or changed. Run it in the daemon's working directory.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tardis-resilient {__version__}")
        raise typer.Exit


Config = Annotated[Path, typer.Argument(help="The daemon's YAML file.", readable=False)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Version = Annotated[
    bool,
    typer.Option(
        "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
]


@dataclass
class _Refusal:
    """In place of any report"""

    ok: bool
    findings: list[Finding]


Report = TypeVar(
    "Report", check.CheckReport, status.StatusReport, logs.LogsReport, _Refusal
)


def _finish(
    report: Report, as_json: bool, show: Callable[[Screen, Report], None]
) -> NoReturn:
    if as_json:
        print(json.dumps(asdict(report), indent=2))
    else:
        show(Screen(), report)
    raise typer.Exit(0 if report.ok else 1)


def _fail(errors: list[Finding], as_json: bool) -> NoReturn:
    _finish(
        _Refusal(False, errors),
        as_json,
        lambda _, refusal: Screen(errors=True).findings(refusal.findings),
    )


def _usable(config: Path, as_json: bool) -> setup.Setup:
    """A broken JDL is no reason not to look at the drones"""
    loaded = setup.load(config, with_jdls=False)
    if loaded.findings.errors:
        _fail(loaded.findings.errors, as_json)
    return loaded


@app.callback()
def _main(version: Version = False) -> None:
    pass


@app.command("check")
def _check(
    config: Config,
    offline: Annotated[
        bool, typer.Option("--offline", help="Ask no schedd and no collector.")
    ] = False,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Validate the configuration, and reach each schedd and collector.

    Exits with 1 for errors, and with 0 for warnings.
    """
    report = asyncio.run(check.check(setup.load(config), offline=offline))
    _finish(report, as_json, render.check)


@app.command("status")
def _status(
    config: Config,
    everything: Annotated[
        bool, typer.Option("--all", help="List every drone, however many.")
    ] = False,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Show the drones in registry, queue and overlay, mismatches first.

    Exits with 1 if one of these gave no answer.
    """
    report = asyncio.run(status.status(_usable(config, as_json), everything=everything))
    _finish(report, as_json, render.status)


@app.command("logs")
def _logs(
    config: Config,
    drone: Annotated[str, typer.Argument(help="A drone uuid or a job id.")],
    lines: Annotated[
        int, typer.Option(min=1, help="Lines from the end of each output.")
    ] = 20,
    scan: Annotated[
        int, typer.Option(min=1, max=10**9, help="Records of the history to read.")
    ] = 100_000,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Show how a drone's job ended, and the end of its stdout and stderr."""
    loaded = _usable(config, as_json)
    try:
        report = asyncio.run(logs.logs(loaded, drone, lines=lines, scan=scan))
    except NotFound as error:
        _fail([Finding("error", str(error), "")], as_json)
    _finish(report, as_json, render.logs)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="tardis-resilient")

"""The command line"""

import asyncio
import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

import typer

from .. import __version__
from ..core.orders import OrderKind
from ..failures import Failure
from . import progress
from .commands import check, drain, logs, pause, report, status, why
from .config import setup
from .findings import Finding
from .screen import Screen

app = typer.Typer(
    help="See what the ResilientHTCondor adapters see, and why they did what they did."
    " Only pause, resume and drain change anything. Run it in the daemon's working"
    " directory.",
    epilog="Example: tardis-resilient status cobald.yaml",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tardis-resilient {__version__}")
        raise typer.Exit


class What(str, Enum):
    SUBMITS = OrderKind.SUBMITS.value
    SHUTDOWNS = OrderKind.SHUTDOWNS.value


Config = Annotated[Path, typer.Argument(help="The daemon's YAML file.", readable=False)]
Drone = Annotated[str, typer.Argument(help="A drone uuid or a job id.")]
Site = Annotated[str | None, typer.Option(help="Only this site.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Version = Annotated[
    bool,
    typer.Option(
        "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
]
Report = TypeVar("Report")


@dataclass
class _Refusal:
    """In place of any report"""

    ok: bool
    findings: list[Finding]


def _finish(
    result: Report, as_json: bool, show: Callable[[Screen, Report], None]
) -> NoReturn:
    """:param result: a dataclass with the field ``ok``"""
    fields: Any = result
    if as_json:
        print(json.dumps(asdict(fields), indent=2))
    else:
        show(Screen(), result)
    raise typer.Exit(0 if fields.ok else 1)


def _fail(errors: list[Finding], as_json: bool) -> NoReturn:
    _finish(
        _Refusal(False, errors),
        as_json,
        lambda _, refusal: Screen(errors=True).findings(refusal.findings),
    )


@contextmanager
def _working_on(config: Path, as_json: bool) -> Iterator[setup.Setup]:
    """Shows progress and failures. A broken JDL is no reason not to look at drones."""
    loaded = setup.load(config, with_jdls=False)
    if loaded.findings.errors:
        _fail(loaded.findings.errors, as_json)
    try:
        with progress.shown(for_a_program=as_json):
            yield loaded
    except Failure as failure:
        _fail([Finding("error", str(failure), failure.remedy)], as_json)


def _command(name: str, example: str) -> Callable[[Callable[..., None]], object]:
    # A line with only a backspace keeps the next paragraph from being wrapped.
    epilog = f"\b\nExample:\n  tardis-resilient {name} cobald.yaml {example}"
    return app.command(name, epilog=epilog)


@app.callback()
def _main(version: Version = False) -> None:
    pass


@_command("check", "")
def _check(
    config: Config,
    offline: Annotated[
        bool, typer.Option("--offline", help="Ask no schedd and no collector.")
    ] = False,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Prove that drones can be submitted, seen and removed.

    It changes nothing. Exits with 1 for errors, and with 0 for warnings.
    """
    with progress.shown(for_a_program=as_json):
        result = asyncio.run(check.check(setup.load(config), offline=offline))
    _finish(result, as_json, check.show)


@_command("status", "--all")
def _status(
    config: Config,
    everything: Annotated[
        bool, typer.Option("--all", help="List every drone, however many.")
    ] = False,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Show the drones in registry, queue and overlay.

    Mismatches come first. Exits with 1 if one of the three gave no answer.
    """
    with _working_on(config, as_json) as loaded:
        result = asyncio.run(status.status(loaded, everything=everything))
    _finish(result, as_json, status.show)


@_command("why", "topas-1a2b3c4d5e")
def _why(
    config: Config, drone: Drone, as_json: Json = False, version: Version = False
) -> None:
    """Tell what a drone waits for, or why it has ended.

    It reads the journal, so the daemon and the pools can be down.
    """
    with _working_on(config, as_json) as loaded, progress.waiting_for("the journal"):
        result = why.why(loaded, drone)
    _finish(result, as_json, why.show)


@_command("logs", "4711.0 --lines 50")
def _logs(
    config: Config,
    drone: Drone,
    lines: Annotated[
        int, typer.Option(min=1, help="Lines from the end of each output.")
    ] = 20,
    scan: Annotated[
        int, typer.Option(min=1, max=10**9, help="Records of the history to read.")
    ] = 100_000,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Show how a drone's job ended, and the end of its output."""
    with _working_on(config, as_json) as loaded:
        result = asyncio.run(logs.logs(loaded, drone, lines=lines, scan=scan))
    _finish(result, as_json, logs.show)


@_command("report", "--since 24h --site Topas")
def _report(
    config: Config,
    since: Annotated[str, typer.Option(help="A duration, or a local time.")] = "7d",
    site: Site = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Sum up outages, the drones kept, and the drones ended.

    It counts only what the journal shows.
    """
    with _working_on(config, as_json) as loaded, progress.waiting_for("the journal"):
        result = report.report(loaded, since, site)
    _finish(result, as_json, report.show)


@_command("pause", "shutdowns --for 4h --from 06:00 --note upgrade")
def _pause(
    config: Config,
    what: Annotated[What, typer.Argument(help="What to pause.")],
    length: Annotated[str, typer.Option("--for", help="A duration, such as 4h.")],
    start: Annotated[
        str, typer.Option("--from", help="A local time: 06:00, '2027-01-05 06:00'.")
    ] = "now",
    site: Site = None,
    note: Annotated[str, typer.Option(help="Why, for those who see the pause.")] = "",
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Pause submits, or shutdowns of missing drones.

    A pause outlasts restarts of the daemon, and ends by itself.
    """
    with _working_on(config, as_json) as loaded, progress.waiting_for("the journal"):
        result = pause.pause(loaded, OrderKind(what.value), length, start, site, note)
    _finish(result, as_json, pause.show)


@_command("resume", "submits --site Topas")
def _resume(
    config: Config,
    what: Annotated[What | None, typer.Argument(help="Both, if left out.")] = None,
    site: Site = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Lift pauses, also those that have not begun."""
    with _working_on(config, as_json) as loaded, progress.waiting_for("the journal"):
        result = pause.resume(loaded, OrderKind(what.value) if what else None, site)
    _finish(result, as_json, pause.show)


@_command("drain", "--site Topas")
def _drain(
    config: Config,
    drones: Annotated[
        list[str] | None, typer.Argument(help="Drone uuids or job ids.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="All drones of this site.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """End drones once their payloads have finished.

    It says what it will do, and asks. It does not wait for the drones to end.
    """
    with _working_on(config, as_json) as loaded:
        work = drain.Drain(loaded, drones or (), site)
        asyncio.run(work.plan())
        result = work.report
        if not (as_json and yes):
            drain.show_plan(Screen(errors=as_json), result)
        if not as_json:
            result.findings.clear()  # the plan has shown them
        if yes or _confirmed():
            asyncio.run(work.carry_out())
    _finish(result, as_json, drain.show)


def _confirmed() -> bool:
    with suppress(typer.Abort):
        return typer.confirm("Go ahead?", err=True)
    raise Failure("Got no answer, so nothing was drained", "--yes does not ask.")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="tardis-resilient")

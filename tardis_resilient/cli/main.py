"""The commands of ``tardis-resilient``, with their arguments and help texts.

Each command imports its code when it runs. TARDIS and the transports take about a
second to load, and neither ``--help`` nor the commands that read only the journal need
them. ``tests/quick/test_start.py`` checks what is loaded.
"""

import gc
import io
import sys
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from .. import __version__

app = typer.Typer(
    help="See what the ResilientHTCondor adapters see, and why they did what they did."
    " Only pause, resume, drain and adopt change anything.",
    epilog="Example: tardis-resilient status cobald.yaml",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    """Print the version and exit, if ``--version`` is given."""
    if asked:
        print(f"tardis-resilient {__version__}")
        raise typer.Exit


class What(str, Enum):
    """What an operator can pause. Each value is also a value of ``OrderKind``."""

    SUBMITS = "submits"
    SHUTDOWNS = "shutdowns"


Config = Annotated[Path, typer.Argument(help="The daemon's YAML file.", readable=False)]
Drone = Annotated[str, typer.Argument(help="A uuid or part of it, a job id or a slot.")]
Directory = Annotated[
    Path | None,
    typer.Option(
        "-C", metavar="DIR", help="The daemon's working directory.", readable=False
    ),
]
Site = Annotated[str | None, typer.Option(help="Only this site.")]
Host = Annotated[
    str | None, typer.Option(help="Only this worker node, by its short or full name.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Version = Annotated[
    bool,
    typer.Option(
        "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
]


def _command(name: str, *examples: str) -> Callable[[Callable[..., None]], object]:
    """Return a decorator that adds a command, with examples below its help."""
    # A line with only a backspace keeps the next paragraph from being wrapped.
    lines = (f"\n  tardis-resilient {name} cobald.yaml {each}" for each in examples)
    return app.command(name, epilog="\b\nExample:" + "".join(lines))


@app.callback()
def _main(version: Version = False) -> None:
    """Accept ``--version`` without a command."""


@_command("check", "")
def _check(
    config: Config,
    offline: Annotated[
        bool, typer.Option("--offline", help="Ask no schedd and no collector.")
    ] = False,
    directory: Directory = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Check that drones can be submitted, seen and removed.

    It changes nothing. It exits with 1 for errors, and with 0 for warnings.
    """
    from . import runner
    from .commands import check

    result = check.check(config, directory, offline=offline, as_json=as_json)
    runner.finish(result, as_json, check.show)


@_command("status", "--site Topas --all", "--host wn17")
def _status(
    config: Config,
    everything: Annotated[
        bool, typer.Option("--all", help="List every drone, however many.")
    ] = False,
    site: Site = None,
    host: Host = None,
    directory: Directory = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Show the daemon, each site, and the drones in registry, queue and overlay.

    Demand, supply and quota are in cores. Drones with a problem come first. It exits
    with 1 if the registry, a schedd or a collector gave no answer.
    """
    from . import runner
    from .commands import status

    with runner.using_pools(config, directory, as_json) as setup:
        result = status.status(setup, site, host, everything=everything)
    runner.finish(result, as_json, status.show)


@_command("why", "topas-1a2b3c4d5e", "Topas", "wn17")
def _why(
    config: Config,
    name: Annotated[
        str,
        typer.Argument(
            metavar="DRONE|SITE|HOST",
            help="A uuid or part of it, a job id, a slot, a site or a host.",
        ),
    ],
    directory: Directory = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Explain a drone, a site or a worker node.

    It tells what a drone waits for or why it has ended, what limits a site, or what
    became of the drones on a host. It reads the journal, so the daemon and the pools
    can be down. For an idle job, it asks the schedd why the job does not start.
    """
    from . import runner
    from .commands import why

    with runner.using_journal(config, directory, as_json) as setup:
        result = why.answer(setup, name)
    runner.finish(result, as_json, why.show)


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
    directory: Directory = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Show how a drone's job ended, and the end of its output."""
    from . import runner
    from .commands import logs

    with runner.using_pools(config, directory, as_json) as setup:
        result = logs.logs(setup, drone, lines=lines, scan=scan)
    runner.finish(result, as_json, logs.show)


@_command("report", "--since 24h --site Topas")
def _report(
    config: Config,
    since: Annotated[str, typer.Option(help="Such as 12h, 1w or yesterday.")] = "7d",
    site: Site = None,
    directory: Directory = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Sum up core-hours, outages, ended drones and bad hosts.

    It counts only what the journal shows.
    """
    from . import runner
    from .commands import report, report_text

    with runner.using_journal(config, directory, as_json) as setup:
        result = report.report(setup, since, site)
    runner.finish(result, as_json, report_text.show)


@_command("pause", "shutdowns --for 4h --from 06:00 --note upgrade")
def _pause(
    config: Config,
    what: Annotated[What, typer.Argument(help="What to pause.")],
    length: Annotated[str, typer.Option("--for", help="A duration, such as 4h.")],
    start: Annotated[
        str, typer.Option("--from", help="Such as 06:00 or 'tomorrow 6:00 UTC'.")
    ] = "now",
    site: Site = None,
    note: Annotated[str, typer.Option(help="The reason for the pause.")] = "",
    directory: Directory = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Pause submits, or shutdowns of missing drones.

    A pause outlasts restarts of the daemon, and ends by itself.
    """
    from ..core.orders import OrderKind
    from . import runner
    from .commands import pause

    with runner.using_journal(config, directory, as_json) as setup:
        result = pause.pause(setup, OrderKind(what.value), length, start, site, note)
    runner.finish(result, as_json, pause.show)


@_command("resume", "submits --site Topas")
def _resume(
    config: Config,
    what: Annotated[What | None, typer.Argument(help="Both, if left out.")] = None,
    site: Site = None,
    number: Annotated[int | None, typer.Option("--id", help="Only this pause.")] = None,
    directory: Directory = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Lift all pauses that fit, including planned ones."""
    from ..core.orders import OrderKind
    from . import runner
    from .commands import pause

    with runner.using_journal(config, directory, as_json) as setup:
        result = pause.resume(
            setup, OrderKind(what.value) if what else None, site, number
        )
    runner.finish(result, as_json, pause.show)


@_command("drain", "--site Topas", "--host wn17")
def _drain(
    config: Config,
    drones: Annotated[
        list[str] | None, typer.Argument(help="Uuids, job ids or slot names.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="All drones of this site.")] = None,
    host: Annotated[
        str | None, typer.Option(help="All drones on this worker node.")
    ] = None,
    yes: Yes = False,
    directory: Directory = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Drain drones, so that they take no new payloads and then end.

    It shows its plan with the payloads that would be evicted, and asks before it acts.
    It does not wait for the drones to end.
    """
    from . import runner
    from .commands import drain

    with runner.using_pools(config, directory, as_json) as setup:
        result = drain.drain(setup, drones or (), site, host, yes=yes, as_json=as_json)
    runner.finish(result, as_json, drain.show)


@_command("adopt", "")
def _adopt(
    config: Config,
    yes: Yes = False,
    directory: Directory = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Put the drones of a lost registry back into it.

    It finds them by the tags of their jobs, shows its plan, and asks before it writes.
    The daemon has to be stopped. No job is changed.
    """
    from . import runner
    from .commands import adopt

    with runner.using_pools(config, directory, as_json) as setup:
        result = adopt.adopt(setup, yes=yes, as_json=as_json)
    runner.finish(result, as_json, adopt.show)


def main() -> None:
    """Run the command line. This is the entry point of the installed program."""
    # Names and job output can have characters that the terminal's encoding lacks.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A command is over soon. On a large journal, collecting would add half its time.
    gc.disable()
    app(prog_name="tardis-resilient")

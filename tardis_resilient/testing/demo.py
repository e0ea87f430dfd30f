"""The demo: run COBalD with real drones, cause faults, and count what is lost.

The faults are a restart of the collector, a drone that is cut off from the collector,
an outage of a second site, a restart of TARDIS, a job that is removed by hand, and a
restart of the first site's schedd. The exit code is 1 if our daemon crashed, or lost a
drone or a payload.
"""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import typer
from rich.markup import escape
from rich.table import Table

from ..host.states import short_name
from . import processes
from .daemon import OURS, SITE, STOCK
from .demo_stage import (
    ABSENCE,
    FAR,
    LIMIT,
    UPDATES,
    WARMUP,
    Stage,
    console,
    elapsed,
    say,
)
from .demo_stage import DRONES as DRONES  # Users may import it from here.
from .installation import NoHTCondor
from .pool import Pool

#: The seconds between the steps in which COBalD requests and cancels drones.
_COBALD_INTERVAL = 30
#: Our daemon's log line about the drone that is cut off.
_CUT_OFF_LINE = re.compile("(?:Kept by a payload|Missing from a trusted collector).*")
#: Our daemon's log line about the outage of the second site.
_CLOSED_LINE = re.compile(f"The pool .* at {FAR} is closed.*")


class Play:
    """The course of the demo. It causes each fault on all stages at the same time.

    :param stages: the stage with our adapters, and optionally the stage with stock
    """

    def __init__(self, stages: list[Stage]):
        self.stages = stages
        #: The summary of drone states that was printed last, by adapter.
        self._shown: dict[str, str] = {}

    def until(self, what: str, done: Callable[[Stage], object]) -> None:
        """Wait until ``done`` is true for every stage.

        Meanwhile, restart daemons that crash, and print each change of drone states.
        """

        def step() -> bool:
            for stage in self.stages:
                stage.supervise()
                states = [short_name(s) for s in stage.daemon.states().values()]
                shown = ", ".join(f"{states.count(s)} {s}" for s in sorted(set(states)))
                if shown != self._shown.get(stage.adapter, ""):
                    self._shown[stage.adapter] = shown
                    say(f"  {stage.adapter}: {shown or 'no drones'}")
            # A list calls ``done`` for every stage. It may have to record data.
            return all([done(stage) for stage in self.stages])  # noqa: C419

        processes.wait_until(step, what, limit=240)

    def watch(self, seconds: float) -> None:
        """Let the daemons run for a while, so that they can react to a fault."""
        end = time.monotonic() + seconds
        self.until("time to pass", lambda _: time.monotonic() > end)

    @contextmanager
    def down(self, pool: Callable[[Stage], Pool], daemon: str) -> Iterator[None]:
        """Keep a daemon down during the block, in one ``pool`` of each stage."""
        with ExitStack() as stack:
            for stage in self.stages:
                stack.enter_context(pool(stage).down(daemon))
            yield

    def _show_log_line(self, pattern: re.Pattern[str]) -> None:
        """Wait until our daemon logs a line that matches, and print the match."""
        ours = self.stages[0].daemon
        self.until(
            f"the log line {pattern.pattern}", lambda _: pattern.search(ours.log)
        )
        say(f"  {OURS} logs: {escape(pattern.findall(ours.log)[0])}")

    def _cut_one_off(self) -> None:
        say(
            "[bold]Cutting a working drone off from the collector[/bold] for"
            f" {LIMIT + 10} s, which is longer than all windows."
        )
        with ExitStack() as stack:
            for stage in self.stages:
                stack.enter_context(stage.one_cut_off())
            end = time.monotonic() + LIMIT + 10
            self._show_log_line(_CUT_OFF_LINE)
            self.watch(end - time.monotonic())
            self._run_command("why", max(self.stages[0].payloads))
        self.until("the drone to advertise again", Stage.advertised)

    def _run_command(self, command: str, *arguments: str, code: int = 0) -> None:
        """Run a command of ``tardis-resilient`` on our daemon, and show its output."""
        daemon, site = self.stages[0].daemon, self.stages[0].site
        argv = [command, daemon.file.name, *arguments]
        say(f"[bold]$ tardis-resilient {' '.join(argv)}[/bold]")
        program = "from tardis_resilient.cli.main import main; main()"
        ended = subprocess.call(
            [sys.executable, "-c", program, *argv],
            cwd=daemon.folder,
            env={**os.environ, **site.environment},
        )
        if ended != code:
            raise subprocess.CalledProcessError(ended, argv)

    def _restart_tardis(self) -> None:
        say(
            "[bold]Killing TARDIS[/bold], and starting it again with the same registry."
        )
        for stage in self.stages:
            stage.restart_daemon()
        say(f"Waiting for COBalD's first step, {_COBALD_INTERVAL} s after its start.")
        self.watch(_COBALD_INTERVAL + 10)

    @contextmanager
    def _far_site_down(self) -> Iterator[None]:
        """End the second site's drone, and keep its schedd down during the block."""
        ours = self.stages[0]
        assert ours.far is not None
        say(f"[bold]The site {FAR} fails:[/bold] it loses its schedd and its drone.")
        with ours.far.down("schedd"):
            for starter in processes.children(ours.far.pid("startd"), "condor_starter"):
                processes.send(set(processes.children(starter)), signal.SIGTERM)
            self._show_log_line(_CLOSED_LINE)
            yield
            say(f"[bold]{SITE} has taken over,[/bold] with all {ours.demand} drones.")
            self.watch(10)  # The new drones count as supply a little later.
            # The exit code is 1, because a schedd gives no answer.
            self._run_command("status", code=1)

    def perform(self) -> None:
        """Wait for the payloads to run, and then cause one fault after the other."""
        say(
            f"COBalD runs, and requests drones within {_COBALD_INTERVAL} s."
            " Payloads wait."
        )
        self.until("the payloads to run", Stage.at_work)
        # Let the collector become trusted before it is restarted.
        self.watch(max(WARMUP + 10 - elapsed(), 0))
        say("[bold]Restarting the overlay's collector.[/bold] It comes back empty.")
        with self.down(lambda stage: stage.overlay, "collector"):
            pass
        self.until("the drones to advertise again", Stage.advertised)
        say("Every drone that still runs is back in the collector.")
        self._cut_one_off()
        with self._far_site_down():
            self._restart_tardis()
            self._break_the_first_site()
        self._run_command("report", "--since", f"{elapsed():.0f}s")

    def _break_the_first_site(self) -> None:
        say("[bold]Removing one drone's job by hand.[/bold]")
        removed = {stage.adapter: stage.remove_one() for stage in self.stages}
        self.until(
            "TARDIS to give up that drone",
            lambda stage: removed[stage.adapter] not in stage.daemon.states(),
        )
        say(f"[bold]Killing the schedd of {SITE}[/bold], to start it again after 8 s.")
        with self.down(lambda stage: stage.site, "schedd"):
            self.watch(8)
        say("The schedd is back. Waiting for TARDIS to replace what is missing.")
        self.watch(10)
        self.until("all drones", lambda stage: stage.available_nearby() >= stage.demand)


def main(
    compare: Annotated[
        bool, typer.Option("--compare", help="Run stock TARDIS beside ours.")
    ] = False,
) -> None:
    """Run COBalD with real drones on throw-away pools, and break things under it."""
    # Treat these signals like Ctrl-C, so that the pools are cleaned up.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        say(f"Starting the sites {SITE} and {FAR}, and an overlay pool, on loopback.")
        adapters = [OURS, STOCK] if compare else [OURS]
        stages = [Stage(adapter, stack) for adapter in adapters]
        say(
            f"HTCondor {stages[0].site.htcondor.version}. Time is scaled down: startds"
            f" update every {UPDATES} s (usually 5m), grace.collector_warmup is"
            f" {WARMUP} s (1h), grace.absence {ABSENCE} s (15m), and grace.limit"
            f" {LIMIT} s (5h)."
        )
        if compare:
            say(
                f"Stock's fixed one-hour warm-up is scaled to {WARMUP} s too. It gets"
                " bulk_size: 1, because it cannot submit more on HTCondor 25.14, and a"
                " master ad before it starts, because it crashes without one. It has no"
                f" site {FAR}, because it cannot run while a schedd is down."
            )
        Play(stages).perform()
        results = [stage.losses() for stage in stages]
    table = Table("Adapters", "Drones lost", "Payloads interrupted", "Daemon crashes")
    for stage, losses in zip(stages, results, strict=True):
        table.add_row(stage.adapter, *map(str, losses))
    console.print(
        f"Counted from the pools, without {FAR} and the drone removed by hand:"
    )
    console.print(table)
    raise typer.Exit(any(results[0]))


if __name__ == "__main__":
    try:
        typer.run(main)
    except (NoHTCondor, TimeoutError) as error:
        sys.exit(str(error))

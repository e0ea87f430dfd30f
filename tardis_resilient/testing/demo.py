"""Real drones live through restarts and being cut off. When a second site goes dark,
the first site replaces its drones."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from ..core.model.ads import JobStatus
from ..host.states import AVAILABLE, short_name
from . import processes
from .daemon import OUR_FACTORY, OURS, SITE, STOCK, STOCK_FACTORY, Daemon, tardis_config
from .drones import PAYLOAD, write_drone
from .installation import NoHTCondor
from .pool import Pool

DRONES = 3
#: the second site, which has one more drone until it goes dark
FAR = "Far"
#: seconds: a startd's updates, the collector's warm-up, and a drone's grace
UPDATES, WARMUP, ABSENCE = 15, 35, 35
#: ``grace.limit``, which no other window outlasts
_LIMIT = WARMUP + ABSENCE
#: the second site's own ``grace.absence``
_SILENCE = 5
_RESTART_AFTER = 10
#: seconds between COBalD's orders and cancellations of drones
_STEP = 30
_VERDICT = re.compile("(?:Kept by a payload|Missing from a trusted collector).*")
_CLOSURE = re.compile(f"The pool .* at {FAR} is closed.*")
_SCALE_STOCK = f"""
import datetime, tardis.adapters.batchsystems.htcondor as stock
stock.timedelta = lambda seconds: datetime.timedelta(seconds={WARMUP})
"""

console = Console(highlight=False, soft_wrap=True)


class Stage:
    """A stage runs a site pool, an overlay pool, and COBalD with our adapters and
    factory or with TARDIS's own.

    Only our stage gets the second site, as the stock daemon cannot run while a schedd
    is down.
    """

    def __init__(self, adapter: str, stack: ExitStack):
        self.adapter, self.crashes = adapter, 0
        self._restart_at: float | None = None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="demo-")))
        self.overlay = stack.enter_context(Pool("collector negotiator schedd"))
        self.site = stack.enter_context(Pool())
        jdl = write_drone(folder, self.overlay, {"UPDATE_INTERVAL": UPDATES})
        config = tardis_config(jdl, self.overlay.address, adapter, heartbeat=2)
        config["BatchSystem"]["grace"] = {
            "absence": ABSENCE,
            "collector_warmup": WARMUP,
            "limit": _LIMIT,
        }
        if adapter == STOCK:
            config[SITE]["bulk_size"] = 1
        self.far = None if adapter == STOCK else _add_far_site(config, stack)
        self.demand = DRONES + (self.far is not None)
        masters = ("condor_status", "-master", "-af", "Name")
        processes.wait_until(lambda: self.overlay.run(*masters).stdout, "a master ad")
        self.daemon = Daemon(
            *(folder, config, self.site.environment, self.demand),
            prelude=_SCALE_STOCK if adapter == STOCK else "",
            factory=STOCK_FACTORY if adapter == STOCK else OUR_FACTORY,
        )
        stack.enter_context(self.daemon)
        self.overlay.submit(f"{PAYLOAD}queue {self.demand}\n")
        #: as they were before the first fault: job ids, and payloads, by drone
        self.jobs: dict[str, str] = {}
        self.payloads: dict[str, dict[str, Any]] = {}

    def supervise(self) -> None:
        """Start the daemon again after a crash, as systemd would"""
        if not self.daemon.alive and self._restart_at is None:
            self.crashes += 1
            self._restart_at = time.monotonic() + _RESTART_AFTER
            say(f"  {self.adapter}: the daemon has crashed")
        elif self._restart_at is not None and time.monotonic() > self._restart_at:
            self.restart_daemon()

    def restart_daemon(self) -> None:
        self._restart_at = None
        self.daemon.kill()
        self.daemon.start()

    def running_drones(self) -> dict[str, str]:
        ads = self.site.jobs(where=f"JobStatus=={JobStatus.RUNNING:d}")
        return {
            _drone_in(
                ad.get("Environment") or ad["Env"]
            ): f"{ad['ClusterId']}.{ad['ProcId']}"
            for ad in ads
        }

    def running_payloads(self) -> dict[str, dict[str, Any]]:
        names = ("ProcId", "RemoteHost", "JobCurrentStartDate")
        ads = self.overlay.jobs(*names, where=f"JobStatus=={JobStatus.RUNNING:d}")
        by_drone = {
            ad["RemoteHost"].split("@")[1]: ad for ad in ads if len(ad) == len(names)
        }
        return {drone: ad for drone, ad in by_drone.items() if _is_near(drone)}

    def available_nearby(self) -> int:
        """Return the Available drones of the first site."""
        states = self.daemon.states().items()
        return sum(state == AVAILABLE and _is_near(drone) for drone, state in states)

    def at_work(self) -> bool:
        self.jobs, self.payloads = self.running_drones(), self.running_payloads()
        states = list(self.daemon.states().values())
        return len(self.payloads) == DRONES and states == [AVAILABLE] * self.demand

    def advertised(self) -> bool:
        slots = {
            ad.get("TardisDroneUuid") for ad in self.overlay.slots("TardisDroneUuid")
        }
        return self.jobs.keys() & self.running_drones().keys() <= slots

    @contextmanager
    def _one_cut_off(self) -> Iterator[None]:
        """The collector drops the ads of a drone with a payload, and takes no more"""
        drone = max(self.running_payloads(), default="none")
        pool, theirs = self.overlay, f'TardisDroneUuid =?= "{drone}"'
        before = pool.config.read_text()
        pool.config.write_text(f"{before}COLLECTOR_REQUIREMENTS = !({theirs})\n")
        os.kill(pool.pid("collector"), signal.SIGHUP)
        query = f'MyType = "Query"\nTargetType = "Machine"\nRequirements = {theirs}\n'

        def dropped() -> bool:
            pool.run("condor_advertise", "INVALIDATE_STARTD_ADS", "-", stdin=query)
            return {"TardisDroneUuid": drone} not in pool.slots("TardisDroneUuid")

        processes.wait_until(dropped, "the ad to go")
        yield
        pool.config.write_text(before)
        os.kill(pool.pid("collector"), signal.SIGHUP)

    def remove_one(self) -> str | None:
        """Remove the job of a drone that is still there, and stop counting it"""
        for drone in sorted(self.jobs.keys() & self.running_drones().keys())[:1]:
            self.site.run("condor_rm", self.jobs.pop(drone), check=False)
            del self.payloads[drone]
            return drone
        return None

    def losses(self) -> tuple[int, int, int]:
        jobs, payloads = self.running_drones(), self.running_payloads()
        lost = {drone for drone, job in self.jobs.items() if jobs.get(drone) != job}
        interrupted = sum(
            drone in lost or payloads.get(drone) != ad
            for drone, ad in self.payloads.items()
        )
        return len(lost), interrupted, self.crashes


def _add_far_site(config: dict[str, Any], stack: ExitStack) -> Pool:
    schedd = "far@localhost"
    pool = stack.enter_context(Pool(settings={"SCHEDD_NAME": schedd}))
    config["Sites"].append(config["Sites"][0] | {"name": FAR, "quota": 1})
    config[FAR] = deepcopy(config[SITE]) | {"grace": {"absence": _SILENCE}}
    for machine_type in config[FAR]["MachineTypeConfiguration"].values():
        machine_type["SubmitOptions"] = {"name": schedd, "pool": pool.address}
    return pool


def _is_near(drone: str) -> bool:
    return drone.startswith(SITE.lower())


def _drone_in(environment: str) -> str:
    return environment.partition("TardisDroneUuid=")[2].replace(";", " ").split()[0]


_began = time.monotonic()


def say(text: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _began), 60)
    console.print(f"[dim]{minutes}:{seconds:02}[/dim] {text}")


class Play:
    def __init__(self, stages: list[Stage]):
        self.stages = stages
        self._shown: dict[str, str] = {}

    def until(self, what: str, done: Callable[[Stage], object]) -> None:
        def step() -> bool:
            for stage in self.stages:
                stage.supervise()
                states = [short_name(s) for s in stage.daemon.states().values()]
                shown = ", ".join(f"{states.count(s)} {s}" for s in sorted(set(states)))
                if shown != self._shown.get(stage.adapter, ""):
                    self._shown[stage.adapter] = shown
                    say(f"  {stage.adapter}: {shown or 'no drones'}")
            return all([done(stage) for stage in self.stages])  # noqa: C419

        processes.wait_until(step, what, limit=240)

    def watch(self, seconds: float) -> None:
        """Give TARDIS the time to do harm"""
        end = time.monotonic() + seconds
        self.until("time to pass", lambda _: time.monotonic() > end)

    @contextmanager
    def down(self, pool: Callable[[Stage], Pool], daemon: str) -> Iterator[None]:
        with ExitStack() as stack:
            for stage in self.stages:
                stack.enter_context(pool(stage).down(daemon))
            yield

    def _cut_one_off(self) -> None:
        say(
            "[bold]Cutting a working drone off from the collector[/bold] for"
            f" {_LIMIT + 10} s, which is longer than all windows."
        )
        ours = self.stages[0].daemon
        with ExitStack() as stack:
            for stage in self.stages:
                stack.enter_context(stage._one_cut_off())
            end = time.monotonic() + _LIMIT + 10
            self.until("our verdict", lambda _: _VERDICT.search(ours.log))
            say(f"  {OURS} logs: {escape(_VERDICT.findall(ours.log)[0])}")
            self.watch(end - time.monotonic())
            self._ask("why", max(self.stages[0].payloads))
        self.until("the drone to advertise again", Stage.advertised)

    def _ask(self, command: str, *arguments: str) -> None:
        """Run the command ``tardis-resilient`` on our daemon, and show what it says"""
        daemon = self.stages[0].daemon
        argv = [command, daemon.file.name, *arguments]
        say(f"[bold]$ tardis-resilient {' '.join(argv)}[/bold]")
        program = "from tardis_resilient.cli.main import main; main()"
        subprocess.run(
            [sys.executable, "-c", program, *argv], cwd=daemon.folder, check=True
        )

    def _restart_tardis(self) -> None:
        say(
            "[bold]Killing TARDIS[/bold], and starting it again with the same registry."
        )
        for stage in self.stages:
            stage.restart_daemon()
        say(f"Waiting for COBalD's first step, {_STEP} s after its start.")
        self.watch(_STEP + 10)

    @contextmanager
    def _far_site_dark(self) -> Iterator[None]:
        ours = self.stages[0]
        assert ours.far is not None
        say(
            f"[bold]The site {FAR} goes dark:[/bold] it loses its schedd and its drone."
        )
        with ours.far.down("schedd"):
            for starter in processes.children(ours.far.pid("startd"), "condor_starter"):
                masters = processes.children(starter, "condor_master")
                processes.send(set(masters), signal.SIGQUIT)
            self.until("our verdict", lambda _: _CLOSURE.search(ours.daemon.log))
            say(f"  {OURS} logs: {escape(_CLOSURE.findall(ours.daemon.log)[0])}")
            yield
            say(f"[bold]{SITE} has taken over,[/bold] with all {ours.demand} drones.")

    def perform(self) -> None:
        say(f"COBalD runs, and orders drones within {_STEP} s. Payloads wait.")
        self.until("the payloads to run", Stage.at_work)
        self.watch(max(WARMUP + 10 - (time.monotonic() - _began), 0))
        say("[bold]Restarting the overlay's collector.[/bold] It comes back empty.")
        with self.down(lambda stage: stage.overlay, "collector"):
            pass
        self.until("the drones to advertise again", Stage.advertised)
        say("Every drone that still runs is back in the collector.")
        self._cut_one_off()
        with self._far_site_dark():
            self._restart_tardis()
            self._break_the_first_site()
        self._ask("report", "--since", f"{time.monotonic() - _began:.0f}s")

    def _break_the_first_site(self) -> None:
        say("[bold]Removing one drone's job by hand.[/bold]")
        removed = {stage.adapter: stage.remove_one() for stage in self.stages}
        self.until(
            "TARDIS to release it",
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
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        say(f"Starting the sites {SITE} and {FAR}, and an overlay pool, on loopback.")
        stages = [Stage(adapter, stack) for adapter in [OURS, STOCK][: 1 + compare]]
        say(
            f"HTCondor {stages[0].site.htcondor.version}. Time is scaled down: startds"
            f" update every {UPDATES} s (usually 5m), grace.collector_warmup is"
            f" {WARMUP} s (1h), grace.absence {ABSENCE} s (15m), and grace.limit"
            f" {_LIMIT} s (5h)."
        )
        if compare:
            say(
                f"For stock, its fixed hour is scaled to {WARMUP} s too. It gets"
                " bulk_size: 1, as it cannot submit more on HTCondor 25.14, and a"
                " master ad before it starts, as it crashes without one. It has no"
                f" site {FAR}, as it cannot run while a schedd is down."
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

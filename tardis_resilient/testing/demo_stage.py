"""The pools and the COBalD daemon on which the demo runs, for one set of adapters."""

import os
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from rich.console import Console

from ..core.model.ads import JobStatus
from ..host.states import AVAILABLE
from . import processes
from .daemon import OUR_FACTORY, SITE, STOCK, STOCK_FACTORY, Daemon, tardis_config
from .drones import PAYLOAD, write_drone
from .pool import Pool

#: The number of drones at the first site, before any fault.
DRONES = 3
#: The name of the second site, which runs one more drone until its outage.
FAR = "Far"

# All durations are in seconds, and much shorter than in production.
#: The startds' ``UPDATE_INTERVAL``.
UPDATES = 15
#: ``BatchSystem.grace.collector_warmup``.
WARMUP = 35
#: ``BatchSystem.grace.absence``.
ABSENCE = 35
#: ``BatchSystem.grace.limit``, the longest window of the overlay pool.
LIMIT = WARMUP + ABSENCE
#: The second site's own ``grace.absence``.
_FAR_ABSENCE = 5
#: The wait before a daemon that has crashed is started again.
_RESTART_DELAY = 10

#: TARDIS's own adapter trusts a collector after a fixed hour. This code runs in its
#: daemon and shortens that hour to ``WARMUP``, so that the comparison is fair.
_SHORTEN_STOCK_WARMUP = f"""
import datetime, tardis.adapters.batchsystems.htcondor as stock
stock.timedelta = lambda seconds: datetime.timedelta(seconds={WARMUP})
"""
_RUNNING = f"JobStatus=={JobStatus.RUNNING:d}"

console = Console(highlight=False, soft_wrap=True)
_began = time.monotonic()


def elapsed() -> float:
    """Return the seconds since the demo began."""
    return time.monotonic() - _began


def say(text: str) -> None:
    """Print a line after the elapsed time. ``text`` may have the markup of ``rich``."""
    minutes, seconds = divmod(int(elapsed()), 60)
    console.print(f"[dim]{minutes}:{seconds:02}[/dim] {text}")


class Stage:
    """A site pool, an overlay pool with payloads, and a COBalD daemon that uses them.

    The daemon runs either our adapters and pool factory, or TARDIS's own (*stock*).
    Only ours gets the second site, because the stock daemon cannot run while a schedd
    is down.

    :param adapter: the value of ``adapter:``, ``OURS`` or ``STOCK``
    :param stack: ends the pools and the daemon when it is closed
    """

    def __init__(self, adapter: str, stack: ExitStack):
        self.adapter = adapter
        self.crashes = 0
        #: When to start the daemon again. None unless it has crashed.
        self._restart_at: float | None = None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="demo-")))
        self.overlay = stack.enter_context(Pool("collector negotiator schedd"))
        self.site = stack.enter_context(Pool())
        jdl = write_drone(folder, self.overlay, {"UPDATE_INTERVAL": UPDATES})
        config = tardis_config(jdl, self.overlay.address, adapter, heartbeat=2)
        config["BatchSystem"]["grace"] = {
            "absence": ABSENCE,
            "collector_warmup": WARMUP,
            "limit": LIMIT,
        }
        if adapter == STOCK:  # It cannot submit larger bulks on HTCondor 25.14.
            config[SITE]["bulk_size"] = 1
        #: The pool of the second site. None for stock.
        self.far = None if adapter == STOCK else _add_far_site(config, stack)
        self.demand = DRONES if self.far is None else DRONES + 1
        # The stock daemon crashes if the collector has no master ad.
        masters = ("condor_status", "-master", "-af", "Name")
        processes.wait_until(lambda: self.overlay.run(*masters).stdout, "a master ad")
        self.daemon = Daemon(
            folder,
            config,
            self.site.environment,
            drones=self.demand,
            prelude=_SHORTEN_STOCK_WARMUP if adapter == STOCK else "",
            factory=STOCK_FACTORY if adapter == STOCK else OUR_FACTORY,
        )
        stack.enter_context(self.daemon)
        self.overlay.submit(f"{PAYLOAD}queue {self.demand}\n")
        #: The job id of each drone of the first site, before the first fault.
        self.jobs: dict[str, str] = {}
        #: The job ad of each of those drones' payloads, at the same time.
        self.payloads: dict[str, dict[str, Any]] = {}

    def supervise(self) -> None:
        """Start the daemon again some time after a crash, as systemd would."""
        if not self.daemon.alive and self._restart_at is None:
            self.crashes += 1
            self._restart_at = time.monotonic() + _RESTART_DELAY
            say(f"  {self.adapter}: the daemon has crashed")
        elif self._restart_at is not None and time.monotonic() > self._restart_at:
            self.restart_daemon()

    def restart_daemon(self) -> None:
        self._restart_at = None
        self.daemon.kill()
        self.daemon.start()

    def running_drones(self) -> dict[str, str]:
        """Return the id of each running job of the first site, by drone uuid."""
        ads = self.site.jobs(where=_RUNNING)
        return {_drone_of(ad): f"{ad['ClusterId']}.{ad['ProcId']}" for ad in ads}

    def running_payloads(self) -> dict[str, dict[str, Any]]:
        """Return the ad of each payload that runs at the first site, by drone uuid.

        The ad has the start time, so it differs if the payload has started again.
        """
        names = ("ProcId", "RemoteHost", "JobCurrentStartDate")
        ads = self.overlay.jobs(*names, where=_RUNNING)
        by_drone = {
            ad["RemoteHost"].split("@")[1]: ad for ad in ads if len(ad) == len(names)
        }
        return {drone: ad for drone, ad in by_drone.items() if _is_near(drone)}

    def available_nearby(self) -> int:
        """Return how many drones of the first site TARDIS has as Available."""
        states = self.daemon.states().items()
        return sum(state == AVAILABLE and _is_near(drone) for drone, state in states)

    def at_work(self) -> bool:
        """Return whether all drones are Available, and the first site's have payloads.

        Also record the jobs and payloads with which ``losses`` compares.
        """
        self.jobs, self.payloads = self.running_drones(), self.running_payloads()
        states = list(self.daemon.states().values())
        return len(self.payloads) == DRONES and states == [AVAILABLE] * self.demand

    def advertised(self) -> bool:
        """Return whether the collector lists each recorded drone that still runs."""
        slots = self.overlay.slots("TardisDroneUuid")
        listed = {ad.get("TardisDroneUuid") for ad in slots}
        return self.jobs.keys() & self.running_drones().keys() <= listed

    @contextmanager
    def one_cut_off(self) -> Iterator[None]:
        """Make the collector drop and reject the ads of one drone with a payload."""
        drone = max(self.running_payloads(), default="none")
        pool = self.overlay
        its_ads = f'TardisDroneUuid =?= "{drone}"'
        before = pool.config.read_text()
        pool.config.write_text(f"{before}COLLECTOR_REQUIREMENTS = !({its_ads})\n")
        os.kill(pool.pid("collector"), signal.SIGHUP)
        query = f'MyType = "Query"\nTargetType = "Machine"\nRequirements = {its_ads}\n'

        def dropped() -> bool:
            pool.run("condor_advertise", "INVALIDATE_STARTD_ADS", "-", stdin=query)
            return {"TardisDroneUuid": drone} not in pool.slots("TardisDroneUuid")

        processes.wait_until(dropped, "the ad to go")
        yield
        pool.config.write_text(before)
        os.kill(pool.pid("collector"), signal.SIGHUP)

    def remove_one(self) -> str | None:
        """Remove the job of one recorded drone, which then does not count as lost.

        Return the drone's uuid, or None if no recorded drone still runs.
        """
        drone = min(self.jobs.keys() & self.running_drones().keys(), default=None)
        if drone is not None:
            self.site.run("condor_rm", self.jobs.pop(drone), check=False)
            del self.payloads[drone]
        return drone

    def losses(self) -> tuple[int, int, int]:
        """Return the numbers of lost drones, interrupted payloads, and crashes."""
        jobs, payloads = self.running_drones(), self.running_payloads()
        lost = {drone for drone, job in self.jobs.items() if jobs.get(drone) != job}
        interrupted = sum(
            drone in lost or payloads.get(drone) != ad
            for drone, ad in self.payloads.items()
        )
        return len(lost), interrupted, self.crashes


def _add_far_site(config: dict[str, Any], stack: ExitStack) -> Pool:
    """Start a pool for the second site, and add it to ``config`` with a quota of 1."""
    schedd = "far@localhost"
    pool = stack.enter_context(Pool(settings={"SCHEDD_NAME": schedd}))
    config["Sites"].append(config["Sites"][0] | {"name": FAR, "quota": 1})
    config[FAR] = deepcopy(config[SITE]) | {"grace": {"absence": _FAR_ABSENCE}}
    for machine_type in config[FAR]["MachineTypeConfiguration"].values():
        machine_type["SubmitOptions"] = {"name": schedd, "pool": pool.address}
    return pool


def _is_near(drone: str) -> bool:
    """Return whether the drone with this uuid belongs to the first site."""
    return drone.startswith(SITE.lower())


def _drone_of(job: dict[str, Any]) -> str:
    """Return the drone uuid from a job's environment. Stock's jobs have no tag."""
    environment: str = job.get("Environment") or job["Env"]
    return environment.partition("TardisDroneUuid=")[2].replace(";", " ").split()[0]

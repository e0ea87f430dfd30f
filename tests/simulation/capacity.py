"""Count what the users get from either pool factory, when a site is in trouble.

``python -m tests.simulation.capacity`` prints the table of ``docs/benchmarks.md``.
"""

import asyncio
import shutil
from contextlib import ExitStack
from multiprocessing import Pool
from typing import NamedTuple
from unittest.mock import patch

from cobald.controller.linear import LinearController
from cobald.decorator.standardiser import Standardiser
from tardis.resources.drone import Drone
from tardis.resources.poolfactory import create_composite_pool as tardis_factory

from tardis_resilient import create_composite_pool as our_factory
from tardis_resilient.core.orders import OrderKind
from tardis_resilient.factory import recorder
from tests.support.clock import now

from .cobald import Cobald
from .history import History
from .layout import Layout
from .market import TICK, Market, Site

MINUTE, HOUR = 60, 3600


def controller(**limits):
    """Make a controller that moves the demand by four cores a minute."""
    return lambda pool: LinearController(
        Standardiser(pool, **limits), 0.7, 0.9, rate=4 / MINUTE, interval=TICK
    )


class Economy(History):
    """An economy runs a real controller and pool factory in a ``Market``.

    :param entries: further keys for each entry of ``Sites``
    :param sections: further keys for each site's section
    """

    def __init__(self, sites, load, pipeline, factory=our_factory, **config):
        super().__init__(0, Layout({(name, "type"): 0 for name in sites}, wanted=0))
        self.sites, self._load, self._config = sites, load, config
        self._pipeline, self._factory = pipeline, factory
        self._stack = ExitStack()
        self.registry.on_state = lambda *_: None

    def run(self, script):
        with self._stack:
            return super().run(script)

    def _checked(self, handle):
        """We leave the checks of the core to the other histories."""
        return handle

    async def _play(self, script, jdl):
        self.world, self.jdl = Market(self.sites, self._load), jdl
        self.config = config = self.layout.config(jdl)
        config["Plugins"]["SqliteRegistry"]["db_file"] = str(jdl.with_name("drones.db"))
        for entry in config["Sites"]:
            site, section = self.sites[entry["name"]], config[entry["name"]]
            entry |= {"quota": site.quota, **self._config.get("entries", {})}
            section |= self._config.get("sections", {})
            section["MachineMetaData"] = {
                "type": {"Cores": site.cores, "Memory": 1, "Disk": 1}
            }
            section["MachineTypeConfiguration"]["type"] = {
                "jdl": str(shutil.copy(jdl, jdl.with_name(f"{entry['name']}.jdl"))),
                "SubmitOptions": {"name": entry["name"]},
            }
        self.daemon = Cobald(
            config, self._factory, self._pipeline, self.registry, self._crashed
        )
        self._stack.enter_context(self.daemon.patched())
        # Both factories look for the REST service's drains, which is slow here.
        self._stack.enter_context(patch.object(Drone, "database_state", _no_state))
        self._stack.enter_context(patch.object(recorder, "_MIN_POLL_INTERVAL", HOUR))
        self._stack.enter_context(patch.object(recorder, "_MAX_POLL_INTERVAL", HOUR))
        self._down_until = 0
        await script(self)

    async def advance(self, seconds):
        end = now() + seconds
        while now() < end - 0.5:
            self.world.tick()
            if not self.daemon.agents and now() >= self._down_until:
                self.daemon.start()
            await asyncio.sleep(TICK)
            assert not self.referee.violations, self.referee.violations


async def _no_state(_):
    return None


#: the cores of a capped or fixed demand
CAP = 200
#: Site B's trouble begins when the pool has grown. The history goes on after it.
BEFORE, AFTER = 1.5 * HOUR, 1.5 * HOUR
#: the controller of each, and the cores that the users' jobs would keep busy
DEMANDS = {
    "capped": (controller(minimum=4, maximum=CAP), 1.25 * CAP),
    "fixed": (controller(minimum=CAP, maximum=CAP), 1.25 * CAP),
    "free": (controller(minimum=4), CAP),
}


async def calm(economy, seconds):
    await economy.advance(seconds)


async def dark(economy, seconds):
    economy.world.go_dark("B", seconds)
    await economy.advance(seconds)


def downtime(fault):
    """Site B drains its workers, and has this fault until the end of the trouble"""

    async def trouble(economy, seconds):
        for startd in economy.world.at("B"):
            startd.draining = True
        site = economy.sites["B"]
        if fault == "paused":
            economy.give(OrderKind.SUBMITS, seconds, "B")
        site.clogged, site.broken = fault == "clogged", fault == "broken"
        await economy.advance(seconds)
        site.clogged = site.broken = False

    return trouble


async def lull(economy, seconds):
    load, economy.world.load = economy.world.load, 0
    await economy.advance(seconds / 2)
    economy.world.load = load
    await economy.advance(seconds / 2)


async def restarts(economy, seconds):
    for number in range(4):
        await economy.restart(5 * MINUTE)
        if number % 2:
            economy.world.collector.restart(10 * MINUTE)
        await economy.advance(seconds / 4)


class Case(NamedTuple):
    trouble: object = calm
    #: how site B differs from A, and further keys of the configuration
    site: dict | None = None
    config: dict | None = None
    #: whether B delivers no new drone, and our factory can know that
    site_is_out: bool = False
    seconds: float = 8 * HOUR


_LIFETIME = {"entries": {"drone_minimum_lifetime": 3 * HOUR}}
_START = {"sections": {"grace": {"start": "30m"}}}
CASES = {
    "No trouble": Case(),
    "Dark": Case(dark, site_is_out=True, seconds=16 * HOUR),
    "Clogged": Case(downtime("clogged")),
    "Clogged, `grace.start: 30m`": Case(downtime("clogged"), None, _START, True),
    "Paused": Case(downtime("paused"), site_is_out=True),
    "Broken": Case(downtime("broken"), site_is_out=True),
    "Small quota": Case(site={"quota": 32}),
    "Small quota, and a lull": Case(lull, {"quota": 32}),
    "A lull": Case(lull),
    "Lifetimes": Case(config=_LIFETIME),
    "Lifetimes, and a slow queue": Case(
        calm, {"queue_time": (HOUR, 2 * HOUR)}, _LIFETIME
    ),
    "Restarts": Case(restarts, {"quota": 64}),
}


class Result(NamedTuple):
    """``delivered`` and ``idle`` are in core-hours."""

    delivered: float
    idle: float
    #: what was delivered in the trouble, as a part of what the cap allows
    of_cap: float

    @property
    def idle_share(self):
        return self.idle / (self.idle + self.delivered)


def play(name, demand, factory):
    case, (pipeline, load) = CASES[name], DEMANDS[demand]
    marks = []

    async def script(economy):
        await economy.advance(BEFORE)
        marks.append(economy.world.delivered)
        await case.trouble(economy, case.seconds)
        marks.append(economy.world.delivered)
        await economy.advance(AFTER)

    sites = {"A": Site(), "B": Site(**case.site or {})}
    world = (
        Economy(sites, load, pipeline, factory, **case.config or {}).run(script).world
    )
    of_cap = (marks[1] - marks[0]) / (CAP * case.seconds / HOUR)
    return Result(world.delivered, world.idle, of_cap)


def compare(name, demand):
    """Play a history with TARDIS's factory and with ours, and return both results."""
    return play(name, demand, tardis_factory), play(name, demand, our_factory)


def total(results):
    return Result(*map(sum, zip(*results, strict=True)))


def _row(theirs, ours):
    return (
        f"{theirs.delivered:.0f} / {ours.delivered:.0f}"
        f" | {theirs.idle_share:.0%} / {ours.idle_share:.0%}"
    )


if __name__ == "__main__":
    with Pool() as pool:
        keys = [(name, demand) for name in CASES for demand in DEMANDS]
        results = dict(zip(keys, pool.starmap(compare, keys, 1), strict=True))
    print(f"| History | {' | '.join(f'{d.title()} | Idle' for d in DEMANDS)} |")
    print("|---" * (1 + 2 * len(DEMANDS)) + "|")
    for name in CASES:
        print(f"| {name} | {' | '.join(_row(*results[name, d]) for d in DEMANDS)} |")
    columns = ([results[name, demand] for name in CASES] for demand in DEMANDS)
    sums = (map(total, zip(*column, strict=True)) for column in columns)
    print(f"| All | {' | '.join(_row(*each) for each in sums)} |\n")
    for name in (name for name, case in CASES.items() if case.site_is_out):
        theirs, ours = results[name, "capped"]
        print(f"{name}: {theirs.of_cap:.0%} / {ours.of_cap:.0%} of the cap")

"""Histories in which a real controller orders and cancels the drones.

The pool comes to rest first. Then the users' load stays as it is, so no fault may make
COBalD cancel a drone or order one. At last the load ends, and the drones have to go.
"""

import random
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from cobald.controller.linear import LinearController
from cobald.controller.relative_supply import RelativeSupplyController
from cobald.controller.stepwise import Stepwise
from cobald.decorator.buffer import Buffer
from cobald.decorator.standardiser import Standardiser

import tardis_resilient
from tests.support.clock import now

from .cobald import Cobald
from .history import History
from .layout import Layout, ScheddLayout
from .referee import Violation

STEP = 10
MOVED = "demand moved"


def _linear(pool):
    return LinearController(pool, 0.2, 0.2, rate=0.2, interval=STEP)


def _by_allocation(pool, _):
    """A controller for which no allocation is neutral"""
    return pool.demand + 2 if pool.allocation > 0.2 else pool.demand / 2


#: each makes a pipeline from the pool and the most cores that are wanted
PIPELINES = {
    "linear": lambda pool, most: _linear(Standardiser(pool, 4, most)),
    "fixed": lambda pool, most: _linear(Standardiser(pool, most, most)),
    "buffered": lambda pool, most: _linear(Standardiser(Buffer(pool, 60), 4, most)),
    "surplus": lambda pool, most: _linear(Standardiser(pool, 4, most, surplus=16)),
    "relative": lambda pool, most: RelativeSupplyController(
        Standardiser(pool, 4, most), 0.2, 0.2, 0.7, 1.5, interval=STEP
    ),
    "stepwise": lambda pool, most: Stepwise(
        Standardiser(pool, 4, most), _by_allocation, interval=STEP
    ),
}


@dataclass
class Site:
    quota: int
    #: each of its drones' ratios
    load: float = 1.0
    #: the cores of each machine type
    sizes: tuple = (4,)


class ControlledHistory(History):
    def __init__(self, seed, sites, pipeline, most, factory):
        self.sites = {f"Site{number}": site for number, site in enumerate(sites)}
        routes = {
            (name, f"type{cores}"): number % 2
            for number, (name, site) in enumerate(self.sites.items())
            for cores in site.sizes
        }
        layout = Layout(routes, [ScheddLayout(), ScheddLayout()], wanted=0)
        super().__init__(seed, layout)
        self.pipeline, self._most, self._factory = pipeline, most, factory
        self._stack = ExitStack()
        #: by site: until when its drones' ratios are undefined
        self.unrated = dict.fromkeys(self.sites, -1)

    def run(self, script):
        with self._stack:
            return super().run(script)

    def _new_daemon(self, jdl):
        config = self.layout.config(jdl)
        config["Plugins"]["SqliteRegistry"]["db_file"] = str(jdl.with_name("drones.db"))
        for entry, (name, site) in zip(
            config["Sites"], self.sites.items(), strict=True
        ):
            entry["quota"] = site.quota
            config[name]["MachineMetaData"] = {
                f"type{n}": {"Cores": n, "Memory": 1, "Disk": 1} for n in site.sizes
            }
        self.world.free_slots = 1
        self.world.ratio_of = self._ratio_of
        pipeline = partial(PIPELINES[self.pipeline], most=self._most)
        cobald = Cobald(config, self._factory, pipeline, self.registry, self._crashed)
        return self._stack.enter_context(cobald.patched())

    def _ratio_of(self, startd):
        site = startd.drone.rpartition("-")[0].title()
        return None if now() < self.unrated[site] else self.sites[site].load

    def startds_at(self, site):
        prefix = f"{site.lower()}-"
        return [s for s in self.world.startds.values() if s.drone.startswith(prefix)]

    def renew_split(self):
        """A Buffer passes on no demand that is unchanged, so its split gets old"""
        self.daemon.pool.demand = self.daemon.pool.demand

    async def come_to_rest(self):
        before = None
        while before != (rows := dict(self.registry.rows)) or self.referee.disorder():
            assert now() < 86400, "the controller never comes to rest"
            before = rows
            self.renew_split()
            await self.advance(900)
        assert rows

    async def hold_still(self, seconds):
        drones, new, end = set(self.registry.rows), set(), now() + seconds
        while now() < end:
            await self.advance(20)
            if cancelled := self.daemon.cancelled & drones:
                raise Violation(
                    MOVED, f"{sorted(cancelled)} cancelled at {now():.0f} s"
                )
            if gone := drones - self.registry.rows.keys():
                raise Violation(MOVED, f"{sorted(gone)} ended at {now():.0f} s")
            new |= self.registry.rows.keys() - drones
        if new:
            raise Violation(MOVED, f"{sorted(new)} ordered by {now():.0f} s")

    # The faults. Each gives the time at which it ends.

    def _collector_down(self):
        self.world.collectors[0].restart(seconds := self.random.choice([0, 200, 2000]))
        return now() + seconds

    def _freeze(self, daemons):
        daemon = self.random.choice(daemons)
        daemon.frozen_until = now() + self.random.choice([200, 2000])
        return daemon.frozen_until

    def _collector_frozen(self):
        return self._freeze(self.world.collectors)

    def _schedd_frozen(self):
        return self._freeze(self.world.schedds)

    def _schedd_down(self):
        schedd = self.random.choice(self.world.schedds)
        schedd.down_until = now() + self.random.choice([200, 2000])
        return schedd.down_until

    def _ads_vanish(self):
        return self.hide_ads(self.random.choice([*self.sites]), 500)

    def hide_ads(self, site, seconds):
        for startd in self.startds_at(site):
            startd.silent_until = now() + seconds
            self.world.drop_ads(startd.drone)
        return now() + seconds

    def _ratios_vanish(self):
        self.unrated[self.random.choice([*self.sites])] = now() + 1000
        return now() + 1000

    def _registry_locked(self):
        self.daemon.locked_until = now() + 600
        return self.daemon.locked_until

    def _nothing(self):
        return now()

    FAULTS = (
        *(_collector_down, _collector_frozen, _schedd_down, _schedd_frozen),
        *(_ads_vanish, _ratios_vanish, _registry_locked, _nothing),
    )

    async def strike(self):
        """One fault, and in half of the cases a restart of TARDIS as it begins"""
        fault = self.random.choice(self.FAULTS)
        end, name = fault(self), fault.__name__.strip("_")
        if self.random.random() < 0.5 and self.daemon.locked_until < now():
            await self.restart(self.random.choice([0, 100]))
            name += " and restart"
        self.reached[name] += 1
        self.trace.append(f"{now():.0f} s: {name} until {end:.0f}")
        await self.hold_still(end - now() + 700)


async def _random_faults(history):
    await history.come_to_rest()
    for _ in range(3):
        await history.strike()
    if history.pipeline != "fixed":
        if history.random.random() < 0.5:
            await history.restart()
        for site in history.sites.values():
            site.load = 0.0
        drones = set(history.registry.rows)
        # The pipelines' minimum leaves up to one drone in each pool, or four cores.
        kept = max(len(history.layout.routes), 4) + 3
        cancelled = history.daemon.cancelled
        deadline = now() + 3600
        while len(left := drones - cancelled) > kept:
            if now() > deadline:
                raise Violation("idle drones stay", str(sorted(left)))
            await history.advance(STEP)
            if history.pipeline == "buffered" and now() > deadline - 1800:
                history.renew_split()  # else an empty pool stays so, and looks full


def play(seed, factory=tardis_resilient.create_composite_pool):
    """What the history of this seed has reached, and its violation if it has one"""
    drawn = random.Random(seed)
    sites = [
        Site(
            drawn.choice([4, 8, 24, -1]),
            drawn.choice([1.0, 1.0, 0.75, 0.3]),
            drawn.choice([(4,), (4,), (2, 8)]),
        )
        for _ in range(drawn.randint(1, 3))
    ]
    name, most = drawn.choice([*PIPELINES]), drawn.choice([40, 61])
    history = ControlledHistory(seed, sites, name, most, factory)
    try:
        history.run(_random_faults)
    except Violation as violation:
        story = [f"Seed {seed}: {violation}", f"{name} up to {most}, {sites}"]
        return history.reached, (violation.check, "\n  ".join(story + history.trace))
    return history.reached, None

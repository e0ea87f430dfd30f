"""One history: TARDIS's own drones and both adapters, with faults and virtual time"""

import asyncio
import logging
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from tardis.resources import dronestates
from tardis.utilities.attributedict import AttributeDict

from tardis_resilient import clock, condor
from tardis_resilient.control import journal_keeper
from tardis_resilient.core.fleet import Fleet
from tardis_resilient.core.orders import Order
from tardis_resilient.host import registry
from tardis_resilient.testing.drones import SLEEPER
from tests.support.clock import now, run_virtually
from tests.support.journal import OrdersOnly
from tests.support.model import EPOCH

from . import core_checks
from .daemon import Daemon, Registry
from .faults import Faults
from .layout import Layout
from .referee import Referee, Violation
from .world import LONGEST_PAYLOAD, World

TICK = 20


class History(logging.Handler):
    """Without a layout, the seed draws one"""

    def __init__(self, seed=0, layout=None):
        super().__init__()
        self.seed, self.random = seed, random.Random(seed)
        self.layout = layout or Layout.drawn(self.random)
        self.referee = Referee(self)
        self.registry = Registry(self.referee.check_state)
        #: how many drones are kept; none to order them by hand
        self.wanted = self.layout.wanted
        #: the faults so far, and our lines in the log
        self.trace, self.log = [], []
        #: kinds of fault that struck; and decisions, by what was before and reason
        self.reached = Counter()
        self.orders = []
        #: the seconds by which the date of TARDIS's machine is wrong
        self.date_error = 0
        self._stands_still = False

    def new_writer(self, registry, started):
        return OrdersOnly(self.orders)

    def give(self, kind, seconds, site="", drones=()):
        """An operator's order"""
        at = self.date()
        self.referee.ordered(kind.value, site, seconds)
        self.orders.append(Order(kind, site, at, at + seconds, "operator", "", drones))

    def date(self):
        """The seconds since the epoch on TARDIS's machine"""
        return EPOCH + now() + self.date_error

    @property
    def tardis_runs(self):
        return bool(self.daemon.agents) and not self._stands_still

    @property
    def bound(self):
        """Seconds after the last fault by which all has to be in order.

        A dead startd's ad stays for 30m. Then come a warm-up or mass absence and
        grace.absence or grace.join, or else a payload or its lease; the site's
        windows; grace.removal; the longest backoff with a trial's lifetime; and
        TARDIS's steps.
        """
        windows = self.layout.windows
        timer = 1800 + windows.collector_warmup + max(windows.absence, 1800)
        site = windows.site_absence + windows.orphan
        payload = max(LONGEST_PAYLOAD, *self.layout.leases)
        return max(timer, payload) + site + 3600 + 1800 + 600 + 1500

    def emit(self, record):
        if record.exc_info:
            self.referee.violate("exception", repr(record.exc_info[1]))
        self.log.append(record.getMessage())

    def _checked(self, handle):
        return core_checks.checked(handle, self.reached, self.referee.violate)

    def order(self, count=1, kind=None):
        kinds = list(self.daemon.agents)
        return [
            self.daemon.order(kind or self.random.choice(kinds))
            for _ in range(count if kinds else 0)
        ]

    async def restart(self, downtime=0):
        await self.daemon.kill()
        self.referee.tardis_killed()
        self._down_until = now() + downtime

    def _tick(self):
        self.faults.tick()
        self.world.tick()
        self.referee.tick()

    def stand_still(self, seconds, suspended=False):
        """Let the world go on while TARDIS is stopped, or its machine is suspended"""
        self.referee.tardis_stands_still(seconds)
        loop, end, self._stands_still = (
            asyncio.get_running_loop(),
            now() + seconds,
            True,
        )
        while now() < end - 1e-3:
            self._tick()
            loop.skip(min(TICK, end - now()), suspended)
        self._tick()
        self._stands_still = False

    async def advance(self, seconds):
        end = now() + seconds
        while now() < end:
            self._tick()
            daemon = self.daemon
            if not daemon.agents and now() >= self._down_until:
                daemon.start()
            if self.wanted and self.random.random() < 0.5:
                self.order(self.wanted - len(daemon.drones.keys() - daemon.cancelled))
            await asyncio.sleep(min(TICK, end - now()) + 1e-3)
            if self.referee.violations:
                raise self.referee.violations[0]

    async def until(self, condition, limit=4 * 3600):
        """Gives the seconds that it took"""
        began = now()
        while not condition():
            assert now() - began < limit, "\n".join(["in vain", *self.log])
            await self.advance(TICK)
        return now() - began

    async def settle(self):
        """Let all faults end, and then all has to come into order"""
        await self.advance(max(self.faults.over_at, self._down_until) + 1 - now())
        deadline = now() + self.bound
        await self.advance(300)
        while disorder := self.referee.disorder():
            if now() > deadline:
                raise Violation(*disorder)
            await self.advance(120)

    def _inherit_from_stock(self):
        """Drones that run since yesterday, with jobs that have no tags"""
        for _ in range(self.layout.inherited):
            kind, uuid = (
                self.random.choice([*self.layout.routes]),
                self.daemon.new_uuid(),
            )
            schedd = self.world.schedds[self.layout.routes[kind]]
            # Stock would have crashed on an id that its site already has.
            schedd.next_cluster = max(s.next_cluster for s in self.world.schedds)
            named = uuid if self.layout.stock_names_drone else None
            job = schedd.jobs[schedd.add([{"named": named}])[0]]
            job.notes["drone"] = uuid
            job.queued -= 86400
            self.world.start(job)
            self.world.advertise(self.world.startds[job])
            self.registry.rows[uuid] = registry.Row(
                uuid,
                *kind,
                state="AvailableState",
                job_id=job.id,
                created=datetime.fromtimestamp(EPOCH - 86402),
                updated=datetime.fromtimestamp(EPOCH - 86000),
            )

    def _new_daemon(self, jdl):
        return Daemon(self.layout.config(jdl), self.registry, self._crashed)

    def _crashed(self, error):
        self.referee.violate("exception", repr(error))

    async def _play(self, script, jdl):
        self.world = World(self.layout, self.random)
        self.referee.watch(self.world)
        self.daemon = self._new_daemon(jdl)
        self.faults, self._down_until = Faults(self), 0
        self._inherit_from_stock()
        self.daemon.start()
        await script(self)

    def run(self, script):
        """``script`` is a coroutine function that takes this history"""
        random.seed(self.seed)  # the adapters' jitter
        wall_clock = SimpleNamespace(
            time=self.date,
            monotonic=time.monotonic,
            now=lambda: datetime.fromtimestamp(self.date()),
        )
        ours = logging.getLogger("cobald.runtime.tardis.resilient")
        with ExitStack() as stack:
            jdl = Path(stack.enter_context(tempfile.TemporaryDirectory()), "drone.jdl")
            jdl.write_text(SLEEPER + "universe = grid\n" * self.layout.grid)
            stack.callback(ours.setLevel, ours.level)
            ours.setLevel(logging.INFO)
            for patcher in (
                patch.object(
                    condor, "connect_schedd", lambda *a: self.world.connect(*a)
                ),
                patch.object(
                    condor, "connect_collectors", lambda _: self.world.overlay
                ),
                patch.object(registry, "read", self.registry.read),
                patch.object(registry, "time", wall_clock),
                patch.object(clock, "time", wall_clock),
                patch.multiple(
                    journal_keeper,
                    Writer=self.new_writer,
                    _READ_EVERY=30,
                    _STAT_FILE_EVERY=30,
                ),
                patch.object(Fleet, "handle", self._checked(Fleet.handle)),
                patch("tardis.resources.drone.datetime", wall_clock),
                patch.object(dronestates, "datetime", wall_clock),
                patch.multiple(ours, handlers=[self], propagate=False),
                patch.object(dronestates.logger, "disabled", True),
                # TARDIS formats each drone's attributes even for a disabled logger.
                patch.object(AttributeDict, "__format__", lambda *_: ""),
            ):
                stack.enter_context(patcher)
            run_virtually(self._play(script, jdl))
        return self


async def _random_faults(history):
    most = 8 if history.layout.is_large else 14
    for _ in range(history.random.randint(3, most)):
        await history.advance(history.random.choice([0.5, 2, 30, 100, 300, 600, 1200]))
        await history.faults.strike()
    await history.settle()


def play(seed, kind=History):
    """What the history of this seed has reached, and its violation if it has one"""
    history = kind(seed)
    try:
        history.run(_random_faults)
    except Violation as violation:
        story = [f"Seed {seed}: {violation}", str(history.layout), *history.trace]
        return history.reached, (violation.check, "\n  ".join(story))
    return history.reached, None


def reached_without_violation(play, count):
    """What so many histories have reached together; each of them has to hold"""
    reached = Counter()
    for seed in range(count):
        found, violation = play(seed)
        assert violation is None, violation[1]
        reached += found
    return reached

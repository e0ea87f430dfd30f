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
from tardis_resilient.core import invariants
from tardis_resilient.core.fleet import Fleet
from tardis_resilient.core.model import events
from tardis_resilient.core.model.drone import StartdPhase
from tardis_resilient.core.orders import Order, OrderKind
from tardis_resilient.host import registry
from tardis_resilient.testing.drones import SLEEPER
from tests.support.clock import now, run_virtually
from tests.support.model import EPOCH

from .daemon import Daemon, Registry
from .faults import Faults
from .layout import Layout
from .referee import Referee, Violation
from .world import LEASE, LONGEST_PAYLOAD, World

TICK = 20
#: Nearly all events are of these kinds. Unless one leads to a decision, the check of
#: the invariants after the next answer of HTCondor is soon enough.
_QUESTIONS = (
    events.RatiosAsked,
    events.MachineStatusAsked,
    events.StatusAsked,
    events.QueueQueryBegan,
    events.CollectorAnswered,
    events.OverlayScheddQueried,
)


class History(logging.Handler):
    """Without a layout, the seed draws one"""

    def __init__(self, seed=0, layout=None):
        super().__init__()
        self.seed, self.random = seed, random.Random(seed)
        self.layout = layout or Layout.drawn(self.random)
        self.referee = Referee(self)
        self.registry = Registry(self.referee.check_down)
        #: how many drones are kept; none to order them by hand
        self.wanted = self.layout.wanted
        #: the faults so far, and our lines in the log
        self.trace, self.log = [], []
        #: kinds of fault that struck; and decisions, by what was before and reason
        self.reached = Counter()
        self.orders = []

    def new_writer(self, registry, started):
        """In place of the journal, which holds only the orders"""
        return SimpleNamespace(
            orders=self.orders,
            **dict.fromkeys(("read_orders", "is_due", "write"), lambda *_: None),
        )

    def give(self, kind, seconds, site="", drones=()):
        """An operator's order"""
        at = EPOCH + now()
        self.orders.append(Order(kind, site, at, at + seconds, "operator", "", drones))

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
        return max(timer, LONGEST_PAYLOAD, LEASE) + site + 3600 + 1800 + 600 + 1500

    def emit(self, record):
        if record.exc_info:
            self.referee.violate("exception", repr(record.exc_info[1]))
        self.log.append(record.getMessage())

    def _checked(self, handle):
        def checked(fleet, event, at):
            outcome = handle(fleet, event, at)
            self.referee.observe(event)
            for unknown in outcome.unknown_transitions:
                self.referee.violate("unknown transition", f"{unknown}, at {event}")
            for decision in outcome.decisions:
                self.reached[decision.before, decision.reason] += 1
                if decision.after is StartdPhase.RELEASED:
                    self.referee.check_release(decision.drone)
                    self.referee.check_pause(OrderKind.SHUTDOWNS, decision.site)
            if outcome.decisions or not isinstance(event, _QUESTIONS):
                for broken in invariants.violations(fleet):
                    self.referee.violate("invariant", f"{broken}, after {event}")
            return outcome

        return checked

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

    async def advance(self, seconds):
        end = now() + seconds
        while now() < end:
            self.faults.tick()
            self.world.tick()
            daemon = self.daemon
            if not daemon.agents and now() >= self._down_until:
                daemon.start()
            if self.wanted and self.random.random() < 0.5:
                self.order(self.wanted - len(daemon.drones.keys() - daemon.cancelled))
            await asyncio.sleep(min(TICK, end - now()) + 1e-3)
            self.referee.tick()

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
            for collector in self.world.collectors:
                collector.hear(uuid)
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
        for schedd in self.world.schedds:
            schedd.on_action = self.referee.check_action
        # A stated limit: to be rid of a second job with a payload, we drain both.
        self.world.on_drain_of_twins = self.referee.excuse
        self.daemon = self._new_daemon(jdl)
        self.faults, self._down_until = Faults(self), 0
        self._inherit_from_stock()
        self.daemon.start()
        await script(self)

    def run(self, script):
        """``script`` is a coroutine function that takes this history"""
        random.seed(self.seed)  # the adapters' jitter
        wall_clock = SimpleNamespace(
            time=lambda: EPOCH + now(),
            monotonic=time.monotonic,
            now=lambda: datetime.fromtimestamp(EPOCH + now()),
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
                patch.multiple(journal_keeper, Writer=self.new_writer, _READ_EVERY=30),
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
    for _ in range(history.random.randint(3, 14)):
        await history.advance(history.random.choice([0.5, 2, 30, 100, 300, 600, 1200]))
        await history.faults.strike()
    await history.settle()


def play(seed):
    """What the history of this seed has reached, and its violation if it has one"""
    history = History(seed)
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

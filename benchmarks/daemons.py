"""Measure the whole daemon in real time, with either factory or with no journal."""

import os
import shutil
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tardis_resilient.testing.daemon import OUR_FACTORY, STOCK_FACTORY, Daemon
from tardis_resilient.testing.processes import wait_until
from tests.support.daemon import HURRY

from .bench import Bench, new_bench
from .meter import HEARTBEAT

#: Logs at WARNING. Notes the CPU time whenever all drones have had one more step.
_PRELUDE = """
import itertools, logging, os
from tardis.agents.batchsystemagent import BatchSystemAgent

logging.disable(logging.INFO)
steps, ask = itertools.count(1), BatchSystemAgent.get_utilisation
in_journal = []

def counted(self, drone_uuid):
    if next(steps) % {drones} == 0:
        with open("heartbeats", "a") as marks:
            print(sum(os.times()[:4]), sum(in_journal), file=marks)
    return ask(self, drone_uuid)

BatchSystemAgent.get_utilisation = counted
"""
_NO_JOURNAL = """
import tardis_resilient.runtime
tardis_resilient.runtime.JournalKeeper = lambda *_: None
"""
#: Notes the CPU time of the calls that do the journal's work.
_TIMED_JOURNAL = """
import time
from tardis_resilient.control.journal_keeper import JournalKeeper, Writer

def timed(call):
    def wrapper(*arguments, **options):
        began = time.thread_time()
        try:
            return call(*arguments, **options)
        finally:
            in_journal.append(time.thread_time() - began)
    return wrapper

JournalKeeper._update_records = timed(JournalKeeper._update_records)
for name in ("write", "read_orders", "has_changed"):
    setattr(Writer, name, timed(getattr(Writer, name)))
"""
_CONTROLLER_READS_NOTHING = """
from cobald.controller.linear import LinearController

LinearController.regulate = lambda *_: None
"""


class Pace(NamedTuple):
    """A pace says how often the controller, the pools and the drones act."""

    heartbeat: int = HEARTBEAT
    prelude: str = ""
    #: whether TARDIS's factory drains no drone of many pools as it restores them
    stock_keeps_many_pools: bool = True


PACES = {
    "Busy controller": Pace(),
    "Silent controller": Pace(prelude=_CONTROLLER_READS_NOTHING),
    "Fast drones": Pace(10, HURRY, stock_keeps_many_pools=False),
}


class Variant(NamedTuple):
    factory: str
    journal: bool = True


FACTORIES = {"TARDIS's": Variant(STOCK_FACTORY), "ours": Variant(OUR_FACTORY)}
JOURNALS = {"without": Variant(OUR_FACTORY, False), "with": Variant(OUR_FACTORY)}


def _daemon(bench: Bench, variant: Variant, drones: int, pace: Pace) -> Daemon:
    folder = Path(tempfile.mkdtemp(dir=bench.pool.folder))
    if bench.registry.exists():
        shutil.copy(bench.registry, folder / "drones.db")
    # TARDIS's factory rounds each pool's share up, even for an error in the last digit.
    several_pools = len(bench.sites) * len(bench.types) > 1
    demand = drones - (several_pools and variant.factory == STOCK_FACTORY)
    prelude = _PRELUDE.format(drones=drones) + pace.prelude
    return Daemon(
        folder,
        bench.config("ours", pace.heartbeat),
        bench.pool.environment,
        demand,
        prelude=prelude + (_TIMED_JOURNAL if variant.journal else _NO_JOURNAL),
        factory=variant.factory,
    )


class Spent(NamedTuple):
    """The CPU seconds that a daemon has spent."""

    #: The whole time of the daemon, and of the tools that it runs.
    total: float
    #: The time in the journal's own calls, without the switches between threads.
    in_journal: float


def _marks(daemon: Daemon) -> list[Spent]:
    assert daemon.alive, daemon.log
    file = daemon.folder / "heartbeats"
    lines = file.read_text().splitlines() if file.exists() else []
    return [Spent(*map(float, line.split())) for line in lines]


def heartbeat(
    drones: int,
    layout: tuple[int, int],
    variants: dict[str, Variant],
    pace: Pace,
    beats: range,
) -> dict[str, Spent]:
    """Return each variant's mean cost per heartbeat. Beat 0 restores the drones.

    :param layout: the number of sites, and of machine types at each
    """
    with new_bench(*layout) as bench, ExitStack() as stack:
        bench.fill(drones, tagged=True)
        bench.run_jobs()
        bench.advertise()
        daemons = {}
        for name, variant in variants.items():
            # Daemons that work at the same moment slow each other down unequally.
            time.sleep(bool(daemons) * pace.heartbeat / len(variants))
            daemons[name] = stack.enter_context(_daemon(bench, variant, drones, pace))
        costs = {}
        for name, daemon in daemons.items():
            marks = wait_until(
                lambda d=daemon: len(found := _marks(d)) > beats[-1] and found,
                "the heartbeats",
                limit=1800,
            )
            pairs = zip(marks[beats[0] - 1], marks[beats[-1]], strict=True)
            costs[name] = Spent(*((end - start) / len(beats) for start, end in pairs))
            states = Counter(daemon.states().values())
            assert states == {"AvailableState": drones}, (name, states, daemon.log)
            assert any(daemon.folder.glob("*.sqlite")) == variants[name].journal
        return costs


def ramp_up(drones: int) -> dict[str, float]:
    """CPU seconds of each from its start, until every drone has its job"""
    costs = {}
    for name, variant in FACTORIES.items():
        with (
            new_bench(1, 1) as bench,
            _daemon(bench, variant, drones, Pace()) as daemon,
        ):
            deadline = time.monotonic() + 900
            while Counter(daemon.states().values()) != {"BootingState": drones}:
                assert daemon.alive and time.monotonic() < deadline, daemon.log
                time.sleep(1)
            # Of all its threads, and of the tools that it has waited for
            stat = Path(f"/proc/{daemon.pid}/stat").read_text().rpartition(")")[2]
            costs[name] = sum(map(int, stat.split()[11:15])) / os.sysconf("SC_CLK_TCK")
            assert len(bench.pool.jobs("ClusterId")) == drones
    return costs

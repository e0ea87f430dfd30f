"""Measure the whole daemon in real time, with either factory or with no journal."""

import os
import shutil
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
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

def counted(self, drone_uuid):
    if next(steps) % {drones} == 0:
        with open("heartbeats", "a") as marks:
            print(sum(os.times()[:4]), file=marks)
    return ask(self, drone_uuid)

BatchSystemAgent.get_utilisation = counted
"""
_NO_JOURNAL = """
import tardis_resilient.runtime
tardis_resilient.runtime.JournalKeeper = lambda *_: None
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
        prelude=prelude + _NO_JOURNAL * (not variant.journal),
        factory=variant.factory,
    )


def _marks(daemon: Daemon) -> list[float]:
    assert daemon.alive, daemon.log
    file = daemon.folder / "heartbeats"
    return [*map(float, file.read_text().split())] if file.exists() else []


def heartbeat(
    drones: int,
    layout: tuple[int, int],
    variants: dict[str, Variant],
    pace: Pace,
    beats: range,
) -> dict[str, float]:
    """Return each variant's mean CPU seconds per heartbeat, with the tools that it
    runs. Beat 0 restores the drones.

    :param layout: the number of sites, and of machine types at each
    """
    with new_bench(*layout) as bench, ExitStack() as stack:
        bench.fill(drones, tagged=True)
        bench.run_jobs()
        bench.advertise()
        daemons = {
            name: stack.enter_context(_daemon(bench, variant, drones, pace))
            for name, variant in variants.items()
        }
        costs = {}
        for name, daemon in daemons.items():
            marks = wait_until(
                lambda d=daemon: len(found := _marks(d)) > beats[-1] and found,
                "the heartbeats",
                limit=1800,
            )
            costs[name] = fmean(marks[beat] - marks[beat - 1] for beat in beats)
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

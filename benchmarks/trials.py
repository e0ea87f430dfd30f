"""What is measured on a real pool. Each trial checks the answers that it gets."""

import asyncio
import gc
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

from tardis.exceptions.tardisexceptions import TardisError
from tardis.interfaces.batchsystemadapter import MachineStatus
from tardis.interfaces.siteadapter import ResourceStatus
from tardis.utilities.attributedict import AttributeDict

from tardis_resilient.testing import daemon
from tests.support.jobs import Wrappers

from . import meter
from .bench import MACHINE_TYPES, Bench, description, uuids
from .meter import HEARTBEAT, Cost

REPEATS = 10
#: The tasks that share the calls of a sweep. They are enough to fill stock's bulks.
CALLERS = 500
#: asks about one drone, and tells whether the answer was right
Question = Callable[[AttributeDict], Awaitable[bool]]
#: The bare query that is the floor of a sweep, by the daemon that answers it.
_FLOORS = {
    "schedd": "condor_q -af JobStatus ClusterId ProcId",
    "collector": "condor_status -af"
    " Name State Activity TardisDroneUuid Cpus TotalSlotCpus",
}


class Sweep(NamedTuple):
    cost: Cost
    #: The cost of the bare query, from the same seconds.
    floor: Cost
    #: The calls that failed. Only those of stock may.
    failed: int = 0


def site_question(bench: Bench) -> Question:
    agents = bench.site_agents()

    async def ask(drone: AttributeDict) -> bool:
        agent = agents[drone["site_name"], drone["machine_type"]]
        reply = await agent.resource_status(drone)
        return bool(
            reply["resource_status"] is ResourceStatus.Booting
            and reply["remote_resource_uuid"] == drone["remote_resource_uuid"]
        )

    return ask


def overlay_question() -> Question:
    agent = daemon.batch_system_agent()

    async def ask(drone: AttributeDict) -> bool:
        uuid = drone["drone_uuid"]
        return bool(
            await agent.get_machine_status(uuid) is MachineStatus.Available
            and await agent.get_allocation(uuid) == 0.75
            and await agent.get_utilisation(uuid) == 0.25
        )

    return ask


async def _ask_all(
    ask: Question, drones: Sequence[AttributeDict], callers: int = CALLERS
) -> int:
    """Gives the number of calls that failed; no answer may be wrong"""
    waiting, failed = iter(drones), 0

    async def call() -> None:
        nonlocal failed
        for drone in waiting:
            try:
                right = await ask(drone)
            except TardisError:
                failed += 1
            else:
                assert right, f"a wrong answer about {drone}"

    await asyncio.gather(*(call() for _ in range(min(callers, len(drones)))))
    return failed


async def _spread(ask: Question, drones: Sequence[AttributeDict]) -> None:
    """One heartbeat, over which the drones' calls are spread evenly"""
    for second in range(HEARTBEAT):
        assert not await _ask_all(ask, drones[second::HEARTBEAT])
        meter.skip(1)


async def _beside_floor(
    bench: Bench,
    served_by: str,
    sweep: Callable[[], Awaitable[int]],
    repeats: int = REPEATS,
    before: Callable[[int], None] = lambda _: None,
) -> Sweep:
    """Measure a sweep and its floor in turns, because the machine's speed drifts.

    The floor comes second, so that work left from the start counts against the sweep.

    :param before: prepares the sweep with this number, and is not measured
    """
    pid = bench.pool.pid(served_by)
    bare = partial(meter.command, *_FLOORS[served_by].split())
    costs, floors, failures = [], [], 0
    for number in range(1, repeats + 1):
        before(number)
        meter.skip(HEARTBEAT)
        spent, failed = await meter.cost(pid, sweep)
        floor, output = await meter.cost(pid, bare)
        assert output.count(b"\n") == len(bench.drones)
        costs.append(spent)
        floors.append(floor)
        failures += failed
    return Sweep(meter.mean(costs), meter.mean(floors), failures)


async def site_sweep(
    bench: Bench, contestant: str, callers: int = CALLERS, *, changes: bool = False
) -> Sweep:
    """With ``changes``, the jobs of one cluster change before each sweep"""
    bench.configure(contestant)
    sweep = partial(_ask_all, site_question(bench), bench.drones, callers)
    if contestant == "stock":  # It keeps nothing between sweeps, and one takes long.
        return await _beside_floor(bench, "schedd", sweep, repeats=1)
    assert not await sweep()
    if changes:
        result = await _beside_floor(bench, "schedd", sweep, before=bench.change_jobs)
    else:
        result = await _beside_floor(bench, "schedd", sweep)
    assert not result.failed
    return result


async def site_sweep_as_in_tardis(bench: Bench, contestant: str) -> Sweep:
    """Each drone has a task that lives from sweep to sweep"""
    bench.configure(contestant)
    ask, heartbeat = site_question(bench), asyncio.Event()
    answers: list[bool] = []
    all_answered = asyncio.Event()

    async def run_drone(drone: AttributeDict) -> None:
        while await heartbeat.wait():
            answers.append(await ask(drone))
            if len(answers) == len(bench.drones):
                all_answered.set()

    async def sweep() -> int:
        heartbeat.set()
        heartbeat.clear()
        await asyncio.wait_for(all_answered.wait(), HEARTBEAT)
        assert all(answers)
        answers.clear()
        all_answered.clear()
        return 0

    assert not await _ask_all(ask, bench.drones)
    tasks = [asyncio.create_task(run_drone(drone)) for drone in bench.drones]
    await asyncio.sleep(0)
    result = await _beside_floor(bench, "schedd", sweep)
    assert not any(task.done() for task in tasks)
    return result


async def first_sweep(bench: Bench) -> Cost:
    """After a restart of TARDIS: our adapters are made, and read the registry"""

    async def restart() -> None:
        assert not await _ask_all(site_question(bench), bench.drones)

    costs = []
    for _ in range(REPEATS):
        bench.configure("ours")
        costs.append((await meter.cost(bench.pool.pid("schedd"), restart))[0])
    return meter.mean(costs)


async def overlay_sweep(bench: Bench, contestant: str) -> Sweep:
    bench.configure(contestant)
    ask = overlay_question()

    def empty_stocks_cache(_: int) -> None:
        nonlocal ask
        if contestant == "stock":  # Its cache goes by the wall clock.
            ask = overlay_question()

    async def sweep() -> int:
        return await _ask_all(ask, bench.drones)

    assert not await sweep()
    result = await _beside_floor(bench, "collector", sweep, before=empty_stocks_cache)
    assert not result.failed
    return result


async def _both_adapters(bench: Bench, heartbeats: int) -> Question:
    """From a restart of TARDIS on"""
    bench.configure("ours")
    site, overlay = site_question(bench), overlay_question()

    async def ask(drone: AttributeDict) -> bool:
        return await site(drone) and await overlay(drone)

    for _ in range(heartbeats):
        await _spread(ask, bench.drones)
    return ask


async def queries(bench: Bench, heartbeats: int) -> tuple[int, int]:
    """Runs of ``condor_q`` and of ``condor_status`` in this many heartbeats"""
    wrappers = Wrappers(bench.pool.folder, bench.pool.htcondor.programs)
    with patch.dict(os.environ, PATH=wrappers.path(os.environ["PATH"])):
        ask = await _both_adapters(bench, 1)
        site, overlay = map(wrappers.count, ("condor_q", "condor_status"))
        for _ in range(heartbeats):
            await _spread(ask, bench.drones)
    return site(), overlay()


async def stall(bench: Bench) -> tuple[float, float, float]:
    """Last comes one full garbage collection before the adapters exist"""
    began = time.process_time()
    gc.collect()
    without_us = time.process_time() - began
    return *await meter.longest_stall(_both_adapters(bench, 5)), without_us


async def memory(bench: Bench) -> tuple[int, int]:
    return await meter.memory(partial(_both_adapters, bench, 3))


async def submit_and_remove(bench: Bench, contestant: str, count: int) -> Cost:
    async def through_tardis() -> None:
        bench.configure(contestant)
        agent = bench.site_agents()[daemon.SITE, MACHINE_TYPES[0]]
        replies = await asyncio.gather(*map(agent.deploy_resource, drones))
        for drone, reply in zip(drones, replies, strict=True):
            drone.update(reply)
        assert len({drone.remote_resource_uuid for drone in drones}) == count
        await asyncio.gather(*map(agent.terminate_resource, drones))

    async def bare() -> None:
        jobs = description(uuids(count), tagged=False)
        output = await meter.command("condor_submit", "-terse", stdin=jobs)
        await meter.command("condor_rm", output.decode().partition(".")[0])

    drones = [daemon.attributes(uuid) for uuid in uuids(count)]
    work = bare if contestant == "floor" else through_tardis
    spent, _ = await meter.cost(bench.pool.pid("schedd"), work)
    assert not bench.pool.jobs("ClusterId", where="JobStatus != 3")
    return spent

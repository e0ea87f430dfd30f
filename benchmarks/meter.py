"""CPU time, event-loop stalls and memory"""

import asyncio
import gc
import math
import os
import resource
import statistics
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, NamedTuple, TypeVar
from unittest.mock import patch

from tardis_resilient import clock
from tardis_resilient.control import journal_keeper
from tardis_resilient.testing import processes
from tests.support.clock import cancel_other_tasks

T = TypeVar("T")
HEARTBEAT = 60


class Cost(NamedTuple):
    """Seconds"""

    client: float
    daemon: float
    wall: float

    @property
    def cpu(self) -> float:
        return self.client + self.daemon


class _Loop(asyncio.SelectorEventLoop):
    skipped = 0.0

    def time(self) -> float:
        return super().time() + self.skipped


def skip(seconds: float) -> None:
    """Move the adapters' clock on, in place of waiting"""
    loop = asyncio.get_running_loop()
    assert isinstance(loop, _Loop)
    loop.skipped += seconds


def run(work: Coroutine[Any, Any, T]) -> T:
    gc.collect()
    loop = _Loop()
    asyncio.set_event_loop(loop)
    try:
        # Skipped time would look like a file system that hangs, or like a standstill.
        with (
            patch.object(journal_keeper, "_HUNG_AFTER", math.inf),
            patch.object(clock, "_SHORTEST_STANDSTILL", math.inf),
        ):
            return loop.run_until_complete(work)
    finally:
        loop.run_until_complete(cancel_other_tasks())
        loop.close()


def _client() -> float:
    """This process, the tools that it has run, and the bindings' workers"""
    tools = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + tools.ru_utime + tools.ru_stime


def _workers() -> float:
    return sum(map(processes.cpu_seconds, processes.children(os.getpid(), "worker.py")))


def _at_rest(daemon: int) -> float:
    """The daemon's CPU time once it is done, and has collected its forks"""
    before = -1.0
    while (after := processes.cpu_seconds(daemon)) - before > 0.001:
        before = after
        time.sleep(0.1)
    return after


async def cost(daemon: int, work: Callable[[], Awaitable[T]]) -> tuple[Cost, T]:
    served, workers = _at_rest(daemon), _workers()
    client, began = _client(), time.perf_counter()
    result = await work()
    client, wall = _client() - client, time.perf_counter() - began
    return Cost(client + _workers() - workers, _at_rest(daemon) - served, wall), result


def mean(costs: Iterable[Cost]) -> Cost:
    """Not the median, which would hide the garbage collector's occasional runs"""
    return Cost(*map(statistics.fmean, zip(*costs, strict=True)))


async def longest_stall(work: Awaitable[object]) -> tuple[float, float]:
    """The most CPU seconds that one turn of the event loop takes meanwhile, without
    and with the pauses of Python's garbage collector"""
    paused = since = 0.0

    def note(phase: str, _: object) -> None:
        nonlocal paused, since
        if phase == "start":
            since = time.process_time()
        else:
            paused += time.process_time() - since

    task, own, whole = asyncio.ensure_future(work), 0.0, 0.0
    gc.callbacks.append(note)
    while not task.done():
        time.sleep(0.001)  # Otherwise the thread that reads the registry can starve.
        began, before = time.process_time(), paused
        await asyncio.sleep(0)
        turn = time.process_time() - began
        own, whole = max(own, turn - (paused - before)), max(whole, turn)
    gc.callbacks.remove(note)
    task.result()
    return own, whole


async def memory(work: Callable[[], Awaitable[object]]) -> tuple[int, int]:
    """Bytes that ``work`` keeps allocated, and the most that it has at any time"""
    tracemalloc.start()
    try:
        _kept_alive = await work()
        gc.collect()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


async def command(*argv: str, stdin: str = "") -> bytes:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe)
    output, _ = await process.communicate(stdin.encode())
    assert process.returncode == 0, argv
    return output

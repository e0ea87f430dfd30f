"""When to call the outside: with a timeout, once for all, and not while it is down"""

import asyncio
import logging
import math
import random
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from .failures import Failure, Refused, Timeout
from .wording import format_duration

logger = logging.getLogger("cobald.runtime.tardis.resilient")

T = TypeVar("T")
R = TypeVar("R")

#: drones woken per turn of the event loop, so that 10,000 of them do not stall it
_WAKE_AT_ONCE = 500
#: but not a line number, as in ``drone.jdl:9:``
_NUMBER = re.compile(r"(?<![:\w])[0-9a-f]*\d[0-9a-f]*\b")
#: the event loop keeps only weak references to its tasks
_tasks: set["asyncio.Task[Any]"] = set()


def now() -> float:
    """Monotonic seconds, by the event loop's clock if there is one"""
    try:
        return asyncio.get_running_loop().time()
    except RuntimeError:
        return time.monotonic()


def wall_time() -> float:
    """Seconds since the epoch, for what an operator reads or orders"""
    return time.time()


def as_failure(error: Exception) -> Failure:
    """``error`` itself, or a stand-in for a bug of ours, which must not end COBalD"""
    if isinstance(error, Failure):
        return error
    logger.error("Unexpected error; please report it", exc_info=error)
    return Failure(f"unexpected {error!r}")


def _release(task: "asyncio.Task[Any]") -> None:
    _tasks.discard(task)
    if not task.cancelled():
        task.exception()  # or asyncio would log it


def _start(work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    task = asyncio.get_running_loop().create_task(work)
    _tasks.add(task)
    task.add_done_callback(_release)
    return task


def _report_bug(task: "asyncio.Task[Any]") -> None:
    if not task.cancelled() and isinstance(error := task.exception(), Exception):
        as_failure(error)


def spawn(work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    """Run ``work`` in the background, where nobody has to collect its failure"""
    task = _start(work)
    task.add_done_callback(_report_bug)
    return task


def running(task: "asyncio.Task[Any] | None") -> bool:
    return task is not None and not task.done()


class Background:
    """Endless work that begins as soon as there is an event loop"""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]]):
        self._work = work
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        if not running(self._task):
            with suppress(RuntimeError):
                asyncio.get_running_loop()
                self._task = spawn(self._work())


class Alarm:
    """Lets one task sleep until a time, or until there is work for it"""

    def __init__(self) -> None:
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, until: float | None = None) -> None:
        self._waiter = asyncio.get_running_loop().create_future()
        left = None if until is None else max(until - now(), 0)
        await asyncio.wait([self._waiter], timeout=left)


async def within(seconds: float, work: Coroutine[Any, Any, T], what: str) -> T:
    """The result of ``work``; unlike ``wait_for``, no wait for its cancellation"""
    task = _start(work)
    try:
        await asyncio.wait([task], timeout=seconds)
        if not task.done():
            raise Timeout(f"{what} gave no answer within {format_duration(seconds)}")
        return task.result()
    finally:
        task.cancel()


def _cause(failure: Failure) -> tuple[object, ...]:
    """Equal for failures that need no second line in the log.

    A daemon that is down fails in many words. A refusal's words name a mistake, but
    for its counts and ids.
    """
    words = _NUMBER.sub("", str(failure)) if isinstance(failure, Refused) else ""
    return type(failure), failure.remedy, words


class RateLimit:
    """For log lines: one about each subject in so many seconds"""

    def __init__(self, every: float):
        self._every = every
        self._next: dict[object, float] = {}

    def allows(self, subject: object, at: float) -> bool:
        if allowed := at >= self._next.get(subject, -math.inf):
            self._next[subject] = at + self._every
        return allowed


class FailureStreak:
    """A run of failures of one thing: logged once a cause, retried ever less often.

    :param what: the thing, as in "Cannot ..."
    :param meanwhile: what we do about it
    :param interval: the usual seconds between tries; pauses go from half to four
        times that. 0 if others set the pace.
    """

    def __init__(
        self, what: str, meanwhile: str, interval: float, level: int = logging.WARNING
    ):
        self.what, self.meanwhile, self.interval = what, meanwhile, interval
        self.failure: Failure | None = None
        self.retry_at = -math.inf
        self._level = level
        self._count = 0
        self._since = 0.0

    @property
    def lasted(self) -> float:
        """Return the seconds since the outage began, or 0 if there is no outage."""
        return 0 if self.failure is None else now() - self._since

    def check(self) -> None:
        """Raise the last failure, unless it is time for another try"""
        if self.failure is not None and now() < self.retry_at:
            raise self.failure.again()

    def failed(self, error: Exception) -> Failure:
        failure = as_failure(error).again()
        pause = self.interval * 2 ** min(self._count - 1, 2) * random.uniform(0.75, 1)
        if self.failure is None:
            self._since = now()
        last = self.failure
        known = last is not None and _cause(last) == _cause(failure)
        logger.log(
            logging.DEBUG if known else self._level,
            "Cannot %s: %s. %s%s.",
            *(self.what, failure.explained, self.meanwhile),
            f"; next try in {format_duration(pause)} at the earliest" if pause else "",
        )
        self.failure, self.retry_at = failure, now() + pause
        self._count += 1
        return failure

    def over(self) -> None:
        if self.failure is not None:
            lasted = format_duration(self.lasted)
            level = min(self._level, logging.WARNING)
            logger.log(level, "Can %s again, after %s.", self.what, lasted)
        self.failure, self._count = None, 0


class Refresher:
    """Runs ``fetch`` once per ``interval`` for all who ask, and shares its failure"""

    def __init__(
        self,
        fetch: Callable[[], Awaitable[None]],
        interval: float,
        outage: FailureStreak,
    ):
        self.interval = interval
        self.outage = outage
        #: when the last good fetch ended; before the first, when we started
        self.answered = now()
        self._fetch = fetch
        self._due = -math.inf
        self._begun = self._ended = 0
        self._waiters: list[asyncio.Future[None]] = []
        self._flight: asyncio.Task[None] | None = None
        self._poller = Background(self._poll)
        self._retired = False

    def start(self) -> None:
        """Keep refreshing while nobody asks, as soon as there is an event loop"""
        if not self._retired:
            self._poller.start()

    def retire(self) -> None:
        """From now on, refresh only when asked"""
        self._retired = True

    async def _poll(self) -> None:
        while not self._retired:
            with suppress(Failure):
                await self.current()
            await asyncio.sleep(self._due - now())

    async def refresh_if_due(self) -> None:
        """If it is time for a fetch, wait for its end, good or bad"""
        if now() >= self._due:
            await self._join(0)

    async def current(self) -> None:
        """Return once the last answer is a good and recent one"""
        await self.refresh_if_due()
        if self.outage.failure is not None:
            raise self.outage.failure.again()

    async def renew(self, pause: float) -> None:
        """Return after a fetch that begins later, and ``pause`` after the last"""
        wanted = self._begun + 1
        while self._ended < wanted:
            self.outage.check()
            await self._join(self.answered + pause - now())
        await self.current()

    def _join(self, delay: float) -> "asyncio.Future[None]":
        self.start()
        if not running(self._flight):
            self._flight = spawn(self._refresh(delay))
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        return waiter

    async def _refresh(self, delay: float) -> None:
        await asyncio.sleep(delay)
        self._begun += 1
        try:
            await self._fetch()
        except Exception as error:
            self.outage.failed(error)
            self._due = self.outage.retry_at
        else:
            self.outage.over()
            self.answered = now()
            self._due = self.answered + self.interval
        self._ended = self._begun
        waiters, self._waiters, self._flight = self._waiters, [], None
        for number, waiter in enumerate(waiters, 1):
            if not waiter.done():
                waiter.set_result(None)
            if number % _WAKE_AT_ONCE == 0:
                await asyncio.sleep(0)


class Batcher(Generic[T, R]):
    """Gathers single calls into bulk calls, and runs these one after the other.

    :param bulk: gives one result or failure per item, or raises for all
    """

    def __init__(
        self,
        bulk: Callable[[Sequence[T]], Awaitable[Sequence[R | Failure]]],
        size: int,
        delay: float,
    ):
        self._bulk, self._size, self._delay = bulk, size, delay
        self._waiting: deque[tuple[T, float, asyncio.Future[R | Failure]]] = deque()
        self._full = Alarm()
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, item: T) -> R:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((item, now(), future))
        if not running(self._task):
            self._task = spawn(self._work())
        elif len(self._waiting) >= self._size:
            self._full.ring()
        result: R | Failure = await future
        if isinstance(result, Failure):
            raise result.again()
        return result

    async def _work(self) -> None:
        while self._waiting:
            if len(self._waiting) < self._size:
                await self._full.wait(self._waiting[0][1] + self._delay)
            count = min(self._size, len(self._waiting))
            taken = [self._waiting.popleft() for _ in range(count)]
            batch = [(item, future) for item, _, future in taken if not future.done()]
            results: Sequence[R | Failure]
            try:
                results = await self._bulk([item for item, _ in batch]) if batch else []
            except Exception as error:
                results = [as_failure(error)] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
            await asyncio.sleep(0)

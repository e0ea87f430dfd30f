"""Tools for calling the outside: timeouts, shared queries, bulk calls and retries."""

import asyncio
import logging
import math
import random
import re
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from traceback import walk_tb
from typing import Any, Generic, TypeVar

from .clock import now
from .failures import Failure, Refused, Timeout
from .wording import format_duration

logger = logging.getLogger("cobald.runtime.tardis.resilient")

T = TypeVar("T")
R = TypeVar("R")

#: We wake this many waiting drones in one turn of the event loop, so as not to stall
#: it.
_WAKE_AT_ONCE = 500
#: A timer of the event loop may fire this many seconds early.
_TIMER_PRECISION = 0.001
#: Matches a count or an id in a message, but not a line number as in ``drone.jdl:9:``.
_NUMBER = re.compile(r"(?<![:\w])[0-9a-f]*\d[0-9a-f]*\b")
#: Keeps our tasks alive, because the event loop has only weak references to them.
_tasks: set["asyncio.Task[Any]"] = set()


class RateLimit:
    """Allows one log line about each subject in this many seconds."""

    def __init__(self, every: float):
        self._every = every
        self._next: dict[object, float] = {}

    def allows(self, subject: object, at: float) -> bool:
        if allowed := at >= self._next.get(subject, -math.inf):
            self._next[subject] = at + self._every
        return allowed


#: Limits the log lines about our bugs, which can strike each drone at each heartbeat.
_bug_log_limit = RateLimit(3600)


def as_failure(error: Exception) -> Failure:
    """Return the error as a ``Failure``.

    Any other error is our bug, and is logged once an hour for each type and place.
    """
    if isinstance(error, Failure):
        return error
    places = [(frame.f_code, line) for frame, line in walk_tb(error.__traceback__)]
    if _bug_log_limit.allows((type(error), *places[-1:]), now()):
        logger.error(
            "Unexpected error; please report it. Drones keep their state, and we log"
            " this error once an hour.",
            exc_info=error,
        )
    return Failure(f"unexpected {error!r}")


def _forget(task: "asyncio.Task[Any]") -> None:
    _tasks.discard(task)
    if not task.cancelled():
        task.exception()  # Otherwise asyncio logs that nobody has read it.


def _start(work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    task = asyncio.get_running_loop().create_task(work)
    _tasks.add(task)
    task.add_done_callback(_forget)
    return task


def _report_bug(task: "asyncio.Task[Any]") -> None:
    if not task.cancelled() and isinstance(error := task.exception(), Exception):
        as_failure(error)


def spawn(work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    """Run ``work`` in the background. Nobody has to collect its ``Failure``."""
    task = _start(work)
    task.add_done_callback(_report_bug)
    return task


def running(task: "asyncio.Task[Any] | None") -> bool:
    return task is not None and not task.done()


class Background:
    """Endless work in one task. ``start`` does nothing until an event loop runs."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]]):
        self._work = work
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        if not running(self._task):
            with suppress(RuntimeError):
                asyncio.get_running_loop()
                self._task = spawn(self._work())


class Alarm:
    """Lets one task sleep until a given time, or until another task has work for it."""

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
    """Return the result of ``work``, or raise ``Timeout`` after this many seconds.

    Unlike ``asyncio.wait_for``, this does not wait until the cancelled work has ended.

    :param what: the name of what is called, for the message of the ``Timeout``
    """
    task, deadline = _start(work), now() + seconds
    try:
        await asyncio.wait([task], timeout=seconds)
        while not task.done() and (left := deadline - now()) > _TIMER_PRECISION:
            await asyncio.wait([task], timeout=left)  # We have stood still meanwhile.
        if not task.done():
            raise Timeout(f"{what} gave no answer within {format_duration(seconds)}")
        return task.result()
    finally:
        task.cancel()


def _cause(failure: Failure) -> tuple[object, ...]:
    """Return a value that is equal for two failures if one log line is enough for both.

    A daemon that is down gives many different messages, so we ignore the message. But
    the message of a refusal names a mistake, so it counts, apart from its numbers.
    """
    words = _NUMBER.sub("", str(failure)) if isinstance(failure, Refused) else ""
    return type(failure), failure.remedy, words


class FailureStreak:
    """Logs a run of failures of one kind of call, and says when to try again.

    Each new cause is logged once. The delay between tries grows from half of
    ``interval`` to four times ``interval``. Whether a schedd or a collector counts as
    down is not decided here, but in ``core/model/outage.py``.

    :param what: the call, to complete "Cannot ..."
    :param meanwhile: a sentence that says what we do while the call fails
    :param interval: the usual seconds between tries, or 0 if the caller times them
    """

    def __init__(
        self, what: str, meanwhile: str, interval: float, level: int = logging.WARNING
    ):
        self._what, self._meanwhile, self.interval = what, meanwhile, interval
        #: The last failure. None if the last try has worked.
        self.failure: Failure | None = None
        #: When the next try is due.
        self.retry_at = -math.inf
        self._level = level
        self._count = 0
        self._since = 0.0

    def raise_until_retry(self) -> None:
        """Raise the last failure again, unless it is time for another try."""
        if self.failure is not None and now() < self.retry_at:
            raise self.failure.again()

    def failed(self, error: Exception) -> Failure:
        """Note a failed try, and return the error as a ``Failure``."""
        failure = as_failure(error).again()
        delay = self.interval * 2 ** min(self._count - 1, 2) * random.uniform(0.75, 1)
        if self.failure is None:
            self._since = now()
        last = self.failure
        known = last is not None and _cause(last) == _cause(failure)
        logger.log(
            logging.DEBUG if known else self._level,
            "Cannot %s: %s. %s%s.",
            self._what,
            failure.explained,
            self._meanwhile,
            f"; next try in {format_duration(delay)} at the earliest" if delay else "",
        )
        self.failure, self.retry_at = failure, now() + delay
        self._count += 1
        return failure

    def over(self) -> None:
        """Note a try that has worked."""
        if self.failure is not None:
            lasted = format_duration(now() - self._since)
            level = min(self._level, logging.WARNING)
            logger.log(level, "Can %s again, after %s.", self._what, lasted)
        self.failure, self._count = None, 0


class Refresher:
    """Runs ``fetch`` once per ``interval``. All who ask meanwhile share that run."""

    def __init__(
        self,
        fetch: Callable[[], Awaitable[None]],
        interval: float,
        streak: FailureStreak,
    ):
        self.interval = interval
        self.streak = streak
        #: When the last fetch that worked has ended. Before the first, when we began.
        self.answered = now()
        self._fetch = fetch
        self._due = -math.inf
        #: Whether ``expire`` was called since the last fetch began.
        self._expired = False
        #: The numbers of the fetches that have begun and ended so far.
        self._begun = self._ended = 0
        self._waiters: list[asyncio.Future[None]] = []
        self._fetching: asyncio.Task[None] | None = None
        self._poller = Background(self._poll)
        self._retired = False

    def start(self) -> None:
        """Keep refreshing even while nobody asks, once an event loop runs."""
        if not self._retired:
            self._poller.start()

    def retire(self) -> None:
        """From now on, refresh only when somebody asks."""
        self._retired = True

    async def _poll(self) -> None:
        while not self._retired:
            await self.refresh_if_due()
            await asyncio.sleep(max(self._due - now(), _TIMER_PRECISION))

    def expire(self) -> None:
        """Fetch again, because the last answer, or the one under way, is too old."""
        self._due, self._expired = -math.inf, True

    def is_due(self) -> bool:
        # Each drone asks this, so we read the clock only until a fetch is due. The
        # benchmark of the status sweep shows the difference.
        if self._due > -math.inf and now() >= self._due:
            self._due = -math.inf
        return self._due == -math.inf

    async def refresh_if_due(self) -> None:
        if self.is_due():
            await self.refresh()

    async def renew(self, delay: float) -> None:
        """Wait for a fetch that begins after this call, and raise its failure.

        :param delay: the least seconds from the last answer to that fetch
        """
        wanted = self._begun + 1
        while self._ended < wanted:
            self.streak.raise_until_retry()
            await self.refresh(self.answered + delay - now())
        await self.refresh_if_due()
        if self.streak.failure is not None:
            raise self.streak.failure.again()

    def refresh(self, delay: float = 0) -> "asyncio.Future[None]":
        """Start a fetch unless one runs. Return a future for its end, good or bad."""
        self.start()
        if not running(self._fetching):
            self._fetching = spawn(self._fetch_and_wake(delay))
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        return waiter

    async def _fetch_current(self) -> None:
        self._expired = False
        await self._fetch()
        if self._expired:
            await self._fetch()

    async def _fetch_and_wake(self, delay: float) -> None:
        await asyncio.sleep(delay)
        self._begun += 1
        try:
            await self._fetch_current()
        except Exception as error:
            self.streak.failed(error)
            self._due = self.streak.retry_at
        else:
            self.streak.over()
            self.answered = now()
            self._due = self.answered + self.interval
        self._ended = self._begun
        waiters, self._waiters, self._fetching = self._waiters, [], None
        for number, waiter in enumerate(waiters, 1):
            if not waiter.done():
                waiter.set_result(None)
            if number % _WAKE_AT_ONCE == 0:
                await asyncio.sleep(0)


class Batcher(Generic[T, R]):
    """Gathers single calls into bulk calls, and runs those one after the other.

    :param bulk: returns a result or a failure for each item, or raises for all items
    :param size: the most items in one bulk
    :param delay: the seconds for which an item waits for its bulk to fill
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

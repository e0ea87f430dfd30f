"""Write TARDIS's registry in the background, so that a locked file ends no daemon.

The SQL statements are those of TARDIS's plugin ``SqliteRegistry``. One task executes
them in batches. The same task *polls* the registry for rows that another process has
set to ``DrainState``, which is how TARDIS's REST service asks for a drain.

No connection is kept open, because the REST service needs the file to itself when it
starts.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from tardis.configuration.configuration import Configuration
from tardis.resources.drone import Drone

from .. import blocking
from ..clock import now
from ..failures import Failure
from ..host import registry
from ..host.registry_plugin import InterceptedRegistry, Statement, rebuild
from ..pacing import Alarm, Background, FailureStreak, RateLimit
from ..settings import SettingsError
from ..telemetry import metrics

logger = logging.getLogger("cobald.runtime.tardis.resilient")

T = TypeVar("T")

_PLUGIN = "SqliteRegistry"
#: The least seconds between two polls.
_MIN_POLL_INTERVAL = 1
#: The most seconds between two polls.
_MAX_POLL_INTERVAL = 10
#: The seconds after which a write counts as hung. SQLite waits 5 seconds for a lock.
_HUNG_AFTER = 15
#: Words in SQLite's messages for the errors that can go away by themselves.
_TEMPORARY_ERRORS = ("locked", "full", "disk I/O error")
#: The errors that concern one statement, and not the whole file.
_STATEMENT_ERRORS = (
    sqlite3.IntegrityError,
    sqlite3.InterfaceError,
    sqlite3.ProgrammingError,
)


class _Write(NamedTuple):
    """A statement that is not written yet."""

    statement: Statement
    #: The future on which a new drone waits for its row. None for any other drone.
    inserted: "asyncio.Future[None] | None"


class _Result(NamedTuple):
    """What one transaction has found out."""

    #: The uuids of the drones whose row was in ``DrainState``.
    to_drain: set[str]
    #: The error for each drone whose statement SQLite has refused.
    refused: dict[str, Exception]


class Recorder(InterceptedRegistry):
    """The stand-in that drones notify in place of TARDIS's ``SqliteRegistry``.

    A new drone waits until its row is written, so that no job is submitted that a
    restart would forget. Other drones never wait. Only the latest statement of each
    drone is kept.
    """

    def __init__(self) -> None:
        _wait_until_usable(super().__init__)
        self._path = Configuration().Plugins.SqliteRegistry.db_file
        #: The uuids of the drones whose row we have seen in ``DrainState``.
        self.asked_to_drain: set[str] = set()
        #: A live view of each pool's drones, from which we rebuild a deleted registry.
        self.pools: list[Collection[Drone]] = []
        #: The writes for the next transaction, by uuid. The oldest comes first, because
        #: a job id is unique in the registry and can pass from one drone to another.
        self._waiting: dict[str, _Write] = {}
        #: The writes of the transaction that is running.
        self._writing: dict[str, _Write] = {}
        #: The writes that SQLite has refused. They are tried again with each poll.
        self._refused: dict[str, _Write] = {}
        self._needs_rebuild = False
        self._poll_interval: float = _MAX_POLL_INTERVAL
        self._alarm = Alarm()
        self._refusal_log_limit = RateLimit(3600)
        self._worker = Background(self._run)
        self._outage = FailureStreak(
            f"use the registry {self._path}",
            "Running drones go on, and new ones wait",
            1,
            logging.ERROR,
        )
        metrics.watch_plugin(
            _PLUGIN,
            lambda: len(self._waiting) + len(self._writing) + len(self._refused),
        )

    def get_resources(self, site_name: str, machine_type: str) -> list[dict[str, Any]]:
        """Return the rows of one pool's drones. Call this only during the start."""
        read = partial(super().get_resources, site_name, machine_type)
        return _wait_until_usable(read)

    def poll_at_least_every(self, seconds: float) -> None:
        self._poll_interval = min(max(seconds, _MIN_POLL_INTERVAL), self._poll_interval)

    def start(self) -> None:
        self._worker.start()

    @property
    def works(self) -> bool:
        """Return False from a failure of the registry until the next success."""
        return self._outage.failure is None

    async def intercept(self, statement: Statement) -> None:
        """Queue a statement in place of any earlier statement of the same drone."""
        inserted = None
        if statement.state == "RequestState":
            inserted = asyncio.get_running_loop().create_future()
        self._refused.pop(statement.uuid, None)
        self._waiting.pop(statement.uuid, None)  # The new write goes to the end.
        self._waiting[statement.uuid] = _Write(statement, inserted)
        self._worker.start()
        self._alarm.ring()
        if inserted is not None:
            await asyncio.shield(inserted)

    async def _run(self) -> None:
        """Run a transaction whenever writes are waiting or a poll is due."""
        next_poll = now()
        while True:
            if not self._waiting:
                await self._alarm.wait(next_poll)
            self._writing, self._waiting = self._waiting, {}
            if poll := now() >= next_poll:
                self._writing |= self._refused
                self._refused = {}
            try:
                if self._needs_rebuild:
                    await self._rebuild()
                result = await blocking.run_to_the_end(
                    partial(self._transaction, self._writing, poll=poll),
                    hung_after=_HUNG_AFTER,
                    on_hang=self._note_failure,
                    executor=self.thread_pool_executor,
                )
            except Exception as error:
                self._needs_rebuild |= "no such table" in str(error)
                self._note_failure(Failure(str(error)))
                self._waiting = self._not_superseded() | self._waiting
                self._writing = {}
                await asyncio.sleep(self._outage.retry_at - now())
                continue
            self._outage.over()
            self._finish_writes(result)
            if poll:
                next_poll = now() + self._poll_interval

    async def _rebuild(self) -> None:
        count = await rebuild(chain.from_iterable(self.pools))
        self._needs_rebuild = False
        logger.warning(
            "The registry %s was deleted or emptied. We have written it again, with the"
            " %d drones that we know.",
            self._path,
            count,
        )

    def _not_superseded(self) -> dict[str, _Write]:
        """Return the writes of the transaction whose drones have no newer write."""
        return {
            u: write for u, write in self._writing.items() if u not in self._waiting
        }

    def _note_failure(self, failure: Failure) -> None:
        metrics.plugin_failures.add(1, plugin=_PLUGIN)
        self._outage.failed(failure)

    def _transaction(self, writes: Mapping[str, _Write], *, poll: bool) -> _Result:
        """Execute the writes in one transaction. This call blocks.

        Each row is read before it is written. Otherwise our write could overwrite a
        request for a drain that no poll has seen yet.
        """
        result = _Result(to_drain=set(), refused={})
        with self.connect() as connection:
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if poll:
                result.to_drain.update(registry.drones_in(connection, "DrainState"))
            for uuid, (statement, inserted) in writes.items():
                state = registry.state_of(connection, uuid)
                if state == "DrainState":
                    result.to_drain.add(uuid)
                if state is not None and inserted is not None:
                    continue  # An earlier try has inserted the row, but seemed to fail.
                try:
                    statement.execute(connection)
                except _STATEMENT_ERRORS as error:
                    result.refused[uuid] = error
        return result

    def _finish_writes(self, result: _Result) -> None:
        """Wake the new drones after a transaction, and keep the refused writes."""
        self.asked_to_drain |= result.to_drain
        for uuid, write in self._not_superseded().items():
            if write.inserted is not None:
                write.inserted.set_result(None)
            elif write.statement.state == "DownState":
                self.asked_to_drain.discard(uuid)
            if (error := result.refused.get(uuid)) is not None:
                self._refused[uuid] = write
                metrics.plugin_failures.add(1, plugin=_PLUGIN)
                if self._refusal_log_limit.allows(None, now()):
                    logger.error(
                        "The registry refuses the state of drone %s: %s. Another drone"
                        " may still hold its job id. We keep trying.",
                        uuid,
                        error,
                    )
        self._writing = {}


def _wait_until_usable(use_registry: Callable[[], T]) -> T:
    """Return the result of a call, and try again while the registry is locked or full.

    The daemon cannot start without the drones in the registry, so this wait blocks the
    start. Any error that cannot go away by itself stops the start.
    """
    outage = FailureStreak(
        "open the registry", "The start waits for it", 0, logging.ERROR
    )
    while True:
        try:
            result = use_registry()
        except sqlite3.Error as error:
            if not any(words in str(error) for words in _TEMPORARY_ERRORS):
                raise SettingsError(f"Plugins.{_PLUGIN}.db_file: {error}") from None
            outage.failed(Failure(str(error)))
            time.sleep(1)
            if _was_interrupted():
                raise KeyboardInterrupt from None
        else:
            outage.over()
            return result


def _was_interrupted() -> bool:
    """Return whether the daemon has had a SIGINT.

    From Python 3.11 on, SIGINT only cancels the main task of the event loop. That has
    no effect while the start blocks the loop.
    """
    # There may be no event loop, and Python 3.10 lacks ``cancelling``.
    with suppress(RuntimeError, AttributeError):
        return any(task.cancelling() for task in asyncio.all_tasks())
    return False

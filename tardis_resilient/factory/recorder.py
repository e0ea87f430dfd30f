"""TARDIS's registry plugin, whose statements are written in the background.

No connection is kept open: TARDIS's REST service needs the file to itself as it starts.
"""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tardis.plugins.sqliteregistry import SqliteRegistry
from tardis.resources.drone import Drone

from .. import blocking
from ..failures import Failure
from ..pacing import Alarm, Background, FailureStreak, RateLimit, now
from ..settings import SettingsError
from ..telemetry import metrics

logger = logging.getLogger("cobald.runtime.tardis.resilient")

T = TypeVar("T")

_NAME = "SqliteRegistry"
#: the least and the most seconds between two looks for drones that are to be drained
_LOOKS = 1, 10
#: seconds after which a write counts as hung; SQLite waits 5 for a lock
_PATIENCE = 15
#: SQLite's words for what can pass by itself
_PASSING = ("locked", "full", "disk I/O error")
_ABOUT_ONE_ROW = (
    sqlite3.IntegrityError,
    sqlite3.InterfaceError,
    sqlite3.ProgrammingError,
)
_ROWS = "FROM Resources JOIN ResourceStates USING (state_id)"
_STATE_OF = f"SELECT state {_ROWS} WHERE drone_uuid = ?"
_TO_DRAIN = f"SELECT drone_uuid {_ROWS} WHERE state = 'DrainState'"


class _Statement(NamedTuple):
    sql: str
    parameters: Mapping[str, Any]
    #: for a new row, for which its drone waits
    inserted: "asyncio.Future[None] | None"


class _Exchanged(NamedTuple):
    """By drone uuid"""

    to_drain: set[str]
    refused: dict[str, Exception]


class Recorder(SqliteRegistry):
    """A new drone waits for its row, so that no job is submitted without one. Other
    drones never wait, and only the latest statement of each is kept."""

    def __init__(self) -> None:
        _at_the_start(super().__init__)
        #: drones whose row has been set to DrainState, as TARDIS's REST service does
        self.asked_to_drain: set[str] = set()
        #: by drone, the oldest first, as one drone's job id can pass to another
        self._waiting: dict[str, _Statement] = {}
        self._writing: dict[str, _Statement] = {}
        #: those that broke a constraint: they are tried again with each look
        self._refused: dict[str, _Statement] = {}
        #: live views of each pool's drones, from which a lost file is written again
        self.pools: list[Collection[Drone]] = []
        self._is_lost = False
        self._between_looks: float = _LOOKS[1]
        self._alarm, self._refusals = Alarm(), RateLimit(3600)
        self._worker = Background(self._keep_up)
        self._outage = FailureStreak(
            f"use the registry {self._db_file}",
            "Running drones go on, and new ones wait",
            1,
            logging.ERROR,
        )
        metrics.watch_plugin(
            _NAME, lambda: len(self._waiting) + len(self._writing) + len(self._refused)
        )

    def get_resources(self, site_name: str, machine_type: str) -> list[dict[str, Any]]:
        return _at_the_start(partial(super().get_resources, site_name, machine_type))

    def look_at_least_every(self, seconds: float) -> None:
        self._between_looks = min(max(seconds, _LOOKS[0]), self._between_looks)

    def start(self) -> None:
        self._worker.start()

    @property
    def works(self) -> bool:
        return self._outage.failure is None

    async def async_execute(
        self, sql_query: str, bind_parameters: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """TARDIS's ``notify`` comes here with its statement"""
        uuid, inserted = bind_parameters["drone_uuid"], None
        if bind_parameters["state"] == "RequestState":
            inserted = asyncio.get_running_loop().create_future()
        self._refused.pop(uuid, None)
        self._waiting.pop(uuid, None)
        self._waiting[uuid] = _Statement(sql_query, bind_parameters, inserted)
        self._worker.start()
        self._alarm.ring()
        if inserted is not None:
            await asyncio.shield(inserted)
        return []

    async def _keep_up(self) -> None:
        next_look = -math.inf
        while True:
            if not self._waiting:
                await self._alarm.wait(next_look)
            self._writing, self._waiting = self._waiting, {}
            if look := now() >= next_look:
                self._writing |= self._refused
                self._refused = {}
            try:
                if self._is_lost:
                    await self._write_again()
                exchanged = await self._exchange_off_the_loop(look)
            except Exception as error:
                self._is_lost |= "no such table" in str(error)
                self._failed(Failure(str(error)))
                self._waiting = self._not_superseded() | self._waiting
                self._writing = {}
                await asyncio.sleep(self._outage.retry_at - now())
                continue
            self._outage.over()
            self._take_in(exchanged)
            if look:
                next_look = now() + self._between_looks

    async def _write_again(self) -> None:
        """Let TARDIS's own plugin make the tables, and a row for each drone"""
        registry = await asyncio.to_thread(SqliteRegistry)
        drones = [drone for pool in self.pools for drone in pool if drone.state]
        for drone in drones:
            row = {"state": str(drone.state), **drone.resource_attributes}
            with suppress(sqlite3.IntegrityError):  # an earlier try has written it
                await registry.insert_resource(row)
        self._is_lost = False
        logger.warning(
            "The registry %s was deleted or emptied. We have written it again, with the"
            " %d drones that we know.",
            self._db_file,
            len(drones),
        )

    def _not_superseded(self) -> dict[str, _Statement]:
        return {u: s for u, s in self._writing.items() if u not in self._waiting}

    def _failed(self, failure: Failure) -> None:
        metrics.plugin_failures.add(1, plugin=_NAME)
        self._outage.failed(failure)

    async def _exchange_off_the_loop(self, look: bool) -> _Exchanged:
        return await blocking.run_to_the_end(
            partial(self._exchange, self._writing, look),
            hung_after=_PATIENCE,
            on_hang=self._failed,
            executor=self.thread_pool_executor,
        )

    def _exchange(self, batch: Mapping[str, _Statement], look: bool) -> _Exchanged:
        """One transaction, in which no request for a drain is overwritten unseen"""
        found = _Exchanged(set(), {})
        with self.connect() as connection:
            connection.execute("BEGIN IMMEDIATE" if batch else "BEGIN")
            if look:
                found.to_drain.update(row[0] for row in connection.execute(_TO_DRAIN))
            for uuid, (sql, parameters, inserted) in batch.items():
                row = connection.execute(_STATE_OF, [uuid]).fetchone()
                if row == ("DrainState",):
                    found.to_drain.add(uuid)
                if row is not None and inserted is not None:
                    continue  # a try that seemed to fail has written it
                try:
                    connection.execute(sql, _with_times_as_text(parameters))
                except _ABOUT_ONE_ROW as error:
                    found.refused[uuid] = error
        return found

    def _take_in(self, exchanged: _Exchanged) -> None:
        self.asked_to_drain |= exchanged.to_drain
        for uuid, statement in self._not_superseded().items():
            if statement.inserted is not None:
                statement.inserted.set_result(None)
            elif statement.parameters["state"] == "DownState":
                self.asked_to_drain.discard(uuid)
            if (error := exchanged.refused.get(uuid)) is not None:
                self._refused[uuid] = statement
                metrics.plugin_failures.add(1, plugin=_NAME)
                if self._refusals.allows(None, now()):
                    logger.error(
                        "The registry refuses the state of drone %s: %s. Another drone"
                        " may still hold its job id. We keep trying.",
                        *(uuid, error),
                    )
        self._writing = {}


def _with_times_as_text(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Turn each time into the text that TARDIS stores. TARDIS leaves that to sqlite3's
    default adapter, which Python 3.12 deprecates."""
    return {
        name: value.isoformat(" ") if isinstance(value, datetime) else value
        for name, value in parameters.items()
    }


def _at_the_start(use: Callable[[], T]) -> T:
    """Without the registry's drones we cannot start, so wait if that can help"""
    outage = FailureStreak(
        "open the registry", "The start waits for it", 0, logging.ERROR
    )
    while True:
        try:
            result = use()
        except sqlite3.Error as error:
            if not any(words in str(error) for words in _PASSING):
                raise SettingsError(f"Plugins.{_NAME}.db_file: {error}") from None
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
    with suppress(RuntimeError, AttributeError):  # there is no loop, or it is 3.10's
        return any(task.cancelling() for task in asyncio.all_tasks())
    return False

"""Take over the writes of TARDIS's plugin ``SqliteRegistry``.

A drone calls the plugin's ``notify`` at each change of its state. ``notify`` picks an
SQL statement and hands it to ``async_execute``. We override ``async_execute``, so that
our pool factory decides when a statement runs while the SQL stays TARDIS's own. If a
version of TARDIS wrote by another way, nothing would raise an error, but a locked
registry would end the daemon again. So ``lacking_for_writes`` tries this out.
"""

import asyncio
import sqlite3
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from tardis.plugins.sqliteregistry import SqliteRegistry
from tardis.resources.drone import Drone
from tardis.utilities.attributedict import AttributeDict

from ..failures import Failure
from . import UnknownTardis, configuration, registry
from .states import STATES

#: What our pool factory calls or overrides, apart from ``notify``.
_MEMBERS = (
    "async_execute",
    "connect",
    "get_resources",
    "insert_resource",
    "thread_pool_executor",
)
#: The name of the site, the machine type and the drone in a probe.
_PROBE = "probe"
#: The seconds that the probe waits for TARDIS's ``notify``.
_PROBE_TIMEOUT = 10


class Statement(NamedTuple):
    """One SQL statement of TARDIS, which inserts, updates or deletes a drone's row."""

    uuid: str
    #: The name of the drone's new state. ``RequestState`` inserts the row, and
    #: ``DownState`` deletes the row.
    state: str
    sql: str
    parameters: Mapping[str, Any]

    def execute(self, connection: sqlite3.Connection) -> None:
        # TARDIS leaves times to sqlite3's default adapter, which Python 3.12
        # deprecates. This is the text that the adapter would store.
        parameters = {
            name: value.isoformat(" ") if isinstance(value, datetime) else value
            for name, value in self.parameters.items()
        }
        connection.execute(self.sql, parameters)


class InterceptedRegistry(SqliteRegistry):
    """TARDIS's plugin, which hands each of its writes to ``intercept``."""

    @abstractmethod
    async def intercept(self, statement: Statement) -> None:
        """See to it that ``statement`` is executed. The drone waits for this call."""

    async def async_execute(
        self, sql_query: str, bind_parameters: dict[str, Any]
    ) -> list[dict[str, Any]]:
        uuid, state = bind_parameters["drone_uuid"], bind_parameters["state"]
        await self.intercept(Statement(uuid, state, sql_query, bind_parameters))
        return []


async def rebuild(drones: Iterable[Drone]) -> int:
    """Let TARDIS's own plugin make the tables, and a row for each drone that has a
    state. Return the number of these drones."""
    plugin = await asyncio.to_thread(SqliteRegistry)
    started = [drone for drone in drones if drone.state]
    for drone in started:
        row = {"state": str(drone.state), **drone.resource_attributes}
        with suppress(sqlite3.IntegrityError):  # An earlier try has written the row.
            await plugin.insert_resource(row)
    return len(started)


async def insert(
    path: Path, machine_types: Iterable[tuple[str, str]], rows: Iterable[registry.Row]
) -> None:
    """Let TARDIS's own plugin add rows to a registry, which it makes if need be.

    :param machine_types: each pair of site and machine type in the configuration
    """
    sites: dict[str, Any] = {}
    for site, name in machine_types:
        sites.setdefault(site, {"MachineTypes": []})["MachineTypes"].append(name)
    config = {
        **sites,
        "Sites": [{"name": site} for site in sites],
        "Plugins": {"SqliteRegistry": {"db_file": str(path)}},
    }
    try:
        with configuration.replaced_by(config):
            plugin = SqliteRegistry()
            for row in rows:
                keys = {"drone_uuid": row.uuid, "remote_resource_uuid": row.job_id}
                await plugin.insert_resource(
                    row._asdict() | keys | {"site_name": row.site}
                )
    except sqlite3.Error as error:
        remedy = "Mend that, and run this again. The rows written so far stay."
        raise Failure(f"Cannot write the registry {path}: {error}", remedy) from error


class _InMemory(InterceptedRegistry):
    """A registry for the probe, which has no file and only collects its statements."""

    def __init__(self, database: sqlite3.Connection):
        self.database = database
        self.statements: list[Statement] = []
        super().__init__()  # type: ignore[no-untyped-call]

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with self.database:
                yield self.database
        finally:
            # TARDIS expects a new connection each time, so we undo its settings.
            self.database.row_factory = None
            self.database.execute("PRAGMA foreign_keys = OFF")

    async def intercept(self, statement: Statement) -> None:
        self.statements.append(statement)


@contextmanager
def _registry_in_memory() -> Iterator[_InMemory]:
    """Make an empty registry. TARDIS cannot reach the user's file meanwhile, by any way
    of writing, because its configuration does not name that file."""
    config = {
        "Plugins": {"SqliteRegistry": {"db_file": ":memory:"}},
        "Sites": [{"name": _PROBE}],
        _PROBE: {"MachineTypes": [_PROBE]},
    }
    database = sqlite3.connect(":memory:", check_same_thread=False)
    with closing(database), configuration.replaced_by(config):
        yield _InMemory(database)


def lacking_for_reads() -> list[str]:
    """Return what is lacking, which is nothing if our query fits TARDIS's tables.

    The adapters only read the file, and need nothing of the plugin's class. So the
    start goes on if TARDIS does not make its tables in our memory. A query that does
    not fit the real file is then logged when it fails.
    """
    with suppress(Exception), _registry_in_memory() as plugin:
        try:
            if plugin.database.execute("SELECT 1 FROM sqlite_master").fetchall():
                registry.all_rows(plugin.database)
        except sqlite3.Error as error:
            return [f"registry with the tables that we know ({error})"]
    return []


def lacking_for_writes() -> list[str]:
    """Return what is lacking, which is nothing if we can intercept every write."""
    if missing := [name for name in _MEMBERS if not hasattr(SqliteRegistry, name)]:
        return [f"SqliteRegistry.{name}" for name in missing]
    try:
        # The daemon's event loop is busy with the start, so the probe needs its own.
        with _registry_in_memory() as plugin, ThreadPoolExecutor(1) as thread:
            probe = asyncio.wait_for(_notify_each_state(plugin), _PROBE_TIMEOUT)
            problem = thread.submit(asyncio.run, probe).result()
    except UnknownTardis:
        raise
    except Exception as error:
        problem = repr(error)
    if problem is None:
        return []
    return [f"SqliteRegistry.async_execute that gets every write ({problem})"]


async def _notify_each_state(plugin: _InMemory) -> str | None:
    """Take one drone through all states. Return the first problem, or None.

    Each state has to give exactly one statement, because the pool factory keeps only
    the latest statement of each drone.
    """
    drone = AttributeDict(
        drone_uuid=_PROBE,
        site_name=_PROBE,
        machine_type=_PROBE,
        remote_resource_uuid=None,
        created="2000-01-01 00:00:00",
        updated="2000-01-01 00:00:00",
    )
    database = plugin.database
    for state in STATES:
        changes_before = database.total_changes
        await plugin.notify(state, drone)  # type: ignore[arg-type]
        if database.total_changes != changes_before:
            return f"{state} is written by another way"
        if [(s.uuid, s.state) for s in plugin.statements] != [(_PROBE, state)]:
            return f"{state} does not give exactly one statement"
        with database:
            plugin.statements.pop().execute(database)
        expected = None if state == "DownState" else state
        if registry.state_of(database, _PROBE) != expected:
            return f"the statement for {state} does not store that state"
    return None

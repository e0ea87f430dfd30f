"""Read TARDIS's ``SqliteRegistry``. It is TARDIS's: nothing here writes to it."""

import asyncio
import sqlite3
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from .failures import Failure
from .pacing import within

#: seconds that a read may hold up a refresh
_PATIENCE = 10

_QUERY = """
    SELECT drone_uuid, site_name, machine_type, state, remote_resource_uuid,
        created, updated
    FROM Resources
    JOIN ResourceStates USING (state_id)
    JOIN MachineTypes USING (machine_type_id)
    JOIN Sites ON Sites.site_id = Resources.site_id
"""


class Entry(NamedTuple):
    uuid: str
    site: str
    machine_type: str
    #: the name of TARDIS's state class, such as ``AvailableState``
    state: str
    job_id: object
    created: object
    updated: object


def timestamp(moment: object) -> float | None:
    """One of TARDIS's local times, from a drone or the registry, as Unix time"""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(moment, str):
            moment = datetime.fromisoformat(moment)
        if isinstance(moment, datetime):
            return moment.timestamp()
    return float(moment) if isinstance(moment, int | float) else None


def read(path: Path, *, traceless: bool = False) -> list[Entry]:
    """All drones in the registry; none if TARDIS has not made it yet.

    :param traceless: make no ``-wal`` and ``-shm`` files. If another user, such as
        root, left these behind, the daemon could no longer write its registry.
    """
    try:
        if not path.exists():
            return []
        if not path.is_file():  # SQLite would wait for a pipe for ever
            raise Failure(f"{path}: is not a regular file")
        idle = traceless and not Path(f"{path}-wal").exists()
        uri = f"{path.absolute().as_uri()}?mode=ro{'&immutable=1' if idle else ''}"
        with closing(sqlite3.connect(uri, uri=True, timeout=2)) as connection:
            return [Entry(*row) for row in connection.execute(_QUERY)]
    except (sqlite3.Error, OSError) as error:
        raise Failure(f"{path}: {error}") from error


async def load(path: Path, *, traceless: bool = False) -> list[Entry]:
    """:py:func:`read`, off the event loop"""
    work = asyncio.to_thread(read, path, traceless=traceless)
    return await within(_PATIENCE, work, str(path))

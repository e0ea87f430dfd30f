"""Read the file of TARDIS's plugin ``SqliteRegistry``, which has a row for each drone.

All SQL of ours for TARDIS's tables is here, and none of it writes.
"""

import logging
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from .. import blocking
from ..clock import now
from ..core.model.ads import parse_job_id
from ..core.model.drone import KnownDrone
from ..failures import Failure
from ..wording import abbreviate

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: The seconds for which a read of the registry may hold up the queries to HTCondor.
_READ_TIMEOUT = 10
#: The seconds for which a read waits while another process has the file locked.
_BUSY_TIMEOUT = 2

_WITH_STATES = "FROM Resources JOIN ResourceStates USING (state_id)"
_ALL_ROWS = f"""
    SELECT drone_uuid, site_name, machine_type, state, remote_resource_uuid,
        created, updated
    {_WITH_STATES}
    JOIN MachineTypes USING (machine_type_id)
    JOIN Sites ON Sites.site_id = Resources.site_id
"""


class Row(NamedTuple):
    """One drone as the registry stores it. SQLite does not enforce a column's type."""

    uuid: str
    site: str
    machine_type: str
    #: The name of TARDIS's state class, such as ``AvailableState``.
    state: str
    #: TARDIS's ``remote_resource_uuid``. None if the drone has no job id yet.
    job_id: object
    #: The local times at which the drone was made, and last changed its state.
    created: object
    updated: object


class Entry(NamedTuple):
    """One drone of the registry as the core needs it, and the name of its state."""

    drone: KnownDrone
    state: str


class Clocks:
    """Converts TARDIS's local times into times of our monotonic clock."""

    def __init__(self) -> None:
        self._now = now()
        self._offset = self._now - time.time()

    def convert(self, moment: object) -> float:
        """Convert a ``datetime``, its ISO text or a Unix time. For any other value,
        return the time at which this object was made. Do the same for a time in the
        future, which is from before the clock was set back."""
        with suppress(ValueError, OverflowError, OSError):
            if isinstance(moment, str):
                moment = datetime.fromisoformat(moment)
            if isinstance(moment, datetime):
                moment = moment.timestamp()
        if not isinstance(moment, int | float):
            return self._now
        return min(moment + self._offset, self._now)


def all_rows(connection: sqlite3.Connection) -> list[Row]:
    return [Row(*row) for row in connection.execute(_ALL_ROWS)]


def state_of(connection: sqlite3.Connection, uuid: str) -> str | None:
    """Return the name of a drone's state, or None if the drone has no row."""
    query = f"SELECT state {_WITH_STATES} WHERE drone_uuid = ?"
    row = connection.execute(query, [uuid]).fetchone()
    return None if row is None else str(row[0])


def drones_in(connection: sqlite3.Connection, state: str) -> set[str]:
    """Return the uuids of the drones that are in ``state``."""
    query = f"SELECT drone_uuid {_WITH_STATES} WHERE state = ?"
    return {uuid for (uuid,) in connection.execute(query, [state])}


def read(path: Path, *, traceless: bool = False) -> list[Row]:
    """Return all drones in the registry. This call blocks, and can raise ``Failure``.

    The list is empty if TARDIS has not made the file yet.

    :param traceless: make no ``-wal`` and ``-shm`` files. If another user, such as
        root, left these files behind, the daemon could not write its registry.
    """
    try:
        if not path.exists():
            return []
        if not path.is_file():  # SQLite would wait for ever on a named pipe.
            raise Failure(f"{path}: is not a regular file")
        # Without a ``-wal`` file, no other process is writing to the registry.
        idle = traceless and not Path(f"{path}-wal").exists()
        uri = f"{path.absolute().as_uri()}?mode=ro{'&immutable=1' if idle else ''}"
        with closing(
            sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT)
        ) as connection:
            return all_rows(connection)
    except (sqlite3.Error, OSError) as error:
        raise Failure(f"{path}: {error}") from error


def _entries(rows: Sequence[Row], clocks: Clocks) -> list[Entry]:
    """Convert rows for the core. A drone in an unknown state counts as Available."""
    # The states load most of TARDIS, with asyncssh and trio. The command ``why`` only
    # calls ``read``, and has to start quickly.
    from .states import AVAILABLE, STATES

    if unknown := {row.state for row in rows} - STATES.keys():
        logger.error(
            "TARDIS's registry has drones in the unknown states %s. They count as"
            " Available. Install a tardis-resilient that fits this version of TARDIS.",
            abbreviate(sorted(map(str, unknown))),
        )
    entries = []
    for row in rows:
        meaning = STATES.get(row.state) or STATES[AVAILABLE]
        drone = KnownDrone(
            uuid=row.uuid,
            # Thousands of drones share a few names, so we keep one copy of each.
            site=sys.intern(str(row.site)),
            machine_type=sys.intern(str(row.machine_type)),
            job_id=parse_job_id(row.job_id),
            created=clocks.convert(row.created),
            updated=clocks.convert(row.updated),
            deployed=meaning.deployed,
            needs_job=meaning.needs_job,
            intent=meaning.intent,
            overlay=meaning.overlay,
        )
        entries.append(Entry(drone, row.state))
    return entries


async def load(path: Path, *, traceless: bool = False) -> list[Entry]:
    """Read the registry in a thread, and return its drones as the core needs them.

    Raise ``Failure`` if the file cannot be read, or if the read takes too long.
    """
    clocks = Clocks()
    return await blocking.run_with_timeout(
        lambda: _entries(read(path, traceless=traceless), clocks),
        timeout=_READ_TIMEOUT,
        what=str(path),
    )

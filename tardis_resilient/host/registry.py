"""Read TARDIS's ``SqliteRegistry``. It is TARDIS's: nothing here writes to it."""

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
from ..core.model.ads import parse_job_id
from ..core.model.drone import KnownDrone
from ..failures import Failure
from ..pacing import now
from ..wording import abbreviate

logger = logging.getLogger("cobald.runtime.tardis.resilient")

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


class Row(NamedTuple):
    uuid: str
    site: str
    machine_type: str
    #: the name of TARDIS's state class, such as ``AvailableState``
    state: str
    job_id: object
    created: object
    updated: object


class Entry(NamedTuple):
    """A row in the terms of the core"""

    drone: KnownDrone
    state: str


class Clocks:
    """Turns TARDIS's local times into those of our monotonic clock"""

    def __init__(self) -> None:
        self._now = now()
        self._offset = self._now - time.time()

    def convert(self, moment: object) -> float:
        """The present, if ``moment`` is no time"""
        with suppress(ValueError, OverflowError, OSError):
            if isinstance(moment, str):
                moment = datetime.fromisoformat(moment)
            if isinstance(moment, datetime):
                moment = moment.timestamp()
        return moment + self._offset if isinstance(moment, int | float) else self._now


def read(path: Path, *, traceless: bool = False) -> list[Row]:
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
            return [Row(*row) for row in connection.execute(_QUERY)]
    except (sqlite3.Error, OSError) as error:
        raise Failure(f"{path}: {error}") from error


def _entries(rows: Sequence[Row], clocks: Clocks) -> list[Entry]:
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
    """:py:func:`read`, off the event loop"""
    clocks = Clocks()
    return await blocking.run_with_timeout(
        lambda: _entries(read(path, traceless=traceless), clocks),
        timeout=_PATIENCE,
        what=str(path),
    )

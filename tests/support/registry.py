"""TARDIS's registry file, as another process sees and blocks it"""

import sqlite3
from contextlib import closing, contextmanager

STATES = "SELECT drone_uuid, state FROM Resources JOIN ResourceStates USING (state_id)"


def registry_states(file):
    with closing(sqlite3.connect(file)) as registry:
        return dict(registry.execute(STATES))


def rows(file):
    """Return the columns that TARDIS needs to restore its drones."""
    columns = "drone_uuid, remote_resource_uuid, state_id, machine_type_id, created"
    with closing(sqlite3.connect(file)) as registry:
        return {*registry.execute(f"SELECT {columns} FROM Resources")}


@contextmanager
def locked(file):
    with closing(sqlite3.connect(file, timeout=30)) as registry:
        registry.execute("BEGIN EXCLUSIVE")
        yield


def set_state(file, drone, state):
    with closing(sqlite3.connect(file)) as registry, registry:
        changed = registry.execute(
            "UPDATE Resources SET state_id ="
            " (SELECT state_id FROM ResourceStates WHERE state = ?)"
            " WHERE drone_uuid = ?",
            (state, drone),
        )
        assert changed.rowcount == 1


def schema(file):
    with closing(sqlite3.connect(file)) as registry:
        return registry.execute("SELECT sql FROM sqlite_master").fetchall()

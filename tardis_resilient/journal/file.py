"""Where the journal is, whose it is, and its format"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..failures import Failure

#: ``PRAGMA user_version``. A new format needs a migration from each older one.
FORMAT = 1
#: ``PRAGMA application_id``
_OURS = int.from_bytes(b"TRjl", "big")
#: seconds that we wait for a lock
_PATIENCE = 5
#: Times are seconds since the epoch. ``docs/journal.md`` explains the columns.
_SCHEMA = (
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY, at REAL NOT NULL, reason TEXT NOT NULL,
        drone TEXT, site TEXT NOT NULL, job TEXT,
        subject TEXT, old TEXT, new TEXT, payloads INTEGER, evidence TEXT NOT NULL
    )""",
    "CREATE INDEX by_drone ON decisions (drone) WHERE drone IS NOT NULL",
    "CREATE INDEX by_job ON decisions (job) WHERE job IS NOT NULL",
    "CREATE INDEX by_reason ON decisions (reason, at)",
    """CREATE TABLE orders (
        id INTEGER PRIMARY KEY, kind TEXT NOT NULL, site TEXT NOT NULL,
        starts REAL NOT NULL, ends REAL NOT NULL,
        given_by TEXT NOT NULL, note TEXT NOT NULL, drones TEXT NOT NULL
    )""",
    """CREATE TABLE runs (
        started REAL PRIMARY KEY, alive REAL NOT NULL, lost INTEGER NOT NULL
    )""",
    f"PRAGMA application_id = {_OURS}",
    f"PRAGMA user_version = {FORMAT}",
)

_MOVE_IT = "Move the file away, and the daemon begins a new one."
_AS_THE_DAEMON = "Run this as the daemon's user, in its working directory."
#: by SQLite's words
_REMEDIES = {
    "locked": "End the process that has it open.",
    "full": "Make room on its disk.",
    "I/O": "Check its disk, and any quota.",
    "readonly": "The daemon's user has to own the file, and may write to its folder.",
    "unable to open": "Check the permissions of the file and of its folder.",
}


class NoJournal(Failure):
    """No daemon and no command has made it yet, or it has been deleted"""


class JournalFile:
    """It has a rollback journal, not a WAL, so that readers leave no files behind"""

    def __init__(self, registry: Path):
        self._registry = Path(os.path.realpath(registry))
        self.path = Path(f"{self._registry}.journal.sqlite")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as connection:
            if not self._has_tables(connection):
                raise self._absent()
            yield connection

    @contextmanager
    def writing(self, *, daemon: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. It makes the journal if there is none."""
        with self._explained():
            if not self.path.exists():
                self._create(daemon)
        with self._connection() as connection:
            self._has_tables(connection)  # even a lock is no business of ours if not
            connection.execute("BEGIN IMMEDIATE")
            for statement in () if self._has_tables(connection) else _SCHEMA:
                connection.execute(statement)
            yield connection
            connection.execute("COMMIT")

    def _create(self, daemon: bool) -> None:
        """A command gives it the owner and the mode of the registry, or else of the
        folder. SQLite itself gives its side files the owner of the journal."""
        model = (self._registry if self._registry.exists() else self.path.parent).stat()
        if not daemon and os.geteuid() not in (0, model.st_uid):
            raise Failure(f"{self.path} would not belong to the daemon", _AS_THE_DAEMON)
        with suppress(FileExistsError), open(self.path, "xb") as file:
            if not daemon and os.geteuid() != model.st_uid:
                os.fchown(file.fileno(), model.st_uid, model.st_gid)
            if not daemon or self._registry.exists():
                os.fchmod(file.fileno(), model.st_mode & 0o666 | 0o600)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Also a reader may write: it has to roll back what a killed daemon has left"""
        with self._explained():
            if not self.path.exists():
                raise self._absent()
            if not self.path.is_file():  # SQLite would wait for a pipe for ever
                raise Failure(f"{self.path}: is not a regular file", _MOVE_IT)
            uri = f"{self.path.as_uri()}?mode=rw"
            with closing(
                sqlite3.connect(uri, timeout=_PATIENCE, isolation_level=None, uri=True)
            ) as connection:
                yield connection

    def _has_tables(self, connection: sqlite3.Connection) -> bool:
        """False if it is still empty. Raises if it is not for us to use."""
        owner, version, tables = connection.execute(
            "SELECT application_id, user_version, schema_version FROM"
            " pragma_application_id, pragma_user_version, pragma_schema_version"
        ).fetchone()
        if not (owner or tables):
            return False
        if owner != _OURS:
            raise Failure(f"{self.path}: is the database of another program", _MOVE_IT)
        if version > FORMAT:
            raise Failure(
                f"{self.path}: has the newer format {version}, and we know {FORMAT}",
                f"Install the tardis-resilient that wrote it. {_MOVE_IT}",
            )
        return True

    def _absent(self) -> NoJournal:
        return NoJournal(
            f"There is no journal {self.path}",
            f"The daemon makes it as it starts. {_AS_THE_DAEMON}",
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            fitting = (text for words, text in _REMEDIES.items() if words in str(error))
            raise Failure(f"{self.path}: {error}", next(fitting, _MOVE_IT)) from error
        except OSError as error:
            remedy = _REMEDIES["unable to open"]
            raise Failure(f"{self.path}: {error.strerror}", remedy) from error

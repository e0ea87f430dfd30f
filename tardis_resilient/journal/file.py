"""Opens and creates the journal's file, and checks its format."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..failures import Failure

#: Stored as ``PRAGMA user_version``. A new format needs a migration from all older
#: formats.
FORMAT = 1
#: Stored as ``PRAGMA application_id``, to tell our file from other SQLite files.
_APPLICATION_ID = int.from_bytes(b"TRjl", "big")
#: Seconds that we wait for another process to unlock the file.
_BUSY_TIMEOUT = 5
#: Times are seconds since the epoch. ``decisions`` and ``orders`` read the columns.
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
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)

_MOVE_IT = "Move the file away, and the daemon begins a new one."
_AS_THE_DAEMON = (
    "Run this as the daemon's user, and name its working directory with -C."
)
#: What the operator can do, by the words in SQLite's error message.
_REMEDIES = {
    "locked": "End the process that has it open.",
    "full": "Make room on its disk.",
    "I/O": "Check its disk, and any quota.",
    "readonly": "The daemon's user needs write access to the file and its folder.",
    "unable to open": "Check the permissions of the file and of its folder.",
}


class NoJournal(Failure):
    """The journal has not been created yet, or it has been deleted."""


class JournalFile:
    """The SQLite file that lies beside one registry of TARDIS.

    Each use opens a new connection, so a file that is replaced or repaired takes effect
    at once. Every error of SQLite or of the file system becomes a ``Failure`` with a
    remedy. We do not use SQLite's write-ahead log: with that, even a reader can leave
    side files behind.
    """

    def __init__(self, registry: Path):
        self._registry = Path(os.path.realpath(registry))
        self.path = Path(f"{self._registry}.journal.sqlite")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Open the file for queries. Raise ``NoJournal`` if it is missing or empty."""
        with self._connection() as connection:
            if not self._has_tables(connection):
                raise self._no_journal()
            yield connection

    @contextmanager
    def writing(self, *, daemon: bool = False) -> Iterator[sqlite3.Connection]:
        """Open one transaction, and create the journal first if there is none.

        :param daemon: Whether the caller is the daemon, and not a command.
        """
        with self._errors_as_failures():
            if not self.path.exists():
                self._create(daemon)
        with self._connection() as connection:
            # Check once before we take the lock, so that we never lock a foreign file.
            self._has_tables(connection)
            connection.execute("BEGIN IMMEDIATE")
            if not self._has_tables(connection):
                for statement in _SCHEMA:
                    connection.execute(statement)
            yield connection
            connection.execute("COMMIT")

    def _create(self, daemon: bool) -> None:
        """Create an empty file that the daemon can write to.

        A command takes the owner and the mode from the registry, or from the folder if
        there is no registry yet. So only that owner and root may create the file. The
        daemon takes only the registry's mode. SQLite itself gives its side files the
        owner of the journal.
        """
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
        """Connect to the existing file.

        A reader asks for write access too, because it may have to roll back the
        transaction of a daemon that was killed.
        """
        with self._errors_as_failures():
            if not self.path.exists():
                raise self._no_journal()
            if not self.path.is_file():  # SQLite would wait for ever on a pipe.
                raise Failure(f"{self.path}: is not a regular file", _MOVE_IT)
            uri = f"{self.path.as_uri()}?mode=rw"
            with closing(
                sqlite3.connect(
                    uri, timeout=_BUSY_TIMEOUT, isolation_level=None, uri=True
                )
            ) as connection:
                yield connection

    def _has_tables(self, connection: sqlite3.Connection) -> bool:
        """Return False if the file is empty. Raise if it is foreign or too new."""
        application, version, tables = connection.execute(
            "SELECT application_id, user_version, schema_version FROM"
            " pragma_application_id, pragma_user_version, pragma_schema_version"
        ).fetchone()
        if not (application or tables):
            return False
        if application != _APPLICATION_ID:
            raise Failure(f"{self.path}: is the database of another program", _MOVE_IT)
        if version > FORMAT:
            raise Failure(
                f"{self.path}: has the newer format {version}, and we know {FORMAT}",
                f"Install the tardis-resilient that wrote it. {_MOVE_IT}",
            )
        return True

    def _no_journal(self) -> NoJournal:
        return NoJournal(
            f"There is no journal {self.path}",
            f"The daemon makes it as it starts. {_AS_THE_DAEMON}",
        )

    @contextmanager
    def _errors_as_failures(self) -> Iterator[None]:
        """Turn errors into a ``Failure`` that names the file and a remedy."""
        try:
            yield
        except sqlite3.Error as error:
            fitting = (text for words, text in _REMEDIES.items() if words in str(error))
            raise Failure(f"{self.path}: {error}", next(fitting, _MOVE_IT)) from error
        except OSError as error:
            remedy = _REMEDIES["unable to open"]
            raise Failure(f"{self.path}: {error.strerror}", remedy) from error

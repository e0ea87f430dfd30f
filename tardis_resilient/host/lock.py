"""Keep a second daemon off a registry, because both would submit every drone's job.

The first daemon locks the file ``DB_FILE.lock`` and writes into the file who it is. The
kernel drops the lock when that daemon ends, however it ends.
"""

import fcntl
import logging
import os
import re
import socket
import sys
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ..settings import SettingsError
from ..wording import excerpt

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: The lock files that this process holds, or has failed to make.
_held: set[Path] = set()


def hold(registry: Path) -> None:
    """Lock a file beside the registry for as long as this process lives.

    Raise ``SettingsError`` if another process has the lock. If the file cannot be
    locked for any other reason, log a warning and go on.
    """
    path = _path(registry)
    if path in _held:
        return
    try:
        _lock(path)
    except BlockingIOError:
        raise SettingsError(
            f"another daemon uses the registry {registry}: {_holder(path)}. Both would"
            " submit every job. Stop that daemon, or give this one another db_file"
        ) from None
    except OSError as error:
        logger.warning(
            "Cannot lock %s: %s. Nothing keeps a second daemon off this registry.",
            path,
            error.strerror,
        )
    _held.add(path)


def renew(registry: Path) -> None:
    """Lock a new file if somebody has deleted ours. The commands go by the lock."""
    if (path := _path(registry)) in _held and not os.path.lexists(path):
        with suppress(OSError):
            _lock(path)


def is_held(registry: Path) -> bool | None:
    """Return whether a daemon has the lock, or None if we may not open the file.

    A daemon that is stopped keeps the lock.
    """
    try:
        file = os.open(_path(registry), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        finally:
            os.close(file)
    except BlockingIOError:
        return True
    except OSError as error:
        return False if isinstance(error, FileNotFoundError) else None
    return False


def pid_of_holder(registry: Path) -> int | None:
    """Return the process that has last taken the lock, or None if the file lacks it."""
    with suppress(OSError):
        if match := re.match(r"process (\d+)", _holder(_path(registry))):
            return int(match[1])
    return None


def _path(registry: Path) -> Path:
    return Path(f"{os.path.realpath(registry)}.lock")


def _lock(path: Path) -> None:
    try:
        file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    except PermissionError:
        # The file may belong to root. A file that is open for reading can be locked.
        if not path.exists():
            raise
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        _flock(file)
    except OSError:
        os.close(file)
        raise
    holder = (
        f"process {os.getpid()} on {socket.gethostname()}, started"
        f" {datetime.now():%Y-%m-%d %H:%M:%S} with {' '.join(sys.argv[1:])}\n"
    )
    with suppress(OSError):  # The lock holds even if the text cannot be written.
        os.ftruncate(file, 0)
        os.write(file, os.fsencode(holder))


def _flock(file: int) -> None:
    """Take the lock. Try for a second, because ``is_held`` takes it for a moment."""
    for _ in range(20):
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _holder(path: Path) -> str:
    """Describe the process that has the lock."""
    description = excerpt(path.read_text(errors="replace").strip(), 500)
    return description or f"the process that has {path} open"

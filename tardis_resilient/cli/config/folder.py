"""Find the daemon's working directory, where a relative ``db_file`` starts."""

import os
from contextlib import suppress
from pathlib import Path

from ...failures import Failure
from ...host import lock
from ...journal import state
from ...journal.file import JournalFile
from ...settings import SettingsError


def enter(directory: Path, config: Path) -> Path:
    """Go to the directory of ``-C``. Return the configuration, which is sought there
    first, and then where the command was started."""
    from_start = config.absolute()
    try:
        os.chdir(directory)
    except OSError as error:
        raise SettingsError(f"-C {directory}: {error.strerror}") from None
    return config if os.path.exists(config) else from_start


def find(config: Path, registry: Path, *, named: bool) -> bool:
    """Go to the configuration's folder if the daemon works there rather than here.

    Return whether we may take the present directory for the daemon's.

    :param named: whether ``-C`` has named the present directory
    """
    if registry.is_absolute() or (own := config.absolute().parent).samefile("."):
        return True
    here, there = _signs(config, registry), _signs(config, own / registry)
    if named:
        return any(here) or not any(there)
    if there > here:
        os.chdir(own)
    return max(here, there) > (0, False, False)


def _signs(config: Path, registry: Path) -> tuple[int, bool, bool]:
    """Return the signs that a registry is this configuration's, the surest first."""
    loaded = 0  # 1 if its daemon has loaded this file, and -1 if another file.
    with suppress(Failure), JournalFile(registry).reading() as journal:
        if (daemon := state.daemon(journal)) and daemon.files:
            loaded = 1 if os.path.realpath(config) in daemon.files else -1
    return loaded, bool(lock.is_held(registry)), os.path.exists(registry)

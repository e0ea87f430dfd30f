"""Find the daemon's working directory, where a relative ``db_file`` starts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...failures import Failure
from ...host import lock
from ...host.document import SUFFIXES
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
    """Go to the daemon's directory, if there are signs that it is not the present one.

    Return whether we may take the present directory for the daemon's.

    :param named: whether ``-C`` has named the present directory
    """
    if registry.is_absolute():
        return True
    here, own = Path.cwd(), config.absolute().parent.resolve()
    signs = {
        folder: _signs(config, folder / registry, is_own=folder == own)
        for folder in (here, own, *_folders_of_daemons(config))
    }
    best = max(signs, key=lambda folder: signs[folder])
    if named:
        return signs[here] == signs[best]
    os.chdir(best)
    return signs[best] > (0, False, False) or here == own


def _folders_of_daemons(config: Path) -> Iterator[Path]:
    """Yield the directory of each COBalD process that we can see to run this file."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
            if any("cobald.daemon" in w or Path(w).name == "cobald" for w in words):
                folder = (process / "cwd").readlink()
                files = (word for word in words if word.endswith(SUFFIXES))
                if any((folder / file).samefile(config) for file in files):
                    yield folder


def _signs(config: Path, registry: Path, *, is_own: bool) -> tuple[int, bool, bool]:
    """Return the signs that a registry is this configuration's, the surest first.

    The first is 1 if its daemon has loaded this file. It is -1 if that daemon has
    loaded another file, unless the registry is beside this one, which may be a copy.
    """
    loaded = 0
    with suppress(Failure), JournalFile(registry).reading() as journal:
        if (daemon := state.daemon(journal)) and daemon.files:
            loaded = (
                1 if os.path.realpath(config) in daemon.files else 0 if is_own else -1
            )
    return loaded, bool(lock.is_held(registry)), os.path.exists(registry)

"""Find the daemon's working directory, where a relative ``db_file`` starts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...failures import Failure
from ...host import lock
from ...host.document import SUFFIXES
from ...journal import state
from ...journal.file import JournalFile
from ...settings import SettingsError


class _Signs(NamedTuple):
    """The signs that a registry is this configuration's, the surest first."""

    #: 1 if its daemon has loaded this file. -1 if that daemon has loaded another file,
    #: unless the registry is beside this file, which may be a copy. Otherwise 0.
    loaded: int
    locked: bool
    exists: bool


def enter(directory: Path, config: Path) -> Path:
    """Go to the directory of ``-C``. Return the configuration, which is sought there
    first, and then where the command was started."""
    from_start = config.absolute()
    try:
        os.chdir(directory)
    except OSError as error:
        raise SettingsError(f"-C {directory}: {error.strerror}") from None
    return config if os.path.exists(config) else from_start


def find(config: Path, registry: Path, *, named: bool) -> str | None:
    """Go to the daemon's directory, if there are signs that it is not the present one.

    Return why the directory in which we then are may be the wrong one, or None.
    Without any registry, the file's own folder passes. That is right before a first
    start, but we cannot tell it from a daemon that works elsewhere and is down.

    :param named: whether ``-C`` has named the present directory
    """
    if registry.is_absolute():
        return None
    here, own = Path.cwd(), config.absolute().parent.resolve()
    signs = {
        folder: _signs(config, folder / registry, is_own=folder == own)
        for folder in (here, own, *of_daemons(config))
    }
    used = [folder for folder, each in signs.items() if each.locked or each.exists]
    best = max(used, key=lambda folder: signs[folder], default=here)
    if not named:
        if best != here:  # Under sudo, we may not be allowed to enter the present one.
            os.chdir(best)
        if (not used or signs[best].loaded < 0) and here != own:
            return f"Found no registry {registry} of this configuration in {here}"
    elif signs[best] > signs[here] and (signs[best].locked or not signs[here].exists):
        return f"The daemon works in {best}, and not in {here}"
    return None


def of_daemons(config: Path) -> Iterator[Path]:
    """Yield the directory of each COBalD process that we can see to run this file."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
            is_script = "cobald" in (Path(word).name for word in words[:2])
            if is_script or any("cobald.daemon" in word for word in words):
                folder = (process / "cwd").readlink()
                files = (word for word in words if word.endswith(SUFFIXES))
                if any((folder / file).samefile(config) for file in files):
                    yield folder


def _signs(config: Path, registry: Path, *, is_own: bool) -> _Signs:
    loaded = 0
    with suppress(Failure), JournalFile(registry).reading() as journal:
        if (daemon := state.daemon(journal)) and daemon.files:
            if os.path.realpath(config) in daemon.files:
                loaded = 1
            elif not is_own:
                loaded = -1
    return _Signs(loaded, bool(lock.is_held(registry)), os.path.exists(registry))

"""What a daemon does first, whether our pool factory or an adapter is made first."""

import logging
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import __version__
from ..failures import Failure
from ..settings import SettingsError, listed_machine_types, registry_path
from ..wording import abbreviate
from . import daemon, document, lock, registry

logger = logging.getLogger("cobald.runtime.tardis.resilient")

_announced = False


def begin(config: Mapping[str, Any]) -> None:
    """Lock the registry and log the start, unless that is done or this is no daemon."""
    global _announced
    if not daemon.is_running():
        return
    if (path := registry_path(config)) is not None:
        lock.hold(path)
    if not _announced:
        _announced = True
        pools = listed_machine_types(config)
        sites = dict.fromkeys(site for site, _ in pools)
        logger.info(
            "tardis-resilient %s starts with the sites %s, and %s.",
            __version__,
            abbreviate(sites, len(sites)),
            _what_we_take_over(path, set(pools)),
        )


def _what_we_take_over(path: Path | None, pools: set[tuple[str, str]]) -> str:
    if path is None:
        return "takes over no drones, because there is no registry"
    try:
        rows = registry.read(path, traceless=True)
    except Failure as failure:
        return f"cannot read the registry yet: {failure}"
    drones = sum((row.site, row.machine_type) in pools for row in rows)
    noun = "drone" if drones == 1 else "drones"
    return f"takes over {drones} {noun} from the registry {path.absolute()}"


def loaded_files() -> Mapping[str, str]:
    """Return the digest of each YAML file of this daemon, by its path.

    COBalD does not keep the name of its file, so we take it from the command line. The
    result is empty if that fails, as with a configuration in Python.
    """
    names = [name for name in sys.argv[1:] if name.endswith(document.SUFFIXES)]
    with suppress(SettingsError):
        if names and daemon.is_running():
            return document.load(Path(names[-1]), warn=lambda *_: None).digests
    return {}

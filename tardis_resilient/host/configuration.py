"""TARDIS's configuration."""

from collections.abc import Mapping
from typing import Any

import cobald.daemon
from tardis.configuration.configuration import Configuration


def sections(*more: str) -> dict[str, Any]:
    """The parts of TARDIS's configuration that we read, and ``more``"""
    config = Configuration()
    sites = getattr(config, "Sites", ())
    names = (site.get("name") for site in sites if isinstance(site, Mapping))
    keys = ("BatchSystem", "Plugins", *filter(None, names), *more)
    return {"Sites": sites} | {key: getattr(config, str(key), None) for key in keys}


def in_a_daemon() -> bool:
    """A program that only makes adapters, such as a test, keeps no daemon out"""
    # COBalD's public flag is set by another thread, while the configuration loads.
    runtime = cobald.daemon.runtime
    return bool(getattr(runtime, "_meta_runner", runtime).running.is_set())


def replace(config: dict[str, Any]) -> None:
    """Make this TARDIS's only configuration. TARDIS itself would merge the two."""
    Configuration._shared_state.clear()
    Configuration(config)

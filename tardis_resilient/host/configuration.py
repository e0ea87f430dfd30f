"""Read and replace TARDIS's configuration, which is global to the process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tardis.configuration.configuration import Configuration

from . import UnknownTardis


def sections(*more: str) -> dict[str, Any]:
    """Return the sections of TARDIS's configuration that we read, by their names.

    These are ``Sites``, ``BatchSystem``, ``Plugins``, the section of each listed site,
    and the sections named in ``more``. Any missing section but ``Sites`` is None.
    """
    config = Configuration()
    sites = getattr(config, "Sites", ())
    names = (site.get("name") for site in sites if isinstance(site, Mapping))
    keys = ("BatchSystem", "Plugins", *filter(None, names), *more)
    return {"Sites": sites} | {key: getattr(config, str(key), None) for key in keys}


def replace(config: dict[str, Any]) -> None:
    """Make ``config`` TARDIS's only configuration. TARDIS itself would merge it into
    the present configuration."""
    _shared_state().clear()
    Configuration(config)


@contextmanager
def replaced_by(config: dict[str, Any]) -> Iterator[None]:
    """Make ``config`` TARDIS's only configuration until the block ends."""
    state = _shared_state()
    saved = dict(state)
    try:
        replace(config)
        yield
    finally:
        state.clear()
        state.update(saved)


def _shared_state() -> dict[str, Any]:
    """Return the dictionary in which TARDIS keeps its configuration."""
    state = getattr(Configuration, "_shared_state", None)
    if not isinstance(state, dict) or state is not vars(Configuration()):
        raise UnknownTardis("Configuration._shared_state")
    return state

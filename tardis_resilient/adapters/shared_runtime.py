"""The one runtime that all adapters of a daemon share.

TARDIS makes the batch-system adapter and each site adapter separately, and gives no
adapter a reference to the others. So each adapter asks this module for the runtime.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..core.model.reasons import Cause
from ..host import start
from ..host.probe import require_known_tardis
from ..runtime import Runtime
from ..settings import listed_machine_types, registry_path

#: The site and the machine type of a site adapter. None for the batch-system adapter.
Adapter = tuple[str, str] | None


class _Start(NamedTuple):
    """One start of TARDIS, in which it makes the adapters of one configuration."""

    #: The list ``Sites`` of the configuration. Each load of a configuration makes a new
    #: list, so we compare it by identity.
    sites: object
    runtime: Runtime
    #: How often the configuration lists each adapter.
    listed: Counter[Adapter]
    #: How often TARDIS has made each adapter so far.
    made: Counter[Adapter]

    def expects(self, adapter: Adapter, config: Mapping[str, Any]) -> bool:
        """Return whether a new adapter belongs to this start."""
        expected = max(self.listed[adapter], 1)
        return self.sites is config["Sites"] and self.made[adapter] < expected


#: The latest start. None until the first adapter is made.
_start: _Start | None = None


def drain_decided(uuid: str, cause: Cause) -> None:
    """Pass on why our pool factory has a drone drained, if any adapter is ours."""
    if _start is not None:
        _start.runtime.drain_decided(uuid, cause)


def started_runtime(config: Mapping[str, Any]) -> Runtime | None:
    """Return the runtime of a configuration, or None if no adapter of it is ours."""
    return _start.runtime if _start and _start.sites is config["Sites"] else None


def runtime_for(adapter: Adapter, config: Mapping[str, Any]) -> Runtime:
    """Return the runtime for an adapter that TARDIS is making.

    A daemon has one runtime. A program such as a test can start TARDIS again in the
    same process. We see this when the configuration is a new one, or when an adapter is
    made more often than the configuration lists it. A new runtime then takes over.
    """
    global _start
    if _start is None or not _start.expects(adapter, config):
        registry = registry_path(config)
        require_known_tardis(reads_registry=registry is not None, runs_factory=False)
        start.begin(config)
        if _start is not None:
            _start.runtime.retire()
        listed = listed_machine_types(config)
        runtime = Runtime(set(listed), registry, start.loaded_files())
        _start = _Start(config["Sites"], runtime, Counter(listed), Counter())
    _start.made[adapter] += 1
    return _start.runtime

"""The one runtime that all adapters of a daemon share.

TARDIS makes each adapter with no handle to the others, so they meet here.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..host import lock
from ..host.configuration import in_a_daemon
from ..host.states import require_known_states
from ..runtime import Runtime
from ..settings import listed_machine_types, registry_path

#: a site and a machine type; none for the batch system
Adapter = tuple[str, str] | None


class _Run(NamedTuple):
    """One start of TARDIS"""

    #: the very object that the configuration had as ``Sites``
    sites: object
    runtime: Runtime
    #: how many more of each adapter this start makes
    to_come: Counter[Adapter]


_run: _Run | None = None


def runtime_for(adapter: Adapter, config: Mapping[str, Any]) -> Runtime:
    """Another configuration, or an adapter more often than it is listed, means that a
    program has started TARDIS anew. That gets a new runtime."""
    global _run
    if _run is None or _run.sites is not config["Sites"] or _run.to_come[adapter] < 0:
        require_known_states()
        if (registry := registry_path(config)) is not None and in_a_daemon():
            lock.hold(registry)
        if _run is not None:
            _run.runtime.retire()
        listed = listed_machine_types(config)
        runtime = Runtime(set(listed), registry)
        repeats = Counter[Adapter]({kind: n - 1 for kind, n in Counter(listed).items()})
        _run = _Run(config["Sites"], runtime, repeats)
    _run.to_come[adapter] -= 1
    return _run.runtime

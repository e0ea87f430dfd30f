"""HTCondor adapters for COBalD/TARDIS that outlast restarts and outages.

Importing this package makes ``adapter: ResilientHTCondor`` available to TARDIS.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import plugin

if TYPE_CHECKING:
    from cobald.composite.weighted import WeightedComposite

__version__ = "0.3.0"


def create_composite_pool(
    configuration: str | Mapping[str, Any] | None = None,
) -> "WeightedComposite":
    """Make the pool for COBalD's controller, in place of TARDIS's pool factory.

    The pool sends the demand to the sites where drones can run. It drains no drone
    because of a restart or an outage, and a failing plugin does not end the daemon.

    :param configuration: TARDIS's configuration, as the name of a file or as a mapping.
        If None, the ``tardis:`` section of COBalD's file is used.
    """
    # Every COBalD daemon imports this package, so load the factory only when needed.
    from .factory import assembly

    return assembly.create_composite_pool(configuration)


plugin.install()

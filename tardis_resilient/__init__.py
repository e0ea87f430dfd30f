"""HTCondor adapters for COBalD/TARDIS that outlast restarts and outages.

Importing this package makes ``adapter: ResilientHTCondor`` available to TARDIS.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import plugin

if TYPE_CHECKING:
    from cobald.composite.weighted import WeightedComposite

__version__ = "0.1.0"


def create_composite_pool(
    configuration: str | Mapping[str, Any] | None = None,
) -> "WeightedComposite":
    """Make the pool for COBalD's controller, in place of TARDIS's pool factory.

    The demand goes where drones can run, a restart or an outage drains nothing, and no
    plugin ends the daemon.

    :param configuration: TARDIS's own file, unless there is a ``tardis:`` section
    """
    from .factory import assembly  # not in daemons that do not use it

    return assembly.create_composite_pool(configuration)


plugin.install()

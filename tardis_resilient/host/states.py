"""What each of TARDIS's drone states says about a drone.

After a restart, the state in the registry is all that we know of a drone's progress.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tardis.interfaces.siteadapter import ResourceStatus
from tardis.resources import dronestates

from ..core.model.drone import Intent, OverlayStatus


class Meaning(NamedTuple):
    """What we may assume of a drone that is in one state."""

    #: Whether TARDIS wants to keep, drain or stop the drone.
    intent: Intent
    #: The machine status that TARDIS last acted on. None if the drone has not joined
    #: the overlay, or has left the overlay.
    overlay: OverlayStatus | None = None
    #: Whether TARDIS has already asked the site adapter for the drone's job.
    deployed: bool = True
    #: Whether the drone should have a job in the queue.
    needs_job: bool = True
    #: The status of the drone's job that usually leads to this state.
    status: ResourceStatus = ResourceStatus.Running


#: By the name of TARDIS's class, from a drone's first state to its last state.
STATES = {
    "RequestState": Meaning(
        Intent.KEEP, deployed=False, needs_job=False, status=ResourceStatus.Booting
    ),
    "BootingState": Meaning(Intent.KEEP, status=ResourceStatus.Booting),
    "IntegrateState": Meaning(Intent.KEEP),
    "IntegratingState": Meaning(Intent.KEEP),
    "AvailableState": Meaning(Intent.KEEP, OverlayStatus.AVAILABLE),
    "DrainState": Meaning(Intent.DRAIN, OverlayStatus.AVAILABLE),
    "DrainingState": Meaning(Intent.DRAIN, OverlayStatus.DRAINING),
    "DisintegrateState": Meaning(Intent.DRAIN),
    "ShutDownState": Meaning(Intent.DRAIN),
    "ShuttingDownState": Meaning(Intent.STOP),
    "CleanupState": Meaning(
        Intent.DRAIN, needs_job=False, status=ResourceStatus.Stopped
    ),
    "DownState": Meaning(Intent.DRAIN, needs_job=False, status=ResourceStatus.Deleted),
}
#: The state of a drone that has joined the overlay and takes payloads.
AVAILABLE = "AvailableState"


def short_name(state: str) -> str:
    return state.removesuffix("State")


def lacking() -> Iterator[str]:
    """Yield the states that we know and TARDIS does not have."""
    return (name for name in STATES if not hasattr(dronestates, name))

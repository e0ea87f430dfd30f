"""What each of TARDIS's drone states says about a drone"""

from typing import NamedTuple

from tardis.interfaces.siteadapter import ResourceStatus
from tardis.resources import dronestates

from ..core.model.drone import Intent, OverlayStatus
from . import UnknownTardis


class Meaning(NamedTuple):
    intent: Intent
    #: the status that TARDIS last acted on, if it has the drone in the overlay
    overlay: OverlayStatus | None = None
    #: whether TARDIS is past its request for a job
    deployed: bool = True
    #: whether the drone should have a job
    needs_job: bool = True
    #: the status of its job that usually leads here
    status: ResourceStatus = ResourceStatus.Running


_BOOTING, _STOPPED = ResourceStatus.Booting, ResourceStatus.Stopped

STATES = {
    "RequestState": Meaning(
        Intent.KEEP, deployed=False, needs_job=False, status=_BOOTING
    ),
    "BootingState": Meaning(Intent.KEEP, status=_BOOTING),
    "IntegrateState": Meaning(Intent.KEEP),
    "IntegratingState": Meaning(Intent.KEEP),
    "AvailableState": Meaning(Intent.KEEP, OverlayStatus.AVAILABLE),
    "DrainState": Meaning(Intent.DRAIN, OverlayStatus.AVAILABLE),
    "DrainingState": Meaning(Intent.DRAIN, OverlayStatus.DRAINING),
    "DisintegrateState": Meaning(Intent.DRAIN),
    "ShutDownState": Meaning(Intent.DRAIN),
    "ShuttingDownState": Meaning(Intent.STOP),
    "CleanupState": Meaning(Intent.DRAIN, needs_job=False, status=_STOPPED),
    "DownState": Meaning(Intent.DRAIN, needs_job=False, status=ResourceStatus.Deleted),
}
#: the state of a drone at work
AVAILABLE = "AvailableState"


def short_name(state: str) -> str:
    return state.removesuffix("State")


def require_known_states() -> None:
    if lacking := [name for name in STATES if not hasattr(dronestates, name)]:
        raise UnknownTardis(", ".join(lacking))

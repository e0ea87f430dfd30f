"""The only code that talks to HTCondor.

``interface`` declares what the rest of the plugin can ask of a schedd and of the
collectors. ``schedd`` and ``collectors`` turn these requests into ClassAd constraints
and read the answers. A *transport* carries the constraints to HTCondor, by running
either the command-line tools or the Python bindings.
"""

from ..settings import Access, OverlaySettings, ScheddAddress
from .collectors import RealCollectors
from .interface import Collectors, Schedd
from .schedd import RealSchedd
from .transport import Transport
from .transport.bindings import Bindings
from .transport.commands import Runner
from .transport.tools import Tools


def _transport(access: Access) -> Transport:
    if access.backend == "bindings":
        return Bindings(access.timeout)
    return Tools(Runner(access.executor, access.timeout))


def connect_schedd(access: Access, address: ScheddAddress) -> Schedd:
    """Return the schedd at this address. Nothing is sent before the first request."""
    runner = Runner(access.executor, access.timeout)
    return RealSchedd(_transport(access), address, runner)


def connect_collectors(settings: OverlaySettings) -> Collectors:
    """Return the overlay's collectors. Nothing is sent before the first request."""
    return RealCollectors(_transport(settings.access), settings)

"""The only code that talks to HTCondor.

``interface`` is all that the adapters see. ``schedd`` and ``collectors`` implement
it with ClassAd queries, which a transport carries: ``tools`` or ``bindings``.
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
    runner = Runner(access.executor, access.timeout)
    return RealSchedd(_transport(access), address, runner)


def connect_collectors(settings: OverlaySettings) -> Collectors:
    return RealCollectors(_transport(settings.access), settings)

"""Tell whether the schedd that answers at a remembered address is the right schedd.

A schedd's address can change while the old address still reaches the schedd. For
example, the schedd gets another CCB id when its broker restarts, or another alias. But
an old address can also lead to a different schedd, because a broker hands out its ids
again. The queue of that schedd says nothing about the jobs that we look for.

So the transports fetch the schedd's ad from the address. Like a collector, a schedd
answers a query for its own ad.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ...core.payload.running_jobs import endpoint_of
from ...failures import Failure, Refused
from ...wording import excerpt
from . import Row

#: What ``present_address`` needs of a schedd's ad.
COLUMNS = ("Name", "MyAddress")
#: ``condor_q`` pastes an address into a constraint, so we accept only a plain address.
_ADDRESS = re.compile(r'<[^\s"\\<>,]+>')
#: HTCondor says this if the schedd does not send its ad. No collector is involved, so
#: we remove these words from the error.
_BLAMES_A_COLLECTOR = re.compile(
    r" ?Error: Couldn't contact the condor_c.*|Failed communication with collector\. ?"
)


def _checked(address: str) -> str:
    if not _ADDRESS.fullmatch(address):
        raise Refused(f"its ad has the address {excerpt(repr(address))}")
    return address


@contextmanager
def asking(address: str) -> Iterator[None]:
    """Refuse an address that is not plain, and correct the errors of the block."""
    _checked(address)
    try:
        yield
    except Failure as failure:
        message = _BLAMES_A_COLLECTOR.sub("", str(failure)) or "it gave no answer"
        raise type(failure)(message, failure.remedy) from failure


def present_address(ads: Iterable[Row], name: str, address: str) -> str:
    """Return the address that the schedd has now, or raise if ``ads`` lack the schedd.

    An ad is that of the schedd if it has the same name, or the same host, port and
    shared-port socket.

    :param ads: the answer from ``address``, with the ``COLUMNS``
    """
    found = "no schedd"
    for other, present in (map(str, ad) for ad in ads):
        if other.lower() == name.lower() or endpoint_of(present) == endpoint_of(
            address
        ):
            return _checked(present)
        found = f"another schedd, {excerpt(other)}"
    raise Failure(f"its last known address {excerpt(address)} leads to {found}")

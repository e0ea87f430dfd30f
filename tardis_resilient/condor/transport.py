"""The calls that ``tools`` and ``bindings`` each implement"""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Protocol

from ..failures import Failure, OverQuota, Refused
from ..settings import Options, ScheddAddress

#: One value per column, ``None`` for undefined. Anybody who can write to the pool
#: chooses the values, so their types prove nothing.
Row = list[Any]
#: rows come in chunks, between which the event loop gets a turn
Rows = AsyncIterator[list[Row]]


class Transport(Protocol):
    def queue(
        self, schedd: ScheddAddress, constraint: str, columns: Sequence[str]
    ) -> Rows: ...

    def history(
        self,
        schedd: ScheddAddress,
        constraint: str,
        columns: Sequence[str],
        match: int,
        scan: int,
    ) -> Rows: ...

    def status(
        self, pool: str, constraint: str, columns: Sequence[str], options: Options
    ) -> Rows:
        """Ads of any type from one collector"""

    async def submit(
        self, schedd: ScheddAddress, description: str, count: int, options: Options
    ) -> list[str]: ...

    async def act(self, schedd: ScheddAddress, verb: str, constraint: str) -> int:
        """``suspend``, ``remove`` or ``force`` jobs, and count the successes"""

    async def drain(self, pool: str, slot: str) -> None: ...

    async def setting(self, name: str) -> str:
        """A value of HTCondor's configuration on the client side"""


_LIMITS = ("MAX_JOBS_", "SUBMIT_MAX_PROCS_IN_CLUSTER", "but Schedd says -")
_NOT_REACHED = ("Failed to connect", "find address", "Unable to locate")


def submit_failure(message: str) -> Failure:
    """What a failed submit says about its jobs.

    Phrases only ever shorten the wait: an unknown one leaves the outcome open,
    and the queue decides. Should one mislead, the job is removed by its tag.
    """
    if any(phrase in message for phrase in _LIMITS):
        return OverQuota(message)
    if any(phrase in message for phrase in _NOT_REACHED):
        return Refused(message)
    return Failure(message)

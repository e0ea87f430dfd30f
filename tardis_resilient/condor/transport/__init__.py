"""The calls that ``tools`` and ``bindings`` each implement"""

from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple, Protocol

from ...settings import Options, ScheddAddress

#: One value per column, ``None`` for undefined. Anybody who can write to the pool
#: chooses the values, so their types prove nothing.
Row = list[Any]
#: rows come in chunks, between which the event loop gets a turn
Rows = AsyncIterator[list[Row]]


class Submitted(NamedTuple):
    ids: list[str]
    #: what went wrong after the commit, such as the spooling of input files
    error: str = ""
    warning: str = ""


class Transport(Protocol):
    def queue(
        self, schedd: ScheddAddress, constraint: str, columns: Sequence[str]
    ) -> Rows: ...

    def queue_at(self, address: str, constraint: str, columns: Sequence[str]) -> Rows:
        """Of the schedd at this address, whose ad no collector need have"""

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

    def collector_ads(self, pool: str, columns: Sequence[str]) -> Rows:
        """Only when asked for these alone does a collector refresh its own ad"""

    async def submit(
        self,
        schedd: ScheddAddress,
        description: str,
        drones: Sequence[str],
        options: Options,
    ) -> Submitted:
        """One job per drone, with its uuid in ``DRONE``"""

    async def dry_run(
        self, schedd: ScheddAddress, description: str, drone: str, options: Options
    ) -> None: ...

    async def act(
        self, schedd: ScheddAddress, verb: str, constraint: str, reason: str
    ) -> int:
        """``suspend``, ``remove`` or ``force`` jobs, and count the successes"""

    async def drain(self, pool: str, slot: str) -> None: ...

    async def check_drain(self, pool: str, slot: str) -> None:
        """Raise ``Denied`` if it is known beforehand that a drain would be"""

    async def setting(self, name: str) -> str:
        """A value of HTCondor's configuration on the client side"""

"""The calls that reach HTCondor, and the two ways to make them.

``tools`` runs the command-line tools, on this machine or through a TARDIS executor.
``bindings`` calls the Python bindings in worker processes. Both implement
``Transport``, and give the same results. A call that fails raises a ``Failure``.
"""

from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple, Protocol

from ...settings import Options, ScheddAddress

#: The values of one ad, one per column. A column is an attribute or an expression, and
#: its value is None if it is undefined. Anybody who can write to the pool can choose
#: the values, so the reader has to check their types.
Row = list[Any]
#: The rows of an answer. They come in chunks, so that other tasks can run in between.
Rows = AsyncIterator[list[Row]]


class Submitted(NamedTuple):
    """The result of a submit whose jobs the schedd has committed to its queue."""

    ids: list[str]
    #: What failed after the commit, such as the spooling of input files, or else "".
    error: str = ""
    #: HTCondor's warnings about the submit, or else "".
    warning: str = ""


class Transport(Protocol):
    """One method for each kind of call. A ``pool`` is the address of one collector."""

    def queue(
        self, schedd: ScheddAddress, constraint: str, columns: Sequence[str]
    ) -> Rows:
        """Query a schedd's queue, with the jobs of all users."""

    def queue_at(
        self, name: str, address: str, constraint: str, columns: Sequence[str]
    ) -> Rows:
        """Query the queue of the schedd with this name, without a collector.

        :param address: may be out of date, as long as it still leads to this schedd
        """

    def history(
        self,
        schedd: ScheddAddress,
        constraint: str,
        columns: Sequence[str],
        match: int,
        scan: int,
    ) -> Rows:
        """Query a schedd's history, newest first.

        Stop after ``match`` jobs are found, or after ``scan`` records are read.
        """

    def status(
        self, pool: str, constraint: str, columns: Sequence[str], options: Options
    ) -> Rows:
        """Query one collector for ads of any type."""

    def collector_ads(self, pool: str, columns: Sequence[str]) -> Rows:
        """Query the Collector ads alone, which makes a collector renew its own ad."""

    async def submit(
        self,
        schedd: ScheddAddress,
        description: str,
        drones: Sequence[str],
        options: Options,
    ) -> Submitted:
        """Submit one job per drone, with the drone's uuid in the macro ``DRONE``."""

    async def dry_run(
        self, schedd: ScheddAddress, description: str, drone: str, options: Options
    ) -> None:
        """Raise the errors of a submit that show without creating a job."""

    async def act(
        self, schedd: ScheddAddress, verb: str, constraint: str, reason: str
    ) -> int:
        """Act on the jobs that match, and return for how many that succeeded.

        :param verb: "suspend", "remove", or "force" for ``condor_rm -forcex``
        :param reason: the ``RemoveReason``, or "" for none
        """

    async def analyse(self, schedd: ScheddAddress, constraint: str) -> str:
        """Return the output of ``condor_q -better-analyze`` for the jobs that match."""

    async def drain(self, pool: str, slot: str) -> None:
        """Drain the slot's startd gracefully. Succeed if it is draining already."""

    async def check_drain(self, pool: str, slot: str) -> None:
        """Raise ``Denied`` if we can tell in advance that a drain would be denied."""

    async def setting(self, name: str) -> str:
        """Return a value of HTCondor's configuration where the calls are made."""

"""What the adapters can ask of HTCondor, and what they get back.

Every call returns or raises a ``Failure``. The configured timeout is for each of
its requests to a daemon, from the moment that the request gets its turn.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ..core.model.ads import Action, CollectorAnswer, Job, JobDetails
from ..core.model.scope import Scope
from ..core.payload.running_jobs import RunningJobs
from ..failures import Failure
from ..settings import Options


@dataclass(frozen=True)
class Tail:
    """The end of a file"""

    data: bytes
    size: int
    modified: int


class HiddenJobs(Failure):
    """An answer that lacks jobs which we submitted, and which have not ended.

    It says nothing about their sites, and is as good as any about the others.
    """

    #: the ids of those jobs, by site
    hidden: Mapping[str, Collection[str]]
    answer: list[Job]


class Schedd(Protocol):
    #: for logs and metrics
    label: str

    async def queue(self, scope: Scope) -> list[Job]:
        """Raises ``HiddenJobs`` if the answer cannot be believed for some sites"""

    async def submit(
        self, description: str, site: str, drones: Sequence[str], options: Options
    ) -> list[str]:
        """Queue one tagged job per drone, all or none, and give their ids.

        ``description`` has no ``queue`` statement, and ``DRONE`` for the uuid.
        Refused while jobs of the site are hidden from our queries.
        """

    async def act(
        self, action: Action, jobs: Sequence[Job], reason: str = ""
    ) -> list[Job]:
        """Act on jobs that still have this id *and* this tag, or else ``QDate``.

        Gives those that are still there and unmoved, as they are now.

        :param reason: the ``RemoveReason``, for a removal
        """

    async def dry_run(self, description: str, options: Options) -> None:
        """Raise what a submit would, as far as that shows without making a job"""

    async def check_permission(self) -> None:
        """Raise ``Denied`` unless we have ``WRITE``. It changes no job."""

    async def details(
        self, keys: Collection[str], *, history: bool, scan: int = ..., each: int = ...
    ) -> list[JobDetails]:
        """Look up job ids or drone uuids in the queue, or in the history.

        The history gives the newest first. It stops after ``scan`` records, or once it
        has found ``each`` for each key on average.
        """

    async def tail(self, path: str, size: int) -> Tail:
        """Up to ``size`` bytes from the end of a file, where the commands run"""


#: the macro that stands for the drone's uuid in a submit description
DRONE_MACRO = "tardis_resilient_drone"
DRONE = f"$({DRONE_MACRO})"


class Collectors(Protocol):
    async def addresses(self) -> Sequence[str]: ...

    async def query(self, address: str) -> CollectorAnswer: ...

    async def payloads(self, schedd: str, address: str) -> RunningJobs:
        """The running jobs of a schedd that an answer has named. Needs no collector."""

    async def drain(self, address: str, slot: str) -> None:
        """Drain gracefully the startd that this collector knows by this slot name"""

    async def check_drain(self, address: str, slot: str) -> None:
        """Raise ``Denied`` if it is known beforehand that a drain would be"""

    async def without_retirement(self, address: str) -> Collection[str]:
        """The drones whose slot has a ``MaxJobRetirementTime`` of 0"""

    async def interval(self, name: str) -> float | None:
        """Seconds between a daemon's ads, by this key of the configuration here"""

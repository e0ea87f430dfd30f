"""What we can ask of HTCondor, and what we get back.

Every call returns or raises a ``Failure``. The configured timeout applies to each
request to a daemon, from the moment at which the limiter lets that request start.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from ..core.model.ads import Action, CollectorAnswer, Job, JobDetails
from ..core.model.scope import Scope
from ..core.payload.running_jobs import RunningJobs
from ..settings import Options
from .retirement import JobTimes, SlotTimes

#: This macro stands for the drone's uuid in a submit description.
DRONE_MACRO = "tardis_resilient_drone"
DRONE = f"$({DRONE_MACRO})"


class NewJobs(NamedTuple):
    """The jobs that a submit has made."""

    #: One id for each drone, in the order of the drones.
    ids: list[str]
    #: False if the submit failed after the schedd had queued the jobs, as in spooling.
    complete: bool = True


class Tail(NamedTuple):
    """The end of a file."""

    data: bytes
    #: The size of the whole file, and its time of modification.
    size: int
    modified: int


class Schedd(Protocol):
    """The schedd of a site."""

    #: Names the schedd in logs and metrics.
    label: str

    async def queue(self, scope: Scope) -> list[Job]:
        """Return all jobs in the scope. ``queue_reader`` says which ads can be old."""

    async def tagged_jobs(self, site: str, near: Collection[str]) -> list[Job]:
        """Return the site's jobs as ``queue`` finds them, but only near these ids."""

    async def submit(
        self,
        description: str,
        site: str,
        machine_type: str,
        drones: Sequence[str],
        options: Options,
    ) -> NewJobs:
        """Queue one tagged job for each drone uuid. Either all jobs are made, or none.

        :param description: has no ``queue`` statement, and ``DRONE`` for the uuid
        """

    async def act(
        self, action: Action, jobs: Sequence[Job], reason: str = ""
    ) -> list[Job]:
        """Act on each job that still has its id and its tag, or else its ``QDate``.

        Return the present ads of the jobs on which the action has had no effect.

        :param reason: the ``RemoveReason``, if the action is a removal
        """

    async def dry_run(self, description: str, options: Options) -> None:
        """Raise what a submit would raise, as far as that shows without a job."""

    async def check_permission(self) -> None:
        """Raise ``Denied`` unless we have ``WRITE`` access. This changes no job."""

    async def details(
        self, keys: Collection[str], *, history: bool, scan: int = ..., each: int = ...
    ) -> list[JobDetails]:
        """Look up job ids or drone uuids in the queue, or in the history.

        The history gives the newest job first. The search stops after ``scan`` records,
        or once it has found ``each`` times as many jobs as there are keys.
        """

    async def analyse(self, job_id: str, uuid: str) -> list[str]:
        """Return sentences on why a drone's job does not start. They can be none."""

    async def tail(self, path: str, size: int) -> Tail:
        """Read the last ``size`` bytes of a file on the host where the commands run."""


class Collectors(Protocol):
    """The overlay pool. ``address`` names one of its collectors."""

    async def addresses(self) -> Sequence[str]:
        """Return the addresses of all collectors."""

    async def query(self, address: str, *, read_clock: bool = True) -> CollectorAnswer:
        """Return the slots, the schedds and the signals of the collector's age.

        :param read_clock: whether to spend a second query on the collector's clock.
            Without it, the signals can give an age that is up to 15 minutes too low.
        """

    async def payloads(self, schedd: str, address: str) -> RunningJobs:
        """Return the running jobs of the schedd at this address. Needs no collector."""

    async def drain(self, address: str, slot: str) -> None:
        """Gracefully drain the startd that the collector knows by this slot name."""

    async def check_drain(self, address: str, slot: str) -> None:
        """Raise ``Denied`` if we can tell beforehand that a drain would be denied."""

    async def slot_times(self, address: str) -> Sequence[SlotTimes]:
        """Return what the ad of each slot says about retirement and vacate times."""

    async def job_times(self, schedd: str, address: str) -> Mapping[str, JobTimes]:
        """Return what this schedd adds to those times, by ``GlobalJobId``."""

    async def interval(self, name: str) -> float | None:
        """Return the seconds in this key of HTCondor's configuration, or None."""

"""When a graceful drain evicts a payload, and how we read that from the ads.

A payload's *retirement time* is the slot's ``MaxJobRetirementTime``, or the job's own
if that is lower. It counts from the job's start, and not from the drain. The payload's
*vacate time* is the job's ``JobMaxVacateTime``, or else the slot's
``MachineMaxVacateTime``. The startd evicts a payload its vacate time before its
retirement time ends. ``WANT_VACATE`` changes only the signal, and not the moment.

The startd puts an eviction off while it has to wait for another payload anyway, but
never beyond the end of the evicted payload's own retirement time. The other payload
can finish at any moment, so we can only give an earliest and a latest time.

A slot ad has the retirement time that was left when the ad was sent, which can be
minutes ago. The job's schedd knows the job's present age and its own vacate time. Each
age is a difference of two times from one machine, so no two clocks are compared.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..settings import Options
from .transport import Row, Transport


def _setting(name: str) -> tuple[str, str]:
    """Return two columns: an attribute, and the names that it needs of another ad."""
    return name, f"unresolved({name})"


_SLOT_COLUMNS = (
    "Name",
    "MyAddress",
    *_setting("MaxJobRetirementTime"),
    *_setting("MachineMaxVacateTime"),
    "GlobalJobId",
    "JobId",
    "RemoteUser",
    "RetirementTimeRemaining",
    "MyCurrentTime-JobStart",
)
#: ``KillSigTimeout`` is the older name of ``JobMaxVacateTime``.
_JOB_COLUMNS = (
    "GlobalJobId",
    "ServerTime-JobCurrentStartDate",
    *_setting("JobMaxVacateTime"),
    *_setting("KillSigTimeout"),
)


class Payload(NamedTuple):
    """A job as the ad of its slot shows it."""

    global_id: str
    job_id: str
    owner: str
    #: The seconds of retirement time that were left, and the job's age, when the ad was
    #: sent. The startd has already taken the job's own retirement time into account.
    left: int
    age: int

    @property
    def schedd(self) -> str:
        return self.global_id.partition("#")[0]


class SlotTimes(NamedTuple):
    """What the ad of a slot of any type says about a drain."""

    name: str
    address: str
    #: ``MaxJobRetirementTime`` and ``MachineMaxVacateTime`` in seconds. Each is None if
    #: it depends on the job, or is not a number.
    retirement: int | None
    vacate: int | None
    #: None if the ad shows no job.
    payload: Payload | None

    @property
    def evicts_every_payload(self) -> bool:
        """Whether a drain evicts even a payload that has only just started."""
        return self.retirement is not None and self.retirement <= (self.vacate or 0)


class JobTimes(NamedTuple):
    """What a schedd says about a running job."""

    age: int
    has_own_vacate: bool
    #: The job's own vacate time. None if it has none, or if that depends on the slot.
    vacate: int | None


class Eviction(NamedTuple):
    """In how many seconds a drain that begins now evicts a payload. 0 is at once."""

    payload: Payload
    earliest: int
    latest: int
    #: If False, we have taken the vacate time for 0, so the eviction can come sooner.
    vacate_known: bool


def evictions(
    slots: Sequence[SlotTimes], jobs: Mapping[str, JobTimes]
) -> list[Eviction]:
    """Return when a drain evicts each payload of one startd.

    :param jobs: by ``GlobalJobId``. For any other job we have only its slot ad, so its
        times can be wrong.
    """
    running = []
    for slot in slots:
        if (payload := slot.payload) is not None:
            job = jobs.get(payload.global_id, JobTimes(payload.age, False, None))
            left = payload.left - max(job.age - payload.age, 0)
            vacate = job.vacate if job.has_own_vacate else slot.vacate
            running.append((payload, left, vacate, slot.vacate))
    longest = max((left for _, left, _, _ in running), default=0)
    found = []
    for payload, left, vacate, of_slot in running:
        earliest = latest = left - (vacate or 0)
        if left < longest:
            # An eviction that was put off gets no more than the slot's vacate time.
            latest = min(left, longest - min(vacate or 0, of_slot or 0))
        known = vacate is not None
        found.append(Eviction(payload, max(earliest, 0), max(latest, 0), known))
    return found


def _seconds(value: object, needs: object = "") -> int | None:
    """Return a duration, or None if it is no number or ``needs`` names another ad."""
    if (type(value) is int or type(value) is float) and math.isfinite(value):
        return None if needs else max(int(value), 0)
    return None


def _read_slot(row: Row) -> SlotTimes:
    name, address = map(str, row[:2])
    global_id, job_id, owner, left, age = row[6:]
    left, age, payload = _seconds(left), _seconds(age), None
    if type(job_id) is str and left is not None:
        owner = owner if type(owner) is str else "an unknown user"
        global_id = global_id if type(global_id) is str else ""
        payload = Payload(global_id, job_id, owner, left, age or 0)
    return SlotTimes(name, address, _seconds(*row[2:4]), _seconds(*row[4:6]), payload)


def _read_job(row: Row) -> JobTimes:
    age = _seconds(row[1]) or 0
    for value, needs in (row[2:4], row[4:6]):
        if needs is not None:
            return JobTimes(age, True, _seconds(value, needs))
    return JobTimes(age, False, None)


async def slot_times(
    transport: Transport, collector: str, options: Options
) -> list[SlotTimes]:
    """Return all slots that the collector has, also the dynamic ones."""
    chunks = transport.status(collector, 'MyType=="Machine"', _SLOT_COLUMNS, options)
    return [_read_slot(row) async for rows in chunks for row in rows]


async def job_times(
    transport: Transport, schedd: str, address: str
) -> dict[str, JobTimes]:
    """Return the schedd's running jobs, by ``GlobalJobId``."""
    chunks = transport.queue_at(schedd, address, "isString(RemoteHost)", _JOB_COLUMNS)
    return {str(row[0]): _read_job(row) async for rows in chunks for row in rows}

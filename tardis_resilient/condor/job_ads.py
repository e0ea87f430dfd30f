"""The job attributes that we ask a schedd for, and how we read them.

A job's owner can set almost any attribute to any value. So a value of the wrong type
counts as missing, and does not spoil the answer for the other jobs.
"""

import posixpath
import re
import sys
from collections.abc import Iterable
from typing import Any

from ..core.model.ads import Job, JobDetails, JobStatus
from ..failures import Failure
from .classads import quote
from .transport import Row

#: How often a job was held, has exited or has lost its shadow, all together.
_INTERRUPTIONS = "(NumHolds?:0)+(NumJobCompletions?:0)+(NumShadowExceptions?:0)"
#: The columns of a ``Job``, in the order in which ``read_job`` reads them.
JOB = (
    "ClusterId",
    "ProcId",
    "JobStatus",
    "TardisDroneUuid",
    "TardisSite",
    "QDate",
    "EnteredCurrentStatus",
    "ServerTime",
    "HoldReasonCode",
    _INTERRUPTIONS,
    "LastSuspensionTime",
    "TardisMachineType",
    "RemoteHost",
)
#: The attributes in which a job without our tags can name its drone.
TEXTS = ("Environment", "Env", "Arguments", "Args")
_REQUESTS = ("RequestCpus", "RequestMemory", "RequestDisk")
#: The columns that ``read_details`` reads. They add how a job ended, and its files.
DETAILS = (
    *JOB,
    *TEXTS,
    "ExitBySignal",
    "ExitCode",
    "ExitSignal",
    "HoldReason",
    "RemoveReason",
    "LastHoldReason",
    "JobCurrentStartDate",
    "Iwd",
    "Out",
    "Err",
    "SUBMIT_Iwd",
    "CompletionDate",
    "LastRemoteHost",
    *_REQUESTS,
)
#: Selects the jobs that have both our tags.
TAGGED = "(isString(TardisSite)&&isString(TardisDroneUuid))"
#: Selects the jobs that are not copies. The JobRouter and the grid universe copy a job
#: with its tags and environment. When we act on the original, the copy follows.
ORIGINAL = "RoutedFromJobId=?=undefined&&SubmitterGlobalJobId=?=undefined"

_STATUSES = {status.value: status for status in JobStatus}
_UNKNOWN, _SUSPENDED = JobStatus.UNKNOWN, JobStatus.SUSPENDED
#: What stands before the uuid in the environment or the arguments of a drone's job.
_BEFORE_UUID = "(?:TardisDroneUuid|--uuid)="
#: Finds the uuid there. HTCondor writes a space within a value as ``' '``.
_UUID = re.compile(_BEFORE_UUID + r"((?:[^\s;'\"]+|' ')+)")


def names_drone(uuid: str | None = None) -> str:
    """Return a constraint for jobs whose ``TEXTS`` name this drone, or any for None."""
    pattern = _BEFORE_UUID
    if uuid is not None:
        pattern += "(?: |' ')".join(map(re.escape, uuid.split(" "))) + "(?:[ ;']|$)"
    terms = (f"regexp({quote(pattern)},{text})=?=true" for text in TEXTS)
    return f"({'||'.join(terms)})"


def _named_drone(texts: Iterable[object]) -> str | None:
    """Return the first uuid that these values of ``TEXTS`` name, or None."""
    for text in texts:
        if type(text) is str and (match := _UUID.search(text)):
            return match[1].replace("' '", " ")
    return None


def _host_of(slot: object) -> str | None:
    """Return the host at the end of a slot's name, such as ``slot1_3@wn17``."""
    host = slot.rpartition("@")[2] if type(slot) is str else ""
    return sys.intern(host) or None


def read_job(row: Row) -> Job:
    """Read a row of the columns ``JOB``, which ``TEXTS`` may follow.

    This can run for every job of a queue, and the benchmark of the status sweep shows
    each call in it. That is why it builds the tuple without calling ``Job``.
    """
    cluster, proc, status, uuid, site, queued, changed, clock, hold, tries = row[:10]
    # No user can change the id, so without one the whole answer is broken.
    if type(cluster) is not int or type(proc) is not int:
        raise Failure(f"the answer holds a job without an id: {row[:3]}")
    uuid = uuid if type(uuid) is str else None
    named = (_named_drone(row[13:17]) or uuid) if len(row) > 13 else None
    # A job with only one of our tags was submitted by TARDIS's adapter or by others.
    if uuid is None or type(site) is not str:
        uuid = site = None
    # A suspend and a resume leave EnteredCurrentStatus at the start of the run.
    if status == _SUSPENDED and type(suspended := row[10]) is int and suspended > 0:
        changed = suspended
    fields = (
        f"{cluster}.{proc}",
        _STATUSES.get(status, _UNKNOWN) if type(status) is int else _UNKNOWN,
        uuid,
        site and sys.intern(site),
        queued if type(queued) is int else 0,
        changed if type(changed) is int else 0,
        clock if type(clock) is int else 0,
        hold if type(hold) is int else None,
        tries if type(tries) is int else 0,
        named,
        sys.intern(row[11]) if type(row[11]) is str else None,
        None if row[12] is None else _host_of(row[12]),
    )
    return tuple.__new__(Job, fields)


def read_details(row: Row) -> JobDetails:
    """Read a row of the columns ``DETAILS``, from the queue or from the history."""
    job = read_job(row)
    ad = dict(zip(DETAILS, row, strict=True))

    def typed(name: str, kind: type) -> Any:
        return ad[name] if type(ad[name]) is kind else None

    def path(name: str) -> str | None:
        file: str | None = typed(name, str)
        return file and posixpath.join(typed("Iwd", str) or "", file)

    if job.status is JobStatus.REMOVED and (completed := typed("CompletionDate", int)):
        # The job had completed, and was removed only to clear it from the queue.
        job = job._replace(status=JobStatus.COMPLETED, changed=completed)
    held = typed("HoldReason", str) or typed("LastHoldReason", str)
    if job.status is JobStatus.COMPLETED:
        reason = None
    elif job.status is JobStatus.HELD:
        reason = held
    else:
        reasons = (typed("RemoveReason", str), held and f"held before: {held}")
        reason = "; ".join(filter(None, reasons)) or None
    signalled = ad["ExitBySignal"] is True
    return JobDetails(
        job,
        exit_code=None if signalled else typed("ExitCode", int),
        signal=typed("ExitSignal", int) if signalled else None,
        reason=reason,
        started=typed("JobCurrentStartDate", int),
        stdout=path("Out"),
        stderr=path("Err"),
        spooled=ad["SUBMIT_Iwd"] is not None,
        last_host=_host_of(ad["LastRemoteHost"]),
        requests=tuple(typed(name, int) for name in _REQUESTS),
    )

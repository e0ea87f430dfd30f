"""The attributes that we ask a schedd for, and what we make of them"""

import posixpath
import re
import sys
from collections.abc import Iterable
from typing import Any

from ..core.model.ads import Job, JobDetails, JobStatus
from ..failures import Failure
from .classads import quote
from .transport import Row

_INTERRUPTIONS = "(NumHolds?:0)+(NumJobCompletions?:0)+(NumShadowExceptions?:0)"
JOB = (
    *("ClusterId", "ProcId", "JobStatus", "TardisDroneUuid", "TardisSite"),
    *("QDate", "EnteredCurrentStatus", "ServerTime", "HoldReasonCode", _INTERRUPTIONS),
)
#: where a job without tags can name its drone
TEXTS = ("Environment", "Env", "Arguments", "Args")
_END = (
    *("ExitBySignal", "ExitCode", "ExitSignal", "HoldReason", "RemoveReason"),
    *("LastHoldReason", "JobCurrentStartDate", "Iwd", "Out", "Err", "SUBMIT_Iwd"),
    "CompletionDate",
)
DETAILS = JOB + TEXTS + _END
TAGGED = "(isString(TardisSite)&&isString(TardisDroneUuid))"
#: The JobRouter and the grid universe copy a job with our tags and its environment.
#: The copy belongs to its original: it follows when we act on that.
ORIGINAL = "RoutedFromJobId=?=undefined&&SubmitterGlobalJobId=?=undefined"

_STATUSES, _UNKNOWN = {status.value: status for status in JobStatus}, JobStatus.UNKNOWN

_NAMING = "(?:TardisDroneUuid|--uuid)="
#: HTCondor writes a space within a value as ``' '``
_NAMED = re.compile(_NAMING + r"((?:[^\s;'\"]+|' ')+)")


def names_drone(uuid: str | None = None) -> str:
    """A constraint for jobs whose ``TEXTS`` name this drone, or else any"""
    pattern = _NAMING
    if uuid is not None:
        pattern += "(?: |' ')".join(map(re.escape, uuid.split(" "))) + "(?:[ ;']|$)"
    return f"({'||'.join(f'regexp({quote(pattern)},{t})=?=true' for t in TEXTS)})"


def _named(texts: Iterable[object]) -> str | None:
    for text in texts:
        if type(text) is str and (match := _NAMED.search(text)):
            return match[1].replace("' '", " ")
    return None


def read_job(row: Row) -> Job:
    """From ``JOB``, and ``TEXTS`` if they follow. This runs for every job."""
    cluster, proc, status, uuid, site, queued, changed, clock, hold, tries = row[:10]
    # No user can change these two, so the fault is not that of one job.
    if type(cluster) is not int or type(proc) is not int:
        raise Failure(f"the answer holds a job without an id: {row[:3]}")
    named = None
    if len(row) > 10:
        named = _named(row[10:14]) or (uuid if type(uuid) is str else None)
    # With only one of our tags, it is a job of the stock adapter or of a stranger.
    if type(uuid) is not str or type(site) is not str:
        uuid = site = None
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
    )
    return tuple.__new__(Job, fields)


def read_details(row: Row) -> JobDetails:
    job, ad = read_job(row), dict(zip(_END, row[14:], strict=True))

    def typed(name: str, kind: type) -> Any:
        return ad[name] if type(ad[name]) is kind else None

    def path(name: str) -> str | None:
        file: str | None = typed(name, str)
        return file and posixpath.join(typed("Iwd", str) or "", file)

    if job.status is JobStatus.REMOVED and (completed := typed("CompletionDate", int)):
        # It had completed, and was removed only to clear it from the queue.
        job = job._replace(status=JobStatus.COMPLETED, changed=completed)
    reason = held = typed("HoldReason", str) or typed("LastHoldReason", str)
    if job.status is JobStatus.COMPLETED:
        reason = None
    elif job.status is not JobStatus.HELD:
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
    )

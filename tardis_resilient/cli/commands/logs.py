"""``logs``: what became of one drone's job, and the end of its output"""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone

from ...condor.interface import Schedd
from ...core.model.ads import FINISHED, JobDetails, JobStatus
from ...failures import Failure
from ...wording import escape_control
from ..config.setup import Setup
from ..find_job import JobSearch, NotFound
from ..view import View

_BYTES, _LINE_LENGTH = 65536, 1000
#: seconds after a job's end in which its own output may still be written
_LAST_WRITE = 60


@dataclass
class Output:
    path: str | None
    lines: list[str] = field(default_factory=list)
    cut: bool = False
    note: str | None = None


@dataclass
class LogsReport:
    ok: bool
    drone: str | None
    job_id: str
    schedd: str
    source: str
    status: str
    exit_code: int | None
    signal: int | None
    reason: str | None
    submitted: str | None
    started: str | None
    ended: str | None
    stdout: Output
    stderr: Output


async def logs(setup: Setup, drone: str, *, lines: int, scan: int) -> LogsReport:
    drone = drone.strip()
    if not drone or not drone.isprintable():
        raise NotFound(f"{drone!r} is neither a drone uuid nor a job id")
    view = View(setup)
    await view.read_registry()
    details, schedd, source = await JobSearch(view, drone).run(scan)
    job = details.job
    return LogsReport(
        ok=True,
        drone=job.uuid or job.named,
        job_id=job.id,
        schedd=schedd.label,
        source=source,
        status=job.status.name.lower(),
        exit_code=details.exit_code,
        signal=details.signal,
        reason=details.reason and escape_control(details.reason[:_LINE_LENGTH]),
        submitted=_date(job.queued),
        started=_date(details.started),
        ended=_date(job.changed) if job.status in FINISHED else None,
        stdout=await _output(schedd, details, details.stdout, lines),
        stderr=await _output(schedd, details, details.stderr, lines),
    )


def _date(stamp: int | None) -> str | None:
    with suppress(ValueError, OverflowError, OSError):
        if stamp:
            return datetime.fromtimestamp(stamp, timezone.utc).isoformat()
    return None


async def _output(
    schedd: Schedd, details: JobDetails, path: str | None, lines: int
) -> Output:
    if not path or path == "/dev/null":
        return Output(path, note="The JDL sends it to /dev/null.")
    if details.started is None:
        return Output(path, note="The job has never started.")
    try:
        tail = await schedd.tail(path, _BYTES)
    except Failure as failure:
        if "No such file" not in str(failure):
            return Output(path, note=f"It cannot be read: {failure}")
        gone = "The file is gone: deleted, rotated away, or on another machine."
        return Output(path, note=_never_transferred(details) or gone)
    if not tail.data:
        return Output(path, note=_never_transferred(details) or "The file is empty.")
    text = tail.data.decode(errors="backslashreplace").replace("\r\n", "\n")
    found = text.removesuffix("\n").split("\n")
    shown = [escape_control(line.expandtabs()) for line in found[-lines:]]
    output = Output(path, [line[-_LINE_LENGTH:] for line in shown])
    output.cut = (
        tail.size > len(tail.data) or len(found) > lines or output.lines != shown
    )
    if details.job.status in FINISHED:
        if tail.modified > details.job.changed + _LAST_WRITE:
            output.note = "The file was written after this job ended, by another."
    return output


def _never_transferred(details: JobDetails) -> str | None:
    if details.job.status is JobStatus.RUNNING:
        return (
            "It is transferred only when the job exits;"
            f" 'condor_tail {details.job.id}' may show it now."
        )
    if details.spooled:
        return "It is in the schedd's spool, which is cleared when the job leaves."
    if details.job.status is not JobStatus.COMPLETED:
        return "It was never transferred: the job did not exit by itself."
    return None

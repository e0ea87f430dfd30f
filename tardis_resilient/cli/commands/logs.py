"""``logs``: what became of one drone's job, and the end of its output"""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import NamedTuple

from ...condor.interface import Schedd
from ...core.job.identity import job_that_served, owns
from ...core.model.ads import FINISHED, Job, JobDetails, JobStatus, parse_job_id
from ...failures import Failure
from ...pacing import now
from ...wording import escape_control
from ..config.setup import Setup
from ..progress import waiting_for
from ..screen import Screen
from ..view import View

_BYTES, _LINE_LENGTH = 65536, 1000
#: seconds after a job's end in which its own output may still be written
_LAST_WRITE = 60
#: where to look, and for how many records per key. Before a drone's own job, the
#: history can have second jobs that we removed, and strangers' jobs with its id.
_SEARCHES = (("queue", 1), ("history", 1), ("history", 20))
#: Seconds by which a job's age is uncertain. The daemon takes a job for the drone's if
#: it may be old enough, lest it leak one; we show it only if it surely is.
_ROUNDING = 2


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


class NotFound(Failure):
    pass


class Found(NamedTuple):
    details: JobDetails
    schedd: Schedd
    source: str


class JobSearch:
    """:param wanted: a drone uuid or a job id"""

    def __init__(self, view: View, wanted: str):
        self._view, self._wanted = view, wanted
        self._asked_id = self._id = parse_job_id(wanted)
        ids = {u: d.entry.drone.job_id for u, d in view.drones.items() if d.entry}
        if self._id is None:
            #: whose job it has to be; empty for an id that the registry lacks
            self._uuids, self._id = {wanted}, ids.get(wanted)
            self._keys = [wanted, *filter(None, [self._id])]
        else:
            self._uuids = {uuid for uuid, job_id in ids.items() if job_id == self._id}
            self._keys = [self._id]

    async def run(self, scan: int) -> Found:
        if not self._view.schedds:
            raise NotFound("no site of this configuration uses HTCondor")
        found: list[Found] = []
        failures, exhausted = "", set()
        for source, each in _SEARCHES:
            for schedd in self._view.schedds.values():
                if (source, schedd) in exhausted:
                    continue
                try:
                    with waiting_for(f"the {source} of the schedd {schedd.label}"):
                        answer = await schedd.details(
                            self._keys,
                            history=source == "history",
                            scan=scan,
                            each=each,
                        )
                except Failure as failure:
                    failures += (
                        f" Cannot read the {source} of {schedd.label}: {failure}"
                    )
                    answer = []
                if len(answer) < len(self._keys):
                    exhausted.add((source, schedd))
                found += (Found(d, schedd, source) for d in answer if self._fits(d.job))
                ads = (each.details.job for each in found)
                if any(map(self._is_conclusive, ads)):
                    return self._best(found)
        if found:
            return self._best(found)
        raise NotFound(
            f"Found {self._wanted} neither in the queue nor in the last {scan} records"
            f" of the history; --scan reads further back.{failures}"
        )

    def _fits(self, ad: Job) -> bool:
        if not self._uuids:
            return True
        if (named := ad.uuid or ad.named) is not None:
            return named in self._uuids
        # The history does not tell the schedd's time, so ours has to do.
        ad, fleet = ad._replace(clock=ad.clock or int(time.time())), self._view.fleet
        asked = now() + _ROUNDING
        jobs = (fleet.drones[uuid].job for uuid in self._uuids & fleet.drones.keys())
        return any(
            job.id == ad.id
            and owns(job, ad, (asked, asked), fleet.tracker_of(job).names(job))
            for job in filter(None, jobs)
        )

    def _names_a_drone(self, ad: Job) -> bool:
        if ad.site is not None and not self._uuids:
            return ad.site in self._view.fleet.sites
        return bool(ad.uuid or ad.named)

    def _is_conclusive(self, ad: Job) -> bool:
        """A job that was removed may have been a second one"""
        own = ad.id == self._id or ad.status is not JobStatus.REMOVED
        return own and self._names_a_drone(ad)

    def _best(self, found: list[Found]) -> Found:
        found = [f for f in found if self._names_a_drone(f.details.job)] or found
        if self._asked_id is not None:
            return found[0]
        best = job_that_served((each.details for each in found), self._id)
        return next(each for each in found if each.details is best)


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


def show(screen: Screen, report: LogsReport) -> None:
    screen.line(
        f"Drone {report.drone or '(not named by its job)'}, job {report.job_id},"
        f" from the {report.source} of the schedd {report.schedd}",
        "bold",
    )
    for key in (
        "status",
        "exit_code",
        "signal",
        "reason",
        "submitted",
        "started",
        "ended",
    ):
        if (value := getattr(report, key)) is not None:
            screen.line(f"  {key.replace('_', ' ')}: {value}")
    for stream, output in (("stdout", report.stdout), ("stderr", report.stderr)):
        cut = ", cut to its end" if output.cut else ""
        screen.line()
        screen.line(f"{stream} ({output.path or 'none'}{cut})", "bold")
        if output.note:
            screen.line(f"  {output.note}", "yellow")
        for line in output.lines:
            screen.line(f"  | {line}")

"""The command ``logs``: how a drone's job has ended, and the end of its output."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import NamedTuple

from ...clock import now
from ...condor.interface import Schedd
from ...core.job.identity import job_that_served, owns
from ...core.model.ads import FINISHED, Job, JobDetails, JobStatus, parse_job_id
from ...failures import Failure
from ...wording import escape_control
from .. import names
from ..config.setup import Setup
from ..progress import waiting_for
from ..screen import Screen
from ..view import View

#: How much is read from the end of each output file.
_TAIL_BYTES = 65536
#: In characters. A longer line is cut.
_LONGEST_LINE = 1000
#: For this many seconds after a job has ended, its own output may still be written.
_LAST_WRITE_DELAY = 60
#: The searches for a job, in order: where to look, and how many records to read for
#: each uuid or id. Most jobs are the first record. But the history can have other jobs
#: before the drone's own: duplicates that we removed, and other jobs with the same id.
_SEARCHES = (("queue", 1), ("history", 1), ("history", 20))
#: The seconds by which a job's age is uncertain. The daemon takes an untagged job for
#: the drone's if it may be old enough, so that no job is left behind. This command
#: shows the job only if it surely is old enough.
_AGE_ROUNDING = 2


@dataclass
class Output:
    """The end of a job's standard output or standard error."""

    #: None if the job ad names no file.
    path: str | None
    lines: list[str] = field(default_factory=list)
    #: Whether the file has more than ``lines`` shows.
    cut: bool = False
    #: Why there are no lines, or why they may be another job's. Otherwise None.
    note: str | None = None


@dataclass
class LogsReport:
    """The result of ``logs``. A field is None if the job ad does not tell it."""

    ok: bool
    drone: str | None
    job_id: str
    schedd: str
    #: Either ``queue`` or ``history``.
    source: str
    status: str
    #: The worker node on which the job runs, or last ran.
    host: str | None
    exit_code: int | None
    signal: int | None
    #: Why the job was held or removed.
    reason: str | None
    submitted: str | None
    started: str | None
    ended: str | None
    stdout: Output
    stderr: Output


class _Found(NamedTuple):
    """A job, and where it was found."""

    details: JobDetails
    schedd: Schedd
    source: str


class _JobSearch:
    """The search for one drone's job, first in the queues and then in the histories.

    An id alone does not identify a job: ids start again when a schedd loses its queue,
    and each schedd has its own.

    :param wanted: a drone uuid or a job id
    """

    def __init__(self, view: View, wanted: str):
        self._view, self._wanted = view, wanted
        registered = {
            uuid: drone.entry.drone.job_id
            for uuid, drone in view.drones.items()
            if drone.entry
        }
        #: The id that the operator typed. None if the operator typed a uuid.
        self._typed_id = parse_job_id(wanted)
        #: The id of the drone's own job. None if the registry does not tell it.
        self._id = self._typed_id or registered.get(wanted)
        #: The drones to which the job may belong. If this is empty, any job fits.
        self._uuids = {wanted}
        #: The uuid and the id that the schedds are asked for.
        self._keys = [wanted, self._id] if self._id else [wanted]
        if self._typed_id is not None:
            self._uuids = {uuid for uuid in registered if registered[uuid] == self._id}
            self._keys = [self._typed_id]

    async def run(self, scan: int) -> _Found:
        """Return the job, or raise ``Failure``.

        :param scan: the most records to read of each history
        """
        if not self._view.schedds:
            raise Failure("no site of this configuration uses HTCondor")
        found: list[_Found] = []
        failures = ""
        # A source that gave fewer records than we asked for has no more to give.
        exhausted = set()
        for source, records_per_key in _SEARCHES:
            for schedd in self._view.schedds.values():
                if (source, schedd) in exhausted:
                    continue
                try:
                    with waiting_for(f"the {source} of the schedd {schedd.label}"):
                        answer = await schedd.details(
                            self._keys,
                            history=source == "history",
                            scan=scan,
                            each=records_per_key,
                        )
                except Failure as failure:
                    failures += (
                        f" Cannot read the {source} of {schedd.label}: {failure}"
                    )
                    answer = []
                if len(answer) < len(self._keys):
                    exhausted.add((source, schedd))
                found += (
                    _Found(details, schedd, source)
                    for details in answer
                    if self._fits(details.job)
                )
                if any(self._ends_search(each.details.job) for each in found):
                    return self._best(found)
        if found:
            return self._best(found)
        raise Failure(
            f"Found {self._wanted} neither in the queue nor in the last {scan} records"
            f" of the history; --scan reads further back.{failures}"
        )

    def _fits(self, ad: Job) -> bool:
        """Return whether the job can belong to the wanted drone."""
        if not self._uuids:
            return True
        if (named := ad.uuid or ad.named) is not None:
            return named in self._uuids
        # A job that names no drone is judged by its id and its age. The history does
        # not tell the schedd's time, so our own clock has to do.
        ad = ad._replace(clock=ad.clock or int(time.time()))
        fleet = self._view.fleet
        asked = now() + _AGE_ROUNDING
        jobs = (fleet.drones[uuid].job for uuid in self._uuids & fleet.drones.keys())
        return any(
            job.id == ad.id
            and owns(
                job, ad, (asked, asked), fleet.tracker_of(job).site.jdl_names_drone(job)
            )
            for job in filter(None, jobs)
        )

    def _names_a_drone(self, ad: Job) -> bool:
        """Return whether the job says that it is a drone's.

        If any job fits, a tagged job counts only if its site is one of ours.
        """
        if ad.site is not None and not self._uuids:
            return ad.site in self._view.fleet.sites
        return bool(ad.uuid or ad.named)

    def _ends_search(self, ad: Job) -> bool:
        """Return whether this job is surely the wanted one.

        A removed job with another id may have been a duplicate, so it is not.
        """
        own = ad.id == self._id or ad.status is not JobStatus.REMOVED
        return own and self._names_a_drone(ad)

    def _best(self, found: list[_Found]) -> _Found:
        """Choose a job: for an id the first found, for a uuid the drone's own job."""
        found = [f for f in found if self._names_a_drone(f.details.job)] or found
        if self._typed_id is not None:
            return found[0]
        best = job_that_served((each.details for each in found), self._id)
        return next(each for each in found if each.details is best)


def logs(setup: Setup, drone: str, *, lines: int, scan: int) -> LogsReport:
    """Find a drone's job, and read the end of its output.

    :param drone: a job id, or a name as in ``names.py``
    :param lines: how many lines to keep of each output file
    :param scan: the most records to read of each history
    """
    drone = drone.strip()
    if not drone or not drone.isprintable():
        raise Failure(f"{drone!r} is neither a drone uuid nor a job id")
    return asyncio.run(_read(setup, drone, lines=lines, scan=scan))


async def _read(setup: Setup, drone: str, *, lines: int, scan: int) -> LogsReport:
    view = View(setup)
    await view.read_registry()
    if parse_job_id(drone) is None:
        uuids, slots = set[str](), list[tuple[str, str]]()
        with suppress(Failure), setup.journal().reading() as journal:
            uuids, slots = names.in_journal(journal, drone)
        drone = names.resolve(drone, uuids.union(view.drones), slots)
    details, schedd, source = await _JobSearch(view, drone).run(scan)
    job = details.job
    return LogsReport(
        ok=True,
        drone=job.uuid or job.named,
        job_id=job.id,
        schedd=schedd.label,
        source=source,
        status=job.status.name.lower(),
        host=job.host or details.last_host,
        exit_code=details.exit_code,
        signal=details.signal,
        reason=details.reason and escape_control(details.reason[:_LONGEST_LINE]),
        submitted=_date(job.queued),
        started=_date(details.started),
        ended=_date(job.changed) if job.status in FINISHED else None,
        stdout=await _output(schedd, details, details.stdout, lines),
        stderr=await _output(schedd, details, details.stderr, lines),
    )


def _date(stamp: int | None) -> str | None:
    """Return a time of a job ad in ISO 8601, or None if it is missing or absurd."""
    with suppress(ValueError, OverflowError, OSError):
        if stamp:
            return datetime.fromtimestamp(stamp, timezone.utc).isoformat()
    return None


async def _output(
    schedd: Schedd, details: JobDetails, path: str | None, lines: int
) -> Output:
    """Read the last lines of one output file, or say why there are none."""
    if not path or path == "/dev/null":
        return Output(path, note="The JDL sends it to /dev/null.")
    if details.started is None:
        return Output(path, note="The job has never started.")
    try:
        tail = await schedd.tail(path, _TAIL_BYTES)
    except Failure as failure:
        if "No such file" not in str(failure):
            return Output(path, note=f"It cannot be read: {failure}")
        gone = "The file is gone: deleted, rotated away, or on another machine."
        return Output(path, note=_why_not_transferred(details) or gone)
    if not tail.data:
        return Output(path, note=_why_not_transferred(details) or "The file is empty.")
    text = tail.data.decode(errors="backslashreplace").replace("\r\n", "\n")
    found = text.removesuffix("\n").split("\n")
    shown = [escape_control(line.expandtabs()) for line in found[-lines:]]
    output = Output(path, [line[-_LONGEST_LINE:] for line in shown])
    output.cut = (
        tail.size > len(tail.data) or len(found) > lines or output.lines != shown
    )
    job = details.job
    if job.status in FINISHED and tail.modified > job.changed + _LAST_WRITE_DELAY:
        output.note = "The file was written after this job ended, by another job."
    return output


def _why_not_transferred(details: JobDetails) -> str | None:
    """Return why HTCondor has not written the file, or None if it should have."""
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
    """Print the facts about the job, and then both outputs."""
    screen.line(
        f"Drone {report.drone or '(not named by its job)'}, job {report.job_id},"
        f" from the {report.source} of the schedd {report.schedd}",
        "bold",
    )
    times = ("submitted", "started", "ended")
    for key in ("status", "host", "exit_code", "signal", "reason", *times):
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

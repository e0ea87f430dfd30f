"""Reads jobs from a schedd's queue, and reads a long queue at a lower cost.

A query costs time for each column of each job. But in a long queue, nearly all jobs are
idle or running just as at the last refresh. So a refresh first reads only the columns
that show a change, and keeps the last ad of each job that shows none. If there are
other jobs, a second query reads all their columns.

A kept ad has an old ``Job.clock``, and lacks an edit of any other column, such as
``TardisSite``. Therefore each tenth refresh reads all columns of all jobs.
"""

from collections.abc import Sequence

from ..core.model.ads import Job, JobStatus
from ..settings import ScheddAddress
from ..telemetry import metrics
from .job_ads import JOB, ORIGINAL, read_job
from .transport import Row, Rows, Transport

#: The columns that show whether a job has changed.
_SIGNS = ("ClusterId", "ProcId", "JobStatus", "EnteredCurrentStatus", "TardisDroneUuid")
#: We keep the ad of a job only in these statuses. In the others, a job can change and
#: show no sign of that. For example, it can be resumed and suspended again.
_STEADY = (JobStatus.IDLE, JobStatus.RUNNING)
#: With fewer steady jobs than this, a second query costs more than the kept ads save.
_LONG_QUEUE = 2000
#: One in this many refreshes reads all columns of all jobs.
_READ_ALL_EVERY = 10


class QueueReader:
    """Queries one schedd. No query returns a copy of a job, such as a JobRouter's."""

    def __init__(self, transport: Transport, address: ScheddAddress, label: str):
        self._transport, self._address, self._label = transport, address, label
        #: The ads of the steady jobs at the last refresh, by job id.
        self._steady: dict[str, Job] = {}
        self._refreshes = 0

    def _rows(self, constraint: str, columns: Sequence[str]) -> Rows:
        constraint = f"({constraint})&&{ORIGINAL}"
        return self._transport.queue(self._address, constraint, columns)

    async def read(self, constraint: str, columns: Sequence[str] = JOB) -> list[Job]:
        """Return a new ad of each job that matches, from one query."""
        jobs: list[Job] = []
        with metrics.command("query", self._label):
            async for rows in self._rows(constraint, columns):
                jobs += map(read_job, rows)
        return jobs

    async def refresh(self, constraint: str, *, read_all: bool) -> list[Job]:
        """Return an ad of each job that matches.

        :param read_all: whether each ad has to be new
        """
        jobs = None
        read_all |= self._refreshes % _READ_ALL_EVERY == 0
        if not read_all and len(self._steady) >= _LONG_QUEUE:
            jobs = await self._read_changes(constraint)
        if jobs is None:
            jobs = await self.read(constraint)
        self._steady = {job.id: job for job in jobs if job.status in _STEADY}
        self._refreshes += 1
        return jobs

    async def _read_changes(self, constraint: str) -> list[Job] | None:
        """Return the kept ads, and new ads of all other jobs that match.

        Return None if the second query lacks a job that the first query has shown. That
        job may still be queued, so it must not be reported as missing.
        """
        jobs: dict[str, Job] = {}
        others: dict[str, Row] = {}
        with metrics.command("query", self._label):
            async for rows in self._rows(constraint, _SIGNS):
                for row in rows:
                    cluster, proc, status, changed, uuid = row
                    last = self._steady.get(job_id := f"{cluster}.{proc}")
                    if (
                        last is not None
                        and last.status == status
                        and last.changed == changed
                        # A job that counts as untagged can have one of our two tags.
                        and last.uuid in (uuid, None)
                    ):
                        jobs[last.id] = last
                    else:
                        others[job_id] = row
        if others:
            selection = _selecting(list(others.values()))
            for job in await self.read(f"({constraint})&&{selection}"):
                jobs[job.id] = job
        return list(jobs.values()) if others.keys() <= jobs.keys() else None


def _selecting(rows: Sequence[Row]) -> str:
    """Return a constraint for the jobs in these rows of ``_SIGNS``, and for few others.

    We select by status and time, because a list of ids costs the schedd far more.
    """
    unsteady = "&&".join(f"JobStatus=!={status.value}" for status in _STEADY)
    times = [
        at for _, _, status, at, _ in rows if status in _STEADY and type(at) is int
    ]
    recent = f"||EnteredCurrentStatus>={min(times)}" if times else ""
    return f"({unsteady}{recent})"

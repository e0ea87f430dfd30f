"""Jobs that we have submitted, and that our queries do not show.

Right after each submit, we query the new jobs in the same way as each refresh will. A
job that this query lacks has either ended at once, or is *hidden*. A schedd transform
can hide jobs by changing their tags, and so can a wrapper of ``condor_q``.

If we took a hidden job for missing, TARDIS would drop its drone and ask for a new one,
again and again, while all the jobs run. So while a site has hidden jobs, its schedd
counts as down for that site: no drone changes its status, and nothing is submitted.

A job stops being hidden when

- an answer shows the job with its tags, or the history shows the job's end; or
- there has been no trace of the job for an hour, as after a lost spool. A *trace* is
  the job in a query by its id, or a slot ad of its drone. Jobs can exist without any
  trace, so each further wait in a row is twice as long; or
- there is no trace, the history cannot be read, and our queries show other jobs of the
  site. The job has then most likely ended at once.
"""

from collections.abc import Container, Iterable, Mapping

from ..model.ads import Job
from ..model.events import SubmittedJobsSought

#: The seconds of the first wait for a job of which there is no trace.
_FIRST_WAIT = 3600


def not_shown(
    site: str, expected: Mapping[str, str], answer: Iterable[Job]
) -> dict[str, str]:
    """Return the expected jobs that the answer does not show with the right tags.

    :param expected: the uuid of each job's drone, by job id
    """
    shown = {job.id: job.uuid for job in answer if job.site == site}
    return {
        job_id: uuid for job_id, uuid in expected.items() if shown.get(job_id) != uuid
    }


class HiddenJobs:
    """The hidden jobs of one site at one schedd."""

    def __init__(self) -> None:
        #: The uuid of each hidden job's drone, by job id.
        self.drones: dict[str, str] = {}
        #: When we last had a trace of each of these jobs, or else first missed the job.
        self._traced: dict[str, float] = {}
        #: Each job's ``QDate`` at our first look into the queue, or None if the queue
        #: lacked the job. A later job with another date has merely got the same id.
        self._qdates: dict[str, int | None] = {}
        #: The seconds without a trace after which a job stops being hidden.
        self._wait = _FIRST_WAIT

    def update(
        self, search: SubmittedJobsSought, with_slot_ad: Container[str], now: float
    ) -> None:
        """Decide for each job of the search whether it is hidden.

        :param with_slot_ad: the uuids of the drones that a collector lists
        """
        lacking = not_shown(search.site, search.expected, search.answer)
        # Ids can repeat, so a job that names another drone is not the one we seek.
        ended = {
            job.id
            for job in search.in_history or ()
            if (job.named or job.uuid) in (lacking.get(job.id), None)
        }
        for job_id, uuid in search.expected.items():
            if job_id not in lacking or job_id in ended:
                self._forget(job_id)
            elif job_id not in self.drones:
                self.drones[job_id], self._traced[job_id] = uuid, now
        if not lacking:
            self._wait = _FIRST_WAIT
        if search.in_queue is None:
            return
        qdates = {job.id: job.queued for job in search.in_queue}
        others_shown = any(job.site == search.site for job in search.answer)
        wait = self._wait
        for job_id in lacking.keys() - ended:
            own_qdate = self._qdates.setdefault(job_id, qdates.get(job_id))
            in_queue = job_id in qdates and qdates[job_id] == own_qdate
            if in_queue or lacking[job_id] in with_slot_ad:
                self._traced[job_id] = now
            elif search.in_history is None and others_shown:
                self._forget(job_id)
            elif now - self._traced[job_id] > wait:
                self._forget(job_id)
                self._wait = 2 * wait

    def _forget(self, job_id: str) -> None:
        for by_job_id in (self.drones, self._traced, self._qdates):
            by_job_id.pop(job_id, None)

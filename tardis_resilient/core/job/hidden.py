"""Jobs that we have submitted, and that our queries do not show.

Right after each submit, we query the new jobs in the same way as each refresh will. A
job that this query lacks has either ended at once, or is *hidden*. A schedd transform
can hide jobs by changing their tags, and so can a wrapper of ``condor_q``.

If we took a hidden job for missing, TARDIS would drop its drone and ask for a new one,
again and again, while all the jobs run. So while a site has hidden jobs, its schedd
counts as down for that site: no drone changes its status, and nothing is submitted.

A job stops being hidden when

- an answer shows the job with its tags, or the history shows the job's end; or
- the history cannot be read, the queue lacks even the job's id, and either our queries
  show other jobs of the site or an hour has passed.
"""

from collections.abc import Iterable, Mapping

from ..model.ads import Job
from ..model.events import SubmittedJobsSought

#: Without a history and without any other job of the site, we wait for this many
#: seconds.
_LONGEST_WAIT = 3600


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
        self._since: dict[str, float] = {}

    def update(self, search: SubmittedJobsSought, now: float) -> None:
        """Decide for each job of the search whether it is hidden."""
        lacking = not_shown(search.site, search.expected, search.answer)
        since = {job_id: self._since.get(job_id, now) for job_id in lacking}
        if search.in_history is not None:
            # Ids can repeat, so a job that names another drone is not the one we seek.
            ended = {
                job.id
                for job in search.in_history
                if (job.named or job.uuid) in (lacking.get(job.id), None)
            }
        elif search.in_queue is not None:
            others_shown = any(job.site == search.site for job in search.answer)
            ended = {
                job_id
                for job_id in lacking.keys() - {job.id for job in search.in_queue}
                if others_shown or now - since[job_id] > _LONGEST_WAIT
            }
        else:
            ended = set()
        for job_id, uuid in search.expected.items():
            if job_id in lacking and job_id not in ended:
                self.drones[job_id], self._since[job_id] = uuid, since[job_id]
            elif job_id in self.drones:
                del self.drones[job_id], self._since[job_id]

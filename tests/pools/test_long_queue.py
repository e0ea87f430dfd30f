"""A refresh of a long queue keeps the ads of steady jobs, and yet misses no change"""

import pytest

from tardis_resilient import condor
from tardis_resilient.condor import queue_reader
from tardis_resilient.condor.job_ads import JOB
from tardis_resilient.core.model.ads import JobStatus
from tardis_resilient.core.model.scope import EVERYWHERE, Scope
from tardis_resilient.failures import Failure
from tardis_resilient.settings import Access, ScheddAddress
from tardis_resilient.testing.drones import PAYLOAD
from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import WAIT, await_status, let_run

from . import also_on_every_path

pytestmark = [also_on_every_path, pytest.mark.shares_pool]

SCOPE = Scope(("A", "B"), (EVERYWHERE,))
TAGS = ('+TardisSite = "A"', '+TardisDroneUuid = "drone-$(Cluster)"')


class Queue:
    """A schedd that is refreshed again and again, and the queries that this takes"""

    def __init__(self, pool, access, call):
        self.pool, self._access, self.call = pool, Access(**access), call
        self.schedd = self._connect()
        self._query = self.schedd._transport.queue
        self.schedd._transport.queue = self._spy
        #: For each query of the last refresh, the ids that it read with all columns.
        self.queries = []
        #: Is called once, before the next second query of a refresh.
        self.between = None

    def _connect(self):
        return condor.connect_schedd(self._access, ScheddAddress())

    async def _spy(self, address, constraint, columns):
        if self.queries and (between := self.between):
            self.between = None
            between()
        self.queries.append(ids := set())
        async for rows in self._query(address, constraint, columns):
            if columns == JOB:
                ids.update(f"{row[0]}.{row[1]}" for row in rows)
            yield rows

    def submit(self, *lines):
        return self.pool.submit("\n".join([PAYLOAD + WAIT, *lines, "queue\n"]))

    def submit_old(self, *lines):
        """Submit a job whose status is older than that of any job that changes"""
        self.edit(job_id := self.submit(*lines), "EnteredCurrentStatus", "1000")
        return job_id

    def edit(self, job_id, name, value):
        self.pool.run("condor_qedit", job_id, name, value)

    def refresh(self, scope=SCOPE):
        self.queries = []
        return {job.id: job for job in self.call(self.schedd.queue(scope))}

    def checked_refresh(self):
        """Refresh, and compare the answer with that of a reader that keeps nothing"""
        jobs, new = self.refresh(), self.call(self._connect().queue(SCOPE))
        assert {job._replace(clock=0) for job in jobs.values()} == {
            job._replace(clock=0) for job in new
        }
        return jobs


@pytest.fixture
def queue(pool, access, thread, monkeypatch):
    monkeypatch.setattr(queue_reader, "_LONG_QUEUE", 1)
    return Queue(pool, access, thread.call)


def test_only_changed_jobs_are_read_again(queue):
    steady = [queue.submit_old(*tags) for tags in (TAGS, TAGS[1:], ())]
    held, released, removed = (queue.submit_old(*TAGS) for _ in range(3))
    queue.refresh()
    assert queue.checked_refresh().keys() == {*steady, held, released, removed}
    assert queue.queries == [set()]

    queue.pool.run("condor_hold", held, released)
    queue.pool.run("condor_release", released)
    queue.pool.run("condor_rm", removed)
    await_status(queue.pool, removed, None)
    new = queue.submit(*TAGS)
    assert queue.checked_refresh()[released].interruptions == 1
    assert queue.queries == [set(), {held, released, new}]

    queue.edit(held, "HoldReasonCode", "16")
    assert queue.checked_refresh()[held].hold_code == 16
    assert queue.queries == [set(), {held}]


def test_short_queue_takes_one_query(queue, monkeypatch):
    monkeypatch.setattr(queue_reader, "_LONG_QUEUE", 2)
    first = queue.submit(*TAGS)
    queue.refresh()
    second = queue.submit(*TAGS)
    queue.refresh()
    assert queue.queries == [{first, second}]


def test_edits_show(queue):
    queue.submit_old(*TAGS)
    job_id = queue.submit_old(*TAGS)
    queue.refresh()
    for name, value in (
        ("TardisDroneUuid", '"another"'),
        ("JobStatus", "2"),
        ("JobStatus", "1"),
        ("EnteredCurrentStatus", "2000"),
        ("EnteredCurrentStatus", '"no constraint)("'),
        ("TardisDroneUuid", "undefined"),
    ):
        queue.edit(job_id, name, value)
        queue.checked_refresh()


def test_any_other_edit_shows_within_ten_refreshes(queue):
    job_id = queue.submit(*TAGS)
    queue.refresh()
    queue.edit(job_id, "TardisSite", '"B"')
    assert [queue.refresh()[job_id].site for _ in range(10)] == [*"AAAAAAAAAB"]


def test_search_for_untagged_jobs_gets_new_ads(queue):
    job_id = queue.submit()
    queue.refresh()
    queue.refresh(Scope(SCOPE.sites, SCOPE.untagged, names=True))
    assert queue.queries[0] == {job_id}


def test_job_that_changes_between_the_queries_is_not_missing(queue):
    queue.submit_old(*TAGS)
    job_id = queue.submit(*TAGS)
    queue.pool.run("condor_hold", job_id)
    queue.refresh()
    queue.between = lambda: queue.pool.run("condor_release", job_id)
    assert queue.checked_refresh()[job_id].status is JobStatus.IDLE


def test_failed_second_query_fails_the_refresh(queue):
    def fail():
        raise Failure("the schedd is gone")

    queue.submit_old(*TAGS)
    queue.refresh()
    job_id = queue.submit(*TAGS)
    queue.between = fail
    with pytest.raises(Failure):
        queue.refresh()
    assert job_id in queue.checked_refresh()


def test_each_suspension_has_its_own_time(queue):
    queue.submit_old(*TAGS)
    let_run(queue.pool, job_id := queue.submit(*TAGS))
    await_status(queue.pool, job_id)
    running = last = queue.refresh()[job_id]

    def suspension_time():
        (ad,) = queue.pool.jobs("LastSuspensionTime", where="Requirements =?= true")
        return ad.get("LastSuspensionTime", 0)

    def suspend():
        queue.pool.run("condor_suspend", job_id, check=False)
        return suspension_time()

    def server_time():
        return queue.pool.jobs("ServerTime")[0]["ServerTime"]

    for _ in range(2):
        wait_until(lambda job=last: server_time() > job.changed, "a new second")
        suspended = wait_until(suspend, "the suspension")
        last = queue.refresh()[job_id]
        assert (last.status, last.changed) == (JobStatus.SUSPENDED, suspended)
        queue.pool.run("condor_continue", job_id)
        wait_until(lambda: not suspension_time(), "the job to run again")
    assert queue.checked_refresh()[job_id].changed == running.changed

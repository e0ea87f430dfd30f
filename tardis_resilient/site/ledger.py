"""The drones of one site at one schedd, matched against its queue. No I/O."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from .. import metrics
from ..condor.classads import around
from ..condor.interface import (
    COMPLETED,
    EVERYWHERE,
    HELD,
    IDLE,
    REMOVED,
    RUNNING,
    TRANSFERRING,
    Job,
    Scope,
    Story,
    cluster_of,
)
from ..settings import SiteSettings
from ..wording import some, span
from .backoff import LIVES_AFTER, Backoff, logger
from .census import Census
from .snapshot import Snapshot
from .strays import Stray, Strays
from .verdicts import Record, owns

#: which of a drone's jobs to keep, by status; any other status ranks 1
_RANK = {RUNNING: 3, TRANSFERRING: 3, IDLE: 2, REMOVED: 0, COMPLETED: 0}
#: the history is written a moment after the job has left the queue
_HISTORY_TRIES = 3


class Ledger:
    def __init__(self, settings: SiteSettings, census: Census):
        self._settings, self._census = settings, census
        self.records: dict[str, Record] = {}
        self.strays = Strays(settings, census)
        #: by machine type
        self.backoffs: dict[str, Backoff] = {}
        self.jdl_names_drone = defaultdict[str, bool](bool)
        #: drones whose hold, end or absence wants looking into
        self.cases: dict[str, Record] = {}
        #: whether there is a registry that we have not been able to read yet
        self.restoring = settings.registry is not None
        self._snapshot: Snapshot | None = None
        #: restored drones that the registry did not announce: more may follow
        self._newcomers: set[str] = set()

    def add(self, record: Record) -> Record:
        self.records[record.uuid] = record
        self._census.known.add(record.uuid)
        if record.job_id is not None:
            self._census.claim(record.job_id, record.uuid)
        if self.strays.take_back(record.uuid):
            record.acted = record.created
        if self._snapshot is not None:
            self._look(record, self._snapshot)
        if record.job_id is not None and (record.job is None or not record.job.uuid):
            self._newcomers.add(record.uuid)
        return record

    def restore(self, records: Iterable[Record], others: Iterable[str]) -> None:
        """Take in the registry: our drones, and the uuids of the site's others"""
        for record in records:
            if record.uuid in self.records:
                self.records[record.uuid].stopping |= record.stopping
            elif record.uuid not in self.strays.given_up:
                self.add(record)
            self._newcomers.discard(record.uuid)
        self._census.known.update(others)
        self.restoring = False

    def forget(self, record: Record, now: float, *, watch: bool = True) -> None:
        """TARDIS will not ask again. If ``watch``, remove any job that turns up."""
        if self.records.pop(record.uuid, None) is None:
            return
        self._census.leave(record.uuid, now)
        self.backoffs[record.machine_type].left(record.uuid)
        if watch:
            self.strays.give_up(record, now)
        else:
            self._census.known.discard(record.uuid)

    def job_id(self, record: Record) -> str | None:
        """The id to tell TARDIS; until there is one, the job goes by its tag"""
        job_id = record.job_id
        return job_id if job_id and self._census.claim(job_id, record.uuid) else None

    def scope(self) -> Scope:
        """What the next query has to cover; untagged jobs only while we have some"""
        site = (self._settings.name,)
        everywhere, self._newcomers = bool(self._newcomers), set()
        ids, names = [job.id for job in self.strays.untagged.values()], everywhere
        for record in self.records.values():
            if record.job is not None:
                if record.job.uuid is None:
                    ids.append(record.job.id)
            # Most restored drones are found by their tag in the first answer.
            elif record.restored and self._snapshot is not None:
                if not record.absence.lasted(self._settings.absence):
                    names = True
                    if record.job_id is None:
                        everywhere = True
                    else:
                        ids.append(record.job_id)
        return Scope(site, (EVERYWHERE,) if everywhere else around(ids), names)

    def outage(self) -> None:
        for record in self.records.values():
            if not record.absence.lasted(self._settings.absence):
                record.absence.reset()

    def observe(self, snapshot: Snapshot) -> list[Stray]:
        """Take in an answer, and give the jobs to remove"""
        self._snapshot = snapshot
        duplicates: list[Job] = []
        vanished, returned = [], []
        for record in self.records.values():
            missing = record.absence.count
            if others := self._look(record, snapshot):
                duplicates += others
            if missing and not record.absence.count:
                returned.append(record.uuid)
            elif not missing and self._in_grace(record):
                vanished.append(record.uuid)
        name = self._settings.name
        metrics.returned.add(len(returned), side="site", site=name)
        if returned:
            logger.info("Back in the queue of %s: %s", name, some(returned))
        if vanished:
            logger.info(
                "Missing from the queue of %s: %s. They keep their status for %s,"
                " unless the history shows their end.",
                *(name, some(vanished), span(self._settings.absence)),
            )
        self._census.expire(snapshot.ended)
        return self.strays.find(
            snapshot,
            self.records.keys(),
            duplicates,
            census_complete=not self.restoring,
        )

    def _look(self, record: Record, snapshot: Snapshot) -> list[Job] | None:
        """Bring the record up to date, and give the drone's further jobs"""
        if snapshot.began < record.acted:
            return None
        jobs = snapshot.tagged_for(record.uuid)
        last = record.job
        if last.uuid is None if last else record.restored:
            named = self.jdl_names_drone[record.machine_type]
            if untagged := snapshot.job_of(record, named):
                jobs = [untagged, *jobs] if jobs else [untagged]
            elif not (
                snapshot.covers(record.job_id) and (last or snapshot.scope.names)
            ):
                if not jobs or last:
                    return None
        record.informed = True
        if not jobs:
            self._miss(record, snapshot.ended)
            return None
        job = jobs[0] if len(jobs) == 1 else self._best(jobs, record)
        if job.id != record.job_id:
            record.ended = record.examined = False
            metrics.adoptions.add(1, site=self._settings.name)
            logger.info("Drone %s adopts the job %s.", record.uuid, job.id)
        record.see(job, snapshot.ended)
        if job.status == RUNNING:
            if not record.judged and record.status_age >= LIVES_AFTER:
                self._judge(record, snapshot.ended, broken=False)
        elif job.status == COMPLETED or (job.status == HELD and job.held_for_cause):
            if job.status == HELD:
                self._judge(record, snapshot.ended, broken=True)
            if not record.examined:
                self.cases[record.uuid] = record
        return [other for other in jobs if other is not job] if len(jobs) > 1 else None

    def _best(self, jobs: list[Job], record: Record) -> Job:
        def merit(job: Job) -> tuple[bool, int, bool, int]:
            rank = _RANK.get(job.status, 1)
            viable = rank > 0 and job.id not in self.strays.condemned
            return viable, rank, job.id == record.job_id, -cluster_of(job.id)

        return max(jobs, key=merit)

    def _miss(self, record: Record, at: float) -> None:
        if record.job is None and not (record.restored or record.in_doubt):
            return  # not submitted yet
        record.absence.miss(at)
        removed = record.job is not None and record.job.status == REMOVED
        settled = record.on_its_way_out and (removed or record.examined)
        if record.job_id and not (settled or record.ended):
            if record.absence.count <= _HISTORY_TRIES:
                self.cases[record.uuid] = record

    def _in_grace(self, record: Record) -> bool:
        job = record.job
        over = record.ended or (job is not None and job.status in (REMOVED, COMPLETED))
        return record.absence.count > 0 and not over

    @property
    def in_grace(self) -> int:
        return sum(map(self._in_grace, self.records.values()))

    def learn(
        self, cases: Mapping[str, Record], stories: Iterable[Story], now: float
    ) -> list[tuple[Record, Story]]:
        """Take in what became of jobs, and give those that were held or failed.

        :param cases: by job id
        """
        bad = []
        for story in stories:
            job = story.job
            if (record := cases.get(job.id)) is None or record.job_id != job.id:
                continue
            if not owns(record, job, now, self.jdl_names_drone[record.machine_type]):
                continue
            if job.status in (REMOVED, COMPLETED) and record.absence.count:
                record.ended = True
            if job.status == COMPLETED:
                ran = job.changed - (story.started or job.changed)
                self._judge(record, now, broken=story.failed and ran < LIVES_AFTER)
            if story.failed or (job.held_for_cause and not record.examined):
                bad.append((record, story))
            record.examined = True
        return bad

    def _judge(self, record: Record, now: float, *, broken: bool) -> None:
        if not record.judged:
            record.judged = True
            backoff = self.backoffs[record.machine_type]
            backoff.broke(record.uuid, now) if broken else backoff.lives(record.uuid)

    def submitting(self, record: Record) -> None:
        record.acted = math.inf

    def submitted(
        self, record: Record, job_id: str | None, now: float, *, refused: bool
    ) -> None:
        """A submit is over; without a job id or a refusal, its outcome is open"""
        record.acted, record.restored = now, record.restored and job_id is None
        record.absence.reset()
        record.in_doubt = job_id is None and not refused
        if job_id is not None:
            record.see(Job(job_id, IDLE, record.uuid, self._settings.name), now)

"""One drone, what we know of its job, and what we tell TARDIS. No I/O.

==============================================  ================================
Job                                             Verdict
==============================================  ================================
idle; held for spooling                         Booting
running; transferring output                    Running
held                                            Booting; Error after ``grace.held``
suspended; asked to stop; Removed               Stopped
Removed for ``grace.removal``                   forced out, then Deleted
completed                                       cleared, then Deleted; Stopped
                                                while the schedd refuses that
missing, and we saw or the history has its end  Deleted
missing otherwise                               the last one; Deleted after
                                                ``grace.absence``
==============================================  ================================
"""

import math
import time
from dataclasses import dataclass, field

from tardis.interfaces.siteadapter import ResourceStatus

from ..condor.interface import (
    COMPLETED,
    HELD,
    IDLE,
    REMOVED,
    SUSPENDED,
    Action,
    Job,
    parse_job_id,
)
from ..debounce import Debounce
from ..pacing import now
from ..registry import timestamp
from ..settings import SiteSettings

#: seconds; spooling is part of the submit, so by then its client is long dead
_SPOOLING_LIMIT = 3600
#: seconds around a drone's creation in which its job was queued: in general, and
#: for a job that does not name its drone although the JDL would have it do so
_SUBMIT_WINDOW, _NARROW_WINDOW = 600, 60
#: seconds that the ages of a job and its drone may disagree
_AGE_SLACK = 30


@dataclass(slots=True)
class Record:
    """Times are in our monotonic clock"""

    uuid: str
    machine_type: str
    #: when TARDIS made the drone, and last changed its state before we met it
    created: float
    updated: float
    job_id: str | None = None
    #: whether it may have a job that neither we submitted nor we have seen
    restored: bool = False
    #: the job as we last saw it, or as our last action has left it
    job: Job | None = None
    #: since when the job has had its status, and until when as far as we know
    entered: float = 0.0
    seen: float = 0.0
    #: an answer that began before our last action says nothing
    acted: float = -math.inf
    #: whether any answer has covered it yet
    informed: bool = False
    absence: Debounce = field(default_factory=Debounce)
    #: whether a submit of ours may have made a job that we have not seen
    in_doubt: bool = False
    stopping: bool = False
    ended: bool = False
    #: whether we have looked into its hold or end, and counted it for the backoff
    examined: bool = False
    judged: bool = False
    reported: ResourceStatus | None = None

    @classmethod
    def of(
        cls,
        uuid: str,
        machine_type: str,
        job_id: object,
        created: object,
        updated: object,
        *,
        started: float,
    ) -> "Record":
        """A drone as TARDIS describes it, to an adapter that ``started`` then"""
        at = now()
        offset = at - time.time()
        born = at if (stamp := timestamp(created)) is None else stamp + offset
        last = at if (stamp := timestamp(updated)) is None else stamp + offset
        restored = job_id is not None or born < started
        return cls(uuid, machine_type, born, last, parse_job_id(job_id), restored)

    def see(self, job: Job, at: float) -> None:
        last, entered = self.job, at
        if job.changed:  # a second comes off for the rounding of the two stamps
            entered -= max(job.clock - job.changed - 1, 0)
        if last and last.status == job.status and last.changed in (job.changed, 0):
            entered = min(entered, self.entered) if last.id == job.id else entered
        self.job, self.job_id, self.entered, self.seen = job, job.id, entered, at
        self.absence.reset()

    @property
    def on_its_way_out(self) -> bool:
        """Whether one answer without the job is enough to show that it has left.

        Should that answer mislead, only a tag finds the job after a restart.
        """
        job = self.job
        return bool(job and job.uuid and job.status in (REMOVED, COMPLETED))

    @property
    def status_age(self) -> float:
        return self.seen - self.entered


def owns(record: Record, job: Job, asked: float, jdl_names_drone: bool) -> bool:
    """Whether a job with the drone's job id is the drone's.

    Ids start again when a schedd loses its queue.

    :param asked: when the query for ``job`` began
    """
    if job.uuid is not None:
        return job.uuid == record.uuid
    if record.job is not None:
        return record.job.uuid is None and record.job.queued == job.queued
    if job.named is not None:
        return job.named == record.uuid
    if not job.clock:
        return False
    # Ages, not dates: the schedd's clock need not agree with ours.
    queued = asked - (job.clock - job.queued) - 1
    window, slack = (
        (_NARROW_WINDOW, 0) if jdl_names_drone else (_SUBMIT_WINDOW, _AGE_SLACK)
    )
    return abs(queued - record.created) <= window and queued <= record.updated + slack


def chore(record: Record, settings: SiteSettings) -> Action | None:
    """What has to be done to the job before the drone can be forgotten"""
    job = record.job
    if job is None or record.ended or record.absence.count:
        return None
    if job.status == COMPLETED:
        return Action.CANCEL
    overdue = settings.removal is not None and record.status_age >= settings.removal
    return Action.FORCE if job.status == REMOVED and overdue else None


def verdict(record: Record, settings: SiteSettings) -> ResourceStatus | None:
    """None if there is no last status to keep"""
    job = record.job
    if record.ended or record.absence.lasted(settings.absence):
        return ResourceStatus.Deleted
    if job is None:
        if record.stopping:
            return ResourceStatus.Stopped
        return ResourceStatus.Booting if record.in_doubt else None
    if record.absence.count and record.on_its_way_out:
        return ResourceStatus.Deleted
    if record.stopping or job.status in (REMOVED, COMPLETED, SUSPENDED):
        return ResourceStatus.Stopped
    if job.status == HELD:
        limit = settings.held
        if not job.held_for_cause:
            limit = max(limit, _SPOOLING_LIMIT + settings.access.timeout)
        overdue = record.status_age >= limit
        return ResourceStatus.Error if overdue else ResourceStatus.Booting
    return ResourceStatus.Booting if job.status == IDLE else ResourceStatus.Running


def removal(record: Record) -> Action:
    """TARDIS does not drain a drone that it takes for not running"""
    waiting = record.reported in (ResourceStatus.Booting, ResourceStatus.Error)
    return Action.CANCEL if waiting else Action.REMOVE

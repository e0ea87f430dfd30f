"""Find and remove the jobs of a site that no drone wants.

duplicate
    A second job of a drone. It is removed at once.
late
    A job of a drone that TARDIS has already dropped. It is removed at once.
orphan
    A job with the site's tag whose drone TARDIS does not know. It is reported. With
    ``orphans: remove``, it is removed after ``grace.orphan``.

Each removal has to pass the payload check, so a drone with a payload is drained first.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ..model.ads import NOT_RUNNING, Action, Job, JobStatus
from ..model.drone import DroneJob
from ..model.instructions import JobAction
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..model.scope import QueueAnswer
from ..model.timer import EvidenceTimer
from .site import Site

#: For this many seconds after TARDIS has dropped a drone, we watch for late jobs.
_WATCH = 3600
#: The same after a submit without a reply, which the schedd may still carry out.
_WATCH_AFTER_UNANSWERED_SUBMIT = 86400

#: The ads of jobs, by the uuid of their drone.
JobsByDrone = Mapping[str, list[Job]]


class _Unwanted(NamedTuple):
    ad: Job
    kind: Reason
    uuid: str


def _of_kind(kind: Reason, jobs: JobsByDrone) -> list[_Unwanted]:
    return [_Unwanted(ad, kind, uuid) for uuid, ads in jobs.items() for ad in ads]


class UnwantedJobs:
    def __init__(self, site: Site):
        self._site, self._settings = site, site.settings
        #: The drones that TARDIS has dropped, each with the end of our watch.
        self.watched: dict[str, float] = {}
        #: The last ad of each watched drone whose job had no tags.
        self.untagged: dict[str, Job] = {}
        #: The ids of the running duplicates. Such a job must never become the one that
        #: its drone keeps, because its removal may be under way.
        self.being_removed: set[str] = set()
        #: The ids of the orphans that we have reported.
        self.orphans: set[str] = set()
        #: For how long the answers have shown jobs of each drone that is unknown.
        self._unknown: dict[str, EvidenceTimer] = {}
        #: When we first removed each unwanted job that is still queued, or first saw it
        #: as Removed. The key is the job's identity.
        self._removed_at: dict[object, float] = {}

    def watch(self, job: DroneJob, now: float) -> None:
        """Watch for late jobs of a drone that TARDIS has dropped."""
        until = now + _WATCH
        if (unanswered := job.unanswered_submit_at) is not None:
            until = max(until, unanswered + _WATCH_AFTER_UNANSWERED_SUBMIT)
        self.watched[job.drone.uuid] = until
        if job.ad is not None and job.ad.uuid is None:
            self.untagged[job.drone.uuid] = job.ad

    def end_watch(self, uuid: str) -> bool:
        """Stop watching for jobs of this drone. Return whether we were watching."""
        self.untagged.pop(uuid, None)
        return self.watched.pop(uuid, None) is not None

    def find(
        self,
        answer: QueueAnswer,
        duplicates: JobsByDrone,
        untracked: JobsByDrone,
        out: Outcome,
        *,
        registry_read: bool,
    ) -> list[JobAction]:
        """Return the removals that are due for the unwanted jobs in this answer.

        :param untracked: the site's tagged jobs whose drone we do not track
        :param registry_read: without the registry, we cannot tell what is an orphan
        """
        unwanted = _of_kind(Reason.DUPLICATE, duplicates)
        self.being_removed = {
            ad.id for ad, _, _ in unwanted if ad.status not in NOT_RUNNING
        }
        unwanted += self._late_jobs(answer, untracked, out.now)
        unknown = {
            uuid: ads
            for uuid, ads in untracked.items()
            if registry_read and uuid not in self._site.known
        }
        unwanted += _of_kind(Reason.ORPHAN, self._orphans_to_remove(unknown, out))
        for uuid in [uuid for uuid, end in self.watched.items() if end < out.now]:
            self.end_watch(uuid)
            self._site.known.discard(uuid)
        queued = {ad.identity for ad, _, _ in unwanted}
        self._removed_at = {k: at for k, at in self._removed_at.items() if k in queued}
        return [
            JobAction(action, ad, kind, uuid)
            for ad, kind, uuid in unwanted
            if (action := self._action_for(ad, out.now))
        ]

    def _late_jobs(
        self, answer: QueueAnswer, untracked: JobsByDrone, now: float
    ) -> list[_Unwanted]:
        """Return the jobs of watched drones. The watch goes on while there are any."""
        late = []
        for uuid, ads in untracked.items():
            if uuid in self.watched:
                self.watched[uuid] = max(self.watched[uuid], now + _WATCH)
                late += _of_kind(Reason.LATE, {uuid: ads})
        for uuid, last in self.untagged.items():
            if (ad := answer.untagged.get(last.id)) and ad.queued == last.queued:
                self.watched[uuid] = now + _WATCH
                late.append(_Unwanted(ad, Reason.LATE, uuid))
        return late

    def _orphans_to_remove(self, unknown: JobsByDrone, out: Outcome) -> JobsByDrone:
        """Report the new orphans, and return those that are to be removed now."""
        self._unknown = {
            uuid: self._unknown.get(uuid) or EvidenceTimer() for uuid in unknown
        }
        remove = self._settings.orphans == "remove"
        remove_after = self._settings.orphan if remove else None
        reported, self.orphans, to_remove = self.orphans, set(), {}
        for uuid, timer in self._unknown.items():
            timer.add(out.now)
            if not self.is_orphan(uuid):
                continue
            for ad in unknown[uuid]:
                self.orphans.add(ad.id)
                if ad.id not in reported:
                    out.note(
                        Reason.ORPHAN_FOUND,
                        self._site.name,
                        uuid,
                        job=ad.id,
                        remove_after=remove_after,
                    )
            if (due := self.removal_due(uuid)) is not None and out.now >= due:
                to_remove[uuid] = unknown[uuid]
        return to_remove

    def is_orphan(self, uuid: str) -> bool:
        """Return whether a drone that has a job has been unknown for one heartbeat.

        If TARDIS has the drone, it asks about the drone within that time.
        """
        timer = self._unknown.get(uuid)
        return timer is not None and timer.lasted(self._settings.heartbeat)

    def removal_due(self, orphan: str) -> float | None:
        """Return when an orphan's jobs are removed, or None if they are left alone."""
        if self._settings.orphans != "remove":
            return None
        return self._unknown[orphan].due(self._settings.orphan)

    def _action_for(self, ad: Job, now: float) -> Action | None:
        if ad.status is JobStatus.REMOVED:
            self._removed_at.setdefault(ad.identity, now)
            return Action.FORCE if self._removal_overdue(ad, now) else None
        if ad.status in NOT_RUNNING:
            # If the job starts meanwhile, it needs the full payload check, and it may
            # be the one that its drone should keep.
            return Action.REMOVE_UNLESS_RUNNING
        return Action.REMOVE

    def _removal_overdue(self, ad: Job, now: float) -> bool:
        """Return whether the job is still queued ``grace.removal`` after removal."""
        limit = self._settings.removal
        return limit is not None and now - self._removed_at[ad.identity] > limit

    def removed(self, done: JobAction, out: Outcome) -> JobAction | None:
        """Take in a finished removal. Return the action that follows, or None."""
        if done.action is Action.FORCE:
            return None
        if done.ad.identity not in self._removed_at:
            self._removed_at[done.ad.identity] = out.now
            out.note(done.reason, self._site.name, done.uuid, job=done.ad.id)
        elif self._removal_overdue(done.ad, out.now):
            return done._replace(action=Action.FORCE)
        return None

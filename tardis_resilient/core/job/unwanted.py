"""Jobs of a site that no drone wants.

duplicate  a second job of a drone
late       a job of a drone that TARDIS has given up
orphan     a job with the site's tag whose drone TARDIS does not know
"""

import math
from collections.abc import Mapping

from ..model.ads import WAITING, Action, Job, JobStatus
from ..model.drone import DroneJob
from ..model.instructions import JobAction, RemoveUnwantedJobs
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..model.timer import EvidenceTimer
from .identity import QueueAnswer
from .site import Site

#: seconds that we look out for the jobs of a drone that TARDIS has forgotten:
#: in general, and after a submit of unknown outcome, which may still commit
_WATCH, _WATCH_AFTER_DOUBT = 3600, 86400


class UnwantedJobs:
    def __init__(self, site: Site):
        self._site, self._settings = site, site.settings
        #: the drones that we gave up, with the end of our watch
        self.given_up: dict[str, float] = {}
        #: the last job of those that had one without tags, by drone
        self.untagged: dict[str, Job] = {}
        #: duplicates that we remove whatever they do: never again the one to keep
        self.condemned: set[str] = set()
        self.orphans: set[str] = set()
        self._unknown: dict[str, EvidenceTimer] = {}
        #: when we first removed each stray that is still queued, by its identity
        self._removed_at: dict[object, float] = {}

    def give_up(self, job: DroneJob, now: float) -> None:
        uuid = job.drone.uuid
        self.given_up[uuid] = max(now + _WATCH, job.doubted_at + _WATCH_AFTER_DOUBT)
        if job.ad is not None and job.ad.uuid is None:
            self.untagged[uuid] = job.ad

    def take_back(self, uuid: str) -> bool:
        """End the watch for a drone, if there is one"""
        self.untagged.pop(uuid, None)
        return self.given_up.pop(uuid, None) is not None

    def find(
        self,
        answer: QueueAnswer,
        duplicates: Mapping[str, list[Job]],
        untracked: Mapping[str, list[Job]],
        out: Outcome,
        *,
        registry_read: bool,
    ) -> None:
        """Order the removal of all strays in an answer. Both mappings are by uuid.

        :param untracked: the site's tagged jobs whose drone we do not track
        """
        unwanted = _each(duplicates, Reason.DUPLICATE)
        self.condemned = {ad.id for ad, _, _ in unwanted if ad.status not in WAITING}
        unknown = {}
        for uuid, ads in untracked.items():
            if uuid in self.given_up:
                self.given_up[uuid] = max(self.given_up[uuid], out.now + _WATCH)
                unwanted += ((ad, Reason.LATE, uuid) for ad in ads)
            elif registry_read and uuid not in self._site.known:
                unknown[uuid] = ads
        for uuid, last in self.untagged.items():
            if (ad := answer.untagged.get(last.id)) and ad.queued == last.queued:
                self.given_up[uuid] = out.now + _WATCH
                unwanted.append((ad, Reason.LATE, uuid))
        unwanted += _each(self._old_orphans(unknown, out), Reason.ORPHAN)
        for uuid in [uuid for uuid, end in self.given_up.items() if end < out.now]:
            self.take_back(uuid)
            self._site.known.discard(uuid)
        queued = {ad.identity for ad, _, _ in unwanted}
        self._removed_at = {k: at for k, at in self._removed_at.items() if k in queued}
        if acts := [
            JobAction(action, ad, kind, uuid)
            for ad, kind, uuid in unwanted
            if (action := self._action(ad, out.now))
        ]:
            out.instructions.append(RemoveUnwantedJobs(self._site.name, acts))

    def _old_orphans(
        self, unknown: dict[str, list[Job]], out: Outcome
    ) -> dict[str, list[Job]]:
        """Report the new orphans, and give those that are to be removed"""
        self._unknown = {
            uuid: self._unknown.get(uuid) or EvidenceTimer() for uuid in unknown
        }
        for debounce in self._unknown.values():
            debounce.add(out.now)
        # Every drone that TARDIS has asks for its status within a heartbeat.
        lasting = {
            uuid: debounce
            for uuid, debounce in self._unknown.items()
            if debounce.lasted(self._settings.heartbeat)
        }
        ads = {ad.id: ad for uuid in lasting for ad in unknown[uuid]}
        window = self._settings.orphan if self._settings.orphans == "remove" else None
        for ad in (ad for ad in ads.values() if ad.id not in self.orphans):
            out.note(
                *(Reason.ORPHAN_FOUND, self._site.name, ad.uuid),
                job=ad.id,
                remove_after=window,
            )
        self.orphans = set(ads)
        return {
            uuid: unknown[uuid]
            for uuid, debounce in lasting.items()
            if window is not None and debounce.lasted(window)
        }

    def _action(self, ad: Job, now: float) -> Action | None:
        if ad.status is JobStatus.REMOVED:
            return Action.FORCE if self._overdue(ad, now) else None
        # One that starts meanwhile has to pass the gate, or may be the one to keep.
        return Action.REMOVE_UNLESS_RUNNING if ad.status in WAITING else Action.REMOVE

    def _overdue(self, ad: Job, now: float) -> bool:
        """Whether it is still queued ``grace.removal`` after its first removal"""
        since = now - self._removed_at.get(ad.identity, math.inf)
        if ad.status is JobStatus.REMOVED:
            since = max(since, ad.clock - ad.changed)
        return self._settings.removal is not None and since > self._settings.removal

    def removed(self, act: JobAction, out: Outcome) -> None:
        """The schedd has done this to a stray"""
        ad, key = act.ad, act.ad.identity
        if act.action is Action.FORCE:
            return
        if key not in self._removed_at:
            self._removed_at[key] = out.now
            out.note(act.reason, self._site.name, act.uuid, job=ad.id)
        elif self._overdue(ad, out.now):
            out.instructions.append(act._replace(action=Action.FORCE))


def _each(jobs: Mapping[str, list[Job]], kind: Reason) -> list[tuple[Job, Reason, str]]:
    return [(ad, kind, uuid) for uuid, ads in jobs.items() for ad in ads]

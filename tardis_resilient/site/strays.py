"""Jobs of the site that no drone wants. No I/O."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..condor.interface import REMOVED, WAITING, Action, Job
from ..debounce import Debounce
from ..settings import SiteSettings
from ..wording import some, span
from .backoff import logger
from .census import Census
from .snapshot import Snapshot
from .verdicts import Record

#: seconds that we look out for the jobs of a drone that TARDIS has forgotten:
#: in general, and if a submit of unknown outcome may still commit
_WATCH, _WATCH_IN_DOUBT = 3600, 86400
#: seconds; a younger orphan may belong to another TARDIS that is just starting
ORPHAN_AGE = 600


class Stray(NamedTuple):
    job: Job
    #: ``duplicate``, ``late`` or ``orphan``
    kind: str
    action: Action


class Strays:
    def __init__(self, settings: SiteSettings, census: Census):
        self._settings, self._census = settings, census
        #: the drones that we gave up, with the end of our watch
        self.given_up: dict[str, float] = {}
        #: the last job of those that had one without tags, by drone
        self.untagged: dict[str, Job] = {}
        #: duplicates that we remove whatever they do: never again the one to keep
        self.condemned: set[str] = set()
        self._unknown: dict[str, Debounce] = {}
        self.orphans: set[str] = set()

    def give_up(self, record: Record, now: float) -> None:
        watch = _WATCH_IN_DOUBT if record.in_doubt else _WATCH
        self.given_up[record.uuid] = now + watch
        if record.job is not None and record.job.uuid is None:
            self.untagged[record.uuid] = record.job

    def take_back(self, uuid: str) -> bool:
        """End the watch for a drone, if there is one"""
        self.untagged.pop(uuid, None)
        return self.given_up.pop(uuid, None) is not None

    def find(
        self,
        snapshot: Snapshot,
        drones: Collection[str],
        duplicates: Iterable[Job],
        *,
        census_complete: bool,
    ) -> list[Stray]:
        """What to remove.

        :param duplicates: the jobs of ``drones`` beyond the one that each keeps
        """
        now = snapshot.ended
        unwanted = [(job, "duplicate") for job in duplicates]
        self.condemned = {job.id for job, _ in unwanted if job.status not in WAITING}
        unknown = {}
        for uuid in sorted(snapshot.tagged.keys() - drones):
            jobs = [
                j for j in snapshot.tagged_for(uuid) if j.site == self._settings.name
            ]
            if uuid in self.given_up:
                self.given_up[uuid] = max(self.given_up[uuid], now + _WATCH)
                unwanted += ((job, "late") for job in jobs)
            elif jobs and census_complete and uuid not in self._census.known:
                unknown[uuid] = jobs
        for uuid, last in self.untagged.items():
            if (job := snapshot.untagged.get(last.id)) and job.queued == last.queued:
                self.given_up[uuid] = now + _WATCH
                unwanted.append((job, "late"))
        unwanted += ((job, "orphan") for job in self._removable(unknown, now))
        for uuid in [uuid for uuid, end in self.given_up.items() if end < now]:
            self.take_back(uuid)
            self._census.known.discard(uuid)
        return [
            Stray(job, kind, action)
            for job, kind in unwanted
            if (action := self._action(job, kind))
        ]

    def _removable(self, unknown: dict[str, list[Job]], now: float) -> list[Job]:
        self._unknown = {
            uuid: self._unknown.get(uuid) or Debounce() for uuid in unknown
        }
        for debounce in self._unknown.values():
            debounce.miss(now)
        # Every drone that TARDIS has asks for its status within a heartbeat.
        heartbeat = self._settings.heartbeat
        jobs = {
            job.id: job
            for uuid, debounce in self._unknown.items()
            if debounce.lasted(heartbeat)
            for job in unknown[uuid]
        }
        remove = self._settings.orphans == "remove"
        if new := [
            f"{i} ({job.uuid})" for i, job in jobs.items() if i not in self.orphans
        ]:
            logger.warning(
                "Orphans at %s, jobs with its tag whose drone TARDIS does not know:"
                " %s. %s.",
                self._settings.name,
                some(new),
                f"They are removed once {span(ORPHAN_AGE)} old"
                if remove
                else "They are left alone, unless you set 'orphans: remove'",
            )
        self.orphans = set(jobs)
        return [j for j in jobs.values() if remove and j.clock - j.queued > ORPHAN_AGE]

    def _action(self, job: Job, kind: str) -> Action | None:
        if job.status == REMOVED:
            limit = self._settings.removal
            overdue = limit is not None and job.clock - job.changed > limit
            return Action.FORCE if overdue else None
        # A duplicate that has started meanwhile may now be the one to keep.
        careful = kind == "duplicate" and job.status in WAITING
        return Action.CANCEL if careful else Action.REMOVE

"""The drones of one site at one schedd, matched against its queue"""

from collections.abc import Iterable, Mapping

from ..model.ads import FINISHED, Job, JobDetails, JobStatus
from ..model.drone import Drone, DroneJob, Drones, Intent, KnownDrone
from ..model.instructions import FetchDetails
from ..model.outage import Incidents
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..model.scope import EVERYWHERE, Scope, around
from . import health, phases
from .identity import QueueAnswer, job_to_keep, owns
from .phases import ENDED, NEW, QUEUED, unchanged
from .site import Site
from .status import cause_of_finish
from .unwanted import UnwantedJobs

#: the history is written a moment after the job has left the queue
_HISTORY_TRIES = 3
_IDLE, _RUNNING = JobStatus.IDLE, JobStatus.RUNNING


class JobTracker:
    def __init__(self, site: Site, schedd: str, drones: Drones, started: float):
        self.site, self.schedd = site, schedd
        self._drones, self._started = drones, started
        #: by drone uuid
        self.jobs: dict[str, DroneJob] = {}
        self.strays = UnwantedJobs(site)
        #: whether there is a registry that we have not been able to read yet
        self.awaits_registry = False
        self._answer: QueueAnswer | None = None
        self._incidents = Incidents("schedd", schedd, site.name)
        #: restored drones that the registry did not announce: more may follow
        self._unannounced: set[str] = set()

    def track(self, known: KnownDrone, out: Outcome) -> None:
        uuid = known.uuid
        drone = self._drones.get_or_add(uuid)
        drone.site, drone.job_ended = self.site.name, False
        job = self.jobs[uuid] = phases.begin(
            drone, known, self.schedd, self._started, out
        )
        self.site.known.add(uuid)
        if job.id is not None:
            self.site.job_ids.note(job.id, uuid)
        if self.strays.take_back(uuid):
            job.acted_at = job.created
        if self._answer is not None:
            self._look_up([job], self._answer, out)
        if job.id is not None and (job.ad is None or job.ad.uuid is None):
            self._unannounced.add(uuid)

    def restore(self, known: KnownDrone, out: Outcome) -> None:
        """Take in a drone of the registry"""
        uuid = known.uuid
        if uuid in self.strays.given_up:
            return
        if uuid not in self.jobs:
            self.track(known, out)
        drone = self.jobs[uuid].drone
        out.intend(drone, known.intent, Reason.RESTORED)
        drone.joined |= known.overlay is not None
        self._unannounced.discard(uuid)

    def forget(self, job: DroneJob, out: Outcome, *, watch: bool) -> None:
        """TARDIS will not ask again. If ``watch``, remove any job that turns up."""
        drone = job.drone
        if self.jobs.get(drone.uuid) is not job:
            return
        health.gone(self.site, job, out)
        out.decide(
            *(Reason.GONE, drone, None, None),
            job=job.id,
            cause=drone.end_cause and drone.end_cause.name,
            collectors=tuple(sorted(drone.startd.listed_by if drone.startd else ())),
        )
        del self.jobs[drone.uuid]
        drone.job, drone.job_ended = None, True
        if drone.startd is None:  # TARDIS still asks once about a startd
            del self._drones[drone.uuid]
        self.site.job_ids.release(drone.uuid, out.now)
        self.site.backoffs[job.machine_type].drone_left(drone, out.now)
        if watch:
            self.strays.give_up(job, out.now)
        else:
            self.site.known.discard(drone.uuid)

    def id_for_tardis(self, job: DroneJob) -> str | None:
        """None while the registry may hold it for another drone; the tag serves then"""
        claimed = job.id is not None and self.site.job_ids.claim(job.id, job.drone.uuid)
        return job.id if claimed else None

    def next_scope(self) -> Scope:
        """What the next query has to cover; untagged jobs only while we have some"""
        everywhere = names = bool(self._unannounced)
        self._unannounced = set()
        ids = [ad.id for ad in self.strays.untagged.values()]
        for job in self.jobs.values():
            if (ad := job.ad) is not None:
                if ad.uuid is None:
                    ids.append(ad.id)
            # Most restored drones are found by their tag in the first answer.
            elif job.inherited and self._answer is not None:
                if self._still_sought(job):
                    names = True
                    if job.id is None:
                        everywhere = True
                    else:
                        ids.append(job.id)
        stretches = (EVERYWHERE,) if everywhere else around(ids)
        return Scope((self.site.name,), stretches, names)

    def _still_sought(self, job: DroneJob) -> bool:
        given_up = job.absence.lasted(self.site.settings.absence)
        kept = job.reason is Reason.AD_STILL_RENEWED or self.site.shutdowns_paused
        return kept or not given_up

    def outage(self, error: str, out: Outcome) -> None:
        drones = (job.drone for job in self.jobs.values() if job.id is not None)
        self._incidents.failed(error, drones, out)

    def _outlasted_outage(self, drone: Drone) -> bool:
        """Whether its job is still there, with the status that it had"""
        if (job := drone.job) is None or job.finished:
            return False
        return job.phase is QUEUED and job.entered <= self._incidents.began

    def observe(
        self, answer: QueueAnswer, untracked: Mapping[str, list[Job]], out: Outcome
    ) -> None:
        """Take in an answer.

        :param untracked: the site's tagged jobs whose drone we do not track, by uuid
        """
        if self._incidents.down:
            for job in self.jobs.values():
                job.absence.resume(out.now, self.site.settings.refresh)
        self._answer = answer
        self._incidents.answered(out)
        duplicates = self._look_up(self.jobs.values(), answer, out)
        self._incidents.count_kept(self._outlasted_outage, out)
        self.site.job_ids.expire(out.now)
        self.strays.find(
            answer, duplicates, untracked, out, registry_read=not self.awaits_registry
        )

    def _look_up(
        self, jobs: Iterable[DroneJob], answer: QueueAnswer, out: Outcome
    ) -> dict[str, list[Job]]:
        """Bring these up to date, and give the jobs that each drone has too many"""
        site, now = self.site, out.now
        duplicates: dict[str, list[Job]] = {}
        to_fetch: list[DroneJob] = []
        for job in jobs:
            if answer.began < job.acted_at:
                continue
            ads = answer.jobs_of(job, job.machine_type in site.naming_types)
            if ads is None:
                continue
            job.observed = True
            if not ads:
                alive = site.overlay is not None and site.overlay.advertises(job, now)
                phases.lacking(
                    *(job, site.settings.absence, out),
                    advertises=alive,
                    paused=site.shutdowns_paused,
                )
                if self._wants_history(job):
                    to_fetch.append(job)
                continue
            ad = ads[0]
            if len(ads) > 1:
                ad = job_to_keep(ads, job.id, self.strays.condemned)
                duplicates[job.drone.uuid] = [other for other in ads if other is not ad]
                job.drone.several_startds = True
            if not unchanged(job, ad, now):
                self.take_ad(job, ad, out)
            if ad.status is _RUNNING and not job.health.counted_for_backoff:
                health.still_running(site, job, out)
            if ad.status not in (_IDLE, _RUNNING) or job.health.restart:
                if not job.details_fetched and health.wants_details(job, ad):
                    to_fetch.append(job)
        if to_fetch:
            out.instructions.append(FetchDetails(site.name, to_fetch))
        return duplicates

    def names(self, job: DroneJob) -> bool:
        """Whether its JDL passes the drone's uuid on to the job"""
        return job.machine_type in self.site.naming_types

    def take_ad(self, job: DroneJob, ad: Job, out: Outcome) -> None:
        last, last_age = job.ad, job.status_age
        phases.shown(job, ad, out)
        health.status_changed(self.site, job, last, last_age, out)
        if last is None or last.status is not ad.status:
            self._note_status(job, ad, out)
        if self.site.overlay is not None and _started_again(last, ad):
            self.site.overlay.job_started(job.drone, out)

    def _note_status(self, job: DroneJob, ad: Job, out: Outcome) -> None:
        hold = {}
        if ad.held_for_cause:
            window, held = (
                self.site.settings.held,
                job.health.held_before + job.status_age,
            )
            hold = {"window": window, "left": max(window - held, 0)}
        status = ad.status.name
        out.decide(
            Reason.JOB_STATUS, job.drone, None, None, job=ad.id, status=status, **hold
        )

    @staticmethod
    def _wants_history(job: DroneJob) -> bool:
        if job.id is None or job.phase is NEW or job.absence.count > _HISTORY_TRIES:
            return False
        removed_by_us = job.drone.intent is not Intent.KEEP and (
            job.ad is not None and job.ad.status is JobStatus.REMOVED
        )
        return job.phase is not ENDED or not (job.details_fetched or removed_by_us)

    def learn(self, job: DroneJob, details: JobDetails, out: Outcome) -> None:
        """Take in what became of a job that has the id of this one"""
        ad = details.job
        if job.id != ad.id or not owns(job, ad, (out.now, out.now), self.names(job)):
            return
        if ad.status in FINISHED and job.absence.count:
            phases.move(job, Reason.END_IN_HISTORY, out, status=ad.status.name)
        if not job.details_fetched:
            job.details_fetched = True
            if ad.status in FINISHED:
                facts = health.facts_of(details)
                out.decide(Reason.JOB_END, job.drone, None, None, job=ad.id, **facts)
            health.details_found(self.site, job, details, out)
        if ad.status in FINISHED and job.phase is ENDED:
            out.ending(job.drone, cause_of_finish(ad))

    @property
    def in_grace(self) -> int:
        """How many jobs are missing, and keep their status meanwhile"""
        return sum(
            job.absence.count > 0 and job.phase not in (NEW, ENDED) and not job.finished
            for job in self.jobs.values()
        )


def _started_again(last: Job | None, ad: Job) -> bool:
    """Also between two answers. After our own actions, ``changed`` is unknown."""
    if last is None or ad.status is not _RUNNING:
        return False
    same_run = last.status is _RUNNING and last.changed in (ad.changed, 0)
    return last.id != ad.id or not same_run

"""Match the drones of one site at one schedd against the answers of that schedd."""

from collections.abc import Iterable, Iterator

from ..model.ads import FINISHED, Job, JobDetails, JobStatus
from ..model.decision import Evidence, evidence_of_cause
from ..model.drone import Drone, DroneJob, Drones, Intent, KnownDrone
from ..model.instructions import FetchDetails, RemoveUnwantedJobs
from ..model.outage import Outage
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..model.scope import EVERYWHERE, QueueAnswer, Scope, around
from . import health, identity, phases
from .hidden import HiddenJobs
from .phases import ENDED, NEW, QUEUED
from .site import Site
from .status import cause_of_finish, grace_of
from .unwanted import JobsByDrone, UnwantedJobs

#: We look for a missing job in the history after this many answers, and not only after
#: the first. The schedd writes the history a moment after the job has left the queue.
_HISTORY_TRIES = 3


class JobTracker:
    def __init__(self, site: Site, schedd: str, drones: Drones, started: float):
        self.site, self.schedd = site, schedd
        self._drones, self._started = drones, started
        #: The jobs that we track, by drone uuid.
        self.jobs: dict[str, DroneJob] = {}
        self.unwanted = UnwantedJobs(site)
        self.hidden = HiddenJobs()
        self.outage = Outage("schedd", schedd, site.name)
        #: The drones that have a job which the schedd has refused to remove.
        self.refused: set[str] = set()
        #: Whether TARDIS has a registry that we have not been able to read yet.
        self.awaits_registry = False
        self._last_answer: QueueAnswer | None = None
        #: The drones that have a job id but no tagged job, that were not in the
        #: registry, and that TARDIS has introduced since the last query. More such
        #: drones may follow, so the next query asks for all untagged jobs.
        self._newly_introduced: set[str] = set()

    # Drones come and go

    def track(self, known: KnownDrone, out: Outcome) -> DroneJob:
        uuid = known.uuid
        drone = self._drones.get_or_add(uuid)
        drone.site, drone.job_ended = self.site.name, False
        job = phases.begin(drone, known, self.schedd, self._started, out)
        self.jobs[uuid] = job
        self.site.known.add(uuid)
        self.site.job_ids.drone_returned(uuid)
        if job.id is not None:
            self.site.job_ids.note(job.id, uuid)
        if self.unwanted.end_watch(uuid):
            # Older answers show the jobs that we removed.
            job.acted_at = min(job.created, out.now)
        if self._last_answer is not None:
            self._match([job], self._last_answer, out)
        if job.id is not None and (job.ad is None or job.ad.uuid is None):
            self._newly_introduced.add(uuid)
        return job

    def restore(self, known: KnownDrone, out: Outcome) -> None:
        """Take in a drone from TARDIS's registry."""
        if known.uuid in self.unwanted.watched:
            return
        job = self.jobs.get(known.uuid) or self.track(known, out)
        out.raise_intent(job.drone, known.intent, Reason.RESTORED)
        job.drone.joined |= known.overlay is not None
        if known.intent is not Intent.KEEP and known.overlay is None:
            job.stopping_at_restart = True
        self._newly_introduced.discard(known.uuid)

    def forget(self, job: DroneJob, out: Outcome, *, watch: bool) -> None:
        """Stop tracking a job that TARDIS will not ask about again.

        :param watch: whether a job of this drone may still turn up, to be removed
        """
        drone = job.drone
        if self.jobs.get(drone.uuid) is not job:
            return
        health.job_gone(self.site, job, out)
        evidence = evidence_of_cause(drone.end_cause)
        listed_by = drone.startd.listed_by if drone.startd else ()
        evidence["job"], evidence["collectors"] = job.id, tuple(sorted(listed_by))
        out.decide(Reason.GONE, drone, **evidence)
        del self.jobs[drone.uuid]
        drone.job, drone.job_ended = None, True
        if drone.startd is None:  # Otherwise TARDIS asks once more about the startd.
            del self._drones[drone.uuid]
        self.site.job_ids.drone_ended(job, out.now)
        self.site.backoffs[job.machine_type].drone_left(drone, out.now)
        if watch:
            self.unwanted.watch(job, out.now)
        else:
            self.site.known.discard(drone.uuid)

    # One query of the queue

    def query_began(self) -> Scope:
        """Return the jobs to ask for. Untagged jobs are among them only if need be."""
        everywhere = names = bool(self._newly_introduced)
        self._newly_introduced = set()
        ids = [ad.id for ad in self.unwanted.untagged.values()]
        for job in self.jobs.values():
            if (ad := job.ad) is not None:
                if ad.uuid is None:
                    ids.append(ad.id)
            elif self._needs_search(job):
                names = True
                if job.id is None:
                    everywhere = True
                else:
                    ids.append(job.id)
        stretches = (EVERYWHERE,) if everywhere else around(ids)
        return Scope((self.site.name,), stretches, names)

    def _needs_search(self, job: DroneJob) -> bool:
        """Return whether to search the untagged jobs for a job that we have not seen.

        The first answer finds most restored drones by their tag, so we wait for it.
        """
        if not job.inherited or self._last_answer is None:
            return False
        kept = job.reason is Reason.AD_STILL_RENEWED or self.site.shutdowns_paused
        return kept or not job.absence.lasted(self.site.settings.absence)

    def query_failed(self, error: str, out: Outcome) -> None:
        self.outage.query_failed(error, self._drones_with_a_job(), out)

    def _drones_with_a_job(self) -> Iterator[Drone]:
        return (job.drone for job in self.jobs.values() if job.id is not None)

    def query_answered(
        self, answer: QueueAnswer, untracked: JobsByDrone, out: Outcome
    ) -> None:
        """Bring all drones up to date, and find the jobs that no drone wants.

        :param untracked: the site's tagged jobs whose drone we do not track
        """
        if self.hidden.drones:
            self.query_failed("our queries lack jobs that we have submitted", out)
            return
        if self.outage.error is not None:
            for job in self.jobs.values():
                job.absence.skip_outage(out.now, self.site.settings.refresh)
        self.outage.query_answered(self._drones_with_a_job(), out)
        self.refused = {u for u in self.refused if u in self.jobs or u in untracked}
        self._last_answer = answer
        duplicates = self._match(self.jobs.values(), answer, out)
        self.outage.count_survivors(self._outlasted_outage, out)
        self.site.job_ids.expire(out.now)
        if removals := self.unwanted.find(
            answer, duplicates, untracked, out, registry_read=not self.awaits_registry
        ):
            out.instructions.append(
                RemoveUnwantedJobs(self.site.name, self.schedd, removals)
            )

    def _outlasted_outage(self, drone: Drone) -> bool:
        """Return whether the drone's job is still queued, with its earlier status."""
        if (job := drone.job) is None or job.finished:
            return False
        return job.phase is QUEUED and job.entered <= self.outage.first_failed

    def _match(
        self, jobs: Iterable[DroneJob], answer: QueueAnswer, out: Outcome
    ) -> JobsByDrone:
        """Bring these jobs up to date. Return the jobs that a drone has too many."""
        duplicates: dict[str, list[Job]] = {}
        to_fetch = []
        for job in jobs:
            if answer.began < job.acted_at:
                continue
            if not phases.unchanged_in(answer, job, out.now):
                ads = identity.jobs_of(job, answer, self.site.jdl_names_drone(job))
                if ads is None:
                    continue
                job.observed = True
                if not ads:
                    self._not_in_queue(job, out)
                    if _wants_history(job):
                        to_fetch.append(job)
                    continue
                ad = ads[0]
                if len(ads) > 1:
                    ad = identity.job_to_keep(ads, job.id, self.unwanted.being_removed)
                    duplicates[job.drone.uuid] = [one for one in ads if one is not ad]
                    job.drone.several_startds = True
                self.take_ad(job, ad, out)
            if not job.health.counted_for_backoff:
                health.count_if_lasted(self.site, job, out)
            if not job.details_fetched and health.wants_details(job):
                to_fetch.append(job)
        if to_fetch:
            out.instructions.append(FetchDetails(self.site.name, self.schedd, to_fetch))
        return duplicates

    def _not_in_queue(self, job: DroneJob, out: Outcome) -> None:
        overlay = self.site.overlay
        phases.not_in_queue(
            job,
            self.site.settings.absence,
            out,
            renews_ad=overlay is not None and overlay.renews_ad(job.drone, out.now),
            paused=self.site.shutdowns_paused,
        )

    def take_ad(self, job: DroneJob, ad: Job, out: Outcome) -> None:
        """Take in an ad of the drone's job that may differ from the last one."""
        last, last_age = job.ad, job.status_age
        phases.in_queue(job, ad, out)
        health.ad_changed(self.site, job, last, last_age, out)
        suspended_again = job.suspended and job.status_age == 0
        moved = last is not None and ad.host not in (None, last.host)
        if last is None or last.status is not ad.status or suspended_again or moved:
            evidence = Evidence(job=ad.id, status=ad.status.name)
            if ad.host is not None:
                evidence["host"] = ad.host
            if (grace := grace_of(job, self.site.settings)) is not None:
                evidence["window"] = grace.window
                evidence["left"] = max(grace.due - out.now, 0)
            out.decide(Reason.JOB_STATUS, job.drone, **evidence)
        if self.site.overlay is not None and _started_again(last, ad):
            self.site.overlay.job_started_again(job.drone, out)

    def details_found(self, job: DroneJob, details: JobDetails, out: Outcome) -> None:
        """Take in what the queue or the history says about a job with this job's id."""
        ad, names_drone = details.job, self.site.jdl_names_drone(job)
        if job.id != ad.id:
            return
        if not identity.owns(job, ad, (out.now, out.now), names_drone):
            return
        if ad.status in FINISHED and job.absence.count:
            phases.move(job, Reason.END_IN_HISTORY, out, status=ad.status.name)
        if not job.details_fetched:
            job.details_fetched = True
            health.details_found(self.site, job, details, out)
        if ad.status in FINISHED and job.phase is ENDED:
            out.set_end_cause(job.drone, cause_of_finish(ad))

    def is_steady(self, job: DroneJob) -> bool:
        """Return whether TARDIS can be told the job's last status again."""
        return job.steady and self.outage.error is None

    def count_in_grace(self) -> int:
        """Return how many jobs are missing, and keep their status meanwhile."""
        return sum(
            job.absence.count > 0 and job.phase not in (NEW, ENDED) and not job.finished
            for job in self.jobs.values()
        )


def _wants_history(job: DroneJob) -> bool:
    """Return whether to look in the history for a job that the queue lacks."""
    if job.id is None or job.phase is NEW or job.absence.count > _HISTORY_TRIES:
        return False
    removed = job.ad is not None and job.ad.status is JobStatus.REMOVED
    removed_by_us = removed and job.drone.intent is not Intent.KEEP
    return job.phase is not ENDED or not (job.details_fetched or removed_by_us)


def _started_again(last: Job | None, ad: Job) -> bool:
    """Return whether the job has begun a new run since its last ad."""
    started = (JobStatus.RUNNING, JobStatus.SUSPENDED)
    if last is None or ad.status not in started:
        return False
    if last.id != ad.id or last.status not in started:
        return True
    if ad.status is JobStatus.SUSPENDED:
        return False
    # ``ad.changed`` is the start of the run, also after a resume.
    if last.status is JobStatus.SUSPENDED:
        return ad.changed > last.changed
    return last.changed not in (ad.changed, 0)

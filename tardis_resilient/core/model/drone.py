"""One drone: what TARDIS wants of it, and what we know of its job and its startd.

Each of our two adapters also works with any other adapter. The core then knows only
one half of a drone. All times here are on our monotonic clock.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import NamedTuple

from .ads import FINISHED, NOT_RUNNING, Job, JobStatus, Slot
from .reasons import Cause, Reason
from .timer import EvidenceTimer

#: At a normal end, the slot ad goes, the job leaves the queue and the history shows its
#: end, all within this many seconds. We report no absence that is shorter than this, or
#: than half of its window.
_NORMAL_END_TAKES = 30


def report_absence_after(window: float) -> float:
    """Return after how many seconds a missing ad or job is worth a log line."""
    return min(_NORMAL_END_TAKES, window / 2)


class Intent(IntEnum):
    """What TARDIS or an operator wants of a drone. It only ever rises."""

    KEEP = 0
    #: The drone is to end, but only once it has no payload.
    DRAIN = 1
    #: TARDIS has stopped the drone, and the payload check has allowed that.
    STOP = 2


class JobPhase(Enum):
    """``job/phases.py`` explains these."""

    NEW = "new"
    SUBMITTING = "submitting"
    IN_DOUBT = "in doubt"
    RESTORED = "restored"
    QUEUED = "queued"
    MISSING = "missing"
    ENDED = "ended"


class StartdPhase(Enum):
    """``startd/phases.py`` explains these."""

    JOINING = "joining"
    PRESENT = "present"
    MISSING = "missing"
    SUSPECT = "suspect"
    #: We have given up the drone. This has nothing to do with ``condor_release``. The
    #: journal stores the phase under this name.
    RELEASED = "released"


class SiteStatus(IntEnum):
    """What the site adapter tells TARDIS."""

    BOOTING = 1
    RUNNING = 2
    STOPPED = 3
    ERROR = 4
    DELETED = 5


class OverlayStatus(IntEnum):
    """What the batch-system adapter tells TARDIS."""

    AVAILABLE = 1
    DRAINING = 2
    DRAINED = 3
    NOT_AVAILABLE = 4


def slot_status(slot: Slot | None) -> OverlayStatus | None:
    """Return the status that a slot ad shows, or None if the startd counts as missing.

    A slot in state Owner takes no jobs, so it counts as missing too.
    """
    if slot is None or slot.state == "Owner":
        return None
    if slot.state != "Drained":
        return OverlayStatus.AVAILABLE
    done = slot.activity == "Idle" and not slot.payloads
    return OverlayStatus.DRAINED if done else OverlayStatus.DRAINING


class Presence(IntEnum):
    """What the overlay shows of a drone, for our pool factory."""

    #: The drone has been missing beyond its window, and no payload keeps it.
    LOST = 1
    #: The drone has no ad, or its slot is in state Owner.
    MISSING = 2
    #: The drone has an ad that shows no payload.
    LISTED = 3
    #: The drone's ad shows a payload.
    BUSY = 4


class KnownDrone(NamedTuple):
    """A drone as TARDIS describes it, in a call or in its registry."""

    uuid: str
    site: str
    machine_type: str
    #: None if TARDIS has not been told a job id.
    job_id: str | None
    #: When TARDIS made the drone, and when it last changed the drone's state.
    created: float
    updated: float
    #: Whether TARDIS is past asking us to submit a job for the drone.
    deployed: bool
    #: Whether the drone should have a job in its present state.
    needs_job: bool = True
    intent: Intent = Intent.KEEP
    #: The status that TARDIS last acted on. None unless the drone is in the overlay.
    overlay: OverlayStatus | None = None


@dataclass(slots=True, eq=False)
class Drone:
    """What both halves of a drone share."""

    uuid: str
    #: Empty if neither our site adapter, nor the registry, nor the uuid names the site.
    site: str = ""
    #: None unless our site adapter tracks the drone's job.
    job: "DroneJob | None" = None
    #: None unless our batch-system adapter tracks the drone's startd.
    startd: "DroneStartd | None" = None
    intent: Intent = Intent.KEEP
    #: Whether an operator has ordered a drain of this drone.
    drain_ordered: bool = False
    #: Whether we have tried to drain a startd of the drone, for any reason.
    drained_by_us: bool = False
    #: The first thing that made the drone end. None while the drone is to live on.
    end_cause: Cause | None = None
    #: Why the drone ends, if we knew that before we tracked it. Otherwise None.
    earlier_cause: Cause | None = None
    #: Whether the drone has been in the overlay since its job last failed.
    joined: bool = False
    #: Whether the drone may have had two startds, so that one ad can hide the other.
    several_startds: bool = False
    #: Whether our site adapter has followed the job to its end, and forgotten it.
    job_ended: bool = False

    @property
    def payloads(self) -> int | None:
        """The number of payloads in the last slot ad. None if we have seen no ad."""
        slot = self.startd.slot if self.startd else None
        return slot.payloads if slot else None


class Drones(dict[str, Drone]):
    """All drones that either adapter tracks, by uuid."""

    def __init__(self, sites: Iterable[str]):
        self._sites = {site.lower(): site for site in sites}
        #: The ``earlier_cause`` of drones that we have not restored yet, by uuid.
        self.earlier_causes: dict[str, Cause] = {}

    def get_or_add(self, uuid: str) -> Drone:
        if (drone := self.get(uuid)) is None:
            # TARDIS begins a uuid with the site's name in lower case.
            site = self._sites.get(uuid.rpartition("-")[0], "")
            drone = self[uuid] = Drone(uuid, site)
            drone.earlier_cause = self.earlier_causes.pop(uuid, None)
        return drone

    def startd_of(self, uuid: str) -> "DroneStartd | None":
        drone = self.get(uuid)
        return drone.startd if drone else None


class Restart(Enum):
    """A job's run has ended early, and HTCondor has queued the job for another try."""

    #: The drone never joined the overlay, so the run has failed whatever its exit code.
    UNJOINED = "unjoined"
    #: The drone had joined. The exit code has to tell whether the run has failed.
    JOINED = "joined"


@dataclass(slots=True)
class Health:
    """How a job has fared since it last ran well. ``job/health.py`` keeps this."""

    #: Whether the backoff has counted the job's present try, as broken or as sound.
    counted_for_backoff: bool = False
    #: Whether an answer of the schedd has shown the job running.
    seen_running: bool = False
    #: ``Job.interruptions`` at the job's last change of status.
    interruptions: int = 0
    #: None unless that change of status came with a restart.
    restart: Restart | None = None
    #: The seconds for which we saw the job held, without its present hold.
    held_before: float = 0.0
    #: Counts the job's holds and its other broken tries.
    failures: EvidenceTimer = field(default_factory=EvidenceTimer)


@dataclass(slots=True, eq=False)
class DroneJob:
    """The half of a drone at the site. Only ``job/phases.py`` sets its phase and ad."""

    drone: Drone
    machine_type: str
    #: When TARDIS made the drone, and when it last changed the drone's state.
    created: float
    updated: float
    #: Whether the drone is older than this run of TARDIS, so that its job may lack
    #: tags.
    inherited: bool
    #: None while the drone has no job that we know of.
    id: str | None
    phase: JobPhase
    #: Why the job came into its phase.
    reason: Reason
    #: The job as we last saw it, or as our last action left it. None until we see it.
    ad: Job | None = None
    #: When the job entered the status in ``ad``, and when we last saw that status.
    entered: float = 0.0
    seen: float = 0.0
    #: Counts the answers in a row that have lacked the job.
    absence: EvidenceTimer = field(default_factory=EvidenceTimer)
    #: Whether any answer of the schedd has shown whether the job is in the queue.
    observed: bool = False
    #: Whether we have looked up why the job has its present status.
    details_fetched: bool = False
    #: A query that began before this time says nothing about the job, because we have
    #: acted on the job since. During a submit, that is every query.
    acted_at: float = -math.inf
    #: When a submit was last left without a reply. None if that has not happened.
    unanswered_submit_at: float | None = None
    #: When the job was first removed, or None. A grid job can be held again after that.
    removed_at: float | None = None
    #: Whether TARDIS was past draining the drone when this run of TARDIS began.
    #: Our adapter or the stock adapter may then have suspended the job.
    stopping_at_restart: bool = False
    health: Health = field(default_factory=Health)
    #: The status that TARDIS was last told. None if it has not been told any.
    reported: SiteStatus | None = None
    #: Whether TARDIS can simply be told ``reported`` and ``id`` again, without an
    #: event. ``job/actions.py`` sets this. A new phase, ad, intent or order clears it.
    #: The benchmark of the status sweep needs this short cut.
    steady: bool = False

    @property
    def status_age(self) -> float:
        """The seconds for which we know that the job has had its status."""
        return self.seen - self.entered

    @property
    def finished(self) -> bool:
        """Whether the job was Completed or Removed when we last saw it."""
        return self.ad is not None and self.ad.status in FINISHED

    @property
    def forgotten(self) -> bool:
        """Whether we have stopped tracking the job, because its drone has ended."""
        return self.drone.job is not self

    @property
    def suspended(self) -> bool:
        """Whether the job was suspended when we last saw it."""
        return self.ad is not None and self.ad.status is JobStatus.SUSPENDED

    @property
    def stopped_by_tardis(self) -> bool:
        """Whether a suspension of the job is TARDIS's own, and so gets no grace."""
        return self.stopping_at_restart or self.drone.intent is Intent.STOP


class Deadline(NamedTuple):
    """When a startd without an ad becomes suspect. See ``startd/deadline.py``."""

    #: The reason for which the startd then becomes suspect.
    reason: Reason
    #: Whether the answers so far have reached the deadline.
    passed: bool
    #: When they will, if the collectors go on as they do. Infinity stands for never.
    due: float
    #: The key of the window that ends then, and the window's length in seconds.
    setting: str
    window: float
    #: Why the absence does not count yet: "warm-up", "silence" or "mass absence". None
    #: if it counts.
    delay: str | None


@dataclass(slots=True, eq=False)
class Absence:
    """A run of rounds in which a startd had no ad. See ``startd/deadline.py``."""

    began: float
    #: Whether the startd has never joined, so that ``grace.join`` applies.
    joining: bool = False
    #: Counts the rounds in which any collector answered, towards ``grace.limit``.
    any_answers: EvidenceTimer = field(default_factory=EvidenceTimer)
    #: Counts the rounds in which a trusted collector that should list the drone
    #: answered, towards ``grace.absence`` or ``grace.join``.
    trusted_answers: EvidenceTimer = field(default_factory=EvidenceTimer)
    #: Counts the same rounds, but only since the hold-off after a mass absence ended.
    after_hold_off: EvidenceTimer = field(default_factory=EvidenceTimer)
    #: When that hold-off ended. None until ``after_hold_off`` has counted a round.
    hold_off_ended: float | None = None
    #: Whether this absence has been counted towards a mass absence, or is exempt
    #: because the drone's job has started again.
    counted_for_mass_absence: bool = False
    #: Whether the drone's job is known to have run on after the ad had gone.
    outlived_by_job: bool = False
    #: Whether the absence has lasted for too long to be part of a normal end.
    reported: bool = False
    #: The deadline that we last recorded as a decision. None if no countdown runs.
    announced_deadline: Deadline | None = None
    #: Why the startd is suspect or given up. None while it is neither.
    cause: Reason | None = None


@dataclass(slots=True, eq=False)
class DroneStartd:
    """The half of a drone in the overlay. Only ``startd/phases.py`` sets its phase."""

    drone: Drone
    phase: StartdPhase
    #: The status that TARDIS is told.
    status: OverlayStatus
    #: When TARDIS last asked about the drone.
    asked: float
    #: Whether the startd had joined before this run of TARDIS.
    restored: bool = False
    #: Whether TARDIS has had the drone as part of the overlay.
    announced: bool = False
    #: The startd's last ad, or None if we have seen none, and when we last saw the ad.
    slot: Slot | None = None
    seen: float = 0.0
    #: When we last saw that the startd had renewed its ad. None until we see an ad.
    renewed: float | None = None
    #: The longest time that we have seen between two renewals.
    update_interval: float = 0.0
    #: The addresses of the collectors that have had the startd's ad.
    listed_by: frozenset[str] = frozenset()
    #: None while the startd is present, and until the first round that lacks its ad.
    absence: Absence | None = None

    @property
    def job_has_ended(self) -> bool:
        """Whether the run of the job that started this startd shows as over."""
        drone = self.drone
        if drone.startd is not self or drone.job_ended:
            return True
        if (job := drone.job) is None:
            return False
        stopped = job.ad is not None and job.ad.status in NOT_RUNNING + FINISHED
        return stopped or job.phase is JobPhase.ENDED or drone.intent is Intent.STOP

    @property
    def job_last_seen(self) -> float:
        """When we last saw the job. With another site adapter, when TARDIS last did."""
        return self.drone.job.seen if self.drone.job else self.asked

    @property
    def job_is_suspended(self) -> bool:
        """Whether the startd cannot renew its ad, because its job is suspended."""
        return self.drone.job is not None and self.drone.job.suspended

    @property
    def has_final_status(self) -> bool:
        """Whether the status makes TARDIS end the drone."""
        if self.status is OverlayStatus.NOT_AVAILABLE:
            return self.announced
        return self.status is OverlayStatus.DRAINED

    @property
    def ends_anyway(self) -> bool:
        """Whether nothing is left for us to decide about a startd without an ad.

        If the job's run is over or suspended, the job's status decides what becomes of
        the drone.
        """
        return self.has_final_status or self.job_has_ended or self.job_is_suspended

    @property
    def awaits_final_status(self) -> bool:
        """Whether we have given up the drone, and have yet to tell TARDIS."""
        return self.phase is StartdPhase.RELEASED and not self.ends_anyway

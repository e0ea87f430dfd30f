"""One drone: what TARDIS wants of it, and what we know of its job and its startd.

Either half is unknown where another adapter than ours looks after it.
Times are in our monotonic clock.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import NamedTuple

from .ads import FINISHED, Job, Slot
from .reasons import Cause, Reason
from .timer import EvidenceTimer


class Intent(IntEnum):
    KEEP = 0
    #: it is to go, but only once it has no payload
    DRAIN = 1
    STOP = 2


class JobPhase(Enum):
    NEW = "new"
    SUBMITTING = "submitting"
    IN_DOUBT = "in doubt"
    RESTORED = "restored"
    QUEUED = "queued"
    MISSING = "missing"
    ENDED = "ended"


class StartdPhase(Enum):
    JOINING = "joining"
    PRESENT = "present"
    MISSING = "missing"
    SUSPECT = "suspect"
    RELEASED = "released"


class SiteStatus(IntEnum):
    """What the site adapter tells TARDIS"""

    BOOTING = 1
    RUNNING = 2
    STOPPED = 3
    ERROR = 4
    DELETED = 5


class OverlayStatus(IntEnum):
    """What the batch-system adapter tells TARDIS"""

    AVAILABLE = 1
    DRAINING = 2
    DRAINED = 3
    NOT_AVAILABLE = 4


class Presence(IntEnum):
    """This tells our pool factory what the overlay shows of a drone."""

    #: It has been missing beyond its window, and no payload keeps it.
    LOST = 1
    #: It has no ad, or its slot is in state Owner.
    MISSING = 2
    #: It has an ad that shows no payload.
    LISTED = 3
    #: Its ad shows a payload.
    BUSY = 4


class KnownDrone(NamedTuple):
    """A drone as TARDIS describes it, in a call or in its registry"""

    uuid: str
    site: str
    machine_type: str
    job_id: str | None
    #: when TARDIS made it, and last changed its state
    created: float
    updated: float
    #: whether TARDIS is past its request for a job
    deployed: bool
    #: whether it should have a job by now, and still
    needs_job: bool = True
    intent: Intent = Intent.KEEP
    #: the status that TARDIS last acted on, if it has the drone in the overlay
    overlay: OverlayStatus | None = None


@dataclass(slots=True, eq=False)
class Drone:
    uuid: str
    #: empty if neither our site adapter, nor the registry, nor the uuid names it
    site: str = ""
    intent: Intent = Intent.KEEP
    #: whether it has been in the overlay since its job last failed
    joined: bool = False
    #: whether it may have had two startds, so that one's ad can hide the other
    several_startds: bool = False
    #: whether our site adapter has seen its job to the end
    job_ended: bool = False
    job: "DroneJob | None" = None
    startd: "DroneStartd | None" = None
    #: whether an operator wants it drained
    drain_ordered: bool = False
    #: set once TARDIS is on its way to end it
    end_cause: Cause | None = None

    @property
    def payloads(self) -> int | None:
        """By its last ad, if we have seen one"""
        slot = self.startd.slot if self.startd else None
        return slot.payloads if slot else None


class Drones(dict[str, Drone]):
    """By uuid. TARDIS begins a uuid with its site's name, in lower case."""

    def __init__(self, sites: Iterable[str]):
        self._sites = {site.lower(): site for site in sites}

    def get_or_add(self, uuid: str) -> Drone:
        if (drone := self.get(uuid)) is None:
            site = self._sites.get(uuid.rpartition("-")[0], "")
            drone = self[uuid] = Drone(uuid, site)
        return drone


class Restart(Enum):
    """How a try ended early, after which the job is in the queue for another"""

    #: the drone never joined, so it has failed whatever the exit code
    UNJOINED = "unjoined"
    #: it had joined: the job's details have to tell
    JOINED = "joined"


@dataclass(slots=True)
class Health:
    """How a job has fared since it last ran for ``backoff.lifetime``; see ``health``"""

    #: whether its present try has counted for the backoff, as broken or as sound
    counted_for_backoff: bool = False
    #: ``Job.interruptions`` at its last change of status
    interruptions: int = 0
    #: set if that change came with a restart
    restart: Restart | None = None
    #: seconds for which we saw it held, without the present hold
    held_before: float = 0.0
    failures: EvidenceTimer = field(default_factory=EvidenceTimer)


@dataclass(slots=True, eq=False)
class DroneJob:
    """The half of a drone at the site. Only ``job_phases`` changes phase and ad."""

    drone: Drone
    machine_type: str
    created: float
    updated: float
    #: whether it is older than this run of TARDIS, so that stock may have submitted it
    inherited: bool
    id: str | None
    phase: JobPhase
    #: what brought it into this phase
    reason: Reason
    #: the job as we last saw it, or as our last action has left it
    ad: Job | None = None
    #: since when the job has had its status, and until when as far as we know
    entered: float = 0.0
    seen: float = 0.0
    absence: EvidenceTimer = field(default_factory=EvidenceTimer)
    #: whether any answer of the schedd has covered it yet
    observed: bool = False
    #: whether we know how it came to its present status
    details_fetched: bool = False
    #: an answer that began before our last action says nothing
    acted_at: float = -math.inf
    #: when the outcome of a submit was last left open
    doubted_at: float = -math.inf
    #: when it was first removed; a grid job can be held again after that
    removed_at: float = math.inf
    health: Health = field(default_factory=Health)
    reported: SiteStatus | None = None

    @property
    def status_age(self) -> float:
        return self.seen - self.entered

    @property
    def finished(self) -> bool:
        """Whether it was Completed or Removed when we last saw it"""
        return self.ad is not None and self.ad.status in FINISHED


class Forecast(NamedTuple):
    """When a missing startd will be suspect, if all stays as it is"""

    #: infinite for never
    due: float
    #: the window that ends then, and its seconds
    setting: str
    window: float
    #: ``warm-up``, ``mass absence`` or ``silence``, if that keeps absence from counting
    delay: str | None


@dataclass(slots=True, eq=False)
class Absence:
    """A run of rounds in which no ad has proved a startd; see ``absence``"""

    began: float
    #: the rounds in which any collector answered
    answered: EvidenceTimer = field(default_factory=EvidenceTimer)
    #: those in which a collector answered that can show this absence
    proven: EvidenceTimer = field(default_factory=EvidenceTimer)
    #: those of them since the doubt after a mass absence, and when that ended
    undoubted: EvidenceTimer = field(default_factory=EvidenceTimer)
    doubt_ended: float = -math.inf
    #: whether ``mass_absence`` has heard of it, or is not to
    weighed: bool = False
    #: whether the drone's job is known to have outlasted the ad
    confirmed: bool = False
    #: why the startd is suspect
    cause: Reason | None = None
    #: the last that we have made known
    forecast: Forecast | None = None


@dataclass(slots=True, eq=False)
class DroneStartd:
    """The half of a drone in the overlay. Only ``startd_phases`` changes its phase."""

    drone: Drone
    phase: StartdPhase
    status: OverlayStatus
    #: when TARDIS last asked about it
    asked: float
    #: whether TARDIS has been told that it is in the overlay
    announced: bool = False
    #: its last ad, and when that came
    slot: Slot | None = None
    seen: float = -math.inf
    #: when we last saw that its ad had been renewed, and the longest wait for that
    renewed: float = -math.inf
    update_interval: float = 0.0
    #: the addresses of the collectors that have had its ad
    listed_by: frozenset[str] = frozenset()
    absence: Absence | None = None

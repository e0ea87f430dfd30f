"""Count the drones and cores of each pool, for ``status``, the metrics and ``report``.

A *pool* is one machine type at one site. Each of its drones is in one state:

waiting
    The drone's job has not been submitted yet, or is idle or held.
starting
    The job runs, and the drone has not joined the overlay.
idle, working
    The drone has a usable slot ad, without or with a payload.
unknown
    The drone may have joined, but has no usable slot ad.
leaving
    The drone is draining, or is being ended.

A drone's cores count only while its slot ad or its running job shows the drone. So a
site whose schedd is silent and whose ads have gone supplies nothing.

We count the cores that HTCondor reports, and ignore the drains and suspends that we
have just sent. A drone's start and its end then show with the same delay, so that its
core-hours are right.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from .fleet import Fleet
from .model.ads import WAITING, JobStatus, Slot
from .model.drone import Drone, DroneJob, JobPhase, SiteStatus, slot_status
from .startd.phases import DRAINED, DRAINING, RELEASED
from .startd.slots import as_number

STATES = ("waiting", "starting", "idle", "working", "unknown", "leaving")
_RUNS = SiteStatus.RUNNING
#: A site and a machine type. The type is empty at a site with another adapter.
PoolName = tuple[str, str]


@dataclass(slots=True)
class Count:
    """One pool at one moment. Times are on the core's clock."""

    #: The number of drones in each state.
    drones: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STATES, 0))
    #: The cores of the drones that have joined the overlay, draining drones included.
    supplied: float = 0
    #: The supplied cores, each times its drone's allocation.
    used: float = 0
    #: The cores of the drones whose job runs, and which have not joined.
    starting: float = 0
    #: The supplied cores of the drones that are draining.
    draining: float = 0
    #: The supplied cores whose use no current slot ad shows. Their last ad counts.
    unmeasured: float = 0
    #: The job that has waited longest for its start. None if no job waits.
    longest_waiting: DroneJob | None = None
    #: The job that has run longest without its drone joining. None if there is none.
    longest_starting: DroneJob | None = None


def take(fleet: Fleet, now: float) -> dict[PoolName, Count]:
    """Count the drones of all pools. A pool without drones gets an empty count."""
    counts: dict[PoolName, Count] = defaultdict(Count)
    slots = fleet.overlay.slots if fleet.has_overlay else {}
    for (site, name), tracker in fleet.trackers.items():
        count = counts[site, name]
        cores = tracker.site.settings.machine_types[name].meta_data["Cores"]
        answers = tracker.outage.error is None
        for uuid, job in tracker.jobs.items():
            if job.machine_type != name:
                continue
            ad = slots.get(uuid)
            # A short cut for a running drone with a normal ad, as nearly all are.
            # The journal's benchmark needs it.
            runs = job.steady and job.reported is _RUNS and not job.drone.end_cause
            if runs and ad and ad.state == "Unclaimed":
                if (allocation := _allocation(ad)) is not None:
                    count.supplied += cores
                    count.used += cores * allocation
                    count.drones["working" if ad.payloads else "idle"] += 1
                    continue
            state = _add_job(count, job, ad, cores, answers, fleet.has_overlay)
            count.drones["leaving" if job.drone.end_cause else state] += 1
    for uuid, drone in fleet.drones.items():
        # With another site adapter, TARDIS asks about a startd while its job runs.
        if drone.job is None and (startd := drone.startd) and startd.slot:
            runs = now - startd.asked <= fleet.overlay.settings.longest_call_gap
            if not drone.job_ended and (runs or uuid in slots):
                count = counts[drone.site, ""]
                _add_supply(count, drone, slots.get(uuid), startd.slot.cores)
    return counts


def _add_job(
    count: Count,
    job: DroneJob,
    ad: Slot | None,
    cores: float,
    schedd_answers: bool,
    has_overlay: bool,
) -> str:
    """Add the cores and the wait of a drone to ``count``. Return the drone's state.

    Without our batch-system adapter we see no drone join, so a running job is supply.
    """
    if job.ad is None:
        if job.phase is not JobPhase.RESTORED:
            return "waiting"
    elif job.ad.status in WAITING:
        count.longest_waiting = _longer(count.longest_waiting, job)
        return "waiting"
    startd = job.drone.startd
    is_over = job.finished or job.phase is JobPhase.ENDED
    if is_over or (startd and startd.phase is RELEASED):
        return "leaving"
    shown = schedd_answers and job.phase is JobPhase.QUEUED
    runs = shown and job.ad is not None and job.ad.status is JobStatus.RUNNING
    if job.suspended or not (runs or ad):
        return "unknown"
    had_joined = startd and startd.announced and (startd.slot or startd.restored)
    if had_joined or slot_status(ad) or not has_overlay:
        return _add_supply(count, job.drone, ad, cores)
    count.starting += cores
    count.longest_starting = _longer(count.longest_starting, job)
    return "starting"


def _longer(longest: DroneJob | None, job: DroneJob) -> DroneJob | None:
    """Return the job that has had its status for longer. An ending drone is skipped."""
    if job.drone.end_cause is None and (not longest or job.entered < longest.entered):
        return job
    return longest


def _allocation(ad: Slot) -> float | None:
    """Return the largest ratio, within 0 and 1. Return None if no ratio is a number."""
    largest = None
    for value in ad.ratios:
        if type(value) is not float or not 0 <= value <= 1:
            if (value := as_number(value)) is None:
                continue
            value = min(max(value, 0), 1)
        if largest is None or value > largest:
            largest = value
    return largest


def _add_supply(count: Count, drone: Drone, ad: Slot | None, cores: float) -> str:
    """Add the cores of a drone that has joined to ``count``. Return its state."""
    startd, status = drone.startd, slot_status(ad)
    last_ad = ad or (startd.slot if startd else None)
    allocation = _allocation(last_ad) if last_ad else None
    count.supplied += cores
    count.used += cores * (allocation or 0)
    if allocation is None or ad is None:
        count.unmeasured += cores
    if (slot_status(last_ad) if status is None else status) in (DRAINING, DRAINED):
        count.draining += cores
        return "leaving"
    if ad is None or status is None:
        return "unknown"
    return "working" if ad.payloads else "idle"

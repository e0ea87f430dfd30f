"""What a drone waits for. The daemon journals this for ``why`` and ``status``.

This module has the words, and no rule of its own. Each time comes from the function
that also ends the wait. A time holds as things stand: an outage, a pause or a payload
can make it later. Where news can make it earlier, the wait says so.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from .fleet import Fleet
from .job import phases as job_phases
from .job.actions import removal_due
from .job.status import BOOTING, MOST_FAILURES, RUNNING, grace_of, status_of
from .job.tracker import JobTracker
from .model.ads import WAITING, JobStatus
from .model.drone import Drone, DroneJob, DroneStartd, JobPhase
from .model.reasons import Reason
from .orders import Order, OrderKind
from .payload.check import Obstacle
from .startd.phases import DRAINING, JOINING, PRESENT, RELEASED, SUSPECT
from .startd.tracker import StartdTracker


class Wait(NamedTuple):
    """One thing that a drone waits for. Times are on the core's clock."""

    #: The rest of the sentence "It waits for ...".
    what: str
    #: Sentences on what ends the wait, or on what happens then.
    ends: str
    #: The daemon, ad or operator on whose word the drone waits. None if there is none.
    source: str | None = None
    #: None if the core does not know. The wait then counts from when it is journaled.
    since: float | None = None
    #: The setting that limits the wait, and its seconds. Each is None if there is none.
    setting: str | None = None
    window: float | None = None
    #: The earliest time at which the wait ends. None if no time is set, or in a pause.
    due: float | None = None
    #: What has to pass before ``window`` begins: a pause, or other settings.
    #: None if the window runs.
    after: Order | str | None = None
    #: Whether the wait can change without a decision, as a deadline can.
    can_drift: bool = True


#: What a drone waits for while its job stands in the queue.
JOB_TO_START = "its job to start"
_GIVE_UP = "Then we give up the drone, unless it has a payload."
#: For each ``Deadline.delay``, the settings whose time passes before the window begins.
_SETTINGS_OF_A_DELAY: dict[str | None, str] = {
    "warm-up": "grace.collector_warmup",
    "mass absence": "mass_absence and grace.collector_warmup",
}


def waits_of(fleet: Fleet, uuid: str, now: float) -> list[Wait]:
    """Return all that a drone waits for, the most important wait first."""
    drone = fleet.drones.get(uuid)
    job = drone.job if drone else None
    waits = list(_for_leftover_job(fleet, uuid, job))
    if job is not None:
        waits += _for_schedd(fleet.tracker_of(job))
    return waits + _for_next_step(fleet, uuid, drone, now)


def _for_next_step(
    fleet: Fleet, uuid: str, drone: Drone | None, now: float
) -> list[Wait]:
    """Return what keeps the drone from starting, from working, or from ending."""
    job, waits = drone.job if drone else None, list[Wait]()
    is_over = drone and (drone.job_ended or (job and job.phase is JobPhase.ENDED))
    if fleet.has_overlay and not is_over:
        if (obstacle := fleet.overlay.payload_check.obstacle(uuid, now)) is not None:
            waits += _for_payloads(obstacle, drone)
    if job is not None:
        waits += _for_job(fleet.tracker_of(job), job)
    if drone is not None and fleet.has_overlay:
        waits += _for_startd(fleet, drone, now)
    if job is not None and not waits and _is_ending(fleet.tracker_of(job), job):
        waits.append(Wait("TARDIS to end it", "TARDIS takes one step per heartbeat."))
    return waits


def _is_ending(tracker: JobTracker, job: DroneJob) -> bool:
    status, _ = status_of(job, tracker.site.settings) or (RUNNING, None)
    return job.drone.end_cause is not None or status not in (BOOTING, RUNNING)


def _for_leftover_job(fleet: Fleet, uuid: str, job: DroneJob | None) -> Iterator[Wait]:
    if uuid in fleet.unmanaged:
        ends = "Nothing manages the drone until its machine type is configured again."
        yield Wait("its machine type", ends, "the configuration", can_drift=False)
    for tracker in [fleet.tracker_of(job)] if job else fleet.all_trackers:
        if uuid in tracker.refused:
            ends = "We try again until the schedd lets us."
            source = f"the schedd {tracker.schedd}"
            yield Wait("permission to remove its job", ends, source)
        if not tracker.unwanted.is_orphan(uuid):
            continue
        if (due := tracker.unwanted.removal_due(uuid)) is None:
            ends = "The job is an orphan, and we leave it alone."
            yield Wait("an operator", ends, "the registry", setting="orphans: report")
        else:
            yield Wait(
                "its removal as an orphan",
                "Then we remove the job, once the drone has no payload.",
                "the registry",
                setting="grace.orphan",
                window=tracker.site.settings.orphan,
                due=due,
            )


def _for_schedd(tracker: JobTracker) -> Iterator[Wait]:
    if (outage := tracker.outage).error is not None:
        yield Wait(
            f"the schedd {tracker.schedd}",
            "The drone keeps its state until the schedd answers.",
            f"our query ({outage.error})",
            since=outage.first_failed,
            can_drift=False,
        )


def _for_payloads(obstacle: Obstacle, drone: Drone | None) -> Iterator[Wait]:
    if obstacle.shown_by is not None:
        ends = "We keep the drone for as long as it shows a payload."
        yield Wait("its payloads to end", ends, obstacle.shown_by)
    elif obstacle.silences:
        last = max(obstacle.silences, key=lambda silence: silence.due)
        names = ", ".join(silence.schedd for silence in obstacle.silences)
        yield Wait(
            "an answer on its payloads",
            "Without an answer, we then assume that the drone has no payload.",
            f"the silent schedd {names}",
            since=last.due - last.window,
            setting=last.setting,
            window=last.window,
            due=last.due,
        )
    elif drone and (
        drone.end_cause or (drone.startd and drone.startd.phase is SUSPECT)
    ):
        ends = "We need new answers of all schedds that may have a job on the drone."
        yield Wait("the payload check", ends, "the overlay's schedds")


def _for_job(tracker: JobTracker, job: DroneJob) -> Iterator[Wait]:
    schedd = f"the schedd {tracker.schedd}"
    if job.phase is JobPhase.NEW:
        if job.drone.end_cause is None:
            yield _for_submit(tracker, job)
    elif job.phase is JobPhase.QUEUED:
        yield from _for_queued_job(tracker, job, schedd)
    elif job.phase is JobPhase.SUBMITTING:
        ends = "The schedd's reply tells whether the drone has a job."
        yield Wait("the outcome of its submit", ends, schedd)
    elif job.phase is not JobPhase.ENDED:
        yield _for_missing_job(tracker, job, schedd)


def _for_submit(tracker: JobTracker, job: DroneJob) -> Wait:
    site, backoff = tracker.site, tracker.site.backoffs[job.machine_type]
    if pause := site.orders.pause(OrderKind.SUBMITS, site.name):
        what, ends = "the pause of submits to end", "Then we submit the job."
        return Wait(what, ends, pause.by, setting="pause submits", after=pause)
    if not backoff.delay or backoff.trial is job.drone:
        return Wait("its submit", "The job goes with the next bulk submit.")
    return Wait(
        "the backoff to end",
        "We try one drone at a time. The others follow as soon as a drone works.",
        f"{backoff.broken_in_a_row} broken drones in a row",
        setting="backoff",
        window=backoff.delay,
        due=backoff.next_trial_at if backoff.trial is None else None,
    )


def _for_missing_job(tracker: JobTracker, job: DroneJob, schedd: str) -> Wait:
    site, what = tracker.site, "its job to show in the queue"
    wait = Wait(
        "the outcome of its submit" if job.phase is JobPhase.IN_DOUBT else what,
        "Then TARDIS drops the drone, unless it still renews its slot ad. TARDIS does"
        " so at once if the history shows the job's end.",
        schedd,
        setting=f"grace.absence of {site.name}",
        window=site.settings.absence,
    )
    pause = site.orders.pause(OrderKind.SHUTDOWNS, site.name)
    if pause and job_phases.pause_protects(job):
        return wait._replace(after=pause)
    if not job.absence.count or tracker.outage.error is not None:
        return wait._replace(ends="The timer stands still until the schedd answers.")
    return wait._replace(due=job.absence.due(site.settings.absence))


def _for_queued_job(tracker: JobTracker, job: DroneJob, schedd: str) -> Iterator[Wait]:
    assert job.ad is not None
    settings, failing = tracker.site.settings, ""
    if job.health.failures.count:
        failing = (
            f" After {MOST_FAILURES} holds or failures, TARDIS can remove it at once."
        )
    if job.ad.status is JobStatus.REMOVED:
        wait = Wait("its removed job to leave the queue", "We set no limit.", schedd)
        if (due := removal_due(tracker, job)) is not None:
            ends = "If the job stays for that long, we force it out."
            wait = wait._replace(
                ends=ends, setting="grace.removal", window=settings.removal, due=due
            )
        yield wait
    elif job.reported not in (None, BOOTING, RUNNING):
        return  # TARDIS has been told a status on which it ends the drone.
    elif (grace := grace_of(job, settings)) is not None:
        what = "held job to be released"
        yield Wait(
            f"its {'suspended job to be resumed' if job.suspended else what}",
            "Then TARDIS removes the job." + failing,
            schedd,
            since=job.entered,
            setting=grace.setting,
            window=grace.window,
            due=grace.due,
        )
    elif job.ad.status in WAITING and job.drone.end_cause is None:
        ends = "The site decides when. We set no time limit." + failing
        yield Wait(JOB_TO_START, ends, schedd, job.entered, can_drift=bool(failing))


def _for_startd(fleet: Fleet, drone: Drone, now: float) -> Iterator[Wait]:
    job, startd = drone.job, drone.startd
    if startd is None:
        runs = job and job.ad and job.ad.status is JobStatus.RUNNING
        if runs and drone.end_cause is None:
            ends = "TARDIS looks within two heartbeats of the job's start."
            yield Wait("TARDIS to look for its startd", ends)
    elif startd.ends_anyway:
        return
    elif startd.phase is not PRESENT:
        pause = fleet.orders.pause(OrderKind.SHUTDOWNS, drone.site)
        yield _for_slot_ad(fleet.overlay, startd, pause, now)
    elif startd.status is DRAINING:
        yield Wait(
            "its drain to finish",
            "The drone ends when its payloads have ended or been evicted.",
            "its slot ad",
            setting="MaxJobRetirementTime of its startd",
        )


def _for_slot_ad(
    overlay: StartdTracker, startd: DroneStartd, pause: Order | None, now: float
) -> Wait:
    absence = startd.absence
    what = "its ad to come back"
    if startd.drone.uuid in overlay.slots:
        what = "its slot to leave the state Owner"
    elif startd.phase is JOINING or (absence and absence.joining):
        what = "its startd to join the overlay"
    deadline = overlay.rounds.expected_deadline(startd, now)
    names = ", ".join(overlay.rounds.evidence_on(startd).addresses)
    source = f"the collector {names}" if names else "the collectors"
    if deadline is None:
        ends = "We set a limit only if grace.join is set."
        return Wait(what, ends, source, setting="grace.join")
    wait = Wait(
        what,
        _GIVE_UP,
        source,
        since=absence.began if absence else None,
        setting=deadline.setting,
        window=deadline.window,
        due=deadline.due if deadline.due <= now else None,
    )
    if pause is not None:
        return wait._replace(due=None, after=pause)
    if startd.phase is RELEASED:
        return wait._replace(
            ends="That time is over, and we have given up the drone. TARDIS is told"
            " when it next asks for the drone's status."
        )
    if startd.phase is SUSPECT:
        ends = "That time is over. We give up the drone when no payload shows."
        return wait._replace(ends=ends)
    if deadline.due == math.inf or not overlay.sources:
        ends = "The timer stands still while that collector is silent."
        return wait._replace(due=None, ends=ends)
    first, sooner = _SETTINGS_OF_A_DELAY.get(deadline.delay), ""
    if deadline.delay in ("warm-up", "silence"):
        sooner += " It can be sooner if a trusted collector answers."
    if overlay.rounds.mass_absence.may_be_lifted(startd.drone.site):
        sooner += (
            " It can be sooner if the drones that vanished turn out to have exited."
        )
    if deadline.setting == "grace.limit":
        first = "grace.join" if deadline.reason is Reason.NEVER_JOINED else None
    return wait._replace(due=deadline.due, ends=_GIVE_UP + sooner, after=first)

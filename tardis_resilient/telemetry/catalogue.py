"""One row for each ``Reason``: its text, its log level, and its counter.

The same text serves the log and the timeline of the command ``why``. A name in braces
is a key of the decision's ``Evidence``, or one of the further names in ``phrases``. The
log writes one line for all drones that share a reason, and lists them at ``{uuids}``.
``why`` tells of one drone, and leaves that list out.

Operators search the log for the words that ``docs/runbook.md`` lists, so keep those.
``why`` has to start quickly, so a row names its counter and does not import it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from logging import DEBUG, ERROR, INFO, WARNING

from ..core.model.reasons import Reason

#: The site adapter and the batch-system adapter. Each has a logger with this name.
SITE = "site"
OVERLAY = "overlay"


@dataclass(frozen=True)
class Row:
    """What the log, the counters and ``why`` make of the decisions with one reason."""

    text: str
    level: int = DEBUG
    #: The adapter that logs and counts the decision. None if it concerns both adapters,
    #: or is only logged at DEBUG.
    adapter: str | None = None
    #: Whether the decision recurs at every try, so that the log must limit its lines.
    rate_limited: bool = False
    #: The key in ``metrics.decision_counters``. None if the decision is not counted.
    counter: str | None = None
    #: The counter's labels. ``site`` is the decision's site, unless it is given here.
    labels: Mapping[str, str] = field(default_factory=dict)
    #: False if ``why`` leaves the decision out, because another entry says the same.
    in_why: bool = True
    #: Whether ``why`` also shows a change of status with this reason. Most changes of
    #: status only follow a decision that is already in the timeline.
    status_in_why: bool = False


_GIVEN_UP = (
    ", now {status}: {uuids}. We give up such a drone, and TARDIS shuts it down"
    " unless its ad or a payload shows first.{silent}"
)
_COLLECTOR_AGE = "The collector {collector} is at least {age} old, by {signal}: "

ROWS = {
    # The phase of a drone's job
    Reason.ORDERED: Row(
        "TARDIS wants a drone of machine type {machine_type} at {site}."
    ),
    Reason.RESTORED: Row("The daemon restarted, and took the drone from the registry."),
    Reason.NO_JOB_TO_ADOPT: Row("The queue shows no earlier job of the drone."),
    Reason.SUBMIT_BEGAN: Row("The job is being submitted.", in_why=False),
    Reason.SUBMITTED: Row("The schedd took the job {job}."),
    Reason.SUBMIT_REFUSED: Row("The schedd refused the job."),
    Reason.SUBMIT_UNANSWERED: Row("The submit got no reply, and may have made a job."),
    Reason.QUEUE_UNKNOWN: Row(
        "The drone may have a job, but the schedd does not answer: {error}."
    ),
    Reason.NOT_SUBMITTED: Row("No job was submitted: {error}."),
    Reason.CANCELLED: Row("TARDIS cancelled the drone before it had a job."),
    Reason.FOUND: Row("The queue shows the job that TARDIS knows.", in_why=False),
    Reason.ADOPTED: Row(
        "Drone {drone} adopts the job {job}, which the queue shows for it.",
        INFO,
        SITE,
        counter="adoptions_total",
    ),
    Reason.NOT_IN_QUEUE: Row(
        "The queue does not show the job. We look in the history."
    ),
    Reason.JOB_STAYS_MISSING: Row(
        "Missing from the queue of {site}: {uuids}. We wait {window} in all for the job"
        " (grace.absence), unless the history shows its end.",
        INFO,
        SITE,
    ),
    Reason.AD_STILL_RENEWED: Row(
        "Missing from the queue of {site} for {window}, but still advertising: {uuids}."
        " A drone keeps its status for as long as it renews its slot ad.",
        WARNING,
        SITE,
    ),
    Reason.UNTAGGED_JOB_LEFT: Row(
        "The queue lacks the finished job, which has no tag."
    ),
    Reason.BACK_IN_QUEUE: Row(
        "Back in the queue of {site}: {uuids}.",
        INFO,
        SITE,
        counter="drones_returned_total",
        labels={"side": "site"},
    ),
    Reason.LEFT_QUEUE: Row("The job has left the queue."),
    Reason.END_IN_HISTORY: Row("The history shows that the job has ended."),
    Reason.MISSING_TOO_LONG: Row("The job stayed missing for grace.absence."),
    Reason.CLEARED: Row("We cleared the completed job from the queue."),
    Reason.FORCED_OUT: Row(
        "Forced job {job} of drone {drone} out of the queue, {window} after its removal"
        " (grace.removal).",
        WARNING,
        SITE,
    ),
    # News about a drone's job that changes no phase
    Reason.JOB_STATUS: Row("The job {job} is {status}{on_host}."),
    Reason.JOB_END: Row("The job {job} {job_end}."),
    Reason.ACTED: Row("We {done} the job {job}."),
    # The status of a drone's job
    Reason.WAITS_FOR_SUBMIT: Row("The job is still to be submitted."),
    Reason.IDLE: Row("The job waits to run."),
    Reason.RUNNING: Row("The job is running."),
    Reason.HELD: Row("The job is held with code {hold_code}: {message}."),
    Reason.SUSPENDED: Row("The job is suspended."),
    Reason.REMOVED: Row("The job is removed."),
    Reason.COMPLETED: Row("The job has completed."),
    Reason.SPOOLING: Row("The job's input is being spooled."),
    Reason.HELD_TOO_LONG: Row("The job has been held for grace.held."),
    Reason.SPOOLING_TOO_LONG: Row("The job waits for input that can no longer come."),
    Reason.KEEPS_FAILING: Row("The job has failed again and again for grace.held."),
    # Calls from TARDIS
    Reason.DRAIN_ASKED: Row("TARDIS asked us to drain the drone{with_payloads}."),
    Reason.STOP_ASKED: Row("TARDIS asked us to stop the job."),
    Reason.TERMINATE_ASKED: Row("TARDIS asked us to remove the job."),
    # An operator's orders
    Reason.DRAIN_ORDERED: Row("Draining on the order of {by}: {uuids}.", INFO),
    Reason.PAUSE_BEGAN: Row(
        "Pause of {what}{at_site} until {until}, ordered by {by}{note}.", WARNING
    ),
    Reason.PAUSE_ENDED: Row("The pause of {what}{at_site} by {by} is over.", WARNING),
    # The end of a drone
    Reason.ENDING: Row("The drone is going to end: {cause}."),
    Reason.GONE: Row("The drone is gone."),
    # The phase and the status of a drone's startd
    Reason.INTEGRATED: Row("TARDIS waits for the drone's startd to join the overlay."),
    Reason.JOINED: Row("The drone joined the overlay as {slot}."),
    Reason.SLOT_STATE: Row("The slot is {new}{with_payloads}.", status_in_why=True),
    Reason.DRAIN_SENT: Row("The startd took our request to drain.", status_in_why=True),
    Reason.DRAINED_UNSEEN: Row(
        "TARDIS drains the drone. We have not seen its ad, but it may have joined."
    ),
    Reason.AD_MISSING: Row("The slot ad is missing from {collectors}{last_payloads}."),
    Reason.SLOT_IN_OWNER: Row("The slot is in state Owner{with_payloads}."),
    Reason.AD_STAYS_MISSING: Row(
        "Missing from the overlay{in_owner}: {uuids}. Each drone keeps its status for"
        " {window} in all (grace.absence){trusted}.",
        INFO,
        OVERLAY,
        in_why=False,  # There, COUNTDOWN says how long we wait.
    ),
    Reason.BACK_IN_OVERLAY: Row(
        "Back in the overlay in time{with_payloads}: {uuids}.",
        INFO,
        OVERLAY,
        counter="drones_returned_total",
        labels={"side": "overlay", "site": ""},
    ),
    Reason.BACK_AFTER_RELEASE: Row(
        "The slot ad is back{with_payloads}, after we had given the drone up."
    ),
    Reason.ABSENT_TOO_LONG: Row(
        "The drone has been missing from {collectors} for too long (grace.absence)."
    ),
    Reason.NEVER_JOINED: Row(
        "The drone has not joined {collectors} in time (grace.join)."
    ),
    Reason.LIMIT_REACHED: Row(
        "The drone has been missing from {collectors} for too long (grace.limit)."
    ),
    Reason.COUNTDOWN: Row("{delay}{countdown}"),
    Reason.DOUBT_RETURNED: Row("{delay}The drone gets more time."),
    Reason.NEW_RUN: Row(
        "Started again while missing from the overlay: {uuids}. The grace period starts"
        " again too.",
        INFO,
        OVERLAY,
    ),
    Reason.RELEASED: Row(
        "Missing from a trusted collector for {window} (grace.absence)" + _GIVEN_UP,
        WARNING,
        OVERLAY,
        counter="releases_total",
        labels={"reason": "absence"},
    ),
    Reason.RELEASED_UNJOINED: Row(
        "Did not join the overlay within {window} (grace.join)" + _GIVEN_UP,
        WARNING,
        OVERLAY,
        counter="releases_total",
        labels={"reason": "join"},
    ),
    Reason.RELEASED_AT_LIMIT: Row(
        "Missing from the collectors that answer for {window} (grace.limit)"
        + _GIVEN_UP,
        WARNING,
        OVERLAY,
        counter="releases_total",
        labels={"reason": "limit"},
    ),
    # The payload check
    Reason.HAS_PAYLOAD: Row(
        "Kept by a payload, which {by} shows: {uuids}. We keep a drone while a payload"
        " shows.",
        WARNING,
        OVERLAY,
    ),
    Reason.SCHEDD_SILENT: Row(
        "No answer from the overlay's schedd {schedds} on possible payloads: {uuids}."
        " We wait {window} for an answer ({setting}), and then assume no"
        " payload.",
        WARNING,
        OVERLAY,
    ),
    Reason.NO_PAYLOAD: Row("No payload shows on the drone. {schedds_asked}{silent}"),
    # Broken drones. ``post_mortems`` logs the first three, with the job's stderr.
    Reason.FAILED: Row("The job exited with an error.", in_why=False),
    Reason.RESTARTED: Row("The job failed, and is queued for another try."),
    Reason.ENDED_UNJOINED: Row("The job ended early, and never joined the overlay."),
    Reason.BACKOFF_BEGAN: Row(
        "Backoff for {machine_type} at {site}: {broken} drones in a row were held or"
        " failed early. We submit the next drone in {pause}, and one at a time until a"
        " drone works.",
        WARNING,
        SITE,
    ),
    Reason.BACKOFF_ENDED: Row(
        "Backoff for {machine_type} at {site} is over: drone {drone} works.", INFO, SITE
    ),
    # Unwanted jobs
    Reason.DUPLICATE: Row(
        "Removed second jobs of a drone: {jobs}.",
        WARNING,
        SITE,
        counter="strays_removed_total",
        labels={"kind": "duplicate"},
    ),
    Reason.LATE: Row(
        "Removed jobs of drones that TARDIS has given up: {jobs}.",
        WARNING,
        SITE,
        counter="strays_removed_total",
        labels={"kind": "late"},
    ),
    Reason.ORPHAN: Row(
        "Removed orphans: {jobs}. The site has 'orphans: remove'.",
        WARNING,
        SITE,
        counter="strays_removed_total",
        labels={"kind": "orphan"},
    ),
    Reason.ORPHAN_FOUND: Row(
        "Orphans at {site}: {jobs}. These jobs have the site's tag, but TARDIS does not"
        " know their drones. They are {remove_after}.",
        WARNING,
        SITE,
    ),
    Reason.REMOVAL_REFUSED: Row(
        "The schedd {schedd} refuses to remove the jobs {job_ids}, most likely for lack"
        " of permission: TARDIS must act as their owner. We keep trying.",
        ERROR,
        SITE,
        rate_limited=True,
        counter="removals_refused_total",
    ),
    # Schedds, collectors and the configuration. The pollers log outages themselves.
    Reason.OUTAGE_BEGAN: Row("The {daemon} {name} stopped answering: {error}."),
    Reason.OUTAGE_ENDED: Row(
        "The {daemon} {name} answers again, after {at_least}{lasted}."
    ),
    Reason.KEPT: Row("Drones from before an outage or restart have been seen again."),
    Reason.COLLECTOR_RESTARTED: Row(
        "The collector {collector} has restarted.", WARNING, OVERLAY
    ),
    Reason.COLLECTOR_YOUNG: Row(
        _COLLECTOR_AGE + "it cannot show absence for {left} (grace.collector_warmup).",
        INFO,
        OVERLAY,
    ),
    Reason.COLLECTOR_TRUSTED: Row(_COLLECTOR_AGE + "it is trusted.", INFO, OVERLAY),
    Reason.MASS_ABSENCE: Row(
        "Mass absence{at_site}: {vanished} of {expected} drones vanished together. We"
        " take that for a collector restart, and wait {window} (grace.collector_warmup)"
        " before any absence{at_site} counts towards grace.absence.",
        WARNING,
        OVERLAY,
    ),
    Reason.MASS_ABSENCE_EXPLAINED: Row(
        "The drones that vanished together{at_site} had simply ended. Absences count"
        " towards grace.absence again.",
        INFO,
        OVERLAY,
    ),
    Reason.STOOD_STILL: Row(
        "This daemon has stood still for {lasted}, or the clock has stepped ahead by as"
        " much. That adds at most one refresh to a grace period, and we query HTCondor"
        " again.",
        WARNING,
    ),
    Reason.RATIO_UNUSABLE: Row(
        "The ratio '{ratio}' is not a number for drone {drone}, but {value}. We skip"
        " the ratio for every drone where it is not a number.",
        WARNING,
        OVERLAY,
    ),
    Reason.UNMANAGED: Row(
        "Nothing manages some drones of the registry: {all_uuids}. The configuration"
        " has no machine type {machine_type} at {site}, so their jobs are left alone."
        " Put the machine type back until they end.",
        WARNING,
        SITE,
    ),
}

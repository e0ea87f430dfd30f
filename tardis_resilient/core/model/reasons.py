"""Why something has changed, or has the status that it has.

The journal stores the members' names, so they are never renamed.
"""

from enum import Enum


class Reason(Enum):
    """The value completes the sentence "This is so because ..." """

    # Enum's own is written in Python, and a refresh can hash 100,000 reasons.
    __hash__ = object.__hash__

    # The phase of a drone's job
    ORDERED = "TARDIS wants a job for the drone"
    RESTORED = "the drone is older than this run of TARDIS"
    NO_JOB_TO_ADOPT = "the queue shows no earlier job of the drone"
    SUBMIT_BEGAN = "the job is being submitted"
    SUBMITTED = "the schedd took the job"
    SUBMIT_REFUSED = "the schedd refused the job"
    SUBMIT_UNANSWERED = "the submit may or may not have made a job"
    QUEUE_UNKNOWN = "an earlier submit may have made a job, and the schedd is silent"
    NOT_SUBMITTED = "no job could be submitted"
    CANCELLED = "TARDIS cancelled the drone before it had a job"
    FOUND = "the queue shows the job that TARDIS knows"
    ADOPTED = "the queue shows another job of the drone than TARDIS knows"
    NOT_IN_QUEUE = "the queue lacks the job"
    AD_STILL_RENEWED = "the queue lacks the job, but the drone still renews its ad"
    UNTAGGED_JOB_LEFT = "the queue lacks the finished job, which has no tag"
    BACK_IN_QUEUE = "the queue shows the job again"
    LEFT_QUEUE = "the job had finished, and has left the queue"
    END_IN_HISTORY = "the history shows the job's end"
    MISSING_TOO_LONG = "the queue has lacked the job for grace.absence"
    CLEARED = "the job had completed, and we took it out of the queue"
    FORCED_OUT = "the job was still queued grace.removal after its removal"

    # What else becomes of a drone's job
    JOB_STATUS = "the queue shows the job with another status"
    JOB_END = "the queue or the history shows how the job has ended"
    ACTED = "the schedd has suspended or removed the job for us"

    # The status of a drone's job
    WAITS_FOR_SUBMIT = "the job is still to be submitted"
    IDLE = "the job is idle"
    SPOOLING = "the job's input is being spooled"
    RUNNING = "the job is running"
    HELD = "the job is held"
    HELD_TOO_LONG = "the job has been held for grace.held"
    SPOOLING_TOO_LONG = "the job waits for input that can no longer come"
    KEEPS_FAILING = "the job has failed again and again for grace.held"
    SUSPENDED = "the job is suspended"
    REMOVED = "the job is removed"
    COMPLETED = "the job has completed"

    # TARDIS's wishes
    DRAIN_ASKED = "TARDIS drains the drone"
    STOP_ASKED = "TARDIS stops the drone"
    TERMINATE_ASKED = "TARDIS terminates the drone"

    # An operator's orders
    DRAIN_ORDERED = "an operator has ordered the drone's drain"
    PAUSE_BEGAN = "an operator has ordered a pause"
    PAUSE_ENDED = "the pause is over, or an operator has lifted it"

    # The end of a drone; the evidence names a ``Cause``
    ENDING = "the drone is to end, and TARDIS does not take that back"
    GONE = "TARDIS will not ask about the drone's job again"

    # The phase of a drone's startd, and its status
    INTEGRATED = "the drone's job has started, and no collector has its ad yet"
    JOINED = "a collector has the drone's ad"
    SLOT_STATE = "the slot ad says so"
    DRAIN_SENT = "the startd took our request to drain"
    DRAINED_UNSEEN = "TARDIS drains a drone that may have joined unseen"
    AD_MISSING = "no collector has the drone's ad"
    SLOT_IN_OWNER = "the slot is in state Owner"
    BACK_IN_OVERLAY = "a collector has the drone's ad again"
    BACK_AFTER_RELEASE = "a collector has the ad of the released drone"
    ABSENT_TOO_LONG = "a trusted collector has lacked the ad for grace.absence"
    NEVER_JOINED = "a trusted collector has had no ad for grace.join"
    LIMIT_REACHED = "the collectors that answer have lacked the ad for grace.limit"
    COUNTDOWN = "the time at which the missing drone will be suspect has changed"
    DOUBT_RETURNED = "a collector has restarted, many drones vanished, or a pause began"
    NEW_RUN = "the drone's job has started again"
    RELEASED = "the drone is missing for grace.absence, and no payload shows"
    RELEASED_UNJOINED = "the drone has not joined in grace.join, and no payload shows"
    RELEASED_AT_LIMIT = "the drone is missing for grace.limit, and no payload shows"

    # Drones that are to be released or ended, and have to wait
    HAS_PAYLOAD = "the drone's slot ad or a schedd of the overlay shows a payload"
    SCHEDD_SILENT = "a schedd of the overlay does not say whether it uses the drone"
    NO_PAYLOAD = "neither a slot ad nor a schedd of the overlay shows a payload"

    # Broken drones
    FAILED = "the job exited with an error"
    RESTARTED = "the job failed, and is in the queue for another try"
    ENDED_UNJOINED = "the job ended early, and the drone never joined the overlay"
    BACKOFF_BEGAN = "too many drones in a row were broken"
    BACKOFF_ENDED = "a drone has lasted"

    # Jobs that no drone wants
    DUPLICATE = "the drone has a better job"
    LATE = "TARDIS has given up the job's drone"
    ORPHAN = "TARDIS does not know the job's drone"
    ORPHAN_FOUND = "a job has had the site's tag and no drone for a heartbeat"
    REMOVAL_REFUSED = "the schedd did not remove the job"

    # Schedds, collectors and the configuration
    OUTAGE_BEGAN = "a schedd or collector gives no usable answer"
    OUTAGE_ENDED = "the schedd or collector answers again"
    KEPT = "drones from before an outage or restart have been seen again"
    COLLECTOR_RESTARTED = "a signal of the collector's start has changed"
    COLLECTOR_YOUNG = "the collector is younger than grace.collector_warmup"
    COLLECTOR_TRUSTED = "the collector is older than grace.collector_warmup"
    MASS_ABSENCE = "many drones have vanished together"
    MASS_ABSENCE_EXPLAINED = "the drones that vanished together had simply ended"
    RATIO_UNUSABLE = "a ratio is not a number"
    UNMANAGED = "the configuration lacks the drone's site or machine type"


class Cause(Enum):
    """The first thing that made a drone end. It becomes the job's ``RemoveReason``."""

    # Our releases
    ABSENT = "missing from a trusted collector for grace.absence"
    ABSENT_AT_LIMIT = "missing from the collectors for grace.limit"
    NEVER_JOINED = "did not join the overlay within grace.join"

    # Our verdicts on its job
    HELD = "its job was held for grace.held"
    KEPT_FAILING = "its job failed again and again"
    SPOOLING = "the input of its job never arrived"
    LEFT_QUEUE = "its job was missing from the queue for grace.absence"
    NOT_SUBMITTED = "no job could be submitted"

    # Others
    DRAIN_COMMAND = "an operator ran tardis-resilient drain"
    DRAINED_BY_TARDIS = "TARDIS drained it (less demand, its lifetime, or REST)"
    CANCELLED = "TARDIS no longer wanted it"
    DRAINED_BY_OTHERS = "its startd was drained, and not by TARDIS"
    SUSPENDED = "its job was suspended, and not by TARDIS"
    REMOVED = "its job was removed, and not by TARDIS"
    EXITED = "its job ended by itself"
    BEFORE_RESTART = "TARDIS had begun to end it before a restart"

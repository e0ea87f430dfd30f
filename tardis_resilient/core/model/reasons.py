"""The reasons for which something changes, and the causes of a drone's end.

The journal stores the names of the members, so never rename one. What the log, the
counters and the command ``why`` make of each reason is in ``telemetry/catalogue.py``.
"""

from enum import Enum, auto


class Reason(Enum):
    """Why a phase or a status has changed, or what else has happened."""

    # The phase of a drone's job

    #: TARDIS wants a job for a new drone.
    ORDERED = auto()
    #: The drone is older than this run of TARDIS.
    RESTORED = auto()
    #: The queue shows no earlier job of the drone, so the drone needs a submit.
    NO_JOB_TO_ADOPT = auto()
    #: We have begun to submit the job.
    SUBMIT_BEGAN = auto()
    #: The schedd took the job.
    SUBMITTED = auto()
    #: The schedd refused the job.
    SUBMIT_REFUSED = auto()
    #: The submit got no reply, so it may or may not have made a job.
    SUBMIT_UNANSWERED = auto()
    #: An earlier submit may have made a job, and the schedd does not answer.
    QUEUE_UNKNOWN = auto()
    #: No job could be submitted.
    NOT_SUBMITTED = auto()
    #: TARDIS cancelled the drone before it had a job.
    CANCELLED = auto()
    #: The queue shows the job that TARDIS has on record for a restored drone.
    FOUND = auto()
    #: The queue shows a job of the drone that TARDIS does not have on record.
    ADOPTED = auto()
    #: The queue does not show the job.
    NOT_IN_QUEUE = auto()
    #: The job has been missing for longer than the history needs to show a normal end.
    JOB_STAYS_MISSING = auto()
    #: The queue does not show the job, but the drone still renews its slot ad.
    AD_STILL_RENEWED = auto()
    #: A finished job without our tags has left the queue.
    UNTAGGED_JOB_LEFT = auto()
    #: The queue shows the job again.
    BACK_IN_QUEUE = auto()
    #: A finished job has left the queue.
    LEFT_QUEUE = auto()
    #: The history shows that the missing job has ended.
    END_IN_HISTORY = auto()
    #: The queue has not shown the job for ``grace.absence``.
    MISSING_TOO_LONG = auto()
    #: The job had completed, and we took it out of the queue.
    CLEARED = auto()
    #: We forced out a job that was still queued ``grace.removal`` after its removal.
    FORCED_OUT = auto()

    # News about a drone's job that changes no phase

    #: The job's ``JobStatus`` has changed.
    JOB_STATUS = auto()
    #: The queue or the history shows how the job has ended.
    JOB_END = auto()
    #: The schedd has suspended or removed the job for us.
    ACTED = auto()

    # The status of a drone's job, as TARDIS is told it

    #: The job has not been submitted yet.
    WAITS_FOR_SUBMIT = auto()
    #: The job is idle, or has a ``JobStatus`` that we do not know.
    IDLE = auto()
    #: The job has the ``JobStatus`` of the same name.
    RUNNING = auto()
    HELD = auto()
    SUSPENDED = auto()
    REMOVED = auto()
    COMPLETED = auto()
    #: The job is held while its input is being spooled.
    SPOOLING = auto()
    #: The job has been held for ``grace.held``.
    HELD_TOO_LONG = auto()
    #: The job waits for spooled input, but the submit that would send it has ended.
    SPOOLING_TOO_LONG = auto()
    #: The job has failed again and again for ``grace.held``.
    KEEPS_FAILING = auto()

    # Calls from TARDIS

    #: TARDIS has called ``drain_machine``.
    DRAIN_ASKED = auto()
    #: TARDIS has called ``stop_resource``.
    STOP_ASKED = auto()
    #: TARDIS has called ``terminate_resource``.
    TERMINATE_ASKED = auto()

    # An operator's orders

    #: An operator has run the command ``drain`` for the drone.
    DRAIN_ORDERED = auto()
    #: A pause of submits or of shutdowns has come into force.
    PAUSE_BEGAN = auto()
    #: A pause is over, or an operator has lifted it.
    PAUSE_ENDED = auto()

    # The end of a drone. The evidence names a ``Cause``.

    #: The drone is going to end. TARDIS never takes that back.
    ENDING = auto()
    #: TARDIS will not ask about the drone's job again.
    GONE = auto()

    # The phase and the status of a drone's startd

    #: The drone's job has started, and no collector has its slot ad yet.
    INTEGRATED = auto()
    #: A collector has the drone's slot ad for the first time.
    JOINED = auto()
    #: The state in the slot ad has changed.
    SLOT_STATE = auto()
    #: The startd took our request to drain.
    DRAIN_SENT = auto()
    #: TARDIS drains a drone that we have not seen. It may have joined all the same.
    DRAINED_UNSEEN = auto()
    #: No collector that answers has the drone's slot ad.
    AD_MISSING = auto()
    #: The slot is in state Owner, which counts as missing.
    SLOT_IN_OWNER = auto()
    #: The drone's job has outlived its usable slot ad, so this is no normal end.
    AD_STAYS_MISSING = auto()
    #: A collector has the slot ad of a missing drone again.
    BACK_IN_OVERLAY = auto()
    #: A collector has the slot ad of a drone that we had given up.
    BACK_AFTER_RELEASE = auto()
    #: A trusted collector has lacked the slot ad for ``grace.absence``.
    ABSENT_TOO_LONG = auto()
    #: The drone has not joined the overlay within ``grace.join``.
    NEVER_JOINED = auto()
    #: Collectors that answer, trusted or not, have lacked the ad for ``grace.limit``.
    LIMIT_REACHED = auto()
    #: The time at which the missing drone's grace period ends has changed.
    COUNTDOWN = auto()
    #: A suspect or given-up drone gets more time. The evidence ``delay`` says why.
    DOUBT_RETURNED = auto()
    #: The job of a missing drone has started again.
    NEW_RUN = auto()
    #: We give up a drone without a payload, after ``grace.absence``.
    RELEASED = auto()
    #: We give up a drone without a payload, after ``grace.join``.
    RELEASED_UNJOINED = auto()
    #: We give up a drone without a payload, after ``grace.limit``.
    RELEASED_AT_LIMIT = auto()

    # The payload check, before a drone is given up or its job is ended

    #: The drone's slot ad or an overlay schedd shows a payload.
    HAS_PAYLOAD = auto()
    #: An overlay schedd does not answer, so the drone may have a payload.
    SCHEDD_SILENT = auto()
    #: Neither the slot ad nor an overlay schedd shows a payload.
    NO_PAYLOAD = auto()

    # Broken drones

    #: The job exited with an error.
    FAILED = auto()
    #: The job failed, and HTCondor has queued it for another try.
    RESTARTED = auto()
    #: The job ended early, and the drone never joined the overlay.
    ENDED_UNJOINED = auto()
    #: Too many drones of a machine type were broken in a row, so we delay submits.
    BACKOFF_BEGAN = auto()
    #: A drone of that machine type has worked, so we submit without delay again.
    BACKOFF_ENDED = auto()

    # Unwanted jobs

    #: We remove a second job of a drone.
    DUPLICATE = auto()
    #: We remove a job whose drone TARDIS has already dropped.
    LATE = auto()
    #: We remove a job that has the site's tag, and whose drone TARDIS does not know.
    ORPHAN = auto()
    #: We have seen such an orphan for one heartbeat, and report it.
    ORPHAN_FOUND = auto()
    #: The schedd did not remove a job when we asked it to.
    REMOVAL_REFUSED = auto()

    # Schedds, collectors and the configuration

    #: A schedd or a collector gives no usable answer.
    OUTAGE_BEGAN = auto()
    #: That schedd or collector answers again.
    OUTAGE_ENDED = auto()
    #: Drones from before an outage or a restart have been seen again.
    KEPT = auto()
    #: A collector has restarted, and so has lost its ads.
    COLLECTOR_RESTARTED = auto()
    #: A collector is younger than ``grace.collector_warmup``.
    COLLECTOR_YOUNG = auto()
    #: A collector is older than ``grace.collector_warmup``.
    COLLECTOR_TRUSTED = auto()
    #: Many drones have vanished together, so a hold-off begins.
    MASS_ABSENCE = auto()
    #: The jobs of those drones had simply ended, so the hold-off is taken back.
    MASS_ABSENCE_EXPLAINED = auto()
    #: This process has not run for a while, or the date has stepped ahead.
    STOOD_STILL = auto()
    #: A configured ratio does not evaluate to a number.
    RATIO_UNUSABLE = auto()
    #: The registry has a drone whose site or machine type is not configured.
    UNMANAGED = auto()


#: The reasons for which we give up a drone.
GIVING_UP = (Reason.RELEASED, Reason.RELEASED_AT_LIMIT, Reason.RELEASED_UNJOINED)


class Cause(Enum):
    """The first thing that made a drone end.

    The value goes into the job's ``RemoveReason``. Users search the history for these
    texts, so do not change them.
    """

    # We gave the drone up, because its startd was missing.
    ABSENT = "missing from a trusted collector for grace.absence"
    ABSENT_AT_LIMIT = "missing from the collectors for grace.limit"
    NEVER_JOINED = "did not join the overlay within grace.join"

    # We drained the drone, so that we could remove a job that it had too many.
    SECOND_JOB = "it had a second job, and was drained to spare a payload"

    # We told TARDIS that the drone's job is broken or gone.
    HELD = "its job was held for grace.held"
    KEPT_FAILING = "its job failed again and again"
    SPOOLING = "the input of its job never arrived"
    LEFT_QUEUE = "its job was missing from the queue for grace.absence"
    NOT_SUBMITTED = "no job could be submitted"

    # TARDIS, an operator or the job itself ended the drone.
    DRAIN_COMMAND = "an operator ran tardis-resilient drain"
    DRAINED_BY_TARDIS = "TARDIS drained it (less demand, its lifetime, or REST)"
    CANCELLED = "TARDIS no longer wanted it"
    DRAINED_BY_OTHERS = "its startd was drained, and not by TARDIS"
    SUSPENDED = "its job was suspended, and not by TARDIS"
    REMOVED = "its job was removed, and not by TARDIS"
    EXITED = "its job ended by itself"
    BEFORE_RESTART = "TARDIS had begun to end it before a restart"

    # Our pool factory knows why TARDIS drains a drone, and tells us.
    LESS_DEMAND = "TARDIS drained it (less demand for its machine type at the site)"
    LIFETIME = "TARDIS drained it (it had reached drone_minimum_lifetime)"
    REST = "TARDIS drained it (its row in the registry asked for that, as by REST)"

    @property
    def general(self) -> "Cause":
        """The cause that the same end has with either pool factory."""
        by_factory = self in (Cause.LESS_DEMAND, Cause.LIFETIME, Cause.REST)
        return Cause.DRAINED_BY_TARDIS if by_factory else self


#: The text in ``RemoveReason`` for each reason for which we act on a job. Like the
#: values of ``Cause``, these texts must not change.
_ACTION_TEXTS = {
    Reason.DUPLICATE: "the drone has a better job",
    Reason.LATE: "TARDIS has given up the job's drone",
    Reason.ORPHAN: "TARDIS does not know the job's drone",
    Reason.CLEARED: "the job had completed, and we took it out of the queue",
    Reason.FORCED_OUT: "the job was still queued grace.removal after its removal",
    Reason.STOP_ASKED: "TARDIS stops the drone",
    Reason.TERMINATE_ASKED: "TARDIS terminates the drone",
}


def removal_text(reason: Reason, cause: Cause | None = None) -> str:
    """Return why a job is removed: the cause of its drone's end, or else the reason."""
    return _ACTION_TEXTS[reason] if cause is None else cause.value

"""The record of one change in the core, with its reason and its evidence.

Decisions only inform: they go to the log, the counters and the journal. What the core
wants done is in ``instructions``.
"""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple, TypedDict

from .drone import Intent, OverlayStatus, SiteStatus
from .reasons import Cause, Reason


class Evidence(TypedDict, total=False):
    """The facts behind a decision. Each reason has only a few of these keys.

    The journal stores the keys, so never rename one. Durations are in seconds.
    """

    # The drone's job

    #: The job's id. None if the drone has no job, or the id is unknown.
    job: str | None
    #: The drone's machine type.
    machine_type: str
    #: The site's schedd that has the job.
    schedd: str
    #: The name of a ``JobStatus``. When we give up a drone, the name of the
    #: ``OverlayStatus`` that TARDIS is told.
    status: str
    #: What the schedd has done to the job for us: "suspended" or "removed".
    done: str
    #: The job's ``HoldReasonCode``. None if the job has none.
    hold_code: int | None
    #: HTCondor's reason for the job's hold or removal. None if it gives none.
    message: str | None
    #: The job's exit code. None if the job has not exited with a code.
    exit_code: int | None
    #: The signal that ended the job, or None. For a collector, a phrase that says
    #: how we know its age, such as "collector's StatsLifetime".
    signal: int | str | None
    #: For how long the job ran. None if it never started.
    ran: int | None
    #: The name of the general ``Cause`` of the drone's end. None if that is unknown.
    cause: str | None
    #: The name of the exact ``Cause``, where that is not the general one.
    detail: str
    #: After how long we remove an orphan (``grace.orphan``). None if we leave it alone.
    remove_after: float | None

    # Grace periods

    #: The length of the grace period that applies. None if it is turned off.
    window: float | None
    #: The YAML key that sets ``window``, such as "grace.absence". Or else
    #: "JobLeaseDuration".
    setting: str
    #: How much is left of a grace period or a warm-up. None if its timer stands still.
    left: float | None
    #: What holds back the start of ``window``: "warm-up", "mass absence" or "silence".
    #: None if nothing does. ``DOUBT_RETURNED`` can also have "pause" or "payload".
    delay: str | None
    #: How many answers of the schedd or the collectors have lacked the drone.
    answers: int

    # The drone's startd

    #: The ``Name`` in the slot ad.
    slot: str
    #: The worker node. Beside ``slot``, it is the ``Machine`` in the slot ad. Beside
    #: ``job``, it is from the job's ``RemoteHost`` or ``LastRemoteHost``.
    host: str
    #: The addresses of the collectors that should list the drone.
    collectors: tuple[str, ...]
    #: Whether those collectors are old enough to show that the drone is absent.
    trusted: bool
    #: Whether the slot is in state Owner, rather than missing.
    in_owner: bool
    #: The name of a ratio that is not a number.
    ratio: str
    #: The ``repr`` of that ratio's value. None if it is undefined, an error or NaN.
    value: str | None

    # The payload check

    #: The overlay schedds that we asked. For ``SCHEDD_SILENT``, only the silent ones.
    schedds: tuple[str, ...]
    #: The overlay schedds that gave no answer.
    silent: tuple[str, ...]
    #: The slot ad or schedd that shows a payload. For an order, the operator's name.
    by: str

    # An operator's pause

    #: What is paused: "submits" or "shutdowns".
    what: str
    #: When the pause ends, in seconds since the epoch.
    until: float
    #: The operator's note, which may be empty.
    note: str

    # A backoff

    #: How many drones in a row were broken.
    broken: int
    #: The delay until the next submit.
    pause: float

    # Outages and restarts

    #: The kind of daemon that has an outage: "schedd" or "collector".
    daemon: str
    #: The name or address of that daemon.
    name: str
    #: Why a query or a submit failed.
    error: str
    #: For how long the outage or our own standstill lasted.
    lasted: float
    #: How long ago we last saw the outage, if it has ended while the daemon was down.
    unseen: float
    #: How many drones outlasted the outage or restart.
    drones: int
    #: How many payloads outlasted it on those drones.
    payloads: int
    #: The address of the collector that has restarted, or whose age is reported.
    collector: str
    #: Whether the restart explains the collector's last outage.
    in_outage: bool
    #: A lower bound of the time since the collector started.
    age: float
    #: How many drones vanished together.
    vanished: int
    #: How many drones the collectors should have listed, including the vanished ones.
    expected: int


def evidence_of_cause(cause: Cause | None) -> Evidence:
    """Return the keys that record why a drone ends."""
    if cause is None or cause.general is cause:
        return Evidence(cause=cause.name if cause else None)
    return Evidence(cause=cause.general.name, detail=cause.name)


def cause_in(evidence: Mapping[str, object]) -> Cause | None:
    """Return the exact cause in the evidence. None if it has none that we know."""
    causes = Cause.__members__
    return causes.get(str(evidence.get("detail"))) or causes.get(
        str(evidence.get("cause"))
    )


class Decision(NamedTuple):
    """One thing that has changed, and why."""

    #: When it changed, on the core's clock.
    at: float
    reason: Reason
    #: The drone's uuid. None if the decision is not about one drone.
    drone: str | None
    #: Empty if the decision is about all sites, or the drone's site is unknown.
    site: str
    #: The old and the new phase, status or intent. Both are None if none of these has
    #: changed, and ``before`` is None for the first value.
    before: Enum | None
    after: Enum | None
    evidence: Evidence
    #: The number of payloads in the drone's last slot ad. None if there is no such ad.
    payloads: int | None = None

    @property
    def changes_status_or_intent(self) -> bool:
        """Whether a status for TARDIS, or the intent to end the drone, has changed.

        Such a decision has no evidence of its own, and often repeats the reason of the
        decision before it. It must not be logged or counted as a second occurrence.
        """
        return isinstance(self.after, SiteStatus | OverlayStatus | Intent)

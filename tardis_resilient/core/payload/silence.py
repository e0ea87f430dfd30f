"""For how long an overlay schedd that does not answer keeps a drone.

A silent schedd may have a job on any drone, so it keeps each drone for the overlay's
``grace.absence``. If it has a *known* payload on the drone, it keeps the drone until
that job's lease has run out as well. Until then, the schedd can come back and reconnect
to the job. After that, the startd has given up the job by itself.

A payload is known if the schedd's last answer showed it. A payload is also known if the
drone's last ad showed it, and no schedd has. We then take HTCondor's default lease.

Both times count from the first query that the schedd has not answered, but not from
before the check of the drone began.
"""

from typing import NamedTuple

from .schedds import OverlaySchedd


class Silence(NamedTuple):
    """One schedd's silence about one drone."""

    schedd: str
    #: Whether a query has failed. Until then, the schedd may merely be slow.
    has_failed: bool
    #: Whether the silence has lasted so long that it keeps the drone no more.
    is_over: bool
    #: When that will be, if the schedd stays silent.
    due: float
    #: The name of the setting that ends the wait then, and its seconds.
    setting: str
    window: float


def silence_of(
    schedd: OverlaySchedd,
    now: float,
    *,
    check_began: float,
    answers_from: float,
    absence: float,
    lease: float,
) -> Silence | None:
    """Return the schedd's silence, or None unless it was silent since ``answers_from``.

    :param lease: the longest lease of its known payloads on the drone, or 0
    """
    until = schedd.silent_until(now, count_waiting=True)
    if schedd.unanswered_since is None or until is None or until < answers_from:
        return None
    since = max(schedd.unanswered_since, check_began)
    is_over = until - since >= absence
    if lease > 0:
        # We do not give up a known payload because a query waits for its turn.
        last_tried = schedd.silent_until(now, count_waiting=False)
        is_over &= last_tried is not None and last_tried - since >= lease
    window = max(absence, lease)
    return Silence(
        schedd.name,
        has_failed=schedd.failed_at is not None,
        is_over=is_over,
        due=since + window,
        setting="JobLeaseDuration" if lease > absence else "grace.absence",
        window=window,
    )

"""The reasons why a pool is closed.

A *pool* is one machine type at one site. It is *closed* while it cannot get new drones,
and our pool factory then gives its share of the demand to the other pools. The site
adapter and the pool factory both use these types, and ``status`` shows them.
"""

from enum import Enum
from typing import NamedTuple


class Closed(Enum):
    """Why a pool is closed. Each value is the reason as the log line gives it."""

    PAUSE = "an operator has paused its submits"
    OUTAGE = "its schedd has given no usable answer for grace.absence"
    JDL = "its JDL cannot be used"
    BACKOFF = "its drones keep breaking, and it is in a backoff"
    JOB_LIMIT = "its schedd takes no more jobs from us"
    SUBMIT = "its submits fail"
    START = "none of its jobs has started for grace.start"
    # These two limit a pool too, but the log does not call the pool closed for them.
    REGISTRY = "TARDIS's registry cannot be written"
    QUOTA = "the site's quota has no room for another drone"


class Closure(NamedTuple):
    """Why a pool is closed, and when to test it again."""

    reason: Closed
    #: When to submit the next *trial*, a single drone that shows whether the pool works
    #: again. None if the pool opens without a trial, as it does after a pause.
    trial_at: float | None = None
    #: What we have seen, such as the last error. Empty if the reason says it all.
    evidence: str = ""
    #: When the cause began. None if we know only when we have first noticed it.
    since: float | None = None

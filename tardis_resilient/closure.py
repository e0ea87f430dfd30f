"""The reasons why a pool is closed.

A *pool* is one machine type at one site. It is *closed* while it cannot get new drones,
and our pool factory then gives its share of the demand to the other pools. The site
adapter and the pool factory both use these types.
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


class Closure(NamedTuple):
    """Why a pool is closed, and when to test it again."""

    reason: Closed
    #: When to submit the next *trial*, a single drone that shows whether the pool works
    #: again. None if the pool opens without a trial, as it does after a pause.
    trial_at: float | None = None

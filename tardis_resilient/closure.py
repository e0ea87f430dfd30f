"""A pool, which is one machine type at one site, is closed while it cannot get new
drones. This module names the reasons."""

import math
from enum import Enum
from typing import NamedTuple


class Closed(Enum):
    """The value completes the sentence "The pool is closed, as ..." """

    PAUSE = "an operator has paused its submits"
    OUTAGE = "its schedd has given no usable answer for grace.absence"
    JDL = "its JDL cannot be used"
    BACKOFF = "its drones keep breaking, and it is in a backoff"
    JOB_LIMIT = "its schedd takes no more jobs from us"
    SUBMIT = "its submits fail"
    START = "none of its jobs has started for grace.start"


class Closure(NamedTuple):
    reason: Closed
    #: when a new drone can next show that the pool works; infinite if none is needed
    trial_at: float = math.inf

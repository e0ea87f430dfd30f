"""Logs the bugs of this package, which can strike for each drone at each heartbeat."""

from traceback import walk_tb

from ..clock import now
from ..failures import Failure
from ..pacing import RateLimit
from .log import logger

#: Seconds between two lines about the same bug.
_REPEAT_INTERVAL = 3600


class BugLog:
    """Logs an unexpected error once an hour for each type and place."""

    def __init__(self) -> None:
        self._rate_limit = RateLimit(_REPEAT_INTERVAL)

    def as_failure(self, error: Exception) -> Failure:
        """Return the error as a ``Failure``. Log any other error as our bug."""
        if isinstance(error, Failure):
            return error
        places = [(frame.f_code, line) for frame, line in walk_tb(error.__traceback__)]
        if self._rate_limit.allows((type(error), *places[-1:]), now()):
            logger.error(
                "Unexpected error; please report it. Drones keep their state, and we"
                " log this error once an hour.",
                exc_info=error,
            )
        return Failure(f"unexpected {error!r}")

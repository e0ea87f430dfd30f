"""Find out whether a pool is closed, and log when that changes.

A pool is *closed* while it cannot get new drones. Its share of the demand then goes to
the other pools. Some closures end only when a new drone succeeds, so a closed pool gets
one *trial* drone from time to time.
"""

import logging

from tardis.interfaces.siteadapter import SiteAdapter

from ..adapters.site import ResilientHTCondorAdapter
from ..clock import now
from ..closure import Closed, Closure

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: The most seconds that a trial drone waits for its job to start, unless the site's
#: ``grace.start`` is longer.
_LONGEST_TRIAL = 4 * 3600


class ClosureWatch:
    """Watches one pool for two kinds of closure: submits fail, or jobs do not start.

    Our site adapter tells us why it cannot submit. With any other adapter, we only see
    whether the last submit has failed. The drones' states show whether jobs start.

    :param start_window: the site's ``grace.start``; None if jobs may wait for ever
    """

    def __init__(self, adapter: SiteAdapter, start_window: float | None):
        self._our_adapter = (
            adapter if isinstance(adapter, ResilientHTCondorAdapter) else None
        )
        self._name = f"{adapter.machine_type} at {adapter.site_name}"
        self._heartbeat = adapter.drone_heartbeat_interval
        self._start_window = start_window
        #: Why the pool could not submit at the last update. None if it could.
        self._cannot_submit: Closure | None = None
        #: Set if the last submit has failed. We use it only with other adapters.
        self._failed_submit: Closure | None = None
        #: The time since which jobs have waited and no job has started.
        self._waiting_since = now()
        #: Set once that wait has lasted for ``grace.start``, and until a job starts.
        self._no_start: Closure | None = None
        #: The reason in our last log line. None if the log has the pool as open.
        self._logged: Closed | None = None

    @property
    def closure(self) -> Closure | None:
        """Return why the pool is closed, or None if the pool is open."""
        return self._cannot_submit or self._no_start

    @property
    def closure_beyond_adapter(self) -> Closure | None:
        """Return the same, but leave out what our site adapter tells without delay."""
        return self._no_start if self._our_adapter else self.closure

    def submit_ended(self, *, failed: bool) -> None:
        closure = Closure(Closed.SUBMIT, now() + self._heartbeat)
        self._failed_submit = closure if failed else None

    def job_started(self) -> None:
        self._waiting_since, self._no_start = now(), None

    def trial_began(self) -> None:
        """Set how long the new trial drone may wait for its job to start.

        The drone may wait as long as the pool has gone without a start. So a trial gets
        through a slow queue in the end, but a job that can never start is replaced.
        """
        if self._no_start is not None and self._start_window is not None:
            so_far = min(now() - self._waiting_since, _LONGEST_TRIAL)
            wait = max(so_far, self._start_window)
            self._no_start = Closure(Closed.START, now() + wait)

    def trial_ended(self) -> None:
        """Allow the next trial at once, if still no job has started."""
        if self._no_start is not None:
            self._no_start = Closure(Closed.START, now())

    def update(self, *, jobs_wait: bool) -> None:
        """Work out ``closure`` again, and log a change.

        :param jobs_wait: whether the pool has a job that has not started yet
        """
        self._cannot_submit = (
            self._our_adapter.closure() if self._our_adapter else self._failed_submit
        )
        if self._no_start is None:
            if self._cannot_submit is not None or not jobs_wait:
                self._waiting_since = now()
            elif self._start_window:
                if now() - self._waiting_since >= self._start_window:
                    self._no_start = Closure(Closed.START, now())
        self._log_change(self.closure.reason if self.closure else None)

    def _log_change(self, reason: Closed | None) -> None:
        before, self._logged = self._logged, reason
        if reason is before:
            return
        if reason is None:
            logger.warning("The pool %s is open again.", self._name)
        elif before is None:
            logger.warning(
                "The pool %s is closed, because %s. Its drones go on, and the rest of"
                " its share goes to the open pools.",
                self._name,
                reason.value,
            )
        else:
            logger.info(
                "The pool %s stays closed, now because %s.", self._name, reason.value
            )

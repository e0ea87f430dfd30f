"""Find out whether a pool is closed, and log when that changes"""

import logging
import math

from tardis.interfaces.siteadapter import SiteAdapter

from ..adapters.site import ResilientHTCondorAdapter
from ..closure import Closed, Closure
from ..pacing import now

logger = logging.getLogger("cobald.runtime.tardis.resilient")

#: the most seconds for which one trial waits for its start, unless grace.start is more
_LONGEST_TRIAL = 4 * 3600


class ClosureWatch:
    """This watches one pool for a reason why it cannot get new drones.

    Our site adapter says why it cannot submit. Of any other adapter, we only see
    whether a submit fails. TARDIS's states show whether jobs start.

    :param start_window: the site's ``grace.start``
    """

    def __init__(self, adapter: SiteAdapter, start_window: float | None):
        self._ours = adapter if isinstance(adapter, ResilientHTCondorAdapter) else None
        self._name = f"{adapter.machine_type} at {adapter.site_name}"
        self._heartbeat = adapter.drone_heartbeat_interval
        self._start_window = start_window or math.inf
        self._cannot_submit: Closure | None = None
        self._failed_submit: Closure | None = None
        self._logged: Closed | None = None
        #: since when jobs have waited, and none has started
        self._waiting_since = now()
        #: set once that has lasted for ``grace.start``, and until a job starts
        self._no_start: Closure | None = None

    @property
    def closure(self) -> Closure | None:
        return self._cannot_submit or self._no_start

    def submit_ended(self, *, failed: bool) -> None:
        closure = Closure(Closed.SUBMIT, now() + self._heartbeat)
        self._failed_submit = closure if failed else None

    def job_started(self) -> None:
        self._waiting_since, self._no_start = now(), None

    def trial_began(self) -> None:
        """Set how long the new trial drone may wait for its job to start.

        It may wait as long as the pool has gone without a start. So it gets through a
        slow queue, and is still replaced if it can never start.
        """
        if self._no_start is not None:
            so_far = min(now() - self._waiting_since, _LONGEST_TRIAL)
            wait = max(so_far, self._start_window)
            self._no_start = Closure(Closed.START, now() + wait)

    def trial_ended(self) -> None:
        if self._no_start is not None:
            self._no_start = Closure(Closed.START, now())

    def update(self, *, jobs_wait: bool) -> None:
        self._cannot_submit = (
            self._ours.closure() if self._ours else self._failed_submit
        )
        if self._no_start is None:
            if self._cannot_submit is not None or not jobs_wait:
                self._waiting_since = now()
            elif now() - self._waiting_since >= self._start_window:
                self._no_start = Closure(Closed.START, now())
        self._log(self.closure.reason if self.closure else None)

    def _log(self, reason: Closed | None) -> None:
        before, self._logged = self._logged, reason
        if reason is before:
            return
        if reason is None:
            logger.warning("The pool %s is open again.", self._name)
        elif before is None:
            logger.warning(
                "The pool %s is closed, as %s. Its drones go on, and the rest of its"
                " share goes to the open pools.",
                self._name,
                reason.value,
            )
        else:
            logger.info(
                "The pool %s stays closed, now as %s.", self._name, reason.value
            )

"""Keep a list of what each drone waits for, with dates, for the journal."""

import math
from collections.abc import Iterable

from ..core.fleet import Fleet
from ..core.model.decision import Decision
from ..core.orders import Order
from ..core.waits import Wait, waits_of
from ..journal import state
from ..journal.schedule import Schedule
from ..wording import excerpt, format_duration

#: The least seconds between two looks at the waits that can drift.
_DRIFT_CHECK_EVERY = 10


class WaitList:
    """Asks the core about the drones whose waits may have changed.

    Nearly all drones work or stand in the queue, and asking about each of them would
    cost more than the rest of the journal. So we ask about a drone after a decision on
    it or on its schedd, and regularly while it has a wait that can drift.
    """

    def __init__(self, fleet: Fleet, schedule: Schedule):
        self._fleet, self._schedule = fleet, schedule
        #: The waits of each drone that has any, by uuid.
        self.waits: dict[str, list[state.Wait]] = {}
        #: The drones whose waits the journal lacks. None if it is to get all waits.
        self.unwritten: set[str] | None = None
        self._to_ask: set[str] = set()
        self._drifting: set[str] = set()
        self._drift_checked = -math.inf

    def note(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            if decision.drone is not None:
                self._to_ask.add(decision.drone)
            elif decision.evidence.get("daemon") == "schedd":
                at_schedd = self._fleet.schedds[decision.evidence["name"]]
                self._to_ask.update(at_schedd[decision.site].jobs)
            else:
                self._drift_checked = -math.inf

    def update(self, now: float, offset: float) -> None:
        """Bring ``waits`` up to date. ``offset`` is the date minus ``now``."""
        uuids, self._to_ask = self._to_ask, set()
        if now >= self._drift_checked + _DRIFT_CHECK_EVERY:
            uuids |= self._drifting
            self._drift_checked = now
        for uuid in uuids:
            waits = waits_of(self._fleet, uuid, now)
            self._drifting.discard(uuid)
            if any(wait.can_drift for wait in waits):
                self._drifting.add(uuid)
            before = self.waits.pop(uuid, [])
            # A wait that goes on keeps its first date, whatever the clock has done.
            began = {wait.what: wait.since for wait in before}
            dated = [self._dated(wait, began, now, offset) for wait in waits]
            if dated:
                self.waits[uuid] = dated
            if dated != before and self.unwritten is not None:
                self.unwritten.add(uuid)

    def _dated(
        self, wait: Wait, began: dict[str, float], now: float, offset: float
    ) -> state.Wait:
        since = (now if wait.since is None else wait.since) + offset
        until = None if wait.due is None else wait.due + offset
        setting, after = wait.setting, wait.after
        if wait.window is not None:
            setting = f"{setting} ({format_duration(wait.window)})"
        if isinstance(after, Order):
            until = self._schedule.end_of(after, now) + (wait.window or 0)
            after = f"the pause of {after.kind.value} by {after.by}"
        if after is not None and wait.window is not None:
            setting = f"{after}, then {setting}"
        return state.Wait(
            what=wait.what,
            since=began.get(wait.what, since),
            source=wait.source and excerpt(wait.source, 200),
            setting=setting,
            until=until and math.floor(until),
            ends=wait.ends,
        )

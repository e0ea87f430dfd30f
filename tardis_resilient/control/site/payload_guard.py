"""Ask the core which suspends and removals are safe, and wait for what it needs."""

from collections.abc import Sequence

from ...clock import now, standstills
from ...core.model.events import ActionsProposed
from ...core.model.instructions import Clearance, JobAction
from ...core.payload.schedds import SILENT_AFTER
from .. import Tell
from ..overlay.collector_poller import CollectorPoller
from ..overlay.schedd_poller import OverlayScheddPoller


class PayloadGuard:
    def __init__(self, tell: Tell):
        self._tell = tell
        #: None with another batch-system adapter. The core then allows every action.
        self._pollers: tuple[CollectorPoller, OverlayScheddPoller] | None = None
        self._most_waits = 0

    def add_overlay(
        self, collectors: CollectorPoller, schedds: OverlayScheddPoller, timeout: float
    ) -> None:
        self._pollers = collectors, schedds
        # One attempt waits for about one timeout. Whoever wants the action then tries
        # again, so an answer that never reaches the core causes no endless loop.
        self._most_waits = int(timeout / SILENT_AFTER) + 2

    def ask(self, site: str, actions: Sequence[JobAction], since: float) -> Clearance:
        """Return what the core says about these actions, without waiting."""
        return self._tell(ActionsProposed(site, actions, since))

    async def allowed(self, site: str, actions: Sequence[JobAction]) -> list[JobAction]:
        """Return the actions that may be done, after the overlay's schedds answer."""
        since, standstills_before = now(), standstills()
        allowed, held_back, awaited = self.ask(site, actions, since)
        if self._pollers is None:
            return allowed
        collectors, schedds = self._pollers
        if held_back and not collectors.has_answered:
            await collectors.refresher.refresh_if_due()
            more, held_back, awaited = self.ask(site, held_back, since)
            allowed += more
        for _ in range(self._most_waits):
            if not awaited:
                break
            await schedds.wait_for(awaited)
            more, held_back, awaited = self.ask(site, held_back, since)
            allowed += more
        return allowed if standstills() == standstills_before else []

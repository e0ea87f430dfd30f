"""Take suspends and removals through the core's gate, and fetch what that asks for"""

from collections.abc import Sequence
from typing import NamedTuple

from ...core.model.events import ActionsProposed
from ...core.model.instructions import Drain, JobAction, QueryOverlaySchedds
from ...pacing import now
from .. import Tell
from ..overlay.collector_poller import CollectorPoller
from ..overlay.drainer import Drainer
from ..overlay.schedd_poller import OverlayScheddPoller


class OverlayParts(NamedTuple):
    collectors: CollectorPoller
    witnesses: OverlayScheddPoller
    drainer: Drainer


class Passage(NamedTuple):
    admitted: list[JobAction]
    held: list[JobAction]
    #: the answers with which more may be admitted
    awaited: QueryOverlaySchedds | None


class PayloadGuard:
    def __init__(self, tell: Tell):
        self._tell = tell
        #: none beside another batch-system adapter; then the gate orders nothing
        self.overlay: OverlayParts | None = None

    def try_now(self, site: str, acts: Sequence[JobAction], since: float) -> Passage:
        admitted, awaited = [], None
        for order in self._tell(ActionsProposed(site, acts, since)):
            if isinstance(order, JobAction):
                admitted.append(order)
            elif isinstance(order, QueryOverlaySchedds):
                awaited = order
            elif isinstance(order, Drain) and self.overlay is not None:
                self.overlay.drainer.start(order)
        passed = set(map(id, admitted))
        return Passage(admitted, [a for a in acts if id(a) not in passed], awaited)

    async def admit(self, site: str, acts: Sequence[JobAction]) -> list[JobAction]:
        """Those that may be done, once each schedd that is needed has had its say"""
        since = now()
        admitted, held, awaited = self.try_now(site, acts, since)
        if self.overlay is None:
            return admitted
        if held and not self.overlay.collectors.has_answered:
            await self.overlay.collectors.refresher.refresh_if_due()
            more, held, awaited = self.try_now(site, held, since)
            admitted += more
        while awaited is not None:
            self.overlay.witnesses.start(awaited)
            await self.overlay.witnesses.wait_for(awaited.schedds)
            more, held, awaited = self.try_now(site, held, since)
            admitted += more
        return admitted

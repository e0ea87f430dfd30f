"""Take suspends and removals through the core's gate, and fetch what that asks for"""

from collections.abc import Sequence
from typing import NamedTuple

from ...core.model.events import GateReached
from ...core.model.instructions import Act, AskWitnesses, Drain
from ...pacing import now
from .. import Tell
from ..overlay.collector_poller import CollectorPoller
from ..overlay.drainer import Drainer
from ..overlay.schedd_poller import WitnessPoller


class OverlayParts(NamedTuple):
    collectors: CollectorPoller
    witnesses: WitnessPoller
    drainer: Drainer


class Passage(NamedTuple):
    admitted: list[Act]
    held: list[Act]
    #: the answers with which more may be admitted
    awaited: AskWitnesses | None


class Gatekeeper:
    def __init__(self, tell: Tell):
        self._tell = tell
        #: none beside another batch-system adapter; then the gate orders nothing
        self.overlay: OverlayParts | None = None

    def try_now(self, site: str, acts: Sequence[Act], since: float) -> Passage:
        admitted, awaited = [], None
        for order in self._tell(GateReached(site, acts, since)):
            if isinstance(order, Act):
                admitted.append(order)
            elif isinstance(order, AskWitnesses):
                awaited = order
            elif isinstance(order, Drain) and self.overlay is not None:
                self.overlay.drainer.start(order)
        passed = set(map(id, admitted))
        return Passage(admitted, [a for a in acts if id(a) not in passed], awaited)

    async def admit(self, site: str, acts: Sequence[Act]) -> list[Act]:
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
            await self.overlay.witnesses.wait(awaited)
            more, held, awaited = self.try_now(site, held, since)
            admitted += more
        return admitted

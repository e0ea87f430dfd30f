"""Suspend and remove the jobs of one site at one schedd, in bulks"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ..condor.interface import Schedd
from ..core.ads import Action, Job
from ..core.events import ActionsEnded
from ..core.outcome import Act
from ..failures import Failure
from ..pacing import Batcher, Outage, running, spawn
from ..settings import SiteSettings
from . import Tell


class JobEnder:
    def __init__(self, settings: SiteSettings, schedd: Schedd, tell: Tell):
        self._site, self._schedd, self._tell = settings.name, schedd, tell
        self._sweep: asyncio.Task[None] | None = None
        self._batchers: dict[Action, Batcher[Act, bool]] = {
            action: Batcher(self._bulk, settings.bulk_size, settings.bulk_delay)
            for action in Action
        }

        def outage(what: str, meanwhile: str) -> Outage:
            where = f"{what} at the schedd {schedd.label}"
            return Outage(where, meanwhile, settings.refresh)

        # A restricted shell can refuse one of these alone; the others must go on.
        removing = outage("stop or remove jobs", "TARDIS asks again")
        self._outages = {
            Action.SUSPEND: outage("suspend jobs", "They are removed without that"),
            Action.REMOVE: removing,
            Action.REMOVE_UNLESS_RUNNING: removing,
            Action.FORCE: outage("force jobs out", "They stay as Removed"),
        }

    async def carry_out(self, act: Act) -> bool:
        """False if the schedd still has the job as it was"""
        return await self._batchers[act.action](act)

    def remove_strays(self, acts: Sequence[Act]) -> None:
        """In the background. What is left is ordered again after the next answer."""
        if not running(self._sweep):
            self._sweep = spawn(self._in_bulks(acts))

    async def _in_bulks(self, acts: Sequence[Act]) -> None:
        by_action = defaultdict(list)
        for act in acts:
            by_action[act.action].append(act)
        for bulk in by_action.values():
            with suppress(Failure):
                await self._bulk(bulk)

    async def _bulk(self, acts: Sequence[Act]) -> list[bool]:
        action = acts[0].action
        outage = self._outages[action]
        outage.check()
        try:
            left = await self._schedd.act(action, [act.ad for act in acts])
        except Exception as error:
            raise outage.failed(error) from error
        outage.over()
        unmoved: dict[object, Job] = {ad.identity: ad for ad in left}
        following = self._tell(
            ActionsEnded(self._site, self._schedd.label, acts, unmoved)
        )
        await self._in_bulks([act for act in following if isinstance(act, Act)])
        return [act.ad.identity not in unmoved for act in acts]

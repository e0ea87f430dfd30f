"""Suspend and remove the jobs of one site at one schedd, in bulks.

Both ways in lead through the gate.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ...condor.interface import Schedd
from ...core.model.ads import Action, Job
from ...core.model.events import ActionsEnded
from ...core.model.instructions import JobAction
from ...failures import Failure, Refused
from ...pacing import Batcher, FailureStreak, now, running, spawn
from ...settings import SiteSettings
from .. import Tell
from .payload_guard import PayloadGuard

#: what the jobs of one bulk share: the action, and its reason
_Kind = tuple[Action, str]


def _kind(act: JobAction) -> _Kind:
    return act.action, "" if act.action is Action.SUSPEND else act.explanation


class JobEnder:
    def __init__(
        self, settings: SiteSettings, schedd: Schedd, gate: PayloadGuard, tell: Tell
    ):
        self._site, self._schedd, self._tell = settings.name, schedd, tell
        self._gate = gate
        #: for strays: those that the gate admits at once, and those that wait there
        self._sweep: asyncio.Task[None] | None = None
        self._held_sweep: asyncio.Task[None] | None = None
        self._batchers: dict[_Kind, Batcher[JobAction, bool]] = defaultdict(
            lambda: Batcher(self._bulk, settings.bulk_size, settings.bulk_delay)
        )

        def outage(what: str, meanwhile: str) -> FailureStreak:
            where = f"{what} at the schedd {schedd.label}"
            return FailureStreak(where, meanwhile, settings.refresh)

        # A restricted shell can refuse one of these alone; the others must go on.
        removing = outage("stop or remove jobs", "TARDIS asks again")
        self._outages = {
            Action.SUSPEND: outage("suspend jobs", "They are removed without that"),
            Action.REMOVE: removing,
            Action.REMOVE_UNLESS_RUNNING: removing,
            Action.FORCE: outage("force jobs out", "They stay as Removed"),
        }

    async def carry_out(self, act: JobAction) -> None:
        """Raises a ``Failure`` unless it is done"""
        if not await self._gate.admit(self._site, [act]):
            raise Refused(f"drone {act.uuid} has a payload, or may have one")
        if not await self._batchers[_kind(act)](act):
            raise Refused(f"the schedd did not {act.action.value} job {act.ad.id}")

    def remove_strays(self, acts: Sequence[JobAction]) -> None:
        """In the background. What is left is ordered again after the next answer."""
        if running(self._sweep):
            return
        admitted, held, _ = self._gate.try_now(self._site, acts, now())
        self._sweep = spawn(self._in_bulks(admitted))
        if held and not running(self._held_sweep):
            self._held_sweep = spawn(self._after_the_gate(held))

    async def _after_the_gate(self, acts: Sequence[JobAction]) -> None:
        await self._in_bulks(await self._gate.admit(self._site, acts))

    async def _in_bulks(self, acts: Sequence[JobAction]) -> None:
        by_kind = defaultdict(list)
        for act in acts:
            by_kind[_kind(act)].append(act)
        for bulk in by_kind.values():
            with suppress(Failure):
                await self._bulk(bulk)

    async def _bulk(self, acts: Sequence[JobAction]) -> list[bool]:
        action, reason = _kind(acts[0])
        outage = self._outages[action]
        outage.check()
        try:
            left = await self._schedd.act(action, [act.ad for act in acts], reason)
        except Exception as error:
            raise outage.failed(error) from error
        outage.over()
        unmoved: dict[object, Job] = {ad.identity: ad for ad in left}
        following = self._tell(
            ActionsEnded(self._site, self._schedd.label, acts, unmoved)
        )
        # These force out what has been removed, and so has passed the gate before.
        await self._in_bulks([act for act in following if isinstance(act, JobAction)])
        return [act.ad.identity not in unmoved for act in acts]

"""Suspend and remove the jobs of one site at one schedd, many jobs with one command.

There are two ways in, ``carry_out`` and ``remove_unwanted``. Both ask the payload
guard.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ...clock import now, standstills
from ...condor.interface import Schedd
from ...core.model.ads import Action, Job
from ...core.model.events import ActionsEnded
from ...core.model.instructions import JobAction
from ...failures import Failure, Refused
from ...pacing import Batcher, FailureStreak, running, spawn
from ...settings import SiteSettings
from .. import Tell
from .payload_guard import PayloadGuard

#: What all jobs of one command share: the action, and the ``RemoveReason``.
_Command = tuple[Action, str]
#: An action, with the number of our standstills when the payload check allowed it. The
#: drone may get a payload during a further standstill, so that voids the check.
_Allowed = tuple[JobAction, int]


def _command_for(action: JobAction) -> _Command:
    return action.action, "" if action.action is Action.SUSPEND else action.explanation


class JobEnder:
    def __init__(
        self, settings: SiteSettings, schedd: Schedd, guard: PayloadGuard, tell: Tell
    ):
        self._site, self._schedd = settings.name, schedd
        self._guard, self._tell = guard, tell
        self._batchers: dict[_Command, Batcher[_Allowed, bool]] = defaultdict(
            lambda: Batcher(self._send_bulk, settings.bulk_size, settings.bulk_delay)
        )
        #: One task removes the unwanted jobs that are allowed at once. Another waits
        #: for the overlay's schedds, so that a silent one delays only those removals.
        self._removing: asyncio.Task[None] | None = None
        self._removing_after_check: asyncio.Task[None] | None = None

        def streak(what: str, meanwhile: str) -> FailureStreak:
            where = f"{what} at the schedd {schedd.label}"
            return FailureStreak(where, meanwhile, settings.refresh)

        # A restricted shell can refuse one of these commands. The others must go on.
        removals = streak("stop or remove jobs", "TARDIS asks again")
        self._streaks = {
            Action.SUSPEND: streak("suspend jobs", "They are removed without that"),
            Action.REMOVE: removals,
            Action.REMOVE_UNLESS_RUNNING: removals,
            Action.FORCE: streak("force jobs out", "They stay as Removed"),
        }

    async def carry_out(self, action: JobAction) -> None:
        """Return when the action is done, or raise a ``Failure``."""
        if not await self._guard.allowed(self._site, [action]):
            raise Refused(f"drone {action.uuid} has a payload, or may have one")
        if not await self._batchers[_command_for(action)]((action, standstills())):
            raise Refused(
                f"the schedd did not {action.action.value} job {action.ad.id}"
            )

    def remove_unwanted(self, actions: Sequence[JobAction]) -> None:
        """Start these removals. After each answer, the core repeats those left."""

        async def remove_after_check(held_back: Sequence[JobAction]) -> None:
            await self._send_all(await self._guard.allowed(self._site, held_back))

        if running(self._removing):
            return
        allowed, held_back, _ = self._guard.ask(self._site, actions, now())
        self._removing = spawn(self._send_all(allowed))
        if held_back and not running(self._removing_after_check):
            self._removing_after_check = spawn(remove_after_check(held_back))

    async def _send_all(self, actions: Sequence[JobAction]) -> None:
        by_command, checked_at = defaultdict(list), standstills()
        for action in actions:
            by_command[_command_for(action)].append((action, checked_at))
        for bulk in by_command.values():
            with suppress(Failure):
                await self._send_bulk(bulk)

    async def _send_bulk(self, bulk: Sequence[_Allowed]) -> list[bool]:
        if any(checked_at != standstills() for _, checked_at in bulk):
            raise Refused("we have stood still since the payload check")
        return await self._send([action for action, _ in bulk])

    async def _send(self, bulk: Sequence[JobAction]) -> list[bool]:
        """Send actions that share one command. Return for each whether it worked."""
        action, reason = _command_for(bulk[0])
        streak = self._streaks[action]
        streak.raise_until_retry()
        try:
            left = await self._schedd.act(action, [each.ad for each in bulk], reason)
        except Exception as error:
            raise streak.failed(error) from error
        streak.over()
        unmoved: dict[object, Job] = {ad.identity: ad for ad in left}
        # What follows only forces out removed jobs, so it needs no payload check.
        await self._send_all(
            self._tell(ActionsEnded(self._site, self._schedd.label, bulk, unmoved))
        )
        return [each.ad.identity not in unmoved for each in bulk]

"""The histories hold, and each safeguard is needed for that"""

from dataclasses import replace
from unittest.mock import patch

import pytest

from tardis_resilient.condor.interface import Action
from tardis_resilient.failures import Failure
from tardis_resilient.overlay import adapter as overlay
from tardis_resilient.overlay.presence import Presence
from tardis_resilient.overlay.trust import Trust
from tardis_resilient.site import adapter as site
from tardis_resilient.site import snapshot, verdicts
from tardis_resilient.site.census import Census
from tardis_resilient.site.desk import Desk
from tardis_resilient.site.strays import Strays
from tests.support.model import ModelSchedd

from .history import violation_in

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_histories(first):
    for seed in range(first, first + 100):
        violation = violation_in(seed)
        assert violation is None, violation[1]


@pytest.mark.parametrize("seed", [6357, 9025, 9960])
def test_histories_in_which_an_untagged_job_is_easily_mistaken(seed):
    assert violation_in(seed) is None


def setting(side, **values):
    name = f"{side.__name__.split('.')[1]}_settings"
    parse = getattr(side, name)
    return patch.object(side, name, lambda *args: replace(parse(*args), **values))


def spare(spared):
    action = Strays._action
    return patch.object(
        Strays,
        "_action",
        lambda self, job, kind: None if kind == spared else action(self, job, kind),
    )


async def failure_as_empty_queue(self, scope, queue=ModelSchedd.queue):
    try:
        return await queue(self, scope)
    except Failure:
        return []


async def stop_by_suspend_alone(self, record):
    await self.inform(record)
    await self._act(record, Action.SUSPEND)


def forget_the_states(self, states, now):
    self.restoring = False


STOPPED, STAYS = "healthy drone stopped", "dead drone stays"
LEAK, EXCEPTION, STRANGER = "not one to one", "exception", "stranger"
#: how to turn each off, and the check that then fails
SAFEGUARDS = {
    "overlay absence debounce": (setting(overlay, absence=0), STOPPED),
    "overlay absence ends": (setting(overlay, absence=10**9), STAYS),
    "collector warm-up": (patch.object(Trust, "trusted", lambda *_: True), STOPPED),
    "mass absence": (setting(overlay, mass_absence=None), STOPPED),
    "status from the registry": (
        patch.object(Presence, "restore", forget_the_states),
        STOPPED,
    ),
    "job absence debounce": (setting(site, absence=0), STOPPED),
    "failure is no empty queue": (
        patch.object(ModelSchedd, "queue", failure_as_empty_queue),
        STOPPED,
    ),
    "grace for held jobs": (setting(site, held=0), STOPPED),
    "cancel only while idle": (
        patch.object(verdicts, "removal", lambda _: Action.REMOVE),
        STOPPED,
    ),
    "forced removal": (setting(site, removal=None), STAYS),
    "stop without suspend": (patch.object(Desk, "stop", stop_by_suspend_alone), STAYS),
    "removal of duplicates": (spare("duplicate"), LEAK),
    "removal of late jobs": (spare("late"), LEAK),
    "removal of orphans": (spare("orphan"), LEAK),
    "identity beyond the id": (
        patch.object(snapshot, "owns", lambda *_: True),
        STRANGER,
    ),
    "one holder per job id": (
        patch.object(Census, "claim", lambda *_: True),
        EXCEPTION,
    ),
    "translation of failures": (
        patch.object(site._Survivable, "__exit__", lambda *_: None),
        EXCEPTION,
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_history_fails_without(safeguard):
    turned_off, check = SAFEGUARDS[safeguard]
    with turned_off:
        violations = filter(None, map(violation_in, range(3000)))
        assert check in (found for found, _ in violations)

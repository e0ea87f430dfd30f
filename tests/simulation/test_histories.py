"""The histories hold, they reach all that matters, and each safeguard is needed"""

from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import pytest

from tardis_resilient.control.schedd_poller import ScheddPoller
from tardis_resilient.core import (
    health,
    identity,
    job_actions,
    job_phases,
    startd_phases,
    verdicts,
)
from tardis_resilient.core.ads import Action
from tardis_resilient.core.drone import Intent
from tardis_resilient.core.reasons import Reason
from tardis_resilient.core.site import JobIdClaims
from tardis_resilient.core.startd_tracker import StartdTracker
from tardis_resilient.core.strays import Strays
from tardis_resilient.core.trust import Trust
from tardis_resilient.failures import Failure
from tardis_resilient.host import overlay_adapter, site_adapter

from .faults import Faults
from .history import play
from .scenarios import SCENARIOS

pytestmark = pytest.mark.slow

HISTORIES = 600
#: how often each kind of fault has to strike in them
FEWEST = 10


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    assert SCENARIOS[name]().referee.disorder() is None


@pytest.mark.timeout(900)
def test_histories_hold_and_reach_every_fault_and_transition():
    reached = Counter()
    for seed in range(HISTORIES):
        found, violation = play(seed)
        assert violation is None, violation[1]
        reached += found
    assert {k: reached[k] for k in Faults.kinds() if reached[k] < FEWEST} == {}
    for scenario in SCENARIOS.values():
        reached += scenario().reached
    transitions = {*job_phases.TRANSITIONS, *startd_phases.TRANSITIONS}
    assert transitions - reached.keys() == set()
    reasons = {key[1] for key in reached if isinstance(key, tuple)}
    assert set(Reason) - reasons == set()


def setting(adapter, parse, **values):
    original = getattr(adapter, parse)
    return patch.object(adapter, parse, lambda *a: replace(original(*a), **values))


def site(**values):
    return setting(site_adapter, "site_settings", **values)


def overlay(**values):
    return setting(overlay_adapter, "overlay_settings", **values)


def spare(spared, action=Strays._action):
    return patch.object(
        Strays,
        "_action",
        lambda self, ad, kind, at: (
            None if kind is spared else action(self, ad, kind, at)
        ),
    )


async def failure_as_empty_queue(self, scope, query=ScheddPoller._query):
    try:
        return await query(self, scope)
    except Failure:
        return [], {}


def stop_by_suspend_alone(job, out, stop=job_actions.stop):
    stop(job, out)
    job.drone.intent = Intent.DRAIN


def never_missing(job, window, out):
    job.absence.add(out.now)


STOPPED, STAYS = "healthy drone stopped", "dead drone stays"
LEAK, EXCEPTION, STRANGER = "not one to one", "exception", "stranger"
#: how to turn each off, and the check that then fails
SAFEGUARDS = {
    "overlay absence debounce": (overlay(absence=0), STOPPED),
    "overlay absence ends": (overlay(absence=10**9), STAYS),
    "collector warm-up": (patch.object(Trust, "trusted", lambda *_: True), STOPPED),
    "mass absence": (overlay(mass_absence=None), STOPPED),
    "status from the registry": (
        patch.object(StartdTracker, "restore", lambda *_: None),
        STOPPED,
    ),
    "Owner counts as missing": (
        patch.object(startd_phases, "slot_verdict", lambda _: verdicts.AVAILABLE),
        STAYS,
    ),
    "job absence debounce": (site(absence=0), STOPPED),
    "failure is no empty queue": (
        patch.object(ScheddPoller, "_query", failure_as_empty_queue),
        STOPPED,
    ),
    "grace for held jobs": (site(held=0), STOPPED),
    "patience with spooling": (
        patch.object(verdicts, "_SPOOLING_LIMIT", 0),
        STOPPED,
    ),
    "failures add up": (patch.object(health, "_MOST_FAILURES", 10**9), STAYS),
    "remove only while idle": (
        patch.object(job_actions, "removal_for", lambda _: Action.REMOVE),
        STOPPED,
    ),
    "forced removal": (site(removal=None), STAYS),
    "stop without suspend": (
        patch.object(job_actions, "stop", stop_by_suspend_alone),
        STAYS,
    ),
    "removal of duplicates": (spare(Reason.DUPLICATE), LEAK),
    "removal of late jobs": (spare(Reason.LATE), LEAK),
    "removal of orphans": (spare(Reason.ORPHAN), LEAK),
    "identity beyond the id": (
        patch.object(identity, "owns", lambda *_: True),
        STRANGER,
    ),
    "one holder per job id": (
        patch.object(JobIdClaims, "claim", lambda *_: True),
        EXCEPTION,
    ),
    "translation of failures": (
        patch.object(site_adapter._Survivable, "__exit__", lambda *_: None),
        EXCEPTION,
    ),
    "phase follows the answer": (
        patch.object(job_phases, "lacking", never_missing),
        "invariant",
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_history_fails_without(safeguard):
    turned_off, check = SAFEGUARDS[safeguard]
    with turned_off:
        violations = filter(None, (play(seed)[1] for seed in range(HISTORIES)))
        assert check in (found for found, _ in violations)

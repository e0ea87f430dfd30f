"""The histories hold, they reach all that matters, and each safeguard is needed"""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

from tardis_resilient import clock
from tardis_resilient.adapters import overlay as overlay_adapter
from tardis_resilient.adapters import site as site_adapter
from tardis_resilient.condor.jdl import Jdl
from tardis_resilient.control.site import job_ender
from tardis_resilient.control.site.payload_guard import PayloadGuard
from tardis_resilient.core.job import actions as job_actions
from tardis_resilient.core.job import hidden, identity, payload_guard
from tardis_resilient.core.job import phases as job_phases
from tardis_resilient.core.job import status as job_status
from tardis_resilient.core.job.hidden import HiddenJobs
from tardis_resilient.core.job.site import JobIdOwners
from tardis_resilient.core.model.ads import Action
from tardis_resilient.core.model.drone import Intent
from tardis_resilient.core.model.outcome import Outcome
from tardis_resilient.core.model.reasons import Reason
from tardis_resilient.core.model.timer import EvidenceTimer
from tardis_resilient.core.orders import Orders
from tardis_resilient.core.payload import check as payload_check
from tardis_resilient.core.payload import schedds
from tardis_resilient.core.payload.running_jobs import RunningJobs
from tardis_resilient.core.payload.schedds import OverlaySchedd, OverlaySchedds
from tardis_resilient.core.startd import phases as startd_phases
from tardis_resilient.core.startd import slots
from tardis_resilient.core.startd.collectors import Collector, Round
from tardis_resilient.core.startd.round import Rounds
from tardis_resilient.core.startd.tracker import StartdTracker
from tardis_resilient.core.startd.untracked import UntrackedAds
from tardis_resilient.failures import Failure
from tardis_resilient.journal.schedule import Schedule
from tests.support import model
from tests.support.model import ModelSchedd

# These add to SCENARIOS.
from . import (  # noqa: F401
    clock_scenarios,
    ending_scenarios,
    giving_up_scenarios,
    payload_scenarios,
)
from .faults import Faults
from .history import play, reached_without_violation
from .referee import Violation
from .scenarios import SCENARIOS

pytestmark = pytest.mark.slow

HISTORIES = 900


@cache
def reached_by(scenario):
    history = SCENARIOS[scenario]()
    assert history.referee.disorder() is None
    return history.reached


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    assert reached_by(name)


@pytest.mark.parametrize(
    ("count", "fewest_strikes"),
    [(200, 2), pytest.param(HISTORIES, 10, marks=pytest.mark.matrix)],
)
def test_histories_hold_and_reach_every_fault_and_transition(count, fewest_strikes):
    reached = reached_without_violation(play, count)
    assert [kind for kind in Faults.kinds() if reached[kind] < fewest_strikes] == []
    for name in SCENARIOS:
        reached += reached_by(name)
    tables = job_phases.TRANSITIONS | startd_phases.TRANSITIONS
    transitions = {step for step, after in tables.items() if after is not None}
    assert transitions - reached.keys() == set()
    reasons = {key[1] for key in reached if isinstance(key, tuple)}
    assert set(Reason) - reasons == set()


@pytest.mark.parametrize("name", ["referee.py", "account_referee.py", "shown.py"])
def test_referee_imports_nothing_of_the_product(name):
    assert "tardis_resilient" not in Path(__file__).with_name(name).read_text()


def setting(adapter, parse, **values):
    original = getattr(adapter, parse)
    return patch.object(adapter, parse, lambda *a: replace(original(*a), **values))


def site(**values):
    return setting(site_adapter, "site_settings", **values)


def overlay(**values):
    return setting(overlay_adapter, "overlay_settings", **values)


def spare(spared, ask=PayloadGuard.ask):
    def ask_about_the_others(self, site, actions, since):
        return ask(self, site, [a for a in actions if a.reason is not spared], since)

    return patch.object(PayloadGuard, "ask", ask_about_the_others)


async def failure_as_empty_queue(self, scope, queue=ModelSchedd.queue):
    try:
        return await queue(self, scope)
    except Failure:
        return []


def evidence_of_any_collector(self, listed_by, evidence=Round.evidence):
    return evidence(self, self.addresses)


def never_stopped(self, drone, intent, reason, raise_intent=Outcome.raise_intent):
    if (intent, reason) != (Intent.STOP, Reason.STOP_ASKED):
        raise_intent(self, drone, intent, reason)


def judge_only_suspects(self, startd, out, judge=Rounds.judge):
    return startd.phase is startd_phases.RELEASED or judge(self, startd, out)


def never_missing(job, window, out, **_):
    job.absence.add(out.now)


def add_without_lease(self, host, address, lease, add=RunningJobs.add):
    add(self, host, address)


def combine_dead_and_living(ads):
    return slots.combine([ad._replace(started=0) for ad in ads])


WITHOUT_ONE_ROW = dict(job_phases.TRANSITIONS)
del WITHOUT_ONE_ROW[job_phases.QUEUED, Reason.BACK_IN_QUEUE]

STOPPED, STAYS = "healthy drone stopped", "dead drone stays"
LEAK, EXCEPTION, STRANGER = "not one to one", "exception", "stranger"
GIVEN_UP, KILLED = "given up with a payload", "payload killed"
#: How to turn each off, the check that then fails, and a seed at which it does. After
#: a change to the faults, the search goes on from that seed: put in the one it finds.
SAFEGUARDS = {
    "the overlay's schedds": (
        patch.object(RunningJobs, "leases_on", lambda *_: []),
        GIVEN_UP,
        14,
    ),
    "the payload guard": (
        patch.object(payload_guard, "_is_harmless", lambda *_: True),
        KILLED,
        31,
    ),
    "memory of schedds": (patch.object(schedds, "_FORGET_AFTER", -1), GIVEN_UP, 47),
    "silence ends": (
        patch.object(OverlaySchedd, "silent_until", lambda *_, **__: None),
        STAYS,
        32,
    ),
    "the ad vouches for the job": (
        patch.object(StartdTracker, "renews_ad", lambda *_: False),
        STOPPED,
        19,
    ),
    "timers pause": (
        patch.object(EvidenceTimer, "skip_outage", lambda self, *_: self.reset()),
        STAYS,
        58,
    ),
    "grace.limit": (overlay(limit=None), STAYS, 75),
    "overlay absence debounce": (overlay(absence=0), STOPPED, 125),
    "overlay absence ends": (overlay(absence=10**9, limit=None), STAYS, 0),
    "collector warm-up": (
        patch.object(Collector, "is_trusted", lambda *_: True),
        STOPPED,
        49,
    ),
    "mass absence": (overlay(mass_absence=None), STOPPED, 2),
    "status from the registry": (
        patch.object(StartdTracker, "restore", lambda *_: None),
        STOPPED,
        6,
    ),
    "Owner counts as missing": (
        patch.object(startd_phases, "slot_status", lambda _: startd_phases.AVAILABLE),
        STAYS,
        1,
    ),
    "job absence debounce": (site(absence=0), STOPPED, 201),
    "failure is no empty queue": (
        patch.object(ModelSchedd, "queue", failure_as_empty_queue),
        STOPPED,
        2,
    ),
    "grace for held jobs": (site(held=0), STOPPED, 22),
    "patience with spooling": (
        patch.object(job_status, "_SPOOLING_LIMIT", 0),
        STOPPED,
        4,
    ),
    "failures add up": (patch.object(job_status, "MOST_FAILURES", 10**9), STAYS, 67),
    "forced removal": (site(removal=None), STAYS, 0),
    "stop without suspend": (
        patch.object(Outcome, "raise_intent", never_stopped),
        STAYS,
        0,
    ),
    "removal of duplicates": (spare(Reason.DUPLICATE), LEAK, 1),
    "removal of late jobs": (spare(Reason.LATE), LEAK, 26),
    "removal of orphans": (spare(Reason.ORPHAN), LEAK, 31),
    "identity beyond the id": (
        patch.object(identity, "owns", lambda *_: True),
        STRANGER,
        24,
    ),
    "one holder per job id": (
        patch.object(JobIdOwners, "id_for_tardis", lambda _, job: job.id),
        EXCEPTION,
        25,
    ),
    "translation of failures": (
        patch.object(site_adapter._Survivable, "__exit__", lambda *_: None),
        EXCEPTION,
        1,
    ),
    "pauses": (patch.object(Orders, "paused", lambda *_: False), "pause ignored", 1),
    "drain orders": (patch.object(Orders, "pass_on_drain", lambda *_: None), STAYS, 18),
    "each transition is listed": (
        patch.dict(job_phases.TRANSITIONS, WITHOUT_ONE_ROW, clear=True),
        "unknown transition",
        0,
    ),
    "only an idle or running job is steady": (
        patch.object(job_actions, "_stays_as_it_is", lambda _: True),
        "invariant",
        0,
    ),
    "phase follows the answer": (
        patch.object(job_phases, "not_in_queue", never_missing),
        "invariant",
        3,
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_history_fails_without(safeguard):
    turned_off, check, known_seed = SAFEGUARDS[safeguard]
    with turned_off:
        for seed in range(known_seed, known_seed + HISTORIES):
            if (violation := play(seed)[1]) and violation[0] == check:
                print(f"It fails at seed {seed}")
                return
    pytest.fail(f"no history fails the check {check!r}")


#: for what few drawn histories need: how to turn each off, and the scenario that fails
RARER_SAFEGUARDS = {
    "the payload guard for grid jobs": (
        patch.object(Jdl, "is_grid", False),
        "grid_job_shows_as_idle_and_has_no_ad",
    ),
    "the ad of an idle job": (
        patch.object(payload_guard, "_runs_unseen", lambda *_: False),
        "routed_job_shows_as_idle",
    ),
    "remove only while idle": (
        patch.object(job_actions, "removal_for", lambda _: Action.REMOVE),
        "job_starts_as_it_is_removed",
    ),
    "a new run": (
        patch.object(StartdTracker, "job_started_again", lambda *_: None),
        "job_starts_again_while_missing_or_released",
    ),
    "a collector that had the ad": (
        patch.object(Round, "evidence", evidence_of_any_collector),
        "only_collector_that_had_the_drones_is_down",
    ),
    "hidden jobs": (
        patch.object(HiddenJobs, "update", lambda *_: None),
        "queries_do_not_show_the_jobs_that_we_submit",
    ),
    "unknown schedds": (
        patch.object(OverlaySchedds, "may_be_unlisted", False),
        "tardis_restarts_and_no_collector_names_the_schedds",
    ),
    "the lease": (
        patch.object(RunningJobs, "add", add_without_lease),
        "schedd_is_down_for_most_of_a_long_lease",
    ),
    "the default lease": (
        patch.object(payload_check, "DEFAULT_LEASE", 0),
        "schedd_is_down_and_only_the_last_ad_showed_its_payload",
    ),
    "the clock stands still with us": (
        patch.object(clock, "watch", lambda *_: None),
        "tardis_is_stopped_while_it_waits_for_a_schedd",
    ),
    "a standstill voids the answers": (
        patch.object(OverlaySchedds, "stood_still", lambda *_: None),
        "machine_is_suspended_while_an_answer_is_on_its_way",
    ),
    "a standstill voids the payload check": (
        patch.object(job_ender, "standstills", lambda: 0),
        "tardis_is_stopped_between_the_check_and_the_suspend",
    ),
    "a pause runs on our clock": (
        patch.object(Schedule, "_has_to_move", lambda *_: False),
        "date_steps_in_a_pause",
    ),
    "superseded startds": (
        patch.object(model, "combine", combine_dead_and_living),
        "job_runs_again_beside_its_stale_ad",
    ),
    "all slots count": (
        patch.object(model, "combine", lambda ads: ads[0]),
        "payload_runs_in_the_second_slot",
    ),
    "Drained is checked if there are several startds": (
        patch.object(StartdTracker, "_is_really_drained", lambda *_: True),
        "busy_startd_is_late_with_its_update_beside_a_new_one",
    ),
    "former startds": (
        patch.object(startd_phases, "with_former_startds", lambda ad, _: ad),
        "busy_startd_is_cut_off_beside_an_idle_one",
    ),
    "ads of startds that TARDIS does not ask about": (
        patch.object(UntrackedAds, "get", lambda *_: None),
        "job_shows_as_idle_and_its_unnamed_slot_loses_its_ad",
    ),
    "a pause takes back a given-up drone": (
        patch.object(StartdTracker, "restart_windows", lambda *_: None),
        "pause_begins_before_tardis_hears_of_a_given_up_drone",
    ),
    "the payload check goes on until TARDIS asks": (
        patch.object(Rounds, "judge", judge_only_suspects),
        "payload_shows_before_tardis_hears_of_a_given_up_drone",
    ),
    "grace.suspended": (
        site(suspended=0),
        "site_suspends_a_working_drone_for_four_minutes",
    ),
    "the wait for a hidden job ends": (
        patch.object(hidden, "_FIRST_WAIT", math.inf),
        "spool_is_lost_with_a_hidden_job",
    ),
}


@pytest.mark.parametrize("safeguard", RARER_SAFEGUARDS)
def test_scenario_fails_without(safeguard):
    turned_off, name = RARER_SAFEGUARDS[safeguard]
    with turned_off, pytest.raises(Violation):
        SCENARIOS[name]()

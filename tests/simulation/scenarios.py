"""Histories that are written out, for what went wrong once or is rarely drawn.

The referee watches them as it does the drawn ones.
"""

import asyncio
from dataclasses import replace
from unittest.mock import patch

from tardis.exceptions.tardisexceptions import TardisResourceStatusUpdateFailed

from tardis_resilient.core.model.drone import JobPhase
from tardis_resilient.core.model.reasons import Reason
from tardis_resilient.failures import Failure, Refused
from tardis_resilient.testing import daemon
from tests.support.clock import now
from tests.support.statuses import COMPLETED, HELD, IDLE, REMOVED
from tests.support.tardis import metric

from .history import History
from .layout import LARGE, SMALL, Layout, ScheddLayout
from .world import drone_of

SCENARIOS = {}
MINUTE, HOUR = 60, 3600


def scenario(schedd=None, **layout):
    """Its drones are ordered by hand, and its idle jobs start at once"""

    def register(script):
        async def play(history):
            history.world.free_slots = 1
            await script(history, history.world.schedds[0])
            await history.settle()

        plain = Layout(wanted=0, schedds=[ScheddLayout(**schedd or {})])
        given = replace(plain, **layout)
        SCENARIOS[script.__name__] = lambda: History(0, given).run(play)
        return script

    return register


async def reach(history, state, *drones, limit=HOUR):
    states = history.registry.state
    await history.advance(1)
    return await history.until(lambda: {*map(states, drones)} == {state}, limit)


async def launch(history, count=1, kind=None):
    await reach(history, "Available", *(drones := history.order(count, kind)))
    return drones


def die(history, startd):
    """Kill the startd, drop its ads, and tell the referee that its drone is to end."""
    history.world.kill(startd)
    history.world.drop_ads(history.referee.doom(startd.drone))


def lose_queue(history, schedd):
    jobs = list(schedd.jobs.values())
    schedd.lose_queue()
    for job in jobs:
        history.referee.job_lost(job)


def attributes(uuid):
    """For direct calls. Without times, the drone counts as just made."""
    return daemon.attributes(uuid) | {"created": None, "updated": None}


def logged(history, text):
    return [line for line in history.log if text in line]


def pause():
    return metric("backoff_seconds", site="Site", machine_type="small")


def break_pilot(history, schedd, status=COMPLETED, exit_code=1):
    def pilot(job):
        job.move(status, exit_code=exit_code)
        history.referee.job_lost(job)

    schedd.new_notes = {"pilot": pilot}


# Jobs without tags


@scenario(inherited=1)
async def untagged_job_that_looks_gone_after_its_removal(history, schedd):
    """Were its drone forgotten on that one answer, a restart would leak the job"""
    (job,) = schedd.jobs.values()
    job.lingers = (REMOVED,)
    job.move(REMOVED)
    await reach(history, "Cleanup", history.referee.job_lost(job))
    schedd.history_works, schedd.blind_until = False, now() + 100
    await history.advance(130)
    await history.restart()


@scenario(inherited=1, stock_names_drone=False)
async def stranger_gets_the_id_of_an_untagged_job(history, schedd):
    await history.advance(5 * MINUTE)
    lose_queue(history, schedd)
    schedd.add([{}])
    await history.advance(1)
    await history.restart()


@scenario()
async def stranger_gets_the_id_of_a_young_drone(history, schedd):
    """Within ten minutes of its creation, but the JDL would have named the drone"""
    (drone,) = await launch(history)
    history.daemon.cancel(drone)
    lose_queue(history, schedd)
    schedd.add([{}])
    await history.restart()


@scenario()
async def stranger_with_the_id_shows_in_a_slow_answer(history, schedd):
    """Its age then fits an earlier submit too"""
    history.order()
    await history.advance(100)
    lose_queue(history, schedd)
    schedd.history_works, schedd.latency = False, 50
    (stranger,) = schedd.add([{}])
    await history.restart()
    await history.advance(HOUR)
    assert not history.registry.rows and stranger in schedd.jobs


# Drones that keep failing


@scenario()
async def holds_of_one_job_add_up(history, schedd):
    def pilot(job):
        job.move(HELD)
        job.notes["release"] = now() + 200

    schedd.new_notes = {"pilot": pilot}
    (drone,) = map(history.referee.doom, history.order())
    assert await reach(history, "Down", drone) < 20 * MINUTE
    assert schedd.history[0].interruptions < 5


@scenario()
async def failures_between_two_queries_add_up(history, schedd):
    schedd.new_notes = {"pilot": lambda job: job.requeue(exit_code=7)}
    (drone,) = map(history.referee.doom, history.order())
    assert await reach(history, "Down", drone) < 15 * MINUTE
    assert pause()
    assert logged(history, "queued for another try; it exited with code 7")


async def _joins_and_exits_again_and_again(history, schedd, exit_code):
    """Gives the drone's state in the end"""
    (drone,) = await launch(history)
    (job,) = schedd.jobs.values()
    for _ in range(8):
        history.world.free_slots = 0
        history.referee.excuse(drone)
        job.requeue(exit_code)
        await history.advance(2 * MINUTE)
        if job.status is not IDLE or history.registry.state(drone) != "Booting":
            break
        history.world.free_slots = 1
        await reach(history, "Available", drone)
    return history.registry.state(drone)


@scenario()
async def failures_after_joining_add_up(history, schedd):
    assert await _joins_and_exits_again_and_again(history, schedd, 1) != "Available"
    assert pause()


@scenario()
async def clean_exits_after_joining_are_no_failures(history, schedd):
    assert await _joins_and_exits_again_and_again(history, schedd, 0) == "Available"
    assert not logged(history, "Backoff") + logged(history, "Post-mortem")


@scenario()
async def holds_before_a_sound_run_are_forgotten(history, schedd):
    (drone,) = await launch(history)
    (job,) = schedd.jobs.values()
    for _ in range(8):
        job.move(HELD)
        job.notes["release"] = now() + 200
        await history.advance(30 * MINUTE)
    assert (history.registry.state(drone), pause()) == ("Available", 0)


async def _ends_unjoined(history, schedd, told, *end):
    break_pilot(history, schedd, *end)
    await reach(history, "Down", *history.order(5))
    assert pause() == MINUTE
    assert len(logged(history, told)) == 5


@scenario()
async def pilot_that_exits_cleanly_at_once_is_broken(history, schedd):
    told = "exited with code 0 after 0s, without having joined"
    await _ends_unjoined(history, schedd, told, COMPLETED, 0)


@scenario()
async def job_that_is_removed_at_once_is_broken(history, schedd):
    told = "was removed after 0s, without having joined"
    await _ends_unjoined(history, schedd, told, REMOVED)


@scenario({"history_works": False})
async def early_end_is_noticed_without_a_history(history, schedd):
    await _ends_unjoined(history, schedd, "no history says how", COMPLETED, 0)


@scenario()
async def early_ends_after_joining_or_by_our_hand_are_not_broken(history, schedd):
    await launch(history, 6)
    for job in list(schedd.jobs.values()):
        job.move(COMPLETED)
        history.referee.job_lost(job)
    history.world.free_slots = 0
    await reach(history, "Booting", *(idle := history.order(6)))
    for drone in idle:
        history.daemon.cancel(drone)
    await reach(history, "Down", *idle)
    assert not logged(history, "Backoff") + logged(history, "Post-mortem")


async def _back_off(history, schedd):
    """Gives 50 drones that wait, after the JDL has been mended"""
    break_pilot(history, schedd)
    history.order(5)
    await history.until(pause)
    schedd.new_notes, schedd.history = {}, []
    waiting = history.order(50)
    await history.advance(1)
    return waiting


@scenario()
async def cancelled_drones_get_no_turn_in_a_backoff(history, schedd):
    for drone in await _back_off(history, schedd):
        history.daemon.cancel(drone)
    assert await reach(history, "Available", *history.order(10)) < 25 * MINUTE
    assert len(schedd.history) <= 1


@scenario()
async def cancelled_drones_get_no_job_when_a_backoff_ends(history, schedd):
    waiting = await _back_off(history, schedd)
    for drone in waiting[2:]:
        history.daemon.cancel(drone)
    assert await reach(history, "Available", *waiting[:2]) < 25 * MINUTE
    assert schedd.history == []


@scenario()
async def trial_that_stays_idle_gives_way(history, schedd):
    first, *waiting = await _back_off(history, schedd)
    await history.until(lambda: history.world.live_jobs(first))
    (trial,) = history.world.live_jobs(first)
    trial.notes["pilot"] = lambda job: setattr(job, "status", IDLE)
    await reach(history, "Available", *waiting, limit=2 * HOUR)
    del trial.notes["pilot"]


# Phases that need an exit


@scenario({"suspend": "fails"}, overlay_schedds=0)
async def removal_follows_a_suspend_that_fails(history, schedd):
    (drone,) = await launch(history)
    history.daemon.cancel(drone)
    await reach(history, "Down", drone)


@scenario()
async def job_that_is_held_again_after_each_removal_is_forced_out(history, schedd):
    schedd.repeat = 1
    history.world.free_slots = 0
    (drone,) = history.order()
    await history.advance(2)
    for job in schedd.jobs.values():  # its own, and a second one
        job.held_after_removal = True
        job.move(HELD)
    took = await reach(history, "Down", history.referee.doom(drone), limit=2 * HOUR)
    assert HOUR < took < HOUR + 15 * MINUTE
    assert not schedd.jobs
    assert len(logged(history, "Removed second jobs")) <= 2


@scenario({"lingers": (COMPLETED,)})
async def completed_job_cannot_be_cleared_for_a_while(history, schedd):
    (drone,) = await launch(history)
    (job,) = schedd.jobs.values()
    schedd.forbidden = True
    job.move(COMPLETED)
    await reach(history, "Cleanup", history.referee.job_lost(job))
    schedd.forbidden = False
    await reach(history, "Down", drone)


@scenario({"history_works": False})
async def lost_job_ends_although_every_other_query_fails(history, schedd):
    (drone,) = await launch(history)
    schedd.flaky_until = now() + 2 * HOUR
    lose_queue(history, schedd)
    await reach(history, "Down", drone)


@scenario()
async def startd_that_comes_and_goes_while_the_schedd_is_down(history, schedd):
    """TARDIS never hears that it was Available, and ignores NotAvailable until then"""
    (drone,) = history.order()
    await reach(history, "Integrating", drone)
    schedd.down_until = now() + HOUR
    await history.advance(10 * MINUTE)
    (startd,) = history.world.startds.values()
    die(history, startd)
    await history.advance(HOUR)


@scenario()
async def ad_returns_after_the_window_but_before_tardis_asks(history, schedd):
    (drone,) = await launch(history)
    schedd.down_until = now() + HOUR
    await history.advance(5 * MINUTE)
    history.faults.silence(*history.world.startds.values(), now() + 30 * MINUTE)
    await history.advance(HOUR)
    assert history.registry.state(drone) == "Available"


@scenario()
async def suspect_returns_while_tardis_does_not_ask(history, schedd):
    (drone,) = await launch(history)
    (startd,) = history.world.startds.values()
    history.world.employ(startd, 2 * HOUR)
    history.daemon.cancel(drone)
    await reach(history, "Draining", drone)
    schedd.down_until = now() + HOUR
    history.faults.silence(startd, now() + 30 * MINUTE)
    await history.advance(HOUR + 10 * MINUTE)
    assert history.registry.state(drone) == "Draining"
    assert not logged(history, "now NotAvailable")


@scenario()
async def ended_job_returns_before_tardis_asks(history, schedd):
    agent, drone = history.daemon.agents[SMALL], attributes("d")
    await agent.deploy_resource(drone)
    schedd.blind_until = now() + 10 * MINUTE
    await history.advance(12 * MINUTE)
    assert (await agent.resource_status(drone)).resource_status.name == "Running"
    schedd.jobs.clear()


@scenario(orphans="remove", overlay_schedds=0)
async def orphan_is_removed_once_we_have_known_it_for_its_grace(history, schedd):
    (orphan,) = schedd.add([{"uuid": "unknown", "site": "Site"}])
    schedd.jobs[orphan].queued -= 86400
    assert 10 * MINUTE < await history.until(lambda: not schedd.jobs) < 12 * MINUTE


# A configuration that does not fit the registry


@scenario(routes={SMALL: 0, LARGE: 0}, orphans="remove")
async def machine_type_is_dropped_and_ids_start_again(history, schedd):
    dropped = await launch(history, 7, LARGE)
    site = history.daemon.config["Site"]
    site["MachineTypes"].remove("large")
    await history.restart()
    await history.advance(HOUR)
    assert len(schedd.jobs) == 7
    (line,) = logged(history, "Nothing manages")
    assert all(drone in line for drone in dropped)
    lose_queue(history, schedd)
    await launch(history, 2)
    site["MachineTypes"].append("large")
    await history.restart()


@scenario(routes={SMALL: 0, LARGE: 0})
async def no_id_is_told_before_the_registry_is_read(history, schedd):
    await launch(history, 1, LARGE)
    site = history.daemon.config["Site"]
    site["MachineTypes"].remove("large")
    lose_queue(history, schedd)
    history.registry.unreadable_until = now() + 30 * MINUTE
    await history.restart()
    await history.advance(1)
    await launch(history)
    site["MachineTypes"].append("large")
    await history.restart()


@scenario(routes={SMALL: 0, LARGE: 0}, orphans="remove")
async def machine_type_is_listed_twice(history, schedd):
    history.daemon.config["Site"]["MachineTypes"].append("small")
    await history.restart()
    await history.advance(1)
    drones = await launch(history, 2, LARGE) + history.order(2, SMALL)
    await history.advance(0.5)
    await history.restart()  # TARDIS now requests a job for each twice
    await history.advance(HOUR)
    assert sorted(map(drone_of, schedd.jobs.values())) == drones
    assert not logged(history, "Orphans") + schedd.history


@scenario(routes={SMALL: 0, LARGE: 1}, schedds=[ScheddLayout(), ScheddLayout()])
async def schedds_of_one_name_have_a_series_each(history, schedd):
    history.world.schedds[1].label = schedd.label
    await history.restart()
    await history.advance(MINUTE)
    schedd.down_until = now() + 3 * HOUR
    await history.advance(2 * HOUR)
    assert metric("answer_age_seconds", target="s0") >= 2 * HOUR
    assert metric("answer_age_seconds", target="s0 (for Site)") <= MINUTE
    schedd.down_until = -1


# Ids that come again


@scenario()
async def id_stays_taken_while_tardis_waits_for_the_overlay(history, schedd):
    """Between Deleted and Down, TARDIS asks the batch system once more"""
    (lost,) = await launch(history)
    lose_queue(history, schedd)
    await history.advance(MINUTE)
    status = history.daemon.overlay.get_machine_status

    async def slowly(drone_uuid):
        ended = history.reached[JobPhase.MISSING, Reason.MISSING_TOO_LONG]
        await asyncio.sleep(20 * MINUTE if drone_uuid == lost and ended else 0)
        return await status(drone_uuid)

    history.daemon.overlay.get_machine_status = slowly
    await history.advance(5 * MINUTE)
    await launch(history)


@scenario()
async def two_drones_with_one_id_are_removed_together(history, schedd):
    agent, drones = (
        history.daemon.agents[SMALL],
        [attributes("lost"), attributes("new")],
    )
    for drone in drones:
        schedd.lose_queue()
        await agent.deploy_resource(drone)
    schedd.forbidden = True
    ends = map(agent.terminate_resource, drones)
    lost, new = await asyncio.gather(*ends, return_exceptions=True)
    assert lost is None and isinstance(new, TardisResourceStatusUpdateFailed)
    schedd.jobs.clear()


# Jobs that come unannounced


@scenario()
async def submit_commits_hours_after_a_restart(history, schedd):
    with patch.object(schedd, "submit", side_effect=Failure("connection lost")):
        await reach(history, "Booting", *(drones := history.order()))
    await history.restart()
    await reach(history, "Down", *drones)
    await history.advance(3 * HOUR)
    schedd.add([{"uuid": drones[0], "site": "Site"}])


@scenario()
async def refused_submit_has_made_a_job(history, schedd):
    """As when an executor sends it twice, and the second is over the limit"""
    submit = schedd.submit

    async def commit_and_refuse(*arguments):
        await submit(*arguments)
        raise Refused("too many")

    with patch.object(schedd, "submit", commit_and_refuse):
        await launch(history)


@scenario({"history_works": False})
async def second_job_takes_over_from_a_lost_one(history, schedd):
    """Here TARDIS is slow to ask, so the job may already count as ended"""
    agent, drone = history.daemon.agents[SMALL], attributes("d")
    await agent.deploy_resource(drone)
    for gap in (70, 10 * MINUTE):
        schedd.jobs.clear()
        await history.advance(gap)
        (second,) = schedd.add([{"uuid": "d", "site": "Site"}])
        await history.advance(70)
        assert (await agent.resource_status(drone)).remote_resource_uuid == second
    schedd.jobs.clear()


@scenario()
async def deploy_is_repeated_after_a_submit_that_came_to_nothing(history, schedd):
    agent, drone = history.daemon.agents[SMALL], attributes("d")
    with patch.object(schedd, "submit", side_effect=Failure("connection lost")):
        for gap in (40, 10 * MINUTE):  # in doubt, and then ended
            assert (await agent.deploy_resource(drone)).remote_resource_uuid is None
            await history.advance(gap)
    assert (await agent.deploy_resource(drone)).remote_resource_uuid == "1.0"
    schedd.jobs.clear()

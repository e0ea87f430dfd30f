"""Written histories of leases, of several startds, and of jobs that only seem to end"""

import math

from tests.support.clock import now
from tests.support.statuses import IDLE

from .ending_scenarios import at_work, shows_as_idle
from .scenarios import (
    HOUR,
    MINUTE,
    die,
    launch,
    logged,
    lose_queue,
    pause,
    reach,
    scenario,
)


async def goes_down(history, drone, within):
    deadline = now() + within
    while history.registry.state(drone) != "Down":
        if now() > deadline:
            history.referee.violate("dead drone stays", drone)
        await history.advance(MINUTE)


async def cut_off(history, seconds):
    """Gives the startd of a busy drone, which loses its ad for that long"""
    _, startd = await at_work(history)
    history.faults.silence(startd, history.faults.until(seconds))
    history.referee.excuse(startd.drone)
    return startd


# Leases


@scenario()
async def schedd_is_down_for_most_of_a_long_lease(history, schedd):
    startd = await cut_off(history, 4 * HOUR)
    history.world.employ(startd, 2 * HOUR, lease=3 * HOUR)
    await history.until(lambda: logged(history, "Kept by a payload"))
    history.world.overlay_schedds[0].down_until = now() + 170 * MINUTE
    await history.advance(169 * MINUTE)
    assert startd.payload
    await goes_down(history, startd.drone, within=15 * MINUTE)


@scenario()
async def schedd_is_down_and_only_the_last_ad_showed_its_payload(history, schedd):
    startd = await cut_off(history, 4 * HOUR)
    history.world.overlay_schedds[0].down_until = now() + 39 * MINUTE
    await history.advance(HOUR)
    assert startd.payload


@scenario()
async def schedd_stays_down_beyond_the_lease(history, schedd):
    startd = await cut_off(history, 4 * HOUR)
    await history.until(lambda: logged(history, "Kept by a payload"))
    history.world.overlay_schedds[0].down_until = history.faults.until(3 * HOUR)
    await goes_down(history, startd.drone, within=50 * MINUTE)


@scenario(overlay_schedds=100)
async def dead_drone_waits_once_for_thirty_frozen_schedds(history, schedd):
    history.world.has_users = False
    (drone,) = await launch(history)
    for overlay_schedd in history.world.overlay_schedds[:90:3]:
        overlay_schedd.frozen_until = history.faults.until(40 * MINUTE)
    die(history, *history.world.startds.values())
    assert 30 * MINUTE < await reach(history, "ShutDown", drone) < 35 * MINUTE


# Several startds


@scenario(overlay_schedds=0)
async def job_runs_again_beside_its_stale_ad(history, schedd):
    (drone,) = await launch(history)
    ((job, killed),) = history.world.startds.items()
    history.world.kill(killed)
    await history.advance(1)
    history.world.start(job)
    await history.advance(3 * MINUTE)
    history.daemon.cancel(drone)
    await goes_down(history, drone, within=12 * MINUTE)
    assert killed.ad_at(history.world.collectors[0])


async def _cancel_beside_a_second_startd(history, hide, restart=False):
    job, busy = await at_work(history)
    history.world.has_users = False
    await history.until(lambda: busy.next_update > now() + 250)
    await history.advance(2)
    history.world.second_startds[job] = idle = history.world.new_startd(job)
    history.world.advertise(idle)
    hide(busy)
    await history.advance(MINUTE)
    history.daemon.cancel(busy.drone)
    if restart:
        await history.restart()
    await history.until(lambda: not busy.payload)
    assert idle.draining


@scenario()
async def busy_startd_is_late_with_its_update_beside_a_new_one(history, schedd):
    def delay_update(startd):
        startd.next_update += 10 * MINUTE

    await _cancel_beside_a_second_startd(history, delay_update)


@scenario(slots_name_drone=False)
async def busy_startd_is_cut_off_beside_an_idle_one(history, schedd):
    await _cancel_beside_a_second_startd(
        history, lambda startd: history.faults.silence(startd, math.inf)
    )


@scenario()
async def tardis_restarts_while_one_of_two_startds_is_cut_off(history, schedd):
    await _cancel_beside_a_second_startd(
        history, lambda startd: history.faults.silence(startd, math.inf), restart=True
    )


@scenario(slots=2, slots_name_drone=False)
async def payload_runs_in_the_second_slot(history, schedd):
    _, startd = await at_work(history, HOUR)
    while startd.payload.slot != 2:
        history.world.employ(startd, HOUR)
    history.daemon.cancel(startd.drone)
    assert await reach(history, "Down", startd.drone, limit=2 * HOUR) > 50 * MINUTE


# Jobs


@scenario()
async def site_suspends_a_working_drone_for_four_minutes(history, schedd):
    job, startd = await at_work(history, 20 * MINUTE)
    history.faults.suspend(job, 4 * MINUTE)
    await history.advance(HOUR)
    assert history.registry.state(startd.drone) == "Available"


@scenario(overlay_schedds=0)
async def idle_drones_leave_by_themselves(history, schedd):
    await launch(history, 6)
    await reach(history, "Down", *history.faults.do_let_idle_drones_leave())
    assert not pause() and not logged(history, "Post-mortem")


async def _lose_a_hidden_job(history, schedd):
    history.world.free_slots, schedd.retags = 0, "Elsewhere"
    (drone,) = history.order()
    await history.advance(2 * MINUTE)
    assert [job.status for job in schedd.jobs.values()] == [IDLE]
    lose_queue(history, schedd)
    schedd.retags = None
    return drone


@scenario()
async def spool_is_lost_with_a_hidden_job(history, schedd):
    drone = await _lose_a_hidden_job(history, schedd)
    await goes_down(history, drone, within=70 * MINUTE)


@scenario()
async def stranger_gets_the_id_of_a_hidden_job_before_a_standstill(history, schedd):
    drone = await _lose_a_hidden_job(history, schedd)
    schedd.add([{}])
    history.stand_still(20 * MINUTE)
    await goes_down(history, drone, within=70 * MINUTE)


@scenario(grid=True, slots_name_drone=False)
async def job_shows_as_idle_and_its_unnamed_slot_loses_its_ad(history, schedd):
    startd = await shows_as_idle(history, schedd)
    history.faults.silence(startd, math.inf)
    await history.advance(2 * MINUTE)
    history.daemon.cancel(startd.drone)
    await reach(history, "Down", startd.drone, limit=2 * HOUR)

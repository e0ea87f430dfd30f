"""Written histories in which there is cause to end a drone, and it may be at work"""

import asyncio
import math

from tests.support.clock import now
from tests.support.statuses import HELD, IDLE, RUNNING

from .layout import CollectorLayout, ScheddLayout, Windows
from .scenarios import HOUR, MINUTE, launch, logged, reach, scenario

SECONDS = Windows(absence=1, collector_warmup=1, site_absence=1, orphan=1)


async def at_work(history, seconds=2 * HOUR):
    """Gives a drone's job and startd, once its ad shows a payload"""
    await launch(history)
    ((job, startd),) = history.world.startds.items()
    history.world.employ(startd, seconds)
    await history.advance(5 * MINUTE)
    return job, startd


async def shows_as_idle(history, schedd):
    """Gives the startd of a Booting drone, which has a payload"""
    history.world.free_slots = 0
    await reach(history, "Booting", *history.order())
    (job,) = schedd.jobs.values()
    history.world.start(job, lag=3 * HOUR)
    history.world.employ(startd := history.world.startds[job], HOUR)
    await history.advance(5 * MINUTE)
    return startd


# The gate


@scenario(grid=True)
async def grid_job_shows_as_idle_and_has_no_ad(history, schedd):
    startd = await shows_as_idle(history, schedd)
    history.faults.silence(startd, math.inf)
    await history.advance(2 * MINUTE)
    history.daemon.cancel(startd.drone)
    assert await reach(history, "Down", startd.drone, limit=2 * HOUR) > 50 * MINUTE


@scenario()
async def routed_job_shows_as_idle(history, schedd):
    history.daemon.cancel((startd := await shows_as_idle(history, schedd)).drone)
    await history.until(lambda: startd.draining, limit=3 * MINUTE)


@scenario()
async def job_starts_as_it_is_removed(history, schedd):
    history.world.free_slots = 0
    await reach(history, "Booting", *history.order())
    await history.faults.do_cancel_drone_as_it_starts()


@scenario()
async def idle_and_drained_drones_ask_no_overlay_schedd(history, schedd):
    drones = await launch(history)
    history.world.free_slots = 0
    await reach(history, "Booting", *(idle := history.order()))
    for drone in drones + idle:
        history.daemon.cancel(drone)
    await reach(history, "Down", *drones, *idle, limit=3 * HOUR)
    await history.advance(HOUR)
    assert not history.world.overlay_schedds[0].calls


@scenario()
async def idle_second_job_goes_without_a_drain(history, schedd):
    job, startd = await at_work(history)
    history.world.free_slots = 0
    schedd.add([{"uuid": job.uuid, "site": job.site}])
    await history.until(lambda: len(schedd.jobs) == 1, limit=2 * MINUTE)
    assert not startd.draining


@scenario()
async def ad_that_a_held_job_left_behind_does_not_keep_it(history, schedd):
    job, startd = await at_work(history)
    history.world.kill(history.world.startds.pop(job))
    await history.advance(2 * MINUTE)
    job.move(HELD)
    assert await reach(history, "Down", history.referee.job_lost(job)) < 10 * MINUTE
    assert startd.ad_at(history.world.collectors[0]).slot.payloads


@scenario(windows=SECONDS)
async def released_drone_comes_back_and_gets_work(history, schedd):
    """TARDIS never asks the overlay again: the last veto is the gate's"""
    (drone,) = await launch(history)
    (startd,) = history.world.startds.values()
    history.world.has_users = False
    history.world.employ(startd, 1)
    history.faults.silence(startd, math.inf)
    await reach(history, "ShutDown", drone)
    schedd.down_until = now() + 10 * MINUTE
    startd.silent_until = -1
    history.world.employ(startd, HOUR)
    assert await reach(history, "Down", drone, limit=2 * HOUR) > HOUR
    assert startd.draining


@scenario(windows=Windows(absence=HOUR, orphan=1), orphans="remove")
async def silent_overlay_schedd_delays_no_idle_orphan(history, schedd):
    history.world.overlay_schedds[0].frozen_until = now() + 2 * HOUR
    history.world.free_slots = 0
    (running,) = schedd.add([{"uuid": "running", "site": "Site"}])
    schedd.jobs[running].move(RUNNING)
    await history.advance(5 * MINUTE)
    schedd.add([{"uuid": "idle", "site": "Site"}])
    await history.until(lambda: [*schedd.jobs] == [running], limit=3 * MINUTE)
    assert 50 * MINUTE < await history.until(lambda: not schedd.jobs) < HOUR


@scenario(orphans="remove")
async def overlay_schedd_is_slower_than_the_refresh(history, schedd):
    history.world.overlay_schedds[0].latency = 100
    schedd.add([{"uuid": "orphan", "site": "Site"}])
    await history.until(lambda: history.world.startds)
    (startd,) = history.world.startds.values()
    history.world.kill(startd)
    await history.until(lambda: not schedd.jobs, limit=20 * MINUTE)


@scenario(orphans="remove")
async def silence_at_the_gate_is_logged_once(history, schedd):
    history.world.overlay_schedds[0].down_until = history.faults.until(HOUR)
    schedd.add([{"uuid": "orphan", "site": "Site"}])
    await history.until(lambda: history.world.startds)
    history.world.kill(*history.world.startds.values())
    await history.until(lambda: not schedd.jobs, limit=30 * MINUTE)
    assert len(logged(history, "No answer from the overlay's")) == 1


@scenario(overlay_schedds=0)
async def dead_drones_do_not_wait_for_each_others_drains(history, schedd):
    history.daemon.config["BatchSystem"]["mass_absence"] = "off"
    await history.restart()
    await history.advance(1)
    drones = await launch(history, 100)
    for startd in history.world.startds.values():
        history.world.kill(startd)
        history.daemon.cancel(startd.drone)
    await history.advance(5 * MINUTE)
    await asyncio.wait_for(history.daemon.overlay.drain_machine(drones[-1]), MINUTE)
    for drone in drones:
        history.world.drop_ads(drone)
    assert await reach(history, "Down", *drones) < 23 * MINUTE


# Each half informs the other


async def _starts_again_after(history, schedd, outage):
    """TARDIS never sees it idle, and its new startd takes a while"""
    ((job, startd),) = history.world.startds.items()
    schedd.down_until = now() + outage
    job.move(IDLE)
    await history.advance(outage - 30)
    history.world.start(job)
    history.faults.silence(history.world.startds[job], now() + 12 * MINUTE)
    await history.advance(HOUR)
    assert history.registry.state(startd.drone) == "Available"


@scenario(overlay_schedds=0)
async def job_starts_again_while_missing_or_released(history, schedd):
    await launch(history)
    for outage in (10 * MINUTE, HOUR):
        await _starts_again_after(history, schedd, outage)


@scenario()
async def job_starts_again_while_suspect(history, schedd):
    _, startd = await at_work(history)
    history.world.kill(startd)
    await _starts_again_after(history, schedd, 30 * MINUTE)


@scenario(schedds=[ScheddLayout(history_works=False)])
async def restored_job_is_hidden_while_its_drone_advertises(history, schedd):
    (drone,) = await launch(history)
    schedd.blind_until = now() + HOUR
    await history.restart()
    await history.advance(HOUR + 5 * MINUTE)
    assert logged(history, "but still advertising")
    assert history.registry.state(drone) == "Available"


@scenario()
async def queries_do_not_show_the_jobs_that_we_submit(history, schedd):
    schedd.blind_until = now() + 3 * HOUR
    (first,) = history.order()
    await history.advance(2 * HOUR)
    await reach(history, "Down", *history.order(2))
    assert history.registry.state(first) == "Booting"
    assert len(schedd.jobs) == 1 == len(logged(history, "Cannot see the jobs of"))
    await reach(history, "Available", first, limit=2 * HOUR)
    await launch(history)


# Absence


@scenario(
    collectors=[CollectorLayout(), CollectorLayout(hears=False)], overlay_schedds=0
)
async def only_collector_that_had_the_drones_is_down(history, schedd):
    await launch(history, 2)
    history.world.collectors[0].down_until = history.faults.until(4 * HOUR)
    await history.advance(2 * HOUR)
    await history.restart()


@scenario(windows=SECONDS)
async def tardis_restarts_and_no_collector_names_the_schedds(history, schedd):
    """The collector has restarted too; or else its ads have expired in an outage"""
    _, startd = await at_work(history)
    history.faults.silence(startd, history.faults.until(HOUR + 30 * MINUTE))
    (collector,), (overlay_schedd,) = (
        history.world.collectors,
        history.world.overlay_schedds,
    )
    for outage in (0, 30 * MINUTE):
        collector.restart()
        collector.frozen_until = now() + outage
        history.world.overlay_schedd_updates[overlay_schedd] = (
            now() + outage + 9 * MINUTE
        )
        await history.restart()
        await history.advance(outage + 15 * MINUTE)


@scenario(windows=SECONDS)
async def collector_is_down_while_it_should_get_the_schedds_ads(history, schedd):
    _, startd = await at_work(history)
    history.faults.silence(startd, history.faults.until(HOUR))
    (collector,), (overlay_schedd,) = (
        history.world.collectors,
        history.world.overlay_schedds,
    )
    collector.restart()
    history.world.overlay_schedd_updates[overlay_schedd] = now() + 37 * MINUTE
    await history.restart()
    await history.advance(2 * MINUTE)
    collector.down_until = now() + 30 * MINUTE


@scenario()
async def collector_restarts_while_a_payload_keeps_a_suspect(history, schedd):
    _, startd = await at_work(history, 30 * MINUTE)
    history.faults.silence(startd, history.faults.until(70 * MINUTE))
    await history.until(lambda: logged(history, "Kept by a payload"))
    history.world.collectors[0].restart()

"""Written histories in which TARDIS stands still, or the date steps"""

from tardis_resilient.core.orders import OrderKind
from tests.support.clock import now

from .payload_scenarios import cut_off
from .scenarios import HOUR, MINUTE, launch, logged, reach, scenario


@scenario()
async def tardis_is_stopped_while_it_waits_for_a_schedd(history, schedd):
    startd = await cut_off(history, 3 * HOUR)
    await history.until(lambda: logged(history, "Kept by a payload"))
    (overlay_schedd,) = history.world.overlay_schedds
    overlay_schedd.frozen_until, calls = now() + 5 * MINUTE, len(overlay_schedd.calls)
    await history.until(lambda: len(overlay_schedd.calls) > calls)
    history.stand_still(HOUR)
    overlay_schedd.frozen_until = now() + 5 * MINUTE
    await history.advance(10 * MINUTE)
    assert startd.payload


async def _idle_and_cut_off(history):
    """Gives a startd that takes a payload as soon as it is back"""
    history.world.has_users = False
    await launch(history)
    (startd,) = history.world.startds.values()
    history.faults.silence(startd, now() + HOUR)
    history.referee.excuse(startd.drone)
    return startd


def _gets_work_in_a_standstill(history, startd, suspended):
    startd.silent_until = -1
    history.world.employ(startd, HOUR)
    history.stand_still(10 * MINUTE, suspended)


@scenario()
async def machine_is_suspended_while_an_answer_is_on_its_way(history, schedd):
    """The answer shows no payload, and the collector is down afterwards"""
    startd = await _idle_and_cut_off(history)
    (overlay_schedd,) = history.world.overlay_schedds

    def watcher(_):
        overlay_schedd.watchers.remove(watcher)
        _gets_work_in_a_standstill(history, startd, suspended=True)
        history.world.collectors[0].down_until = now() + 5 * MINUTE

    overlay_schedd.watchers.append(watcher)
    await history.advance(40 * MINUTE)
    assert history.registry.state(startd.drone) == "Available"


@scenario()
async def tardis_is_stopped_between_the_check_and_the_suspend(history, schedd):
    startd = await _idle_and_cut_off(history)
    await history.faults.as_tardis_stops(
        startd.drone,
        lambda: _gets_work_in_a_standstill(history, startd, suspended=False),
        limit=HOUR,
    )
    assert await reach(history, "Down", startd.drone, limit=2 * HOUR) > 45 * MINUTE


@scenario()
async def date_steps_in_a_pause(history, schedd):
    history.give(OrderKind.SUBMITS, HOUR)
    await history.advance(2 * MINUTE)
    drones = history.order()
    for history.date_error in (-10 * MINUTE, 40 * 24 * HOUR, 0):
        await history.advance(10 * MINUTE)
    assert await reach(history, "Available", *drones) < 35 * MINUTE

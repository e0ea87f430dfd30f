"""Written histories in which we give up a drone, and TARDIS is not told at once"""

from tardis_resilient.core.orders import OrderKind
from tests.support.clock import now
from tests.support.tardis import metric

from .ending_scenarios import SECONDS
from .payload_scenarios import goes_down
from .scenarios import HOUR, MINUTE, die, launch, logged, reach, scenario


async def given_up_in_an_outage(history, schedd):
    """Gives a startd with a payload that only its schedd knows, which is down"""
    history.world.has_users = False
    await launch(history)
    (startd,) = history.world.startds.values()
    history.world.employ(startd, 2 * HOUR, lease=3 * HOUR)
    history.faults.silence(startd, history.faults.until(3 * HOUR))
    history.referee.excuse(startd.drone)
    history.world.overlay_schedds[0].down_until = now() + HOUR
    schedd.frozen_until = now() + 2 * HOUR
    await history.until(lambda: logged(history, "now NotAvailable"), limit=40 * MINUTE)
    return startd


@scenario()
async def payload_shows_before_tardis_hears_of_a_given_up_drone(history, schedd):
    startd = await given_up_in_an_outage(history, schedd)
    history.world.overlay_schedds[0].down_until = now() + 10 * MINUTE
    schedd.frozen_until = now() + 20 * MINUTE
    await history.advance(40 * MINUTE)
    assert history.registry.state(startd.drone) == "Available"
    assert logged(history, "Kept by a payload")
    await goes_down(history, startd.drone, within=HOUR)


@scenario()
async def payload_shows_in_a_standstill_after_a_drone_is_given_up(history, schedd):
    startd = await given_up_in_an_outage(history, schedd)
    schedd.frozen_until = now() + MINUTE
    history.world.overlay_schedds[0].down_until = now() + MINUTE
    history.stand_still(20 * MINUTE)
    await history.advance(40 * MINUTE)
    assert history.registry.state(startd.drone) == "Available"


@scenario()
async def given_up_drone_ends_as_soon_as_its_site_is_back(history, schedd):
    startd = await given_up_in_an_outage(history, schedd)
    history.world.kill(startd)
    schedd.frozen_until = now() + 20 * MINUTE
    assert 20 * MINUTE < await reach(history, "ShutDown", startd.drone) < 25 * MINUTE
    assert len(logged(history, "now NotAvailable")) == 1


@scenario()
async def given_up_drone_ends_while_the_collector_is_down(history, schedd):
    history.world.has_users = False
    (drone,) = await launch(history)
    die(history, *history.world.startds.values())
    schedd.frozen_until = now() + HOUR
    await history.until(lambda: logged(history, "now NotAvailable"), limit=20 * MINUTE)
    history.world.collectors[0].down_until = history.faults.until(3 * HOUR)
    await reach(history, "ShutDown", drone, limit=50 * MINUTE)


@scenario(windows=SECONDS, overlay_schedds=0)
async def pause_begins_before_tardis_hears_of_a_given_up_drone(history, schedd):
    (drone,) = await launch(history)
    die(history, *history.world.startds.values())
    await history.until(lambda: metric("drones_in_grace", side="overlay"))
    await history.advance(1)
    schedd.frozen_until = now() + 10 * MINUTE
    await history.until(lambda: logged(history, "now NotAvailable"), limit=2 * MINUTE)
    history.give(OrderKind.SHUTDOWNS, HOUR)
    assert await reach(history, "Down", drone, limit=2 * HOUR) > HOUR


@scenario(join="30m")
async def pause_begins_while_a_drone_that_never_joined_is_suspect(history, schedd):
    schedd.new_notes = {"pilot": lambda job: None}
    history.world.overlay_schedds[0].down_until = now() + 50 * MINUTE
    (drone,) = map(history.referee.doom, history.order())
    await history.until(lambda: logged(history, "No answer from the overlay's"))
    history.give(OrderKind.SHUTDOWNS, 10 * MINUTE)
    assert await reach(history, "Down", drone) > 40 * MINUTE
    (job,) = schedd.history
    assert "grace.join" in job.remove_reason

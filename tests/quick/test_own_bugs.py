"""An error in our own code reaches no drone of TARDIS, and ends no healthy drone"""

import asyncio
from contextlib import contextmanager
from unittest.mock import Mock, patch

import pytest

from tardis_resilient import runtime
from tardis_resilient.control.journal_keeper import JournalKeeper
from tardis_resilient.control.site.submitter import Submitter
from tardis_resilient.core.fleet import Fleet
from tardis_resilient.core.model import events
from tardis_resilient.core.model.drone import Presence
from tardis_resilient.core.orders import Order, OrderKind
from tardis_resilient.core.startd.tracker import StartdTracker
from tardis_resilient.telemetry.log import DecisionLog
from tardis_resilient.testing import daemon
from tests.support.bench import HOUR, MINUTE, Bench
from tests.support.statuses import IDLE, RUNNING

pytestmark = pytest.mark.slow

#: These need a collector that is down or has just started, many slow schedds, our pool
#: factory, or a real journal.
NOT_REACHED = (
    events.DrainDecided,
    events.HandoverRead,
    events.CollectorFailed,
    events.ScheddIntervalFound,
    events.OverlayScheddPostponed,
)
EVENTS = [
    kind
    for kind in vars(events).values()
    if isinstance(kind, type) and events.Event in kind.__bases__
    if kind not in NOT_REACHED
]


@pytest.fixture
def bench(config, schedd, collector):
    with Bench(config, schedd, collector).in_memory() as bench:
        yield bench


@contextmanager
def broken_core(kind, *, after):
    """Let each event of this kind fail, before or after it has taken effect."""
    handle = Fleet.handle

    def fail(fleet, event, now):
        if not isinstance(event, kind):
            return handle(fleet, event, now)
        if after:
            handle(fleet, event, now)
        raise ZeroDivisionError

    with patch.object(Fleet, "handle", fail):
        yield


async def run_pools(bench, minutes, slow=()):
    """Start each job, and let its startd join unless the drone is ``slow``."""
    for _ in range(minutes):
        for job in bench.schedd.jobs.values():
            if job.status is IDLE:
                job.move(RUNNING)
            if job.uuid not in slow and job.uuid not in bench.collector.ads:
                bench.collector.hear(job.uuid)
        await asyncio.sleep(MINUTE)


async def live_through(bug, bench, collectors, caplog, *, restart):
    """Lead drones through all events while the bug lasts, and see all come right."""
    users = collectors.add_overlay_schedd("users")
    collectors.on_drain = lambda drone: asyncio.sleep(
        0, bench.collector.hear(drone, "Drained")
    )
    jobs = [await bench.joined() for _ in range(5)]
    healthy, unlisted, cancelled, ordered_off, exited = (job.uuid for job in jobs)
    users.running["payload"] = unlisted
    del bench.collector.ads[unlisted]
    joining = (await bench.queued()).uuid
    slow = (unlisted, joining)
    await run_pools(bench, 20, slow)

    with bug:
        if restart:
            await bench.restart()
        new = await bench.order()
        bench.daemon.cancel(cancelled)
        bench.orders.append(Order(OrderKind.DRAIN, "", 0, 4e9, "a", "", (ordered_off,)))
        bench.schedd.drop(jobs[-1])
        bench.schedd.add([{"uuid": healthy, "site": "Site"}])
        await run_pools(bench, 6, slow)
        bench.schedd.limit = 0
        await bench.order()
        await run_pools(bench, 2, slow)
        bench.schedd.limit = None
        with patch.object(bench.schedd, "down_until", float("inf")):
            await run_pools(bench, 2, slow)
        asyncio.get_running_loop().skip(HOUR)
        await run_pools(bench, 2, slow)
        assert bench.state(healthy) == bench.state(unlisted) == "Available"
        assert bench.state(joining) in ("Booting", "Integrating", "Available")

    await run_pools(bench, 3, slow)
    await run_pools(bench, 25, [unlisted])
    rows = bench.registry.rows
    assert {healthy, unlisted, joining} <= rows.keys()
    assert not {cancelled, ordered_off, exited} & rows.keys()
    assert {bench.state(drone) for drone in rows} == {"Available"}
    assert sorted(job.uuid for job in bench.schedd.jobs.values()) == sorted(rows)
    assert new in rows or new not in (job.uuid for job in bench.schedd.history)
    await bench.joined()
    return caplog.text.count("Unexpected error")


@pytest.mark.parametrize(
    "after",
    [False, pytest.param(True, marks=pytest.mark.matrix)],
    ids=["before", "after"],
)
@pytest.mark.parametrize("kind", EVENTS, ids=lambda kind: kind.__name__)
async def test_error_in_one_event(bench, collectors, caplog, kind, after):
    bug = broken_core(kind, after=after)
    restart = kind in (
        events.RegistryRead,
        events.EndCausesRead,
        events.MachineStatusAsked,
    )
    assert await live_through(bug, bench, collectors, caplog, restart=restart) == 1


@pytest.mark.parametrize("restart", [False, True], ids=["", "with a restart"])
@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
async def test_error_in_every_event(bench, collectors, caplog, after, restart):
    bug = broken_core(events.Event, after=after)
    assert await live_through(bug, bench, collectors, caplog, restart=restart) == 1


@pytest.mark.parametrize(
    "part", [(JournalKeeper, "add"), (DecisionLog, "write"), (runtime, "count")]
)
async def test_error_in_journal_log_or_metric(bench, collectors, caplog, part):
    bug = patch.object(*part, Mock(side_effect=ZeroDivisionError))
    assert await live_through(bug, bench, collectors, caplog, restart=False) == 1


async def test_each_drone_keeps_its_status(bench):
    available, draining = await bench.joined(), await bench.joined()
    bench.collector.hear(draining.uuid, "Drained", "Retiring", jobs=1)
    (joining := await bench.queued()).move(RUNNING)
    await bench.reach("Draining", draining.uuid)
    await bench.reach("Integrating", joining.uuid)
    overlay = bench.daemon.overlay
    with broken_core(events.Event, after=False):
        told = [
            (await overlay.get_machine_status(job.uuid)).name
            for job in (available, draining, joining)
        ]
        assert told == ["Available", "Draining", "NotAvailable"]
        assert await overlay.get_allocation(available.uuid) == 0
        assert await overlay.get_utilisation(available.uuid) == 1


async def test_drain_of_an_unseen_drone_is_not_lost(bench):
    """TARDIS would shut the drone down on NotAvailable."""
    (job := await bench.queued()).move(RUNNING)
    await bench.reach("Integrating", job.uuid)
    overlay = bench.daemon.overlay
    await bench.daemon.kill()
    with broken_core(events.DrainAsked, after=False):
        await overlay.drain_machine(job.uuid)
        assert (await overlay.get_machine_status(job.uuid)).name == "Draining"
    assert (await overlay.get_machine_status(job.uuid)).name == "Draining"


async def test_questions_of_our_pool_factory(bench, caplog):
    daemon.configure(bench.config)
    with (
        patch.object(StartdTracker, "presence", side_effect=ZeroDivisionError),
        patch.object(Submitter, "closure", side_effect=KeyError),
    ):
        overlay = daemon.batch_system_agent()._batch_system_adapter
        site = daemon.site_agent()._site_adapter
        for _ in range(3):
            assert (overlay.presence("d"), site.closure()) == (Presence.MISSING, None)
    assert caplog.text.count("Unexpected error") == 2

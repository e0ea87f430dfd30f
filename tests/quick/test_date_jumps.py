"""Pauses and the journal's history through steps of the date and standstills"""

import asyncio
import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from tardis_resilient import clock
from tardis_resilient.cli import our_daemon
from tardis_resilient.cli.main import app
from tardis_resilient.control import journal_keeper
from tardis_resilient.control.journal_keeper import JournalKeeper
from tardis_resilient.control.pool_board import PoolBoard
from tardis_resilient.core.fleet import Fleet
from tardis_resilient.core.model.decision import Decision
from tardis_resilient.core.model.events import OrdersChanged
from tardis_resilient.core.model.reasons import Reason
from tardis_resilient.core.orders import Order, OrderKind
from tardis_resilient.host import lock
from tardis_resilient.host.registry import Clocks
from tardis_resilient.journal import decisions, file, orders
from tardis_resilient.journal.file import JournalFile
from tardis_resilient.journal.writer import Writer
from tardis_resilient.wording import iso
from tests.support.clock import cancel_other_tasks, now
from tests.support.journal import connect_without_sync
from tests.support.registry import locked

MINUTE, HOUR, DAY = 60, 3600, 86400
EPOCH = 1_800_000_000
REGISTRY = Path("drones.db")
STAT_FILE_EVERY = journal_keeper._STAT_FILE_EVERY
JUMPS = [
    ("step", -10 * MINUTE),
    ("step", 40 * DAY),
    ("stop", 10 * MINUTE),
    ("stop", 3 * HOUR),
]


class Machine:
    """A date that can be wrong, the commands, and the daemon's link to the journal"""

    def __init__(self):
        self.error = 0
        #: each list of orders that the core was told
        self.told = []
        self.journal = JournalFile(REGISTRY)

    def date(self):
        return EPOCH + now() + self.error

    def step(self, seconds):
        """To the daemon, a suspend of the machine is a step forward."""
        self.error += seconds

    def stop(self, seconds):
        asyncio.get_running_loop().skip(seconds)

    async def start(self):
        clock.watch(30, lambda _: None)
        lock.hold(REGISTRY)
        self.told = []
        fleet = Fleet(())
        self.keeper = JournalKeeper(REGISTRY, {}, fleet, PoolBoard(fleet), self._tell)
        await self.keeper.wait_for_orders()
        await asyncio.sleep(1)

    def _tell(self, event):
        if isinstance(event, OrdersChanged):
            self.told.append(event.in_force)

    async def restart(self):
        await cancel_other_tasks()
        await self.start()

    def ask(self, command, *arguments):
        result = CliRunner().invoke(app, [command, "cobald.yaml", *arguments, "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.output)

    def pause(self, *options):
        self.ask("pause", "submits", "--for", "1h", *options)

    def pauses(self):
        with self.journal.reading() as journal:
            return orders.pauses_ending_after(journal, self.date())

    @property
    def paused(self):
        return bool(self.told and self.told[-1])

    async def minutes_until(self, paused):
        for minutes in range(300):
            if self.paused == paused:
                return minutes
            await asyncio.sleep(MINUTE)


@pytest.fixture
def machine(config, monkeypatch):
    config["Plugins"] = {"SqliteRegistry": {"db_file": str(REGISTRY)}}
    Path("cobald.yaml").write_text(yaml.safe_dump({"tardis": config}))
    machine = Machine()
    date = SimpleNamespace(time=machine.date, monotonic=time.monotonic)
    monkeypatch.setattr(clock, "time", date)
    # The daemon cannot take an order while a command blocks this process.
    monkeypatch.setattr(our_daemon, "_HAND_OVER_TIMEOUT", 0)
    monkeypatch.setattr(journal_keeper, "_STAT_FILE_EVERY", 15)
    monkeypatch.setattr(sqlite3, "connect", connect_without_sync)
    return machine


async def in_a_pause(machine, minutes):
    await machine.start()
    machine.pause()
    await asyncio.sleep(minutes * MINUTE)


def about(minutes):
    return pytest.approx(minutes, abs=1)


async def test_order_is_taken_without_waiting_for_the_next_read(machine, monkeypatch):
    monkeypatch.setattr(journal_keeper, "_STAT_FILE_EVERY", STAT_FILE_EVERY)
    await machine.start()
    os.utime(machine.journal.path, (0, 0))  # The file's clock is not virtual.
    await asyncio.sleep(4)
    machine.pause()
    await asyncio.sleep(3)
    assert machine.paused


@pytest.mark.parametrize("passed", [0, 5], ids=["not read yet", "read"])
@pytest.mark.parametrize("how, seconds", JUMPS)
async def test_pause_runs_for_the_rest_of_its_length(
    machine, caplog, how, seconds, passed
):
    await machine.start()
    machine.pause()
    if passed:
        await asyncio.sleep(passed * MINUTE)
    getattr(machine, how)(seconds)
    await asyncio.sleep(MINUTE)
    (stored,) = machine.pauses()
    assert stored.starts <= machine.date()
    assert (stored.ends - machine.date()) / MINUTE == about(59 - passed)
    assert await machine.minutes_until(paused=False) == about(59 - passed)
    assert [len(told) for told in machine.told] == [1, 0]
    assert caplog.text.count("keeps the time that it had left") == 1


@pytest.mark.parametrize("seconds", [40 * DAY, -40 * DAY, 10 * MINUTE])
@pytest.mark.parametrize("restart", [False, True])
async def test_pause_outlasts_a_wrong_date(machine, seconds, restart):
    await in_a_pause(machine, 5)
    for step in (seconds, -seconds):
        machine.step(step)
        if restart:
            await machine.restart()
        await asyncio.sleep(10 * MINUTE)
    assert await machine.minutes_until(paused=False) == about(35)
    assert len(machine.told) == 2


async def test_step_back_while_the_daemon_is_down(machine):
    await in_a_pause(machine, 5)
    await cancel_other_tasks()
    machine.step(-10 * MINUTE)
    await machine.start()
    assert await machine.minutes_until(paused=False) == about(56)


async def test_pause_returns_when_the_date_of_a_start_is_corrected(machine):
    await in_a_pause(machine, 5)
    await cancel_other_tasks()
    machine.step(40 * DAY)
    await machine.start()
    machine.step(-40 * DAY)
    await asyncio.sleep(MINUTE)
    assert await machine.minutes_until(paused=False) == about(54)


@pytest.mark.parametrize("how, seconds", JUMPS)
async def test_pause_that_is_given_just_after_a_jump_does_not_move(
    machine, how, seconds
):
    await machine.start()
    getattr(machine, how)(seconds)
    machine.pause()
    await asyncio.sleep(MINUTE)
    assert await machine.minutes_until(paused=False) == about(59)


@pytest.mark.parametrize("noticed", [False, True])
@pytest.mark.parametrize("how, seconds", JUMPS)
async def test_resume_lifts_a_pause_for_good(machine, how, seconds, noticed):
    await in_a_pause(machine, 5)
    getattr(machine, how)(seconds)
    if noticed:
        await asyncio.sleep(MINUTE)
    assert len(machine.ask("resume")["lifted"]) == 1
    await asyncio.sleep(MINUTE)
    assert not machine.paused
    machine.step(-machine.error)
    await asyncio.sleep(20 * MINUTE)
    assert len(machine.told) == 2 and not machine.pauses()


async def test_resume_leaves_a_pause_that_ran_out_while_the_daemon_was_down(machine):
    Writer(REGISTRY, machine.date()).write([], machine.date(), 0, 0)
    machine.pause()
    await asyncio.sleep(2 * HOUR)
    assert not machine.ask("resume")["lifted"]


@pytest.mark.parametrize("lifted", [False, True])
async def test_step_back_revives_no_pause(machine, lifted):
    await in_a_pause(machine, 30 if lifted else 62)
    machine.ask("resume")
    machine.step(-10 * MINUTE)
    await asyncio.sleep(MINUTE)
    assert len(machine.told) == 2 and not machine.pauses()
    await machine.restart()
    assert not machine.paused


@pytest.mark.parametrize(
    "ahead",
    [40 * DAY, -DAY, 15 * MINUTE, 75 * MINUTE],
    ids=["skips", "behind", "begins", "ends"],
)
async def test_planned_pause_keeps_its_dates(machine, ahead):
    await machine.start()
    machine.pause("--from", iso(machine.date() + 20 * MINUTE))
    planned = machine.pauses()
    await asyncio.sleep(MINUTE)
    machine.step(ahead)
    await asyncio.sleep(10 * MINUTE)
    machine.step(-ahead)
    await asyncio.sleep(MINUTE)
    assert machine.pauses() == planned
    assert await machine.minutes_until(paused=True) == about(8)
    assert await machine.minutes_until(paused=False) == about(60)


async def test_planned_pause_that_has_begun_outlasts_a_step_back(machine):
    await machine.start()
    machine.pause("--from", iso(machine.date() + 10 * MINUTE))
    await asyncio.sleep(12 * MINUTE)
    machine.step(-10 * MINUTE)
    await asyncio.sleep(MINUTE)
    assert await machine.minutes_until(paused=False) == about(57)


async def test_drain_order_outlasts_a_step(machine):
    at = machine.date()
    with machine.journal.writing() as journal:
        orders.give(journal, [Order(OrderKind.DRAIN, "", at, at + HOUR, "ada")] * 2)
    await machine.start()
    machine.step(40 * DAY)
    assert await machine.minutes_until(paused=False) == about(60)


@pytest.mark.parametrize("fault", ["locked", "unwritable", "deleted"])
async def test_pause_moves_while_the_journal_fails(machine, monkeypatch, fault):
    monkeypatch.setattr(file, "_BUSY_TIMEOUT", 0)
    await in_a_pause(machine, 5)
    machine.step(40 * DAY)
    if fault == "deleted":
        machine.journal.path.unlink()
        await asyncio.sleep(10 * MINUTE)
    elif fault == "locked":
        with locked(machine.journal.path):
            await asyncio.sleep(10 * MINUTE)
    else:
        with closing(sqlite3.connect(machine.journal.path)) as other:
            other.execute("BEGIN IMMEDIATE")
            await asyncio.sleep(10 * MINUTE)
    await asyncio.sleep(MINUTE)
    (stored,) = machine.pauses()
    assert (stored.ends - machine.date()) / MINUTE == about(44)
    assert await machine.minutes_until(paused=False) == about(44)
    assert len(machine.told) == 2


@pytest.mark.parametrize("how, seconds", JUMPS)
async def test_decision_has_the_date_at_which_it_was_made(machine, how, seconds):
    await machine.start()
    dates = []
    for _ in range(2):
        made = Decision(clock.now(), Reason.SUBMITTED, "drone", "Site", None, None, {})
        machine.keeper.add([made])
        dates.append(machine.date())
        getattr(machine, how)(seconds if len(dates) == 1 else 0)
    await asyncio.sleep(MINUTE)
    with machine.journal.reading() as journal:
        stored = [entry.at for entry in decisions.of_drone(journal, "drone")]
        (run,) = decisions.runs(journal)
    assert stored == pytest.approx(dates, abs=1)
    assert run.started <= run.alive == pytest.approx(machine.date(), abs=MINUTE)


def live(days, error, restarts=(), hours=24):
    """Write one decision and one pause each day, and check the retention each day.

    :param error: gives the days by which the date is wrong on a day
    :param restarts: the days on which the daemon starts anew
    :param hours: for how long a day's run lasts, if the daemon starts on the next day
    :return: the days of the decisions that are left
    """
    journal_file, writer = JournalFile(REGISTRY), None
    for day in days:
        offset = EPOCH + error(day) * DAY
        at = day * DAY + offset
        if writer is None or day in restarts:
            writer = Writer(REGISTRY, at)
        made = Decision(at, Reason.SUBMITTED, str(day), "Site", None, None, {})
        writer.write([made], at, offset, 0)
        with journal_file.writing() as journal:
            orders.give(journal, [Order(OrderKind.SUBMITS, "", at - 1, at, str(day))])
        if day + 1 in restarts:
            writer.write([], at + hours * HOUR - 1, offset, 0)
        with journal_file.reading() as journal:
            left = [int(e.drone) for e in decisions.with_reasons(journal, Reason)]
            pauses = {int(order.by) for order in orders.ending_after(journal, 0)}
        young = {each for each in days if day - 29 <= each <= day}
        assert young <= set(left) and young <= pauses, f"on day {day}"
    return left


@pytest.mark.parametrize("restarts", [(), (40, 41), (43,), range(99)])
@pytest.mark.parametrize("wrong", [40, -40, 3650])
def test_wrong_date_prunes_nothing_young_and_pruning_goes_on(machine, wrong, restarts):
    left = live(range(77), lambda day: wrong * (40 <= day < 43), restarts)
    assert left[0] >= 44


@pytest.mark.parametrize("wrong", [0, 1.02, 40])
def test_daemon_that_runs_for_an_hour_a_day_prunes_too(machine, wrong):
    left = live(range(77), lambda day: wrong * (day >= 40), range(99), hours=1)
    assert left[0] >= 44
    with machine.journal.reading() as journal:
        assert journal.execute("SELECT count(*) FROM jumps").fetchone()[0] < 35


def test_first_start_with_a_wrong_date_prunes_no_order(machine):
    pause = Order(OrderKind.SUBMITS, "", EPOCH, EPOCH + HOUR, "ada", id=1)
    with machine.journal.writing() as journal:
        orders.give(journal, [pause])
    Writer(REGISTRY, EPOCH + 40 * DAY).write([], EPOCH + 40 * DAY, 0, 0)
    with machine.journal.reading() as journal:
        assert orders.ending_after(journal, 0) == [pause]


def test_runs_keep_their_order(machine):
    for started in (EPOCH + 40 * DAY, EPOCH):
        Writer(REGISTRY, started).write([], started, 0, 0)
    with machine.journal.reading() as journal:
        assert decisions.runs(journal)[-1].started == EPOCH


def test_registry_has_no_time_in_the_future():
    assert Clocks().convert(time.time() + HOUR) <= clock.now()


async def test_commands_tell_of_an_outage_across_a_step_back(machine):
    def decide(reason, drone=None, **evidence):
        site = "Site" if drone else ""
        made = Decision(clock.now(), reason, drone, site, None, None, evidence)
        machine.keeper.add([made])

    machine.step(40 * DAY)
    await machine.start()
    await machine.restart()
    collector = {"daemon": "collector", "name": "cm"}
    decide(Reason.SUBMITTED, "drone", job="1.0", schedd="local")
    decide(Reason.OUTAGE_BEGAN, error="refused", **collector)
    machine.step(-40 * DAY)
    decide(Reason.OUTAGE_ENDED, lasted=1, **collector)
    await asyncio.sleep(MINUTE)
    story = [line["reason"] for line in machine.ask("why", "drone")["timeline"]]
    assert story == ["submitted", "outage_began", "outage_ended"]
    assert 0 < machine.ask("report")["recorded_seconds"] <= MINUTE
    assert (
        "no answer for 1s" in CliRunner().invoke(app, ["report", "cobald.yaml"]).output
    )

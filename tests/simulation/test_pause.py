"""``pause`` and ``resume``, and a journal that fails, in histories"""

import sqlite3
from contextlib import closing, contextmanager
from datetime import datetime
from unittest.mock import patch

import pytest

from tardis_resilient.clock import now, wall_time
from tardis_resilient.control import journal_keeper
from tardis_resilient.core.orders import Order, OrderKind
from tardis_resilient.journal import file, orders
from tests.support.registry import locked
from tests.support.tardis import metric

from .layout import SMALL, Windows
from .recorded import at_work, recorded, seconds_from_now
from .scenarios import HOUR, MINUTE, launch, reach
from .test_why import FAR, die, ends_as_foretold

TWO_SITES = {SMALL: 0, FAR: 0}


async def released_after(history, drone):
    return await history.until(lambda: history.registry.state(drone) != "Available")


@recorded(routes=TWO_SITES)
async def test_shutdowns_of_one_site_start_afresh_after_a_pause(history):
    (here,) = await at_work(history, 0, idle=1, kind=SMALL)
    (far,) = await at_work(history, 0, idle=1, kind=FAR)
    for startd in (here, far):
        die(history, startd)
    await history.advance(12 * MINUTE)
    note = "upgrade [bold]{x}%s\x1b[2J"
    history.tell("pause", "shutdowns", "--for", "2h", "--site", "site", "--note", note)
    assert await released_after(history, far.drone) < 7 * MINUTE
    assert metric("paused", site="Site", what="shutdowns") == 1
    assert metric("paused", site="Far", what="shutdowns") == 0
    (line,) = history.logged("Pause of shutdowns at Site until")
    assert line.endswith(r"upgrade [bold]{x}%s\x1b[2J.")
    wait = await ends_as_foretold(history, here.drone)
    assert wait["setting"].startswith("the pause of shutdowns by")
    assert (
        pytest.approx(
            seconds_from_now(wait["until"])
            - seconds_from_now(wait["since"])
            - 12 * MINUTE,
            abs=MINUTE,
        )
        == 2 * HOUR + 15 * MINUTE
    )
    assert history.logged("is over") and not metric("paused", site="Site")
    assert "P" in history.ask("report")["sites"][0]["timeline"]


@recorded(windows=Windows(absence=MINUTE))
async def test_suspect_whose_payload_ends_in_a_pause_is_not_given_up(history):
    (startd,) = await at_work(history, 1)
    die(history, startd)
    await history.until(lambda: history.logged("Kept by a payload"))
    history.tell("pause", "shutdowns", "--for", "2h")
    assert await released_after(history, startd.drone) > 2 * HOUR + MINUTE


@recorded()
async def test_job_that_the_queue_lacks_is_kept_in_a_pause(history):
    history.referee.doom(drone := (await launch(history))[0])
    history.tell("pause", "shutdowns", "--for", "1h")
    history.world.schedds[0].lose_queue()
    await history.advance(10 * MINUTE)
    assert (
        "grace.absence of Site" in (await ends_as_foretold(history, drone))["setting"]
    )
    assert now() > HOUR


@recorded(routes=TWO_SITES)
async def test_submits_wait_through_a_restart_until_they_are_resumed(history):
    await history.advance(1)
    history.tell("pause", "submits", "--for", "1d")
    await history.restart()
    await history.advance(1)
    waiting, cancelled = history.order(2, SMALL)
    (far,) = history.order(1, FAR)
    await history.advance(10 * MINUTE)
    history.daemon.cancel(cancelled)
    await reach(history, "Down", cancelled)
    assert not history.world.jobs()
    (wait,) = history.ask("why", waiting)["waits"]
    assert wait["setting"] == "pause submits" and seconds_from_now(wait["until"]) > HOUR

    assert not history.ask("resume", "shutdowns")["lifted"]
    left = history.ask("resume", "--site", "Site")["pauses"]
    assert [(pause["site"], pause["in_force"]) for pause in left] == [("Far", True)]
    assert await history.until(history.world.jobs) <= 2 * MINUTE
    await history.advance(10 * MINUTE)
    assert [job.uuid for job in history.world.jobs()] == [waiting]
    assert "There is no pause now" in history.tell("resume")
    await reach(history, "Available", waiting, far)


@recorded()
async def test_pause_stops_the_bulks_that_wait(history):
    (schedd,) = history.world.schedds
    await history.advance(1)
    schedd.latency, history.world.free_slots = 20, 0
    history.order(500)
    await history.until(lambda: schedd.jobs)
    history.tell("pause", "submits", "--for", "1h")
    await history.advance(5 * MINUTE)
    assert len(schedd.jobs) <= 200


@recorded()
async def test_planned_pause(history):
    await history.advance(1)
    start = f"{datetime.fromtimestamp(wall_time() + HOUR):%H:%M:%S}"
    (pause,) = history.ask("pause", "submits", "--for", "1h", "--from", start)["pauses"]
    assert not pause["in_force"]
    await launch(history)
    await history.advance(seconds_from_now(pause["starts"]) + MINUTE)
    history.order()
    assert (
        58 * MINUTE
        < await history.until(lambda: history.world.jobs()[1:])
        < 62 * MINUTE
    )
    history.tell("pause", "submits", "--for", "1h", "--from", start)
    (lifted,) = history.ask("resume")["lifted"]
    assert 22 * HOUR < seconds_from_now(lifted["starts"]) < 24 * HOUR


@recorded()
async def test_resume_of_one_pause_by_its_id(history):
    await history.advance(1)
    history.tell("pause", "shutdowns", "--for", "1h")
    history.tell("pause", "shutdowns", "--for", "1h")
    planned = "pause", "shutdowns", "--for", "1h", "--from", "tomorrow 23:00"
    assert [pause["id"] for pause in history.ask(*planned)["pauses"]] == [1, 2, 3]
    assert [pause["id"] for pause in history.ask("resume", "--id", "1")["pauses"]] == [
        2,
        3,
    ]
    assert [pause["id"] for pause in history.ask("resume", "--id", "3")["lifted"]] == [
        3
    ]
    assert "(id 4)" in history.tell(*planned)
    for mistake in (["--id", "3"], ["submits", "--id", "2"], ["--id", "9" * 30]):
        assert "no pause with the id" in history.tell("resume", *mistake, code=1)
    assert len(history.ask("resume")["lifted"]) == 2


@recorded()
async def test_site_that_is_drained_in_a_pause_becomes_empty(history):
    history.world.free_slots = 0
    await reach(history, "Booting", *(drones := history.order()))
    history.tell("pause", "submits", "--for", "1d")
    await history.advance(MINUTE)
    await reach(history, "Booting", *(jobless := history.order()))
    with history.journal.writing() as journal:
        uuids = tuple(map(history.referee.doom, drones + jobless))
        orders.give(
            journal, [Order(OrderKind.DRAIN, "Site", 0, 2**32, "ada", "", uuids)]
        )
    await reach(history, "Down", *uuids, limit=6 * MINUTE)
    history.order()
    await history.advance(5)
    assert not history.registry.rows and not history.world.jobs()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--for", "0"], "--for: expected a duration above 0"),
        (["--for", "ever"], "--for: expected a duration"),
        (["--for", "31d"], "at most 30d"),
        (["--for", "1h", "--from", "25:00"], "--from: expected a local time"),
        (["--for", "1h", "--from", "2027-01-01T00:00Z"], "would have ended at 20"),
        (["--for", "1h", "--from", "9999-12-01"], "more than a year away"),
        (["--for", "1h", "--site", "Sitte"], "Did you mean Site?"),
        (["--for", "1h", "--site", ""], "there is no site"),
        (["--for", "1h", "--note", "x" * 401], "at most 400 characters"),
    ],
)
@recorded()
async def test_mistakes(history, arguments, message):
    assert message in history.tell("pause", "submits", *arguments, code=1)
    assert not history.ask("pause", "submits", *arguments, code=1)["ok"]
    assert not history.ask("resume")["lifted"]


@contextmanager
def with_content(path, change):
    before = path.read_bytes()
    change(path)
    spoilt = path.read_bytes()
    yield
    assert path.read_bytes() == spoilt
    path.write_bytes(before)


def run_sql(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as journal:
            journal.execute(statement)

    return lambda path: with_content(path, change)


@contextmanager
def full(path):
    def connect(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1")  # no more than it has
        return connection

    with patch.object(sqlite3, "connect", connect):
        yield


FAULTS = {
    "is locked": locked,
    "is full": full,
    "not a database": lambda p: with_content(p, lambda p: p.write_bytes(b"x" * 9000)),
    "malformed": lambda p: with_content(
        p, lambda p: p.write_bytes(p.read_bytes()[:4096].ljust(p.stat().st_size, b"x"))
    ),
    "newer format 2": run_sql("PRAGMA user_version = 2"),
    "another program": run_sql("PRAGMA application_id = 7"),
}


@pytest.mark.parametrize("fault", FAULTS)
@recorded()
async def test_journal_that_fails_is_logged_once_and_changes_no_verdict(history, fault):
    (startd,) = await at_work(history, 0, idle=1)
    history.tell("pause", "shutdowns", "--for", "20m")
    await history.advance(MINUTE)
    with patch.object(file, "_BUSY_TIMEOUT", 0), FAULTS[fault](history.journal.path):
        await launch(history, 20)
        die(history, startd)
        assert metric("journal_failing") == 1
        assert 25 * MINUTE < await released_after(history, startd.drone) < 35 * MINUTE
        await reach(history, "Down", startd.drone)
        if fault != "is full":
            assert fault in history.tell("why", startd.drone, code=1)
            assert fault in history.tell("pause", "submits", "--for", "1h", code=1)
    await history.advance(MINUTE)
    failed, mended = history.logged("use the journal")
    assert fault in failed and mended.startswith("Can use")
    assert history.ask("why", startd.drone)["end"]["cause"] == "absent"
    assert not metric("journal_failing")


@recorded()
async def test_backlog_is_bounded_and_its_loss_shows(history):
    await history.advance(MINUTE)
    with (
        patch.object(journal_keeper, "_MAX_BACKLOG", 5),
        FAULTS["not a database"](history.journal.path),
    ):
        await launch(history, 3)
    await history.advance(MINUTE)
    assert history.ask("report")["lost"] > 15


@recorded()
async def test_last_decisions_are_written_as_the_daemon_stops(history):
    await history.advance(1)
    with patch.object(journal_keeper, "_GATHER_TIME", 30):
        (drone,) = history.order()
        await history.advance(2)
        assert "has nothing on" in history.tell("why", drone, code=1)
        await history.restart(HOUR)
    assert history.ask("why", drone)["job_id"] == "1.0"


@recorded()
async def test_deleted_journal_is_begun_anew_with_its_pauses(history):
    await history.advance(1)
    given = history.ask("pause", "submits", "--for", "1h")["pauses"]
    await history.advance(MINUTE)
    history.journal.path.unlink()
    assert "There is no journal" in history.tell("report", code=1)
    history.order()
    await history.advance(10 * MINUTE)
    assert len(history.logged("was deleted or replaced")) == 1
    assert not history.world.jobs()
    assert history.ask("resume")["lifted"] == given

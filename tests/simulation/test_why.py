"""``why`` and ``report``, on the journal of a history with the default windows"""

import math
import re
from unittest.mock import patch

import pytest

from tardis_resilient.adapters import shared_runtime
from tardis_resilient.clock import now, wall_time
from tardis_resilient.control import wait_list
from tardis_resilient.core.fleet import Fleet
from tardis_resilient.core.model.reasons import Cause
from tardis_resilient.core.orders import Order, OrderKind
from tardis_resilient.host import lock
from tardis_resilient.journal import orders
from tests.support.statuses import COMPLETED, HELD, REMOVED, SUSPENDED
from tests.support.tardis import metric

from .giving_up_scenarios import given_up_in_an_outage
from .layout import SMALL, CollectorLayout, ScheddLayout, Windows
from .recorded import at_work, recorded, seconds_from_now
from .scenarios import HOUR, MINUTE, die, launch, reach

FAR = ("Far", "small")


async def ends_as_foretold(history, drone, state="Available", slack=4 * MINUTE):
    """Gives what it waited for"""
    told = history.ask("why", drone)
    assert told["state"] == "waiting"
    wait = told["waits"][0]
    assert "at the earliest" in history.tell("why", drone)
    left = seconds_from_now(wait["until"])
    took = await history.until(lambda: history.registry.state(drone) != state, 9 * HOUR)
    assert left - 1 <= took <= left + slack
    return wait


@recorded()
async def test_drone_that_we_gave_up(history):
    (startd,) = await at_work(history, 1)
    drone = startd.drone
    assert history.ask("why", drone)["state"] == "working"
    die(history, startd)
    await history.advance(20 * MINUTE)
    kept, missing = history.ask("why", drone)["waits"]
    assert (kept["what"], kept["source"]) == ("its payloads to end", "the schedd w0")
    assert -20 * MINUTE < seconds_from_now(missing["since"]) < -18 * MINUTE
    assert re.search(
        r"Until: +[-\d :]+\. That time is over", history.tell("why", drone)
    )
    await reach(history, "Down", drone)
    await history.restart(math.inf)

    told = history.ask("why", drone)
    for name in ("1.0", " 1 ", drone.upper(), "dro", f"slot1_4@{startd.name}"):
        assert history.ask("why", name) == told
    assert (told["state"], told["payloads"], told["waits"]) == ("gone", 1, [])
    assert told["end"] | {"time": None} == {
        "time": None,
        "cause": "absent",
        "detail": "absent",
        "text": "missing from a trusted collector for grace.absence",
        "by": "tardis-resilient",
        "collectors": ["cm0"],
        "site_schedd": "s0",
        "overlay_schedds": ["w0"],
    }
    assert [line["reason"] for line in told["timeline"]] == [
        *("ordered", "submitted", "job_status", "integrated", "joined", "slot_state"),
        *("ad_missing", "countdown", "absent_too_long", "has_payload", "no_payload"),
        *("released", "ending", "stop_asked", "acted", "job_status"),
        *("acted", "left_queue", "gone"),
    ]
    (job,) = history.world.schedds[0].history
    assert job.remove_reason == f"tardis-resilient: {told['end']['text']}"


@recorded()
async def test_waits_of_a_drone_that_we_give_up_and_take_back(history):
    startd = await given_up_in_an_outage(history, history.world.schedds[0])
    await history.advance(MINUTE)
    outage, given_up = history.ask("why", startd.drone)["waits"]
    assert outage["what"] == "the schedd s0"
    assert "we have given up the drone" in given_up["ends"]
    history.world.overlay_schedds[0].down_until = now()
    await history.advance(10 * MINUTE)
    _, kept, missing = history.ask("why", startd.drone)["waits"]
    assert kept["what"] == "its payloads to end"
    assert missing | {"ends": None} == given_up | {"ends": None}
    assert (missing["source"], missing["setting"]) == (
        "the collector cm0",
        "grace.absence (15m)",
    )


@recorded()
async def test_wait_for_a_trusted_collector_s_window(history):
    (startd,) = await at_work(history, 0, idle=1)
    die(history, startd)
    await history.advance(3 * MINUTE)
    wait = await ends_as_foretold(history, startd.drone)
    assert (wait["source"], wait["setting"]) == (
        "the collector cm0",
        "grace.absence (15m)",
    )


@recorded()
async def test_wait_after_a_collector_restart(history):
    (startd,) = await at_work(history, 0, idle=1)
    die(history, startd)
    await history.advance(5 * MINUTE)
    history.world.collectors[0].restart(10 * MINUTE)
    await history.advance(5 * MINUTE)
    (wait,) = history.ask("why", startd.drone)["waits"]
    assert wait["until"] is None and "stands still" in wait["ends"]
    await history.advance(15 * MINUTE)
    wait = await ends_as_foretold(history, startd.drone)
    assert wait["setting"] == "grace.collector_warmup, then grace.absence (15m)"
    assert "The collector cm0 has restarted." in history.tell("why", startd.drone)


@recorded()
async def test_wait_after_a_mass_absence(history):
    startds = await at_work(history, 0, idle=3)
    for startd in startds:
        die(history, startd)
    await history.advance(3 * MINUTE)
    wait = await ends_as_foretold(history, startds[0].drone)
    assert wait["setting"].startswith("mass_absence and")
    assert history.ask("report")["sites"][0]["mass_absences"] == 1


@recorded(collectors=[CollectorLayout(age=0)], windows=Windows(limit=1200))
async def test_wait_for_the_limit(history):
    (startd,) = await at_work(history, 0, idle=1)
    die(history, startd)
    await history.advance(3 * MINUTE)
    wait = await ends_as_foretold(history, startd.drone)
    assert wait["setting"] == "grace.limit (20m)"
    assert history.ask("why", startd.drone)["end"]["cause"] == "absent_at_limit"


@recorded(collectors=[CollectorLayout(age=2400)], windows=Windows(limit=1200))
async def test_window_that_has_ended_first_stays_the_one_named(history):
    (startd,) = await at_work(history, 1)
    die(history, startd)
    await history.advance(37 * MINUTE)
    _, missing = history.ask("why", startd.drone)["waits"]
    assert missing["setting"] == "grace.limit (20m)"


@recorded(join="30m")
async def test_wait_to_start_and_to_join(history):
    history.world.free_slots = 0
    await reach(history, "Booting", drone := history.order()[0])
    (wait,) = history.ask("why", drone)["waits"]
    assert (wait["what"], wait["until"]) == ("its job to start", None)
    (job,) = history.world.jobs()
    job.notes["pilot"], history.world.free_slots = lambda _: None, 1
    history.referee.doom(drone)
    await history.advance(6 * MINUTE)
    wait = await ends_as_foretold(history, drone, "Integrating")
    assert wait["setting"] == "grace.join (30m)"
    assert history.ask("why", drone)["end"]["cause"] == "never_joined"


@recorded()
async def test_wait_for_a_held_job_and_for_its_schedd(history):
    history.referee.doom(drone := (await launch(history))[0])
    (schedd,) = history.world.schedds
    schedd.down_until = now() + 10 * MINUTE
    await history.advance(5 * MINUTE)
    (wait,) = history.ask("why", drone)["waits"]
    assert wait["what"] == "the schedd s0" and "failed to connect" in wait["source"]
    await history.advance(15 * MINUTE)
    assert history.ask("why", drone)["waits"] == []
    schedd.jobs["1.0"].move(HELD)
    await reach(history, "Booting", drone)
    await history.advance(5)
    wait = await ends_as_foretold(history, drone, "Booting")
    assert wait["setting"] == "grace.held (5m)"


def drain_by_hand(history, job):
    history.world.startds[job].draining = True


def order_a_drain(history, job):
    with history.journal.writing() as journal:
        order = Order(
            OrderKind.DRAIN, "", 0, wall_time() + HOUR, "ada", "", (job.uuid,)
        )
        orders.give(journal, [order])


ENDS = {
    "exited": (lambda _, job: job.move(COMPLETED, exit_code=3), "the job itself"),
    "removed": (lambda _, job: job.move(REMOVED), "somebody else"),
    "suspended": (lambda _, job: job.move(SUSPENDED), "somebody else"),
    "held": (lambda _, job: job.move(HELD), "tardis-resilient"),
    "left_queue": (lambda _, job: job.schedd.lose_queue(), "tardis-resilient"),
    "drained_by_tardis": (lambda h, job: h.daemon.cancel(job.uuid), "TARDIS"),
    "drained_by_others": (drain_by_hand, "somebody else, or the startd itself"),
    "drain_command": (order_a_drain, "ada"),
}


@pytest.mark.parametrize("restart", [False, True], ids=["", "and a restart"])
@pytest.mark.parametrize("cause", ENDS)
@recorded()
async def test_who_or_what_ended_it(history, cause, restart):
    history.referee.doom(drone := (await launch(history))[0])
    act, by = ENDS[cause]
    act(history, *history.world.jobs())
    await history.until(
        lambda: history.registry.state(drone) not in ("Available", "Booting", "Drain")
    )
    await history.advance(2)
    if restart:
        await history.restart()
    await reach(history, "Down", drone)
    await history.advance(2)
    end = history.ask("why", drone)["end"]
    assert (end["cause"], end["by"]) == (cause, by)
    for job in history.world.schedds[0].history:
        assert job.remove_reason in (None, f"tardis-resilient: {end['text']}")
    assert cause != "exited" or end["text"] == "its job exited with code 3"
    assert history.ask("report")["sites"][0]["ended"] == {cause: 1}


@recorded(orphans="remove")
async def test_refused_drone_and_orphan(history):
    (schedd,) = history.world.schedds
    schedd.limit, history.world.free_slots = 0, 0
    schedd.add([{"uuid": "stray\x1b[2J", "site": "Site"}])
    await reach(history, "Down", drone := history.order()[0])
    await history.advance(4 * MINUTE)
    assert "MAX_JOBS_PER_OWNER" in history.ask("why", drone)["end"]["text"]
    assert history.ask("why", "1.0")["waits"][0]["setting"] == "grace.orphan (10m)"
    await history.advance(10 * MINUTE)
    assert history.ask("why", "1.0")["end"]["cause"] == "orphan"
    assert r"Drone stray\x1b[2J (site Site, job 1.0) is gone" in history.tell(
        "why", "1"
    )


@recorded()
async def test_job_id_that_two_drones_have_had(history):
    history.referee.doom(old := (await launch(history))[0])
    history.world.schedds[0].lose_queue()
    await reach(history, "Down", old)
    (new,) = await launch(history)
    told = history.ask("why", "1.0")
    assert told["drone"] == new and old in told["notes"][0]
    for unknown in ("2.0", "nobody", "", "'; DROP TABLE decisions; --", "\udcff"):
        assert "has nothing on" in history.tell("why", unknown, code=1)


@recorded()
async def test_daemon_that_is_down_shows(history):
    (drone,) = await launch(history)
    with patch.object(lock, "is_held", return_value=True):
        assert "note:" not in history.tell("why", drone)
    await history.restart(math.inf)
    await history.advance(HOUR)
    with patch.object(lock, "is_held", return_value=True):
        assert "It hangs, or its journal fails." in history.tell("why", drone)
    assert re.search("is not running.* last wrote at", history.tell("why", drone))
    report = history.ask("report", "--since", "2h")
    assert report["recorded_seconds"] < 10 * MINUTE
    assert set(report["sites"][0]["timeline"][-29:]) == {" "}


@recorded(routes={SMALL: 0, FAR: 1}, schedds=[ScheddLayout(), ScheddLayout()])
async def test_report_counts_only_what_outlasted_each_incident(history):
    await launch(history, 1, FAR)
    dies, *_ = await at_work(history, 3, idle=1, kind=SMALL)
    world = history.world
    world.schedds[0].down_until = now() + 20 * MINUTE
    await history.advance(30 * MINUTE)
    world.collectors[0].restart(20 * MINUTE)
    die(history, dies)
    await reach(history, "Down", dies.drone, limit=2 * HOUR)
    await history.advance(10 * MINUTE)
    world.collectors[0].restart()
    await history.advance(20 * MINUTE)

    site, far = history.ask("report", "--since", "4h")["sites"]
    columns = ("name", "outage", "restart", "drones_kept", "payloads_kept")
    assert [tuple(map(each.get, columns)) for each in site["incidents"]] == [
        ("s0", True, False, 4, 3),
        ("cm0", True, True, 3, 2),
        ("cm0", False, True, 3, 2),
    ]
    totals = ("outages", "collector_restarts", "drones_kept", "payloads_kept", "ended")
    assert [site[key] for key in totals] == [2, 2, 4, 3, {"absent": 1}]
    assert [far[key] for key in totals] == [1, 2, 1, 0, {}]
    assert (site["submitted"], site["returned"], site["released"]) == (4, 3, 1)
    assert re.fullmatch(r" +\.+S+\.+C+R\.+R\.+", site["timeline"])
    assert re.fullmatch(r" +\.+C+R\.+R\.+", far["timeline"])
    shown = history.tell("report", "--since", "4h", "--site", "site")
    assert "Far" not in shown and re.search(r"Ended  \| +1 +\|", shown)
    assert "Most kept through one: 4 drones, 3 payloads" in shown

    (recent,) = history.ask("report", "--since", "25m", "--site", "Site")["sites"]
    assert [recent[key] for key in totals] == [0, 1, 3, 2, {}]
    assert "Did you mean Far?" in history.tell("report", "--site", "Farr", code=1)
    assert "--since: expected" in history.tell("report", "--since", "ages", code=1)


@recorded(slots_name_drone=False)
async def test_names_that_need_the_journal_or_fit_several_drones(history):
    first, second = await at_work(history, 0, idle=2)
    assert history.ask("why", f"SLOT1_2@{second.name}")["drone"] == second.drone
    told = history.tell("why", "drone", code=1)
    assert f"fits several drones: {first.drone}, {second.drone}" in told


@recorded()
async def test_wait_for_a_schedd_that_has_shown_a_payload(history):
    (startd,) = await at_work(history, 1)
    history.faults.silence(startd, math.inf)
    history.referee.doom(startd.drone)
    await history.until(lambda: history.logged("Kept by a payload"))
    history.world.overlay_schedds[0].down_until = math.inf
    await history.advance(3 * MINUTE)
    wait = await ends_as_foretold(history, startd.drone)
    assert (wait["source"], wait["setting"]) == (
        "the silent schedd w0",
        "JobLeaseDuration (40m)",
    )


@recorded()
async def test_wait_in_a_pause_that_is_longer_than_the_limit(history):
    (startd,) = await at_work(history, 0, idle=1)
    history.tell("pause", "shutdowns", "--for", "7h")
    die(history, startd)
    await history.advance(5 * HOUR)
    history.world.collectors[0].restart()
    await history.advance(10 * MINUTE)
    wait = await ends_as_foretold(history, startd.drone)
    assert wait["setting"].endswith("then grace.absence (15m)")


@recorded(routes={SMALL: 0, FAR: 0})
async def test_mass_absence_of_one_site_beside_normal_ends_at_another(history):
    lost = await at_work(history, 0, idle=4, kind=SMALL)
    leaving = (await at_work(history, 0, idle=11, kind=FAR))[:6]
    await history.until(lambda: 5 < now() % MINUTE < 30)
    for startd in lost:
        die(history, startd)
    for startd in leaving:
        history.world.shut_down(startd)
        history.referee.doom(startd.drone)
    await history.until(lambda: metric("drones_in_grace", side="overlay") == 10)
    for startd in leaving:
        startd.job.move(COMPLETED, exit_code=99)
    await history.advance(5 * MINUTE)
    (line,) = history.logged("Mass absence")
    assert line.startswith("Mass absence at Site: 4 of 4")


@pytest.mark.parametrize(
    ("downtime", "length", "text"),
    [
        (2, 20, "restarted"),
        (60, 5, "no answer for at least"),
    ],
    ids=["TARDIS is back first", "the collector is back first"],
)
@recorded()
async def test_one_outage_across_a_restart_of_tardis(history, downtime, length, text):
    await at_work(history, 1, idle=1)
    history.world.collectors[0].restart(20 * MINUTE)
    history.world.schedds[0].down_until = now() + 20 * MINUTE
    await history.advance(7 * MINUTE)
    await history.restart(downtime * MINUTE)
    await history.advance(2 * HOUR)
    (site,) = history.ask("report")["sites"]
    assert (site["outages"], site["collector_restarts"]) == (2, 1)
    for incident in site["incidents"]:
        assert incident["seconds"] == pytest.approx(length * MINUTE, abs=4 * MINUTE)
        assert incident["drones_kept"] == 2
    shown = history.tell("report")
    assert text in shown and "Most kept through one: 2 drones, 1 payload." in shown
    assert ("of which TARDIS was down for 2m" in shown) == (downtime == 2)


@recorded()
async def test_restart_whose_sign_comes_after_the_outage(history):
    await history.advance(2 * MINUTE)
    (collector,) = history.world.collectors
    collector.restart(5 * MINUTE)
    collector.signals = False
    await history.until(lambda: history.logged("Can query the collector"))
    collector.signals = True
    await history.advance(5 * MINUTE)
    (incident,) = history.ask("report")["sites"][0]["incidents"]
    assert incident["outage"] and incident["restart"]


@recorded()
async def test_collector_that_restarts_while_tardis_is_down(history):
    await launch(history)
    for restarts in (0, 1):
        await history.restart(10 * MINUTE)
        if restarts:
            history.world.collectors[0].restart()
        await history.advance(20 * MINUTE)
        (site,) = history.ask("report")["sites"]
        assert (site["outages"], site["collector_restarts"]) == (0, restarts)


@recorded()
async def test_story_ends_with_a_job_that_ended_while_tardis_was_down(history):
    history.world.schedds[0].new_notes = {"pilot": lambda _: None}
    await reach(history, "Integrating", drone := history.referee.doom(*history.order()))
    await history.restart(MINUTE)
    (job,) = history.world.jobs()
    job.move(COMPLETED)
    await reach(history, "Down", drone)
    await history.advance(HOUR)
    assert history.ask("why", drone)["timeline"][-1]["reason"] == "gone"


@recorded()
async def test_failures_and_backoffs_show(history):
    def pilot(job):
        job.move(COMPLETED, exit_code=1)
        history.referee.job_lost(job)

    history.world.schedds[0].new_notes = {"pilot": pilot}
    await history.advance(1)
    await reach(history, "Down", *history.order(6))
    history.order(2)
    await history.advance(10)
    (site,) = history.ask("report")["sites"]
    assert site["failed"] == {"exited with code 1": 6}
    assert site["backoffs"] == {"small": 1}
    shown = history.tell("report")
    assert "6  exited with code 1" in shown and "Backoff for small" in shown
    assert history.ask("why", "drone-8")["waits"][0]["what"] == "the backoff to end"


@recorded()
async def test_cause_that_the_factory_tells_before_the_registry_is_read(history):
    (drone,) = await launch(history)
    await history.restart(math.inf)
    history.daemon.start()
    history.daemon.cancel(drone)
    shared_runtime.drain_decided(drone, Cause.LIFETIME)
    await reach(history, "Down", drone)
    await history.advance(2)
    (site,) = history.ask("report")["sites"]
    assert (site["ended"], site["ended_in_detail"]) == (
        {"drained_by_tardis": 1},
        {"lifetime": 1},
    )


@pytest.mark.parametrize(
    "bug", [(wait_list, "waits_of"), (Fleet, "_take_over")], ids=["waits", "handover"]
)
@recorded()
async def test_bug_of_ours_keeps_no_order_and_no_decision_back(history, bug):
    await history.advance(1)
    history.tell("pause", "submits", "--for", "10m")
    with (
        patch.object(*bug, side_effect=ZeroDivisionError),
        patch.object(history.referee, "violate"),
    ):
        await history.restart()
        await history.advance(1)
        (drone,) = history.order()
        assert 9 * MINUTE < await history.until(history.world.jobs) < 12 * MINUTE
        await history.advance(2)
    assert history.ask("why", drone)["job_id"] == "1.0"
    assert history.logged("Unexpected error")

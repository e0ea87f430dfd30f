"""``why SITE`` and the metrics name what limits a pool, for as long as it does"""

from datetime import datetime

import pytest

from tests.support.clock import now
from tests.support.tardis import metric

from .capacity import HOUR, MINUTE, controller, our_factory, tardis_factory
from .market import Site
from .metered import Metered
from .recorded import seconds_from_now

pytestmark = pytest.mark.slow

on_both_factories = pytest.mark.parametrize(
    "factory", [our_factory, tardis_factory], ids=["ours", "stock"]
)


def play(script, factory=our_factory, site=None, **config):
    """Site B is to have trouble, and A has none. The demand is 16 cores."""
    sites, pipeline = (
        {"A": Site(), "B": site or Site()},
        controller(minimum=16, maximum=16),
    )
    Metered(sites, 20, pipeline, factory, **config).run(script)


def row(economy, site="B"):
    (found,) = economy.ask("why", site.lower())["sites"]
    for kind in ("quota", "pause", "backoff", "outage", "jdl", "start"):
        assert metric("pool_limited", site=site, by=kind) == (
            kind == found["limited_by"]
        )
    return found


def empty_b(economy):
    for startd in economy.world.at("B"):
        startd.payloads, startd.draining = [], True


@on_both_factories
def test_quota(factory):
    async def script(economy):
        await economy.advance(HOUR)
        full, free = row(economy), row(economy, "A")
        assert (full["limited_by"], free["limited_by"]) == ("quota", None)
        assert (full["quota"], free["quota"]) == (4, None)
        assert (full["supply"], full["drones"]) == (4, {"working": 1})
        assert (
            metric("pool_supply_cores", site="B")
            == metric("site_quota_cores", site="B")
            == 4
        )
        assert metric("pool_drones", site="B", state="working") == 1
        shown = economy.tell("why", "B")
        assert "because the site's quota has no room" in shown
        if factory is our_factory:
            assert (full["demand"], free["demand"]) == (4, 12)
            assert metric("pool_demand_cores", site="A") == 12
            assert "Its share is 4 of the 16 cores" in shown
        else:
            assert full["demand"] is None and "does not tell us the demand" in shown

    play(script, factory, Site(quota=4))


@on_both_factories
def test_pause_with_its_successor(factory):
    async def script(economy):
        await economy.advance(10 * MINUTE)
        pause = ("pause", "submits", "--site", "B", "--for", "1h", "--note", "new OS")
        economy.tell(*pause)
        economy.tell(*pause, "--from", "in 50m")
        await economy.advance(10 * MINUTE)
        found = row(economy)
        assert (found["limited_by"], row(economy, "A")["limited_by"]) == ("pause", None)
        assert seconds_from_now(found["limited_since"]) == pytest.approx(-600, abs=2)
        assert seconds_from_now(found["limited_until"]) == pytest.approx(6000, abs=2)
        ends = datetime.fromisoformat(found["limited_until"]).astimezone()
        shown = economy.tell("why", "B")
        assert ": new OS)" in shown and f"ends at {ends:%Y-%m-%d %H:%M:%S}" in shown
        await economy.restart()
        await economy.advance(MINUTE)
        assert row(economy)["limited_since"] == found["limited_since"]
        await economy.advance(100 * MINUTE)
        assert row(economy)["limited_by"] is None

    play(script, factory)


def _outage(economy, on):
    economy.sites["B"].schedd.down_until = now() + on * 10 * HOUR


def _backoff(economy, on):
    economy.sites["B"].broken = on


def _jdl(economy, on):
    text = economy.jdl.read_text() + on * "queue 5\n"
    economy.jdl.with_name("B.jdl").write_text(text)


def _job_limit(economy, on):
    economy.sites["B"].schedd.limit = 0 if on else None


def _clog(economy, on):
    economy.sites["B"].clogged = on


@pytest.mark.parametrize(
    ("factory", "fault", "kind", "words"),
    [
        (our_factory, _outage, "outage", "failed to connect"),
        (our_factory, _backoff, "backoff", "broken drones in a row"),
        (our_factory, _jdl, "jdl", "does not make one job per drone"),
        (our_factory, _job_limit, "quota", "MAX_JOBS_PER_OWNER"),
        (our_factory, _clog, "start", "has started for grace.start"),
        (tardis_factory, _outage, "outage", "failed to connect"),
        (tardis_factory, _backoff, "backoff", "broken drones in a row"),
        (tardis_factory, _jdl, "jdl", "does not make one job per drone"),
    ],
)
def test_limit_comes_and_goes(factory, fault, kind, words):
    async def script(economy):
        await economy.advance(20 * MINUTE)
        assert row(economy)["limited_by"] is None
        fault(economy, True)
        empty_b(economy)
        await economy.advance(HOUR)
        found = row(economy)
        assert (found["limited_by"], row(economy, "A")["limited_by"]) == (kind, None)
        latest = -59 * MINUTE if fault is _outage else -10 * MINUTE
        assert -HOUR - 1 <= seconds_from_now(found["limited_since"]) <= latest
        assert words in economy.tell("why", "B")
        if fault is _backoff:
            assert 0 < seconds_from_now(found["limited_until"]) <= 40 * MINUTE
        fault(economy, False)
        await economy.advance(HOUR)
        assert row(economy)["limited_by"] is None

    play(script, factory, sections={"grace": {"start": "20m"}})


def test_locked_registry():
    async def script(economy):
        await economy.advance(10 * MINUTE)
        economy.daemon.locked_until = now() + 2 * HOUR
        await economy.advance(HOUR + 5 * MINUTE)
        assert row(economy)["limit_detail"] == "registry"

    play(script)


@on_both_factories
def test_drones_that_never_start_or_never_join(factory):
    async def script(economy):
        await economy.advance(MINUTE)
        while not economy.world.startds:
            await economy.advance(30)
        (stuck, *_) = economy.world.startds.values()
        stuck.joins = now() + 10 * HOUR
        await economy.advance(HOUR)
        a, b = row(economy, "A"), row(economy)
        assert (b["limited_by"], b["drones"], b["supply"]) == (None, {"waiting": 2}, 0)
        assert (a["longest_joining"], a["longest_wait_seconds"]) == (stuck.drone, None)
        assert a["longest_join_seconds"] == pytest.approx(HOUR, abs=2 * MINUTE)
        assert b["longest_wait_seconds"] == pytest.approx(now(), abs=3 * MINUTE)
        assert metric("pool_longest_wait_seconds", site="B") >= HOUR
        assert metric("pool_longest_join_seconds", site="A") >= 58 * MINUTE
        assert "for its job to start" in economy.tell("why", "B")
        assert f"{stuck.drone} has waited" in economy.tell("why", "A")

    play(script, factory, Site(clogged=True))

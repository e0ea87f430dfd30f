"""A plugin that raises or hangs gets its notices later, in each drone's order"""

import asyncio
import itertools
from collections import defaultdict
from functools import partial

import pytest

from tardis_resilient.clock import now
from tardis_resilient.factory import outbox
from tardis_resilient.pacing import spawn
from tests.support.tardis import metric


class Plugin:
    def __init__(self, name):
        self.name, self.outbox = name, outbox.Outbox(name)
        self.heard = defaultdict(list)
        self.hangs, self.refuses = False, lambda *_: False

    def put(self, drones, kinds):
        for kind in kinds:
            for drone in drones:
                self.outbox.put(drone, kind, partial(self._notify, drone, kind))

    async def _notify(self, drone, kind):
        if self.hangs:
            await asyncio.sleep(1e9)
        if self.refuses(drone, kind):
            raise OSError(f"no, at {now()}")
        self.heard[drone].append(kind)

    def counts(self):
        names = "backlog", "notices_dropped_total"
        return [metric(f"plugin_{name}", plugin=self.name) for name in names]


@pytest.fixture
def plugin(request):
    return Plugin(request.node.name)


@pytest.mark.parametrize("hangs", [False, True])
async def test_outage_is_logged_once_and_loses_nothing(plugin, caplog, hangs):
    spawn(plugin.outbox.run())
    plugin.hangs, plugin.refuses = hangs, lambda *_: True
    plugin.put("abc", "123")
    await asyncio.sleep(3600)
    assert plugin.counts() == [9, 0]
    assert 50 < metric("plugin_failures_total", plugin=plugin.name) < 400
    plugin.hangs, plugin.refuses = False, lambda *_: False
    await asyncio.sleep(60)
    assert plugin.heard == {drone: [*"123"] for drone in "abc"}
    assert plugin.counts() == [0, 0]
    failure, recovery = caplog.messages
    assert ("no answer within 30s" if hangs else "OSError: no") in failure
    assert recovery.startswith(f"Can notify the plugin {plugin.name} again")


async def test_full_backlog_drops_the_oldest(plugin, caplog, monkeypatch):
    monkeypatch.setattr(outbox, "LIMIT", 4)
    plugin.put("a", "123")
    plugin.put("b", "123")
    assert plugin.counts() == [4, 2]
    spawn(plugin.outbox.run())
    await asyncio.sleep(1)
    assert plugin.heard == {"a": ["3"], "b": [*"123"]}
    assert caplog.text.count("loses a notice about drone a: more than 4") == 1


async def test_notice_that_is_never_taken_holds_up_its_drone_for_a_while(plugin):
    spawn(plugin.outbox.run())
    plugin.refuses = lambda *notice: notice == ("bad", "1")
    plugin.put(["bad"], "12")
    for number in range(60):
        plugin.put([f"good{number}"], "12")
        await asyncio.sleep(10)
        assert plugin.heard[f"good{number}"] == [*"12"]
    assert plugin.heard["bad"] == ["2"]
    assert plugin.counts() == [0, 1]


@pytest.mark.parametrize("runs", [2, 3])
async def test_notice_that_is_refused_for_good_does_not_hold_back_the_end(plugin, runs):
    """AUDITOR refuses a second start in this way. No other drone starts meanwhile."""
    spawn(plugin.outbox.run())
    plugin.refuses = lambda drone, kind: kind == "start" and plugin.heard[drone]
    plugin.put("a", ["start", "other"] * runs + [outbox.END])
    await asyncio.sleep(10)
    assert plugin.heard["a"] == ["start", *["other"] * runs, outbox.END]
    assert plugin.counts() == [0, runs - 1]


async def test_notice_that_hangs_for_good_does_not_hold_back_the_end(plugin):
    spawn(plugin.outbox.run())
    plugin.outbox.put("a", "start", partial(asyncio.sleep, 1e9))
    plugin.put("a", [outbox.END])
    await asyncio.sleep(600)
    assert (plugin.heard["a"], plugin.counts()) == ([outbox.END], [0, 1])


@pytest.mark.parametrize("failures", range(1, 9))
async def test_end_is_the_last_notice_whenever_an_outage_ends(plugin, failures):
    spawn(plugin.outbox.run())
    tries = itertools.count()
    plugin.refuses = lambda *_: next(tries) < failures
    plugin.put("a", ["start", "other", outbox.END])
    await asyncio.sleep(60)
    assert {*plugin.heard["a"]} == {"start", "other", outbox.END}
    assert (plugin.heard["a"][-1], plugin.counts()) == (outbox.END, [0, 0])


async def test_notices_that_need_no_server_cost_no_other(plugin):
    """Accounting ignores most states"""
    spawn(plugin.outbox.run())
    plugin.refuses = lambda _, kind: kind == "2"
    for number in range(60):
        plugin.put([f"drone{number}"], "12")
        await asyncio.sleep(60)
    assert plugin.counts() == [60, 0]

"""The real daemon with our pool factory: switching, restarts, and a second daemon"""

import re

import pytest

from tardis_resilient.host.states import AVAILABLE
from tardis_resilient.testing import processes
from tardis_resilient.testing.daemon import (
    MACHINE_TYPE,
    OUR_FACTORY,
    STOCK,
    STOCK_FACTORY,
    tardis_config,
)
from tests.support import cli
from tests.support.daemon import add_site, available, heartbeats, hurried, launch, until
from tests.support.jobs import statuses, tags
from tests.support.registry import schema

pytestmark = pytest.mark.once


@pytest.mark.shares_pool
def test_switch_to_our_factory_and_back(pool, puppets, tmp_path):
    config = tardis_config(puppets.jdl, pool.address)
    with hurried(tmp_path, config, 1, STOCK_FACTORY) as cobald:
        (old,) = launch(cobald, pool, 1)
    tables = schema(tmp_path / "drones.db")
    with hurried(tmp_path, config, 2, separate=True) as cobald:
        drones = launch(cobald, pool, 2)
    assert old in drones
    jobs = statuses(pool)
    with hurried(tmp_path, config, 2, STOCK_FACTORY) as cobald:
        heartbeats(cobald, old, 4)
        assert (available(cobald, 2), statuses(pool)) == (drones, jobs)
        (new,) = {*drones} - {old}
        pool.advertise({new: {"State": '"Drained"'}})
        until(cobald, lambda: new not in [*cobald.states(), *tags(pool)], "its end")
    assert schema(tmp_path / "drones.db") == tables


def test_restart_under_a_quota_and_an_outage(pool, new_pool, puppets, stack, tmp_path):
    """The quota leaves the sites with 3 and 1, where their weights are equal"""
    overlay = new_pool("collector")
    config = tardis_config(puppets.jdl, overlay.address)
    add_site(config, "Small", quota=1)
    half_used = {"TotalSlotCpus": 2, "Cpus": 1}  # at which the controller rests
    with hurried(tmp_path, config, 4) as cobald:
        until(cobald, lambda: len(tags(pool)) == 4, "the jobs")
        ads = dict.fromkeys(tags(pool), half_used)
        overlay.advertise(ads)
        drones = available(cobald, 4)
    with overlay.down("collector"):
        cobald = stack.enter_context(hurried(tmp_path, config, 4))
        heartbeats(cobald, drones[0], 4)
    overlay.advertise(ads)
    until(cobald, lambda: "Can query the collector" in cobald.log, "its answer")
    heartbeats(cobald, drones[0], 5)
    assert available(cobald, 4) == tags(pool) == drones
    assert "DrainState" not in cobald.log


@pytest.mark.shares_pool
def test_beside_other_adapters(pool, puppets, tmp_path):
    """The stock adapter raises what TARDIS does not survive, as its submit fails"""
    config = tardis_config(puppets.jdl, None)
    add_site(config, "Stock", adapter=STOCK)
    (jdl := tmp_path / "stock.jdl").write_text("no JDL")
    config["Stock"]["MachineTypeConfiguration"] = {MACHINE_TYPE: {"jdl": str(jdl)}}
    with hurried(tmp_path, config, 2) as cobald:
        until(cobald, lambda: "A step of drone stock-" in cobald.log, "the failure")
        until(
            cobald, lambda: list(cobald.states().values()).count(AVAILABLE) == 2, "two"
        )
        (mended := tmp_path / "mended").write_text(puppets.jdl.read_text())
        mended.replace(jdl)
        until(cobald, lambda: "small at Stock is open again" in cobald.log, "a trial")
        drones = available(cobald, 2)
    assert sorted(drone.partition("-")[0] for drone in drones) == ["site", "site"]
    assert cobald.log.count("A step of drone") == cobald.log.count("is closed") == 1


@pytest.mark.parametrize("factory", [OUR_FACTORY, STOCK_FACTORY])
def test_one_daemon_per_registry(pool, puppets, tmp_path, monkeypatch, factory):
    config = tardis_config(puppets.jdl, pool.address)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "drones.db").symlink_to(tmp_path / "drones.db")
    second = hurried(elsewhere, config, 1, factory)
    with hurried(tmp_path, config, 1, factory) as first:
        (drone,) = launch(first, pool, 1)
        with second:
            processes.wait_until(lambda: not second.alive, "the second to give up")
        assert re.search(rf"another daemon .* process {first.pid} on ", second.log)
        assert str(first.file) in second.log
        monkeypatch.chdir(tmp_path)
        assert drone in cli.run("status", first.file)
    with second:  # the first was killed
        heartbeats(second, drone, 2)
        assert available(second) == tags(pool) == [drone]

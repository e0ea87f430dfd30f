"""TARDIS's registry on a real file, written in the background"""

import asyncio
import sqlite3
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
from tardis.plugins.sqliteregistry import SqliteRegistry

from tardis_resilient.factory import recorder
from tardis_resilient.factory.recorder import Recorder
from tardis_resilient.pacing import spawn
from tardis_resilient.settings import SettingsError
from tardis_resilient.testing import daemon
from tests.support.registry import locked, registry_states, set_state
from tests.support.tardis import metric


@pytest.fixture
def file(config, tmp_path, monkeypatch):
    # SQLite would wait for a lock in real time.
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, timeout=0))
    config["Plugins"] = {"SqliteRegistry": {"db_file": str(tmp_path / "drones.db")}}
    daemon.configure(config)
    return tmp_path / "drones.db"


async def notify(registry, drone, state, job_id=None):
    attributes = daemon.attributes(drone, job_id)
    attributes.update(site_name=daemon.SITE, machine_type=daemon.MACHINE_TYPE)
    await registry.notify(f"{state}State", attributes)


async def with_drones(drones):
    registry = Recorder()
    for drone in drones:
        await notify(registry, drone, "Request")
    return registry


async def test_row_is_as_tardis_writes_it(file):
    attributes = daemon.attributes("ours")
    attributes.update(site_name=daemon.SITE, machine_type=daemon.MACHINE_TYPE)
    await Recorder().notify("RequestState", attributes)
    await SqliteRegistry().notify("RequestState", attributes | {"drone_uuid": "stock"})
    columns = "state_id, site_id, machine_type_id, created, updated"
    with closing(sqlite3.connect(file)) as registry:
        ours, stock = registry.execute(f"SELECT {columns} FROM Resources")
    assert ours == stock


async def test_under_a_lock_only_new_drones_wait(file, caplog):
    registry = await with_drones("ab")
    with locked(file):
        for state in ("Booting", "Available"):
            await notify(registry, "a", state, "1.0")
            await asyncio.sleep(10)
        await notify(registry, "b", "Down")
        new = spawn(notify(registry, "c", "Request"))
        await asyncio.sleep(600)
        assert not new.done()
        assert not registry.works
        assert metric("plugin_backlog", plugin="SqliteRegistry") == 3
    await asyncio.wait_for(new, 5)
    assert registry_states(file) == {"a": "AvailableState", "c": "RequestState"}
    assert registry.works
    assert [line.split()[0] for line in caplog.messages] == ["Cannot", "Can"]


async def test_job_id_that_is_taken_holds_up_one_row_until_it_is_free(file, caplog):
    registry = await with_drones("abc")
    for drone, job_id in zip("abc", ["1.0", "1.0", "2.0"], strict=True):
        await notify(registry, drone, "Booting", job_id)
    await asyncio.sleep(60)
    states = registry_states(file)
    assert states == {"a": "BootingState", "b": "RequestState", "c": "BootingState"}
    await notify(registry, "a", "Down")
    await asyncio.sleep(60)
    assert registry_states(file) == dict.fromkeys("bc", "BootingState")
    assert caplog.text.count("The registry refuses the state of drone b") == 1


async def test_request_for_a_drain_is_seen_even_if_a_write_comes_first(file):
    registry = await with_drones("ab")
    set_state(file, "a", "DrainState")
    await notify(registry, "a", "Booting", "1.0")
    await asyncio.sleep(0.1)
    assert registry.asked_to_drain == {"a"}
    set_state(file, "b", "DrainState")
    await notify(registry, "a", "Down")
    await asyncio.sleep(11)
    assert registry.asked_to_drain == {"b"}


def test_start_waits_for_a_lock(file, caplog, monkeypatch):
    Recorder()
    with ExitStack() as stack:
        stack.enter_context(locked(file))
        monkeypatch.setattr(recorder.time, "sleep", lambda _: stack.close())
        assert Recorder().get_resources(daemon.SITE, daemon.MACHINE_TYPE) == []
    assert "Cannot open the registry: database is locked" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(Path.mkdir, "unable to open"), (lambda f: f.write_text("x" * 999), "not a data")],
)
def test_start_stops_where_no_wait_can_help(file, spoil, cause):
    spoil(file)
    with pytest.raises(SettingsError, match=rf"SqliteRegistry\.db_file: .*{cause}"):
        Recorder()

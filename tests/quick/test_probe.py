"""A TARDIS or COBalD that lacks what we rely on stops the start, and is told so."""

import asyncio

import cobald.daemon
import pytest
from cobald.daemon.runners.service import ServiceUnit
from cobald.interfaces import Partial
from tardis.configuration.configuration import Configuration
from tardis.interfaces.borg import Borg
from tardis.interfaces.siteadapter import SiteAdapter
from tardis.plugins.sqliteregistry import SqliteRegistry
from tardis.resources import dronestates
from tardis.resources.drone import Drone

from tardis_resilient import create_composite_pool, tag
from tardis_resilient.host import UnknownTardis
from tardis_resilient.host.probe import require_known_tardis
from tardis_resilient.testing import daemon


def removed(owner, name):
    return lambda patch: patch.delattr(owner, name)


def replaced(owner, name, value):
    return lambda patch: patch.setattr(owner, name, value)


def renamed(owner, name):
    """Let the public property ``name`` read another attribute than ``_name``."""
    return replaced(owner, name, property(lambda self: getattr(self, f"_new_{name}")))


def renamed_column(column):
    def deploy(plugin, deploy=SqliteRegistry._deploy_db_schema):
        deploy(plugin)
        with plugin.connect() as connection:
            if any(column in r for r in connection.execute(COLUMNS)):
                connection.execute(f"ALTER TABLE Resources RENAME {column} TO other")

    return replaced(SqliteRegistry, "_deploy_db_schema", deploy)


def renamed_shared_state(patch):
    state = dict(Configuration._shared_state)
    patch.delattr(Configuration, "_shared_state")
    patch.setattr(Borg, "__init__", lambda self: setattr(self, "__dict__", state))


def renamed_service_unit(patch):
    def new(cls, *_, **__):
        drone = object.__new__(cls)
        drone.__unit__ = ServiceUnit(drone, asyncio)
        return drone

    patch.setattr(Drone, "__new__", new)


COLUMNS = "PRAGMA table_info(Resources)"
#: By the words that the message has to have: a change to TARDIS or COBalD.
ADAPTERS_NEED = {
    "DrainingState": removed(dronestates, "DrainingState"),
    "SiteAdapter._machine_type": renamed(SiteAdapter, "machine_type"),
    "SiteAdapter._site_name": renamed(SiteAdapter, "site_name"),
    "_meta_runner": removed(cobald.daemon.runtime, "_meta_runner"),
    "drone_uuid": renamed_column("drone_uuid"),
    "created": renamed_column("created"),
}
FACTORY_NEEDS = {
    **{
        f"Drone._{name}": renamed(Drone, name)
        for name in ("supply", "allocation", "utilisation")
    },
    "Drone.set_state": removed(Drone, "set_state"),
    "Drone.database_state": removed(Drone, "database_state"),
    "Drone.__service_unit__": renamed_service_unit,
    "Configuration._shared_state": renamed_shared_state,
    **{
        f"SqliteRegistry.{name}": removed(SqliteRegistry, name)
        for name in (
            "async_execute",
            "connect",
            "get_resources",
            "insert_resource",
            "thread_pool_executor",
        )
    },
}


@pytest.fixture
def folder(config, schedd, collectors, tmp_path):
    """Configure TARDIS with a registry, and return the registry's empty folder."""
    (folder := tmp_path / "state").mkdir()
    config["Plugins"] = {"SqliteRegistry": {"db_file": str(folder / "drones.db")}}
    daemon.configure(config)
    return folder


def assert_stops(start, *words):
    with pytest.raises(UnknownTardis, match="this version of TARDIS has no") as error:
        start()
    assert [word for word in words if word not in str(error.value)] == []


@pytest.mark.parametrize(
    "start", [daemon.site_agent, daemon.batch_system_agent, create_composite_pool]
)
@pytest.mark.parametrize("name", ADAPTERS_NEED)
def test_what_the_adapters_need_stops_every_start(folder, monkeypatch, name, start):
    ADAPTERS_NEED[name](monkeypatch)
    assert_stops(start, name)
    assert not any(folder.iterdir())


@pytest.mark.parametrize("name", FACTORY_NEEDS)
def test_what_only_the_factory_needs_stops_only_the_factory(folder, monkeypatch, name):
    FACTORY_NEEDS[name](monkeypatch)
    daemon.batch_system_agent()
    daemon.site_agent()
    assert_stops(create_composite_pool, name)
    assert not any(folder.iterdir())


def test_adapters_without_a_registry_need_none_of_its_tables(config, monkeypatch):
    daemon.configure(config)
    renamed_column("drone_uuid")(monkeypatch)
    require_known_tardis(reads_registry=False, runs_factory=False)


def test_all_that_is_lacking_is_named_at_once(folder, monkeypatch):
    names = "Drone._supply", "SqliteRegistry.connect", "_meta_runner"
    for name in names:
        (ADAPTERS_NEED | FACTORY_NEEDS)[name](monkeypatch)
    assert_stops(create_composite_pool, *names)


def test_tag_without_the_keyword_of_partial_stops_the_start(monkeypatch):
    monkeypatch.setattr(Partial, "__init__", lambda self, ctor, *, leaf: None)
    assert_stops(tag.pool_factory, "__leaf__")


DELETE = "DELETE FROM Resources WHERE drone_uuid = :drone_uuid"


async def in_place(plugin, parameters):
    plugin.execute(DELETE, parameters)


async def in_a_thread(plugin, parameters):
    await asyncio.to_thread(plugin.execute, DELETE, parameters)


async def with_a_plugin_of_its_own(_, parameters):
    SqliteRegistry().execute(DELETE, parameters)


async def twice(plugin, parameters):
    await plugin.async_execute(DELETE, parameters)
    await plugin.async_execute("SELECT 1", parameters)


async def without_the_state(plugin, parameters):
    await plugin.async_execute(DELETE, {"drone_uuid": parameters["drone_uuid"]})


async def without_effect(plugin, parameters):
    await plugin.async_execute("SELECT 1", parameters)


async def not_at_all(plugin, parameters):
    pass


@pytest.mark.parametrize(
    ("method", "write", "problem"),
    [
        ("insert_resource", not_at_all, "RequestState does not give exactly one"),
        ("update_resource", in_a_thread, "BootingState is written by another way"),
        ("delete_resource", in_place, "DownState is written by another way"),
        ("delete_resource", with_a_plugin_of_its_own, "no such table"),
        ("delete_resource", twice, "DownState does not give exactly one"),
        ("delete_resource", without_the_state, "KeyError('state')"),
        ("update_resource", without_effect, "does not store that state"),
    ],
)
def test_write_that_we_cannot_intercept_stops_the_factory(
    folder, monkeypatch, method, write, problem
):
    monkeypatch.setattr(SqliteRegistry, method, write)
    daemon.site_agent()
    assert_stops(create_composite_pool, "SqliteRegistry.async_execute", problem)
    assert not any(folder.iterdir())


async def test_probe_leaves_no_trace(folder, tmp_path):
    def traces():
        sections = {name: id(value) for name, value in vars(Configuration()).items()}
        return sections, {*tmp_path.rglob("*")}, asyncio.all_tasks()

    before, services = traces(), ServiceUnit.units()
    require_known_tardis(reads_registry=True, runs_factory=True)
    assert traces() == before
    assert ServiceUnit.units() <= services

"""TARDIS's real plugins and REST service in the real daemon, with our factory"""

import json
import os
import re
import resource
import signal
import socket
from contextlib import contextmanager
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import bcrypt
import pytest
import yaml

from tardis_resilient.testing import processes
from tardis_resilient.testing.daemon import (
    MACHINE_TYPE,
    OUR_FACTORY,
    STOCK_FACTORY,
    Daemon,
    tardis_config,
)
from tardis_resilient.testing.drones import write_drone
from tests.support import servers
from tests.support.cli import EXAMPLES
from tests.support.daemon import Metrics, available, heartbeats, hurried, launch, until
from tests.support.jobs import tags
from tests.support.registry import locked, rows, schema, set_state

pytestmark = pytest.mark.once

DRAINED = {"State": '"Drained"'}


@pytest.fixture
def config(pool, puppets):
    return tardis_config(puppets.jdl, pool.address)


@pytest.mark.parametrize("hangs", [False, True], ids=["refuse", "hang"])
def test_servers_that_fail_get_every_notice_later(pool, config, stack, tmp_path, hangs):
    search = stack.enter_context(servers.Elasticsearch(hangs))
    auditor = stack.enter_context(servers.Auditor(hangs))
    config["Plugins"] = {
        "ElasticsearchMonitoring": {**search.address, "index": "drones"},
        "Auditor": {**auditor.address, "timeout": 5, "components": {MACHINE_TYPE: {}}},
        "TelegrafMonitoring": {"host": "127.0.0.1", "port": processes.free_port()},
    }
    metrics, failing = Metrics(config), ("ElasticsearchMonitoring", "Auditor")
    with hurried(tmp_path, config, 1) as cobald:
        (drone,) = launch(cobald, pool, 1)
        pool.advertise({drone: DRAINED})
        until(cobald, lambda: drone not in cobald.states(), "the drone to end")
        until(
            cobald,
            lambda: all(metrics.value("plugin_failures_total", p) > 1 for p in failing),
            "two failures of each",
        )
        assert all(metrics.value("plugin_backlog", plugin) for plugin in failing)
        search.recover()
        auditor.recover()
        until(cobald, lambda: not metrics.value("plugin_backlog"), "the backlog")
        assert not metrics.value("plugin_notices_dropped_total")
    assert auditor.heard[drone] == ["start", "stop"]
    assert search.heard[drone] == [
        *("Request", "Booting", "Integrate", "Integrating", "Available"),
        *("Disintegrate", "ShutDown", "ShuttingDown", "Cleanup", "Down"),
    ]
    for plugin in failing:
        assert cobald.log.count(f"Cannot notify the plugin {plugin}") == 1
        assert cobald.log.count(f"Can notify the plugin {plugin} again") == 1
    assert "Traceback" not in cobald.log


@pytest.mark.shares_pool
def test_with_tardis_factory_a_refusal_ends_the_daemon(pool, config, tmp_path):
    with servers.Elasticsearch(hangs=False) as search:
        config["Plugins"] = {
            "ElasticsearchMonitoring": {**search.address, "index": "i"}
        }
        with hurried(tmp_path, config, 1, STOCK_FACTORY) as cobald:
            processes.wait_until(lambda: not cobald.alive, "the daemon to end")
    assert "Connection refused" in cobald.log


@pytest.mark.shares_pool
def test_auditor_gets_the_end_of_a_drone_whose_job_ran_twice(pool, config, tmp_path):
    with servers.Auditor(hangs=False) as auditor:
        auditor.recover()
        config["Plugins"] = {
            "Auditor": {**auditor.address, "components": {MACHINE_TYPE: {}}}
        }
        with hurried(tmp_path, config, 1) as cobald:
            (drone,) = launch(cobald, pool, 1)
            pool.run("condor_hold", "-all")
            until(cobald, lambda: cobald.states()[drone] == "BootingState", "the hold")
            pool.run("condor_release", "-all")
            until(cobald, lambda: "Cannot notify the plugin" in cobald.log, "a refusal")
            pool.advertise({drone: DRAINED})
            until(
                cobald, lambda: "loses a notice" in cobald.log, "the second start to go"
            )
    assert auditor.heard[drone] == ["start", "stop"]


@pytest.mark.shares_pool
def test_auditor_gets_the_sizes_of_the_examples(pool, config, puppets, tmp_path):
    """The plugin takes whole numbers only."""
    sizes = {}
    for file in ("local.yaml", "ssh.yaml"):
        text = (EXAMPLES / file).read_text()
        sizes |= yaml.safe_load(text.partition("MachineMetaData:")[2])
    config["Site"] |= {
        "MachineTypes": [*sizes],
        "MachineTypeConfiguration": {n: {"jdl": str(puppets.jdl)} for n in sizes},
        "MachineMetaData": sizes,
    }
    with servers.Auditor(hangs=False) as auditor:
        auditor.recover()
        components = {name: {} for name in sizes}
        config["Plugins"] = {"Auditor": {**auditor.address, "components": components}}
        with hurried(tmp_path, config, 16) as cobald:

            def recorded():
                assert "Cannot notify the plugin" not in cobald.log
                if drones := tags(pool):
                    pool.advertise({drone: {} for drone in drones})
                return all(size in auditor.sizes for size in sizes.values())

            until(cobald, recorded, "a record of each machine type")


def test_metrics_from_the_start(pool, config, tmp_path):
    """At first their port is taken. Then a restart finds HTCondor down."""
    metrics = Metrics(config)
    cobald = hurried(tmp_path, config, 3)
    with socket.create_server(("127.0.0.1", metrics.port)) as squatter, cobald:
        drones = launch(cobald, pool, 3)
        assert cobald.log.count("Cannot notify the plugin PrometheusMonitoring") == 1
        squatter.close()
        until(cobald, lambda: "\nrunning 3\n" in metrics.scrape(), "the port")
    # This one changes its state before any answer tells its job's status.
    set_state(tmp_path / "drones.db", drones[0], "IntegrateState")
    with pool.down("schedd"), pool.down("collector"), cobald:
        assert "\nrunning 3\n" in until(cobald, metrics.scrape, "the port")
        until(cobald, lambda: cobald.states()[drones[0]] != "IntegrateState", "a step")
        heartbeats(cobald, drones[1], 3)
        assert "\nrunning 3\n" in metrics.scrape()
    assert "Traceback" not in cobald.log


@contextmanager
def disk_full(cobald):
    """It can write to no file"""
    before = resource.prlimit(cobald.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(cobald.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    resource.prlimit(cobald.pid, resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("fault", ["locked", "full"])
@pytest.mark.shares_pool
def test_registry_that_fails_catches_up(pool, config, tmp_path, fault):
    metrics = Metrics(config)

    def failures():
        return metrics.value("plugin_failures_total", "SqliteRegistry")

    with hurried(tmp_path, config, 2) as cobald:
        leaving, staying = launch(cobald, pool, 2)
        with locked(tmp_path / "drones.db") if fault == "locked" else disk_full(cobald):
            pool.advertise({leaving: DRAINED})
            until(cobald, lambda: "\ndeleted 0\n" not in metrics.scrape(), "its end")
            # Meanwhile COBalD has had several steps in which to replace it.
            enough = failures() + 3
            until(cobald, lambda: failures() >= enough, "more tries")
            assert tags(pool) == [staying]
        until(cobald, lambda: leaving not in cobald.states(), "its row to go")
        assert staying in launch(cobald, pool, 2)
        assert not metrics.value("plugin_backlog")
    if fault == "locked":  # else the log is full too
        assert cobald.log.count("Cannot use the registry") == 1
    assert cobald.log.count("Can use the registry") == 1


@pytest.mark.shares_pool
def test_registry_that_is_deleted_is_written_again(pool, config, tmp_path):
    with hurried(tmp_path, config, 2) as cobald:
        leaving, staying = launch(cobald, pool, 2)
        before, tables = rows(file := tmp_path / "drones.db"), schema(file)
        file.unlink()
        until(cobald, lambda: "We have written it again" in cobald.log, "the new file")
        assert (rows(file), schema(file)) == (before, tables)
        pool.advertise({leaving: DRAINED})
        until(cobald, lambda: leaving not in cobald.states(), "its row to go")
        drones = launch(cobald, pool, 2)
    with hurried(tmp_path, config, 2) as cobald:
        heartbeats(cobald, staying, 2)
        assert available(cobald, 2) == tags(pool) == drones


def test_sigint_ends_a_start_that_waits_for_the_registry(puppets, tmp_path):
    # If a shell runs the tests in the background, the daemon would ignore SIGINT.
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    config = tardis_config(puppets.jdl, None)
    cobald = Daemon(tmp_path, config, {}, 0, prelude=heed, factory=OUR_FACTORY)
    with locked(tmp_path / "drones.db"), cobald:
        until(cobald, lambda: "Cannot open the registry" in cobald.log, "its wait")
        os.kill(cobald.pid, signal.SIGINT)
        processes.wait_until(lambda: not cobald.alive, "the daemon to end")
    assert "Traceback" not in cobald.log


def test_rest_drain(pool, new_pool, tmp_path):
    overlay, port = new_pool("collector"), processes.free_port()
    jdl = write_drone(tmp_path, overlay, {"UPDATE_INTERVAL": 2})
    cobald = hurried(tmp_path, tardis_config(jdl, overlay.address), 1)
    hashed = bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()
    user = {
        "user_name": "ops",
        "hashed_password": hashed,
        "scopes": ["resources:patch"],
    }
    document = yaml.safe_load(cobald.file.read_text())
    document["tardis"]["Services"] = {"restapi": "SERVICE"}
    service = json.dumps({"host": "127.0.0.1", "port": port, "users": [user]})
    text = yaml.safe_dump(document).replace("SERVICE", f"!TardisRestApi {service}")
    cobald.file.write_text(text)
    client = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    def call(method, path, **body):
        url, data = f"http://127.0.0.1:{port}{path}", json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        client.open(Request(url, data, headers, method=method)).close()

    with cobald:
        (drone,) = available(cobald)
        call("POST", "/user/login", user_name="ops", password="secret")
        call("PATCH", f"/resources/{drone}/drain")
        until(cobald, lambda: drone not in cobald.states(), "the drone to end")
        assert drone not in tags(pool)
    assert re.search(rf"'{drone}'.* in DisintegrateState", cobald.log)
    assert cobald.log.count(f"Draining drone {drone}, as its registry row asks") == 1

"""``adopt`` gives a lost registry its drones back"""

import os
from copy import deepcopy
from datetime import datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tardis_resilient.cli.main import app
from tardis_resilient.host import registry
from tardis_resilient.testing.daemon import (
    OUR_FACTORY,
    SITE,
    STOCK_FACTORY,
    tardis_config,
)
from tardis_resilient.testing.drones import PAYLOAD, write_drone
from tests.support import cli
from tests.support.daemon import heartbeats, hurried, until
from tests.support.jobs import WAIT, let_run, statuses, tags
from tests.support.payloads import RunningJobs
from tests.support.registry import registry_states, schema

from . import also_on_every_path

pytestmark = pytest.mark.once

FILE, DB = "cobald.yaml", Path("drones.db")


def lose_registry():
    for suffix in ("", "-wal", "-shm"):
        Path(f"{DB}{suffix}").unlink(missing_ok=True)


@pytest.mark.parametrize("factory", [OUR_FACTORY, STOCK_FACTORY], ids=["ours", "stock"])
def test_lost_registry_drains_nothing(pool, new_pool, tmp_path, monkeypatch, factory):
    """One real drone has a payload, and the other's job is idle"""
    monkeypatch.chdir(tmp_path)
    overlay = new_pool("collector negotiator schedd")
    jdl = write_drone(tmp_path, overlay, {"UPDATE_INTERVAL": 2})
    jdl.write_text(f"{jdl.read_text()}{WAIT}\n")
    config = tardis_config(jdl, overlay.address)
    config[SITE] |= {"orphans": "remove", "grace": {"orphan": 1}}
    with hurried(tmp_path, config, 2, factory) as cobald:
        until(cobald, lambda: len(tags(pool)) == 2, "the jobs")
        let_run(pool, "1.0")
        payloads = RunningJobs(overlay, tmp_path, 1)
        (busy,) = payloads.drones()
        until(cobald, lambda: cobald.states()[busy] == "AvailableState", "the drone")
        assert "Stop the daemon first" in cli.run("adopt", FILE, "--yes", code=1)
    before, tables, jobs = registry.read(DB), schema(DB), statuses(pool)
    lose_registry()

    assert "To adopt: 2." in cli.run("adopt", FILE, typed="n\n", code=1)
    assert "--yes does not ask" in cli.run("adopt", FILE, code=1)
    assert not DB.exists()
    assert "Adopted 2 drones. You can start" in cli.run("adopt", FILE, typed="y\n")
    assert schema(DB) == tables
    for old, new in zip(sorted(before), sorted(registry.read(DB)), strict=True):
        assert old[:5] == new[:5]
        made = (datetime.fromisoformat(row.created).timestamp() for row in (old, new))
        assert next(made) == pytest.approx(next(made), abs=30)
    assert cli.report("adopt", FILE)["drones"] == []

    with hurried(tmp_path, config, 2, factory) as cobald:
        heartbeats(cobald, busy, 6)
        assert cobald.states() == {row.uuid: row.state for row in before}
        assert statuses(pool) == jobs and overlay.slots()[0]["State"] != "Drained"
        assert "Orphans at" not in cobald.log
        payloads.finish()


def submit(pool, drone, *lines, site=SITE):
    tags = (f'+TardisSite = "{site}"', f'+TardisDroneUuid = "{drone}"')
    return pool.submit("\n".join([PAYLOAD, WAIT, *tags, *lines, "queue\n"]))


@also_on_every_path
def test_each_job_is_placed_or_named(pool, tardis, puppets):
    puppets.write("request_memory = ${Memory}")
    site = tardis.site
    for name, cores, memory in (("fat", 1, 2), ("a", 4, 1), ("b", 4, 1)):
        site["MachineTypes"].append(name)
        site["MachineMetaData"][name] = {"Cores": cores, "Memory": memory, "Disk": 1}
        site["MachineTypeConfiguration"][name] = {"jdl": str(puppets.jdl)}
    file = cli.save(tardis)
    submit(pool, "typed", '+TardisMachineType = "b"')
    submit(pool, "typed", '+TardisMachineType = "b"')
    submit(pool, "plain", "request_memory = 1024")
    submit(pool, "fat", "request_memory = 2GB")
    either = submit(pool, "either", "request_memory = 1024", "request_cpus = 4")
    submit(pool, "odd", "request_memory = 1024", "request_cpus = 3")
    submit(pool, "foreign", '+TardisMachineType = "gpu"', "request_memory = 1024")
    submit(pool, "elsewhere", '+TardisMachineType = "b"', site="Other")
    pool.run(
        "condor_rm",
        submit(pool, "ended", '+TardisMachineType = "b"', "leave_in_queue = true"),
    )
    DB.write_text("damaged" * 1000)
    assert "move it away" in cli.run("adopt", file, "--yes", code=1)
    DB.write_text("")

    report = cli.report("adopt", file, "--yes")
    placed = {"typed": "b", "plain": "small", "fat": "fat"}
    assert {job["uuid"]: job["machine_type"] for job in report["drones"]} == placed
    assert {row.uuid: row.machine_type for row in registry.read(DB)} == placed
    assert {job["uuid"]: job["left_because"] for job in report["left"]} == {
        "either": "its requests fit a and b",
        "odd": "its requests fit no machine type",
        "foreign": "this configuration lacks its machine type",
        "ended": "it has ended",
    }
    (warning,) = report["findings"]
    assert either in warning["message"] and "condor_qedit" in warning["remedy"]
    pool.run("condor_qedit", either, "TardisMachineType", '"a"')
    assert "Adopted 1 drone. Other jobs may" in cli.run("adopt", file, "--yes")
    assert {row.uuid for row in registry.read(DB)} == {*placed, "either"}
    assert len(registry.read(DB)) == 4


@pytest.mark.shares_pool
def test_root_does_not_write_for_another_user(tardis, monkeypatch):
    file = cli.save(tardis)
    assert Path(file).stat().st_uid != 0  # HTCondor's test pools never run as root.
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    result = CliRunner().invoke(app, ["adopt", file, "--yes"])
    assert result.exit_code == 1 and "as the daemon's user" in result.output


def test_state_keeps_each_running_drone(pool, new_tardis):
    tardis = new_tardis(pool.address)
    listed, draining, _ = drones = tardis.start().launch(3, "Integrating")
    tardis.kill()
    pool.advertise({listed: {}, draining: {"State": '"Drained"'}})

    def adopted(**overlay):
        lose_registry()
        tardis.config["BatchSystem"] = deepcopy(tardis.overlay) | overlay
        cli.run("adopt", cli.save(tardis), "--yes")
        return [registry_states(DB)[drone].removesuffix("State") for drone in drones]

    # A young collector may lack the ad of a working drone.
    assert adopted() == ["Available", "Draining", "Available"]
    assert adopted(adapter="HTCondor")[2] == "Integrating"
    tardis.until(
        lambda: adopted(grace={"collector_warmup": 1})[2] == "Integrating", "trust"
    )

    # The job ids begin again, and a row from before has the id of a lost drone.
    pool.lose_queue()
    assert submit(pool, "new", '+TardisMachineType = "small"') == "1.0"
    assert "1.0" in {row.job_id for row in registry.read(DB)}
    cli.run("adopt", FILE, "--yes")
    assert {row.uuid: row.job_id for row in registry.read(DB)}["new"] is None
    with pool.down("schedd"):
        assert "Run adopt again when it answers" in cli.run(
            "adopt", FILE, "--yes", code=1
        )
    del tardis.config["Plugins"]
    assert "has no registry" in cli.run("adopt", cli.save(tardis), code=1)

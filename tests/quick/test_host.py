"""What we rely on in TARDIS is there, and it is loud if not"""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from tardis.interfaces.state import State
from tardis.plugins.sqliteregistry import SqliteRegistry
from tardis.resources import dronestates
from tardis.utilities.executors.sshexecutor import SSHExecutor

from tardis_resilient.core.job import phases
from tardis_resilient.core.model.reasons import Reason
from tardis_resilient.host.states import STATES
from tardis_resilient.settings import SettingsError
from tardis_resilient.telemetry.log import DecisionLog
from tardis_resilient.testing import daemon
from tests.support.statuses import RUNNING


def test_we_know_every_state():
    assert set(STATES) == set(State.get_all_states())


def test_ssh_executor_with_other_insides_stops_the_start(config):
    config["Site"]["executor"] = executor = SSHExecutor(host="127.0.0.1")
    del executor._parameters
    daemon.configure(config)
    with pytest.raises(SettingsError, match=r"TARDIS has no SSHExecutor\._parameters"):
        daemon.site_agent()


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("UPDATE ResourceStates SET state = 'Odd' || state", "unknown states Odd"),
        ("ALTER TABLE Resources RENAME drone_uuid TO id2", "no such column"),
    ],
)
async def test_registry_of_another_kind_ends_no_drone(
    config, collectors, tmp_path, caplog, change, told
):
    config["Plugins"] = {"SqliteRegistry": {"db_file": str(tmp_path / "drones.db")}}
    daemon.configure(config)
    drone = daemon.attributes("d") | {"site_name": "Site", "machine_type": "small"}
    await SqliteRegistry().notify(dronestates.RequestState(), drone)
    with closing(sqlite3.connect(tmp_path / "drones.db")) as registry, registry:
        registry.execute(change)
    status = await daemon.batch_system_agent().get_machine_status("d")
    assert (status.name, told in caplog.text) == ("Available", True)


async def test_bug_in_a_report_costs_no_verdict(config, schedd, monkeypatch, caplog):
    monkeypatch.setattr(DecisionLog, "write", None)
    daemon.configure(config)
    reply = await daemon.site_agent().deploy_resource(daemon.attributes("d"))
    assert reply.remote_resource_uuid == "1.0"
    assert "Unexpected error" in caplog.text


async def test_unknown_transition_is_logged_once_and_costs_no_status(
    config, schedd, monkeypatch, caplog
):
    monkeypatch.delitem(phases.TRANSITIONS, (phases.QUEUED, Reason.BACK_IN_QUEUE))
    daemon.configure(config)
    agent, drones = daemon.site_agent(), [daemon.attributes(uuid) for uuid in "ab"]
    for drone in drones:
        drone.update(await agent.deploy_resource(drone))
    for job in schedd.jobs.values():
        job.move(RUNNING)
    await asyncio.sleep(120)
    for drone in drones:
        assert (await agent.resource_status(drone)).resource_status.name == "Running"
    (error,) = (r.getMessage() for r in caplog.records if r.levelname == "ERROR")
    assert "JobPhase.QUEUED met Reason.BACK_IN_QUEUE" in error
    caplog.clear()  # Any other test fails on this line.


async def test_adapter_that_is_made_later_tells_job_ids(config, schedd, tmp_path):
    config["Plugins"] = {"SqliteRegistry": {"db_file": str(tmp_path / "drones.db")}}
    site = config["Site"]
    site["MachineTypes"].append("large")
    for key in ("MachineTypeConfiguration", "MachineMetaData"):
        site[key]["large"] = site[key]["small"]
    daemon.configure(config)
    for number, name in enumerate(site["MachineTypes"], 1):
        agent = daemon.site_agent(machine_type=name)
        reply = await agent.deploy_resource(daemon.attributes(name))
        assert reply.remote_resource_uuid == f"{number}.0"

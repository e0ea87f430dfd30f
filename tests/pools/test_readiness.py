"""``check`` fails where no drone could be submitted or removed, and changes nothing"""

import os

import pytest
from tardis.utilities.executors.sshexecutor import SSHExecutor

from tardis_resilient.testing.drones import PAYLOAD
from tardis_resilient.testing.processes import wait_until
from tests.support import cli
from tests.support.jobs import WAIT

from . import on_both_backends, on_every_path


@pytest.fixture
def pool(request, new_pool, use):
    marker = request.node.get_closest_marker("settings")
    return use(new_pool("collector schedd", marker and marker.kwargs))


def told(tardis, level, code=1):
    findings = cli.report("check", cli.save(tardis), code=code)["findings"]
    return [finding["message"] for finding in findings if finding["level"] == level]


@on_every_path
@pytest.mark.by_version
def test_dry_run_names_a_missing_executable_and_a_bad_expression(
    pool, tardis, puppets, tmp_path
):
    mistakes = {
        "small": "log = events",
        "gone": "executable = /no/drone.sh",
        "typo": "requirements = Memory >",
    }
    for name, line in mistakes.items():
        (tmp_path / name).write_text(f"{puppets.jdl.read_text()}{line}\n")
    tardis.site |= {
        "MachineTypes": [*mistakes],
        "MachineTypeConfiguration": {name: {"jdl": name} for name in mistakes},
        "MachineMetaData": dict.fromkeys(
            mistakes, tardis.site["MachineMetaData"]["small"]
        ),
    }
    before = {cli.save(tardis), *os.listdir()}
    gone, typo = sorted(told(tardis, "error"))
    assert "dry run for gone at Site" in gone and "/no/drone.sh" in gone
    assert "dry run for typo at Site" in typo and "Memory >" in typo
    assert {*os.listdir()} == before
    assert pool.submit(f"{PAYLOAD}queue\n") == "1.0"


@pytest.mark.settings(SCHEDD_NAME="far@localhost")
def test_dry_run_spools_nothing_for_a_real_job(pool, tardis):
    pool.submit(f"{PAYLOAD}{WAIT}\nqueue\n")
    wait_until(lambda: pool.run("condor_status", "-schedd").stdout, "the schedd's ad")
    tardis.submit_options(remote="far@localhost", pool=pool.address, spool=None)
    assert told(tardis, "error", code=0) == []
    assert not (pool.folder / "spool" / "1").exists()
    tardis.submit_options(misspelt=None)
    assert "dry run for small at Site fails" in told(tardis, "error")[0]


@on_both_backends
@pytest.mark.settings(
    **dict.fromkeys(("ALLOW_WRITE", "ALLOW_ADMINISTRATOR", "ALLOW_DAEMON"), "nobody@*")
)
@pytest.mark.by_version
def test_schedd_that_lets_us_only_read(pool, tardis):
    (error,) = told(tardis, "error")
    assert "Cannot submit or remove jobs" in error and "for WRITE failed" in error


@pytest.mark.once
def test_tools_that_a_restricted_shell_refuses(pool, sshd, new_tardis, wrappers):
    tardis = new_tardis(pool.address)
    sshd.forced_command = str(cli.EXAMPLES / "ssh_wrapper.py")
    executor = SSHExecutor(**sshd.parameters, keepalive_interval=30)
    tardis.site["executor"] = tardis.overlay["executor"] = executor
    assert told(tardis, "warning", code=0) == []
    needed = ("condor_submit", "condor_rm", "condor_drain")
    useful = ("condor_suspend", "condor_history", "condor_version", "stat", "od")
    for tool in (*needed, *useful):
        wrappers.put(tool, "echo restricted >&2; exit 1")
    findings = cli.report("check", cli.save(tardis), code=1)["findings"]
    assert {
        tool: finding["level"]
        for finding in findings
        for tool in (*needed, *useful)
        if f"{tool} exited with 1: restricted" in finding["message"]
    } == dict.fromkeys(needed, "error") | dict.fromkeys(useful, "warning")


@on_both_backends
def test_drone_whose_drain_would_kill_payloads(new_pool, use, new_tardis):
    """The real startd has HTCondor's default"""
    settings = {"TardisDroneUuid": '"hasty"', "STARTD_ATTRS": "TardisDroneUuid"}
    pool = use(new_pool("collector schedd startd", settings))
    pool.advertise(
        {
            "patient": {"MaxJobRetirementTime": "24 * 3600"},
            "depends": {"MaxJobRetirementTime": "(TARGET.Long =?= true) * 3600"},
            "equal": {"MaxJobRetirementTime": 600, "MachineMaxVacateTime": "10 * 60"},
            "longer": {"MaxJobRetirementTime": 601, "MachineMaxVacateTime": 600},
        }
    )
    wait_until(lambda: len(pool.slots("Name")) == 5, "the startd")
    warnings = told(new_tardis(pool.address), "warning", code=0)
    (warning,) = (text for text in warnings if "MaxJobRetirementTime of 0" in text)
    assert "0 to 600 seconds" in warning and warning.endswith("payloads: equal, hasty")

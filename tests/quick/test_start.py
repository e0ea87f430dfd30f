"""What the command ``tardis-resilient`` loads, because that decides how fast it starts.

These tests look at the modules of a fresh process. ``scripts/benchmark`` has the times.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tardis.configuration.configuration  # noqa: F401 (adds TARDIS's tags to PyYAML)
import yaml
from typer.testing import CliRunner

from tardis_resilient.cli.main import What, app
from tardis_resilient.core.model.decision import Decision
from tardis_resilient.core.model.reasons import Reason
from tardis_resilient.core.orders import OrderKind
from tardis_resilient.host.document import TARDIS_TAGS
from tardis_resilient.journal.writer import Writer
from tests.support import cli

PROGRAM = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from tardis_resilient.cli.main import main
main()
"""
TRANSPORTS = {"asyncssh", "trio", "htcondor2", "tardis_resilient.condor"}
SSH = "tardis.utilities.executors.sshexecutor.SSHExecutor"


@pytest.fixture(autouse=True)
def _in_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cli.EXAMPLES, tmp_path / "examples"))
    cli.keep_registries_here()


def modules_loaded_by(*arguments):
    command = [sys.executable, "-c", PROGRAM, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return set(result.stderr.split())


def edit(old, new):
    text = Path("ssh.yaml").read_text()
    assert old in text
    Path("ssh.yaml").write_text(text.replace(old, new))


@pytest.mark.parametrize(
    "arguments",
    ["--help", "--version", *(f"{c.name} --help" for c in app.registered_commands)],
)
def test_help_loads_only_the_arguments(arguments):
    loaded = modules_loaded_by(*arguments.split())
    assert {name for name in loaded if name.startswith("tardis")} == {
        "tardis_resilient",
        "tardis_resilient.plugin",
        "tardis_resilient.cli",
        "tardis_resilient.cli.main",
    }
    assert not loaded & {*TRANSPORTS, "cobald", "asyncio", "yaml", "rich.console"}


@pytest.mark.parametrize(
    ("arguments", "executor"),
    [
        ("why ssh.yaml remote-1", "!TardisSSHExecutor"),
        ("report ssh.yaml", "!TardisSSHExecutor"),
        ("pause ssh.yaml submits --for 1h", "!TardisSSHExecutor"),
        ("resume ssh.yaml", "!TardisSSHExecutor"),
        ("report ssh.yaml", "!TardisDupingSSHExecutor"),
        ("report ssh.yaml", "!TardisShellExecutor"),
        ("report ssh.yaml", "!SSHExecutor"),
        ("report ssh.yaml", f"\n      __type__: {SSH}"),
    ],
)
def test_journal_commands_load_no_transport(arguments, executor):
    edit("!TardisSSHExecutor", executor)
    now, registry = time.time(), Path("drones.db")
    registry.touch()
    decision = Decision(now, Reason.GONE, "remote-1", "Remote", None, None, {})
    Writer(registry, now).write([decision], now, 0, 0)
    loaded = modules_loaded_by(*arguments.split())
    assert "tardis_resilient.journal.file" in loaded
    assert not loaded & {*TRANSPORTS, "cobald.daemon", "pydantic", "aioprometheus"}


@pytest.mark.parametrize(
    ("old", "new", "valid"),
    [
        ("quota: 2000", "quota: -1", True),
        ("quota: 2000", "quota: 20.5", True),
        ("quota: 2000", "quota: 0", False),
        ("quota: 2000", "quota: many", False),
        ("quota: 2000", "drone_heartbeat_interval: 5", False),
        ("quota: 2000", "quota: 9\n      drone_heartbeat_interval: 0", True),
        ("quota: 2000", "quota: 9\n      drone_minimum_lifetime: -1", False),
        ("quota: 2000", "quota: 9\n      grace: 1", False),
        ("-Cpus)", "-Cpus", False),
        ("backend: tools", "backend: bindings", False),
        ("username: tardis", "on_disconnect_retry: '2'", True),
        ("username: tardis", "on_disconnect_retry: often", False),
        ("username: tardis", "5: tardis", False),
        ("username: tardis", "__args__: [a]\n      __type__: os.mkdir", False),
        ("!TardisSSHExecutor", f"\n      __type__: {SSH}\n      __args__: [a]", False),
        ("!TardisSSHExecutor", "\n      __type__: '!SSHExecutor'", False),
        ("!TardisSSHExecutor", "!RandomGauss", False),
        ("!TardisSSHExecutor", "!TardisRandomGauss", False),
    ],
)
def test_journal_commands_find_the_errors_of_check(old, new, valid):
    def errors(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
        findings = json.loads(result.stdout)["findings"]
        return [finding for finding in findings if finding["level"] == "error"]

    edit(old, new)
    expected = errors("check", "--offline", "ssh.yaml")
    assert (not expected) == valid
    assert errors("resume", "ssh.yaml") == expected


def test_copied_names_are_up_to_date():
    tags = {tag for tag in yaml.SafeLoader.yaml_constructors if str(tag)[0] == "!"}
    assert tags == TARDIS_TAGS
    assert {OrderKind(what.value) for what in What} == {*OrderKind} - {OrderKind.DRAIN}

"""``check --offline`` on the examples, as people save and mistype them"""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tardis_resilient import __version__
from tardis_resilient.cli.main import app
from tests.support import cli


@pytest.fixture(autouse=True)
def _in_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cli.EXAMPLES, tmp_path / "examples"))


def check(file="ssh.yaml"):
    arguments = ["check", "--offline", "--json", file]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    report = json.loads(result.stdout)
    assert result.exit_code == (not report["ok"])
    assert all(finding["remedy"] for finding in report["findings"])
    return report


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_bytes(text.replace(old, new).encode())


def told(report, level):
    return "\n".join(f["message"] for f in report["findings"] if f["level"] == level)


@pytest.mark.parametrize("file", ["local.yaml", "ssh.yaml"])
def test_examples_are_clean_and_show_the_defaults(file):
    report = check(file)
    assert report["findings"] == []
    overlay, site = report["windows"].values()
    assert [*overlay.values()] == [60, 120, 900, 3600, None]
    assert [*site.values()] == [60, 120, 120, 300, 3600, 60, 1800]
    assert not os.path.exists("drones.db")


@pytest.mark.parametrize("file", ["ssh.yaml", "drone.jdl"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \t\n" if "executable" in text else "  \n"),
        lambda text: f"\ufeff{text}",
        lambda text: f"# Größe, café\n{text}",
        str.rstrip,
    ],
    ids=["CRLF", "CR", "stray spaces", "BOM", "accents", "no final newline"],
)
def test_ordinary_variants_give_the_same(file, save):
    before = check()
    Path(file).write_bytes(save(Path(file).read_text()).encode())
    assert check() == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("join: off", "join: 'Off'"),
        ("after: 5", "after: '5'"),
        ("held: 5m", 'held: "300"'),
        ("backend: tools", "backend: Tools"),
        ("absence: 2m\n      held: 5m\n      removal: 1h", ""),
    ],
)
def test_other_spellings_give_the_same(old, new):
    before = check()
    edit("ssh.yaml", old, new)
    assert check() == before


@pytest.mark.parametrize(
    ("old", "new", "level", "message"),
    [
        ("held: 5m", "held: 1:30", "warning", "YAML reads 1:30 as the number 90"),
        ("held: 5m", "held: 1\n      held: 2", "warning", "'held' stands twice"),
        ("absence: 15m", "absence: 9m", "warning", "shorter than two of HTCondor's"),
        ("      keepalive_interval: 30\n", "", "warning", "SSH without keepalive"),
        ("SqliteRegistry", "Other", "warning", "There is no SqliteRegistry"),
        ("ResilientHTCondor\n    max", "HTCondor\n    max", "warning", "Only one"),
        ("ResilientHTCondor", "HTCondor", "warning", "Sites[Remote].adapter is still"),
        ("ResilientHTCondor", "resilienthtcondor", "error", "mean 'ResilientHTCondor'"),
        ("Cores: 8", "Cores: '8'", "error", "Cores: expected a number without quotes"),
        ("quota: 2000", "quota: 1\n      grace: 1", "error", "Sites[Remote].grace: "),
        ("-Cpus)", "-Cpus", "error", "BatchSystem.ratios.cpu_ratio: "),
        ("    grace:", "    Grace:", "error", "did you mean 'grace'"),
        ("    timeout", "\ttimeout", "error", "there is a tab"),
        ("TardisSSHExecutor", "TardisSshExecutor", "error", "unknown tag"),
        ("backend: tools", "backend: bindings", "error", "Remote.executor: cannot be"),
        ("  Remote:", "  remote:", "error", "needs this section (there is 'remote')"),
        ("jdl: drone", "jdl: dorne", "error", "dorne.jdl: cannot read the JDL"),
        ("tardis:\n", "Tardis:\n", "error", "(there is 'Tardis')"),
        ("__type__: tardis", "!TardisPoolFactory #", "error", "runs before the"),
    ],
)  # fmt: skip
def test_findings_name_their_cause(old, new, level, message):
    edit("ssh.yaml", old, new)
    report = check()
    assert message in told(report, level)
    assert report["ok"] == (level == "warning")


def test_all_findings_at_once():
    edit("ssh.yaml", "timeout: 2m", "timeout: soon")
    edit("drone.jdl", "${Cores}", "${cores}")
    assert [line.split(": ")[0] for line in told(check(), "error").splitlines()] == [
        "BatchSystem.timeout",
        "drone.jdl:8",
        "Remote.timeout",
    ]


def test_separate_file():
    before = check("local.yaml")
    own = Path("local.yaml").read_text().partition("tardis:\n")[2]
    Path("own.yaml").write_text(own)
    Path("main.yaml").write_text(
        "pipeline: [!TardisPoolFactory {configuration: own.yaml}]"
    )
    assert check("main.yaml") == before


@pytest.mark.parametrize(
    "content", [None, b"", b"\xff", b"[", b"- a", b"tardis: {Sites: 1}"]
)
def test_files_that_are_no_configuration(content):
    if content is not None:
        Path("x.yaml").write_bytes(content)
    assert not check("x.yaml")["ok"]


def test_command_line():
    assert cli.run("--version") == f"tardis-resilient {__version__}\n"
    for command in ("check", "status", "logs"):
        assert "--json" in CliRunner().invoke(app, [command, "--help"]).stdout
    assert "nothing.yaml: No such file" in cli.run("status", "nothing.yaml", code=1)


def test_colour_on_a_terminal():
    ours, its = pty.openpty()
    environment = {"TERM": "xterm", "PATH": os.defpath}
    command = [cli.PROGRAM, "check", "--offline", "local.yaml"]
    subprocess.run(command, stdout=its, env=environment, check=True)
    assert b"\x1b[32mErrors: 0" in os.read(ours, 10**5)
    os.close(ours)
    os.close(its)

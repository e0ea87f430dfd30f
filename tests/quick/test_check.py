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
    cli.keep_registries_here()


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
    assert [*overlay.values()] == [60, 120, 900, 3600, None, 18000]
    assert [*site.values()] == [60, 120, 120, 300, 300, 3600, 600, 60, 1800, 600, None]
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
        ("__type__: tardis_resilient.create_composite_pool", "!ResilientPoolFactory"),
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
        ("held: 5m", "held: 1\n      held: 2", "warning", "'held' appears twice"),
        ("absence: 15m", "absence: 9m", "warning", "shorter than two of HTCondor's"),
        ("      keepalive_interval: 30\n", "", "warning", "SSH without keepalive"),
        ("quota: 2000", "quota: 4", "warning", "a drone of octo has 8"),
        ("start: off", "start: soon", "error", "Remote.grace.start: expected"),
        ("  Plugins:", "  Other:", "warning", "There is no SqliteRegistry"),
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
        ("tardis_resilient.", "tardis.resources.poolfactory.", "warning", "a restart"),
        ("composite_pool", "composit_pool", "error", "did you mean tardis_resilient."),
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


@pytest.mark.parametrize(
    "factory",
    [
        "!ResilientPoolFactory {configuration: own.yaml}",
        "!ResilientPoolFactory [own.yaml]",
        "{__type__: tardis_resilient.create_composite_pool, configuration: own.yaml}",
        "{__type__: tardis_resilient.create_composite_pool, __args__: [own.yaml]}",
        "!TardisPoolFactory {configuration: own.yaml}",
    ],
)
def test_separate_file(factory):
    before = check("local.yaml")
    own = Path("local.yaml").read_text().partition("tardis:\n")[2]
    Path("own.yaml").write_text(own)
    Path("main.yaml").write_text(f"pipeline: [{factory}]")
    report = check("main.yaml")
    assert ("TARDIS's pool factory" in told(report, "warning")) == ("!Tar" in factory)
    assert report | {"findings": []} == before


@pytest.mark.parametrize(
    "content", [None, b"", b"\xff", b"[", b"- a", b"tardis: {Sites: 1}"]
)
def test_files_that_are_no_configuration(content):
    if content is not None:
        Path("x.yaml").write_bytes(content)
    assert not check("x.yaml")["ok"]


def aliases(levels, form="[{}]"):
    lines = (
        f"a{n + 1}: &a{n + 1} {form.format(', '.join([f'*a{n}'] * 9))}"
        for n in range(levels)
    )
    return "\n".join(["a0: &a0 {x: 1}", *lines, f"pipeline: *a{levels}"])


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pipeline: &p [*p, *p, *p]", ":1: the alias *p contains itself"),
        ("tardis: &t {<<: *t}", ":1: the alias *t contains itself"),
        (aliases(11), ":7: with its aliases, is larger than 1 MiB"),
        (aliases(11, "{{<<: [{}]}}"), "with its aliases, is larger than 1 MiB"),
        ("a: " + "[" * 10**5, ":1: is nested more than 50 levels deep"),
        (f"a: &a {'[' * 30}{']' * 30}\nb: {'[' * 30}*a{']' * 30}", ":2: is nested"),
        ("#" * 2**20 + "\n", ": is larger than 1 MiB"),
        ("a: [" + "1," * 110_000 + "]", ":1: has more than 100,000 values"),
        ("a: " + "1:" * 10**5 + "1", ":1: the number is too long"),
        ("a: 1\nb: !!bool x", ":2: not valid YAML: 'x' is no bool"),
        ("a: !!timestamp x", ":1: not valid YAML: 'x' is no timestamp"),
        ("a: !!int ''", ":1: not valid YAML: '' is no int"),
        ("a: 2026-13-01", ":1: not valid YAML: '2026-13-01' is no timestamp"),
        ('a: "\\UFFFFFFFF"', ": not valid YAML"),
        ("a: \0", ": not valid YAML"),
    ],
    ids=lambda value: value[:24],
)
def test_files_without_bounds_or_sense(text, message):
    Path("x.yaml").write_text(text)
    (error,) = told(check("x.yaml"), "error").splitlines()
    assert error.startswith("x.yaml") and message in error


@pytest.mark.timeout(60)
@pytest.mark.parametrize("file", ["local.yaml", "drone.jdl"])
def test_pipes_are_refused_without_a_wait(file):
    Path(file).unlink()
    os.mkfifo(file)
    assert told(check("local.yaml"), "error") == f"{file}: is not a regular file"


@pytest.mark.timeout(60)
def test_registry_that_is_a_pipe():
    os.mkfifo("drones.db")
    edit("local.yaml", "adapter: ResilientHTCondor\n    max", "adapter: Slurm\n    max")
    edit("local.yaml", "adapter: ResilientHTCondor", "adapter: FakeSite")
    assert "drones.db: is not a regular file" in cli.run("status", "local.yaml", code=1)


@pytest.mark.parametrize("file", ["ssh.yaml", "drone.jdl"])
def test_other_encodings_are_named(file):
    Path(file).write_bytes(Path(file).read_text().encode("utf-16"))
    assert told(check(), "error") == f"{file}:1: not UTF-8; save it as UTF-8"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("TardisSSHExecutor", "TardisSshExecutor", "unknown tag"),
        ("  BatchSystem:\n", "  BatchSystem: 5\n  Unused:\n", "expected keys and"),
        ("MachineMetaData:", "Unused:", "MachineMetaData: is missing"),
        ("Memory: 16", "Memroy: 16", "did you mean 'Memory'"),
        ("quota: 2000", "quota: many", "TARDIS needs a number"),
        ("jdl: drone.jdl", 'jdl: "\\ud800"', "jdl: expected text"),
        ("-Cpus)", "-Cpus" + "||0" * 400 + ")", "use member()"),
    ],
    ids=lambda value: value[:24],
)
def test_one_cause_is_one_error(old, new, cause):
    edit("ssh.yaml", old, new)
    (error,) = told(check(), "error").splitlines()
    assert cause in error


SSH = "tardis.utilities.executors.sshexecutor.SSHExecutor"


@pytest.mark.parametrize(
    "executor",
    [
        "{__type__: os.mkdir, path: made}",
        "{__type__: logging.FileHandler, filename: made}",
        "{__type__: asyncssh.process.io.FileIO, __args__: [made, w]}",
        f"{{__type__: {SSH}, host: [{{__type__: os.mkdir, path: made}}]}}",
        "!TardisRestApi {host: 127.0.0.1}",
        "{__type__: this.s}",
    ],
)
def test_only_executors_are_constructed(executor):
    edit("local.yaml", "  Local:\n", f"  Local:\n    executor: {executor}\n")
    (error,) = told(check("local.yaml"), "error").splitlines()
    assert error.startswith("Local.executor: ") and "is no executor class" in error
    assert not os.path.exists("made")


def test_executor_by_type():
    edit("ssh.yaml", " !TardisSSHExecutor", f"\n      __type__: {SSH}")
    assert check()["findings"] == []


def test_jdl_that_sets_a_tag_of_ours():
    edit("drone.jdl", "output =", '+TardisSite = "x"\noutput =')
    assert told(check(), "warning").endswith("TardisSite is replaced by our tag")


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


@pytest.mark.parametrize("command", [each.name for each in app.registered_commands])
def test_help_has_an_example_that_parses(command):
    shown = CliRunner().invoke(app, [command, "--help"]).stdout
    for line in shown.partition("Example:")[2].strip().split("\n"):
        program, *argv = line.split()
        assert [program, *argv[:2]] == ["tardis-resilient", command, "cobald.yaml"]
        result = CliRunner().invoke(app, [*argv, "--json"], catch_exceptions=False)
        assert "cobald.yaml" in json.loads(result.stdout)["findings"][0]["message"]


@pytest.mark.parametrize("size", ["0.5", "2.0"])
def test_auditor_plugin_needs_whole_numbers(size):
    edit("local.yaml", "Disk: 1", f"Disk: {size}")
    assert check("local.yaml")["findings"] == []
    auditor = "Auditor: {host: localhost, port: 8000, components: {quad: {}}}"
    edit("local.yaml", "  Plugins:\n", f"  Plugins:\n    {auditor}\n")
    (warning,) = told(check("local.yaml"), "warning").splitlines()
    assert f"quad.Disk is {size}, but the Auditor plugin takes whole" in warning

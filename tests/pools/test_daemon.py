"""The real COBalD daemon, started from a YAML file"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tardis_resilient.testing import processes
from tardis_resilient.testing.daemon import (
    OUR_FACTORY,
    STOCK_FACTORY,
    Daemon,
    tardis_config,
)
from tardis_resilient.testing.drones import PAYLOAD, write_drone
from tests.support import cli
from tests.support.cli import EXAMPLES, PROGRAM, ROOT
from tests.support.daemon import HURRY, Metrics, add_site, available, hurried, until
from tests.support.jobs import WAIT, await_status, tags


def life_cycle(pool, puppets, folder, tag=None, **options):
    config = tardis_config(puppets.jdl, pool.address)
    cobald = Daemon(folder, config, pool.environment, 1, prelude=HURRY, **options)
    if tag:
        text = cobald.file.read_text()
        line = f"__type__: {OUR_FACTORY}"
        assert line in text
        cobald.file.write_text(text.replace(line, tag))
    with cobald:
        (drone,) = until(cobald, lambda: tags(pool), "a job")
        pool.advertise({drone: {}})
        assert available(cobald) == [drone]
        pool.advertise({drone: {"State": '"Drained"'}})
        until(cobald, lambda: drone not in cobald.states(), "the drone to end")
        assert drone not in tags(pool)


@pytest.mark.parametrize("separate", [False, True], ids=["one file", "two files"])
@pytest.mark.shares_pool
def test_both_layouts(pool, puppets, tmp_path, separate):
    life_cycle(pool, puppets, tmp_path, separate=separate)


@pytest.mark.once
@pytest.mark.parametrize("separate", [False, True], ids=["one file", "two files"])
@pytest.mark.shares_pool
def test_tag_of_our_factory(pool, puppets, tmp_path, separate):
    tag = "!ResilientPoolFactory"
    life_cycle(pool, puppets, tmp_path, tag, separate=separate, factory=OUR_FACTORY)


@pytest.mark.shares_pool
def test_bad_configuration_stops_the_start(pool, puppets, tmp_path):
    puppets.write("+Size = ${Sise}")
    config = tardis_config(puppets.jdl, pool.address)
    with Daemon(tmp_path, config, pool.environment, 1) as cobald:
        processes.wait_until(lambda: not cobald.alive, "the daemon to give up")
    assert f"{puppets.jdl}:9: unknown placeholder ${{Sise}}" in cobald.log


def start_like_systemd(cobald):
    """Run the ``ExecStartPre`` lines of the shipped unit, and then the daemon."""
    unit = (EXAMPLES / "tardis.service").read_text()
    for optional, arguments in re.findall(
        r"^ExecStartPre=(-?)\S+ (.*) \S+$", unit, re.M
    ):
        command = [PROGRAM, *arguments.split(), cobald.file]
        result = subprocess.run(command, cwd=cobald.folder, capture_output=True)
        assert optional or result.returncode == 0
    cobald.start()


@pytest.mark.once
@pytest.mark.shares_pool
@pytest.mark.parametrize(
    "factory", [OUR_FACTORY, pytest.param(STOCK_FACTORY, marks=pytest.mark.matrix)]
)
def test_restart_with_a_broken_jdl_at_one_site(
    pool, puppets, tmp_path, monkeypatch, factory
):
    puppets.write(WAIT)
    config = tardis_config(puppets.jdl, pool.address)
    config["Sites"][0]["quota"] = 1
    add_site(config, "Broken")
    jdl = Path(shutil.copy(puppets.jdl, tmp_path / "broken.jdl"))
    config["Broken"]["MachineTypeConfiguration"]["small"]["jdl"] = str(jdl)

    def sites():
        return sorted(ad["TardisSite"] for ad in pool.jobs("TardisSite"))

    with hurried(tmp_path, config, 2, factory) as cobald:
        booting = ["BootingState"] * 2
        until(cobald, lambda: [*cobald.states().values()] == booting, "two drones")
        assert sites() == ["Broken", "Site"]
        cobald.kill()
        old = cobald.states().keys()
        jdl.write_text("executable = ${Nothing}\n")
        monkeypatch.chdir(tmp_path)
        assert "unknown placeholder" in cli.run(
            "check", "--offline", cobald.file, code=1
        )
        start_like_systemd(cobald)
        until(cobald, lambda: "JDL of small at Broken" in cobald.log, "the error")
        pool.run("condor_rm", "-all")
        until(cobald, lambda: not old & cobald.states().keys(), "both drones to end")
        until(cobald, lambda: sites() == ["Site"], "a new job at the sound site")
        shutil.copy(puppets.jdl, jdl)
        until(cobald, lambda: sites() == ["Broken", "Site"], "a job at the mended site")


def test_metrics_during_a_collector_restart(pool, new_pool, puppets, tmp_path):
    overlay = new_pool("collector")
    config = tardis_config(puppets.jdl, overlay.address)
    config["BatchSystem"]["grace"] = {"collector_warmup": 25}
    metrics = Metrics(config)
    value = metrics.value
    with hurried(tmp_path, config, 1) as cobald:
        drones = until(cobald, lambda: tags(pool), "a job")
        overlay.advertise({drone: {} for drone in drones})
        available(cobald)
        until(cobald, lambda: value("collector_trusted"), "the warm-up")
        assert value("collector_age_seconds") >= 25
        with overlay.down("collector"):
            until(cobald, lambda: value("answer_age_seconds", "collector") > 3, "a gap")
            until(
                cobald, lambda: value("command_failures_total", '"status"'), "a failure"
            )
        until(cobald, lambda: value("drones_in_grace", "overlay") == 1, "the grace")
        assert value("collector_age_seconds") < 25
        assert not value("collector_trusted")
        overlay.advertise({drone: {} for drone in drones})
        until(cobald, lambda: value("drones_returned_total") == 1, "their return")
        assert not value("drones_in_grace")
        assert value("command_duration_seconds_count", '"query"')
        text = metrics.scrape()
        assert available(cobald) == drones
    assert not any(drone in text for drone in drones)
    for name in re.findall(
        r"tardis_resilient_\w+", (EXAMPLES / "alerts.yaml").read_text()
    ):
        assert re.search(f"\n{name}[{{ ]", text)


@pytest.mark.by_version
def test_example_drone_and_its_payload_outlast_a_collector_restart(
    pool, new_pool, tmp_path
):
    overlay = new_pool("collector negotiator schedd")
    shutil.copytree(EXAMPLES, folder := tmp_path / "examples")
    jdl = write_drone(folder, overlay, {"UPDATE_INTERVAL": 15})
    # The daemon runs in this folder, so the example's own relative paths have to do.
    jdl.write_text(re.sub(r"(executable|initialdir) = /.*\n", "", jdl.read_text()))
    cobald = Daemon(folder, {}, pool.environment, 0, prelude=HURRY)
    cobald.file.write_text(
        (folder / "local.yaml")
        .read_text()
        .replace("overlay.example.org", overlay.address)
        .replace("max_age: 1", "max_age: 0.02")
        .replace("interval: 60", "interval: 1")
        .replace("/var/lib/tardis", str(folder))
        .replace("quota: 400", "quota: 4")
    )
    with cobald:
        payload = overlay.submit(f"{PAYLOAD}queue\n")
        drones = available(cobald)
        await_status(overlay, payload)
        started = overlay.jobs("JobStatus", "JobCurrentStartDate")
        overlay.restart("collector")
        until(cobald, lambda: "has restarted" in cobald.log, "the restart to show")
        until(cobald, lambda: overlay.slots("Name"), "the startd's next update")
        assert available(cobald) == tags(pool) == drones
        assert overlay.jobs("JobStatus", "JobCurrentStartDate") == started
    assert re.search(
        r"INFO tardis-resilient \S+ starts with the sites Local", cobald.log
    )
    assert "WARNING The collector" in cobald.log and "cannot show absence" in cobald.log
    assert "AvailableState" not in cobald.log  # TARDIS's line at each heartbeat


@pytest.mark.shares_pool
def test_ssh_example(pool, sshd, puppets, tmp_path):
    """As it is, but for the addresses"""
    text = (EXAMPLES / "ssh.yaml").read_text()
    login = text[text.index("      host:") : text.index("      keepalive")]
    own = yaml.safe_dump(sshd.parameters).splitlines(keepends=True)
    cobald = Daemon(tmp_path, {}, pool.environment, 0, prelude=HURRY)
    cobald.file.write_text(
        text.replace(login, "".join(f"      {line}" for line in own))
        .replace("cm1.example.org, cm2.example.org", pool.address)
        .replace("/var/lib/tardis", str(tmp_path))
        .replace("quota: 2000", "quota: 8")
        .replace("8080", str(processes.free_port()))
    )
    puppets.write("requirements = false")
    with cobald:
        until(cobald, lambda: "BootingState" in cobald.states().values(), "a drone")
    assert pool.jobs()[0]["TardisSite"] == "Remote"
    assert sshd.connections


@pytest.mark.once
@pytest.mark.timeout(900)
@pytest.mark.matrix
def test_installs_outside_the_checkout(new_pool, puppets, tmp_path):
    def run(*argv, cwd=tmp_path):
        return subprocess.check_output(argv, cwd=cwd, text=True)

    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    shutil.copytree(ROOT, source := tmp_path / "source", symlinks=True, ignore=junk)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Release"]):
        run(*git, *command, cwd=source)
    run(sys.executable, "-m", "build", "--outdir", "dist", source)
    (wheel,), (sdist,) = (tmp_path.glob(f"dist/*.{end}") for end in ("whl", "gz"))
    run(sys.executable, "-m", "venv", "venv")
    python = tmp_path / "venv" / "bin" / "python"
    for number, release in enumerate((wheel, sdist, f"git+file://{source}")):
        run(python, "-m", "pip", "install", "--quiet", "--no-compile", release)
        where = "import tardis_resilient as t; print(t.__file__)"
        assert run(python, "-c", where).startswith(str(tmp_path / "venv"))
        assert list(tmp_path.glob("venv/**/tardis_resilient/testing/unpack-debian"))
        assert list(tmp_path.glob("venv/**/tardis_resilient/testing/drone.sh"))
        (folder := tmp_path / str(number)).mkdir()
        life_cycle(new_pool(), puppets, folder, python=str(python), factory=OUR_FACTORY)
        run(
            python.with_name("tardis-resilient"),
            "check",
            "--offline",
            folder / "cobald.yaml",
        )
        run(python, "-m", "pip", "uninstall", "--yes", "tardis-resilient")

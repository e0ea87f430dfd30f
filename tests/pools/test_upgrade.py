"""This code takes over from the last release, with its drones running"""

import json
import re
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

from tardis_resilient.testing import processes
from tardis_resilient.testing.daemon import Daemon, tardis_config
from tests.support import cli
from tests.support.daemon import HURRY, until
from tests.support.jobs import statuses, tags

RELEASE = "85a0b2e"
#: TARDIS's plugin can crash if two drones make it start its server at once
DRONES = 1
#: in the daemon: each line of the log names its logger, and the code says where it is
TELL = """
import logging, tardis_resilient
print("Running", tardis_resilient.__file__, flush=True)
handler = logging.StreamHandler()
handler.setFormatter(logging.Formatter("%(name)s says: %(message)s"))
logging.getLogger("cobald.runtime.tardis.resilient").addHandler(handler)
"""


@pytest.fixture
def release(tmp_path):
    """The release out of this repository's history, with its own entry points"""
    (source := tmp_path / "source").mkdir()
    archive = ("git", "-c", "safe.directory=*", "archive", RELEASE)
    tar = subprocess.check_output(archive, cwd=cli.ROOT)
    subprocess.run(["tar", "-x"], input=tar, cwd=source, check=True)
    return cli.install(source, tmp_path / "release")


def fields(value, path=""):
    """The path of each field in a JSON value"""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, path)}
    if isinstance(value, dict):
        return {f for key, item in value.items() for f in fields(item, f"{path}/{key}")}
    return {path}


@pytest.mark.once
def test_takes_over_from_the_release(pool, puppets, release, tmp_path):
    port = processes.free_port()
    config = tardis_config(puppets.jdl, pool.address)
    config["Plugins"] = {"PrometheusMonitoring": {"addr": "127.0.0.1", "port": port}}
    (folder := tmp_path / "daemon").mkdir()

    def observe(environment, earlier_drones):
        """Run a daemon through a failed drone and a schedd outage"""
        environment = pool.environment | environment
        (folder / "daemon.log").unlink(missing_ok=True)
        cobald = Daemon(folder, config, environment, DRONES, prelude=HURRY + TELL)

        def working():
            states = cobald.states()
            if states:
                pool.advertise({drone: {} for drone in states})
            return [*states.values()] == ["AvailableState"] * DRONES and sorted(states)

        def command(*words):
            main = "from tardis_resilient.cli.main import main; main()"
            argv = [sys.executable, "-c", main, *words, "--json"]
            output = subprocess.check_output(argv, cwd=folder, env=environment)
            return json.loads(output)

        with cobald:
            if earlier_drones:
                jobs = statuses(pool)
                until(
                    cobald, lambda: cobald.log.count("in AvailableState") > 5, "steps"
                )
                assert (working(), statuses(pool)) == (earlier_drones, jobs)
            (failing,) = until(cobald, working, "a drone")
            puppets.end(failing, "exit 3")
            until(cobald, lambda: failing not in cobald.states(), "its end")
            drones = until(cobald, working, "the next drone")
            with pool.down("schedd"):
                until(cobald, lambda: "Cannot query" in cobald.log, "the outage")
            until(cobald, lambda: "Can query" in cobald.log, "its end")
            assert tags(pool) == drones
            with build_opener(ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/metrics"
            ) as response:
                scrape = response.read().decode()
            reports = {
                "check": command("check", cobald.file),
                "status": command("status", cobald.file),
                "logs": command("logs", cobald.file, failing),
            }
        series = re.findall(r"^(tardis_resilient_\w+){(.*)}", scrape, re.MULTILINE)
        lines = r"^(\S+) says: (Post-mortem|Cannot query|Can query|The collector)"
        return drones, {
            "code": re.findall("^Running (.*)", cobald.log, re.MULTILINE),
            "json": fields(reports),
            "metrics": {(n, *sorted(re.findall(r'(\w+)="', ls))) for n, ls in series},
            "loggers": set(re.findall(lines, cobald.log, re.MULTILINE)),
        }

    drones, old = observe({"PYTHONPATH": str(release)}, None)
    _, new = observe({}, drones)
    assert old.pop("code") == [str(release / "tardis_resilient" / "__init__.py")]
    assert not new.pop("code")[0].startswith(str(release))
    assert len(old["loggers"]) == 4
    for surface, names in old.items():
        assert names and names - new[surface] == set(), surface

"""This code takes over from earlier releases, while their drones keep running."""

import json
import re
import subprocess
import sys

import pytest

from tardis_resilient.testing.daemon import Daemon, tardis_config
from tests.support import cli
from tests.support.daemon import HURRY, Metrics, until
from tests.support.jobs import statuses, tags

pytestmark = pytest.mark.once

WITHOUT_JOURNAL = "85a0b2e"
WITH_JOURNAL = "735cd6b"
#: TARDIS's Prometheus plugin can crash if two drones make it start its server at once.
DRONES = 1
#: Runs in the daemon. It prints where the code is, and the logger of each of our lines.
PRELUDE = """
import logging, tardis_resilient
print("Running", tardis_resilient.__file__, flush=True)
handler = logging.StreamHandler()
handler.setFormatter(logging.Formatter("%(name)s says: %(message)s"))
logging.getLogger("cobald.runtime.tardis.resilient").addHandler(handler)
"""


class Version(Daemon):
    """The daemon and the commands of one version. All versions share one folder.

    :param commit: the release to take out of git; None for the present code
    """

    def __init__(self, pool, puppets, tmp_path, commit=None):
        self.pool, self.puppets = pool, puppets
        self.code = install(commit, tmp_path) if commit else cli.ROOT
        self.environment = pool.environment | {"PYTHONPATH": str(self.code)}
        config = tardis_config(puppets.jdl, pool.address)
        self.metrics = Metrics(config)
        (folder := tmp_path / "daemon").mkdir(exist_ok=True)
        (folder / "daemon.log").unlink(missing_ok=True)
        prelude = HURRY + PRELUDE
        super().__init__(folder, config, self.environment, DRONES, prelude=prelude)

    def command(self, name, *arguments):
        main = "from tardis_resilient.cli.main import main; main()"
        argv = [sys.executable, "-c", main, name, self.file, *arguments, "--json"]
        output = subprocess.check_output(argv, cwd=self.folder, env=self.environment)
        return json.loads(output)

    def working(self):
        """Give each drone an ad. Return the drones if all of them are Available."""
        if states := self.states():
            self.pool.advertise({drone: {} for drone in states})
        return [*states.values()] == ["AvailableState"] * DRONES and sorted(states)

    def takes_over(self, drones):
        """Check that this daemon keeps the drones and the jobs of the last daemon."""
        jobs = statuses(self.pool)
        until(self, lambda: self.log.count("in AvailableState") > 5, "steps")
        assert (self.working(), statuses(self.pool)) == (drones, jobs)

    def fail_a_drone(self):
        (drone,) = until(self, self.working, "a drone")
        self.puppets.end(drone, "exit 3")
        until(self, lambda: drone not in self.states(), "its end")
        return drone

    def sit_out_an_outage(self):
        """Return the drones, which have outlasted an outage of their schedd."""
        drones = until(self, self.working, "the next drone")
        with self.pool.down("schedd"):
            until(self, lambda: "Cannot query" in self.log, "the outage")
        until(self, lambda: "Can query" in self.log, "its end")
        assert tags(self.pool) == drones
        return drones

    def story(self, drone):
        """Return what ``why`` tells of a drone, once the journal has its end."""

        def ended():
            told = self.command("why", drone)
            return told["end"] and told["end"]["time"] and told

        return until(self, ended, "its end in the journal")

    def promises(self, failed_drone):
        """Return the JSON fields, metrics and loggers that users can rely on."""
        running = re.findall("^Running (.*)", self.log, re.MULTILINE)
        assert running == [str(self.code / "tardis_resilient" / "__init__.py")]
        scrape = self.metrics.scrape()
        series = re.findall(r"^(tardis_resilient_\w+){(.*)}", scrape, re.MULTILINE)
        lines = r"^(\S+) says: (Post-mortem|Cannot query|Can query|The collector)"
        reports = {
            "check": self.command("check"),
            "status": self.command("status"),
            "logs": self.command("logs", failed_drone),
        }
        return {
            "json": fields(reports),
            "metrics": {(n, *sorted(re.findall(r'(\w+)="', ls))) for n, ls in series},
            "loggers": set(re.findall(lines, self.log, re.MULTILINE)),
        }


def install(commit, tmp_path):
    """Install a release out of this repository's history, with its own entry points."""
    (source := tmp_path / "source").mkdir()
    archive = ("git", "-c", "safe.directory=*", "archive", commit)
    tar = subprocess.check_output(archive, cwd=cli.ROOT)
    subprocess.run(["tar", "-x"], input=tar, cwd=source, check=True)
    return cli.install(source, tmp_path / "release")


def fields(value, path=""):
    """Return the path of each field in a JSON value."""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, path)}
    if isinstance(value, dict):
        return {f for key, item in value.items() for f in fields(item, f"{path}/{key}")}
    return {path}


def assert_kept(old, new):
    assert len(old["loggers"]) == 4
    for kind, names in old.items():
        assert names and names - new[kind] == set(), kind


def facts(story):
    """Return a story of ``why`` without its sentences, which a release may reword."""
    drone = {key: story[key] for key in ("drone", "site", "job_id", "state")}
    timeline = [(line["time"], line["reason"]) for line in story["timeline"]]
    return drone, story["end"] | {"text": None, "detail": None}, timeline


def test_takes_over_from_the_release(pool, puppets, tmp_path):
    with Version(pool, puppets, tmp_path, WITHOUT_JOURNAL) as old:
        failed = old.fail_a_drone()
        drones = old.sit_out_an_outage()
        promised = old.promises(failed)

    with Version(pool, puppets, tmp_path) as new:
        new.takes_over(drones)
        failed = new.fail_a_drone()
        new.sit_out_an_outage()
        assert_kept(promised, new.promises(failed))


def test_takes_over_a_journal_and_a_pause(pool, puppets, tmp_path):
    with Version(pool, puppets, tmp_path, WITH_JOURNAL) as old:
        earlier = old.fail_a_drone()
        story = old.story(earlier)
        drones = old.sit_out_an_outage()
        promised = old.promises(earlier)
        # The present commands can be installed while the old daemon still runs.
        daemon = cli.report("status", old.file)["daemon"]
        assert (daemon["pid"], daemon["version"]) == (old.pid, None)
        assert cli.report("why", old.file, drones[0])["notes"]
        given = old.command("pause", "submits", "--for", "1h", "--note", "upgrade")
        until(old, lambda: old.metrics.value("paused", "submits"), "the pause")

    with Version(pool, puppets, tmp_path) as new:
        new.takes_over(drones)
        pauses = [pause | {"id": 1} for pause in given["pauses"]]
        assert new.command("status")["pauses"] == pauses
        assert facts(new.story(earlier)) == facts(story)
        assert fields(story) <= fields(new.story(earlier))

        # One story goes on from the old daemon's decisions to those of the new daemon.
        failed = new.fail_a_drone()
        reasons = [line["reason"] for line in new.story(failed)["timeline"]]
        assert reasons.index("submitted") < reasons.index("restored")

        # COBalD requests the next drone, which gets no job until the pause is lifted.
        (waiting,) = until(new, new.states, "the next drone")
        steps = rf"'{waiting}'.* in BootingState"
        until(new, lambda: len(re.findall(steps, new.log)) > 5, "its steps")
        assert tags(pool) == []
        assert "pause" in new.command("why", waiting)["waits"][0]["what"]
        assert new.command("resume")["lifted"] == pauses
        assert new.sit_out_an_outage() == [waiting]
        assert_kept(promised, new.promises(failed))
        # The old release can still read the journal.
        assert old.command("why", failed)["end"]["cause"] == "exited"
        assert old.command("report")["sites"][0]["outages"] == 2

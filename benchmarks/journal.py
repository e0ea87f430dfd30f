"""The commands on a large journal"""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from tardis_resilient.core.model.decision import Decision
from tardis_resilient.core.model.drone import JobPhase, StartdPhase
from tardis_resilient.core.model.reasons import Reason
from tardis_resilient.journal.file import JournalFile
from tardis_resilient.journal.writer import Writer
from tardis_resilient.testing.daemon import SITE, tardis_config
from tardis_resilient.testing.drones import SLEEPER
from tests.support.cli import PROGRAM

REPEATS = 7
#: The command that the others are compared with.
SMALL = "`why`, on a journal of 1,000 decisions"
_PERIOD = 29 * 86400
_COLLECTOR, _SCHEDD = "cm.example.org", "submit.example.org"
#: drones between two outages of the collector
_CALM = 100


def _life(number: int, at: float) -> Iterator[Decision]:
    """Of a drone that vanishes, and is released"""
    uuid, job = f"site-{number:010x}", {"job": f"{number + 1}.0"}
    host = {"host": f"wn{number % 500}.example.org"}
    missing = {"window": 900, "collectors": (_COLLECTOR,)}
    for reason, after, evidence in (
        (Reason.ORDERED, JobPhase.NEW, {"machine_type": "small", "schedd": _SCHEDD}),
        (Reason.SUBMITTED, JobPhase.QUEUED, job),
        (Reason.JOB_STATUS, None, {**job, "status": "RUNNING", **host}),
        (Reason.JOINED, StartdPhase.PRESENT, {"slot": f"slot1@{uuid}@node", **host}),
        (Reason.AD_MISSING, StartdPhase.MISSING, missing),
        (Reason.NO_PAYLOAD, None, {"schedds": (_SCHEDD,)}),
        (Reason.RELEASED, StartdPhase.RELEASED, missing),
        (Reason.ENDING, None, {"cause": "ABSENT"}),
        (Reason.ACTED, None, {**job, "done": "removed"}),
        (Reason.GONE, None, {**job, "cause": "ABSENT", "collectors": (_COLLECTOR,)}),
    ):
        yield Decision(at, reason, uuid, SITE, None, after, evidence, 0)
    if number % _CALM == 0:
        outage = {"daemon": "collector", "name": _COLLECTOR, "error": "", "lasted": 0}
        for reason in (Reason.OUTAGE_BEGAN, Reason.OUTAGE_ENDED):
            yield Decision(at, reason, None, "", None, None, outage)


def _fill(registry: Path, decisions: int) -> int:
    """Gives the number of drones"""
    now = time.time()
    writer, written, number = Writer(registry, now - _PERIOD), 0, 0
    while written < decisions:
        at = now - _PERIOD * (1 - written / decisions)
        batch = [d for n in range(number, number + _CALM) for d in _life(n, at)]
        writer.write(batch, now, 0, 0)
        written, number = written + len(batch), number + _CALM
    return number


def _set_up(folder: Path, decisions: int) -> tuple[Path, int]:
    """Make a journal. Return its configuration file, and the number of its drones."""
    folder.mkdir()
    registry, jdl, file = (folder / name for name in ("drones.db", "jdl", "c.yaml"))
    jdl.write_text(SLEEPER)
    config = tardis_config(jdl, _COLLECTOR)
    config["Plugins"] = {"SqliteRegistry": {"db_file": str(registry)}}
    file.write_text(yaml.safe_dump({"tardis": config}))
    return file, _fill(registry, decisions)


def measure(decisions: int) -> tuple[int, dict[str, float]]:
    """The journal's bytes, and the median seconds of each command"""
    with tempfile.TemporaryDirectory() as name:
        small_file, _ = _set_up(Path(name, "small"), 1000)
        file, drones = _set_up(Path(name, "large"), decisions)
        middle = drones // 2
        commands = {
            SMALL: ["why", small_file, f"site-{0:010x}"],
            "`why`, by uuid": ["why", file, f"site-{middle:010x}"],
            "`why`, by job id": ["why", file, f"{middle + 1}.0"],
            "`why`, for a host": ["why", file, "wn7"],
            "`report --since 30d`": ["report", file, "--since", "30d"],
        }
        told = subprocess.check_output([PROGRAM, *commands["`why`, by uuid"], "--json"])
        assert json.loads(told)["end"]["cause"] == "absent"
        seconds: dict[str, list[float]] = {command: [] for command in commands}
        for _ in range(REPEATS):
            for command, argv in commands.items():
                began = time.perf_counter()
                subprocess.check_output([PROGRAM, *argv])
                seconds[command].append(time.perf_counter() - began)
        size = JournalFile(file.with_name("drones.db")).path.stat().st_size
    return size, {command: statistics.median(s) for command, s in seconds.items()}

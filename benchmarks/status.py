"""The command ``status`` on a large pool, with and without ``--site``"""

import json
import os
import statistics
import subprocess

import yaml

from tardis_resilient.testing.daemon import SITE
from tests.support.cli import PROGRAM

from .bench import new_bench

REPEATS = 9
#: The options of each command. The first is the one that the other is compared with.
COMMANDS = {"status": [], "status --site": ["--site", SITE]}


def measure(drones: int, sites: int) -> dict[str, float]:
    """Return the median CPU seconds of each command with its tools. They take turns."""
    with new_bench(sites) as bench:
        bench.fill(drones, tagged=True)
        bench.run_jobs()
        bench.advertise()
        file = bench.pool.folder / "cobald.yaml"
        file.write_text(yaml.safe_dump({"tardis": bench.config("ours")}))
        seconds: dict[str, list[float]] = {name: [] for name in COMMANDS}
        for _ in range(REPEATS):
            for name, options in COMMANDS.items():
                before = sum(os.times()[2:4])
                argv = [PROGRAM, "status", file, "--json", *options]
                report = json.loads(subprocess.check_output(argv))
                seconds[name].append(sum(os.times()[2:4]) - before)
                expected = drones // sites if options else drones
                assert sum(row["supply"] for row in report["sites"]) == expected
    return {name: statistics.median(each) for name, each in seconds.items()}

"""The CPU time that the command ``tardis-resilient`` needs to start."""

import resource
import statistics
import subprocess
import sys

from tests.support.cli import PROGRAM

#: The command that ``--help`` is compared with. It loads only our two libraries.
FLOOR = 'python -c "import typer, rich"'
_COMMANDS = {
    FLOOR: [sys.executable, "-c", "import typer, rich"],
    "tardis-resilient --help": [str(PROGRAM), "--help"],
}


def measure(runs: int) -> dict[str, float]:
    """Return the median CPU seconds of each command. The commands take turns."""
    seconds: dict[str, list[float]] = {name: [] for name in _COMMANDS}
    for _ in range(runs):
        for name, argv in _COMMANDS.items():
            before = _cpu_of_children()
            subprocess.check_output(argv)
            seconds[name].append(_cpu_of_children() - before)
    return {name: statistics.median(each) for name, each in seconds.items()}


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

"""The command ``tardis-resilient``, as a user runs it"""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PROGRAM = Path(sys.executable).with_name("tardis-resilient")


def run(*arguments, code=0):
    """Standard output and error together"""
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)], capture_output=True, text=True
    )
    output = result.stdout + result.stderr
    assert result.returncode == code, output
    assert "Traceback" not in output
    assert "\x1b" not in output
    return output


def report(*arguments, code=0):
    return json.loads(run(*arguments, "--json", code=code))

"""The command ``tardis-resilient``, as a user runs it"""

import json
import subprocess
import sys
from pathlib import Path

import yaml
from tardis.utilities.executors.sshexecutor import DupingSSHExecutor, SSHExecutor

from tardis_resilient.testing.daemon import OUR_FACTORY

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PROGRAM = Path(sys.executable).with_name("tardis-resilient")


class _Dumper(yaml.SafeDumper):
    def executor(self, executor):
        parameters = dict(executor._parameters)
        if isinstance(executor, DupingSSHExecutor):
            parameters["wrapper"] = executor._wrapper_script
        return self.represent_mapping(f"!Tardis{type(executor).__name__}", parameters)


_Dumper.add_multi_representer(SSHExecutor, _Dumper.executor)


def install(source, folder):
    """Build a source tree and install it into a folder, without what it depends on"""
    options = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")
    pip = (sys.executable, "-m", "pip", "install", "--disable-pip-version-check")
    subprocess.run([*pip, *options, "--target", folder, source], check=True)
    return folder


def keep_registries_here():
    """Give the examples in the working directory a relative ``db_file``"""
    for file in map(Path, ("local.yaml", "ssh.yaml")):
        file.write_text(
            file.read_text().replace("db_file: /var/lib/tardis/", "db_file: ")
        )


def document(config):
    """COBalD's whole file, for TARDIS's part of it"""
    return {"pipeline": [{"__type__": OUR_FACTORY}], "tardis": config}


def save(tardis):
    """Write its configuration as a user would, and give the file's name"""
    text = yaml.dump(document(tardis.config), Dumper=_Dumper, sort_keys=False)
    Path("cobald.yaml").write_text(text)
    return "cobald.yaml"


def run(*arguments, code=0, typed=""):
    """Standard output and error together"""
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)], input=typed, capture_output=True, text=True
    )
    output = result.stdout + result.stderr
    assert result.returncode == code, output
    assert "Traceback" not in output
    assert "\x1b" not in output
    return output


def report(*arguments, code=0):
    return json.loads(run(*arguments, "--json", code=code))

"""The example drone's files, and what the test drones may add to them"""

import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tardis_resilient.testing.drones import DRONE_SETTINGS, write_drone
from tardis_resilient.testing.installation import Installation
from tests.support.cli import EXAMPLES, ROOT

ADDRESSES = """
    CONDOR_HOST COLLECTOR_HOST NETWORK_INTERFACE NETWORK_HOSTNAME BIND_ALL_INTERFACES
    ENABLE_IPV6 UID_DOMAIN FILESYSTEM_DOMAIN MAIL
"""
PATHS = """
    RELEASE_DIR LOCAL_CONFIG_FILE LOCAL_CONFIG_DIR USER_CONFIG_FILE LIBEXEC
    FILETRANSFER_PLUGINS DOCKER SINGULARITY BASE_CGROUP
"""
AUTHENTICATION = """
    SEC_DEFAULT_AUTHENTICATION SEC_DEFAULT_AUTHENTICATION_METHODS SEC_USE_FAMILY_SESSION
    SEC_READ_AUTHENTICATION SEC_CLIENT_AUTHENTICATION
    ALLOW_READ ALLOW_WRITE ALLOW_DAEMON ALLOW_ADMINISTRATOR ALLOW_NEGOTIATOR
"""
TIMES = "UPDATE_INTERVAL STARTD_NOCLAIM_SHUTDOWN"

FILES = ("drone.sh", "drone.conf", "drone.jdl")
OVERLAY = SimpleNamespace(htcondor=Installation(Path("/c"), Path("/c/bin")), port=1)


def added(file):
    """Return the settings that a file has after the whole text of its example."""
    example, text = (EXAMPLES / file.name).read_text(), file.read_text()
    assert text.startswith(example)
    return dict(line.split(" = ", 1) for line in text[len(example) :].splitlines())


def test_test_drones_add_only_addresses_paths_authentication_and_times(tmp_path):
    jdl = write_drone(tmp_path, OVERLAY)
    allowed = f"{ADDRESSES} {PATHS} {AUTHENTICATION} {TIMES}".split()
    assert sorted(added(tmp_path / "drone.conf")) == sorted(allowed)
    assert added(tmp_path / "drone.sh") == {}
    assert added(jdl) == {
        "executable": f"{tmp_path}/drone.sh",
        "initialdir": str(tmp_path),
        "environment": f"${{Environment}};PATH=/c/bin:{os.defpath}",
    }


def test_settings_of_the_caller_override(tmp_path):
    assert DRONE_SETTINGS["STARTD_ATTRS"] == "TardisDroneUuid"
    settings = {"STARTD_ATTRS": "Other", "UPDATE_INTERVAL": 1, "START": False}
    write_drone(tmp_path, OVERLAY, settings)
    expected = {key: str(value) for key, value in settings.items()}
    assert expected.items() <= added(tmp_path / "drone.conf").items()


def test_times_of_the_example():
    """The tests on real pools change the first time, and cannot wait for the second."""

    def seconds(name):
        text = (EXAMPLES / "drone.conf").read_text()
        (product,) = re.findall(rf"^{name} = (.*)", text, re.M)
        return math.prod(map(int, product.split("*")))

    assert 600 < seconds("STARTD_NOCLAIM_SHUTDOWN") <= 3600
    assert seconds("MAXJOBRETIREMENTTIME") > 100 * 600  # the default vacate time


def test_examples_are_plain_files_and_so_are_their_copies_in_an_sdist(tmp_path):
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=junk)
    build = "from setuptools.build_meta import build_sdist; build_sdist('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True)
    shutil.rmtree(source)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        for name in FILES:
            assert not (EXAMPLES / name).is_symlink()
            (member,) = (m for m in sdist if m.name.endswith(f"/testing/{name}"))
            assert member.isfile()
            assert sdist.extractfile(member).read() == (EXAMPLES / name).read_bytes()


#: Stands in for the master. After SIGQUIT it waits for the file "go", to exit with the
#: code in that file.
MASTER = f"""#!{sys.executable} -IS
import os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGQUIT])
print(signal.getsignal(signal.SIGINT) is signal.SIG_IGN, flush=True)
if not os.path.exists("go"):
    assert signal.sigtimedwait([signal.SIGQUIT], 30)
    print("fast shutdown", flush=True)
    for _ in range(3000):
        if os.path.exists("go"):
            break
        time.sleep(0.01)
raise SystemExit(int(open("go").read()))
"""
SOFT_KILLS = ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "XCPU")


def start_script(folder):
    """Run drone.sh as a site does, with no signal ignored, until its master is up."""

    def heed_signals():
        for name in SOFT_KILLS:
            signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_DFL)

    (folder / "condor_master").write_text(MASTER)
    (folder / "condor_master").chmod(0o755)
    script = subprocess.Popen(
        [EXAMPLES / "drone.sh"],
        cwd=folder,
        env={"PATH": f"{folder}:{os.defpath}", "TardisDroneUuid": "site-1"},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=heed_signals,
    )
    assert script.stdout.readline().startswith("Drone site-1 starts on ")
    assert script.stdout.readline() == "False\n", "payloads would ignore SIGINT"
    return script


def let_master_exit(folder, code):
    (folder / "draft").write_text(str(code))
    (folder / "draft").rename(folder / "go")


@pytest.mark.parametrize("code", [0, 4, 99])
def test_script_exits_as_its_master_does(tmp_path, code):
    let_master_exit(tmp_path, code)
    with start_script(tmp_path) as script:
        assert script.wait() == code


@pytest.mark.parametrize("name", SOFT_KILLS)
@pytest.mark.parametrize("code", [0, 4])
def test_soft_kill_becomes_a_fast_shutdown_that_the_script_awaits(tmp_path, name, code):
    with start_script(tmp_path) as script:
        script.send_signal(signal.Signals[f"SIG{name}"])
        assert script.stdout.readline() == "fast shutdown\n"
        script.terminate()  # Some sites send a second signal.
        let_master_exit(tmp_path, code)
        assert script.wait() == code

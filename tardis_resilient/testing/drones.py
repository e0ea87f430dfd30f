"""Real drones: jobs at a site pool that each start a startd for an overlay pool.

A drone is the example: ``drone.sh``, ``drone.conf`` and ``drone.jdl``. In the
repository, these files of the package are links to those in ``examples/``. We only add
lines to them, and only for addresses, paths, authentication and times. Any other
setting could hide a fault of the example from the tests.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from .pool import Pool, base_settings

#: The keys of ``base_settings`` whose values a drone takes from its overlay pool.
_AS_IN_THE_POOL = (
    # Addresses. The drone listens on loopback, and sends no mail.
    "CONDOR_HOST",
    "COLLECTOR_HOST",
    "NETWORK_INTERFACE",
    "BIND_ALL_INTERFACES",
    "ENABLE_IPV6",
    "UID_DOMAIN",
    "FILESYSTEM_DOMAIN",
    "MAIL",
    # Paths. The empty ones keep the drone away from what else this machine has.
    "RELEASE_DIR",
    "LIBEXEC",
    "LOCAL_CONFIG_FILE",
    "LOCAL_CONFIG_DIR",
    "USER_CONFIG_FILE",
    "DOCKER",
    "SINGULARITY",
    "BASE_CGROUP",
    # Authentication.
    "SEC_DEFAULT_AUTHENTICATION_METHODS",
    "SEC_DEFAULT_AUTHENTICATION",
    "SEC_READ_AUTHENTICATION",
    "SEC_CLIENT_AUTHENTICATION",
    "ALLOW_READ",
    "ALLOW_WRITE",
    "ALLOW_DAEMON",
    "ALLOW_ADMINISTRATOR",
    "ALLOW_NEGOTIATOR",
    # Times.
    "UPDATE_INTERVAL",
)


def _example(name: str) -> str:
    """Return the text of one file of the example drone."""
    return Path(__file__).with_name(name).read_text()


#: The settings in the example's ``drone.conf``.
_EXAMPLE_SETTINGS = dict(re.findall(r"^([\w.]+) = ?(.*)", _example("drone.conf"), re.M))

#: The HTCondor configuration of a drone, but for what depends on its overlay pool.
DRONE_SETTINGS: dict[str, object] = {
    **{k: v for k, v in _EXAMPLE_SETTINGS.items() if k not in _AS_IN_THE_POOL},
    # TARDIS's own adapter finds the central manager's master by its host name, so a
    # drone needs another one.
    "NETWORK_HOSTNAME": "drone.localhost",
    # Without this, a drone that has the same address as the collector never joins.
    "SEC_USE_FAMILY_SESSION": False,
    # The paths of the plugins for URLs. An unpacked HTCondor cannot run all of them.
    "FILETRANSFER_PLUGINS": "",
    # A drone without work stays for longer than any test takes.
    "STARTD_NOCLAIM_SHUTDOWN": 24 * 3600,
}

#: The JDL of a drone that only sleeps, for tests that need no startd.
SLEEPER = """\
executable = /bin/sleep
transfer_executable = false
arguments = 3600
environment = ${Environment}
request_cpus = ${Cores}
request_memory = 16
request_disk = 1024
"""

#: The submit description of a user's job, without a ``queue`` statement.
PAYLOAD = """\
executable = /bin/sleep
transfer_executable = false
arguments = 3600
request_memory = 16
request_disk = 1024
"""


def write_drone(
    folder: Path, overlay: Pool, settings: Mapping[str, object] | None = None
) -> Path:
    """Write the example drone's three files into ``folder``. Return the JDL's path.

    :param overlay: the pool that the drone joins
    :param settings: HTCondor configuration on top of ``DRONE_SETTINGS``
    """
    folder = folder.absolute()
    base = base_settings(overlay.htcondor, "", overlay.port)
    of_the_pool = {key: base[key] for key in _AS_IN_THE_POOL}
    wanted = {**of_the_pool, **DRONE_SETTINGS, **(settings or {})}
    changed = {k: v for k, v in wanted.items() if v != _EXAMPLE_SETTINGS.get(k)}
    _copy_example(folder / "drone.conf", changed)
    _copy_example(folder / "drone.sh", {})
    (folder / "drone.sh").chmod(0o755)
    search_path = f"{overlay.htcondor.programs}:{os.defpath}"
    paths = {
        "executable": folder / "drone.sh",
        "initialdir": folder,
        "environment": f"${{Environment}};PATH={search_path}",
    }
    _copy_example(folder / "drone.jdl", paths)
    return folder / "drone.jdl"


def _copy_example(path: Path, settings: Mapping[str, object]) -> None:
    """Write the example's file of this name, and then ``settings``, which override."""
    added = "".join(f"{key} = {value}\n" for key, value in settings.items())
    path.write_text(_example(path.name) + added)

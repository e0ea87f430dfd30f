"""Real drones: jobs at a site pool that each start a startd for an overlay pool."""

from collections.abc import Mapping
from pathlib import Path

from .pool import FOLDERS, Pool, base_settings, write_config

#: The HTCondor configuration that a drone has on top of ``base_settings``.
DRONE_SETTINGS = {
    "DAEMON_LIST": "MASTER STARTD",
    # TARDIS's own adapter finds the central manager's master by its host name, so a
    # drone needs another one.
    "NETWORK_HOSTNAME": "drone.localhost",
    "MASTER_NAME": "$ENV(TardisDroneUuid)@localhost",
    "STARTD_NAME": "$ENV(TardisDroneUuid)@localhost",
    "TardisDroneUuid": '"$ENV(TardisDroneUuid)"',
    "STARTD_ATTRS": "TardisDroneUuid",
    "NUM_CPUS": "$ENV(TardisDroneCores)",
    "MEMORY": "$ENV(TardisDroneMemory)",
    "MAXJOBRETIREMENTTIME": 3600,
    # Without this, a drone that has the same address as the collector never joins.
    "SEC_USE_FAMILY_SESSION": False,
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
    """Write a drone's configuration, start script and JDL. Return the JDL's path.

    :param overlay: the pool that the drone joins
    :param settings: HTCondor configuration on top of ``DRONE_SETTINGS``
    """
    config = folder / "drone.conf"
    script = folder / "drone.sh"
    jdl = folder / "drone.jdl"
    base = base_settings(overlay.htcondor, "$ENV(DRONE_DIR)", overlay.port)
    write_config(config, {**base, **DRONE_SETTINGS, **(settings or {})})
    script.write_text(
        "#!/bin/sh\n"
        "unset CONDOR_INHERIT CONDOR_PRIVATE_INHERIT\n"
        f"export PATH=/usr/bin:/bin DRONE_DIR=$PWD CONDOR_CONFIG='{config}'\n"
        f"mkdir {' '.join(FOLDERS)}\n"
        f"exec '{overlay.htcondor.programs}/condor_master' -f\n"
    )
    script.chmod(0o755)
    jdl.write_text(
        f"executable = {script}\n"
        "should_transfer_files = yes\n"
        "environment = ${Environment}\n"
        "request_cpus = ${Cores}\n"
        "request_memory = ${Memory}\n"
        "request_disk = ${Disk}\n"
        "kill_sig = SIGQUIT\n"
    )
    return jdl

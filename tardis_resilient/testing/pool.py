"""A personal HTCondor pool on loopback, whose daemons can be killed or frozen."""

import atexit
import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import processes
from .installation import Installation, find
from .processes import wait_until

#: The folders that HTCondor needs below its ``LOCAL_DIR``.
FOLDERS = ("log", "spool", "execute", "lock", "run")


def base_settings(htcondor: Installation, folder: str, port: int) -> dict[str, object]:
    """Return the HTCondor configuration that pools and drones share.

    The daemons listen on loopback only, and only the current user may change anything.
    Intervals are seconds instead of minutes, so that tests run quickly.

    :param folder: HTCondor's ``LOCAL_DIR``
    :param port: the collector's port
    """
    owner = f"{pwd.getpwuid(os.geteuid()).pw_name}@*"
    levels = ("WRITE", "DAEMON", "ADMINISTRATOR", "NEGOTIATOR")
    return {
        "RELEASE_DIR": htcondor.release_dir,
        "LIBEXEC": htcondor.libexec,
        "LOCAL_DIR": folder,
        **{name.upper(): f"{folder}/{name}" for name in FOLDERS},
        "LOCAL_CONFIG_FILE": "",
        "LOCAL_CONFIG_DIR": "",
        "USER_CONFIG_FILE": "",
        "NETWORK_INTERFACE": "127.0.0.1",
        "BIND_ALL_INTERFACES": False,
        "NETWORK_HOSTNAME": "localhost",
        "ENABLE_IPV6": False,
        "CONDOR_HOST": "127.0.0.1",
        "COLLECTOR_HOST": f"127.0.0.1:{port}",
        "USE_SHARED_PORT": False,
        "CONDOR_DEVELOPERS": "NONE",
        "CONDOR_DEVELOPERS_COLLECTOR": "NONE",
        "MAIL": "/bin/true",
        "UID_DOMAIN": "localhost",
        "FILESYSTEM_DOMAIN": "localhost",
        "SEC_DEFAULT_AUTHENTICATION_METHODS": "FS",
        "SEC_DEFAULT_AUTHENTICATION": "REQUIRED",
        "SEC_READ_AUTHENTICATION": "OPTIONAL",
        "SEC_CLIENT_AUTHENTICATION": "OPTIONAL",
        "ALLOW_READ": "*",
        **{f"ALLOW_{level}": owner for level in levels},
        "RUNBENCHMARKS": False,
        "DOCKER": "",
        "SINGULARITY": "",
        "BASE_CGROUP": "",
        "ENABLE_URL_TRANSFERS": False,
        "STARTD_DETECT_GPUS": "",
        "CONDOR_FSYNC": False,
        "NUM_CPUS": 32,
        "MEMORY": 64000,
        "NUM_SLOTS_TYPE_1": 1,
        "SLOT_TYPE_1": "100%",
        "SLOT_TYPE_1_PARTITIONABLE": True,
        "START": True,
        "NEGOTIATOR_INTERVAL": 2,
        "NEGOTIATOR_CYCLE_DELAY": 1,
        "NEGOTIATOR_MIN_INTERVAL": 1,
        "SCHEDD_MIN_INTERVAL": 1,
        "SCHEDD_INTERVAL": 5,
        "UPDATE_INTERVAL": 5,
        "MASTER_BACKOFF_CONSTANT": 0,
        "MASTER_BACKOFF_FACTOR": 1,
    }


def write_config(path: Path, settings: Mapping[str, object]) -> None:
    """Write ``settings`` as an HTCondor configuration file."""
    path.write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))


class Pool:
    """A pool in a temporary folder. It runs for the length of a ``with`` block.

    :param daemons: what the master runs, such as ``"collector schedd"``
    :param settings: HTCondor configuration on top of :py:func:`base_settings`
    :param port: the collector's port. If None, a free port is chosen.
    """

    def __init__(
        self,
        daemons: str = "collector negotiator schedd startd",
        settings: Mapping[str, object] | None = None,
        port: int | None = None,
    ):
        self.htcondor = find()
        processes.leave_root()
        self.daemons = daemons.split()
        self.port = port or processes.free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._settings = dict(settings or {})
        self._master: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Pool":
        assert self._master is None, "the pool is running already"
        self.folder = Path(tempfile.mkdtemp(prefix="pool-"))
        atexit.register(self.close)
        try:
            for name in FOLDERS:
                (self.folder / name).mkdir()
            self.config = self.folder / "condor_config"
            write_config(
                self.config,
                {
                    **base_settings(self.htcondor, str(self.folder), self.port),
                    "DAEMON_LIST": " ".join(["master", *self.daemons]).upper(),
                    "COLLECTOR_ARGS": f"-p {self.port}",
                    **self._settings,
                },
            )
            self._master = subprocess.Popen(
                [self.htcondor.programs / "condor_master", "-f"],
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
            for daemon in self.daemons:
                self.wait_for(daemon)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Kill all processes of the pool, and delete its folder."""
        with processes.uninterrupted():
            if self._master is not None:
                processes.kill_family(self._master.pid)
                self._master.wait()
                self._master = None
            shutil.rmtree(self.folder, ignore_errors=True)
            atexit.unregister(self.close)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point HTCondor's tools and bindings at this pool."""
        return {
            "CONDOR_CONFIG": str(self.config),
            "PATH": f"{self.htcondor.programs}{os.pathsep}{os.defpath}",
        }

    def run(
        self, *argv: str, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run one of HTCondor's tools on this pool.

        :param check: raise ``RuntimeError`` if the tool's exit code is not 0
        """
        result = subprocess.run(
            argv,
            env=self.environment,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=600,
        )
        if check and result.returncode:
            raise RuntimeError(f"{argv} failed: {result.stdout}{result.stderr}")
        return result

    def _ads(self, argv: Sequence[str], names: Sequence[str]) -> list[dict[str, Any]]:
        projection = ["-attributes", ",".join(names)] if names else []
        return list(json.loads(self.run(*argv, "-json", *projection).stdout or "[]"))

    def jobs(self, *attributes: str, where: str = "true") -> list[dict[str, Any]]:
        """Return the job ads in the queue, with all attributes if none is named."""
        return self._ads(["condor_q", "-allusers", "-constraint", where], attributes)

    def history(self, *attributes: str, where: str = "true") -> list[dict[str, Any]]:
        """Return the job ads in the history, with all attributes if none is named."""
        if not (self.folder / "spool" / "history").exists():
            return []
        return self._ads(["condor_history", "-constraint", where], attributes)

    def slots(self, *attributes: str) -> list[dict[str, Any]]:
        """Return the ads of the partitionable slots in the collector."""
        return self._ads(
            ["condor_status", "-pool", self.address, "-const", "PartitionableSlot"],
            attributes,
        )

    def submit(self, description: str) -> str:
        """Submit jobs, and return the id of the first job."""
        return self.run("condor_submit", "-terse", stdin=description).stdout.split()[0]

    def advertise(self, slots: Mapping[str, Mapping[str, object]]) -> None:
        """Send the collector a slot ad for each drone, without running any startd.

        :param slots: by drone uuid, ClassAd expressions to add to the ad or replace
        """
        ads = (
            {
                "MyType": '"Machine"',
                "Name": f'"slot1@{drone}"',
                "Machine": '"node.localhost"',
                "MyAddress": '"<127.0.0.1:1>"',
                "TardisDroneUuid": f'"{drone}"',
                "PartitionableSlot": True,
                "State": '"Unclaimed"',
                "Activity": '"Idle"',
                "TotalSlotCpus": 4,
                "Cpus": 1,
                **extra,
            }
            for drone, extra in slots.items()
        )
        self._advertise("UPDATE_STARTD_AD", list(ads))

    def withdraw(self, *drones: str) -> None:
        """Invalidate the drones' slot ads, as a startd does when it exits."""
        self._advertise(
            "INVALIDATE_STARTD_ADS",
            [
                {
                    "MyType": '"Query"',
                    "TargetType": '"Machine"',
                    "Name": f'"slot1@{drone}"',
                    "MyAddress": '"<127.0.0.1:1>"',
                }
                for drone in drones
            ],
        )

    def _advertise(self, command: str, ads: Sequence[Mapping[str, object]]) -> None:
        text = "\n".join("".join(f"{k} = {v}\n" for k, v in ad.items()) for ad in ads)
        options = ["-pool", self.address, "-tcp", "-multiple"]
        self.run("condor_advertise", *options, command, "-", stdin=text)

    def pid(self, daemon: str) -> int:
        """Return the process id of a daemon, such as "schedd", once it runs."""
        assert self._master is not None, "the pool is not running"
        master = self._master.pid
        if daemon == "master":
            return master
        return wait_until(
            lambda: processes.children(master, f"condor_{daemon}"), f"a {daemon}"
        )[0]

    def wait_for(self, daemon: str) -> None:
        """Wait until the collector or the schedd answers. Other daemons are skipped."""
        probe = {
            "collector": ("condor_status", "-pool", self.address, "-collector"),
            "schedd": ("condor_q", "-limit", "1"),
        }.get(daemon)
        if probe is not None:
            wait_until(
                lambda: self.run(*probe, check=False).returncode == 0,
                f"the {daemon} in {self.folder} to answer",
            )

    @contextmanager
    def frozen(self, daemon: str) -> Iterator[None]:
        """Freeze a daemon during the block: it takes connections, but never answers."""
        pid = self.pid(daemon)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            processes.send({pid}, signal.SIGCONT)

    @contextmanager
    def down(self, daemon: str, how: signal.Signals = signal.SIGKILL) -> Iterator[None]:
        """End a daemon with the signal ``how``, and keep it down during the block.

        The master is frozen meanwhile. Afterwards it starts the daemon again.
        """
        pid = self.pid(daemon)
        with self.frozen("master"):
            os.kill(pid, how)
            wait_until(lambda: not processes.alive(pid), f"the {daemon} to end")
            yield
        self.wait_for(daemon)

    def restart(self, daemon: str) -> None:
        """Kill one daemon, and let the master start it again. See ``wait_for``."""
        with self.down(daemon):
            pass

    def lose_queue(self) -> None:
        """Restart the schedd without its queue and history, so job ids start again."""
        with self.down("schedd"):
            for pattern in ("job_queue.log*", "history*"):
                for file in (self.folder / "spool").glob(pattern):
                    file.unlink()

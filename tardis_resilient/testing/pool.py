"""A personal HTCondor pool on loopback, whose daemons can be killed or frozen"""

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

FOLDERS = ("log", "spool", "execute", "lock", "run")


def base_settings(htcondor: Installation, folder: str, port: int) -> dict[str, object]:
    """What every daemon needs, a drone's too: loopback, one user, seconds"""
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
    path.write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))


class Pool:
    """A pool in a temporary folder, as a context manager.

    :param daemons: what the master runs, such as ``"collector schedd"``
    :param settings: HTCondor configuration on top of :py:func:`base_settings`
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
        with processes.uninterrupted():
            if self._master is not None:
                processes.kill_family(self._master.pid)
                self._master.wait()
                self._master = None
            shutil.rmtree(self.folder, ignore_errors=True)
            atexit.unregister(self.close)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point HTCondor's tools and bindings at this pool"""
        return {
            "CONDOR_CONFIG": str(self.config),
            "PATH": f"{self.htcondor.programs}{os.pathsep}{os.defpath}",
        }

    def run(
        self, *argv: str, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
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
        """The queue, with all attributes unless some are named"""
        return self._ads(["condor_q", "-allusers", "-constraint", where], attributes)

    def history(self, *attributes: str, where: str = "true") -> list[dict[str, Any]]:
        if not (self.folder / "spool" / "history").exists():
            return []
        return self._ads(["condor_history", "-constraint", where], attributes)

    def slots(self, *attributes: str) -> list[dict[str, Any]]:
        return self._ads(
            ["condor_status", "-pool", self.address, "-const", "PartitionableSlot"],
            attributes,
        )

    def submit(self, description: str) -> str:
        """Submit, and give the id of the first job"""
        return self.run("condor_submit", "-terse", stdin=description).stdout.split()[0]

    def advertise(self, slots: Mapping[str, Mapping[str, object]]) -> None:
        """Load one slot ad for each drone, with further ClassAd expressions"""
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
        """Take back slot ads, as a startd does when it exits"""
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
        self.run(
            *("condor_advertise", "-pool", self.address, "-tcp", "-multiple"),
            *(command, "-"),
            stdin=text,
        )

    def pid(self, daemon: str) -> int:
        assert self._master is not None, "the pool is not running"
        master = self._master.pid
        if daemon == "master":
            return master
        return wait_until(
            lambda: processes.children(master, f"condor_{daemon}"), f"a {daemon}"
        )[0]

    def wait_for(self, daemon: str) -> None:
        """Wait until ``daemon`` answers; others than these two are in no hurry"""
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
        """Stop a daemon: it accepts connections, but never answers"""
        pid = self.pid(daemon)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            processes.send({pid}, signal.SIGCONT)

    @contextmanager
    def down(self, daemon: str, how: signal.Signals = signal.SIGKILL) -> Iterator[None]:
        """End a daemon, and keep its master from starting it again until the exit"""
        pid = self.pid(daemon)
        with self.frozen("master"):
            os.kill(pid, how)
            wait_until(lambda: not processes.alive(pid), f"the {daemon} to end")
            yield
        self.wait_for(daemon)

    def restart(self, daemon: str) -> None:
        """Kill a daemon alone, and wait until its master has brought it back"""
        with self.down(daemon):
            pass

    def lose_queue(self) -> None:
        """Restart the schedd without its queue and history: job ids start again"""
        with self.down("schedd"):
            for pattern in ("job_queue.log*", "history*"):
                for file in (self.folder / "spool").glob(pattern):
                    file.unlink()

"""Run TARDIS on a test pool: its agents in this process, or a real COBalD daemon."""

import os
import subprocess
import sys
from collections.abc import Mapping
from copy import deepcopy
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml
from tardis.agents.batchsystemagent import BatchSystemAgent
from tardis.agents.siteagent import SiteAgent
from tardis.configuration.configuration import Configuration
from tardis.utilities.attributedict import AttributeDict

from .. import plugin
from ..failures import Failure
from ..host import configuration, registry
from . import processes

OURS = plugin.OURS
STOCK = plugin.STOCK
OUR_FACTORY = plugin.OUR_FACTORY
STOCK_FACTORY = plugin.STOCK_FACTORY
SITE = "Site"
MACHINE_TYPE = "small"
RATIOS = {"cpu_ratio": "Real(TotalSlotCpus-Cpus)/TotalSlotCpus"}


def tardis_config(
    jdl: Path, overlay: str | None, adapter: str = OURS, heartbeat: int = 1
) -> dict[str, Any]:
    """Return a configuration for TARDIS that has one site with one machine type.

    :param overlay: the address of the overlay pool's collector. If None, TARDIS's fake
        batch system is used, in which every drone is available.
    :param heartbeat: the seconds between TARDIS's calls, and between collector queries
    """
    batch_system: dict[str, Any] = {
        "adapter": adapter,
        "max_age": heartbeat / 60,
        "ratios": dict(RATIOS),
        "options": {"pool": overlay},
    }
    if overlay is None:
        batch_system = {
            "adapter": "FakeBatchSystem",
            "allocation": 1.0,
            "utilisation": 1.0,
            "machine_status": "Available",
        }
    site = {"name": SITE, "adapter": adapter, "quota": -1}
    return {
        "BatchSystem": batch_system,
        "Sites": [{**site, "drone_heartbeat_interval": heartbeat}],
        SITE: {
            "MachineTypes": [MACHINE_TYPE],
            "MachineTypeConfiguration": {MACHINE_TYPE: {"jdl": str(jdl)}},
            "MachineMetaData": {MACHINE_TYPE: {"Cores": 1, "Memory": 1, "Disk": 1}},
        },
    }


def _copy(node: Any) -> Any:
    """Copy the dicts and lists of a configuration, which TARDIS changes as it loads it.

    Other objects, such as executors, are shared with the original.
    """
    if isinstance(node, dict):
        return {key: _copy(value) for key, value in node.items()}
    return [_copy(item) for item in node] if isinstance(node, list) else node


def configure(config: Mapping[str, Any]) -> None:
    """Make ``config`` TARDIS's only configuration in this process."""
    configuration.replace(_copy(dict(config)))


def _adapter(kind: str, name: str) -> Any:
    """Import an adapter class in the way that TARDIS does."""
    return getattr(
        import_module(f"tardis.adapters.{kind}.{name.lower()}"), f"{name}Adapter"
    )


def site_agent(site: str = SITE, machine_type: str = MACHINE_TYPE) -> SiteAgent:
    """Return TARDIS's agent around a new site adapter. Call ``configure`` first."""
    (entry,) = (entry for entry in Configuration().Sites if entry.name == site)
    return SiteAgent(_adapter("sites", entry.adapter)(machine_type, site))


def batch_system_agent() -> BatchSystemAgent:
    """Return TARDIS's agent around a new batch-system adapter, as it is configured."""
    return BatchSystemAgent(
        _adapter("batchsystems", Configuration().BatchSystem.adapter)()
    )


def attributes(uuid: str, job_id: object = None) -> AttributeDict:
    """Return the resource attributes that a ``Drone`` passes to its site adapter."""
    return AttributeDict(
        drone_uuid=uuid,
        remote_resource_uuid=job_id,
        created=datetime.now(),
        updated=datetime.now(),
        obs_machine_meta_data_translation_mapping=AttributeDict(
            Cores=1, Memory=1024, Disk=1024 * 1024
        ),
    )


class Daemon:
    """A COBalD daemon in a process of its own, with TARDIS and an ``SqliteRegistry``.

    As a context manager, it starts the daemon and kills it at the end.

    :param folder: the working directory, for the configuration, registry and log
    :param config: TARDIS's configuration, such as the result of ``tardis_config``
    :param environment: variables to add to the daemon's environment
    :param drones: the fixed demand in cores, which is the number of one-core drones
    :param separate: put TARDIS's configuration into a file of its own
    :param prelude: Python code to run in the daemon before COBalD starts
    :param python: the interpreter that runs the daemon
    :param factory: the pool factory's ``__type__``
    """

    def __init__(
        self,
        folder: Path,
        config: Mapping[str, Any],
        environment: Mapping[str, str],
        drones: int,
        *,
        separate: bool = False,
        prelude: str = "",
        python: str = sys.executable,
        factory: str = STOCK_FACTORY,
    ):
        self.folder = folder
        self.file = folder / "cobald.yaml"
        self._environment = environment
        self._prelude = prelude
        self._python = python
        self._registry = folder / "drones.db"
        self._process: subprocess.Popen[bytes] | None = None
        tardis = deepcopy(dict(config))
        tardis.setdefault("Plugins", {})["SqliteRegistry"] = {"db_file": "drones.db"}
        pool = {"__type__": factory}
        limits = {"minimum": drones, "maximum": drones}
        document: dict[str, Any] = {
            "pipeline": [
                {"__type__": "cobald.controller.linear.LinearController"},
                {"__type__": "cobald.decorator.standardiser.Standardiser", **limits},
                pool,
            ]
        }
        if separate:
            pool["configuration"] = "tardis.yaml"
            (folder / "tardis.yaml").write_text(yaml.safe_dump(tardis, sort_keys=False))
        else:
            document["tardis"] = tardis
        self.file.write_text(yaml.safe_dump(document, sort_keys=False))

    def start(self) -> None:
        """Start the daemon. After a ``kill``, it goes on with its registry and log."""
        main = f"{self._prelude}\nimport runpy\nrunpy.run_module('cobald.daemon')"
        with open(self.folder / "daemon.log", "ab") as log:
            self._process = subprocess.Popen(
                [self._python, "-c", main, "--log-level", "INFO", self.file],
                cwd=self.folder,
                env={**os.environ, **self._environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        assert self._process is not None, "the daemon has not been started"
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def log(self) -> str:
        return (self.folder / "daemon.log").read_text(errors="replace")

    def states(self) -> dict[str, str]:
        """Return the state of each drone in the registry, by the drone's uuid."""
        states: dict[str, str] = {}

        def read() -> bool:
            try:
                rows = registry.read(self._registry, traceless=True)
            except Failure:  # TARDIS is still creating its tables.
                return False
            states.update((row.uuid, row.state) for row in rows)
            return True

        processes.wait_until(read, "the registry")
        return states

    def kill(self) -> None:
        """End the daemon and all its child processes with SIGKILL."""
        with processes.uninterrupted():
            if self._process is not None:
                if self.alive:
                    processes.kill_family(self._process.pid)
                self._process.wait()

    def __enter__(self) -> "Daemon":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

"""A real pool with idle drones in its queue, its collector and TARDIS's registry"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import cycle, product
from typing import Any
from unittest.mock import patch

from tardis.agents.siteagent import SiteAgent
from tardis.plugins.sqliteregistry import SqliteRegistry
from tardis.resources.dronestates import AvailableState
from tardis.utilities.attributedict import AttributeDict

from tardis_resilient.testing import daemon
from tardis_resilient.testing.daemon import OURS, SITE, STOCK
from tardis_resilient.testing.drones import PAYLOAD, SLEEPER
from tardis_resilient.testing.pool import Pool
from tardis_resilient.testing.processes import wait_until

from .meter import HEARTBEAT

#: the adapter and the back end of each contestant
CONTESTANTS = {
    "ours": (OURS, "tools"),
    "bindings": (OURS, "bindings"),
    "stock": (STOCK, "tools"),
}
MACHINE_TYPES = ("a", "b", "c", "d")
PER_CLUSTER = 100
#: no periodic work, which would count against whoever is being measured
_QUIET = dict.fromkeys(
    (
        *("SCHEDD_INTERVAL", "SCHEDD_MIN_INTERVAL", "PERIODIC_EXPR_INTERVAL"),
        *("CLASSAD_LIFETIME", "COLLECTOR_UPDATE_INTERVAL", "MASTER_UPDATE_INTERVAL"),
    ),
    86400,
)


def uuids(count: int) -> list[str]:
    return [f"site-{number:010x}" for number in range(count)]


def description(drones: list[str], *, tagged: bool, site: str = SITE) -> str:
    tags = f'+TardisDroneUuid = "$(drone)"\n+TardisSite = "{site}"\n' if tagged else ""
    environment = "TardisDroneCores=1;TardisDroneMemory=1024;TardisDroneUuid=$(drone)"
    queue = f"queue drone in ({' '.join(drones)})"
    return f"{PAYLOAD}environment = {environment}\n{tags}{queue}\n"


class Bench:
    def __init__(self, pool: Pool, sites: int, types: int):
        self.pool, self.types = pool, MACHINE_TYPES[:types]
        self.sites = [SITE, *(f"{SITE}{number}" for number in range(1, sites))]
        self.drones: list[AttributeDict] = []
        self._jdl, self.registry = pool.folder / "drone.jdl", pool.folder / "drones.db"
        self._jdl.write_text(SLEEPER)

    def configure(self, contestant: str) -> None:
        daemon.configure(self.config(contestant))

    def config(self, contestant: str, heartbeat: int = HEARTBEAT) -> dict[str, Any]:
        adapter, backend = CONTESTANTS[contestant]
        config = daemon.tardis_config(self._jdl, self.pool.address, adapter, heartbeat)
        config["Plugins"] = {"SqliteRegistry": {"db_file": str(self.registry)}}
        config["BatchSystem"]["ratios"]["free"] = "Real(Cpus)/TotalSlotCpus"
        site: dict[str, Any] = config[SITE]
        site["backend"] = config["BatchSystem"]["backend"] = backend
        site["MachineTypes"] = list(self.types)
        for key in ("MachineTypeConfiguration", "MachineMetaData"):
            site[key] = dict.fromkeys(self.types, site[key][daemon.MACHINE_TYPE])
        config["Sites"] = [config["Sites"][0] | {"name": name} for name in self.sites]
        return config | dict.fromkeys(self.sites, site)

    def site_agents(self) -> dict[tuple[str, str], SiteAgent]:
        kinds = product(self.sites, self.types)
        return {kind: daemon.site_agent(*kind) for kind in kinds}

    def fill(self, count: int, *, tagged: bool) -> None:
        names = uuids(count)
        kinds = cycle((site, name) for name in self.types for site in self.sites)
        size = min(PER_CLUSTER, max(count // (len(self.sites) * len(self.types)), 1))
        for start in range(0, count, size):
            site, machine_type = next(kinds)
            part = names[start : start + size]
            jobs = description(part, tagged=tagged, site=site)
            cluster = self.pool.submit(jobs).split(".")[0]
            for proc, uuid in enumerate(part):
                drone = daemon.attributes(uuid, f"{cluster}.{proc}")
                drone.site_name, drone.machine_type = site, machine_type
                self.drones.append(drone)
        self.configure("ours")
        SqliteRegistry()  # makes the tables, with all sites and machine types
        with closing(sqlite3.connect(self.registry)) as connection, connection:
            written = connection.executemany(
                "INSERT INTO Resources (drone_uuid, remote_resource_uuid, created,"
                " updated, site_id, machine_type_id, state_id)"
                " SELECT ?1, ?2, ?3, ?3, site_id, machine_type_id, state_id"
                " FROM MachineTypes JOIN Sites USING (site_id), ResourceStates"
                " WHERE machine_type = ?4 AND site_name = ?5"
                f" AND state = '{AvailableState()}'",
                (
                    (
                        d.drone_uuid,
                        d.remote_resource_uuid,
                        str(datetime.now()),
                        d.machine_type,
                        d.site_name,
                    )
                    for d in self.drones
                ),
            )
            assert written.rowcount == count

    def run_jobs(self) -> None:
        """They only show as running, so that their drones stay Available"""
        self.pool.run("condor_qedit", "-constraint", "true", "JobStatus", "2")
        assert not self.pool.jobs("ClusterId", where="JobStatus != 2")

    def change_jobs(self, cluster: int) -> None:
        """The jobs of this cluster only seem to have entered their status anew"""
        now = str(int(time.time()))
        self.pool.run("condor_qedit", str(cluster), "EnteredCurrentStatus", now)

    def advertise(self) -> None:
        self.pool.advertise({drone.drone_uuid: {} for drone in self.drones})
        wait_until(lambda: len(self.pool.slots("Name")) == len(self.drones), "the ads")
        masters = ("condor_status", "-master", "-af", "Name")
        wait_until(lambda: self.pool.run(*masters).stdout, "the ad that stock needs")


@contextmanager
def new_bench(sites: int = 1, types: int = len(MACHINE_TYPES)) -> Iterator[Bench]:
    # Or stock could not submit in bulk on HTCondor 25.14.
    settings = {**_QUIET, "SUBMIT_PREVENT_MULTI_QUEUE": False}
    with Pool("collector schedd", settings) as pool:
        if pool.htcondor.version.startswith("23."):
            with open(pool.config, "a") as config:
                config.write("SEC_FS_ENFORCE_CHANNEL_BINDING = false\n")
        with patch.dict(os.environ, pool.environment):
            yield Bench(pool, sites, types)

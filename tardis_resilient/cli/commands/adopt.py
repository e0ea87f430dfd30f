"""The command ``adopt``: add the drones that the registry lacks, by their jobs' tags.

TARDIS's own plugin writes the rows. At its next start, the daemon restores these drones
like any others, with either pool factory.
"""

import asyncio
import os
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from ...core.model.ads import FINISHED, WAITING, Job, JobDetails
from ...core.model.drone import OverlayStatus, slot_status
from ...failures import Failure
from ...host import lock, registry, registry_plugin
from ...host.states import short_name
from ...plugin import OURS
from ...settings import SettingsError
from ...telemetry.phrases import count_of
from ...wording import abbreviate
from .. import our_daemon, runner
from ..config import folder
from ..config.setup import Setup
from ..findings import Finding, Findings
from ..screen import Screen
from ..view import DroneView, View

#: The plan lists no more drones than this.
_MOST_ROWS = 30
#: The most jobs whose requests one query asks for.
_JOBS_PER_QUERY = 1000
_NAME_THE_TYPE = (
    "If such a job is this daemon's, run: condor_qedit JOB TardisMachineType"
    " '\"TYPE\"'. Then run adopt again."
)


@dataclass
class JobToAdopt:
    """One line of the plan."""

    uuid: str
    site: str
    job_id: str
    #: None if the job names no machine type, and its requests fit none or several.
    machine_type: str | None
    #: The state that the drone gets in the registry. None if the job is left alone.
    state: str | None = None
    #: Why the job is left alone. None if it is adopted.
    left_because: str | None = None


@dataclass
class AdoptReport:
    """The plan, and after it is carried out, the result of ``adopt``."""

    #: Whether the plan was carried out, and every schedd has answered.
    ok: bool
    #: Whether the plan was carried out. False if the operator declined.
    done: bool
    drones: list[JobToAdopt]
    left: list[JobToAdopt]
    findings: list[Finding]


def adopt(setup: Setup, *, yes: bool, as_json: bool) -> AdoptReport:
    """Make a plan, show it, and write the rows if the operator agrees."""
    path = _usable_registry(setup)
    plan = _Plan(setup)
    asyncio.run(plan.make())
    report = plan.report
    asks = bool(plan.rows) and not yes
    if asks or not as_json:
        _show_plan(Screen(stderr=as_json), report)
    if not as_json:
        report.findings = []  # They have just been shown with the plan.
    if not asks or runner.confirmed("adopted"):
        if plan.rows:
            try:
                lock.hold(path)  # No daemon may start while we write.
            except SettingsError as error:
                raise Failure("A daemon has started, so nothing was adopted") from error
            asyncio.run(registry_plugin.insert(path, setup.machine_types, plan.rows))
        report.ok, report.done = not plan.findings.errors, True
    return report


def _usable_registry(setup: Setup) -> Path:
    """Return the registry's file. Raise ``Failure`` unless we may write to it now."""
    if (path := setup.registry) is None:
        raise Failure(
            "The configuration has no registry, so no daemon would restore the drones",
            "Add 'Plugins: {SqliteRegistry: {db_file: /var/lib/tardis/drones.db}}'.",
        )
    setup.require_daemons_folder()
    if (daemon := our_daemon.look(setup)).running or any(folder.of_daemons(setup.path)):
        raise Failure(daemon.text, "Stop the daemon first. Its drones keep running.")
    files = (path, setup.journal().path, path.absolute().parent)
    existing = next((file for file in files if file.exists()), None)
    if existing and os.geteuid() == 0 and existing.stat().st_uid != 0:
        raise Failure(
            f"{existing} belongs to another user, who could not write root's files",
            "Run this as the daemon's user.",
        )
    return path


class _Plan:
    """Decides for each job that the registry lacks whether and how it is adopted."""

    def __init__(self, setup: Setup):
        self._setup, self._view, self.findings = setup, View(setup), Findings()
        self.report = AdoptReport(ok=False, done=False, drones=[], left=[], findings=[])
        self.rows: list[registry.Row] = []
        #: The pairs of site and job id that rows have. TARDIS allows each pair once.
        self._ids_taken: set[tuple[str, str | None]] = set()

    async def make(self) -> None:
        view, findings = self._view, self.findings
        await view.read_registry()
        # TARDIS makes the tables of an empty file again.
        if view.registry_error and "no such table" not in view.registry_error:
            raise Failure(
                f"Cannot read the registry {view.registry_error}",
                "If it is damaged, move it away with its files -wal and -shm.",
            )
        await view.ask_pools()
        for schedd in view.schedd_reports:
            if schedd.error:
                findings.error(
                    f"No answer from the schedd {schedd.name}: {schedd.error}",
                    "Its jobs are not adopted. Run adopt again when it answers.",
                )
        known = [drone.entry.drone for drone in view.drones.values() if drone.entry]
        self._ids_taken = {(drone.site, drone.job_id) for drone in known}
        lost = [drone for drone in view.drones.values() if drone.entry is None]
        details = await self._details_of_untyped(lost)
        for drone in sorted(lost, key=lambda drone: drone.uuid):
            self._add(drone, details.get(drone.uuid))
        for ad in view.jobs_of_other_daemons:
            job = JobToAdopt(ad.uuid or "", ad.site or "", ad.id, ad.machine_type)
            job.left_because = "this configuration lacks its machine type"
            self.report.left.append(job)
        if unplaced := [job.job_id for job in self.report.left if not job.machine_type]:
            findings.warning(
                f"Cannot tell the machine type of the jobs {abbreviate(unplaced)}",
                _NAME_THE_TYPE,
            )
        self.report.findings = list(findings)

    async def _details_of_untyped(self, lost: list[DroneView]) -> dict[str, JobDetails]:
        """Return the details of the jobs that name no machine type, by drone."""
        untyped, found = [d for d in lost if d.jobs[0].machine_type is None], {}
        for label, schedd in self._view.schedds.items():
            ids = [drone.jobs[0].id for drone in untyped if label in drone.schedds]
            for start in range(0, len(ids), _JOBS_PER_QUERY):
                chunk = ids[start : start + _JOBS_PER_QUERY]
                for details in await schedd.details(chunk, history=False):
                    found[details.job.uuid or ""] = details
        return found

    def _add(self, drone: DroneView, details: JobDetails | None) -> None:
        """Add one drone to the plan, or to the jobs that are left alone."""
        ad = drone.jobs[0]
        types = [
            name
            for (site, name), tracker in self._view.fleet.trackers.items()
            if site == drone.site and tracker.schedd in drone.schedds
            if name == ad.machine_type or self._requests_fit(site, name, details)
        ]
        name = types[0] if len(types) == 1 else ad.machine_type
        job = JobToAdopt(drone.uuid, drone.site, ad.id, name)
        if ad.status in FINISHED:
            job.left_because = "it has ended"
        elif ad.machine_type and not types:
            job.left_because = "its machine type uses another schedd"
        elif len(types) != 1:
            fitting = " and ".join(types) or "no machine type"
            job.left_because = f"its requests fit {fitting}"
        if job.left_because or name is None:
            self.report.left.append(job)
            return
        state = self._state(ad, drone.uuid)
        job.state = short_name(state)
        self.report.drones.append(job)
        # If another row has this job id, store none. The daemon finds the job by tag.
        job_id = None if (drone.site, ad.id) in self._ids_taken else ad.id
        self._ids_taken.add((drone.site, ad.id))
        created, updated = _local_time(ad, ad.queued), _local_time(ad, ad.changed)
        self.rows.append(
            registry.Row(drone.uuid, drone.site, name, state, job_id, created, updated)
        )

    def _requests_fit(self, site: str, name: str, details: JobDetails | None) -> bool:
        """Return whether a job has each request that a machine type's JDL gives."""
        if details is None:
            return False
        jdl = self._setup.jdls.get((site, name))
        size = self._view.fleet.sites[site].settings.machine_types[name].meta_data
        expected = jdl.requests() if jdl else (size["Cores"], None, None)
        pairs = zip(expected, details.requests, strict=True)
        return all(wanted in (None, found) for wanted, found in pairs)

    def _state(self, ad: Job, uuid: str) -> str:
        """Return the state of TARDIS in which nothing ends the drone without cause."""
        if ad.status in WAITING:
            return "BootingState"
        if (status := slot_status(self._view.slot_of(uuid))) is not None:
            is_available = status is OverlayStatus.AVAILABLE
            return "AvailableState" if is_available else "DrainingState"
        # Without a trusted collector, the drone may well be working. Our batch-system
        # adapter keeps such a drone, but TARDIS's would end it if it were Available.
        ours = self._setup.adapters.get("BatchSystem.adapter") == OURS
        trusted = any(collector.trusted for collector in self._view.collector_reports)
        return "AvailableState" if ours and not trusted else "IntegratingState"


def _local_time(ad: Job, stamp: int) -> str:
    """Return a time of a job ad by our clock, as TARDIS stores times."""
    age = ad.clock - stamp if 0 < stamp < ad.clock else 0
    return (datetime.now() - timedelta(seconds=age)).isoformat(" ")


def _show_plan(screen: Screen, report: AdoptReport) -> None:
    """Print the jobs that are left alone, and then those that are adopted."""
    jobs = [*report.left[:_MOST_ROWS], *report.drones[:_MOST_ROWS]]
    if jobs:
        screen.table(
            ("Drone", "Site", "Job", "Machine type", "Plan"),
            ((j.uuid, j.site, j.job_id, j.machine_type, _step(j)) for j in jobs),
        )
    if more := len(report.left) + len(report.drones) - len(jobs):
        screen.line(f"and {more} more, which --json lists")
    total = f"To adopt: {len(report.drones)}. To leave: {len(report.left)}."
    screen.line(total, "bold")
    pools = Counter(f"{job.machine_type} at {job.site}" for job in report.drones)
    for pool, number in pools.items():
        screen.line(f"  {number} of {pool}")
    screen.findings(report.findings)


def _step(job: JobToAdopt) -> str:
    return f"adopt as {job.state}" if job.state else f"leave: {job.left_because}"


def show(screen: Screen, report: AdoptReport) -> None:
    """Print the result. The plan has been printed before."""
    if not (report.done and report.drones):
        screen.line("Nothing was adopted.")
        return
    adopted = f"Adopted {count_of(len(report.drones), 'drone')}."
    if report.ok and all(job.machine_type for job in report.left):
        screen.line(f"{adopted} You can start the daemon now.", "green")
    else:
        screen.line(
            f"{adopted} Other jobs may still be missing, as said above. The daemon"
            " would take them for orphans.",
            "yellow",
        )

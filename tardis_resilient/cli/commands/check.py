"""The command ``check``: would the daemon start, and can it reach what it needs?

This module judges the configuration and the answers of the daemons. The trial commands
are in ``readiness``.
"""

import asyncio
import os
import sys
from collections import Counter, defaultdict
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from ...core.model.ads import JobStatus
from ...failures import Failure
from ...host import dry_start
from ...host.executors import ssh_parameters
from ...plugin import OUR_FACTORY, OURS, STOCK
from ...settings import Access, OverlaySettings
from ...wording import abbreviate, format_duration
from .. import daemons, progress
from ..config.setup import Purpose, Setup, load
from ..daemons import CollectorReport, ScheddReport
from ..findings import Finding
from ..screen import Screen
from ..view import View
from . import pause, readiness

#: HTCondor's default for ``UPDATE_INTERVAL``, the seconds between two ads of a startd.
_DEFAULT_UPDATE_INTERVAL = 300
#: The folder that systemd makes when it starts ``examples/tardis.service``.
_STATE_DIRECTORY = Path("/var/lib/tardis")


@dataclass
class CheckReport:
    """The result of ``check``."""

    #: Whether no finding is an error.
    ok: bool
    #: The durations in effect, in seconds, by section and key. None stands for off.
    windows: dict[str, dict[str, float | None]]
    collectors: list[CollectorReport]
    schedds: list[ScheddReport]
    pauses: list[pause.Pause]
    #: The errors first, and then the warnings.
    findings: list[Finding]


def check(
    config: Path, directory: Path | None, *, offline: bool, as_json: bool
) -> CheckReport:
    """Find everything that is wrong with a configuration. No error stops the search.

    :param offline: query no schedd and no collector, and try no command
    """
    with progress.shown(as_json=as_json):
        return asyncio.run(
            _check(load(config, directory, Purpose.CHECK), offline=offline)
        )


async def _check(setup: Setup, *, offline: bool) -> CheckReport:
    with redirect_stdout(sys.stderr):  # A module that the file names may print.
        _check_start(setup, offline=offline)
    _check_adapters(setup)
    _check_sites(setup)
    view = View(setup)
    await view.read_registry()
    if offline:
        # This may be another machine or user, with no access to the registry.
        if "not a database" not in (view.registry_error or ""):
            view.registry_error = None
    else:
        await view.ask_pools()
    # After an error, a machine type may seem to be missing only because of that error.
    if not setup.findings.errors:
        _check_unmanaged(setup, view)
    _check_job_ids(setup, view)
    _check_answers(setup, view)
    if setup.overlay is not None:
        _check_keepalive("BatchSystem", setup.overlay.access, setup)
        with progress.waiting_for("the overlay's startds and schedds"):
            await _check_window_lengths(setup, setup.overlay, view)
            await readiness.check_drain(setup, view)
            await readiness.check_overlay_schedds(setup, view)
    await asyncio.gather(
        readiness.check_sites(setup, view), readiness.check_overlay(setup, view)
    )
    pauses = _check_journal(setup)
    return CheckReport(
        ok=not setup.findings.errors,
        windows=_windows(setup),
        collectors=view.collector_reports,
        schedds=view.schedd_reports,
        pauses=pauses,
        findings=sorted(setup.findings, key=lambda finding: finding.level),
    )


def _windows(setup: Setup) -> dict[str, dict[str, float | None]]:
    """Return the durations in effect, by section and key."""
    windows = {}
    if (overlay := setup.overlay) is not None:
        windows["BatchSystem"] = {
            "refresh": overlay.refresh,
            "timeout": overlay.access.timeout,
            **_overlay_windows(overlay),
        }
    for site in setup.sites:
        windows[site.name] = {
            "refresh": site.refresh,
            "timeout": site.access.timeout,
            "grace.absence": site.absence,
            "grace.held": site.held,
            "grace.suspended": site.suspended,
            "grace.removal": site.removal,
            "grace.orphan": site.orphan,
            "backoff.initial": site.backoff.initial if site.backoff else None,
            "backoff.maximum": site.backoff.maximum if site.backoff else None,
            "backoff.lifetime": site.lifetime,
            "grace.start": site.start,
        }
    return windows


def _overlay_windows(overlay: OverlaySettings) -> dict[str, float | None]:
    """Return the windows in which the daemon waits for a startd's ad, by key."""
    return {
        "grace.absence": overlay.absence,
        "grace.collector_warmup": overlay.collector_warmup,
        "grace.join": overlay.join,
        "grace.limit": overlay.limit,
    }


def _check_start(setup: Setup, *, offline: bool) -> None:
    """Report what COBalD or TARDIS would refuse, beside the keys that we read."""
    if (document := setup.document) is None:
        return
    sys.path.append("")  # "python -m cobald.daemon" finds the modules in its directory.
    problems = [] if setup.findings.errors else dry_start.of_adapters(document)
    problems += dry_start.of_tardis(document)
    if document.is_tardis_file:
        setup.findings.warning(
            f"{setup.path} has only TARDIS's part, so COBalD cannot start with it",
            "Check the file that has the pipeline.",
        )
    else:
        problems += dry_start.of_cobald(setup.path, document)
        problems += [] if setup.findings.errors else dry_start.of_tags(document.content)
    if (file := setup.registry) is not None:
        made_later = offline and file.parent == _STATE_DIRECTORY
        if os.path.isdir(file) or not (os.path.isdir(file.parent) or made_later):
            problems.append(f"db_file: {file} is not a file in a folder that exists")
    for problem in problems:
        setup.findings.error(problem, "Correct this; the daemon would not run with it.")


def _check_job_ids(setup: Setup, view: View) -> None:
    """Name the drones without a job id at the sites that have TARDIS's own adapter."""
    without_id = [
        drone.entry.drone
        for drone in view.drones.values()
        if drone.entry and drone.entry.drone.job_id is None
        if setup.adapters.get(f"Sites[{drone.site}].adapter") == STOCK
    ]
    for deployed, note, effect in (
        (True, setup.findings.error, "would crash on them"),
        (False, setup.findings.warning, "may submit them again"),
    ):
        if uuids := [drone.uuid for drone in without_id if drone.deployed == deployed]:
            note(
                f"Some drones have no job id, so TARDIS's own adapter {effect}:"
                f" {abbreviate(uuids, len(uuids))}",
                f"Run the daemon with {OURS} until they have an id, or have ended.",
            )


def _check_adapters(setup: Setup) -> None:
    """Warn of TARDIS's own adapters and pool factory, and of a missing registry."""
    findings = setup.findings
    mixed = OURS in setup.adapters.values()
    prefix = "Only one of the two adapters is switched: " if mixed else ""
    for key in (key for key, adapter in setup.adapters.items() if adapter == STOCK):
        risk = (
            "a collector restart can kill its drones"
            if key.startswith("BatchSystem")
            else "a schedd outage can end the daemon"
        )
        findings.warning(
            f"{prefix}{key} is still {STOCK}, so {risk}",
            f"Change it to 'adapter: {OURS}'. Drones can keep running.",
        )
    if not setup.adapters and not findings.errors:
        findings.warning(
            "Neither the batch system nor a site uses HTCondor",
            f"Set 'adapter: {OURS}' where one should.",
        )
    if setup.stock_factory:
        findings.warning(
            "The pipeline still has TARDIS's pool factory, so a restart or an outage"
            " can drain working drones, a site in trouble keeps its share of the"
            " demand, and a failing plugin or a locked registry ends the daemon",
            f"Change it to '__type__: {OUR_FACTORY}', or to the tag"
            " !ResilientPoolFactory. Drones can keep running.",
        )
    if setup.adapters and setup.registry is None:
        findings.warning(
            "There is no SqliteRegistry, so TARDIS forgets all drones when it restarts",
            "Add 'Plugins: {SqliteRegistry: {db_file: /var/lib/tardis/drones.db}}'.",
        )


def _check_journal(setup: Setup) -> list[pause.Pause]:
    """Return the pauses that are in force or planned, and warn of each.

    A journal that cannot be read is only a warning, because the daemon runs without it.
    """
    try:
        pauses = pause.current(setup)
    except Failure as failure:
        setup.findings.warning(f"Cannot read the journal {failure}", failure.remedy)
        return []
    for each in pauses:
        setup.findings.warning(
            f"There is a pause of {each}", f"'resume --id {each.id}' lifts it."
        )
    return pauses


def _check_unmanaged(setup: Setup, view: View) -> None:
    """Warn of drones in the registry whose machine type the configuration lacks."""
    unmanaged = defaultdict(list)
    for uuid in sorted(view.fleet.unmanaged):
        if entry := view.drones[uuid].entry:
            unmanaged[entry.drone.site, entry.drone.machine_type].append(uuid)
    for (site, machine_type), drones in unmanaged.items():
        named = abbreviate(drones, len(drones))
        setup.findings.warning(
            "Nothing manages these drones of the registry, because the configuration"
            f" has no machine type {machine_type} at {site}: {named}",
            "Their jobs are left alone. Put the machine type back until they end.",
        )


def _check_sites(setup: Setup) -> None:
    """Warn of repeated machine types, of SSH without keepalive, and of odd JDLs."""
    for (name, machine_type), times in Counter(setup.machine_types).items():
        if times > 1:
            setup.findings.warning(
                f"{name}.MachineTypes: {machine_type} is listed {times} times, so"
                f" TARDIS restores each of its drones {times} times",
                "List each site, and each of its machine types, once.",
            )
    for site in setup.sites:
        _check_keepalive(site.name, site.access, setup)
    for template in setup.jdls.values():
        for warning in template.warnings:
            setup.findings.warning(warning, "Give that attribute another name.")
        if not template.names_drone:
            setup.findings.warning(
                f"{template.machine_type.jdl}: the job is not told its drone's uuid",
                "Use ${Environment} or ${Arguments}, unless the startd gets"
                " TardisDroneUuid from the job ad.",
            )


def _check_keepalive(section: str, access: Access, setup: Setup) -> None:
    parameters = ssh_parameters(access.executor)
    if parameters is not None and not parameters.get("keepalive_interval"):
        setup.findings.warning(
            f"{section}.executor: SSH without keepalive notices a dead link late",
            "Add 'keepalive_interval: 30' to the executor.",
        )


async def _check_window_lengths(
    setup: Setup, overlay: OverlaySettings, view: View
) -> None:
    """Warn of each window that is shorter than two update intervals of a startd."""
    interval, whose = float(_DEFAULT_UPDATE_INTERVAL), "HTCondor's default"
    if view.overlay_known and setup.collectors is not None:
        if configured := await setup.collectors.interval("UPDATE_INTERVAL"):
            interval, whose = configured, "the pool's"
    for key, window in _overlay_windows(overlay).items():
        if window is not None and window < 2 * interval:
            given, one, two = map(format_duration, (window, interval, 2 * interval))
            setup.findings.warning(
                f"BatchSystem.{key} is {given}, shorter than two of {whose} update"
                f" intervals of {one}",
                f"Raise it above {two}: a healthy startd can take that long to show up"
                " in a collector.",
            )


def _check_answers(setup: Setup, view: View) -> None:
    """Report each source that gave no answer, and running drones without a slot."""
    findings = setup.findings
    if view.registry_error:
        findings.error(
            f"Cannot read the registry {view.registry_error}",
            "Run this as the daemon's user, and check SqliteRegistry.db_file.",
        )
    for collector in view.collector_reports:
        if collector.error:
            findings.error(
                f"Cannot query the collector {collector.address}: {collector.error}",
                view.remedies[collector.error]
                or "Check that it runs, and 'options.pool' or COLLECTOR_HOST.",
            )
    for schedd in view.schedd_reports:
        if schedd.error:
            findings.error(
                f"Cannot query the schedd {schedd.name} of {', '.join(schedd.sites)}:"
                f" {schedd.error}",
                view.remedies[schedd.error]
                or "Check that it runs, the executor, and 'name', 'remote' and 'pool'"
                " of SubmitOptions.",
            )
    if unmatched := [
        drone.uuid
        for drone in view.drones.values()
        if drone.status is JobStatus.RUNNING and view.lacks_slot(drone.uuid)
    ]:
        findings.warning(
            f"Running drones have no matching slot ad: {abbreviate(unmatched)}",
            "Unless they or the collector have just started, check that the startd has"
            " a partitionable slot and TardisDroneUuid in STARTD_ATTRS, and that the"
            " slot is not in state Owner.",
        )


def show(screen: Screen, report: CheckReport) -> None:
    """Print the windows, the daemons, the findings, and how many findings there are."""
    for section, windows in report.windows.items():
        text = ", ".join(
            f"{key} {'off' if seconds is None else format_duration(seconds)}"
            for key, seconds in windows.items()
        )
        screen.line(text, "bold", lead=f"{section}: ")
    daemons.show(screen, report.collectors, report.schedds)
    screen.findings(report.findings)
    levels = [finding.level for finding in report.findings]
    screen.line(
        f"Errors: {levels.count('error')}. Warnings: {levels.count('warning')}.",
        "green" if report.ok else "red",
    )

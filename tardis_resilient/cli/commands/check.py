"""``check``: would the daemon start, and can it reach what it needs?"""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass

from ...condor.interface import Collectors
from ...core.model.ads import JobStatus
from ...core.payload.running_jobs import names_drone
from ...core.payload.schedds import OverlaySchedd
from ...failures import Denied, Failure
from ...host.executors import ssh_parameters
from ...plugin import OUR_FACTORY, OURS, STOCK
from ...settings import Access, OverlaySettings
from ...wording import abbreviate, escape_control, excerpt, format_duration
from ..config.setup import Setup
from ..findings import Finding
from ..mismatches import lacks_slot
from ..progress import waiting_for
from ..screen import Screen
from ..view import CollectorReport, ScheddReport, View, show_daemons
from . import pause, readiness

#: seconds between a startd's updates, unless a pool sets another
_DEFAULT_UPDATE_INTERVAL = 300


@dataclass
class CheckReport:
    ok: bool
    #: in seconds, by section and key
    windows: dict[str, dict[str, float | None]]
    collectors: list[CollectorReport]
    schedds: list[ScheddReport]
    pauses: list[pause.Pause]
    findings: list[Finding]


async def check(setup: Setup, *, offline: bool) -> CheckReport:
    _check_adapters(setup)
    _check_sites(setup)
    view = View(setup)
    await view.read_registry()
    if offline:
        view.registry_error = None  # it may be checked where the daemon does not run
    else:
        await view.ask_pools()
    if not setup.findings.errors:  # or they may be why a machine type is lacking
        _check_unmanaged(setup, view)
    _check_view(setup, view)
    if setup.overlay is not None:
        _check_keepalive("BatchSystem", setup.overlay.access, setup)
        with waiting_for("the overlay's startds and schedds"):
            await _check_windows(setup, setup.overlay, view)
            await _check_drain(setup, view)
            await _check_witnesses(setup, view)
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
            "grace.removal": site.removal,
            "grace.orphan": site.orphan,
            "backoff.initial": site.backoff.initial if site.backoff else None,
            "backoff.maximum": site.backoff.maximum if site.backoff else None,
            "backoff.lifetime": site.lifetime,
            "grace.start": site.start,
        }
    return windows


def _overlay_windows(overlay: OverlaySettings) -> dict[str, float | None]:
    return {
        "grace.absence": overlay.absence,
        "grace.collector_warmup": overlay.collector_warmup,
        "grace.join": overlay.join,
        "grace.limit": overlay.limit,
    }


def _check_adapters(setup: Setup) -> None:
    findings = setup.findings
    mixed = OURS in setup.adapters.values()
    for key in (key for key, adapter in setup.adapters.items() if adapter == STOCK):
        risk = (
            "a collector restart can kill its drones"
            if key.startswith("BatchSystem")
            else "a schedd outage can end the daemon"
        )
        findings.warning(
            f"{'Only one of the two adapters is switched: ' if mixed else ''}"
            f"{key} is still {STOCK}, so {risk}",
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
            "Add 'Plugins: {SqliteRegistry: {db_file: drones.db}}'.",
        )


def _check_journal(setup: Setup) -> list[pause.Pause]:
    """Only warnings: nothing about the journal may keep a daemon from starting"""
    try:
        pauses = pause.current(setup)
    except Failure as failure:
        setup.findings.warning(f"Cannot read the journal {failure}", failure.remedy)
        return []
    for each in pauses:
        setup.findings.warning(
            f"There is a pause of {each}", "'tardis-resilient resume' lifts it."
        )
    return pauses


def _check_unmanaged(setup: Setup, view: View) -> None:
    unmanaged = defaultdict(list)
    for uuid in sorted(view.fleet.unmanaged):
        if entry := view.drones[uuid].entry:
            unmanaged[entry.drone.site, entry.drone.machine_type].append(uuid)
    for (site, machine_type), drones in unmanaged.items():
        named = abbreviate(drones, len(drones))
        setup.findings.warning(
            "Nothing manages these drones of the registry, as the configuration has no"
            f" machine type {machine_type} at {site}: {named}",
            "Their jobs are left alone. Put the machine type back until they end.",
        )


def _check_sites(setup: Setup) -> None:
    for (name, machine_type), times in Counter(setup.machine_types).items():
        if times > 1:
            setup.findings.warning(
                f"{name}.MachineTypes: {machine_type} is listed {times} times, so"
                " TARDIS restores each of its drones as often",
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


async def _check_windows(setup: Setup, overlay: OverlaySettings, view: View) -> None:
    interval, whose = float(_DEFAULT_UPDATE_INTERVAL), "HTCondor's default"
    if view.overlay_known and setup.collectors is not None:
        if told := await setup.collectors.interval("UPDATE_INTERVAL"):
            interval, whose = told, "the pool's"
    for key, window in _overlay_windows(overlay).items():
        if window is not None and window < 2 * interval:
            given, one, two = map(format_duration, (window, interval, 2 * interval))
            setup.findings.warning(
                f"BatchSystem.{key} is {given}, shorter than two of {whose} update"
                f" intervals of {one}",
                f"Raise it above {two}: a healthy startd can take that long to show up"
                " in a collector.",
            )


async def _check_drain(setup: Setup, view: View) -> None:
    """Ask one drone's startd whether it would let us drain it"""
    if not view.overlay_known or setup.collectors is None:
        return
    overlay = view.fleet.overlay
    slots = overlay.slots
    drones = [u for u in slots if u in view.drones] or [
        uuid for uuid, slot in slots.items() if not slot.by_host
    ]
    if not drones:
        return
    collector, slot = overlay.collector_of(drones[0]), slots[drones[0]].name
    try:
        await setup.collectors.check_drain(collector, slot)
    except Denied as denial:
        setup.findings.warning(f"A drain of {slot} would fail: {denial}", denial.remedy)
    except Failure:
        pass  # that one startd has just gone is no fault of the configuration


async def _check_witnesses(setup: Setup, view: View) -> None:
    """Could we tell whether a drone without an ad has a payload?"""
    if not view.overlay_known or setup.collectors is None:
        return
    overlay = view.fleet.overlay
    await asyncio.gather(
        *(_check_witness(w, setup.collectors, setup) for w in overlay.witnesses.all())
    )
    if nameless := [
        slot.name
        for uuid, slot in overlay.slots.items()
        if uuid in view.drones and not names_drone(slot.name, uuid)
    ]:
        setup.findings.warning(
            f"Slots whose name lacks their drone's uuid: {abbreviate(nameless)}. If"
            " TARDIS restarts while they have no ad, it cannot find their payloads",
            "Put the uuid into the drones' STARTD_NAME, as examples/drone.conf does.",
        )


async def _check_witness(
    witness: OverlaySchedd, source: Collectors, setup: Setup
) -> None:
    try:
        await source.payloads(witness.name, witness.address)
    except Failure as failure:
        setup.findings.warning(
            f"Cannot query the overlay's schedd {excerpt(witness.name)}, so its jobs"
            f" protect no drone: {failure}",
            failure.remedy
            or "Check that it runs, that it grants TARDIS READ, and that the batch"
            " system's executor can run condor_q and reach it.",
        )


def _check_view(setup: Setup, view: View) -> None:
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
        if drone.jobs
        and drone.jobs[0].status is JobStatus.RUNNING
        and lacks_slot(view.fleet, drone.uuid)
    ]:
        findings.warning(
            f"Running drones have no matching slot ad: {abbreviate(unmatched)}",
            "Unless they or the collector have just started, check that the startd has"
            " a partitionable slot and TardisDroneUuid in STARTD_ATTRS, and that the"
            " slot is not in state Owner.",
        )


def show(screen: Screen, report: CheckReport) -> None:
    for section, windows in report.windows.items():
        told = (
            f"{k} {'off' if v is None else format_duration(v)}"
            for k, v in windows.items()
        )
        screen.line(", ".join(told), "bold", lead=f"{escape_control(section)}: ")
    show_daemons(screen, report.collectors, report.schedds)
    screen.findings(report.findings)
    levels = [finding.level for finding in report.findings]
    screen.line(
        f"Errors: {levels.count('error')}. Warnings: {levels.count('warning')}.",
        "green" if report.ok else "red",
    )

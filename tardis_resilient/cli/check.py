"""``check``: would the daemon start, and can it reach what it needs?"""

from dataclasses import asdict
from typing import Any

from ..condor.commands import ssh_parameters
from ..condor.interface import RUNNING
from ..failures import Denied, Failure
from ..settings import Access, OverlaySettings
from ..wording import some, span
from .setup import OURS, STOCK, Setup
from .view import View, look

#: seconds between a startd's updates, unless a pool sets another
_DEFAULT_UPDATE_INTERVAL = 300


async def check(setup: Setup, *, offline: bool) -> dict[str, Any]:
    _check_adapters(setup)
    _check_sites(setup)
    view = View() if offline else await look(setup)
    _check_view(setup, view)
    if setup.overlay is not None:
        _check_keepalive("BatchSystem", setup.overlay.access, setup)
        await _check_windows(setup, setup.overlay, view)
        await _check_drain(setup, view)
    findings = sorted(setup.findings, key=lambda finding: finding.level)
    return {
        "ok": not setup.findings.errors,
        "windows": _windows(setup),
        "collectors": [asdict(collector) for collector in view.collectors],
        "schedds": [asdict(schedd) for schedd in view.schedds],
        "findings": [asdict(finding) for finding in findings],
    }


def _windows(setup: Setup) -> dict[str, dict[str, float | None]]:
    """In seconds, by section and key"""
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
            "backoff.initial": site.backoff.initial if site.backoff else None,
            "backoff.maximum": site.backoff.maximum if site.backoff else None,
        }
    return windows


def _overlay_windows(overlay: OverlaySettings) -> dict[str, float | None]:
    return {
        "grace.absence": overlay.absence,
        "grace.collector_warmup": overlay.collector_warmup,
        "grace.join": overlay.join,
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
    if setup.adapters and setup.registry is None:
        findings.warning(
            "There is no SqliteRegistry, so TARDIS forgets all drones when it restarts",
            "Add 'Plugins: {SqliteRegistry: {db_file: drones.db}}'.",
        )


def _check_sites(setup: Setup) -> None:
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
    if view.slots is not None and setup.collectors is not None:
        if told := await setup.collectors.update_interval():
            interval, whose = told, "the pool's"
    for key, window in _overlay_windows(overlay).items():
        if window is not None and window < 2 * interval:
            setup.findings.warning(
                f"BatchSystem.{key} is {span(window)}, shorter than two of {whose}"
                f" update intervals of {span(interval)}",
                f"Raise it above {span(2 * interval)}: a healthy startd can take that"
                " long to show up in a collector.",
            )


async def _check_drain(setup: Setup, view: View) -> None:
    """Ask one drone's startd whether it would let us drain it"""
    slots = view.slots or {}
    drones = [u for u in slots if u in view.drones] or [
        uuid for uuid, slot in slots.items() if not slot.by_host
    ]
    if not drones or setup.collectors is None:
        return
    slot = slots[uuid := drones[0]].name
    try:
        await setup.collectors.check_drain(view.listed_by[uuid], slot)
    except Denied as denial:
        setup.findings.warning(f"A drain of {slot} would fail: {denial}", denial.remedy)
    except Failure:
        pass  # that one startd has just gone is no fault of the configuration


def _check_view(setup: Setup, view: View) -> None:
    findings = setup.findings
    if view.registry_error:
        findings.error(
            f"Cannot read the registry {view.registry_error}",
            "Run this as the daemon's user, and check SqliteRegistry.db_file.",
        )
    for collector in view.collectors:
        if collector.error:
            findings.error(
                f"Cannot query the collector {collector.address}: {collector.error}",
                view.remedies[collector.error]
                or "Check that it runs, and 'options.pool' or COLLECTOR_HOST.",
            )
    for schedd in view.schedds:
        if schedd.error:
            findings.error(
                f"Cannot query the schedd {schedd.name} of {', '.join(schedd.sites)}:"
                f" {schedd.error}",
                view.remedies[schedd.error]
                or "Check that it runs, the executor, and 'name', 'remote' and 'pool'"
                " of SubmitOptions.",
            )
    if view.slots is not None:
        if unmatched := [
            drone.uuid
            for drone in view.drones.values()
            if drone.uuid not in view.slots
            and any(job.status == RUNNING for job in drone.jobs)
        ]:
            findings.warning(
                f"Running drones have no matching slot ad: {some(unmatched)}",
                "Unless they or the collector have just started, check that the startd"
                " has a partitionable slot and TardisDroneUuid in STARTD_ATTRS.",
            )

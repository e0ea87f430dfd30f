"""For ``check``: could drones be submitted, removed and drained? Nothing is changed."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from ...condor import probes
from ...condor.interface import Schedd
from ...condor.jdl import Jdl
from ...failures import Denied, Failure
from ...settings import Access, SiteSettings
from ...wording import abbreviate
from .. import progress
from ..config.setup import Setup
from ..findings import Findings
from ..view import View

#: those of an HTCondor overlay. Others change only the numbers in a dry run.
_UNITS = {"Cores": 1, "Memory": 1024, "Disk": 1024 * 1024}
_OF_A_SITE = ("condor_suspend", "condor_history", "condor_version", "stat", "od")
_OF_THE_OVERLAY = ("condor_drain", "condor_q", "condor_config_val")
_FOR_OUTPUT = "post-mortems and 'logs' show no output"
#: what follows if a tool cannot be run
_WITHOUT = {
    "condor_suspend": "jobs are removed without being suspended first",
    "condor_history": "jobs that have ended wait out grace.absence",
    "condor_version": "a dead SSH link may be noticed late",
    "stat": _FOR_OUTPUT,
    "od": _FOR_OUTPUT,
    "condor_drain": "no drone can be drained",
    "condor_q": "a drone without an ad is released in spite of its payloads",
    "condor_config_val": "'options.pool' has to name the collectors",
}
_ALLOW_IT = (
    "Install it there, or allow it in the restricted shell or login wrapper, as"
    " examples/ssh_wrapper.py does."
)


async def check_sites(setup: Setup, view: View) -> None:
    """Only at the schedds that have answered: the others have their error already"""
    checks = []
    for report in (report for report in view.schedd_reports if report.error is None):
        schedd = view.schedds[report.name]
        sites = [site for site in setup.sites if site.name in report.sites]
        jdls = [
            (site, jdl)
            for (site, name), jdl in setup.jdls.items()
            if (tracker := view.fleet.trackers.get((site, name)))
            and tracker.schedd == report.name
        ]
        checks.append(_check_schedd(schedd, sites, jdls, setup.findings))
    await asyncio.gather(*checks)


async def _check_schedd(
    schedd: Schedd,
    sites: list[SiteSettings],
    jdls: list[tuple[str, Jdl]],
    findings: Findings,
) -> None:
    with progress.waiting_for(f"the trial commands at the schedd {schedd.label}"):
        await asyncio.gather(
            _check_permission(schedd, findings),
            _check_tools(sites[0].name, sites[0].access, _OF_A_SITE, findings),
            *(_dry_run(schedd, site, jdl, findings) for site, jdl in jdls),
        )


async def _check_permission(schedd: Schedd, findings: Findings) -> None:
    try:
        await schedd.check_permission()
    except Denied as denial:
        findings.error(
            f"Cannot submit or remove jobs at the schedd {schedd.label}: {denial}",
            denial.remedy,
        )
    except Failure as failure:
        findings.error(
            f"Cannot remove jobs at the schedd {schedd.label}: {failure}",
            "Check that condor_rm can be run where the site's commands run.",
        )


async def _dry_run(schedd: Schedd, site: str, jdl: Jdl, findings: Findings) -> None:
    machine_type = jdl.machine_type
    try:
        await schedd.dry_run(jdl.render(_UNITS), machine_type.submit_options)
    except Failure as failure:
        findings.error(
            f"{machine_type.jdl}: the dry run for {machine_type.name} at {site} fails:"
            f" {failure}",
            failure.remedy
            or "No drone can be submitted like this. The JDL's paths have to exist"
            " where the site's commands run, and condor_submit has to be allowed.",
        )


async def check_overlay(setup: Setup, view: View) -> None:
    if setup.overlay is not None and view.overlay_known:
        access, findings = setup.overlay.access, setup.findings
        # Before the first start, there are only the drones of other TARDIS daemons.
        slots = view.fleet.overlay.slots
        drones = view.drones.keys() & slots or [
            u for u in slots if not slots[u].by_host
        ]
        with progress.waiting_for("the trial commands of the batch system"):
            await _check_tools("BatchSystem", access, _OF_THE_OVERLAY, findings)
        await check_retirement(setup, view, drones, findings)


async def _check_tools(
    section: str, access: Access, tools: Collection[str], findings: Findings
) -> None:
    for tool, failure in (await probes.refused(access, tools)).items():
        (findings.error if tool == "condor_drain" else findings.warning)(
            f"{section}: cannot run {tool}, so {_WITHOUT[tool]}: {failure}", _ALLOW_IT
        )


async def check_retirement(
    setup: Setup, view: View, drones: Collection[str], findings: Findings
) -> None:
    """Warn of those ``drones`` whose drain is not graceful"""
    if not (drones and view.overlay_known and setup.collectors):
        return
    found: set[str] = set()
    for address in view.fleet.overlay.sources:
        with suppress(Failure), progress.waiting_for(f"the collector {address}"):
            found.update(await setup.collectors.without_retirement(address))
    if hasty := sorted(found.intersection(drones)):
        findings.warning(
            "These drones advertise a MaxJobRetirementTime of 0, so each drain kills"
            f" their payloads: {abbreviate(hasty)}",
            "Set MAXJOBRETIREMENTTIME in the drones' configuration to your longest"
            " payload, as examples/drone.conf does.",
        )

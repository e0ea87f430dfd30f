"""Trials that show whether drones could be submitted, removed and drained.

No trial makes or changes a job or a startd. ``check`` runs them all. Each trial adds
what it finds to the findings.
"""

import asyncio
from collections.abc import Collection

from ...condor import probes
from ...condor.interface import Collectors, Schedd
from ...condor.jdl import Jdl
from ...core.model.ads import startds_of
from ...core.payload.running_jobs import names_drone
from ...core.payload.schedds import OverlaySchedd
from ...failures import Denied, Failure
from ...settings import Access, SiteSettings
from ...wording import abbreviate, excerpt
from .. import progress
from ..config.setup import Setup
from ..evictions import Startds
from ..findings import Findings
from ..view import View

#: The factors for the resources of a drone in an HTCondor overlay. Another batch system
#: has other factors, but they would change only the numbers in a dry run.
_UNITS = {"Cores": 1, "Memory": 1024, "Disk": 1024 * 1024}
_SITE_TOOLS = ("condor_suspend", "condor_history", "condor_version", "stat", "od")
_OVERLAY_TOOLS = ("condor_drain", "condor_q", "condor_config_val")
_NO_OUTPUT = "post-mortems and 'logs' show no output"
#: What happens if a tool cannot be run.
_EFFECT_IF_MISSING = {
    "condor_suspend": "jobs are removed without being suspended first",
    "condor_history": "jobs that have ended wait out grace.absence",
    "condor_version": "a dead SSH link may be noticed late",
    "stat": _NO_OUTPUT,
    "od": _NO_OUTPUT,
    "condor_drain": "no drone can be drained",
    "condor_q": "a drone without an ad is given up in spite of its payloads",
    "condor_config_val": "'options.pool' has to name the collectors",
}
_TOOL_REMEDY = (
    "Install it there, or allow it in the restricted shell or login wrapper, as"
    " examples/ssh_wrapper.py does."
)


async def check_sites(setup: Setup, view: View) -> None:
    """Run the trials at each site's schedd.

    A schedd that gave no answer is left out, because it has an error already.
    """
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
    """Run the trials at one schedd. The tools are tried for its first site only."""
    with progress.waiting_for(f"the trial commands at the schedd {schedd.label}"):
        await asyncio.gather(
            _check_permission(schedd, findings),
            _check_tools(sites[0].name, sites[0].access, _SITE_TOOLS, findings),
            *(_dry_run(schedd, site, jdl, findings) for site, jdl in jdls),
        )


async def _check_permission(schedd: Schedd, findings: Findings) -> None:
    """Report an error if we may not submit and remove jobs at the schedd."""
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
    """Report an error if ``condor_submit -dry-run`` rejects the JDL."""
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
    """Try the tools of the batch system, and check the drones' retirement time."""
    if setup.overlay is not None and view.overlay_known:
        access, findings = setup.overlay.access, setup.findings
        with progress.waiting_for("the trial commands of the batch system"):
            await _check_tools("BatchSystem", access, _OVERLAY_TOOLS, findings)
        if setup.collectors is not None:
            startds = Startds(setup.collectors, view, _drones_to_try(view))
            await startds.ask()
            startds.warn_of_settings(findings)


def _drones_to_try(view: View) -> list[str]:
    """Return the uuids of our drones that have a slot.

    If there are none, as before the daemon's first start, return the drones of other
    TARDIS daemons in the same overlay.
    """
    slots = view.fleet.overlay.slots
    ours = [uuid for uuid in slots if uuid in view.drones]
    return ours or [uuid for uuid, slot in slots.items() if not slot.by_host]


async def _check_tools(
    section: str, access: Access, tools: Collection[str], findings: Findings
) -> None:
    """Report each tool that cannot be run. Only ``condor_drain`` is an error."""
    for tool, failure in (await probes.refused(access, tools)).items():
        note = findings.error if tool == "condor_drain" else findings.warning
        effect = _EFFECT_IF_MISSING[tool]
        note(f"{section}: cannot run {tool}, so {effect}: {failure}", _TOOL_REMEDY)


async def check_drain(setup: Setup, view: View) -> None:
    """Warn if a drain would be denied. The startd of one drone stands for all."""
    if not (view.overlay_known and setup.collectors):
        return
    if not (drones := _drones_to_try(view)):
        return
    drain = view.fleet.overlay.drains_for(drones[0])[0]
    collector, slot = drain.collector, drain.slot.name
    try:
        await setup.collectors.check_drain(collector, slot)
    except Denied as denial:
        setup.findings.warning(f"A drain of {slot} would fail: {denial}", denial.remedy)
    except Failure:
        pass  # This startd may just have exited, which says nothing about the others.


async def check_overlay_schedds(setup: Setup, view: View) -> None:
    """Warn if the daemon could not tell whether a drone without an ad has a payload.

    For that, the daemon looks for the drone's slot among the running jobs of each
    overlay schedd. So each schedd has to answer, and slot names have to name the drone.
    """
    if not view.overlay_known or setup.collectors is None:
        return
    overlay = view.fleet.overlay
    await asyncio.gather(
        *(
            _query_payloads(schedd, setup.collectors, setup)
            for schedd in overlay.schedds
        )
    )
    if nameless := [
        startd.name
        for uuid, slot in overlay.slots.items()
        for startd in startds_of(slot)
        if uuid in view.drones and not names_drone(startd.name, uuid)
    ]:
        setup.findings.warning(
            f"Slots whose name lacks their drone's uuid: {abbreviate(nameless)}. If"
            " TARDIS restarts while they have no ad, it cannot find their payloads",
            "Put the uuid into the drones' STARTD_NAME, as examples/drone.conf does.",
        )


async def _query_payloads(
    schedd: OverlaySchedd, source: Collectors, setup: Setup
) -> None:
    """Warn if the running jobs of an overlay schedd cannot be queried."""
    try:
        await source.payloads(schedd.name, schedd.address)
    except Failure as failure:
        setup.findings.warning(
            f"Cannot query the overlay's schedd {excerpt(schedd.name)}, so its jobs"
            f" protect no drone: {failure}",
            failure.remedy
            or "Check that it runs, that it grants TARDIS READ, and that the batch"
            " system's executor can run condor_q and reach it.",
        )

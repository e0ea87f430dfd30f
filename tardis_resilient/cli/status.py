"""``status``: each drone in registry, queue and overlay, side by side"""

from collections import Counter
from dataclasses import dataclass

from ..host.states import short_name
from .setup import Setup
from .view import CollectorReport, DroneView, ScheddReport, View

#: rows shown unless all are asked for
ROWS = 30


@dataclass
class DroneRow:
    """A column is none where its source is not there, or did not answer"""

    uuid: str
    site: str
    machine_type: str | None
    registry: str | None
    job_ids: list[str]
    queue: str | None
    overlay: str | None
    problem: str | None


@dataclass
class Summary:
    """How many drones there are, and how many have each value of a column"""

    drones: int
    problem: dict[str, int]
    registry: dict[str, int]
    queue: dict[str, int]
    overlay: dict[str, int]


@dataclass
class StatusReport:
    ok: bool
    collectors: list[CollectorReport]
    schedds: list[ScheddReport]
    registry_error: str | None
    summary: Summary
    drones: list[DroneRow]
    omitted: int


async def status(setup: Setup, *, everything: bool) -> StatusReport:
    view = View(setup)
    await view.read_registry()
    await view.ask_pools()
    rows = sorted(
        (_row(drone, view) for drone in view.drones.values()),
        key=lambda row: (row.problem is None, row.problem or "", row.uuid),
    )
    shown = rows
    if not everything and len(rows) > ROWS:
        shown = [row for row in rows[:ROWS] if row.problem]
    errors = [c.error for c in view.collector_reports]
    errors += [s.error for s in view.schedd_reports]
    counts = (
        dict(Counter(filter(None, (getattr(row, column) for row in rows))))
        for column in ("problem", "registry", "queue", "overlay")
    )
    return StatusReport(
        ok=not any([view.registry_error, *errors]),
        collectors=view.collector_reports,
        schedds=view.schedd_reports,
        registry_error=view.registry_error,
        summary=Summary(len(rows), *counts),
        drones=shown,
        omitted=len(rows) - len(shown),
    )


def _row(drone: DroneView, view: View) -> DroneRow:
    mismatch = view.mismatch(drone)
    row = DroneRow(
        uuid=drone.uuid,
        site=drone.site,
        machine_type=None,
        registry="missing" if view.registry_read else None,
        job_ids=[job.id for job in drone.jobs],
        queue="missing" if drone.queue_known else None,
        overlay=None,
        problem=mismatch.value if mismatch else None,
    )
    if drone.entry:
        row.machine_type = drone.entry.drone.machine_type
        row.registry = short_name(drone.entry.state)
    if drone.jobs:
        row.queue = drone.jobs[0].status.name.lower()
    if view.overlay_known:
        slot = view.fleet.overlay.slots.get(drone.uuid)
        row.overlay = f"{slot.state}/{slot.activity}" if slot else "missing"
    return row

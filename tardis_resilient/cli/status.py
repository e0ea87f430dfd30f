"""``status``: each drone in registry, queue and overlay, side by side"""

from collections import Counter
from dataclasses import asdict
from typing import Any

from ..condor.interface import COMPLETED, REMOVED, RUNNING, STATUS_NAMES
from .setup import Setup
from .view import DroneView, View, look

#: rows shown unless all are asked for
ROWS = 30
_AT_WORK = ("AvailableState", "DrainState", "DrainingState")
#: registry states in which a drone is expected to lack a job
_COMING_OR_GOING = ("RequestState", "CleanupState")


async def status(setup: Setup, *, everything: bool) -> dict[str, Any]:
    view = await look(setup)
    rows = sorted(
        (_row(drone, view) for drone in view.drones.values()),
        key=lambda row: (row["problem"] is None, row["problem"] or "", row["uuid"]),
    )
    shown = rows
    if not everything and len(rows) > ROWS:
        shown = [row for row in rows[:ROWS] if row["problem"]]
    errors = [c.error for c in view.collectors] + [s.error for s in view.schedds]
    return {
        "ok": not any([view.registry_error, *errors]),
        "collectors": [asdict(collector) for collector in view.collectors],
        "schedds": [asdict(schedd) for schedd in view.schedds],
        "registry_error": view.registry_error,
        "summary": {
            "drones": len(rows),
            **{
                column: dict(Counter(row[column] for row in rows if row[column]))
                for column in ("problem", "registry", "queue", "overlay")
            },
        },
        "drones": shown,
        "omitted": len(rows) - len(shown),
    }


def _row(drone: DroneView, view: View) -> dict[str, Any]:
    """A column is none where its source is not there, or did not answer"""
    jobs = sorted(drone.jobs, key=lambda job: job.status != RUNNING)
    row: dict[str, Any] = {
        "uuid": drone.uuid,
        "site": drone.site,
        "machine_type": drone.entry and drone.entry.machine_type,
        "registry": "missing" if view.registry_known else None,
        "job_ids": [job.id for job in jobs],
        "queue": "missing" if drone.queue_known else None,
        "overlay": None if view.slots is None else "missing",
    }
    if drone.entry:
        row["registry"] = drone.entry.state.removesuffix("State")
    if jobs:
        row["queue"] = STATUS_NAMES.get(jobs[0].status, str(jobs[0].status))
    if slot := (view.slots or {}).get(drone.uuid):
        row["overlay"] = f"{slot.state}/{slot.activity}"
    return row | {"problem": _problem(drone, row)}


def _problem(drone: DroneView, row: dict[str, Any]) -> str | None:
    state = drone.entry and drone.entry.state
    if row["registry"] == "missing":
        return "orphan"
    if sum(job.status not in (REMOVED, COMPLETED) for job in drone.jobs) > 1:
        return "duplicate"
    if row["queue"] == "missing" and state not in _COMING_OR_GOING:
        return "no job"
    if any(job.held_for_cause for job in drone.jobs):
        return "held"
    if row["overlay"] == "missing" and (state in _AT_WORK or row["queue"] == "running"):
        return "no slot"
    if state in _AT_WORK and row["queue"] not in (None, "running", "transferring"):
        return "not running"
    return None

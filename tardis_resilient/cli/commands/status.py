"""``status``: each drone in registry, queue and overlay, side by side"""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass

from ...failures import Failure
from ...host.states import short_name
from ...journal import decisions
from ...journal.file import NoJournal
from ...pacing import wall_time
from .. import times
from ..config.setup import Setup
from ..screen import Screen
from ..view import CollectorReport, DroneView, ScheddReport, View, show_daemons
from ..waits import Circumstances, Wait, waits_of
from . import pause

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
    host: str | None = None
    payloads: int | None = None
    #: by the journal
    waits_for: Wait | None = None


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
    pauses: list[pause.Pause]
    journal_error: str | None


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
    pauses, journal_error = [], None
    try:
        pauses = pause.current(setup)
        _add_waits(shown, setup)
    except Failure as failure:
        journal_error = str(failure)
    counts = (
        dict(Counter(filter(None, (getattr(row, column) for row in rows))))
        for column in ("problem", "registry", "queue", "overlay")
    )
    return StatusReport(
        ok=not (view.registry_error or view.errors),
        collectors=view.collector_reports,
        schedds=view.schedd_reports,
        registry_error=view.registry_error,
        summary=Summary(len(rows), *counts),
        drones=shown,
        omitted=len(rows) - len(shown),
        pauses=pauses,
        journal_error=journal_error,
    )


def _add_waits(rows: list[DroneRow], setup: Setup) -> None:
    if setup.registry is None:
        return
    # No transaction spans the drones, so the daemon can write in between.
    with suppress(NoJournal), setup.journal().reading() as journal:
        now = Circumstances(journal, wall_time())
        for row in rows:
            waits = waits_of(decisions.of_drone(journal, row.uuid), now)
            row.waits_for = waits[0] if waits else None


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
        row.overlay = "missing"
    if (slot := view.slot_of(drone.uuid)) is not None:
        row.overlay = f"{slot.state}/{slot.activity}"
        row.host, row.payloads = slot.host, slot.payloads
    return row


def show(screen: Screen, report: StatusReport) -> None:
    show_daemons(screen, report.collectors, report.schedds)
    if report.registry_error:
        screen.line(report.registry_error, "red", lead="Registry: ")
    if report.journal_error:
        screen.line(report.journal_error, "yellow", lead="Journal: ")
    for each in report.pauses:
        screen.line(str(each), "yellow", lead="Pause: ")
    if report.drones:
        screen.line()
        screen.table(
            (
                "Drone",
                "Registry",
                "Job",
                "Queue",
                "Overlay",
                "Host",
                "Payloads",
                "Problem",
            ),
            (
                (
                    *(row.uuid, row.registry, " ".join(row.job_ids)),
                    *(row.queue, row.overlay, row.host, row.payloads, row.problem),
                )
                for row in report.drones
            ),
        )
    if waiting := [(row.uuid, row.waits_for) for row in report.drones if row.waits_for]:
        screen.line()
        for uuid, wait in waiting:
            until = f", until {times.local(wait.until)}" if wait.until else ""
            screen.line(f"{uuid} waits for {wait.what}{until}.")
    screen.line()
    summary = asdict(report.summary)
    more = f" ({report.omitted} not shown; --all lists them)"
    screen.line(
        f"Drones: {summary.pop('drones')}{more if report.omitted else ''}", "bold"
    )
    for column, counts in summary.items():
        if counts:
            told = ", ".join(f"{n} {value}" for value, n in sorted(counts.items()))
            screen.line(f"  {column}: {told}")

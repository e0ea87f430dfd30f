"""The command ``status``: each pool, and each drone in registry, queue and overlay."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import Enum

from ...clock import now
from ...control.pool_board import PoolBoard
from ...core.model.ads import FINISHED, JobStatus
from ...failures import Failure
from ...host import registry
from ...host.states import short_name
from ...journal import hosts, pools, state
from ...journal.file import NoJournal
from ...journal.pools import Pool
from ...wording import excerpt, format_duration, list_counts
from .. import daemons, names, our_daemon, times
from ..config.setup import Setup
from ..daemons import CollectorReport, ScheddReport
from ..our_daemon import Daemon, Wait
from ..screen import Screen
from ..view import DroneView, View
from . import pause

#: Without ``--all``, no more drones than this are listed.
_MOST_ROWS = 30


class Problem(str, Enum):
    """A way in which registry, queue and overlay disagree about a drone."""

    #: The configuration lacks the drone's site or machine type.
    UNMANAGED = "unmanaged"
    #: The drone has a job, but is not in the registry.
    ORPHAN = "orphan"
    #: The drone has several jobs that have not finished.
    DUPLICATE = "duplicate"
    #: The drone should have a job, but the queue has none.
    NO_JOB = "no job"
    HELD = "held"
    #: The drone should be in the overlay, but has no usable slot there.
    NO_SLOT = "no slot"
    #: TARDIS has the drone as part of the overlay, but its job is not running.
    NOT_RUNNING = "not running"


@dataclass
class DroneRow:
    """One line of the table.

    ``registry``, ``queue`` and ``overlay`` are None if that source is not configured or
    gave no answer. They are ``missing`` if the source has answered without the drone.
    """

    uuid: str
    site: str
    #: None if the drone is not in the registry.
    machine_type: str | None
    #: TARDIS's state of the drone.
    registry: str | None
    job_ids: list[str]
    #: The status of the drone's job.
    queue: str | None
    #: The state and the activity of the drone's slot.
    overlay: str | None
    #: The value of a ``Problem``. None if the sources agree.
    problem: str | None
    #: The host in the slot ad, or else that of the job. None if there is neither.
    host: str | None = None
    #: The worker node as the site names it. None unless the job runs on a slot.
    job_host: str | None = None
    #: The time since the drone was made, or since an orphan's job was submitted.
    age_seconds: int | None = None
    #: None without a slot ad.
    payloads: int | None = None
    #: What the drone waits for. None if the journal shows nothing.
    waits_for: Wait | None = None


@dataclass
class Summary:
    """How many drones there are, and how many have each value of a column."""

    drones: int
    problem: dict[str, int]
    registry: dict[str, int]
    queue: dict[str, int]
    overlay: dict[str, int]


@dataclass
class StatusReport:
    """The result of ``status``."""

    #: Whether the registry and all schedds and collectors have answered.
    ok: bool
    daemon: Daemon
    #: One row for each machine type at each site.
    sites: list[Pool]
    collectors: list[CollectorReport]
    schedds: list[ScheddReport]
    registry_error: str | None
    summary: Summary
    drones: list[DroneRow]
    #: The number of drones that are counted in ``summary``, but left out of ``drones``.
    omitted: int
    pauses: list[pause.Pause]
    journal_error: str | None


def status(
    setup: Setup, site: str | None = None, host: str | None = None, *, everything: bool
) -> StatusReport:
    """Look at the drones of a site and a host, and list those with a problem first.

    A ``site`` or a ``host`` of None stands for all.

    :param everything: list every drone. Otherwise a pool of more than ``_MOST_ROWS``
        drones is listed only with its first problems.
    """
    site = None if site is None else _site_named(setup, site)
    view, daemon = asyncio.run(_look(setup, site)), our_daemon.look(setup)
    drones = view.drones.values() if host is None else _drones_on(host, view, setup)
    rows = sorted(
        (_row(drone, view) for drone in drones),
        key=lambda row: (row.problem is None, row.problem or "", row.uuid),
    )
    shown = rows
    if not everything and len(rows) > _MOST_ROWS:
        shown = [row for row in rows[:_MOST_ROWS] if row.problem]
    pauses, recorded, journal_error = [], [], None
    try:
        pauses = [p for p in pause.current(setup) if not site or p.site in (None, site)]
        _add_waits(shown, setup)
        if daemon.running:
            with suppress(NoJournal), setup.journal().reading() as journal:
                recorded = pools.read(journal)
    except Failure as failure:
        journal_error = str(failure)
    on_host = {(row.site, row.machine_type) for row in rows}
    sites = [
        row
        for row in _pool_rows(setup, view, recorded)
        if site in (None, row.site)
        if host is None or (row.site, row.machine_type) in on_host
    ]
    counts = {
        column: dict(Counter(filter(None, (getattr(row, column) for row in rows))))
        for column in ("problem", "registry", "queue", "overlay")
    }
    return StatusReport(
        ok=not (view.registry_error or view.errors),
        daemon=daemon,
        sites=sites,
        collectors=view.collector_reports,
        schedds=view.schedd_reports,
        registry_error=view.registry_error,
        summary=Summary(drones=len(rows), **counts),
        drones=shown,
        omitted=len(rows) - len(shown),
        pauses=pauses,
        journal_error=journal_error,
    )


def _site_named(setup: Setup, typed: str) -> str:
    """Return the site of ``--site``. It may have left the file, and still have rows."""
    with suppress(Failure):
        return setup.site_named(typed)
    rows = registry.read(setup.registry, traceless=True) if setup.registry else ()
    return setup.site_named(typed, {row.site for row in rows} - {*setup.site_names})


def _drones_on(host: str, view: View, setup: Setup) -> list[DroneView]:
    """Return the drones on a host. Raise if the journal lacks the host too."""
    if (drones := view.drones_on(host)) or view.errors:
        return drones
    with suppress(Failure), setup.journal().reading() as journal:
        if names.spellings_of_host(host, hosts.drones_by_host(journal, host)):
            return []
    raise Failure(
        f"--host: we know of no drone that has run on {excerpt(host)!r}",
        "'status --all' shows the host of each drone.",
    )


def _pool_rows(setup: Setup, view: View, recorded: list[Pool]) -> list[Pool]:
    """Return the running daemon's rows, and our own for the pools that it lacks."""
    rows = {(pool.site, pool.machine_type): pool for pool in recorded}
    board = PoolBoard(view.fleet)
    for name in (name for name in setup.machine_types if name not in rows):
        is_seen = name in view.fleet.trackers and view.registry_read
        rows[name] = board.figures(name) if is_seen else Pool(*name)
    return list(rows.values())


async def _look(setup: Setup, site: str | None) -> View:
    view = View(setup, site)
    await view.read_registry()
    await view.ask_pools()
    return view


def _add_waits(rows: list[DroneRow], setup: Setup) -> None:
    """Fill in what each drone waits for, if there is a journal."""
    if setup.registry is None:
        return
    # Each drone is read on its own, so that we never keep the daemon from writing.
    with suppress(NoJournal), setup.journal().reading() as journal:
        for row in rows if state.daemon(journal) else ():
            row.waits_for = next(iter(our_daemon.waits_of(journal, row.uuid)), None)


def _row(drone: DroneView, view: View) -> DroneRow:
    problem = _problem(drone, view)
    row = DroneRow(
        uuid=drone.uuid,
        site=drone.site,
        machine_type=None,
        registry="missing" if view.registry_read else None,
        job_ids=[job.id for job in drone.jobs],
        queue="missing" if drone.queue_known else None,
        overlay="missing" if view.overlay_known else None,
        problem=problem.value if problem else None,
        host=view.host_of(drone),
    )
    if drone.entry:
        row.machine_type = drone.entry.drone.machine_type
        row.registry = short_name(drone.entry.state)
        row.age_seconds = round(now() - drone.entry.drone.created)
    if drone.jobs:
        job = drone.jobs[0]
        row.queue, row.job_host = job.status.name.lower(), job.host
        if drone.entry is None:
            row.age_seconds = max(job.clock - job.queued, 0)
    if (slot := view.slot_of(drone.uuid)) is not None:
        row.overlay = f"{slot.state}/{slot.activity}"
        row.payloads = slot.payloads
    return row


def _problem(drone: DroneView, view: View) -> Problem | None:
    """Return the first problem that the drone has, or None.

    A source that gave no answer disagrees with no other source.
    """
    known = drone.entry.drone if drone.entry else None
    tracked = view.fleet.drones.get(drone.uuid)
    job_is_absent = tracked and tracked.job and tracked.job.absence.count
    in_overlay = known is not None and known.overlay is not None
    status = drone.status
    if drone.uuid in view.fleet.unmanaged:
        return Problem.UNMANAGED
    if known is None and view.registry_read:
        return Problem.ORPHAN
    if sum(job.status not in FINISHED for job in drone.jobs) > 1:
        return Problem.DUPLICATE
    if job_is_absent and not drone.jobs and known and known.needs_job:
        return Problem.NO_JOB
    if drone.jobs and drone.jobs[0].held_for_cause:
        return Problem.HELD
    if (in_overlay or status is JobStatus.RUNNING) and view.lacks_slot(drone.uuid):
        return Problem.NO_SLOT
    if in_overlay and status not in (None, JobStatus.RUNNING, JobStatus.TRANSFERRING):
        return Problem.NOT_RUNNING
    return None


def show(screen: Screen, report: StatusReport) -> None:
    """Print the pools, the daemons, the pauses, the drones, and the summary."""
    screen.line(report.daemon.text, "green" if report.daemon.is_well else "red")
    _show_table(screen, list(map(_cells_of_pool, report.sites)))
    screen.line()
    daemons.show(screen, report.collectors, report.schedds)
    if report.registry_error:
        screen.line(report.registry_error, "red", lead="Registry: ")
    if report.journal_error:
        screen.line(report.journal_error, "yellow", lead="Journal: ")
    for each in report.pauses:
        screen.line(str(each), "yellow", lead="Pause: ")
    _show_table(screen, list(map(_cells, report.drones)))
    if waiting := [(row.uuid, row.waits_for) for row in report.drones if row.waits_for]:
        screen.line()
        for uuid, wait in waiting:
            runs_out = wait.until if report.daemon.running else None
            until = f", until {times.local(runs_out)}" if runs_out else ""
            screen.line(f"{uuid} waits for {wait.what}{until}.")
    screen.line()
    summary = asdict(report.summary)
    more = f" ({report.omitted} not shown; --all lists them)" if report.omitted else ""
    screen.line(f"Drones: {summary.pop('drones')}{more}", "bold")
    for column, counts in summary.items():
        if counts:
            screen.line(f"  {column}: {list_counts(dict(sorted(counts.items())))}")


def _show_table(screen: Screen, rows: list[dict[str, object]]) -> None:
    if rows:
        screen.line()
        screen.table(list(rows[0]), (row.values() for row in rows))


def _cells_of_pool(pool: Pool) -> dict[str, object]:
    """Return a pool's line of the table, by the heading of each column."""
    cores = {"Demand": pool.demand, "Supply": pool.supply, "Quota": pool.quota}
    wait = pool.longest_wait_seconds
    return {
        "Site": pool.site,
        "Machine type": pool.machine_type,
        **{name: None if n is None else f"{n:g}" for name, n in cores.items()},
        "Drones": None if pool.drones is None else list_counts(pool.drones) or 0,
        "Longest wait": None if wait is None else format_duration(wait),
        "Limited by": pool.limit_detail,
    }


def _cells(row: DroneRow) -> dict[str, object]:
    """Return a drone's line of the table, by the heading of each column."""
    return {
        "Drone": row.uuid,
        "Registry": row.registry,
        "Job": " ".join(row.job_ids),
        "Queue": row.queue,
        "Overlay": row.overlay,
        "Host": " ".join(dict.fromkeys(filter(None, (row.job_host, row.host)))),
        "Age": None if row.age_seconds is None else format_duration(row.age_seconds),
        "Payloads": row.payloads,
        "Problem": row.problem,
    }

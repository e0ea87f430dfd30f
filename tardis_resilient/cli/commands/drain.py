"""The command ``drain``: end drones once their payloads have finished or been evicted.

The command writes an order to the journal. By that order, the daemon drains each startd
that has an ad or gets one later, and removes the drones that have not started. The
command also drains the startds itself, so that part needs no daemon. Beside a daemon
that has taken the order, it does so only for a few seconds. All of this works with
either pool factory.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

from ...clock import wall_time
from ...core.model.ads import FINISHED, WAITING, parse_job_id, startds_of
from ...core.model.instructions import Drain
from ...core.orders import Order, OrderKind
from ...failures import Denied, Failure
from ...journal import orders
from ...limiter import Limiter
from ...plugin import OURS
from ...settings.values import nearest
from ...wording import abbreviate, excerpt
from .. import names, our_daemon, progress, runner
from ..config.setup import Setup
from ..evictions import Forecast, PayloadToEvict, Startds, warn_of_payloads
from ..findings import Finding, Findings
from ..screen import Screen
from ..view import DroneView, View
from . import pause

#: The plan lists no more drones than this.
_MOST_ROWS = 30
#: The seconds for which the order stays in force. The daemon may be down at first, and
#: the ad of a drone may appear much later.
_ORDER_LIFETIME = 7 * 86400
#: The most startds that are sent a drain at the same time.
_MOST_PARALLEL_DRAINS = 8
#: The seconds for which we drain startds that the daemon would drain anyway.
_SECONDS_BESIDE_DAEMON = 5


class Step(str, Enum):
    """What will be done to one drone."""

    #: This command drains the drone's startds.
    DRAIN = "drain"
    DRAINING = "already draining"
    #: The job is not running, so the daemon removes it.
    REMOVE = "remove"
    #: The drone has no ad. The daemon drains it when an ad appears.
    LATER = "drain later"
    #: The drone has no ad, and the daemon would not follow the order for it.
    NOTHING = "nothing"


@dataclass
class DroneToDrain:
    """One line of the plan."""

    uuid: str
    site: str
    #: The host in the slot ad, or else that of the job. None if there is neither.
    host: str | None
    #: None without a slot ad.
    payloads: int | None
    action: Step
    #: Why a startd could not be drained. None unless we tried and failed.
    error: str | None = None
    #: How many of the drone's startds took the drain.
    startds_drained: int = 0
    #: The two fields of the drone's ``Forecast``, which looks 30 minutes ahead.
    evictions: list[PayloadToEvict] = field(default_factory=list)
    evictions_unknown: str | None = None


@dataclass
class DrainReport:
    """The plan, and after it is carried out, the result of ``drain``."""

    #: Whether the plan was carried out without an error.
    ok: bool
    #: Whether the plan was carried out. False if the operator declined.
    done: bool
    drones: list[DroneToDrain]
    findings: list[Finding]
    #: Whether a running daemon has confirmed the order. None if no order was given.
    taken: bool | None = None


def drain(
    setup: Setup,
    drones: Sequence[str],
    site: str | None,
    host: str | None = None,
    *,
    yes: bool,
    as_json: bool,
) -> DrainReport:
    """Make a plan, show it, and carry it out if the operator agrees.

    :param drones: job ids or names. Empty if a ``site`` or a ``host`` is to be drained.
    :param yes: do not ask the operator
    """
    setup.require_daemons_folder()
    work = _Drain(setup, drones, site, host)

    # An SSH executor works in only one event loop.
    async def plan_and_carry_out() -> None:
        await work.plan()
        if not (as_json and yes):
            # With --json, standard output is kept for the final report.
            _show_plan(Screen(stderr=as_json), work.report)
        if not as_json:
            work.report.findings.clear()  # They have just been shown with the plan.
        if yes or runner.confirmed("drained"):
            await work.carry_out()

    asyncio.run(plan_and_carry_out())
    return work.report


class _Drain:
    """One run of the command. ``plan`` and then ``carry_out`` fill in ``report``."""

    def __init__(
        self, setup: Setup, drones: Sequence[str], site: str | None, host: str | None
    ):
        if [bool(drones), site is not None, host is not None].count(True) != 1:
            raise Failure(
                "Name either drones, or a site with --site, or a host with --host"
            )
        #: None unless the drones of one host are to be drained.
        self._host = host
        self._setup, self._named, self._view = setup, drones, View(setup)
        #: Empty unless a whole site is to be drained.
        self._site = "" if site is None else setup.site_named(site)
        self.report = DrainReport(ok=False, done=False, drones=[], findings=[])
        self._findings = Findings()
        self._overlay_follows = setup.adapters.get("BatchSystem.adapter") == OURS

    async def plan(self) -> None:
        """Choose the drones and the step for each, and warn of what may go wrong."""
        view, findings = self._view, self._findings
        await view.read_registry()
        if view.registry_error:
            raise Failure(f"Cannot read the registry {view.registry_error}")
        await view.ask_pools()
        for name, error in view.errors.items():
            findings.warning(
                f"No answer from {name}: {error}", "The plan may be incomplete."
            )
        chosen = self._choose()
        self.report.drones = list(map(self._row, chosen))
        await self._foresee_evictions()
        unmanaged = [drone.uuid for drone in chosen if not self._is_managed(drone)]
        if unmanaged and view.registry_read:
            findings.warning(
                f"TARDIS does not manage {abbreviate(unmanaged)}, so their jobs will"
                " stay",
                "Use condor_rm after the drain. 'orphans: remove' does so for orphans.",
            )
        if self._site and not self._submits_are_paused():
            findings.warning(
                f"COBalD will request new drones for {self._site}",
                "To keep it empty, first run 'tardis-resilient pause CONFIG submits"
                " --site SITE --for DURATION'.",
            )
        self.report.findings = list(findings)

    def _choose(self) -> list[DroneView]:
        """Return the drones that the operator has named, or raise ``Failure``."""
        if self._site:
            return [d for d in self._view.drones.values() if d.site == self._site]
        if self._host is None:
            return list({d.uuid: d for d in map(self._find, self._named)}.values())
        if not (chosen := self._view.drones_on(self._host)):
            silent = abbreviate(self._view.errors)
            usual_hint = "'status --all' shows the host of each drone."
            raise Failure(
                f"There is no drone on {excerpt(self._host)!r}, so none was drained",
                f"No answer from {silent}." if silent else usual_hint,
            )
        self._findings.warning(
            "The site can start new drones on this host",
            "To keep them away, exclude the host in the JDL's requirements.",
        )
        return chosen

    async def _foresee_evictions(self) -> None:
        """Add to the plan which payloads the drain would evict, and warn of them."""
        rows, source = self.report.drones, self._setup.collectors
        forecasts = {
            row.uuid: Forecast(unknown="we have got no slot ad")
            for row in rows
            if row.action is Step.LATER
        }
        if source is not None and self._view.overlay_known:
            startds = Startds(source, self._view, (row.uuid for row in rows))
            await startds.ask()
            startds.warn_of_settings(self._findings)
            startds.warn_of_dead(self._findings)
            forecasts |= await startds.forecasts()
        warn_of_payloads(forecasts, self._findings)
        for row in rows:
            if forecast := forecasts.get(row.uuid):
                row.evictions = forecast.evictions
                row.evictions_unknown = forecast.unknown

    def _submits_are_paused(self) -> bool:
        """Return whether the journal shows a pause of this site's submits in force."""
        try:
            pauses = pause.current(self._setup)
        except Failure:
            return False
        return any(
            p.in_force
            and p.what == OrderKind.SUBMITS.value
            and p.site in (None, self._site)
            for p in pauses
        )

    def _find(self, name: str) -> DroneView:
        """Return the one drone with this name or job id, or raise ``Failure``."""
        drones, job_id = self._view.drones, parse_job_id(name)
        slots = (
            (startd.name, uuid)
            for uuid in drones
            if (slot := self._view.slot_of(uuid))
            for startd in startds_of(slot)
        )
        if (uuid := name if job_id else names.resolve(name, drones, slots)) in drones:
            return drones[uuid]
        found = [drone for drone in drones.values() if job_id in drone.job_ids]
        if len(found) > 1:
            uuids = abbreviate([drone.uuid for drone in found])
            raise Failure(f"Several drones have the job {job_id}: {uuids}", "Name one.")
        if not found:
            near = None if job_id else nearest(name, drones, 0.9)
            raise Failure(
                f"There is no drone {excerpt(name)!r}, so none was drained",
                f"Did you mean {near}?" if near else "'status --all' lists the drones.",
            )
        return found[0]

    def _is_managed(self, drone: DroneView) -> bool:
        """Return whether TARDIS has the drone, and also its machine type."""
        return drone.entry is not None and drone.uuid not in self._view.fleet.unmanaged

    def _row(self, drone: DroneView) -> DroneToDrain:
        """Decide what will be done to one drone."""
        slot, setup, status = self._view.slot_of(drone.uuid), self._setup, drone.status
        waits = drone.queue_known and status in (None, *WAITING)
        # The daemon follows an order only for its own drones, and only in our adapters.
        managed = self._is_managed(drone)
        site_follows = setup.adapters.get(f"Sites[{drone.site}].adapter") == OURS
        if slot is not None:
            drains = self._view.fleet.overlay.drains_to_send(drone.uuid)
            step = Step.DRAIN if drains else Step.DRAINING
        elif managed and site_follows and (waits or status in FINISHED):
            step = Step.REMOVE
        else:
            step = Step.LATER if managed and self._overlay_follows else Step.NOTHING
        host, payloads = self._view.host_of(drone), slot.payloads if slot else None
        return DroneToDrain(drone.uuid, drone.site, host, payloads, step)

    async def carry_out(self) -> None:
        """Write the order to the journal, and drain the startds.

        The order comes first. Then the daemon knows who asked for the drain when it
        sees a draining startd, and records that in the journal.
        """
        report, findings = self.report, self._findings
        findings_of_plan = len(findings)
        if self._setup.registry is not None and self._give_order():
            if OURS in self._setup.adapters.values():  # No other adapter reads it.
                report.taken = our_daemon.hand_over(self._setup, findings)
        await self._drain_startds()
        if skipped := [r.uuid for r in report.drones if r.action is Step.NOTHING]:
            findings.error(
                f"No collector has an ad of {abbreviate(skipped)}, and no adapter of"
                " ours looks after them",
                "Run this again once they have an ad, or remove their jobs.",
            )
        report.findings += findings[findings_of_plan:]
        report.ok, report.done = not findings.errors, True

    async def _drain_startds(self) -> None:
        """Drain each startd. Soon give up on those that the daemon drains anyway."""
        view, limiter = self._view, Limiter(_MOST_PARALLEL_DRAINS)
        rows = [row for row in self.report.drones if row.action is Step.DRAIN]
        shared = self._drained_by_daemon(rows)
        # The drones that failed: by whether that is an error, and by the remedy.
        failed: dict[tuple[bool, str], list[DroneToDrain]] = defaultdict(list)

        async def send(row: DroneToDrain, drain: Drain) -> None:
            source, name = self._setup.collectors, drain.slot.name
            assert source is not None
            try:
                await limiter.run(name, lambda: source.drain(drain.collector, name))
                row.startds_drained += 1
            except Failure as failure:
                row.error = str(failure)
                # In a whole site, some startd is always dead. The daemon sees to that.
                tolerated = self._site and row.uuid in shared
                is_error = not tolerated or isinstance(failure, Denied)
                remedy = failure.remedy if is_error else "The daemon keeps trying."
                failed[is_error, remedy].append(row)

        tasks = {
            asyncio.create_task(send(row, drain)): row.uuid
            for row in sorted(rows, key=lambda row: row.uuid in shared)
            for drain in view.fleet.overlay.drains_to_send(row.uuid)
        }
        with progress.waiting_for(
            lambda: f"{sum(not t.done() for t in tasks)} startds"
        ):
            await asyncio.gather(
                *(t for t, uuid in tasks.items() if uuid not in shared)
            )
            if shared and tasks:
                await asyncio.wait(tasks, timeout=_SECONDS_BESIDE_DAEMON)
        for task in tasks:
            task.cancel()
        for (is_error, remedy), those in failed.items():
            note = self._findings.error if is_error else self._findings.warning
            uuids = abbreviate([row.uuid for row in those])
            note(f"Cannot drain {uuids}: {those[0].error}", remedy)

    def _drained_by_daemon(self, rows: Sequence[DroneToDrain]) -> set[str]:
        """Return the drones whose startds the running daemon surely drains too."""
        follows = self.report.taken and self._overlay_follows
        if not follows or our_daemon.look(self._setup).config_changed:
            return set()
        return {r.uuid for r in rows if self._is_managed(self._view.drones[r.uuid])}

    def _give_order(self) -> bool:
        """Write the order. A failure is an error only if a step needs the daemon."""
        now, rows = wall_time(), self.report.drones
        order = Order(
            kind=OrderKind.DRAIN,
            site=self._site,
            starts=now,
            ends=now + _ORDER_LIFETIME,
            by=pause.operator(),
            drones=tuple(row.uuid for row in rows),
        )
        try:
            with self._setup.journal().writing() as journal:
                orders.give(journal, [order])
        except Failure as failure:
            needed = any(row.action in (Step.REMOVE, Step.LATER) for row in rows)
            note = self._findings.error if needed else self._findings.warning
            note(
                f"The daemon gets no order, so only drones with an ad end: {failure}",
                failure.remedy,
            )
            return False
        return True


_STEP_TEXTS = {
    Step.DRAIN: "drain now; each ends when it has no payload left",
    Step.DRAINING: "draining already",
    Step.REMOVE: "not running; the daemon removes their jobs",
    Step.LATER: "no ad; the daemon drains each when its ad shows",
    Step.NOTHING: "no ad, and not managed by our adapters; nothing can be done",
}


def _show_plan(screen: Screen, report: DrainReport) -> None:
    """Print the drones, how many get each step, and the warnings."""
    if rows := report.drones[:_MOST_ROWS]:
        screen.table(
            ("Drone", "Site", "Host", "Payloads", "Action"),
            ((r.uuid, r.site, r.host, r.payloads, r.action.value) for r in rows),
        )
    if more := len(report.drones) - len(rows):
        screen.line(f"and {more} more")
    screen.line()
    payloads = sum(row.payloads or 0 for row in report.drones)
    screen.line(f"Drones: {len(report.drones)}. Payloads: {payloads}.", "bold")
    for step, count in Counter(row.action for row in report.drones).items():
        screen.line(f"  {count} {_STEP_TEXTS[step]}")
    screen.findings(report.findings)


def show(screen: Screen, report: DrainReport) -> None:
    """Print the result. The plan has been printed before."""
    screen.findings(report.findings)
    if not report.done:
        screen.line("Nothing was drained.")
        return
    sent = sum(row.startds_drained for row in report.drones)
    rest = " The daemon has taken the order." if report.taken else ""
    screen.line(
        f"Startds that took the drain: {sent}.{rest} 'tardis-resilient status' shows"
        " how the drones end.",
        "green" if report.ok else "red",
    )

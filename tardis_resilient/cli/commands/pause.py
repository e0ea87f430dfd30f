"""``pause`` and ``resume``: give and lift orders in the journal"""

import getpass
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from ...core.orders import Order, OrderKind
from ...failures import Failure
from ...journal import orders
from ...journal.file import NoJournal
from ...pacing import wall_time
from ...plugin import OURS
from ...wording import excerpt, format_time
from .. import times
from ..config.setup import Setup
from ..findings import Finding, Findings
from ..screen import Screen

_LONGEST_NOTE = 400


@dataclass
class Pause:
    what: str
    #: none for all sites
    site: str | None
    starts: str
    ends: str
    in_force: bool
    by: str
    note: str | None

    @classmethod
    def of(cls, order: Order, now: float) -> "Pause":
        return cls(
            what=order.kind.value,
            site=order.site or None,
            starts=times.iso(order.starts),
            ends=times.iso(order.ends),
            in_force=order.starts <= now < order.ends,
            by=order.by,
            note=order.note or None,
        )

    def __str__(self) -> str:
        start = "since" if self.in_force else "from"
        return (
            f"{self.what} at {self.site or 'all sites'} {start}"
            f" {times.local(self.starts)} until {times.local(self.ends)}, by {self.by}"
            + (f": {self.note}" if self.note else "")
        )


@dataclass
class PauseReport:
    ok: bool
    #: all that are in force or planned now
    pauses: list[Pause]
    #: those that this command has ended or cancelled
    lifted: list[Pause]
    findings: list[Finding]


def operator() -> str:
    """Who runs this command"""
    with suppress(KeyError, OSError):
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return f"uid {os.getuid()}"


def current(setup: Setup) -> list[Pause]:
    """Those in force, and the planned ones"""
    if setup.registry is not None:
        with suppress(NoJournal), setup.journal().reading() as journal:
            return _listed(orders.pauses_ending_after(journal, wall_time()))
    return []


def _listed(pauses: Iterable[Order]) -> list[Pause]:
    return [Pause.of(pause, wall_time()) for pause in pauses]


def pause(
    setup: Setup, kind: OrderKind, length: str, start: str, site: str | None, note: str
) -> PauseReport:
    now, findings = wall_time(), Findings()
    site = "" if site is None else setup.site_named(site)
    starts = times.start(start, now)
    if (ends := starts + times.length(length)) <= now:
        raise Failure(f"That pause would have ended at {format_time(ends)}")
    if len(note) > _LONGEST_NOTE:
        raise Failure(f"--note: takes at most {_LONGEST_NOTE} characters")
    _check_effect(setup, kind, [site] if site else setup.site_names, findings)
    with setup.journal().writing() as journal:
        order = Order(kind, site, max(starts, now), ends, operator(), note)
        orders.give(journal, [order])
        pauses = orders.pauses_ending_after(journal, now)
    return PauseReport(True, _listed(pauses), [], list(findings))


def _check_effect(
    setup: Setup, kind: OrderKind, sites: list[str], findings: Findings
) -> None:
    """Only our adapters follow a pause"""
    keys = [f"Sites[{site}].adapter" for site in sites]
    if kind is OrderKind.SHUTDOWNS:
        keys.append("BatchSystem.adapter")
    others = [key for key in keys if setup.adapters.get(key) != OURS]
    if others:
        problem = f"The pause has no effect on {excerpt(', '.join(others))}"
        remedy = f"Only the adapter {OURS} follows a pause."
        if others == keys:
            raise Failure(problem, remedy)
        findings.warning(problem, remedy)


def resume(setup: Setup, kind: OrderKind | None, site: str | None) -> PauseReport:
    """Of a pause for all sites, the other sites keep theirs"""
    now, file = wall_time(), setup.journal()
    # A site that has left the configuration can still have a pause.
    named = (pause.site for pause in current(setup) if pause.site)
    site = "" if site is None else setup.site_named(site, named)
    if not file.path.exists():
        return PauseReport(True, [], [], [])
    lifted = []
    with file.writing() as journal:
        for order in orders.pauses_ending_after(journal, now):
            if kind not in (None, order.kind) or (
                site and order.site not in ("", site)
            ):
                continue
            orders.lift(journal, order, now)
            lifted.append(Pause.of(order._replace(site=site or order.site), now))
            if site and not order.site:
                rest = order._replace(starts=max(order.starts, now))
                others = (other for other in setup.site_names if other != site)
                orders.give(journal, (rest._replace(site=other) for other in others))
        pauses = orders.pauses_ending_after(journal, now)
    return PauseReport(True, _listed(pauses), lifted, [])


def show(screen: Screen, report: PauseReport) -> None:
    for pause in report.lifted:
        screen.line(str(pause), "green", lead="Lifted: ")
    for pause in report.pauses:
        screen.line(str(pause), "yellow", lead="Pause: ")
    screen.findings(report.findings)
    if not report.pauses:
        screen.line("There is no pause now.")
    if report.pauses or report.lifted:
        screen.line("A running daemon follows within 15 seconds.")

"""The commands ``pause`` and ``resume``.

They write orders to the journal, and wait until the daemon has read them from there.
So the commands also work while the daemon is down.
"""

import getpass
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Connection

from ...clock import wall_time
from ...core.orders import Order, OrderKind
from ...failures import Failure
from ...host import lock
from ...journal import decisions, orders
from ...journal.file import NoJournal
from ...plugin import OURS
from ...wording import excerpt, format_time, iso
from .. import our_daemon, times
from ..config.setup import Setup
from ..findings import Finding, Findings
from ..screen import Screen

_MAX_NOTE_LENGTH = 400


@dataclass
class Pause:
    """One pause. The fields are those of the JSON output."""

    #: "submits" or "shutdowns".
    what: str
    #: None if the pause is for all sites.
    site: str | None
    starts: str
    ends: str
    in_force: bool
    #: The operator who ordered the pause.
    by: str
    #: None if the operator gave no note.
    note: str | None
    #: What ``resume --id`` takes.
    id: int | None

    @classmethod
    def of(cls, order: Order, now: float) -> "Pause":
        """Return the pause that an order in the journal describes."""
        return cls(
            what=order.kind.value,
            site=order.site or None,
            starts=iso(order.starts),
            ends=iso(order.ends),
            in_force=order.starts <= now < order.ends,
            by=order.by,
            note=order.note or None,
            id=order.id,
        )

    def __str__(self) -> str:
        start = "since" if self.in_force else "from"
        return (
            f"{self.what} at {self.site or 'all sites'} {start}"
            f" {times.local(self.starts)} until {times.local(self.ends)}, by {self.by}"
            f" (id {self.id})" + (f": {self.note}" if self.note else "")
        )


@dataclass
class PauseReport:
    """The result of ``pause`` or ``resume``, with the fields of the JSON output."""

    ok: bool
    #: The pauses that are in force or planned after this command.
    pauses: list[Pause]
    #: The pauses that this command has ended or cancelled.
    lifted: list[Pause]
    findings: list[Finding]
    #: Whether a running daemon has confirmed the change. None if nothing has changed.
    taken: bool | None = None


def operator() -> str:
    """Return the name of the person who runs this command, also under ``sudo``."""
    with suppress(KeyError, OSError):
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return f"uid {os.getuid()}"


def current(setup: Setup) -> list[Pause]:
    """Return the pauses that are in force or planned."""
    if setup.registry is not None:
        with suppress(NoJournal), setup.journal().reading() as journal:
            return _listed(orders.pauses_ending_after(journal, wall_time()))
    return []


def _listed(pauses: Iterable[Order]) -> list[Pause]:
    return [Pause.of(pause, wall_time()) for pause in pauses]


def pause(
    setup: Setup, kind: OrderKind, length: str, start: str, site: str | None, note: str
) -> PauseReport:
    """Order a pause of one site, or of all sites if ``site`` is None.

    ``length`` and ``start`` are the options ``--for`` and ``--from``, as typed.
    """
    setup.require_daemons_folder()
    now, findings = wall_time(), Findings()
    site = "" if site is None else setup.site_named(site)
    starts = times.parse_from(start, now)
    if (ends := starts + times.parse_for(length, findings)) <= now:
        raise Failure(f"That pause would have ended at {format_time(ends)}")
    if len(note) > _MAX_NOTE_LENGTH:
        raise Failure(f"--note: takes at most {_MAX_NOTE_LENGTH} characters")
    _check_adapters(setup, kind, [site] if site else setup.site_names, findings)
    with setup.journal().writing() as journal:
        order = Order(kind, site, max(starts, now), ends, operator(), note)
        orders.give(journal, [order])
        pauses = orders.pauses_ending_after(journal, now)
    taken = our_daemon.hand_over(setup, findings)
    return PauseReport(True, _listed(pauses), [], list(findings), taken)


def _check_adapters(
    setup: Setup, kind: OrderKind, sites: list[str], findings: Findings
) -> None:
    """Warn of adapters that are not ours, because only ours follow a pause.

    Raise ``Failure`` if no adapter at all would follow the pause.
    """
    keys = [f"Sites[{site}].adapter" for site in sites]
    if kind is OrderKind.SHUTDOWNS:
        keys.append("BatchSystem.adapter")
    others = [key for key in keys if setup.adapters.get(key) != OURS]
    problem = f"The pause has no effect on {excerpt(', '.join(others))}"
    remedy = f"Only the adapter {OURS} follows a pause."
    if others == keys:
        raise Failure(problem, remedy)
    if others:
        findings.warning(problem, remedy)


def resume(
    setup: Setup, kind: OrderKind | None, site: str | None, number: int | None
) -> PauseReport:
    """Lift the pauses that have this kind, site and id. None means any.

    If one site is resumed from a pause of all sites, each of the other sites gets a
    pause of its own for the remaining time.
    """
    setup.require_daemons_folder()
    now, file, findings = wall_time(), setup.journal(), Findings()
    # A site that has left the configuration can still have a pause.
    named = (pause.site for pause in current(setup) if pause.site)
    site = "" if site is None else setup.site_named(site, named)
    lifted, pauses = [], []
    if file.path.exists():
        with file.writing() as journal:
            for order, moment in _liftable(setup, journal, now):
                at_site = not site or order.site in ("", site)
                if (
                    at_site
                    and kind in (None, order.kind)
                    and number in (None, order.id)
                ):
                    lifted.append(_lift(setup, journal, order, site, moment))
            pauses = _listed(orders.pauses_ending_after(journal, now))
    if number is not None and not lifted:
        raise Failure(
            f"--id: no pause with the id {number} fits", "'status' lists the pauses."
        )
    taken = our_daemon.hand_over(setup, findings) if lifted else None
    if not lifted and not (daemon := our_daemon.look(setup)).running:
        findings.warning(daemon.text, "")
    return PauseReport(True, pauses, lifted, list(findings), taken)


def _lift(
    setup: Setup, journal: Connection, order: Order, site: str, at: float
) -> Pause:
    orders.lift(journal, order, at)
    if site and not order.site:
        rest = order._replace(starts=max(order.starts, at))
        others = (other for other in setup.site_names if other != site)
        orders.give(journal, (rest._replace(site=other) for other in others))
    return Pause.of(order._replace(site=site or order.site), at)


def _liftable(
    setup: Setup, journal: Connection, now: float
) -> list[tuple[Order, float]]:
    """Return the pauses that ``resume`` can lift, each with the time at which it does.

    A pause can be over by the date, and still be in force for a daemon that has not
    written since: the daemon is stopped, or has yet to notice a step of the clock.
    Such a pause is lifted as of the daemon's last write.
    """
    runs = decisions.runs(journal)
    alive = min(runs[-1].alive, now) if runs else now
    return [
        (pause, now if pause.ends > now else alive)
        for pause in orders.pauses_ending_after(journal, alive)
        if pause.ends > now or (setup.registry and lock.is_held(setup.registry))
    ]


def show(screen: Screen, report: PauseReport) -> None:
    """Print the report for a person."""
    for pause in report.lifted:
        screen.line(str(pause), "green", lead="Lifted: ")
    for pause in report.pauses:
        screen.line(str(pause), "yellow", lead="Pause: ")
    screen.findings(report.findings)
    if not report.pauses:
        screen.line("There is no pause now.")
    if report.taken:
        screen.line("The daemon has taken the order.", "green")

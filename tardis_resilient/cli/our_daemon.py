"""What the commands know of the TARDIS daemon, and how they hand an order to it.

The lock beside the registry tells whether the daemon runs. The journal tells the rest.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Connection

from ..clock import wall_time
from ..failures import Failure
from ..host import lock
from ..journal import decisions, orders, state
from ..journal.writer import ALIVE_INTERVAL
from ..plugin import OURS
from ..wording import iso
from . import progress
from .config import folder
from .config.setup import Setup
from .findings import Findings
from .times import epoch, local

#: The most seconds that we wait for a daemon to take an order. It reads them sooner.
_HAND_OVER_TIMEOUT = 20


@dataclass
class Daemon:
    """The running daemon, or else the last one. A field is None if we cannot tell."""

    running: bool | None
    #: None unless the daemon is running.
    pid: int | None = None
    host: str | None = None
    version: str | None = None
    started: str | None = None
    #: Whether the files that this command has read differ from those it has loaded.
    config_changed: bool | None = None
    #: When it last wrote to the journal.
    as_of: str | None = None
    #: All of this in sentences.
    text: str = ""

    @property
    def is_well(self) -> bool:
        return bool(self.running) and not (self.config_changed or self.is_silent)

    @property
    def is_silent(self) -> bool:
        return wall_time() - epoch(self.as_of or iso(wall_time())) > 2 * ALIVE_INTERVAL


@dataclass
class Wait:
    """One thing that a drone waits for. ``core/waits.py`` explains the fields."""

    what: str
    since: str
    source: str | None
    setting: str | None
    until: str | None
    ends: str


def waits_of(journal: Connection, uuid: str) -> list[Wait]:
    """Return the waits that the daemon has journaled for a drone."""
    return [
        Wait(what, iso(since), source, setting, iso(until) if until else None, ends)
        for what, since, source, setting, until, ends in state.waits_of(journal, uuid)
    ]


def look(setup: Setup) -> Daemon:
    """Return what we can find out about the daemon. This raises nothing."""
    if setup.registry is None:
        return Daemon(None, text="Without a registry, we cannot tell if a daemon runs.")
    daemon = Daemon(lock.is_held(setup.registry))
    if daemon.running:
        daemon.pid = lock.pid_of_holder(setup.registry)
    elif any(folder.of_daemons(setup.path)):
        text = (
            f"A daemon runs with this file, but has not locked {setup.registry}."
            " It is just starting, has loaded another db_file, or uses no part of ours."
        )
        return Daemon(None, text=text)
    elif setup.stock_factory and OURS not in setup.adapters.values():
        daemon.running = None  # Only our parts take the lock.
    with suppress(Failure), setup.journal().reading() as journal:
        record, runs = state.daemon(journal), decisions.runs(journal)
        if runs and (record is None or daemon.pid in (None, record.pid)):
            daemon.started, daemon.as_of = iso(runs[-1].started), iso(runs[-1].alive)
        if record is not None and daemon.started is not None:
            daemon.host, daemon.version = record.host, record.version
            if record.files:
                loaded = set(record.files.values())
                daemon.config_changed = not loaded.issuperset(setup.digests.values())
    daemon.text = _describe(daemon, setup)
    return daemon


def _describe(daemon: Daemon, setup: Setup) -> str:
    assert setup.registry is not None
    where = f"with the registry {setup.registry.absolute()}"
    if daemon.running:
        since = daemon.started and f"since {local(daemon.started)}"
        facts = (
            daemon.pid and f"process {daemon.pid}",
            daemon.host and f"on {daemon.host}",
            f"version {daemon.version or 'unknown'}",
            since,
        )
        text = f"The daemon is running: {', '.join(map(str, filter(None, facts)))}."
    elif daemon.running is None:
        text = f"We cannot tell if a daemon runs {where}."
    else:
        text = f"The daemon is not running. No daemon runs {where}."
    if daemon.as_of and (daemon.is_silent or not daemon.running):
        text += f" The daemon last wrote at {local(daemon.as_of)}."
        text += " It hangs, or its journal fails." if daemon.running else ""
    if not (daemon.running or setup.registry.is_absolute()):
        text += " If your daemon works in another directory, name that one with -C."
    if daemon.config_changed and daemon.running:
        text += " The configuration has changed since its start, and needs a restart."
    return text


def hand_over(setup: Setup, findings: Findings) -> bool:
    """Wait until the daemon follows the journal's orders. Warn if it does not."""
    deadline = time.monotonic() + _HAND_OVER_TIMEOUT
    with progress.waiting_for("the daemon to take the order"):
        while (daemon := look(setup)).running and time.monotonic() < deadline:
            with suppress(Failure), setup.journal().reading() as journal:
                record = state.daemon(journal)
                if record and record.orders_taken == orders.fingerprint(journal):
                    if daemon.config_changed:
                        findings.warning(
                            daemon.text,
                            "It has its old sites and adapters until then.",
                        )
                    return True
            time.sleep(0.2)
    if daemon.running:
        findings.warning(
            f"The daemon has not confirmed the order. {daemon.text}",
            "The order is stored. Look at the daemon's log. A daemon of an earlier"
            " release follows an order, but does not confirm it.",
        )
    else:
        findings.warning(
            daemon.text, "Only a daemon with that registry will ever see the order."
        )
    return False

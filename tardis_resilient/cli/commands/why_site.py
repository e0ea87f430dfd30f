"""The command ``why`` for a site: what limits each of its machine types."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...journal import pools
from ...journal.pools import Pool
from ...wording import format_duration, list_counts
from .. import our_daemon
from ..config.setup import Setup
from ..screen import Screen
from ..times import local

_NO_RECORD = (
    "The daemon has recorded nothing on this site. It is just starting, lacks the site,"
    " is of an earlier release, or has neither our site adapter nor our pool factory."
)


@dataclass
class SiteReport:
    """The result of ``why`` for a site. The fields are those of the JSON output."""

    ok: bool
    site: str
    #: The rows that ``status`` has for the site.
    sites: list[Pool]
    #: When the daemon last wrote to the journal. None if no run is on record.
    as_of: str | None
    #: Sentences on what the report may lack.
    notes: list[str]
    kind: str = "site"


def why(setup: Setup, site: str) -> SiteReport:
    """Return what the daemon has last journaled about the pools of a site."""
    with setup.journal().reading() as journal:
        found = [pool for pool in pools.read(journal) if pool.site == site]
    daemon, notes = our_daemon.look(setup), [] if found else [_NO_RECORD]
    if not daemon.is_well:
        stopped = " No site gets drones meanwhile." if daemon.running is False else ""
        notes.insert(0, daemon.text + stopped)
    return SiteReport(True, site, found, daemon.as_of, notes)


def _sentences(pool: Pool) -> Iterator[str]:
    if pool.limited_since is not None:
        yield f"It gets no more drones, because {pool.limit_text}."
        yield f"That has been so since {local(pool.limited_since)}."
        if pool.limited_until is not None:
            is_paused = pool.limited_by == "pause"
            event = "The pause ends" if is_paused else "The next try is"
            yield f"{event} at {local(pool.limited_until)}."
        yield pool.limit_ends or ""
    else:
        yield "We know of nothing that limits it, other than the demand."
    if pool.demand is None:
        yield "TARDIS's pool factory does not tell us the demand."
    else:
        share = f"{pool.demand:g} of the {pool.total_demand:g} cores"
        yield f"Its share is {share} that the controller demands."
    quota = "no quota" if pool.quota is None else f"a quota of {pool.quota:g}"
    yield f"In cores, its supply is {pool.supply:g}, and the site has {quota}."
    yield f"Its drones: {list_counts(pool.drones or {}) or 'none'}."
    for drone, seconds, what in (
        (pool.longest_waiting, pool.longest_wait_seconds, "its job to start"),
        (pool.longest_joining, pool.longest_join_seconds, "its startd to join"),
    ):
        if seconds is not None:
            waited = format_duration(seconds)
            yield f"{drone} has waited {waited} for {what}. Run 'why' for that drone."


def show(screen: Screen, report: SiteReport) -> None:
    """Print the report for a person."""
    as_of = f", as of {local(report.as_of)}" if report.as_of else ""
    screen.line(f"Site {report.site}{as_of}", "bold")
    for note in report.notes:
        screen.line(note, "yellow", lead="note: ")
    for pool in report.sites:
        screen.line()
        screen.line(f"Machine type {pool.machine_type}", "bold")
        for sentence in _sentences(pool):
            screen.line(f"  {sentence}")

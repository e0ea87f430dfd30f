"""The command ``why`` for a worker node: the drones that ran there, and their fate."""

from collections.abc import Collection
from dataclasses import dataclass
from sqlite3 import Connection

from ...core.model.reasons import Reason
from ...journal import decisions, ends, hosts
from ...telemetry.phrases import cause_in_words, count_of
from ...wording import iso
from .. import names
from ..config.setup import Setup
from ..screen import Screen
from ..times import local

#: The text output lists this many of the latest drones.
_MOST_ROWS = 30


@dataclass
class DroneOnHost:
    """One drone that has run on the host."""

    uuid: str
    site: str
    #: When the daemon first saw the drone on the host.
    since: str
    #: How the drone last broke on the host. None if it did not break there.
    broke: str | None
    #: What has become of the drone, as far as the journal shows.
    outcome: str


@dataclass
class HostReport:
    """The result of ``why`` for a host. The fields are those of the JSON output."""

    ok: bool
    host: str
    #: The number of drones in the journal that have run there, and broken there.
    ran: int
    broke: int
    #: The latest drone comes first.
    drones: list[DroneOnHost]
    kind: str = "host"


def why(setup: Setup, typed: str) -> HostReport | None:
    """Return the report on a host, or None if the journal has no host of that name."""
    with setup.journal().reading() as journal:
        by_host = hosts.drones_by_host(journal, typed)
        if not (spellings := names.spellings_of_host(typed, by_host)):
            return None
        uuids = dict.fromkeys(uuid for name in spellings for uuid in by_host[name])
        drones = [_describe(journal, uuid, spellings) for uuid in uuids]
    drones.sort(key=lambda drone: drone.since, reverse=True)
    broke = sum(drone.broke is not None for drone in drones)
    return HostReport(True, max(spellings, key=len), len(drones), broke, drones)


def _describe(journal: Connection, uuid: str, host: Collection[str]) -> DroneOnHost:
    entries = decisions.of_drone(journal, uuid)
    runs = hosts.runs_in(entries)[uuid]
    here = [e for e in entries if hosts.host_in(e) in host]
    if "slot" in here[-1].evidence:
        # The job's ``RemoteHost`` in that run may differ from the slot's ``Machine``.
        until_then = hosts.runs_in(e for e in entries if e.id <= here[-1].id)
        host = {*host, until_then[uuid].hosts[-1]}
    cause = ends.cause_of(entries)
    if any(entry.reason is Reason.GONE for entry in entries):
        outcome = f"gone: {cause_in_words(cause)}"
    elif cause is not None:
        outcome = f"ending: {cause_in_words(cause)}"
    else:
        outcome = "not ended" if runs.hosts[-1] in host else f"went to {runs.hosts[-1]}"
    broke = next((how for name, how in runs.broke.items() if name in host), None)
    return DroneOnHost(uuid, runs.site, iso(here[0].at), broke, outcome)


def show(screen: Screen, report: HostReport) -> None:
    """Print the report for a person."""
    ran = count_of(report.ran, "drone")
    text = f"Host {report.host} has run {ran}, of which {report.broke} broke there."
    screen.line(text, "bold")
    screen.line()
    screen.table(
        ("Drone", "Site", "Since", "Broke", "Outcome"),
        (
            (drone.uuid, drone.site, local(drone.since), drone.broke, drone.outcome)
            for drone in report.drones[:_MOST_ROWS]
        ),
    )
    if earlier := len(report.drones[_MOST_ROWS:]):
        screen.line(f"{earlier} earlier drones are in the output of --json.")

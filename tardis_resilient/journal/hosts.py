"""Reads on which worker nodes drones have run, and on which they have broken.

A job's ``RemoteHost`` and its startd's ``Machine`` can name one node in two ways, as in
a container. We count by ``RemoteHost``, which a drone that never joins has too.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from sqlite3 import Connection

from ..core.model.decision import cause_in
from ..core.model.reasons import Cause, Reason
from . import decisions, ends
from .decisions import Entry

#: The entries whose host comes from a slot ad, and those whose host comes from a job.
_OF_STARTD = (Reason.JOINED, Reason.BACK_IN_OVERLAY)
_OF_JOB = (Reason.JOB_STATUS, Reason.JOB_END, *ends.FAILURES)
#: A drone that we give up for one of these causes counts as broken too.
_GIVEN_UP = (Cause.ABSENT, Cause.ABSENT_AT_LIMIT, Cause.NEVER_JOINED)


@dataclass
class Runs:
    """Where one drone has run. All names of hosts are in lower case."""

    site: str = ""
    #: The names from the drone's job, and from its slot ads. The latest comes last.
    of_job: list[str] = field(default_factory=list)
    of_startd: list[str] = field(default_factory=list)
    #: How the drone last broke on each host.
    broke: dict[str, str] = field(default_factory=dict)

    @property
    def hosts(self) -> list[str]:
        return self.of_job or self.of_startd


@dataclass
class Host:
    """A worker node on which drones have broken, with the fields of the JSON output."""

    host: str
    #: The number of drones that have broken there, and that have run there.
    broke: int
    ran: int
    #: The number of broken drones, by how each one last broke there.
    how: dict[str, int]


def host_in(entry: Entry) -> str:
    """Return the host that an entry names, in lower case, or else nothing."""
    return str(entry.evidence.get("host") or "").lower()


def runs_in(entries: Iterable[Entry], since: float = 0) -> dict[str, Runs]:
    """Return the runs of each drone, by uuid. Skip any break before ``since``."""
    found: dict[str, Runs] = defaultdict(Runs)
    for entry in entries:
        runs = found[entry.drone or ""]
        runs.site = entry.site or runs.site
        if host := host_in(entry):
            names = runs.of_startd if entry.reason in _OF_STARTD else runs.of_job
            # A restart is recorded late, when the job may already run on another host.
            names.insert(0 if entry.reason is Reason.RESTARTED else len(names), host)
        if runs.hosts and entry.at >= since and (how := _how_broken(entry)):
            runs.broke[host or runs.hosts[-1]] = how
    return found


def _how_broken(entry: Entry) -> str | None:
    if entry.reason is not Reason.ENDING:
        return ends.how_failed(entry)
    cause = cause_in(entry.evidence)
    return cause.value if cause in _GIVEN_UP and cause else None


def with_breaks(journal: Connection, since: float) -> dict[str, list[Host]]:
    """Return for each site the hosts on which drones have broken, the worst first.

    Only the drones count that were not yet gone at ``since``.
    """
    named = decisions.mentioning(journal, (*_OF_STARTD, *_OF_JOB), '"host":"', since)
    breaks = decisions.with_reasons(journal, (Reason.ENDING, *ends.FAILURES), since)
    by_id = {entry.id: entry for entry in (*named, *breaks)}
    in_order = (by_id[number] for number in sorted(by_id))
    ran = Counter[tuple[str, str]]()
    broke: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for runs in runs_in(in_order, since).values():
        ran.update((runs.site, host) for host in {*runs.hosts, *runs.broke})
        for host, how in runs.broke.items():
            broke[runs.site, host][how] += 1
    found: dict[str, list[Host]] = defaultdict(list)
    for (site, host), hows in sorted(broke.items(), key=lambda row: -row[1].total()):
        found[site].append(Host(host, hows.total(), ran[site, host], dict(hows)))
    return found


def drones_by_host(journal: Connection, typed: str) -> dict[str, list[str]]:
    """Return the drones of each host whose name begins as ``typed`` does."""
    start = f'"host":"{typed.strip().partition(".")[0]}'
    found = defaultdict(list)
    for entry in decisions.mentioning(journal, (*_OF_STARTD, *_OF_JOB), start):
        found[host_in(entry)].append(entry.drone or "")
    return found

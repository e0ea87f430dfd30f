"""What one run of the daemon passes on to the next run, through the journal.

With this, an outage that spans a restart of the daemon is recorded once, and a
collector's restart is noticed although the daemon was down. No drone's fate depends on
it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class OpenOutage(NamedTuple):
    """An outage whose end we have not seen."""

    #: The site that uses the schedd. Empty for a collector.
    site: str
    #: The name of the schedd, or the address of the collector.
    name: str
    #: How many seconds ago the first and the latest query failed.
    first_failed_ago: float
    last_failed_ago: float


class Handover(NamedTuple):
    outages: Sequence[OpenOutage]
    #: For each collector's address, the stamp of each signal of its present start.
    collector_starts: Mapping[str, Mapping[str, int]]

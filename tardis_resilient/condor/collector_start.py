"""Find out from a collector's ads when that collector started.

A collector that has restarted gives a good answer, but lacks the ads of most startds
until their next update. So the core has to know its age. No single attribute tells the
age in every pool: the collector's own ad may be missing or lack ``DaemonStartTime``,
and there may be no master. So we report every start time that the ads hold, and the
core goes by the latest.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..core.model.ads import Start

#: The attributes with times that ``DaemonAd`` reads, beside ``LastHeardFrom``.
TIME_COLUMNS = (
    "DaemonStartTime",
    "COLLECTOR_StartTime",
    "MyCurrentTime",
    "StatsLastUpdateTime",
    "StatsLifetime",
)
#: The most seconds by which a master and its collector disagree on when it started.
_START_LAG = 3
_DEFAULT_PORT = "9618"


class DaemonAd(NamedTuple):
    """The ad of a collector or of a collector's master. An unknown time is 0."""

    #: ``MyType``, which is "Collector" or "DaemonMaster".
    kind: str
    machine: str
    address: str
    #: When the ad arrived, on the clock of the collector that we asked. The other
    #: times are on the clock of the daemon that sent the ad.
    heard: int = 0
    daemon_start: int = 0
    collector_start: int = 0
    current_time: int = 0
    stats_update: int = 0
    stats_lifetime: int = 0

    @classmethod
    def of(cls, ad: Mapping[str, object]) -> "DaemonAd":
        """Read an ad. An attribute of the wrong type counts as missing."""

        def text(name: str) -> str:
            return value if type(value := ad[name]) is str else ""

        def time(name: str) -> int:
            return value if type(value := ad[name]) is int else 0

        return cls(
            kind=text("MyType"),
            machine=text("Machine").lower(),
            address=text("MyAddress").lower(),
            heard=time("LastHeardFrom"),
            daemon_start=time("DaemonStartTime"),
            collector_start=time("COLLECTOR_StartTime"),
            current_time=time("MyCurrentTime"),
            stats_update=time("StatsLastUpdateTime"),
            stats_lifetime=time("StatsLifetime"),
        )

    def start_times(self) -> dict[str, int]:
        """Return the known start times in this ad, by the name of their source."""
        if self.kind == "Collector":
            times = {
                "collector's DaemonStartTime": self.daemon_start,
                "collector's StatsLifetime": self.stats_update - self.stats_lifetime,
            }
        else:
            times = {
                "master's COLLECTOR_StartTime": self.collector_start,
                "master's DaemonStartTime": self.daemon_start,
            }
        return {source: time for source, time in times.items() if time > 0}

    def starts(self, clock: int) -> Iterator[Start]:
        """Yield each start time with its age at the collector's time ``clock``.

        The clocks of two machines may differ, so we never compare them. An age is the
        sum of two spans: from the start until the ad was sent, on the sender's clock,
        and from the arrival of the ad until ``clock``, on the collector's clock.
        """
        sent = self.stats_update or self.current_time
        since_arrival = max(clock - self.heard, 0) if self.heard else 0
        for source, started in self.start_times().items():
            age = max(sent - started, 0) + since_arrival
            # The times are whole seconds, so the sum may be one second too large.
            yield Start(source, started, max(age - 1, 0))

    def listens_at(self, address: str) -> bool:
        """Return whether ``address`` has the port and a host name of this daemon."""
        asked = re.match(r"<?(\[.*?\]|[^:?>]*)(?::(\d+))?", address.lower())
        own = re.match(r"<(\[.*?\]|[^:]*):(\d+)", self.address)
        if not asked or not own or own[2] != (asked[2] or _DEFAULT_PORT):
            return False
        names = [self.machine, *re.findall(r"alias=([^&>]*)", self.address)]
        return asked[1] in {own[1], *names, *(name.split(".")[0] for name in names)}


def starts_of(address: str, ads: Sequence[DaemonAd], clock: int) -> list[Start]:
    """Return the start times of the collector at ``address``.

    A collector also has the ads of its peers. If we cannot tell which ads are its own,
    we use them all. That can only make the collector look younger, which is safe.

    :param clock: a lower bound on the collector's current time, or 0 if it is unknown
    """
    collectors = [ad for ad in ads if ad.kind == "Collector"]
    masters = [ad for ad in ads if ad.kind != "Collector"]
    if own := [ad for ad in collectors if ad.listens_at(address)]:
        collectors = own
        masters = [ad for ad in masters if ad.machine in {c.machine for c in own}]
        # Of several masters on that machine, prefer the master that started it.
        times = [time for ad in own for time in ad.start_times().values()]
        masters = [
            ad
            for ad in masters
            if any(abs(ad.collector_start - time) <= _START_LAG for time in times)
        ] or masters
    return [start for ad in collectors + masters for start in ad.starts(clock)]

"""Declares all our metrics. ``docs/runbook.md`` explains their labels.

They are in aioprometheus's default registry, which TARDIS's plugin
``PrometheusMonitoring`` serves. Users rely on their names and labels.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from aioprometheus.collectors import Counter, Gauge, Histogram

from ..clock import now
from ..failures import Failure

_PREFIX = "tardis_resilient_"
#: Gives the value of a series, or None while the series has no value.
_Source = Callable[[], float | None]


def _safe(labels: dict[str, str]) -> dict[str, str]:
    """Replace the characters that break a scrape, since aioprometheus escapes none."""
    return {key: re.sub(r'["\\\n]', "_", value) for key, value in labels.items()}


class Count:
    """A counter that takes any text as the value of a label."""

    def __init__(self, name: str, doc: str):
        self._counter = Counter(_PREFIX + name, doc)

    def add(self, amount: int, **labels: str) -> None:
        """Add to a series. Adding 0 creates it, so that its first step shows."""
        self._counter.add(_safe(labels), amount)


class Reading(Gauge):
    """A gauge whose values come from functions that are called at each scrape."""

    def __init__(self, name: str, doc: str):
        super().__init__(_PREFIX + name, doc)
        self._sources: dict[tuple[tuple[str, str], ...], _Source] = {}

    def watch(self, source: _Source, **labels: str) -> None:
        """Let ``source`` give the value of the series with these labels."""
        self._sources[tuple(_safe(labels).items())] = source

    def forget(self, **labels: str) -> None:
        """Remove the series with these labels, if it exists."""
        self._sources.pop(tuple(_safe(labels).items()), None)

    def get_all(self) -> list[Any]:
        """Return the labels and the value of each series. aioprometheus calls this."""
        values = ((key, source()) for key, source in self._sources.items())
        return [(dict(key), value) for key, value in values if value is not None]


collector_age = Reading("collector_age_seconds", "Time since the collector started")
collector_trusted = Reading(
    "collector_trusted", "1 if an ad that the collector lacks counts"
)
answer_age = Reading("answer_age_seconds", "Time since the daemon's last good answer")
in_grace = Reading("drones_in_grace", "Missing drones that keep their last status")
kept = Reading(
    "drones_kept_by_payload", "Drones that would be ended, but for a payload"
)
longest_kept = Reading(
    "longest_kept_seconds", "For how long a payload has kept a drone"
)
orphans = Reading("orphans", "Jobs with the site's tag whose drone is unknown")
hidden_jobs = Reading("hidden_jobs", "Jobs that we submitted, and our queries lack")
backoff = Reading("backoff_seconds", "Delay between submits after broken drones, or 0")
paused = Reading("paused", "1 while an operator has paused this at the site")
journal_failing = Reading("journal_failing", "1 while the journal cannot be used")
pool_demand = Reading("pool_demand_cores", "The pool's share of the demand")
pool_supply = Reading("pool_supply_cores", "Cores of the pool's joined drones")
site_quota = Reading("site_quota_cores", "The most cores that the site may have")
pool_drones = Reading("pool_drones", "The pool's drones in each state")
pool_wait = Reading("pool_longest_wait_seconds", "Longest wait for a job to start")
pool_join = Reading("pool_longest_join_seconds", "Longest wait for a startd to join")
pool_limited = Reading("pool_limited", "1 while this keeps the pool from growing")

#: The counters that the rows of the catalogue name.
decision_counters = {
    name: Count(name, doc)
    for name, doc in (
        ("drones_returned_total", "Missing drones that came back in time"),
        ("releases_total", "Drones given up as missing from the overlay"),
        ("adoptions_total", "Jobs that were found instead of submitted"),
        ("strays_removed_total", "Duplicate, late and orphan jobs removed"),
        ("removals_refused_total", "Jobs that the schedd would not remove"),
    )
}

plugin_failures = Count("plugin_failures_total", "Calls to a plugin that failed")
plugin_drops = Count("plugin_notices_dropped_total", "Notices that a plugin never got")
_plugin_backlog = Reading("plugin_backlog", "Notices that wait for a plugin")
_failures = Count("command_failures_total", "Calls to HTCondor that failed")
_durations = Histogram(
    _PREFIX + "command_duration_seconds",
    "Duration of calls to HTCondor",
    buckets=[0.1, 0.5, 2, 10, 30, 120],
)


def watch_plugin(plugin: str, backlog: Callable[[], int]) -> None:
    """Create the series of one plugin. ``backlog`` counts its waiting notices."""
    plugin_failures.add(0, plugin=plugin)
    plugin_drops.add(0, plugin=plugin)
    _plugin_backlog.watch(backlog, plugin=plugin)


@contextmanager
def command(name: str, target: str) -> Iterator[None]:
    """Time a call to HTCondor, and count it if it raises a ``Failure``."""
    began, failed = now(), 0
    try:
        yield
    except Failure:
        failed = 1
        raise
    finally:
        _failures.add(failed, command=name, target=target)
        _durations.observe(_safe({"command": name, "target": target}), now() - began)

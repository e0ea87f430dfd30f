"""The settings as typed values, with their defaults.

Each field's comment begins with its YAML key, if it has one. All durations are in
seconds here, whatever unit the YAML uses. A *window* is a duration under ``grace``: how
long a problem has to last before we act on it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tardis.interfaces.executor import Executor

#: Command-line options by their name, without the dash. The value of a flag is None.
Options = Mapping[str, str | None]


@dataclass(frozen=True)
class Access:
    """How an adapter reaches HTCondor. ``BatchSystem`` and each site have the keys."""

    #: ``backend``: "tools" for the ``condor_*`` programs, or "bindings" for Python's.
    backend: str = "tools"
    #: ``timeout``: the seconds that one call to HTCondor may take.
    timeout: float = 120
    #: ``executor``: what runs the tools, for example over SSH. None runs them here.
    executor: Executor | None = None


@dataclass(frozen=True)
class OverlaySettings:
    """The section ``BatchSystem``, which describes the pool that the drones join."""

    #: ``backend``, ``timeout`` and ``executor``.
    access: Access = Access()
    #: ``max_age`` (minutes in the YAML): the seconds between queries of a collector.
    refresh: float = 60
    #: ``Sites[].drone_heartbeat_interval``: the longest of any site, in seconds.
    heartbeat: float = 60
    #: ``ratios``: ClassAd expressions by name. For a drone's slot, the smallest value
    #: is its utilisation and the largest is its allocation.
    ratios: Mapping[str, str] = field(default_factory=dict)
    #: ``options.pool``: the collectors to query. If empty, ``COLLECTOR_HOST`` is used.
    pools: tuple[str, ...] = ()
    #: ``options.constraint``: a ClassAd expression that selects slots. None if not set.
    constraint: str | None = None
    #: The rest of ``options``, as far as we pass them on to ``condor_status``.
    options: Options = field(default_factory=dict)
    #: ``mass_absence``: if more than this fraction of the drones go missing together,
    #: we treat that like a restart of the collector. None if it is ``off``.
    mass_absence: float | None = 0.5
    #: ``grace.absence``: the seconds that a drone may be missing from a trusted
    #: collector.
    absence: float = 900
    #: ``grace.collector_warmup``: the seconds that a collector has to run before it is
    #: trusted. A younger collector may not have heard from every startd yet.
    collector_warmup: float = 3600
    #: ``grace.join``: the seconds that a running drone may take to show its first slot
    #: ad. None if it is ``off``.
    join: float | None = None
    #: ``grace.limit``: the seconds that a drone may be missing from collectors that
    #: answer, whether they are trusted or not. None if it is ``off``.
    limit: float | None = 18000
    #: ``Plugins.SqliteRegistry.db_file``. None without that plugin.
    registry: Path | None = None

    @property
    def longest_call_gap(self) -> float:
        """The most seconds that we expect between TARDIS's calls about one drone.

        TARDIS asks once per heartbeat. The rest is a margin for a slow site.
        """
        return 2 * self.heartbeat + 30


class ScheddAddress(NamedTuple):
    """Where to find the schedd to which a machine type's jobs are submitted."""

    #: ``SubmitOptions.remote`` or ``SubmitOptions.name``: the schedd's ``Name``. None
    #: for the schedd that HTCondor's own configuration names.
    name: str | None = None
    #: ``SubmitOptions.pool``: the collector that knows the schedd. None for the
    #: collector that HTCondor's own configuration names.
    pool: str | None = None


@dataclass(frozen=True)
class MachineType:
    """One kind of drone at a site."""

    #: Its entry in ``MachineTypes``. The keys below call this name TYPE.
    name: str
    #: ``MachineTypeConfiguration.TYPE.jdl``: the template of the submit description.
    jdl: Path
    #: ``MachineMetaData.TYPE``: ``Cores``, and optionally ``Memory`` and ``Disk`` (GB).
    meta_data: Mapping[str, float]
    #: ``MachineTypeConfiguration.TYPE.SubmitOptions``, without those that we drop.
    submit_options: Options = field(default_factory=dict)
    #: The schedd that the submit options name.
    schedd: ScheddAddress = field(default_factory=ScheddAddress)


@dataclass(frozen=True)
class BackoffSettings:
    """A site's ``backoff``, which slows down submits while drones keep breaking."""

    #: ``backoff.after``: the number of broken drones in a row that starts a backoff.
    after: int = 5
    #: ``backoff.initial``: the first wait between submits, in seconds. It then doubles.
    initial: float = 60
    #: ``backoff.maximum``: the longest wait between submits, in seconds.
    maximum: float = 1800


@dataclass(frozen=True)
class SiteSettings:
    """The section that has a site's name, together with its entry in ``Sites``."""

    #: ``Sites[].name``.
    name: str
    #: ``MachineTypes``, by name.
    machine_types: Mapping[str, MachineType] = field(default_factory=dict)
    #: ``backend``, ``timeout`` and ``executor``.
    access: Access = Access()
    #: ``Sites[].quota``: the most cores that the site may have. Infinite for no limit.
    quota: float = math.inf
    #: ``Sites[].drone_heartbeat_interval``: the seconds between TARDIS's calls about
    #: one drone.
    heartbeat: float = 60
    #: ``max_age`` (minutes in the YAML): the seconds between queries of the queue. It
    #: is cut down to the heartbeat, but is never shorter than ``bulk_delay``.
    refresh: float = 60
    #: ``bulk_size``: the largest number of jobs in one submit or removal.
    bulk_size: int = 100
    #: ``bulk_delay``: the seconds to wait for more jobs before a bulk is sent.
    bulk_delay: float = 1
    #: ``orphans``: "report" or "remove". An orphan is a job that has this site's tag,
    #: but whose drone TARDIS does not know.
    orphans: str = "report"
    #: ``grace.absence``: the seconds that a job may be missing from the queue.
    absence: float = 120
    #: ``grace.held``: the seconds that a job may be held, or may keep failing.
    held: float = 300
    #: ``grace.suspended``: the seconds that a job may stay suspended by others.
    suspended: float = 300
    #: ``grace.removal``: the seconds that a removed job may stay in the queue before we
    #: force it out. None if it is ``off``.
    removal: float | None = 3600
    #: ``grace.orphan``: the seconds before ``orphans: remove`` removes an orphan.
    orphan: float = 600
    #: ``grace.start``: the seconds that jobs may wait while none starts, before our
    #: pool factory closes their pool. None if it is ``off``.
    start: float | None = None
    #: ``backoff``. None if it is ``off``.
    backoff: BackoffSettings | None = BackoffSettings()
    #: ``backoff.lifetime``: a drone that has run for this many seconds is not broken.
    #: It also decides which drones get a post-mortem, so it has a value even if the
    #: backoff is off.
    lifetime: float = 600
    #: ``Plugins.SqliteRegistry.db_file``. None without that plugin.
    registry: Path | None = None

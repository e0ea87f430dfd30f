"""The settings and their defaults. A window that is off is ``None``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tardis.interfaces.executor import Executor

#: command-line options without their dash; a flag has no value
Options = Mapping[str, str | None]


@dataclass(frozen=True)
class Access:
    """How an adapter reaches HTCondor"""

    backend: str = "tools"
    timeout: float = 120
    executor: Executor | None = None


@dataclass(frozen=True)
class OverlaySettings:
    access: Access = Access()
    refresh: float = 60
    #: the longest ``drone_heartbeat_interval`` of any site
    heartbeat: float = 60
    ratios: Mapping[str, str] = field(default_factory=dict)
    #: the collectors of ``options.pool``; none means those of ``COLLECTOR_HOST``
    pools: tuple[str, ...] = ()
    constraint: str | None = None
    #: what else of ``options`` goes to ``condor_status``
    options: Options = field(default_factory=dict)
    mass_absence: float | None = 0.5
    absence: float = 900
    collector_warmup: float = 3600
    join: float | None = None
    limit: float | None = 18000
    registry: Path | None = None

    @property
    def longest_lull(self) -> float:
        """Seconds between TARDIS's questions about a drone, if its site is slow"""
        return 2 * self.heartbeat + 30


class ScheddAddress(NamedTuple):
    """With neither field, the schedd that HTCondor's own configuration names"""

    name: str | None = None
    pool: str | None = None


@dataclass(frozen=True)
class MachineType:
    name: str
    jdl: Path
    meta_data: Mapping[str, float]
    submit_options: Options = field(default_factory=dict)
    schedd: ScheddAddress = field(default_factory=ScheddAddress)


@dataclass(frozen=True)
class BackoffSettings:
    after: int = 5
    initial: float = 60
    maximum: float = 1800


@dataclass(frozen=True)
class SiteSettings:
    name: str
    machine_types: Mapping[str, MachineType] = field(default_factory=dict)
    access: Access = Access()
    heartbeat: float = 60
    refresh: float = 60
    bulk_size: int = 100
    bulk_delay: float = 1
    orphans: str = "report"
    absence: float = 120
    held: float = 300
    removal: float | None = 3600
    orphan: float = 600
    start: float | None = None
    backoff: BackoffSettings | None = BackoffSettings()
    #: ``backoff.lifetime``, which also says what gets a post-mortem without a backoff
    lifetime: float = 600
    registry: Path | None = None

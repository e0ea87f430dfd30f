"""What the site adapters of one configuration share.

TARDIS makes one adapter per site and machine type, and they know nothing of each
other. Here they find the one queue of their schedd, and the one desk of their site.
"""

from collections.abc import Hashable
from typing import ClassVar

from .. import condor, metrics
from ..condor.commands import place
from ..settings import MachineType, SiteSettings
from .census import Census
from .desk import Desk
from .queue import Queue


def schedd_key(settings: SiteSettings, machine_type: MachineType) -> Hashable:
    """Equal for machine types that one query can serve"""
    access = settings.access
    return access.backend, access.timeout, place(access.executor), machine_type.schedd


class Plant:
    _current: ClassVar["Plant | None"] = None

    def __init__(self, config: object):
        self._config = config
        self._members: set[tuple[str, str]] = set()
        self._queues: dict[Hashable, Queue] = {}
        self._sites: dict[str, tuple[Census, dict[Hashable, Desk]]] = {}

    @classmethod
    def join(cls, config: object, settings: SiteSettings, name: str) -> Desk:
        """The desk for a machine type. Another configuration, or the same adapter a
        second time, means that a program has started TARDIS anew."""
        plant, member = cls._current, (settings.name, name)
        if plant is None or plant._config is not config or member in plant._members:
            for queue in plant._queues.values() if plant else ():
                queue.refresher.retire()
            plant = cls._current = cls(config)
        plant._members.add(member)
        return plant._desk(settings, settings.machine_types[name])

    def _desk(self, settings: SiteSettings, machine_type: MachineType) -> Desk:
        key = schedd_key(settings, machine_type)
        if key not in self._queues:
            schedd = condor.connect_schedd(settings.access, machine_type.schedd)
            self._queues[key] = Queue(schedd, settings.refresh)
        census, desks = self._sites.setdefault(
            settings.name, (Census(has_registry=settings.registry is not None), {})
        )
        if key not in desks:
            desks[key] = Desk(settings, census, self._queues[key])
            ledgers = [desk.ledger for desk in desks.values()]
            metrics.in_grace.watch(
                lambda: sum(ledger.in_grace for ledger in ledgers),
                side="site",
                site=settings.name,
            )
            metrics.orphans.watch(
                lambda: sum(len(ledger.strays.orphans) for ledger in ledgers),
                site=settings.name,
            )
            metrics.hidden_jobs.watch(
                lambda: sum(desk.hidden_jobs for desk in desks.values()),
                site=settings.name,
            )
        return desks[key]

"""One query per schedd per refresh, for all sites and machine types that use it"""

import asyncio
from collections.abc import Collection, Mapping
from typing import Protocol

from .. import metrics
from ..condor.classads import merged
from ..condor.interface import HiddenJobs, Schedd, Scope
from ..pacing import Outage, Refresher, now
from .snapshot import Snapshot


class Reader(Protocol):
    site: str

    async def prepare(self) -> None: ...

    def scope(self) -> Scope: ...

    def observe(self, snapshot: Snapshot) -> None: ...

    def outage(self) -> None: ...

    def miss_hidden(self, job_ids: Collection[str]) -> None: ...


class Queue:
    def __init__(self, schedd: Schedd, refresh: float):
        self.schedd = schedd
        self._readers: list[Reader] = []
        outage = Outage(
            f"query the schedd {schedd.label}",
            "Drones keep their state, and none is submitted",
            refresh,
        )
        self.refresher = refresher = Refresher(self._fetch, refresh, outage)
        metrics.answer_age.watch(
            lambda: now() - refresher.answered, daemon="schedd", target=schedd.label
        )

    def subscribe(self, reader: Reader, refresh: float) -> None:
        self._readers.append(reader)
        refresher = self.refresher
        refresher.interval = refresher.outage.interval = min(
            refresher.interval, refresh
        )

    async def _fetch(self) -> None:
        readers = list(self._readers)
        for reader in readers:
            await reader.prepare()
        scopes = [reader.scope() for reader in readers]
        scope = Scope(
            tuple(site for scope in scopes for site in scope.sites),
            merged(stretch for scope in scopes for stretch in scope.untagged),
            any(scope.names for scope in scopes),
        )
        began = now()
        hidden: Mapping[str, Collection[str]] = {}
        try:
            jobs = await self.schedd.queue(scope)
        except HiddenJobs as partial:
            jobs, hidden = partial.answer, partial.hidden
        except Exception:
            for reader in readers:
                reader.outage()
            raise
        snapshot = Snapshot(jobs, scope, began, now())
        for reader in readers:
            await asyncio.sleep(0)
            if reader.site in hidden:
                reader.miss_hidden(hidden[reader.site])
            else:
                reader.observe(snapshot)

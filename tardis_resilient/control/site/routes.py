"""Which schedd serves which machine type."""

from collections.abc import Hashable
from itertools import chain, count

from ... import condor
from ...condor.interface import Schedd
from ...host.executors import place
from ...settings import MachineType, SiteSettings


class Routes:
    def __init__(self) -> None:
        self._schedds: dict[Hashable, Schedd] = {}

    def schedd_for(self, site: SiteSettings, machine_type: MachineType) -> Schedd:
        """Return the same object for all machine types that one query can serve.

        Each schedd gets a label of its own, which names it in logs, metrics and the
        core.
        """
        access, address = site.access, machine_type.schedd
        key = access.backend, access.timeout, place(access.executor), address
        if key not in self._schedds:
            schedd = condor.connect_schedd(access, address)
            taken = {other.label for other in self._schedds.values()}
            longer = f"{schedd.label} ({address.pool or f'for {site.name}'})"
            labels = chain((schedd.label, longer), (f"{longer} {n}" for n in count(2)))
            schedd.label = next(label for label in labels if label not in taken)
            self._schedds[key] = schedd
        return self._schedds[key]

"""What holds for a whole site, whichever schedd its machine types use. No I/O."""

from collections import deque

#: seconds from our last word on a drone until the registry has surely dropped it
_REGISTRY_LAG = 60


class Census:
    def __init__(self, *, has_registry: bool):
        #: drones that TARDIS has or lately had; the jobs of any other are orphans
        self.known: set[str] = set()
        self._has_registry = has_registry
        self._holders: dict[str, str] = {}
        self._leaving: deque[tuple[float, str]] = deque()

    def claim(self, job_id: str, uuid: str) -> bool:
        """Whether the drone can be told this job id.

        The registry holds an id once per site, and a second holder ends TARDIS.
        That happens when ids start again, or when two schedds serve one site.
        """
        return not self._has_registry or self._holders.setdefault(job_id, uuid) == uuid

    def leave(self, uuid: str, now: float) -> None:
        if self._has_registry:
            self._leaving.append((now + _REGISTRY_LAG, uuid))

    def expire(self, now: float) -> None:
        left = set()
        while self._leaving and self._leaving[0][0] <= now:
            left.add(self._leaving.popleft()[1])
        if left:
            self._holders = {i: u for i, u in self._holders.items() if u not in left}

"""Which jobs a query of a schedd asks for, and the answer to such a query.

Our own jobs are selected by their site tag. Jobs from TARDIS's stock adapter have no
tags, so they are selected by ranges of cluster ids. A range can also hold the jobs of
other people.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from .ads import Job, cluster_of

#: The first and the last ``ClusterId`` of a stretch of the queue.
Stretch = tuple[int, int]
EVERYWHERE: Stretch = (0, 2**40)


@dataclass(frozen=True)
class Scope:
    """The jobs to ask for. Copies by a JobRouter or the grid universe are left out."""

    #: All jobs that are tagged with one of these sites.
    sites: tuple[str, ...]
    #: All jobs without tags in these stretches.
    untagged: tuple[Stretch, ...] = ()
    #: Whether to fill in ``Job.named``, which can take a second query.
    names: bool = False

    def covers(self, job_id: str | None) -> bool:
        """Return whether an untagged job with this id is asked for. None is any id."""
        if job_id is None:
            return EVERYWHERE in self.untagged
        cluster = cluster_of(job_id)
        return any(first <= cluster <= last for first, last in self.untagged)


def union(scopes: list[Scope]) -> Scope:
    return Scope(
        sites=tuple(site for scope in scopes for site in scope.sites),
        untagged=merged(stretch for scope in scopes for stretch in scope.untagged),
        names=any(scope.names for scope in scopes),
    )


def merged(parts: Iterable[Stretch], most: int = 8) -> tuple[Stretch, ...]:
    """Return at most ``most`` stretches that cover all parts.

    Only the widest gaps between the parts are left out, to keep the constraint short.
    """
    ordered = sorted(set(parts))
    if not ordered:
        return ()
    gaps, reach = [], ordered[0][1]
    for first, last in ordered:
        if first > reach + 1:
            gaps.append((reach, first))
        reach = max(reach, last)
    widest = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: most - 1])
    edges = [ordered[0][0], *(edge for gap in widest for edge in gap), reach]
    return tuple(zip(edges[::2], edges[1::2], strict=True))


def around(job_ids: Iterable[str]) -> tuple[Stretch, ...]:
    """Return a few stretches that hold all these jobs."""
    return merged((cluster, cluster) for cluster in set(map(cluster_of, job_ids)))


class QueueAnswer:
    """A schedd's answer to one query, indexed so that each drone can find its jobs."""

    def __init__(self, ads: Iterable[Job], scope: Scope, began: float, ended: float):
        self.scope = scope
        #: When the query began and ended, on our clock.
        self.began, self.ended = began, ended
        #: One tagged job of each drone, by uuid, and the further jobs of the few drones
        #: that have more. A list for each drone would cost 5% more memory.
        self.tagged: dict[str, Job] = {}
        self.further: dict[str, list[Job]] = {}
        #: The jobs without tags, by job id.
        self.untagged: dict[str, Job] = {}
        #: The jobs without tags that name a drone, by that drone's uuid.
        self.named: dict[str, Job] = {}
        for ad in ads:
            if ad.uuid is not None:
                if self.tagged.setdefault(ad.uuid, ad) is not ad:
                    self.further.setdefault(ad.uuid, []).append(ad)
            else:
                self.untagged[ad.id] = ad
                if ad.named is not None:
                    self.named.setdefault(ad.named, ad)

    def tagged_for(self, uuid: str) -> list[Job]:
        """Return all jobs that have this drone's tag."""
        first = self.tagged.get(uuid)
        return [] if first is None else [first, *self.further.get(uuid, ())]

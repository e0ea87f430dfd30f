"""Which jobs a query of a schedd is about"""

from collections.abc import Iterable
from dataclasses import dataclass

from .ads import cluster_of

#: first and last ``ClusterId`` of a stretch of the queue
Stretch = tuple[int, int]
EVERYWHERE: Stretch = (0, 2**40)


@dataclass(frozen=True)
class Scope:
    """It never holds a copy of a job, as the JobRouter or grid universe makes it"""

    #: all jobs that are tagged with one of these sites
    sites: tuple[str, ...]
    #: all jobs without tags in these stretches
    untagged: tuple[Stretch, ...] = ()
    #: whether to fill in ``Job.named``, which can take a second query
    names: bool = False

    def covers(self, job_id: str | None) -> bool:
        """Whether it holds the untagged job with this id, or else all of them"""
        if job_id is None:
            return EVERYWHERE in self.untagged
        cluster = cluster_of(job_id)
        return any(first <= cluster <= last for first, last in self.untagged)


def union(scopes: list[Scope]) -> Scope:
    return Scope(
        tuple(site for scope in scopes for site in scope.sites),
        merged(stretch for scope in scopes for stretch in scope.untagged),
        any(scope.names for scope in scopes),
    )


def merged(parts: Iterable[Stretch], most: int = 8) -> tuple[Stretch, ...]:
    """At most this many stretches that cover all ``parts``, split at the widest gaps"""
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
    """A few stretches that hold all these jobs"""
    return merged((cluster, cluster) for cluster in set(map(cluster_of, job_ids)))

"""What each gauge reads from the core at the moment of a scrape"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product

from ..core.job.site import Site
from ..core.job.tracker import JobTracker
from ..core.orders import OrderKind, Orders
from ..core.startd.tracker import StartdTracker
from ..pacing import Refresher, now
from . import counters, metrics


def watch_site(
    site: Site, trackers: Sequence[JobTracker], hidden_jobs: Callable[[], int]
) -> None:
    counters.start_site_series(site.name)
    metrics.in_grace.watch(
        lambda: sum(t.in_grace for t in trackers), side="site", site=site.name
    )
    metrics.orphans.watch(
        lambda: sum(len(t.strays.orphans) for t in trackers), site=site.name
    )
    metrics.hidden_jobs.watch(hidden_jobs, site=site.name)
    for name, backoff in site.backoffs.items():
        pause = partial(getattr, backoff, "pause")
        metrics.backoff.watch(pause, site=site.name, machine_type=name)


def watch_pauses(orders: Orders, sites: Iterable[str]) -> None:
    def paused(kind: OrderKind, site: str) -> int:
        return int(orders.paused(kind, site))

    for site, kind in product(sites, (OrderKind.SUBMITS, OrderKind.SHUTDOWNS)):
        metrics.paused.watch(partial(paused, kind, site), site=site, what=kind.value)


def watch_schedd(label: str, refresher: Refresher) -> None:
    metrics.answer_age.watch(
        lambda: now() - refresher.answered, daemon="schedd", target=label
    )


def watch_overlay(tracker: StartdTracker, sites: Iterable[str]) -> None:
    metrics.in_grace.watch(lambda: tracker.in_grace(now()), side="overlay", site="")
    for site in sites:
        _watch_releases(tracker, site)


def _watch_releases(tracker: StartdTracker, site: str) -> None:
    def kept_for() -> list[float]:
        return list(tracker.inquiries.kept(site, now()))

    counters.start_overlay_series(site)
    metrics.kept.watch(lambda: len(kept_for()), site=site)
    metrics.longest_kept.watch(lambda: max(kept_for(), default=0), site=site)


def watch_collector(
    address: str, tracker: StartdTracker, answered: Callable[[], float]
) -> None:
    trust = tracker.collectors[address].trust
    doubt_until = tracker.roll_call.mass_absence.doubt_until
    metrics.collector_age.watch(lambda: trust.age(now()), collector=address)
    metrics.collector_trusted.watch(
        lambda: int(trust.trusted(now()) and now() >= doubt_until()),
        collector=address,
    )
    metrics.answer_age.watch(
        lambda: now() - answered(), daemon="collector", target=address
    )


def forget_collector(address: str) -> None:
    metrics.collector_age.forget(collector=address)
    metrics.collector_trusted.forget(collector=address)
    metrics.answer_age.forget(daemon="collector", target=address)

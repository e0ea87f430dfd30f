"""What each gauge reads from the core at the moment of a scrape."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product

from ..clock import now
from ..core.census import STATES
from ..core.job.site import Site
from ..core.job.tracker import JobTracker
from ..core.orders import OrderKind, Orders
from ..core.startd.tracker import StartdTracker
from ..journal.pools import Pool
from ..pacing import Refresher
from . import counters, metrics


def watch_site(site: Site, trackers: Sequence[JobTracker]) -> None:
    """Add a site's series. The site has one tracker for each of its schedds."""

    def total(of_tracker: Callable[[JobTracker], int]) -> Callable[[], int]:
        return lambda: sum(map(of_tracker, trackers))

    counters.start_site_series(site.name)
    metrics.in_grace.watch(
        total(JobTracker.count_in_grace), side="site", site=site.name
    )
    metrics.orphans.watch(total(lambda t: len(t.unwanted.orphans)), site=site.name)
    metrics.hidden_jobs.watch(total(lambda t: len(t.hidden.drones)), site=site.name)
    for name, backoff in site.backoffs.items():
        delay = partial(getattr, backoff, "delay")
        metrics.backoff.watch(delay, site=site.name, machine_type=name)


def watch_pool(
    name: tuple[str, str], describe: Callable[[], Pool], limits: Iterable[str]
) -> None:
    """Add the figures that ``status`` shows of one machine type at one site."""

    def drones(state: str) -> int:
        return (describe().drones or {}).get(state, 0)

    def limited(by: str) -> int:
        return int(describe().limited_by == by)

    pool = {"site": name[0], "machine_type": name[1]}
    metrics.site_quota.watch(lambda: describe().quota, site=name[0])
    metrics.pool_demand.watch(lambda: describe().demand, **pool)
    metrics.pool_supply.watch(lambda: describe().supply, **pool)
    metrics.pool_wait.watch(lambda: describe().longest_wait_seconds or 0, **pool)
    metrics.pool_join.watch(lambda: describe().longest_join_seconds or 0, **pool)
    for state in STATES:
        metrics.pool_drones.watch(partial(drones, state), state=state, **pool)
    for kind in limits:
        metrics.pool_limited.watch(partial(limited, kind), by=kind, **pool)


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
    def drones_kept(site: str) -> int:
        return len(list(tracker.payload_check.kept_for(site, now())))

    def longest_kept(site: str) -> float:
        return max(tracker.payload_check.kept_for(site, now()), default=0)

    metrics.in_grace.watch(
        lambda: tracker.count_in_grace(now()), side="overlay", site=""
    )
    for site in sites:
        counters.start_overlay_series(site)
        metrics.kept.watch(partial(drones_kept, site), site=site)
        metrics.longest_kept.watch(partial(longest_kept, site), site=site)


def watch_collector(
    address: str, tracker: StartdTracker, last_answer: Callable[[], float]
) -> None:
    def can_show_absence() -> int:
        held_off = now() < tracker.rounds.mass_absence.hold_off_until()
        return int(tracker.collectors.get(address).is_trusted(now()) and not held_off)

    metrics.collector_trusted.watch(can_show_absence, collector=address)
    metrics.collector_age.watch(
        lambda: tracker.collectors.get(address).age.at(now()), collector=address
    )
    metrics.answer_age.watch(
        lambda: now() - last_answer(), daemon="collector", target=address
    )


def forget_collector(address: str) -> None:
    metrics.collector_age.forget(collector=address)
    metrics.collector_trusted.forget(collector=address)
    metrics.answer_age.forget(daemon="collector", target=address)

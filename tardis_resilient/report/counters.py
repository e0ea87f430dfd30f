"""The counter that each decision raises"""

from collections import Counter
from collections.abc import Sequence

from ..core.outcome import Decision
from ..core.reasons import Reason
from . import metrics

#: with its labels beside ``site``
_SITE_COUNTERS = {
    Reason.ADOPTED: (metrics.adoptions, {}),
    Reason.BACK_IN_QUEUE: (metrics.returned, {"side": "site"}),
    Reason.REMOVAL_REFUSED: (metrics.refusals, {}),
    Reason.DUPLICATE: (metrics.strays_removed, {"kind": "duplicate"}),
    Reason.LATE: (metrics.strays_removed, {"kind": "late"}),
    Reason.ORPHAN: (metrics.strays_removed, {"kind": "orphan"}),
}


def count(decisions: Sequence[Decision]) -> None:
    for (reason, site), amount in Counter(
        (d.reason, d.site) for d in decisions
    ).items():
        if reason in _SITE_COUNTERS:
            counter, labels = _SITE_COUNTERS[reason]
            counter.add(amount, site=site, **labels)
        elif reason is Reason.BACK_IN_OVERLAY:
            count_overlay_returns(amount)


def count_overlay_returns(amount: int) -> None:
    metrics.returned.add(amount, side="overlay", site="")


def start_series(site: str) -> None:
    for counter, labels in _SITE_COUNTERS.values():
        counter.add(0, site=site, **labels)

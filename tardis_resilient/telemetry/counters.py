"""The counter that each decision raises"""

from collections import Counter
from collections.abc import Sequence

from ..core.model.decision import Decision
from ..core.model.drone import StartdPhase
from ..core.model.reasons import Reason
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
#: the label ``reason`` of a release, unless it is one of the two below
_RELEASES = {
    Reason.RELEASED: "absence",
    Reason.RELEASED_UNJOINED: "join",
    Reason.RELEASED_AT_LIMIT: "limit",
}
_IN_OWNER, _SILENT = "owner", "silent_schedd"


def count(decisions: Sequence[Decision]) -> None:
    for (reason, site), amount in Counter(
        (d.reason, d.site) for d in decisions
    ).items():
        if reason in _SITE_COUNTERS:
            counter, labels = _SITE_COUNTERS[reason]
            counter.add(amount, site=site, **labels)
        elif reason is Reason.BACK_IN_OVERLAY:
            count_overlay_returns(amount)
    for (label, site), amount in Counter(
        (_kind_of_release(d), d.site)
        for d in decisions
        if d.after is StartdPhase.RELEASED
    ).items():
        metrics.releases.add(amount, site=site, reason=label)


def _kind_of_release(decision: Decision) -> str:
    if decision.evidence["silent"]:
        return _SILENT
    return _IN_OWNER if decision.evidence["in_owner"] else _RELEASES[decision.reason]


def start_release_series(site: str) -> None:
    for label in (*_RELEASES.values(), _IN_OWNER, _SILENT):
        metrics.releases.add(0, site=site, reason=label)


def count_overlay_returns(amount: int) -> None:
    metrics.returned.add(amount, side="overlay", site="")


def start_series(site: str) -> None:
    for counter, labels in _SITE_COUNTERS.values():
        counter.add(0, site=site, **labels)

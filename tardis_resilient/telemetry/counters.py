"""Counts the core's decisions, with the counter and the labels of the catalogue."""

from collections import Counter
from collections.abc import Sequence

from ..core.model.decision import Decision
from . import metrics
from .catalogue import OVERLAY, ROWS, SITE, Row

#: The counter of the drones that we give up.
_GIVEN_UP = "releases_total"
#: Values of that counter's label ``reason`` that replace the value in the catalogue.
_SILENT_SCHEDD = "silent_schedd"
_IN_OWNER = "owner"


def count(decisions: Sequence[Decision]) -> None:
    """Count the decisions that followed from one event."""
    amounts = Counter(
        (decision.reason, decision.site, _special_reason(decision))
        for decision in decisions
        if ROWS[decision.reason].counter and not decision.changes_status_or_intent
    )
    for (reason, site, special_reason), amount in amounts.items():
        _add(ROWS[reason], amount, site, special_reason)


def start_site_series(site: str) -> None:
    """Create the site adapter's series at 0, so that their first step shows."""
    for row in ROWS.values():
        if row.adapter == SITE:
            _add(row, 0, site)


def start_overlay_series(site: str) -> None:
    """Create the batch-system adapter's series for the drones of one site, at 0."""
    for row in ROWS.values():
        if row.adapter == OVERLAY:
            for special_reason in (None, _SILENT_SCHEDD, _IN_OWNER):
                _add(row, 0, site, special_reason)


def _special_reason(decision: Decision) -> str | None:
    """Return the label for a drone that was given up in an unusual way, else None."""
    if decision.evidence.get("silent"):
        return _SILENT_SCHEDD
    return _IN_OWNER if decision.evidence.get("in_owner") else None


def _add(row: Row, amount: int, site: str, special_reason: str | None = None) -> None:
    if row.counter is None:
        return
    labels = {"site": site, **row.labels}
    if row.counter == _GIVEN_UP and special_reason is not None:
        labels["reason"] = special_reason
    metrics.decision_counters[row.counter].add(amount, **labels)

"""The catalogue of reasons, and the texts that the log and ``why`` make of it."""

import inspect
import logging
import re
import subprocess
import sys

import pytest

from tardis_resilient.core.model.decision import Decision, Evidence
from tardis_resilient.core.model.drone import OverlayStatus, StartdPhase
from tardis_resilient.core.model.reasons import Cause, Reason, removal_text
from tardis_resilient.telemetry import catalogue, counters, metrics, phrases
from tardis_resilient.telemetry.catalogue import ROWS
from tardis_resilient.telemetry.log import DecisionLog
from tests.support.tardis import metric

#: The names that the texts can use beside the keys of the evidence.
FURTHER_NAMES = {
    name
    for line in phrases.__doc__.split("=\n")[1].splitlines()
    for name in re.findall(r"\w+", line[:24])
}


def given_up(uuid, **evidence):
    """Return the decisions on the phase and the status of a drone that is given up."""
    facts = {"status": "NOT_AVAILABLE", "window": 900, "in_owner": False, "silent": ()}
    phase = Decision(
        at=0,
        reason=Reason.RELEASED,
        drone=uuid,
        site="Catalogue",
        before=StartdPhase.SUSPECT,
        after=StartdPhase.RELEASED,
        evidence=facts | evidence,
    )
    status = phase._replace(
        before=OverlayStatus.AVAILABLE, after=OverlayStatus.NOT_AVAILABLE, evidence={}
    )
    return [phase, status]


def test_each_reason_has_exactly_one_row():
    """It reads the source too, because a dict silently keeps the last of two rows."""
    written = re.findall(r"Reason\.(\w+): Row", inspect.getsource(catalogue))
    assert sorted(written) == sorted(Reason.__members__)
    assert set(ROWS) == set(Reason)


def test_texts_use_only_known_names():
    texts = " ".join(row.text for row in ROWS.values())
    assert set(phrases.placeholders(texts)) <= {
        *Evidence.__annotations__,
        *FURTHER_NAMES,
    }


def test_rows_and_metrics_agree_on_the_counters():
    counted = [row for row in ROWS.values() if row.counter]
    assert {row.counter for row in counted} == set(metrics.decision_counters)
    assert all(row.adapter for row in counted)


def test_one_text_serves_the_log_and_why(caplog):
    decisions = given_up("a") + given_up("b") + given_up("c", silent=("s1", "s2"))
    DecisionLog().write(decisions)
    seen = "Missing from a trusted collector for 15m (grace.absence), now NotAvailable"
    done = (
        "We give up such a drone, and TARDIS shuts it down unless its ad or a payload"
        " shows first."
    )
    assert caplog.messages == [
        f"{seen}: a, b. {done}",
        f"{seen}: c. {done} The schedd s1, s2 gave no answer on payloads.",
    ]
    assert {(record.name, record.levelno) for record in caplog.records} == {
        ("cobald.runtime.tardis.resilient.overlay", logging.WARNING)
    }
    alone = phrases.fill(ROWS[Reason.RELEASED].text, decisions[0].evidence)
    assert alone == f"{seen}. {done}"


@pytest.mark.parametrize(
    ("label", "evidence"),
    [
        ("absence", {}),
        ("owner", {"in_owner": True}),
        ("silent_schedd", {"in_owner": True, "silent": ("s1",)}),
    ],
)
def test_drone_that_is_given_up_counts_once(label, evidence):
    def counts():
        total = metric("releases_total", site="Catalogue")
        return total, metric("releases_total", site="Catalogue", reason=label)

    counters.start_overlay_series("Catalogue")
    total, labelled = counts()
    counters.count(given_up("a", **evidence))
    assert counts() == (total + 1, labelled + 1)


def test_texts_in_remove_reason_stay():
    unwanted = (Reason.DUPLICATE, Reason.LATE, Reason.ORPHAN)
    assert [removal_text(reason) for reason in unwanted] == [
        "the drone has a better job",
        "TARDIS has given up the job's drone",
        "TARDIS does not know the job's drone",
    ]
    assert removal_text(Reason.CLEARED, Cause.EXITED) == "its job ended by itself"


def test_catalogue_loads_no_metrics_and_no_transport():
    program = """
import sys
import tardis_resilient.telemetry.catalogue, tardis_resilient.telemetry.phrases
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"aioprometheus", "asyncio", "asyncssh", "trio", "tardis", "cobald"}
    assert heavy.union(["tardis_resilient.condor"]).isdisjoint(loaded)

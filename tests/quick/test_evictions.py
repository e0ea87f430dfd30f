"""When a drain evicts a payload, and what ``drain`` says about that"""

import pytest

from tardis_resilient.condor.retirement import JobTimes, Payload, SlotTimes, evictions


def slot(number, left, vacate=600, age=0, drone="d", owner="ada"):
    payload = Payload(f"submit#{number}.0#1", f"{number}.0", owner, left, age)
    return SlotTimes(f"slot1_{number}@{drone}@node", "", 86400, vacate, payload)


def times(*slots, **job):
    """The keywords are what the schedd says of job 1.0"""
    known = {"age": 0, "has_own_vacate": "vacate" in job, "vacate": None}
    jobs = {"submit#1.0#1": JobTimes(**known | job)}
    return [(each.earliest, each.latest) for each in evictions(slots, jobs)]


@pytest.mark.parametrize(
    ("ad", "job", "seconds"),
    [
        (slot(1, 600), {}, 0),
        (slot(1, 601), {}, 1),
        (slot(1, 0, vacate=0), {}, 0),
        (slot(1, 900, age=1000), {"age": 1250}, 50),
        (slot(1, 900, age=1000), {"age": 3}, 300),
        (slot(1, 600), {"vacate": 10}, 590),
        (slot(1, 3600), {"vacate": 3000}, 600),
        (slot(1, 3600, vacate=None), {"vacate": 4000}, 0),
    ],
)
def test_payload_that_is_alone(ad, job, seconds):
    assert times(ad, **job) == [(seconds, seconds)]


def test_startd_puts_an_eviction_off_for_another_payload():
    assert times(slot(1, 100), slot(2, 3600)) == [(0, 100), (3000, 3000)]
    assert times(slot(1, 800), slot(2, 900)) == [(200, 300), (300, 300)]
    assert times(slot(1, 500), slot(2, 600)) == [(0, 0), (0, 0)]
    assert times(slot(1, 800), slot(2, 900), vacate=850)[0] == (0, 300)

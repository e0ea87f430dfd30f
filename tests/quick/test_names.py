"""The names that the commands take for a drone or a host"""

import pytest

from tardis_resilient.cli.names import resolve, spellings_of_host
from tardis_resilient.failures import Failure

ONE, OTHER, GONE = "topas-1a2b3c4d5e", "topas-1a9999999f", "topas-00000000aa"
SLOTS = [("slot1@glidein_7@wn1", OTHER), ("slot1@wn10", ONE), ("odd", ONE)]


@pytest.mark.parametrize(
    ("typed", "uuid"),
    [
        (f" {ONE.upper()}\n", ONE),
        ("Topas-1a2", ONE),
        ("1a9", OTHER),
        (f"slot1_3@{ONE}@wn1.example.org", ONE),
        ("slot1_3@glidein_7@WN1", OTHER),
        ("slot2@wn1", "slot2@wn1"),
        (f"slot1_3@{GONE.upper()}@wn1", GONE),
        ("2b3c", "2b3c"),
        (" ", ""),
    ],
)
def test_name(typed, uuid):
    assert resolve(typed, {ONE, OTHER}, SLOTS) == uuid


def test_name_that_fits_several_drones():
    with pytest.raises(Failure, match=f"fits several drones: {ONE}, {OTHER}"):
        resolve("topas-1a", {ONE, OTHER}, SLOTS)


HOSTS = {"wn1.a.org", "wn1", "wn10.a.org", "wn2.a.org", "wn2.b.org", "wn2", "10.0.0.1"}


@pytest.mark.parametrize(
    ("typed", "spellings"),
    [
        ("wn1", {"wn1", "wn1.a.org"}),
        (" WN1.A.org. ", {"wn1", "wn1.a.org"}),
        ("wn1.a", {"wn1", "wn1.a.org"}),
        ("wn10", {"wn10.a.org"}),
        # The bare wn2 may be the node in the other domain.
        ("wn2.b.org", {"wn2.b.org"}),
        ("wn1.b.org", set()),
        ("10.0.0.1", {"10.0.0.1"}),
        ("10.0", set()),
        ("wn", set()),
        ("", set()),
    ],
)
def test_spellings_of_a_host(typed, spellings):
    assert spellings_of_host(typed, HOSTS) == spellings


def test_short_name_of_two_hosts():
    with pytest.raises(Failure, match="fits several hosts"):
        spellings_of_host("wn2", HOSTS)

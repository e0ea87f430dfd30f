"""The names that the commands take for a drone"""

import pytest

from tardis_resilient.cli.names import resolve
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

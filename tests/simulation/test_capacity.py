"""Our factory delivers what TARDIS's does, and makes up for a site that is out"""

import pytest

from .capacity import CASES, DEMANDS, compare, total

pytestmark = pytest.mark.slow

SOME = [
    ("Dark", "capped"),
    ("Small quota, and a lull", "free"),
]
ALL = [(name, demand) for name in CASES for demand in DEMANDS]


@pytest.mark.parametrize(
    "histories",
    [SOME, pytest.param(ALL, marks=pytest.mark.matrix)],
    ids=["some", "all"],
)
def test_users_get_no_less_and_more_in_sum(histories):
    results = [compare(*history) for history in histories]
    for (name, demand), (theirs, ours) in zip(histories, results, strict=True):
        assert ours.delivered >= 0.95 * theirs.delivered, (name, demand)
        if demand == "capped" and CASES[name].site_is_out:
            assert theirs.of_cap < 0.6 and ours.of_cap >= 0.9, name
    theirs, ours = map(total, zip(*results, strict=True))
    assert ours.delivered > theirs.delivered
    assert ours.idle_share <= theirs.idle_share

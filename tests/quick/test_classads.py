"""Our literals against HTCondor's own parser and printer"""

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tardis_resilient.condor.classads import merged, parse_rows, quote
from tardis_resilient.condor.interface import parse_job_id
from tardis_resilient.failures import Failure
from tests.support.clock import run_virtually

texts = st.text(st.characters(codec="utf-8", min_codepoint=1)) | st.text(
    '"\\\t\n,][undefined01'
)


def rows(output, width):
    async def collect():
        return [row async for part in parse_rows(output, width) for row in part]

    return run_virtually(collect())


@given(texts)
def test_text_stays_text(text):
    assert classad2.ExprTree(quote(text)).eval() == text


@given(st.lists(st.tuples(texts, st.none() | st.integers(-(2**62), 2**62)), min_size=1))
def test_rows_are_read_as_written(table):
    lines = (f"{quote(t)}\t{'undefined' if n is None else n}\n" for t, n in table)
    assert rows("".join(lines), 2) == [list(row) for row in table]


def test_banners_are_skipped_and_garbled_rows_are_a_failure():
    assert rows('Welcome!\n\n1\terror\n2\treal("NaN")\n', 2) == [[1, None], [2, None]]
    with pytest.raises(Failure, match="garbled"):
        rows("1\t2\t3\n4\t5\n", 3)


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 9))))
def test_few_stretches_cover_all(parts):
    covered = merged((first, first + length) for first, length in parts)
    assert len(covered) <= 8
    for first, length in parts:
        assert any(a <= first and first + length <= b for a, b in covered)


def test_job_ids():
    assert [*map(parse_job_id, ("12.3", "12", 12, " 12.0 "))] == ["12.3", *["12.0"] * 3]
    for value in (
        None,
        "",
        "None.0",
        "root",
        "-all",
        "0",
        "1.2.3",
        "1.0 2.0",
        "\u0661",
    ):
        assert parse_job_id(value) is None

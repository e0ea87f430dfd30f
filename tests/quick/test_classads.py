"""Our literals against HTCondor's own parser, and its rows against our reader"""

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tardis_resilient.condor.classads import quote
from tardis_resilient.condor.transport.rows import RowFormat
from tardis_resilient.core.model.ads import parse_job_id
from tardis_resilient.core.model.scope import merged
from tardis_resilient.failures import Failure
from tardis_resilient.settings.expressions import is_expression
from tests.support.clock import run_virtually

texts = st.text(st.characters(codec="utf-8", min_codepoint=1)) | st.text(
    '"\\\t\n,][undefined01'
)


def read(table, width, before="", cut=None):
    """Print literals as the tools do with our formats, and read them again"""
    form = RowFormat(["x"] * width)
    formats = [text.replace("\\n", "\n") for text in form.arguments()[1::3]]
    output = "".join(
        pattern.replace("%V", field)
        for row in table
        for pattern, field in zip(formats, row, strict=True)
    )

    async def collect():
        chunks = form.parse(before + output[:cut])
        return [row async for chunk in chunks for row in chunk]

    return run_virtually(collect())


def literal(text):
    return '"' + text.replace('"', '\\"') + '"'


@given(texts.filter(lambda text: "\n" not in text))
def test_text_stays_text(text):
    ad = classad2.parseOne(f"x = {quote(text)}\n", classad2.ParserType.Old)
    assert ad.eval("x") == text


def test_expressions_are_in_the_old_syntax():
    assert is_expression(r'regexp("\d\\x \"", Name)')
    assert not any(map(is_expression, ["a b", "a) || (b", "(a", ""]))


@given(st.lists(st.tuples(texts, st.none() | st.integers(-(2**62), 2**62)), min_size=1))
def test_rows_are_read_as_written(table):
    printed = [(literal(t), "undefined" if n is None else str(n)) for t, n in table]
    assert read(printed, 2) == [list(row) for row in table]


def test_odd_row_among_many():
    odd = "a\n" * 30_000
    table = [["1", '"a"']] * 5000 + [["2", literal(odd)]] + [["3", '{ "\t",1 }']]
    assert read(table, 2) == [[1, "a"]] * 5000 + [[2, odd], [3, None]]


def test_banners_are_skipped_and_a_row_that_is_cut_is_a_failure():
    table = [("1", "error"), ("2", 'real("NaN")')]
    assert read(table, 2, before="Welcome!\n[3,4],\n") == [[1, None], [2, None]]
    assert read([], 2, before="[3,4],") == []
    with pytest.raises(Failure, match="garbled"):
        read([("1", "2"), ("3", "45")], 2, cut=-11)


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

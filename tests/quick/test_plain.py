"""The source passes its arguments plainly."""

import ast

import pytest

from tests.support.cli import ROOT


def starred_tuples(source):
    """Return the line of each argument such as the first of ``f(*(a, b), c)``."""
    return [
        argument.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call)
        for argument in node.args
        if isinstance(argument, ast.Starred) and isinstance(argument.value, ast.Tuple)
    ]


def test_starred_tuple_is_found():
    assert starred_tuples("f(*pair, (a, b))\nf(*(a, b), c)") == [2]


@pytest.mark.parametrize(
    "folder", ["tardis_resilient", "tests", "benchmarks", "examples"]
)
def test_no_call_unpacks_a_tuple_display(folder):
    """That form only saves lines, and hides which argument is which."""
    assert not [
        f"{file.relative_to(ROOT)}:{line}"
        for file in sorted((ROOT / folder).rglob("*.py"))
        for line in starred_tuples(file.read_text())
    ]

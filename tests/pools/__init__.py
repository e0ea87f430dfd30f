import pytest

on_both_backends = pytest.mark.parametrize("backend", ["tools", "bindings"])
#: ``ssh`` is the tools behind an SSH executor
on_every_path = pytest.mark.parametrize("backend", ["tools", "bindings", "ssh"])
with_bindings = pytest.mark.parametrize("backend", ["bindings"])
over_ssh = pytest.mark.parametrize("backend", ["ssh"])


def _first_and_in_the_matrix(first, *others):
    rest = (pytest.param(other, marks=pytest.mark.matrix) for other in others)
    return pytest.mark.parametrize("backend", [first, *rest])


#: for tests whose subject is not the back end: only ``scripts/test all`` tries the rest
also_with_bindings = _first_and_in_the_matrix("tools", "bindings")
also_on_every_path = _first_and_in_the_matrix("tools", "bindings", "ssh")

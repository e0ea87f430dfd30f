import pytest

on_both_backends = pytest.mark.parametrize("backend", ["tools", "bindings"])
#: ``ssh`` is the tools behind an SSH executor
on_every_path = pytest.mark.parametrize("backend", ["tools", "bindings", "ssh"])
with_bindings = pytest.mark.parametrize("backend", ["bindings"])
over_ssh = pytest.mark.parametrize("backend", ["ssh"])

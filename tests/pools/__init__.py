import pytest

on_both_backends = pytest.mark.parametrize("backend", ["tools", "bindings"])

import inspect
from contextlib import suppress

import pytest

from tardis_resilient import pacing
from tardis_resilient.testing.installation import NoHTCondor
from tardis_resilient.testing.processes import leave_root
from tests.support.clock import run_virtually


def pytest_configure():
    # Before any thread starts. If it fails, so does each test that needs a pool.
    with suppress(NoHTCondor):
        leave_root()


@pytest.fixture(autouse=True)
def no_unknown_transition(caplog):
    """The daemon only logs a transition that its tables lack. A test fails on it."""
    yield
    lines = [record.getMessage() for record in caplog.get_records("call")]
    assert [line for line in lines if line.startswith("Unknown transition")] == []


@pytest.fixture(autouse=True)
def no_bug_logged_yet():
    pacing._bug_log_limit._next.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "pools":
            item.add_marker("pool")
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if parameters.get("backend") == "bindings":
            item.add_marker("bindings")
        if parameters.get("backend") == "ssh":  # the tools are the same as without it
            item.add_marker("once")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """An ``async def`` test runs on the virtual clock"""
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    names = inspect.signature(test).parameters
    run_virtually(test(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True

from contextlib import suppress

import pytest

from tardis_resilient.testing.installation import NoHTCondor
from tardis_resilient.testing.processes import leave_root

pytest.register_assert_rewrite("tests.support")


def pytest_configure():
    # Before any thread starts. If it fails, so does each test that needs a pool.
    with suppress(NoHTCondor):
        leave_root()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "pools":
            item.add_marker("pool")

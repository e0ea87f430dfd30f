"""A blocking call that hangs is noticed. These tests use real threads and real time."""

import asyncio
import threading

import pytest

from tardis_resilient import blocking
from tardis_resilient.failures import Timeout


def test_read_that_hangs_is_left_behind():
    file_system = threading.Event()

    async def read():
        try:
            await blocking.run_with_timeout(file_system.wait, timeout=0.01, what="a.db")
        finally:
            file_system.set()

    with pytest.raises(Timeout, match=r"a\.db gave no answer"):
        asyncio.run(read())


def test_write_that_hangs_is_reported_and_awaited():
    file_system, seen = threading.Event(), []

    def on_hang(timeout):
        seen.append(str(timeout))
        file_system.set()

    write = blocking.run_to_the_end(
        lambda: file_system.wait(10),
        hung_after=0.5,
        on_hang=on_hang,
        check_every=0.01,
        on_check=lambda: seen.append("check"),
    )
    assert asyncio.run(write) is True
    assert seen.index("its file system does not answer") > 1


def test_error_of_the_call_reaches_the_caller():
    write = blocking.run_to_the_end(lambda: 1 / 0, hung_after=10, on_hang=pytest.fail)
    with pytest.raises(ZeroDivisionError):
        asyncio.run(write)

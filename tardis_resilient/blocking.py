"""Run a blocking call in a thread, and notice when the call hangs.

A call that reads or writes a file can hang for hours on a network file system, and
Python cannot cancel a thread. So a caller has two choices. After a read, it can stop
waiting and ignore the late result. After a write, it has to wait for the end, because
the write may still take effect and a second try could overtake it.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

from .clock import now
from .failures import Timeout
from .pacing import within

T = TypeVar("T")


async def run_with_timeout(call: Callable[[], T], *, timeout: float, what: str) -> T:
    """Return the result of ``call``, or raise ``Timeout`` and leave the thread behind.

    :param what: the name of the file, for the message of the ``Timeout``
    """
    return await within(timeout, asyncio.to_thread(call), what)


async def run_to_the_end(
    call: Callable[[], T],
    *,
    hung_after: float,
    on_hang: Callable[[Timeout], None],
    check_every: float | None = None,
    on_check: Callable[[], None] | None = None,
    executor: Executor | None = None,
) -> T:
    """Return the result of ``call``, however long the call takes.

    :param hung_after: the seconds after which the call counts as hung
    :param on_hang: is called at each check that finds the call hung
    :param check_every: the seconds between two checks; None for ``hung_after``
    :param on_check: is called first at each check that finds the call still running
    :param executor: the threads to use; None for those of the event loop
    """
    work = asyncio.get_running_loop().run_in_executor(executor, call)
    hung_at = now() + hung_after
    while True:
        await asyncio.wait([work], timeout=check_every or hung_after)
        if work.done():
            return work.result()
        if on_check is not None:
            on_check()
        if now() >= hung_at:
            on_hang(Timeout("its file system does not answer"))

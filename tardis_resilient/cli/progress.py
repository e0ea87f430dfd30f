"""Tell the operator on standard error what a slow command is waiting for.

The lines come from a thread, so they also appear while the main thread is blocked.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..wording import abbreviate, format_duration

_SECONDS_TO_FIRST_LINE = 3
_SECONDS_BETWEEN_LINES = 10
#: For each open ``waiting_for`` block, a function that returns its description.
_awaited: list[Callable[[], str]] = []


@contextmanager
def waiting_for(what: str | Callable[[], str]) -> Iterator[None]:
    """Name ``what`` in the progress lines for as long as the block runs.

    :param what: a description, or a function that returns the current description
    """
    describe = what if callable(what) else lambda: what
    _awaited.append(describe)
    try:
        yield
    finally:
        _awaited.remove(describe)


@contextmanager
def shown(*, as_json: bool) -> Iterator[None]:
    """Print progress lines for as long as the block runs.

    With ``--json``, print them only to a terminal. A program may read standard output
    and standard error as one stream, and the lines would spoil its JSON.
    """
    began, done = time.monotonic(), threading.Event()

    def print_lines() -> None:
        delay = _SECONDS_TO_FIRST_LINE
        while not done.wait(delay):
            if names := dict.fromkeys(describe() for describe in list(_awaited)):
                spent = format_duration(round(time.monotonic() - began))
                print(f"Waiting for {abbreviate(names)} ({spent})", file=sys.stderr)
                delay = _SECONDS_BETWEEN_LINES

    if sys.stderr.isatty() or not as_json:
        threading.Thread(target=print_lines, daemon=True).start()
    try:
        yield
    finally:
        done.set()

"""Tell on standard error what a command waits for, once that takes long"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..wording import abbreviate, format_duration

#: seconds until the first line, and between later ones
_FIRST, _EVERY = 3, 10
_awaited: list[Callable[[], str]] = []


@contextmanager
def waiting_for(what: str | Callable[[], str]) -> Iterator[None]:
    """:param what: a function, if it changes meanwhile"""
    _awaited.append(describe := what if callable(what) else lambda: what)
    try:
        yield
    finally:
        _awaited.remove(describe)


@contextmanager
def shown(*, for_a_program: bool) -> Iterator[None]:
    """A program may read both streams as one, so it gets none of this"""
    began, done = time.monotonic(), threading.Event()

    def tell() -> None:
        pause = _FIRST
        while not done.wait(pause):
            if names := dict.fromkeys(describe() for describe in list(_awaited)):
                spent = format_duration(round(time.monotonic() - began))
                print(f"Waiting for {abbreviate(names)} ({spent})", file=sys.stderr)
                pause = _EVERY

    if sys.stderr.isatty() or not for_a_program:
        threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        done.set()

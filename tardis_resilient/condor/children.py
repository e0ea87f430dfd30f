"""Child processes that end when they are told to, and at the latest with the daemon"""

import asyncio
import errno
import fcntl
import os
import signal
from contextlib import suppress
from typing import Any, BinaryIO

from ..failures import Refused

_PASSING = (errno.EAGAIN, errno.EBUSY, errno.ETXTBSY)


class Child:
    """A process in a group of its own, on a lifeline.

    COBalD does not handle SIGTERM, so no code of ours runs when the daemon ends.
    The lifeline is a pipe whose writing end only the daemon has. When that end is
    closed, for whatever reason, Linux kills the child's whole process group.
    """

    def __init__(self, process: asyncio.subprocess.Process, lifeline: BinaryIO):
        self.process, self._lifeline = process, lifeline

    @classmethod
    async def start(cls, *argv: str, **streams: Any) -> "Child":
        pauses = [0.5, 0.1]
        while True:
            try:
                return await cls._start_once(*argv, **streams)
            except OSError as error:
                if error.errno not in _PASSING or not pauses:
                    raise Refused(
                        f"cannot start {argv[0]}: {error.strerror}"
                    ) from error
            await asyncio.sleep(pauses.pop())

    @classmethod
    async def _start_once(cls, *argv: str, **streams: Any) -> "Child":
        its_end, our_end = os.pipe()
        try:
            process = await _create(
                *argv, start_new_session=True, pass_fds=[its_end], **streams
            )
            with suppress(ProcessLookupError):  # it has ended already
                fcntl.fcntl(its_end, fcntl.F_SETOWN, -process.pid)
            fcntl.fcntl(its_end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(its_end, fcntl.F_SETFL, os.O_ASYNC)
        except BaseException:
            os.close(our_end)
            raise
        finally:
            os.close(its_end)
        return cls(process, os.fdopen(our_end, "wb", buffering=0))

    def end(self) -> None:
        """Kill what is left of the process group"""
        self._lifeline.close()
        if self.process.returncode is None:  # it may have closed its own end
            _kill_group(self.process)


def _kill_group(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


async def _create(*argv: str, **options: Any) -> asyncio.subprocess.Process:
    """``create_subprocess_exec``, which cannot keep the daemon from ending"""
    starting = asyncio.ensure_future(asyncio.create_subprocess_exec(*argv, **options))
    try:
        await asyncio.wait([starting])
    except asyncio.CancelledError:
        # When all tasks are cancelled, asyncio waits for ever for the pipes that one
        # of its own was to connect. It has killed the process by then.
        if starting.cancel():
            asyncio.get_running_loop().call_later(0.2, starting.cancel)
        elif not starting.cancelled() and starting.exception() is None:
            _kill_group(starting.result())
        raise
    return starting.result()

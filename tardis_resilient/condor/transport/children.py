"""Child processes that end when they are told to, and at the latest with the daemon"""

import asyncio
import errno
import fcntl
import os
import signal
from contextlib import suppress
from io import FileIO
from typing import Any

from ...failures import Refused

_PASSING = (errno.EAGAIN, errno.EBUSY, errno.ETXTBSY)


class _Lifeline:
    """A pipe whose writing end only the daemon has. When that end is closed, for
    whatever reason, Linux kills the process group that the reading end names.

    COBalD does not handle SIGTERM, so no code of ours runs when the daemon ends.
    """

    def __init__(self) -> None:
        self.its_end, our_end = os.pipe()
        self._reading, self._writing = FileIO(self.its_end), FileIO(our_end, "w")

    def tie(self, group: int) -> None:
        with suppress(ProcessLookupError):  # it has ended already
            fcntl.fcntl(self._reading, fcntl.F_SETOWN, -group)
        fcntl.fcntl(self._reading, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self._reading, fcntl.F_SETFL, os.O_ASYNC)

    def cut(self) -> None:
        self._writing.close()
        self._reading.close()

    def untie(self) -> None:
        fcntl.fcntl(self._reading, fcntl.F_SETFL, 0)
        self.cut()


class Child:
    """A process in a group of its own, to be killed or released in the end"""

    def __init__(self, process: asyncio.subprocess.Process, lifeline: _Lifeline):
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
        lifeline = _Lifeline()
        try:
            process = await _create(
                *argv, start_new_session=True, pass_fds=[lifeline.its_end], **streams
            )
        except BaseException:
            lifeline.untie()
            raise
        lifeline.tie(process.pid)
        return cls(process, lifeline)

    def kill(self) -> None:
        """End the process, and all others of its group"""
        self._lifeline.cut()

    def abandon(self) -> None:
        """Kill the process and close its pipes, which nobody is going to read."""
        _close_pipes(self.process)
        self.kill()

    def release(self) -> None:
        """The process is done. What it has left in the background may go on."""
        self._lifeline.untie()


async def _create(*argv: str, **options: Any) -> asyncio.subprocess.Process:
    """``create_subprocess_exec``, which cannot keep the daemon from ending"""
    starting = asyncio.ensure_future(asyncio.create_subprocess_exec(*argv, **options))
    try:
        await asyncio.wait([starting])
    except asyncio.CancelledError:
        # Were we to cancel it, asyncio would kill the process, but not its group.
        starting.add_done_callback(_kill_group)
        # When all tasks are cancelled, asyncio waits for ever for the pipes that one
        # of its own was to connect. It has killed the process by then.
        asyncio.get_running_loop().call_later(0.5, starting.cancel)
        raise
    return starting.result()


def _kill_group(starting: "asyncio.Future[asyncio.subprocess.Process]") -> None:
    if not starting.cancelled() and starting.exception() is None:
        _close_pipes(starting.result())
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(starting.result().pid, signal.SIGKILL)


def _close_pipes(process: asyncio.subprocess.Process) -> None:
    """Close the pipes of a child process. asyncio has no public call for this, and
    cannot do it once its loop is closed."""
    process._transport.close()  # type: ignore[attr-defined]

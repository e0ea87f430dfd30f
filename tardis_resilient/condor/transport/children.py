"""Start child processes that can be killed, and that never outlive the COBalD daemon.

Each child gets a process group of its own, so that killing it also kills the processes
that it has started, such as the real tool behind a wrapper script.
"""

import asyncio
import errno
import fcntl
import os
import signal
from contextlib import suppress
from io import FileIO
from typing import Any

from ...failures import Refused

#: After these errors, a second try to start a process may succeed.
_TEMPORARY_ERRORS = (errno.EAGAIN, errno.EBUSY, errno.ETXTBSY)
#: The seconds to wait before each further try.
_RETRY_DELAYS = (0.1, 0.5)
#: The seconds for which the start of a process may go on after we were cancelled.
_START_GRACE = 0.5


class _Lifeline:
    """A pipe that makes Linux kill a process group when the daemon ends.

    COBalD does not handle SIGTERM, so no code of ours runs when the daemon ends. But
    Linux then closes the writing end of this pipe, which only the daemon has. The child
    has the reading end, which is set up to send SIGKILL to its group at that event.
    """

    def __init__(self) -> None:
        self.childs_end, our_end = os.pipe()
        self._reading, self._writing = FileIO(self.childs_end), FileIO(our_end, "w")

    def tie(self, group: int) -> None:
        """Have this process group killed when the writing end is closed."""
        with suppress(ProcessLookupError):  # The group has ended already.
            fcntl.fcntl(self._reading, fcntl.F_SETOWN, -group)
        fcntl.fcntl(self._reading, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self._reading, fcntl.F_SETFL, os.O_ASYNC)

    def cut(self) -> None:
        """Close the pipe, which kills the group if it is tied."""
        self._writing.close()
        self._reading.close()

    def untie(self) -> None:
        """Close the pipe without killing the group."""
        fcntl.fcntl(self._reading, fcntl.F_SETFL, 0)
        self.cut()


class Child:
    """A child process. Its owner has to call ``kill``, ``abandon`` or ``detach``."""

    def __init__(self, process: asyncio.subprocess.Process, lifeline: _Lifeline):
        self.process = process
        self._lifeline = lifeline

    @classmethod
    async def start(cls, *argv: str, **streams: Any) -> "Child":
        """Start a program, or raise ``Refused`` if it cannot be started."""
        delays = list(_RETRY_DELAYS)
        while True:
            try:
                return await cls._start_once(*argv, **streams)
            except OSError as error:
                if error.errno not in _TEMPORARY_ERRORS or not delays:
                    raise Refused(
                        f"cannot start {argv[0]}: {error.strerror}"
                    ) from error
            await asyncio.sleep(delays.pop(0))

    @classmethod
    async def _start_once(cls, *argv: str, **streams: Any) -> "Child":
        lifeline = _Lifeline()
        try:
            process = await _create(
                *argv, start_new_session=True, pass_fds=[lifeline.childs_end], **streams
            )
        except BaseException:
            lifeline.untie()
            raise
        lifeline.tie(process.pid)
        return cls(process, lifeline)

    def kill(self) -> None:
        """Kill the process, and all other processes of its group."""
        self._lifeline.cut()

    def abandon(self) -> None:
        """Kill the process and close its pipes, which nobody is going to read."""
        _close_pipes(self.process)
        self.kill()

    def detach(self) -> None:
        """Let the background processes of a child that has exited run on."""
        self._lifeline.untie()


async def _create(*argv: str, **options: Any) -> asyncio.subprocess.Process:
    """Call ``create_subprocess_exec`` in a way that is safe to cancel at any time."""
    starting = asyncio.ensure_future(asyncio.create_subprocess_exec(*argv, **options))
    try:
        await asyncio.wait([starting])
    except asyncio.CancelledError:
        # If we cancelled the start, asyncio would kill the process but not its group.
        # So we let the start finish, and then kill the group ourselves.
        starting.add_done_callback(_kill_group)
        # At shutdown, asyncio also cancels its own task that connects the pipes. The
        # start then kills the process and waits for ever, unless it is cancelled again.
        asyncio.get_running_loop().call_later(_START_GRACE, starting.cancel)
        raise
    return starting.result()


def _kill_group(starting: "asyncio.Future[asyncio.subprocess.Process]") -> None:
    if not starting.cancelled() and starting.exception() is None:
        _close_pipes(starting.result())
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(starting.result().pid, signal.SIGKILL)


def _close_pipes(process: asyncio.subprocess.Process) -> None:
    """Close the pipes of a child process.

    asyncio has no public call for this, and cannot do it once its loop is closed.
    """
    process._transport.close()  # type: ignore[attr-defined]

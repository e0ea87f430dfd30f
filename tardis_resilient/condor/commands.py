"""Run one command with a timeout: here, or through a TARDIS executor"""

import asyncio
import errno
import os
import shlex
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tardis.exceptions.executorexceptions import CommandExecutionFailure
from tardis.interfaces.executor import Executor
from tardis.utilities.executors.shellexecutor import ShellExecutor
from tardis.utilities.executors.sshexecutor import DupingSSHExecutor, SSHExecutor

from ..failures import Failure, Refused, Timeout
from ..pacing import running, spawn, within
from ..wording import gist

_PASSING = (errno.EAGAIN, errno.EBUSY, errno.ETXTBSY)


class Result(NamedTuple):
    program: str
    code: int | None
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        output = gist(self.stderr or self.stdout) or "no output"
        return f"{self.program} exited with {self.code}: {output}"

    def output(self) -> str:
        """The standard output. TARDIS takes exit code 255 for success; we do not."""
        if self.code != 0:
            raise Failure(self.complaint)
        return self.stdout


def ssh_parameters(executor: Executor | None) -> dict[str, Any] | None:
    """What an SSH executor passes to asyncssh; none for any other"""
    if isinstance(executor, SSHExecutor):
        return dict(getattr(executor, "_parameters", {}))
    return None


def place(executor: Executor | None) -> object:
    """A value that is equal for executors that run commands in the same place"""
    if executor is None or type(executor) is ShellExecutor:
        return None
    if type(executor) is SSHExecutor:
        return repr(sorted((ssh_parameters(executor) or {}).items()))
    return id(executor)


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
            kill_group(starting.result())
        raise
    return starting.result()


async def start_process(*argv: str, **streams: Any) -> asyncio.subprocess.Process:
    """Start a process in a group of its own, for :py:func:`kill_group`"""
    pauses = [0.5, 0.1]
    while True:
        try:
            return await _create(*argv, start_new_session=True, **streams)
        except OSError as error:
            if error.errno not in _PASSING or not pauses:
                raise Refused(f"cannot start {argv[0]}: {error.strerror}") from error
        await asyncio.sleep(pauses.pop())


def kill_group(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class Runner:
    def __init__(self, executor: Executor | None, timeout: float):
        # TARDIS's ShellExecutor cannot be cancelled, so we stand in for it.
        self._executor = None if place(executor) is None else executor
        self._timeout = timeout
        self._probe: asyncio.Task[None] | None = None
        self.host = str((ssh_parameters(executor) or {}).get("host", "local"))
        #: whether a shell runs the input as a script if the command does not read it
        self.shares_input = isinstance(executor, DupingSSHExecutor)

    async def run(self, argv: Sequence[str], stdin: str | None = None) -> Result:
        if self._executor is None:
            return await within(self._timeout, self._run_here(argv, stdin), argv[0])
        try:
            return await within(self._timeout, self._delegate(argv, stdin), argv[0])
        except Timeout:
            if isinstance(self._executor, SSHExecutor) and not running(self._probe):
                self._probe = spawn(self._drop_dead_link(self._executor))
            raise

    async def _run_here(self, argv: Sequence[str], stdin: str | None) -> Result:
        pipe = asyncio.subprocess.PIPE
        source = asyncio.subprocess.DEVNULL if stdin is None else pipe
        process = await start_process(*argv, stdin=source, stdout=pipe, stderr=pipe)
        try:
            streams = await process.communicate(stdin.encode() if stdin else None)
        except BaseException:
            kill_group(process)
            raise
        stdout, stderr = (data.decode(errors="replace") for data in streams)
        return Result(argv[0], process.returncode, stdout, stderr)

    async def _delegate(self, argv: Sequence[str], stdin: str | None) -> Result:
        assert self._executor is not None
        reply: Any
        try:
            reply = await self._executor.run_command(
                shlex.join(argv), stdin_input=stdin
            )
        except CommandExecutionFailure as failure:
            reply = failure
        except Exception as error:
            detail = getattr(error, "description", None) or error
            raise Failure(
                f"{argv[0]} on {self.host}: {type(error).__name__}: {gist(str(detail))}"
            ) from error
        return Result(argv[0], reply.exit_code, reply.stdout or "", reply.stderr or "")

    async def _drop_dead_link(self, executor: SSHExecutor) -> None:
        """Without keepalive, the executor would use a silent link for ever"""

        async def abort() -> None:
            with suppress(Exception):
                async with executor.bounded_connection as connection:
                    connection.abort()

        try:
            await within(self._timeout, self._delegate(["condor_version"], None), "")
        except Timeout:
            await within(self._timeout, abort(), "")

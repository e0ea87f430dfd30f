"""Run one command with a timeout, on this machine or through a TARDIS executor."""

import asyncio
import shlex
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tardis.exceptions.executorexceptions import CommandExecutionFailure
from tardis.interfaces.executor import Executor
from tardis.utilities.executors.sshexecutor import DupingSSHExecutor, SSHExecutor

from ...failures import Failure, Timeout
from ...host.executors import place, ssh_parameters
from ...pacing import running, spawn, within
from ...wording import excerpt
from .children import Child
from .limits import limiter_for


class Result(NamedTuple):
    """How a command ended, and what it printed."""

    program: str
    #: The exit code, or None if the executor did not get one.
    code: int | None
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        """A short message for the log, with the exit code and the error text."""
        # After "Extra Info:", the tools only explain what a collector or schedd is.
        said = (self.stderr or self.stdout).partition("\nExtra Info:")[0]
        output = excerpt(said) or "no output"
        return f"{self.program} exited with {self.code}: {output}"

    def output(self) -> str:
        """Return the standard output, or raise ``Failure`` unless the exit code is 0.

        TARDIS's executors take the exit code 255 for a success. We do not.
        """
        if self.code != 0:
            raise Failure(self.complaint)
        return self.stdout


class Runner:
    """Runs commands with an executor, or on this machine if the executor is None."""

    def __init__(self, executor: Executor | None, timeout: float):
        #: Equal for executors that run commands in the same place. None means here.
        self._place = place(executor)
        # TARDIS's ShellExecutor cannot be cancelled, so we run its commands ourselves.
        self._executor = None if self._place is None else executor
        self._timeout = timeout
        self._link_test: asyncio.Task[None] | None = None
        self._ssh_login = None
        #: Where the commands run, for messages and metrics.
        self.host = "local"
        if (parameters := ssh_parameters(executor)) is not None:
            self._ssh_login, self.host = self._place, str(parameters.get("host"))
            # By default, asyncssh drops the link at a byte that is not UTF-8.
            parameters.setdefault("errors", "replace")
        #: If true, a command is sent as one line, which a shell or a wrapper splits.
        self.uses_executor = self._executor is not None
        #: If true, a shell runs any input that the command does not read as a script.
        self.shares_input = isinstance(executor, DupingSSHExecutor)

    async def run(
        self, argv: Sequence[str], stdin: str | None = None, *, daemon: Hashable = None
    ) -> Result:
        """Wait for a place in the limiter, and then run the command.

        The timeout starts once the command has its place.

        :param daemon: identifies the HTCondor daemon that the command talks to, if any
        """
        start = self._run_here if self._executor is None else self._run_with_executor
        try:
            return await limiter_for(self._ssh_login).run(
                (self._place, daemon),
                lambda: within(self._timeout, start(argv, stdin), argv[0]),
                low_priority=argv[0] == "condor_submit",
            )
        except Timeout:
            if isinstance(self._executor, SSHExecutor) and not running(self._link_test):
                self._link_test = spawn(self._drop_dead_link(self._executor))
            raise

    async def _run_here(self, argv: Sequence[str], stdin: str | None) -> Result:
        pipe = asyncio.subprocess.PIPE
        source = asyncio.subprocess.DEVNULL if stdin is None else pipe
        child = await Child.start(*argv, stdin=source, stdout=pipe, stderr=pipe)
        try:
            streams = await child.process.communicate(stdin.encode() if stdin else None)
        except BaseException:
            child.abandon()
            raise
        child.detach()
        stdout, stderr = (data.decode(errors="replace") for data in streams)
        return Result(argv[0], child.process.returncode, stdout, stderr)

    async def _run_with_executor(
        self, argv: Sequence[str], stdin: str | None
    ) -> Result:
        assert self._executor is not None
        reply: Any
        try:
            reply = await self._executor.run_command(
                shlex.join(argv), stdin_input=stdin
            )
        except CommandExecutionFailure as failure:
            # The exception has the exit code and the output, just like a reply.
            reply = failure
        except Exception as error:
            detail = excerpt(str(getattr(error, "description", None) or error))
            raise Failure(
                f"{argv[0]} on {self.host}: {type(error).__name__}: {detail}"
            ) from error
        return Result(argv[0], reply.exit_code, reply.stdout or "", reply.stderr or "")

    async def _drop_dead_link(self, executor: SSHExecutor) -> None:
        """Abort the SSH connection if even a trivial command times out on it.

        The executor then opens a new connection for the next command. Without SSH's
        keepalive, it would use a dead connection for ever.
        """

        async def abort() -> None:
            with suppress(Exception):
                async with executor.bounded_connection as connection:
                    connection.abort()

        trivial_command = self._run_with_executor(["condor_version"], None)
        try:
            await within(self._timeout, trivial_command, "")
        except Timeout:
            await within(self._timeout, abort(), "")

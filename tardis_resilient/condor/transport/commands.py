"""Run one command with a timeout: here, or through a TARDIS executor"""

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
    program: str
    code: int | None
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        # After "Extra Info:", the tools only explain what a collector or schedd is.
        said = (self.stderr or self.stdout).partition("\nExtra Info:")[0]
        output = excerpt(said) or "no output"
        return f"{self.program} exited with {self.code}: {output}"

    def output(self) -> str:
        """The standard output. TARDIS takes exit code 255 for success; we do not."""
        if self.code != 0:
            raise Failure(self.complaint)
        return self.stdout


class Runner:
    def __init__(self, executor: Executor | None, timeout: float):
        self._place = place(executor)
        # TARDIS's ShellExecutor cannot be cancelled, so we stand in for it.
        self._executor = None if self._place is None else executor
        self._timeout = timeout
        self._probe: asyncio.Task[None] | None = None
        self._ssh_login = None
        self.host = "local"
        if (parameters := ssh_parameters(executor)) is not None:
            self._ssh_login, self.host = self._place, str(parameters.get("host"))
            # By default, asyncssh drops the link at a byte that is not UTF-8.
            parameters.setdefault("errors", "replace")
        #: whether commands travel as one line, which a shell or wrapper has to split
        self.sends_lines = self._executor is not None
        #: whether a shell runs the input as a script if the command does not read it
        self.shares_input = isinstance(executor, DupingSSHExecutor)

    async def run(
        self, argv: Sequence[str], stdin: str | None = None, *, daemon: Hashable = None
    ) -> Result:
        """Wait for a turn at the ``daemon`` that the command talks to, then run it"""
        start = self._run_here if self._executor is None else self._delegate
        try:
            return await limiter_for(self._ssh_login).run(
                (self._place, daemon),
                lambda: within(self._timeout, start(argv, stdin), argv[0]),
                low_priority=argv[0] == "condor_submit",
            )
        except Timeout:
            if isinstance(self._executor, SSHExecutor) and not running(self._probe):
                self._probe = spawn(self._drop_dead_link(self._executor))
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
        child.release()
        stdout, stderr = (data.decode(errors="replace") for data in streams)
        return Result(argv[0], child.process.returncode, stdout, stderr)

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
            detail = excerpt(str(getattr(error, "description", None) or error))
            raise Failure(
                f"{argv[0]} on {self.host}: {type(error).__name__}: {detail}"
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

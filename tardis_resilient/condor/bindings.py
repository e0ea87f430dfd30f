"""The transport that calls the Python bindings, in worker processes.

The bindings hold the GIL while they wait, can block for ever and can end the
interpreter. So each call has a worker to itself, which is killed on timeout.
"""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..failures import Failure, Refused
from ..pacing import running, spawn, within
from ..settings import Options, ScheddAddress
from ..wording import gist
from .commands import kill_group, start_process
from .transport import Rows, submit_failure

#: workers kept for the next call, and for how many seconds
_SPARE, _SPARE_FOR = 8, 300


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process):
        self._process = process
        self._last_words = b""
        self._watcher = spawn(self._watch())
        self.expiry: asyncio.TimerHandle | None = None

    @classmethod
    async def start(cls) -> "_Worker":
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        script = str(Path(__file__).with_name("worker.py"))
        argv = (sys.executable, script, str(os.getpid()))
        return cls(await start_process(*argv, limit=2**30, **pipes))

    async def _watch(self) -> None:
        assert self._process.stderr is not None
        try:
            while data := await self._process.stderr.read(4096):
                self._last_words = (self._last_words + data)[-400:]
        finally:  # also when the event loop ends
            self.kill()
            await self._process.wait()

    @property
    def usable(self) -> bool:
        loop = asyncio.get_running_loop()
        return running(self._watcher) and self._watcher.get_loop() is loop

    def kill(self) -> None:
        if self._process.returncode is None:
            kill_group(self._process)

    async def call(self, request: Sequence[object]) -> list[Any]:
        """The parts of the reply"""
        assert self._process.stdin is not None and self._process.stdout is not None
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        parts: list[Any] = []
        while (line := await self._process.stdout.readline()).endswith(b"\n"):
            kind, value = json.loads(line)
            if kind == "end":
                return parts
            if kind != "part":
                raise (Refused if kind == "refused" else Failure)(gist(value))
            parts.append(value)
            await asyncio.sleep(0)
        await asyncio.wait([self._watcher])
        last_words = gist(self._last_words.decode(errors="replace"))
        raise Failure(
            f"the bindings ended with {self._process.returncode}: {last_words}"
        )


class Bindings:
    def __init__(self, timeout: float):
        self._timeout = timeout
        self._spare: list[_Worker] = []

    async def _call(self, *request: object) -> list[Any]:
        return await within(
            self._timeout, self._delegate(request), f"the bindings' {request[0]}"
        )

    async def _delegate(self, request: Sequence[object]) -> list[Any]:
        self._spare = [worker for worker in self._spare if worker.usable]
        if self._spare:
            try:
                return await self._use(self._spare.pop(), request)
            except Failure as failure:
                # Its security session may be with a daemon that has restarted since.
                unsent = type(submit_failure(str(failure))) is Refused
                if request[0] == "submit" and not unsent:
                    raise
        return await self._use(await _Worker.start(), request)

    async def _use(self, worker: _Worker, request: Sequence[object]) -> list[Any]:
        if worker.expiry is not None:
            worker.expiry.cancel()
        try:
            parts = await worker.call(request)
        except BaseException:
            # After a failure it may hold a stale address, session or transaction.
            worker.kill()
            raise
        if len(self._spare) < _SPARE:
            loop = asyncio.get_running_loop()
            worker.expiry = loop.call_later(_SPARE_FOR, self._dismiss, worker)
            self._spare.append(worker)
        else:
            worker.kill()
        return parts

    def _dismiss(self, worker: _Worker) -> None:
        self._spare = [other for other in self._spare if other is not worker]
        worker.kill()

    async def _rows(self, *request: object) -> Rows:
        for rows in await self._call(*request):
            yield rows
            await asyncio.sleep(0)

    def queue(
        self, schedd: ScheddAddress, constraint: str, columns: Sequence[str]
    ) -> Rows:
        return self._rows("queue", schedd, constraint, columns)

    def history(
        self,
        schedd: ScheddAddress,
        constraint: str,
        columns: Sequence[str],
        match: int,
        scan: int,
    ) -> Rows:
        return self._rows("history", schedd, constraint, columns, match, scan)

    def status(
        self, pool: str, constraint: str, columns: Sequence[str], options: Options
    ) -> Rows:
        return self._rows("status", pool, constraint, columns)

    async def submit(
        self, schedd: ScheddAddress, description: str, count: int, options: Options
    ) -> list[str]:
        spool = "spool" in options or "remote" in options
        try:
            return await self._call("submit", schedd, description, spool)
        except Failure as failure:
            if type(failure) is Failure:
                raise submit_failure(str(failure)) from None
            raise

    async def act(self, schedd: ScheddAddress, verb: str, constraint: str) -> int:
        return sum(await self._call("act", schedd, verb, constraint))

    async def drain(self, pool: str, slot: str) -> None:
        await self._call("drain", pool, slot)

    async def setting(self, name: str) -> str:
        return "".join(await self._call("setting", name))

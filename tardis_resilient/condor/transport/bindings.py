"""The transport that calls the Python bindings, in worker processes.

The bindings hold the GIL while they wait, can block for ever and can end the
interpreter. So each call has a worker to itself, which is killed on timeout.
"""

import asyncio
import json
import re
import shutil
import sys
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from ...failures import Denied, Failure, Refused
from ...pacing import running, spawn, within
from ...settings import Options, ScheddAddress
from ...wording import excerpt
from ..interface import DRONE_MACRO
from . import Rows, Submitted, causes
from .children import Child
from .commands import Runner
from .limits import limiter_for
from .tools import Tools

#: workers kept for the next call of any adapter, and for how many seconds
_SPARE, _SPARE_FOR = 4, 300
_TIMESTAMP = re.compile(r"^[\d/]{8} [\d:]{8} ", re.MULTILINE)
_spare: list["_Worker"] = []


class _Worker:
    def __init__(self, child: Child):
        self._child, self._process = child, child.process
        #: the end of the library's log for this call: its exceptions give few reasons
        self._log = b""
        self._watcher = spawn(self._watch())
        self._expiry: asyncio.TimerHandle | None = None

    @classmethod
    async def start(cls) -> "_Worker":
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        script = str(Path(__file__).with_name("worker.py"))
        return cls(await Child.start(sys.executable, script, limit=2**30, **pipes))

    async def _watch(self) -> None:
        assert self._process.stderr is not None
        try:
            while data := await self._process.stderr.read(4096):
                self._log = (self._log + data)[-2000:]
        finally:  # also when the event loop ends
            self._end()
            await self._process.wait()

    @property
    def usable(self) -> bool:
        loop = asyncio.get_running_loop()
        return running(self._watcher) and self._watcher.get_loop() is loop

    def _end(self) -> None:
        self._leave_the_spares()
        self._child.kill()

    def _leave_the_spares(self) -> None:
        if self._expiry is not None:
            self._expiry.cancel()
            self._expiry = None
            _spare.remove(self)

    async def call(self, request: Sequence[object]) -> list[Any]:
        """The parts of the reply"""
        self._leave_the_spares()
        try:
            parts = await self._exchange(request)
        except BaseException:
            self._end()
            raise
        if len(_spare) < _SPARE and self.usable:
            self._expiry = asyncio.get_running_loop().call_later(_SPARE_FOR, self._end)
            _spare.append(self)
        else:
            self._end()
        return parts

    async def _exchange(self, request: Sequence[object]) -> list[Any]:
        assert self._process.stdin is not None and self._process.stdout is not None
        self._log = b""
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        parts: list[Any] = []
        while (line := await self._process.stdout.readline()).endswith(b"\n"):
            kind, value = json.loads(line)
            if kind == "end":
                return parts
            if kind != "part":
                # After a failure it may hold a stale address, session or credential.
                self._end()
                await asyncio.wait([self._watcher])
                log = _TIMESTAMP.sub("", self._log.decode(errors="replace"))
                said = f"{value} ({log.strip()})" if log.strip() else value
                raise _failure(
                    request[0], excerpt(said), said, refused=kind == "refused"
                )
            parts.append(value)
            await asyncio.sleep(0)
        await asyncio.wait([self._watcher])
        last_words = excerpt(self._log[-400:].decode(errors="replace"))
        raise Failure(
            f"the bindings ended with {self._process.returncode}: {last_words}"
        )


def _failure(function: object, message: str, said: str, *, refused: bool) -> Failure:
    if function == "submit":
        return causes.submit_failure(message, said, refused=refused)
    if function in ("drain", "check_drain"):
        remedy = causes.GRANT_DRAIN_TO_BINDINGS
        return causes.failure(message, said, "ADMINISTRATOR", remedy)
    return causes.failure(message, said, "WRITE" if function == "act" else "READ")


class Bindings:
    def __init__(self, timeout: float):
        self._timeout = timeout

    async def _call(self, daemon: Hashable, *request: object) -> list[Any]:
        what = f"the bindings' {request[0]}"
        return await limiter_for().run(
            (None, daemon),
            lambda: within(self._timeout, self._delegate(request), what),
            low_priority=request[0] == "submit",
        )

    async def _delegate(self, request: Sequence[object]) -> list[Any]:
        if spare := next((w for w in reversed(_spare) if w.usable), None):
            try:
                return await spare.call(request)
            except Failure as failure:
                # Its security session may be with a daemon that has restarted since.
                if request[0] == "submit" and type(failure) not in (Refused, Denied):
                    raise
        return await (await _Worker.start()).call(request)

    async def _rows(self, daemon: Hashable, *request: object) -> Rows:
        for rows in await self._call(daemon, *request):
            yield rows
            await asyncio.sleep(0)

    def queue(
        self, schedd: ScheddAddress, constraint: str, columns: Sequence[str]
    ) -> Rows:
        return self._rows(schedd, "queue", schedd, constraint, columns)

    def queue_at(self, address: str, constraint: str, columns: Sequence[str]) -> Rows:
        return self._rows(address, "queue_at", address, constraint, columns)

    def history(
        self,
        schedd: ScheddAddress,
        constraint: str,
        columns: Sequence[str],
        match: int,
        scan: int,
    ) -> Rows:
        request = ("history", schedd, constraint, columns, match, scan)
        return self._rows(("history", schedd), *request)

    def status(
        self, pool: str, constraint: str, columns: Sequence[str], options: Options
    ) -> Rows:
        return self._rows(pool, "status", pool, "Any", constraint, columns)

    def collector_ads(self, pool: str, columns: Sequence[str]) -> Rows:
        return self._rows(pool, "status", pool, "Collector", "true", columns)

    async def submit(
        self,
        schedd: ScheddAddress,
        description: str,
        drones: Sequence[str],
        options: Options,
    ) -> Submitted:
        spool = "spool" in options or "remote" in options
        items = [{DRONE_MACRO: drone} for drone in drones]
        request = ("submit", schedd, description, items, spool)
        ids, error, warning = await self._call(schedd, *request)
        return Submitted(ids, excerpt(error), excerpt(warning))

    async def dry_run(
        self, schedd: ScheddAddress, description: str, drone: str, options: Options
    ) -> None:
        """The bindings have none, so without the tool we check what we can"""
        if shutil.which("condor_submit"):
            tools = Tools(Runner(None, self._timeout))
            await tools.dry_run(schedd, description, drone, options)
        else:
            await self._call(None, "check_description", description)

    async def act(
        self, schedd: ScheddAddress, verb: str, constraint: str, reason: str
    ) -> int:
        return sum(await self._call(schedd, "act", schedd, verb, constraint, reason))

    async def drain(self, pool: str, slot: str) -> None:
        try:
            await self._call(("startds", pool), "drain", pool, slot)
        except Denied:
            # The collector's capability to administer the startd is for this tool only.
            if not shutil.which("condor_drain"):
                raise
            await Tools(Runner(None, self._timeout)).drain(pool, slot)

    async def check_drain(self, pool: str, slot: str) -> None:
        if not shutil.which("condor_drain"):
            await self._call(("startds", pool), "check_drain", pool, slot)

    async def setting(self, name: str) -> str:
        return "".join(await self._call(None, "setting", name))

"""The transport that calls HTCondor's Python bindings, in worker processes.

The bindings cannot run inside COBalD. They hold Python's global lock while they
wait, they can block for ever, and they can end the interpreter. So each call has a
worker process to itself, which runs ``worker.py`` and is killed on a timeout. After a
successful call, the worker is kept for a while, to save the start of a new process.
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
from . import Rows, Submitted, causes, schedd_address
from .children import Child
from .commands import Runner
from .limits import limiter_for
from .tools import Tools

#: How many idle workers are kept for later calls, and for how many seconds.
_MOST_IDLE = 4
_IDLE_TIMEOUT = 300
#: How many bytes from the end of a worker's log are kept, to explain a failure.
_LOG_SIZE = 2000
#: The time at the start of a line in HTCondor's log.
_TIMESTAMP = re.compile(r"^[\d/]{8} [\d:]{8} ", re.MULTILINE)

#: The idle workers, which all adapters share.
_idle: list["_Worker"] = []


class _Worker:
    """A process that runs ``worker.py``, and makes one call at a time."""

    def __init__(self, child: Child):
        self._child = child
        self._process = child.process
        #: The end of HTCondor's log for this call. The exceptions give few reasons.
        self._log = b""
        self._watcher = spawn(self._watch())
        #: The timer that ends an idle worker. It is None unless the worker is idle.
        self._expiry: asyncio.TimerHandle | None = None

    @classmethod
    async def start(cls) -> "_Worker":
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        script = str(Path(__file__).with_name("worker.py"))
        return cls(await Child.start(sys.executable, script, limit=2**30, **pipes))

    async def _watch(self) -> None:
        """Collect the worker's log until the worker or the event loop ends."""
        assert self._process.stderr is not None
        try:
            while data := await self._process.stderr.read(4096):
                self._log = (self._log + data)[-_LOG_SIZE:]
        finally:
            self._end()
            await self._process.wait()

    @property
    def usable(self) -> bool:
        """Whether the worker is alive, and belongs to the running event loop."""
        loop = asyncio.get_running_loop()
        return running(self._watcher) and self._watcher.get_loop() is loop

    def _end(self) -> None:
        self._stop_idling()
        self._child.kill()

    def _stop_idling(self) -> None:
        if self._expiry is not None:
            self._expiry.cancel()
            self._expiry = None
            _idle.remove(self)

    async def call(self, request: Sequence[object]) -> list[Any]:
        """Make a call, and return the parts of its reply. Then become idle, or end."""
        self._stop_idling()
        try:
            parts = await self._exchange(request)
        except BaseException:
            self._end()
            raise
        if len(_idle) < _MOST_IDLE and self.usable:
            loop = asyncio.get_running_loop()
            self._expiry = loop.call_later(_IDLE_TIMEOUT, self._end)
            _idle.append(self)
        else:
            self._end()
        return parts

    async def _exchange(self, request: Sequence[object]) -> list[Any]:
        """Send a request and read the reply, by the protocol in ``worker.py``."""
        assert self._process.stdin is not None and self._process.stdout is not None
        self._log = b""
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        parts: list[Any] = []
        while (line := await self._process.stdout.readline()).endswith(b"\n"):
            kind, value = json.loads(line)
            if kind == "end":
                return parts
            if kind != "part":
                # The worker may hold a stale address, session or credential, so it is
                # not used again. Its end also gives us the rest of its log.
                self._end()
                await asyncio.wait([self._watcher])
                log = _TIMESTAMP.sub("", self._log.decode(errors="replace"))
                said = f"{value} ({log.strip()})" if log.strip() else value
                raise _failure(request[0], said, refused=kind == "refused")
            parts.append(value)
            await asyncio.sleep(0)
        await asyncio.wait([self._watcher])
        log = excerpt(self._log[-400:].decode(errors="replace"))
        raise Failure(f"the bindings ended with {self._process.returncode}: {log}")


def _failure(function: object, said: str, *, refused: bool) -> Failure:
    """Return the failure for a function of the worker that gave this error text."""
    message = excerpt(said)
    if function == "submit":
        return causes.submit_failure(message, said, refused=refused)
    if function in ("drain", "check_drain"):
        remedy = causes.GRANT_DRAIN_TO_BINDINGS
        return causes.failure(message, said, "ADMINISTRATOR", remedy)
    return causes.failure(message, said, "WRITE" if function == "act" else "READ")


class Bindings:
    """Implements ``Transport``, which documents the methods."""

    def __init__(self, timeout: float):
        self._timeout = timeout
        #: For dry runs, analyses and drains, where the tools can do more.
        self._tools = Tools(Runner(None, timeout))

    async def _call(self, daemon: Hashable, *request: object) -> list[Any]:
        """Wait for a place in the limiter, and have a worker make the call.

        :param daemon: identifies the HTCondor daemon that the call talks to, if any
        :param request: the name of a method of ``worker.Calls``, and its arguments
        """
        what = f"the bindings' {request[0]}"
        return await limiter_for().run(
            (None, daemon),  # This is the key that ``Runner`` uses on this machine.
            lambda: within(self._timeout, self._call_worker(request), what),
            low_priority=request[0] == "submit",
        )

    async def _call_worker(self, request: Sequence[object]) -> list[Any]:
        if idle := next((w for w in reversed(_idle) if w.usable), None):
            try:
                return await idle.call(request)
            except Failure as failure:
                # The HTCondor daemon may have restarted since this worker's last call,
                # which ends their security session. So try again with a new worker,
                # but never repeat a submit that may have created jobs.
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

    async def queue_at(
        self, name: str, address: str, constraint: str, columns: Sequence[str]
    ) -> Rows:
        request = ("queue_at", address, constraint, columns, schedd_address.COLUMNS)
        with schedd_address.asking(address):
            chunks = self._rows(address, *request)
            schedd_address.present_address(await anext(chunks), name, address)
            async for rows in chunks:
                yield rows

    def history(
        self,
        schedd: ScheddAddress,
        constraint: str,
        columns: Sequence[str],
        match: int,
        scan: int,
    ) -> Rows:
        daemon = ("history", schedd)
        return self._rows(daemon, "history", schedd, constraint, columns, match, scan)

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
        reply = await self._call(schedd, "submit", schedd, description, items, spool)
        ids, error, warning = reply
        return Submitted(ids, excerpt(error), excerpt(warning))

    async def dry_run(
        self, schedd: ScheddAddress, description: str, drone: str, options: Options
    ) -> None:
        """Use ``condor_submit`` if it is installed: the bindings have no dry run."""
        if shutil.which("condor_submit"):
            await self._tools.dry_run(schedd, description, drone, options)
        else:
            await self._call(None, "check_description", description)

    async def act(
        self, schedd: ScheddAddress, verb: str, constraint: str, reason: str
    ) -> int:
        return sum(await self._call(schedd, "act", schedd, verb, constraint, reason))

    async def analyse(self, schedd: ScheddAddress, constraint: str) -> str:
        if not shutil.which("condor_q"):
            raise Failure("the bindings cannot analyse a job, and there is no condor_q")
        return await self._tools.analyse(schedd, constraint)

    async def drain(self, pool: str, slot: str) -> None:
        try:
            await self._call(("startds", pool), "drain", pool, slot)
        except Denied:
            # Unlike the bindings, condor_drain can get a capability to administer the
            # startd from the collector.
            if not shutil.which("condor_drain"):
                raise
            await self._tools.drain(pool, slot)

    async def check_drain(self, pool: str, slot: str) -> None:
        if not shutil.which("condor_drain"):
            await self._call(("startds", pool), "check_drain", pool, slot)

    async def setting(self, name: str) -> str:
        return "".join(await self._call(None, "setting", name))

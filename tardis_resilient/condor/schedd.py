"""A real schedd, in terms of ClassAd queries"""

import posixpath
import re
import sys
from collections.abc import Collection, Sequence
from typing import Any

from .. import metrics
from ..failures import Failure, Refused
from ..settings import Options, ScheddAddress
from .classads import around, in_stretches, member, quote
from .commands import Runner
from .interface import (
    DRONE,
    HELD,
    REMOVED,
    WAITING,
    Action,
    Job,
    Schedd,
    Scope,
    Story,
    Tail,
    parse_job_id,
)
from .transport import Row, Transport

_JOB = (
    *("ClusterId", "ProcId", "JobStatus", "TardisDroneUuid", "TardisSite"),
    *("QDate", "EnteredCurrentStatus", "ServerTime", "HoldReasonCode"),
)
_TEXTS = ("Environment", "Env", "Arguments", "Args")
_STORY = (
    *("ExitBySignal", "ExitCode", "ExitSignal", "HoldReason", "RemoveReason"),
    *("LastHoldReason", "JobCurrentStartDate", "Iwd", "Out", "Err", "SUBMIT_Iwd"),
)
_ID = 'strcat(ClusterId,".",ProcId)'
_IDENTITY = 'strcat(ClusterId,".",ProcId,"/",TardisDroneUuid?:QDate)'
#: HTCondor writes a space within a value as ``' '``
_NAMED = re.compile(r"(?:TardisDroneUuid|--uuid)=((?:[^\s;'\"]+|' ')+)")
#: bytes of identities per command; the kernel takes 128 kiB in one argument
_LONGEST_LIST = 60_000
_UNFIT_UUID = re.compile(r"""["'\\$;\0-\x1f]|^[\s#)]|\s$|^$""")


def _job(row: Row) -> Job:
    """This runs for every job at every refresh"""
    cluster, proc, status, uuid, site, queued, changed, clock, hold_code = row[:9]
    if type(cluster) is not int or type(proc) is not int or type(status) is not int:
        raise Failure(f"the answer holds a job without id or status: {row[:3]}")
    named = None
    if type(uuid) is not str:
        uuid = None
        for text in row[9:13]:
            if type(text) is str and (match := _NAMED.search(text)):
                named = match[1].replace("' '", " ")
                break
    fields = (
        f"{cluster}.{proc}",
        status,
        uuid,
        sys.intern(site) if type(site) is str else None,
        queued if type(queued) is int else 0,
        changed if type(changed) is int else 0,
        clock if type(clock) is int else 0,
        hold_code if type(hold_code) is int else None,
        named,
    )
    return tuple.__new__(Job, fields)


def _story(row: Row) -> Story:
    job, ad = _job(row), dict(zip(_STORY, row[13:], strict=True))

    def typed(name: str, kind: type) -> Any:
        return ad[name] if type(ad[name]) is kind else None

    def path(name: str) -> str | None:
        file: str | None = typed(name, str)
        return file and posixpath.join(typed("Iwd", str) or "", file)

    reason = typed("HoldReason", str) if job.status == HELD else None
    if job.status == REMOVED:
        held = typed("HoldReason", str) or typed("LastHoldReason", str)
        reasons = (typed("RemoveReason", str), held and f"held before: {held}")
        reason = "; ".join(filter(None, reasons)) or None
    signalled = ad["ExitBySignal"] is True
    return Story(
        job,
        exit_code=None if signalled else typed("ExitCode", int),
        signal=typed("ExitSignal", int) if signalled else None,
        reason=reason,
        started=typed("JobCurrentStartDate", int),
        stdout=path("Out"),
        stderr=path("Err"),
        spooled=ad["SUBMIT_Iwd"] is not None,
    )


def _identity(job: Job) -> str:
    return f"{job.id}/{job.queued if job.uuid is None else job.uuid}"


def _near(job_ids: Collection[str]) -> str:
    """A cheap test that spares the schedd the lists for most of its jobs"""
    return in_stretches(around(job_ids))


class RealSchedd(Schedd):
    def __init__(self, transport: Transport, address: ScheddAddress, runner: Runner):
        self._transport, self._address, self._runner = transport, address, runner
        self.label = address.name or runner.host

    async def _jobs(self, constraint: str, columns: Sequence[str]) -> list[Job]:
        jobs: list[Job] = []
        with metrics.command("query", self.label):
            async for rows in self._transport.queue(self._address, constraint, columns):
                jobs += map(_job, rows)
        return jobs

    async def queue(self, scope: Scope) -> list[Job]:
        terms = [f"TardisSite=?={quote(site)}" for site in scope.sites]
        if len(terms) > 8:
            terms = [member("TardisSite", scope.sites) + "=?=true"]
        if scope.untagged:
            terms.append(f"TardisSite=?=undefined&&{in_stretches(scope.untagged)}")
        return await self._jobs(
            "||".join(terms), _JOB + _TEXTS if scope.names else _JOB
        )

    async def submit(
        self, description: str, site: str, drones: Sequence[str], options: Options
    ) -> list[str]:
        for name in (site, *drones):
            if _UNFIT_UUID.search(name):
                raise Refused(f"{name!r} cannot be part of a submit description")
        lines = [
            description,
            "",  # ends a line that was left continued
            f'MY.TardisDroneUuid = "{DRONE}"',
            f'MY.TardisSite = "{site}"',
            f"queue {DRONE[2:-1]} from (",
            *drones,
            ")\n",
        ]
        with metrics.command("submit", self.label):
            ids = await self._transport.submit(
                self._address, "\n".join(lines), len(drones), options
            )
            if len(ids) != len(drones):
                raise Failure(f"got {len(ids)} job ids for {len(drones)} drones")
        return ids

    async def act(self, action: Action, jobs: Sequence[Job]) -> list[Job]:
        longest = max((len(_identity(job).encode()) for job in jobs), default=0)
        size = max(_LONGEST_LIST // (longest + 3), 1)
        unmoved: list[Job] = []
        for start in range(0, len(jobs), size):
            unmoved += await self._act(action, jobs[start : start + size])
        return unmoved

    async def _act(self, action: Action, jobs: Sequence[Job]) -> list[Job]:
        # Always a constraint: given an id, condor_rm ignores every condition.
        identities = dict.fromkeys(map(_identity, jobs))
        these = f"{_near([job.id for job in jobs])}&&{member(_IDENTITY, identities)}"
        verb, constraint = action.value, these
        if action is Action.CANCEL:
            waiting = "||".join(f"JobStatus=={status}" for status in WAITING)
            verb, constraint = "remove", f"({waiting})&&{these}"
        with metrics.command(verb, self.label):
            moved = await self._transport.act(self._address, verb, constraint)
        if moved == len(identities):
            return []
        # Gone, done before, started meanwhile or forbidden: only the queue can tell.
        found = await self._jobs(these, _JOB)
        return [job for job in found if not action.done(job.status)]

    async def stories(
        self, keys: Collection[str], *, history: bool, scan: int = 10_000
    ) -> list[Story]:
        ids = [job_id for key in keys if (job_id := parse_job_id(key))]
        terms = [f"{_near(ids)}&&{member(_ID, ids)}"] if ids else []
        for uuid in (key for key in keys if not parse_job_id(key)):
            word = quote(f"(TardisDroneUuid|--uuid)={re.escape(uuid)}([ ;'\"]|$)")
            terms.append(f"TardisDroneUuid=?={quote(uuid)}")
            terms += (f"regexp({word},{text})=?=true" for text in _TEXTS)
        request = (self._address, "||".join(terms), _JOB + _TEXTS + _STORY)
        with metrics.command("history" if history else "details", self.label):
            if history:
                chunks = self._transport.history(*request, len(keys), scan)
            else:
                chunks = self._transport.queue(*request)
            return [_story(row) async for rows in chunks for row in rows]

    async def tail(self, path: str, size: int) -> Tail:
        # Plain commands with text for output: no executor passes pipes or bytes.
        stat = await self._runner.run(["stat", "-L", "-c", "%f %s %Y", "--", path])
        try:
            mode, length, modified = stat.output().split()[-3:]
            if int(mode, 16) >> 12 != 0o10:
                raise Refused(f"{path} is not a regular file")
            window = ["-j", str(max(int(length) - size, 0)), "-N", str(size)]
            dump = await self._runner.run(
                ["od", "-An", "-v", "-tx1", *window, "--", path]
            )
            lines = re.findall(r"^ ?(?:[0-9a-f]{2} ?)+$", dump.output(), re.MULTILINE)
            return Tail(bytes.fromhex(" ".join(lines)), int(length), int(modified))
        except ValueError as error:
            raise Failure(f"cannot read {path}: {error}") from error

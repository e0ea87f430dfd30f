"""A real schedd, in terms of ClassAd queries"""

import logging
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from ..core.model.ads import WAITING, Action, Job, JobDetails, parse_job_id
from ..core.model.scope import Scope, around
from ..failures import Failure, Refused
from ..settings import Options, ScheddAddress
from ..telemetry import metrics
from ..wording import abbreviate
from .classads import in_stretches, member, quote
from .hidden import HiddenJobWatch
from .interface import DRONE, HiddenJobs, Schedd, Tail
from .job_ads import (
    DETAILS,
    JOB,
    ORIGINAL,
    TAGGED,
    TEXTS,
    names_drone,
    read_details,
    read_job,
)
from .transport import Submitted, Transport
from .transport.commands import Runner

logger = logging.getLogger("cobald.runtime.tardis.resilient.site")

_ID = 'strcat(ClusterId,".",ProcId)'
_BY_TAG = f'strcat(ClusterId,".",ProcId,"/",{TAGGED}?TardisDroneUuid:QDate)'
_BY_DATE = 'strcat(ClusterId,".",ProcId,"/",QDate)'
#: bytes of identities per command; the kernel takes 128 kiB in one argument
_LONGEST_LIST = 60_000
_UNFIT_UUID = re.compile(r"""["'\\$;\0-\x1f]|^[\s#)]|\s$|^$""")
#: a tag that would not reach the schedd as it is there, or not in one argument
_UNFIT_TAG = re.compile("[\0-\x1f\N{REPLACEMENT CHARACTER}]|^.{1000}")


def _identity(job: Job) -> tuple[str, str]:
    """An expression, and the value that it has for this job and no other"""
    if job.uuid is not None and _UNFIT_TAG.search(job.uuid):
        return _BY_DATE, f"{job.id}/{job.queued}"
    return _BY_TAG, "/".join(map(str, job.identity))


def _near(job_ids: Collection[str]) -> str:
    """A cheap test that spares the schedd the lists for most of its jobs"""
    return in_stretches(around(job_ids))


def _of_sites(sites: Sequence[str]) -> str:
    if len(sites) > 8:
        return member("TardisSite", sites) + "=?=true"
    return "||".join(f"TardisSite=?={quote(site)}" for site in sites)


class RealSchedd(Schedd):
    def __init__(self, transport: Transport, address: ScheddAddress, runner: Runner):
        self._transport, self._address, self._runner = transport, address, runner
        self.label = address.name or runner.host
        self._hidden = HiddenJobWatch(self)
        self._warnings: dict[str, str] = {}

    async def _jobs(self, constraint: str, columns: Sequence[str] = JOB) -> list[Job]:
        jobs: list[Job] = []
        constraint = f"({constraint})&&{ORIGINAL}"
        with metrics.command("query", self.label):
            async for rows in self._transport.queue(self._address, constraint, columns):
                jobs += map(read_job, rows)
        return jobs

    async def queue(self, scope: Scope) -> list[Job]:
        doubted = {site: ids for site in scope.sites if (ids := self._hidden.of(site))}
        constraint = _of_sites(scope.sites)
        untagged = f"!{TAGGED}&&{in_stretches(scope.untagged)}"
        jobs = await self._jobs(
            f"{constraint}||{untagged}" if scope.untagged else constraint
        )
        if scope.names and any(job.uuid is None for job in jobs):
            # Other people's jobs are among them: their text stays with the schedd.
            naming = await self._jobs(f"{untagged}&&{names_drone()}", JOB + TEXTS)
            jobs = list({job.id: job for job in jobs + naming}.values())
        hidden = {}
        for site, drones in doubted.items():
            if unseen := await self._hidden.update(site, drones, jobs):
                hidden[site] = unseen
        if hidden:
            failure = HiddenJobs(f"the answer lacks jobs of {abbreviate(hidden)}")
            failure.hidden, failure.answer = hidden, jobs
            raise failure
        return jobs

    async def _look_for(self, site: str, drones: dict[str, str]) -> Collection[str]:
        """Ask for these jobs alone, in the way in which each refresh will"""
        answer = await self._jobs(f"{_near(drones)}&&{_of_sites([site])}")
        return await self._hidden.update(site, drones, answer)

    async def submit(
        self, description: str, site: str, drones: Sequence[str], options: Options
    ) -> list[str]:
        for name in (site, *drones):
            if _UNFIT_UUID.search(name):
                raise Refused(f"{name!r} cannot be part of a submit description")
        if doubted := self._hidden.of(site):
            try:
                hidden = await self._look_for(site, doubted)
            except Failure:
                hidden = doubted
            if hidden:
                raise Refused(f"our queries do not show the jobs {abbreviate(hidden)}")
        lines = [
            description,
            "",  # ends a line that was left continued
            f'MY.TardisDroneUuid = "{DRONE}"',
            f'MY.TardisSite = "{site}"\n',
        ]
        with metrics.command("submit", self.label):
            submitted = await self._transport.submit(
                self._address, "\n".join(lines), drones, options
            )
            self._report(site, submitted)
            if len(ids := submitted.ids) != len(drones):
                raise Failure(f"got {len(ids)} job ids for {len(drones)} drones")
        # Only now can a job that we cannot see be told from one that has ended.
        if not submitted.error:
            with suppress(Failure):
                await self._look_for(site, dict(zip(ids, drones, strict=True)))
        return ids

    async def dry_run(self, description: str, options: Options) -> None:
        await self._transport.dry_run(
            self._address, f"{description}\n\n", "dry-run", options
        )

    async def check_permission(self) -> None:
        await self._transport.act(self._address, "remove", "false", "")

    def _report(self, site: str, submitted: Submitted) -> None:
        if submitted.error:
            logger.warning(
                "The jobs %s of %s were queued, but then the submit failed: %s. Their"
                " drones end if the schedd removes them.",
                *(abbreviate(submitted.ids), site, submitted.error.rstrip(".")),
            )
        elif submitted.warning not in ("", self._warnings.get(site)):
            self._warnings[site] = submitted.warning
            logger.warning(
                "A submit for %s gave a warning: %s", site, submitted.warning
            )

    async def act(
        self, action: Action, jobs: Sequence[Job], reason: str = ""
    ) -> list[Job]:
        longest = max((len(quote(_identity(j)[1]).encode()) for j in jobs), default=0)
        size = max(_LONGEST_LIST // (longest + 1), 1)
        unmoved: list[Job] = []
        for start in range(0, len(jobs), size):
            unmoved += await self._act(action, jobs[start : start + size], reason)
        return unmoved

    async def _act(self, action: Action, jobs: Sequence[Job], reason: str) -> list[Job]:
        # Always a constraint: given an id, condor_rm ignores every condition.
        identities = dict.fromkeys(map(_identity, jobs))
        lists = (
            member(expression, values)
            for expression in (_BY_TAG, _BY_DATE)
            if (values := [value for used, value in identities if used == expression])
        )
        these = f"{_near([job.id for job in jobs])}&&({'||'.join(lists)})"
        verb, constraint = action.value, these
        if action is Action.REMOVE_UNLESS_RUNNING:
            waiting = "||".join(f"JobStatus=={status.value}" for status in WAITING)
            verb, constraint = "remove", f"({waiting})&&{these}"
        with metrics.command(verb, self.label):
            moved = await self._transport.act(self._address, verb, constraint, reason)
        if moved == len(identities):
            return []
        # Gone, done before, started meanwhile or forbidden: only the queue can tell.
        return [job for job in await self._jobs(these) if not action.done(job.status)]

    async def details(
        self, keys: Collection[str], *, history: bool, scan: int = 10_000, each: int = 1
    ) -> list[JobDetails]:
        ids = [job_id for key in keys if (job_id := parse_job_id(key))]
        terms = [f"{_near(ids)}&&{member(_ID, ids)}"] if ids else []
        terms += (
            f"(TardisDroneUuid=?={quote(uuid)}||{names_drone(uuid)})&&{ORIGINAL}"
            for uuid in keys
            if not parse_job_id(uuid)
        )
        request = (self._address, "||".join(terms), DETAILS)
        with metrics.command("history" if history else "details", self.label):
            if history:
                chunks = self._transport.history(*request, each * len(keys), scan)
            else:
                chunks = self._transport.queue(*request)
            return [read_details(row) async for rows in chunks for row in rows]

    async def tail(self, path: str, size: int) -> Tail:
        # Plain commands with text for output: no executor passes pipes or bytes.
        run = partial(self._runner.run, daemon=("files", self._address))
        stat = await run(["stat", "-L", "-c", "%f %s %Y", "--", path])
        try:
            mode, length, modified = stat.output().split()[-3:]
            if int(mode, 16) >> 12 != 0o10:
                raise Refused(f"{path} is not a regular file")
            window = ["-j", str(max(int(length) - size, 0)), "-N", str(size)]
            dump = await run(["od", "-An", "-v", "-tx1", *window, "--", path])
            lines = re.findall(r"^ ?(?:[0-9a-f]{2} ?)+$", dump.output(), re.MULTILINE)
            return Tail(bytes.fromhex(" ".join(lines)), int(length), int(modified))
        except ValueError as error:
            raise Failure(f"cannot read {path}: {error}") from error

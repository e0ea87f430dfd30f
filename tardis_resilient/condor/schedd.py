"""Turns each request to a site's schedd into ClassAd constraints for a transport."""

import logging
import re
from collections.abc import Collection, Sequence
from functools import partial
from stat import S_ISREG

from ..core.model.ads import (
    NOT_RUNNING,
    Action,
    Job,
    JobDetails,
    JobStatus,
    parse_job_id,
)
from ..core.model.scope import Scope, around
from ..failures import Failure, Refused
from ..settings import Options, ScheddAddress
from ..telemetry import metrics
from ..wording import abbreviate
from . import analysis
from .classads import in_stretches, member, quote
from .interface import DRONE, NewJobs, Schedd, Tail
from .job_ads import DETAILS, JOB, ORIGINAL, TAGGED, TEXTS, names_drone, read_details
from .queue_reader import QueueReader
from .transport import Submitted, Transport
from .transport.commands import Runner

logger = logging.getLogger("cobald.runtime.tardis.resilient.site")

#: These expressions give a job's id: alone, with its tag, and with its ``QDate``.
_ID = 'strcat(ClusterId,".",ProcId)'
_BY_TAG = f'strcat(ClusterId,".",ProcId,"/",{TAGGED}?TardisDroneUuid:QDate)'
_BY_DATE = 'strcat(ClusterId,".",ProcId,"/",QDate)'
#: The most bytes of job identities in one command. An argument can hold 128 kiB.
_LONGEST_LIST = 60_000
#: Matches a uuid or a name that would change the meaning of a submit description.
_UNFIT_UUID = re.compile(r"""["'\\$;\0-\x1f]|^[\s#)]|\s$|^$""")
#: Matches a tag that we cannot send back to the schedd unchanged, or that is too long.
_UNFIT_TAG = re.compile("[\0-\x1f\N{REPLACEMENT CHARACTER}]|^.{1000}")


def _identity(job: Job) -> tuple[str, str]:
    """Return an expression, and the value that it has for this job and no other."""
    if job.uuid is not None and _UNFIT_TAG.search(job.uuid):
        return _BY_DATE, f"{job.id}/{job.queued}"
    return _BY_TAG, "/".join(map(str, job.identity))


def _text_or_undefined(name: str) -> str:
    """Return a name for a submit description. A job can do without this one."""
    return "undefined" if _UNFIT_UUID.search(name) else f'"{name}"'


def _near(job_ids: Collection[str]) -> str:
    """Return a cheap constraint, so that the schedd skips long lists for most jobs."""
    return in_stretches(around(job_ids))


def _of_sites(sites: Sequence[str]) -> str:
    if len(sites) > 8:
        return member("TardisSite", sites) + "=?=true"
    return "||".join(f"TardisSite=?={quote(site)}" for site in sites)


class RealSchedd(Schedd):
    def __init__(self, transport: Transport, address: ScheddAddress, runner: Runner):
        self._transport, self._address, self._runner = transport, address, runner
        self.label = address.name or runner.host
        self._reader = QueueReader(transport, address, self.label)
        #: The last warning of a submit, by site. The same warning is logged once.
        self._warnings: dict[str, str] = {}

    async def queue(self, scope: Scope) -> list[Job]:
        constraint = _of_sites(scope.sites)
        untagged = f"!{TAGGED}&&{in_stretches(scope.untagged)}"
        if scope.untagged:
            constraint += f"||{untagged}"
        # The search for a drone's untagged job goes by ages, so it needs new ads.
        jobs = await self._reader.refresh(constraint, read_all=scope.names)
        if scope.names and any(job.uuid is None for job in jobs):
            # Some untagged jobs are other people's. So we fetch the environment and the
            # arguments only of the jobs that name a drone.
            named = f"{untagged}&&{names_drone()}"
            naming = await self._reader.read(named, JOB + TEXTS)
            jobs = list({job.id: job for job in jobs + naming}.values())
        return jobs

    async def tagged_jobs(self, site: str, near: Collection[str]) -> list[Job]:
        return await self._reader.read(f"{_near(near)}&&{_of_sites([site])}")

    async def submit(
        self,
        description: str,
        site: str,
        machine_type: str,
        drones: Sequence[str],
        options: Options,
    ) -> NewJobs:
        for name in (site, *drones):
            if _UNFIT_UUID.search(name):
                raise Refused(f"{name!r} cannot be part of a submit description")
        lines = [
            description,
            "",  # This ends a last line that has a backslash at its end.
            f'MY.TardisDroneUuid = "{DRONE}"',
            f'MY.TardisSite = "{site}"',
            f"MY.TardisMachineType = {_text_or_undefined(machine_type)}\n",
        ]
        with metrics.command("submit", self.label):
            submitted = await self._transport.submit(
                self._address, "\n".join(lines), drones, options
            )
            self._report(site, submitted)
            if len(ids := submitted.ids) != len(drones):
                raise Failure(f"got {len(ids)} job ids for {len(drones)} drones")
        return NewJobs(ids, complete=not submitted.error)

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
                abbreviate(submitted.ids),
                site,
                submitted.error.rstrip("."),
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
        # We always use a constraint, because condor_rm ignores it if it gets an id too.
        identities = dict.fromkeys(map(_identity, jobs))
        lists = (
            member(expression, values)
            for expression in (_BY_TAG, _BY_DATE)
            if (values := [value for used, value in identities if used == expression])
        )
        these = f"{_near([job.id for job in jobs])}&&({'||'.join(lists)})"
        verb, constraint = action.value, these
        if action is Action.REMOVE_UNLESS_RUNNING:
            # We exclude the other statuses, because UNKNOWN stands for any value.
            others = (status for status in JobStatus if status not in NOT_RUNNING)
            waiting = "&&".join(f"JobStatus=!={status.value}" for status in others)
            verb, constraint = "remove", f"({waiting})&&{these}"
        with metrics.command(verb, self.label):
            moved = await self._transport.act(self._address, verb, constraint, reason)
        if moved == len(identities):
            return []
        # Each other job may be gone, done already, started meanwhile, or not ours to
        # change. Only the queue can tell which.
        queued = await self._reader.read(these)
        return [job for job in queued if not action.done(job.status)]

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

    async def analyse(self, job_id: str, uuid: str) -> list[str]:
        # The id may have passed to another drone's job. Stock's jobs have no tag.
        own = f"(TardisDroneUuid?:{quote(uuid)})=?={quote(uuid)}"
        constraint = f"{_ID}=={quote(job_id)}&&{own}"
        output = await self._transport.analyse(self._address, constraint)
        return analysis.shorten(output)

    async def tail(self, path: str, size: int) -> Tail:
        # We use plain commands that print text, because no executor passes on bytes.
        run = partial(self._runner.run, daemon=("files", self._address))
        stat = await run(["stat", "-L", "-c", "%f %s %Y", "--", path])
        try:
            mode, length, modified = stat.output().split()[-3:]
            if not S_ISREG(int(mode, 16)):
                raise Refused(f"{path} is not a regular file")
            window = ["-j", str(max(int(length) - size, 0)), "-N", str(size)]
            dump = await run(["od", "-An", "-v", "-tx1", *window, "--", path])
            lines = re.findall(r"^ ?(?:[0-9a-f]{2} ?)+$", dump.output(), re.MULTILINE)
            return Tail(bytes.fromhex(" ".join(lines)), int(length), int(modified))
        except (ValueError, OverflowError) as error:
            raise Failure(f"cannot read {path}: {error}") from error

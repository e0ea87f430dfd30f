"""The transport that runs HTCondor's command-line tools"""

import re
from collections.abc import Sequence

from ..failures import Failure, Refused
from ..settings import Options, ScheddAddress
from .classads import parse_rows
from .commands import Runner
from .transport import Rows, submit_failure

_VERBS = {
    "suspend": ["condor_suspend"],
    "remove": ["condor_rm"],
    "force": ["condor_rm", "-forcex"],
}
_SUBMITTED = re.compile(r"^(\d+)\.(\d+) - \1\.(\d+)\s*$", re.MULTILINE)
#: errors that ``condor_submit`` finds in the description, before it commits
_BAD_DESCRIPTION = re.compile(
    r"ERROR: (on Line|Parse|Unexpected char|Executable|Can't (open|access)"
    r"|No such|No 'executable'|I don't know|unable to read proxy|proxy has expired)"
)


def _arguments(options: Options) -> list[str]:
    words = ((f"-{name}", value) for name, value in options.items())
    return [word for pair in words for word in pair if word is not None]


def _locate(schedd: ScheddAddress) -> list[str]:
    return _arguments({k: v for k, v in schedd._asdict().items() if v is not None})


class Tools:
    def __init__(self, runner: Runner):
        self._runner = runner

    async def _rows(
        self, command: Sequence[str], constraint: str, columns: Sequence[str]
    ) -> Rows:
        argv = [*command, "-constraint", constraint, "-af:tV", *columns]
        result = await self._runner.run(argv)
        async for rows in parse_rows(result.output(), len(columns)):
            yield rows

    def queue(
        self, schedd: ScheddAddress, constraint: str, columns: Sequence[str]
    ) -> Rows:
        command = ["condor_q", *_locate(schedd), "-allusers"]
        return self._rows(command, constraint, columns)

    def history(
        self,
        schedd: ScheddAddress,
        constraint: str,
        columns: Sequence[str],
        match: int,
        scan: int,
    ) -> Rows:
        limits = ["-match", str(match), "-scanlimit", str(scan)]
        command = ["condor_history", *_locate(schedd), *limits]
        return self._rows(command, constraint, columns)

    def status(
        self, pool: str, constraint: str, columns: Sequence[str], options: Options
    ) -> Rows:
        command = ["condor_status", "-pool", pool, *_arguments(options), "-any"]
        return self._rows(command, constraint, columns)

    async def submit(
        self, schedd: ScheddAddress, description: str, count: int, options: Options
    ) -> list[str]:
        if self._runner.shares_input:
            # To HTCondor an unused setting; to a shell, the end of the script.
            description = f"exit = 1\n{description}"
        result = await self._runner.run(
            ["condor_submit", "-terse", "-maxjobs", str(count), *_arguments(options)],
            description,
        )
        ids = [
            f"{cluster}.{proc}"
            for cluster, first, last in _SUBMITTED.findall(result.stdout)
            for proc in range(int(first), int(last) + 1)
        ]
        if ids:  # printed only after the commit, whatever failed afterwards
            return ids
        if _BAD_DESCRIPTION.search(result.stderr):
            raise Refused(result.complaint)
        raise submit_failure(result.complaint)

    async def act(self, schedd: ScheddAddress, verb: str, constraint: str) -> int:
        result = await self._runner.run(
            [*_VERBS[verb], *_locate(schedd), "-long", "-constraint", constraint]
        )
        # The exit code is 1 both for "no match" and for "no schedd". Only a schedd
        # that answered sends an ad.
        if "ActionResult" not in result.stdout:
            raise Failure(result.complaint)
        if result.code != 0:
            return 0
        return len(re.findall(r"^job_\d+_\d+ = 1\s*$", result.stdout, re.MULTILINE))

    async def drain(self, pool: str, slot: str) -> None:
        if slot.startswith(("-", "<")):
            raise Refused(f"{slot!r} is no slot name")
        result = await self._runner.run(
            ["condor_drain", "-pool", pool, "-graceful", slot]
        )
        if "already in progress" not in result.stderr:
            result.output()

    async def setting(self, name: str) -> str:
        result = await self._runner.run(["condor_config_val", name])
        return result.output().strip().rpartition("\n")[2]

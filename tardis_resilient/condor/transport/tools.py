"""The transport that runs HTCondor's command-line tools"""

import re
from collections.abc import Hashable, Sequence

from ...failures import Failure, Refused
from ...settings import Options, ScheddAddress
from ...wording import excerpt
from ..interface import DRONE_MACRO
from . import Rows, Submitted, causes
from .commands import Result, Runner
from .rows import RowFormat

_VERBS = {
    "suspend": ["condor_suspend"],
    "remove": ["condor_rm"],
    "force": ["condor_rm", "-forcex"],
}
_SUBMITTED = re.compile(r"^(\d+)\.(\d+) - \1\.(\d+)\s*$", re.MULTILINE)
#: how ``condor_submit`` says that it gives up
_GAVE_UP = re.compile(
    r"^(ERROR\b|(Usage: )?\S*condor_submit\b|Failed to process job credential"
    r"|Please visit: )",
    re.MULTILINE,
)
#: A schedd that refuses a commit gives a reason. Without one, the reply was lost.
_COMMIT_UNANSWERED = re.compile(r"Failed to commit job submission.*\n(?!ERROR)")
#: what a shell exits with if it cannot run the command
_NOT_RUN = (126, 127)
#: to HTCondor an unused setting; to a shell, the end of the script
_END_OF_SCRIPT = "exit = 1"

#: A wrapper that leaves our shell quotes in place turns a constraint into the name
#: of an attribute, which matches nothing and is no error. With this term it is one.
_NEEDS_A_SHELL = """||"'"=?=0"""
_MEND_THE_WRAPPER = (
    "A wrapper or restricted shell has to split the command line as a shell does,"
    " and remove its quotes once; examples/ssh_wrapper.py does that."
)
#: in a name, ``condor_drain`` takes these for a port, or cannot have them escaped
_SLOT_NAME = re.compile(r"(?![-<])[^:\\@]*@[^:\\]*")


def _arguments(options: Options) -> list[str]:
    words = ((f"-{name}", value) for name, value in options.items())
    return [word for pair in words for word in pair if word is not None]


def _locate(schedd: ScheddAddress) -> list[str]:
    return _arguments({k: v for k, v in schedd._asdict().items() if v is not None})


class Tools:
    def __init__(self, runner: Runner):
        self._runner = runner

    async def _rows(
        self,
        daemon: Hashable,
        command: Sequence[str],
        constraint: str,
        columns: Sequence[str],
    ) -> Rows:
        if self._runner.sends_lines:
            constraint = f"({constraint}){_NEEDS_A_SHELL}"
        form = RowFormat(columns)
        argv = [*command, "-constraint", constraint, *form.arguments()]
        result = await self._runner.run(argv, daemon=daemon)
        if result.code != 0:
            # With one of these codes, the tool got as far as the network.
            if self._runner.sends_lines and not re.search(
                r"(CEDAR|SECMAN|AUTHENTICATE):\d", result.stderr
            ):
                await self._check_quoting(daemon, command)
            raise causes.failure(result.complaint, result.stderr, "READ")
        async for rows in form.parse(result.stdout):
            yield rows

    async def _check_quoting(self, daemon: Hashable, command: Sequence[str]) -> None:
        """The tool echoes a column as its heading, just as it has received it"""
        sent = '"quoted"'
        result = await self._runner.run(
            [*command, "-constraint", "false", "-af:h", sent], daemon=daemon
        )
        arrived = re.search(r"\S*quoted\S*", result.stdout)
        if result.code == 0 and arrived and arrived[0] != sent:
            raise Failure(
                f"quotes do not survive the way to {command[0]} on {self._runner.host}:"
                f" the argument {sent} arrives as {excerpt(arrived[0])}",
                _MEND_THE_WRAPPER,
            )

    def queue(
        self, schedd: ScheddAddress, constraint: str, columns: Sequence[str]
    ) -> Rows:
        command = ["condor_q", *_locate(schedd), "-allusers"]
        return self._rows(schedd, command, constraint, columns)

    def queue_at(self, address: str, constraint: str, columns: Sequence[str]) -> Rows:
        # Only with -debug does it say why the schedd did not tell its ad.
        command = ["condor_q", "-debug", "-pool", address, "-address", address]
        return self._rows(address, [*command, "-allusers"], constraint, columns)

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
        return self._rows(("history", schedd), command, constraint, columns)

    def status(
        self, pool: str, constraint: str, columns: Sequence[str], options: Options
    ) -> Rows:
        command = ["condor_status", "-pool", pool, *_arguments(options), "-any"]
        return self._rows(pool, command, constraint, columns)

    def collector_ads(self, pool: str, columns: Sequence[str]) -> Rows:
        command = ["condor_status", "-pool", pool, "-collector"]
        return self._rows(pool, command, "true", columns)

    async def submit(
        self,
        schedd: ScheddAddress,
        description: str,
        drones: Sequence[str],
        options: Options,
    ) -> Submitted:
        return await self._submit(schedd, description, drones, _arguments(options))

    async def dry_run(
        self, schedd: ScheddAddress, description: str, drone: str, options: Options
    ) -> None:
        # Even in a dry run, the tool would spool files: for the schedd's real job 1.0.
        located = ("spool", "remote", *schedd._fields)
        others = {name: value for name, value in options.items() if name not in located}
        arguments = [
            *_locate(schedd),
            *_arguments(others),
            "-dry-run",
            "/dev/null",
            "-",
        ]
        if error := (await self._submit(schedd, description, [drone], arguments)).error:
            raise Refused(error)

    async def _submit(
        self,
        schedd: ScheddAddress,
        description: str,
        drones: Sequence[str],
        arguments: Sequence[str],
    ) -> Submitted:
        lines = [description, f"queue {DRONE_MACRO} from (", *drones, ")\n"]
        if self._runner.shares_input:
            lines.insert(0, _END_OF_SCRIPT)
        limit = ["-maxjobs", str(len(drones))]
        result = await self._runner.run(
            ["condor_submit", "-terse", *limit, *arguments],
            "\n".join(lines),
            daemon=schedd,
        )
        return _outcome(result)

    async def act(
        self, schedd: ScheddAddress, verb: str, constraint: str, reason: str
    ) -> int:
        command = [
            *_VERBS[verb],
            *_locate(schedd),
            *(["-reason", reason] if reason else []),
        ]
        result = await self._runner.run(
            [*command, "-long", "-constraint", constraint], daemon=schedd
        )
        # The exit code is 1 both for "no match" and for "no schedd". Only a schedd
        # that answered sends an ad.
        if "ActionResult" not in result.stdout:
            raise causes.failure(result.complaint, result.stderr, "WRITE")
        if result.code != 0:
            return 0
        return len(re.findall(r"^job_\d+_\d+ = 1\s*$", result.stdout, re.MULTILINE))

    async def drain(self, pool: str, slot: str) -> None:
        # The tool pastes the name into a constraint. Without an @, it would look for
        # a host of that name, and drain any startd there.
        if not (slot.isprintable() and _SLOT_NAME.fullmatch(slot)):
            raise Refused(f"condor_drain cannot be given the slot name {slot!r}")
        name = slot.replace('"', '\\"')
        # Only with -debug does it say why a startd turned it away.
        result = await self._runner.run(
            ["condor_drain", "-debug", "-pool", pool, "-graceful", name],
            daemon=("startds", pool),
        )
        if result.code != 0 and "already in progress" not in result.stderr:
            raise causes.failure(
                *(result.complaint, result.stderr),
                *("ADMINISTRATOR", causes.GRANT_DRAIN_TO_TOOLS),
            )

    async def check_drain(self, pool: str, slot: str) -> None:
        """Only a drain shows whether the collector gives us its capability"""

    async def setting(self, name: str) -> str:
        result = await self._runner.run(["condor_config_val", name])
        return result.output().strip().rpartition("\n")[2]


def _outcome(result: Result) -> Submitted:
    """What a run of ``condor_submit -terse`` has done"""
    ids = [
        f"{cluster}.{proc}"
        for cluster, first, last in _SUBMITTED.findall(result.stdout)
        for proc in range(int(first), int(last) + 1)
    ]
    warnings, rest = [], []
    for line in result.stderr.splitlines():
        if not line.startswith("WARNING"):
            rest.append(line)
        elif _END_OF_SCRIPT not in line:
            warnings.append(line)
    # So that no number of warnings can crowd the error out of a log line.
    result = result._replace(stderr="\n".join(rest).strip())
    said = f"{result.stderr}\n{result.stdout}"
    gave_up = bool(_GAVE_UP.search(said))
    if ids:  # printed only after the commit, whatever failed afterwards
        failed = result.code != 0 or gave_up
        warning = excerpt(" ".join(warnings))
        return Submitted(ids, result.complaint if failed else "", warning)
    refused = result.code == 1 and gave_up and not _COMMIT_UNANSWERED.search(said)
    raise causes.submit_failure(
        result.complaint, said, refused=refused or result.code in _NOT_RUN
    )

"""The transport that runs HTCondor's command-line tools."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress

from ...failures import Failure, Refused
from ...settings import Options, ScheddAddress
from ...wording import excerpt
from ..interface import DRONE_MACRO
from . import Rows, Submitted, causes, schedd_address
from .commands import Result, Runner
from .rows import RowFormat

_VERBS = {
    "suspend": ["condor_suspend"],
    "remove": ["condor_rm"],
    "force": ["condor_rm", "-forcex"],
}
#: The job ids that ``condor_submit -terse`` prints, such as "24.0 - 24.9".
_SUBMITTED = re.compile(r"^(\d+)\.(\d+) - \1\.(\d+)\s*$", re.MULTILINE)
#: The lines with which ``condor_submit`` reports an error.
_SUBMIT_ERROR = re.compile(
    r"^(ERROR\b|(Usage: )?\S*condor_submit\b|Failed to process job credential"
    r"|Please visit: )",
    re.MULTILINE,
)
#: A schedd that refuses a commit gives a reason. If no reason follows this line, the
#: reply was lost, and the jobs may be in the queue.
_COMMIT_UNANSWERED = re.compile(r"Failed to commit job submission.*\n(?!ERROR)")
#: The exit codes of a shell that cannot run the command.
_NOT_RUN = (126, 127)
#: The first line of a submit description that a shell might run as a script. It makes
#: the shell exit, while HTCondor takes it for an unused setting.
_END_OF_SCRIPT = "exit = 1"

#: A term that is always false, added to constraints that go through an executor. If a
#: wrapper leaves our shell quotes in place, HTCondor takes the constraint for the name
#: of an attribute, and finds nothing. This term turns that into a syntax error.
_QUOTING_GUARD = """||"'"=?=0"""
#: Error codes which show that a tool accepted its arguments and used the network.
_NETWORK_ERROR = re.compile(r"(CEDAR|SECMAN|AUTHENTICATE):\d")
_MEND_THE_WRAPPER = (
    "A wrapper or restricted shell has to split the command line as a shell does,"
    " and remove its quotes once; examples/ssh_wrapper.py does that."
)
#: The slot names that are safe for ``condor_drain``. It reads a colon as the start of a
#: port, and a backslash cannot be escaped. Without an @, it would look for a host of
#: that name, and drain any startd there.
_SLOT_NAME = re.compile(r"(?![-<])[^:\\@]*@[^:\\]*")
#: ``condor_q`` says this if it gets an answer that lacks the ad of the schedd.
_NO_RECORD = "Collector has no record of schedd"


class _NoRecord(Failure):
    """``condor_q`` found no schedd with the name or the address that it was given."""


def _arguments(options: Options) -> list[str]:
    """Return ``-name value`` for each option, or ``-name`` if its value is None."""
    words = ((f"-{name}", value) for name, value in options.items())
    return [word for pair in words for word in pair if word is not None]


def _locate(schedd: ScheddAddress) -> list[str]:
    """Return the arguments ``-name`` and ``-pool``, as far as the address has them."""
    return _arguments({k: v for k, v in schedd._asdict().items() if v is not None})


class Tools:
    """Implements ``Transport``, which documents the methods."""

    def __init__(self, runner: Runner):
        self._runner = runner

    async def _rows(
        self,
        daemon: Hashable,
        command: Sequence[str],
        constraint: str,
        columns: Sequence[str],
    ) -> Rows:
        """Run a query tool, and yield its rows."""
        if self._runner.uses_executor:
            constraint = f"({constraint}){_QUOTING_GUARD}"
        form = RowFormat(columns)
        argv = [*command, "-constraint", constraint, *form.arguments()]
        result = await self._runner.run(argv, daemon=daemon)
        if result.code != 0:
            if _NO_RECORD in result.stderr + result.stdout:
                raise _NoRecord(result.complaint)
            if self._runner.uses_executor and not _NETWORK_ERROR.search(result.stderr):
                await self._check_quoting(daemon, command)
            raise causes.failure(result.complaint, result.stderr, "READ")
        async for rows in form.parse(result.stdout):
            yield rows

    async def _check_quoting(self, daemon: Hashable, command: Sequence[str]) -> None:
        """Raise a ``Failure`` with advice if a wrapper garbles our quotes.

        With ``-af:h``, the tool prints a column's name just as it has received it.
        """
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
        # We leave out -stream-results: with 60,000 jobs, it doubles the schedd's work.
        command = ["condor_q", *_locate(schedd), "-allusers"]
        return self._rows(schedd, command, constraint, columns)

    async def queue_at(
        self, name: str, address: str, constraint: str, columns: Sequence[str]
    ) -> Rows:
        # The schedd stands in for the collector. Without -debug, the tools do not say
        # why the schedd did not send its ad.
        at_schedd = ["-debug", "-pool", address]

        def query(present: str) -> Rows:
            command = ["condor_q", *at_schedd, "-address", present, "-allusers"]
            return self._rows(address, command, constraint, columns)

        with schedd_address.asking(address):
            with suppress(_NoRecord):
                async for rows in query(address):
                    yield rows
                return
            # condor_q takes only the schedd's present address, to the letter.
            command = ["condor_status", *at_schedd, "-schedd"]
            chunks = self._rows(address, command, "true", schedd_address.COLUMNS)
            ads = [ad async for rows in chunks for ad in rows]
            async for rows in query(schedd_address.present_address(ads, name, address)):
                yield rows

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
        # With -spool or -remote, even a dry run would spool the input files, and that
        # for the schedd's real job 1.0. So we name the schedd with -name and -pool.
        dropped = ("spool", "remote", *schedd._fields)
        kept = {name: value for name, value in options.items() if name not in dropped}
        arguments = [*_locate(schedd), *_arguments(kept), "-dry-run", "/dev/null", "-"]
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
        result = await self._runner.run(
            ["condor_submit", "-terse", "-maxjobs", str(len(drones)), *arguments],
            "\n".join(lines),
            daemon=schedd,
        )
        return _read_submit(result)

    async def act(
        self, schedd: ScheddAddress, verb: str, constraint: str, reason: str
    ) -> int:
        command = [*_VERBS[verb], *_locate(schedd)]
        if reason:
            command += ["-reason", reason]
        result = await self._runner.run(
            [*command, "-long", "-constraint", constraint], daemon=schedd
        )
        # The exit code is 1 both if no job matches and if the schedd is down. With
        # -long, the tool prints the schedd's reply, which tells the two cases apart.
        if "ActionResult" not in result.stdout:
            raise causes.failure(result.complaint, result.stderr, "WRITE")
        if result.code != 0:
            return 0
        return len(re.findall(r"^job_\d+_\d+ = 1\s*$", result.stdout, re.MULTILINE))

    async def analyse(self, schedd: ScheddAddress, constraint: str) -> str:
        options = ["-allusers", "-better-analyze", "-wide", "-constraint", constraint]
        argv = ["condor_q", *_locate(schedd), *options]
        return (await self._runner.run(argv, daemon=schedd)).output()

    async def drain(self, pool: str, slot: str) -> None:
        if not (slot.isprintable() and _SLOT_NAME.fullmatch(slot)):
            raise Refused(f"condor_drain cannot be given the slot name {slot!r}")
        # The tool pastes the name into a constraint, without escaping it.
        name = slot.replace('"', '\\"')
        # Without -debug, the tool does not say why a startd rejected the drain.
        result = await self._runner.run(
            ["condor_drain", "-debug", "-pool", pool, "-graceful", name],
            daemon=("startds", pool),
        )
        if result.code != 0 and "already in progress" not in result.stderr:
            remedy = causes.GRANT_DRAIN_TO_TOOLS
            raise causes.failure(
                result.complaint, result.stderr, "ADMINISTRATOR", remedy
            )

    async def check_drain(self, pool: str, slot: str) -> None:
        """Do nothing, because the tools can test the permission only by draining."""

    async def setting(self, name: str) -> str:
        result = await self._runner.run(["condor_config_val", name])
        # A login banner may come before the value.
        return result.output().strip().rpartition("\n")[2]


def _read_submit(result: Result) -> Submitted:
    """Return the jobs that ``condor_submit -terse`` created, or raise its failure."""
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
    # Take the warnings out, so that they cannot push the error out of a log line.
    result = result._replace(stderr="\n".join(rest).strip())
    said = f"{result.stderr}\n{result.stdout}"
    has_error = bool(_SUBMIT_ERROR.search(said))
    if ids:
        # The tool prints ids only after the commit, so the jobs exist in any case.
        failed = result.code != 0 or has_error
        warning = excerpt(" ".join(warnings))
        return Submitted(ids, result.complaint if failed else "", warning)
    refused = result.code == 1 and has_error and not _COMMIT_UNANSWERED.search(said)
    raise causes.submit_failure(
        result.complaint, said, refused=refused or result.code in _NOT_RUN
    )

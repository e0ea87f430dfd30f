"""Try the programs that we need, for the ``check`` command.

A program may be missing, or a restricted shell on an SSH host may refuse to run it.
"""

import asyncio
from collections.abc import Collection

from ..failures import Failure
from ..settings import Access
from .transport.commands import Runner

_VERSION = ("-version",), "CondorVersion"
#: For each program: harmless arguments, and a part of what the program then prints.
_PROBES = {
    "condor_suspend": _VERSION,
    "condor_drain": _VERSION,
    "condor_q": _VERSION,
    "condor_config_val": _VERSION,
    "condor_version": ((), "CondorVersion"),
    "condor_history": (("-help",), "Usage"),
    "stat": (("-L", "-c", "%f", "--", "/dev/null"), "21b6"),
    "od": (("-N", "1", "-tx1", "--", "/dev/zero"), "0000001"),
}


async def refused(access: Access, programs: Collection[str]) -> dict[str, str]:
    """Return the error of each of these programs that is needed and cannot be run.

    The bindings need none of HTCondor's tools. ``condor_version`` is needed only with
    an executor, where it tests whether the connection is alive.
    """
    runner = Runner(access.executor, access.timeout)

    async def error_of(program: str) -> str | None:
        arguments, expected = _PROBES[program]
        try:
            result = await runner.run([program, *arguments])
        except Failure as failure:
            return str(failure)
        return None if expected in result.stdout + result.stderr else result.complaint

    needed = [
        program
        for program in programs
        if (access.backend == "tools" or not program.startswith("condor_"))
        and (runner.uses_executor or program != "condor_version")
    ]
    errors = await asyncio.gather(*map(error_of, needed))
    return {name: error for name, error in zip(needed, errors, strict=True) if error}

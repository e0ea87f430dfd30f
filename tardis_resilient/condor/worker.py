"""A script that makes calls to ``htcondor2`` for the daemon that started it.

It reads one request per line, ``[function, *arguments]`` in JSON. It replies with
lines of ``["part", value]``, and last ``end``, ``failed`` or ``refused``.
"""

import ctypes
import json
import os
import pwd
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

_PR_SET_PDEATHSIG = 1
_ROWS_PER_PART = 1000
_PLAIN = (str, int, float, bool, type(None))

Address = Sequence[str | None]


class Refusal(Exception):
    """Nothing has been changed"""


class Calls:
    def __init__(self) -> None:
        import classad2
        import htcondor2

        self._ads, self._condor = classad2, htcondor2

    def _find(self, pool: str | None, ad_type: Any, name: str) -> Any:
        # Collector.locate would paste the name into an expression as it is.
        collector = self._condor.Collector(pool) if pool else self._condor.Collector()
        quoted = self._ads.quote(name)
        for attribute in ("Name", "Machine"):
            for ad in collector.query(ad_type, f"{attribute} == {quoted}"):
                return ad
        raise Refusal(f"the collector has no record of {name}")

    def _schedd(self, address: Address) -> Any:
        name, pool = address
        if name is None:
            return self._condor.Schedd()
        return self._condor.Schedd(self._find(pool, self._condor.AdType.Schedd, name))

    def _projection(self, columns: Sequence[str]) -> list[str]:
        empty = self._ads.ClassAd()
        needed = (empty.externalRefs(self._ads.ExprTree(c)) for c in columns)
        return sorted({name.rpartition(".")[2] for names in needed for name in names})

    def _rows(self, ads: Sequence[Any], columns: Sequence[str]) -> Iterator[object]:
        tree = self._ads.ExprTree
        parsed = [c if c.isidentifier() else tree(c) for c in columns]

        def evaluate(ad: Any, column: Any) -> object:
            value = ad.get(column) if type(column) is str else column
            if type(value) is tree:
                value = value.eval(ad)
            return value if type(value) in _PLAIN else None

        for start in range(0, len(ads), _ROWS_PER_PART):
            part = ads[start : start + _ROWS_PER_PART]
            yield [[evaluate(ad, column) for column in parsed] for ad in part]

    def queue(
        self, address: Address, constraint: str, columns: Sequence[str]
    ) -> Iterator[object]:
        ads = self._schedd(address).query(constraint, self._projection(columns))
        return self._rows(ads, columns)

    def history(
        self,
        address: Address,
        constraint: str,
        columns: Sequence[str],
        match: int,
        scan: int,
    ) -> Iterator[object]:
        # There is no scan limit here: HISTORY_HELPER_MAX_HISTORY of the schedd is it.
        ads = self._schedd(address).history(
            constraint, self._projection(columns), match
        )
        return self._rows(list(ads), columns)

    def status(
        self, pool: str, constraint: str, columns: Sequence[str]
    ) -> Iterator[object]:
        ads = self._condor.Collector(pool).query(
            self._condor.AdType.Any, constraint, self._projection(columns)
        )
        return self._rows(ads, columns)

    def submit(self, address: Address, description: str, spool: bool) -> list[str]:
        try:
            jobs = self._condor.Submit(description)
        except ValueError as error:
            raise Refusal(f"bad submit description: {error}") from error
        # condor_submit fills this in. Without it, the jobs are accounted to "group.".
        if jobs.get("accounting_group") and not jobs.get("accounting_group_user"):
            jobs["accounting_group_user"] = pwd.getpwuid(os.geteuid()).pw_name
        schedd = self._schedd(address)
        result = schedd.submit(jobs, spool=spool)
        if spool:
            schedd.spool(result)
        procs = range(result.first_proc(), result.first_proc() + result.num_procs())
        return [f"{result.cluster()}.{proc}" for proc in procs]

    def act(self, address: Address, verb: str, constraint: str) -> list[int]:
        names = {"suspend": "Suspend", "remove": "Remove", "force": "RemoveX"}
        action = getattr(self._condor.JobAction, names[verb])
        totals = self._schedd(address).act(action, constraint)
        return [int(totals.get("TotalSuccess", 0)) if totals else 0]

    def drain(self, pool: str, slot: str) -> list[object]:
        ad = self._find(pool, self._condor.AdType.Startd, slot)
        try:
            self._condor.Startd(ad).drainJobs(self._condor.DrainType.Graceful)
        except self._condor.HTCondorException:
            # It gives no reason. Like a collector, a startd answers queries.
            slots = self._condor.Collector(ad["MyAddress"]).query(
                self._condor.AdType.Startd, "Draining =?= true", ["Name"]
            )
            if not slots:
                raise
        return []

    def setting(self, name: str) -> list[str]:
        self._condor.reload_config()
        if name not in self._condor.param:
            raise Refusal(f"{name} is not set in HTCondor's configuration")
        return [str(self._condor.param[name])]


def main() -> None:
    # The kernel ends us with the daemon, even while the bindings hold the GIL.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(sys.argv[1]):
        return
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the library prints is no reply
    calls = Calls()
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        last = ["end", ""]
        try:
            for part in getattr(calls, function)(*arguments):
                print(json.dumps(["part", part]), file=replies)
        except Refusal as refusal:
            last = ["refused", str(refusal)]
        except Exception as error:
            last = ["failed", f"{type(error).__name__}: {error}"]
        print(json.dumps(last), file=replies, flush=True)


if __name__ == "__main__":
    main()

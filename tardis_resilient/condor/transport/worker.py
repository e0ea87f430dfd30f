"""The script of a worker process, which calls ``htcondor2`` for ``bindings.py``.

The script reads one request per line, as the JSON list ``[function, *arguments]``. The
functions are the methods of ``Calls``. A reply is any number of lines
``["part", value]``, and then one of these lines:

- ``["end", ""]`` if the call has succeeded,
- ``["refused", text]`` if it has failed and changed nothing, or
- ``["failed", text]`` if it has failed and may have taken effect.

HTCondor's log goes to standard error. The script imports nothing from our package. It
works with the bindings of HTCondor 24.0 and later. Much of its code makes the bindings
behave like the command-line tools.
"""

import contextlib
import io
import json
import os
import pwd
import re
import socket
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import classad2
import htcondor2

_ROWS_PER_PART = 1000
#: The types of values that a row can hold. Any other value becomes None.
_PLAIN_TYPES = (str, int, float, bool, type(None))
#: A command that does nothing, but needs the same permission as a drain.
_DC_NOP_ADMINISTRATOR = 60023
#: The settings of a submit description whose values are ClassAd expressions.
_IS_EXPRESSION = re.compile(
    r"(?i)my\.|\+|(requirements|rank|leave_in_queue|(periodic|on_exit)_[a-z]+)$"
)

#: The name of a schedd and the pool in which to find it. None stands for the local one.
Address = Sequence[str | None]


class Refusal(Exception):
    """The call has failed, and it is certain that it has changed nothing."""


def _text(error: Exception) -> str:
    """Return the message of an error."""
    if isinstance(error, UnicodeDecodeError):
        # HTCondor's own text was not valid UTF-8. The error has that text.
        return error.object.decode(errors="replace")
    plain = isinstance(error, Refusal | htcondor2.HTCondorException)
    return str(error) if plain else f"{type(error).__name__}: {error}"


def _expression(text: str) -> Any:
    """Parse an expression like the tools do, in the old ClassAd syntax."""
    return classad2.parseOne(f"x = {text}\n", classad2.ParserType.Old).lookup("x")


def _projection(columns: Sequence[str]) -> list[str]:
    """Return the attributes that we have to fetch to evaluate these columns."""
    needed = (classad2.ClassAd().externalRefs(_expression(c)) for c in columns)
    return sorted({name.rpartition(".")[2] for names in needed for name in names})


def _value(ad: Any, column: Any) -> object:
    """Evaluate an attribute's name or a parsed expression in an ad."""
    try:
        value = ad.get(column) if type(column) is str else column
        if type(value) is classad2.ExprTree:
            value = value.eval(ad)
    except UnicodeDecodeError as error:
        return _text(error)
    except Exception:
        # Python has no such value. An example is a date that is out of range.
        return None
    return value if type(value) in _PLAIN_TYPES else None


def _rows(ads: Sequence[Any], columns: Sequence[str]) -> Iterator[object]:
    """Yield the parts of a reply. Each is a list of rows, with one row per ad."""
    parsed = [c if c.isidentifier() else _expression(c) for c in columns]
    for start in range(0, len(ads), _ROWS_PER_PART):
        part = ads[start : start + _ROWS_PER_PART]
        yield [[_value(ad, column) for column in parsed] for ad in part]


def _find(pool: str | None, ad_type: Any, attribute: str, name: str) -> Any:
    """Return an ad whose attribute has this value, or None if the collector has none.

    ``Collector.locate`` would paste the name into an expression without escaping it.
    """
    collector = htcondor2.Collector(pool) if pool else htcondor2.Collector()
    # With the dot, a backslash at the end of the name cannot escape the quote.
    quoted = '"' + name.replace('"', '\\"') + '."'
    ads = collector.query(ad_type, f'strcat({attribute},".") == {quoted}')
    return ads[0] if ads else None


def _schedd_ad(name: str, pool: str | None) -> Any:
    """Find a schedd's ad like the tools do, by the name of the schedd or its host."""
    kind = htcondor2.AdType.Schedd
    ad = _find(pool, kind, "Name", name) or _find(pool, kind, "Machine", name)
    if not ad and "@" not in name:
        ad = _find(pool, kind, "Name", socket.getfqdn(name))
    if not ad:
        raise Refusal(f"the collector has no record of {name}")
    return ad


def _schedd(address: Address) -> Any:
    name, pool = address
    return htcondor2.Schedd(_schedd_ad(name, pool) if name else None)


def _slot_ad(pool: str, slot: str) -> Any:
    if not (ad := _find(pool, htcondor2.AdType.Startd, "Name", slot)):
        raise Refusal(f"the collector has no record of {slot}")
    return ad


class _Description(htcondor2.Submit):  # type: ignore[misc]
    """A parsed submit description, without a ``queue`` statement."""

    def __init__(self, text: str):
        try:
            super().__init__(text)
        except ValueError as error:
            raise Refusal(
                f"cannot parse the JDL: {error} 'condor_submit -dry-run' names the line"
            ) from error
        # The list of drones replaces these queue arguments. "01" means one job, but
        # the bindings of 24.0 fail on arguments of fewer than two characters.
        self.setQArgs("01")

    def items(self) -> Iterator[tuple[str, str]]:
        """Yield the settings in a form that keeps values of several lines intact.

        ``Schedd.submit`` writes each item as ``key = value``, and parses that text
        again. A value of several lines needs the form ``key @=end``. So we yield the
        key "#", which turns the ``=`` into a comment, and put the block after it.
        """
        for key, value in super().items():
            if "\n" in value:
                yield "#", f"\n{key} @=tardis_resilient\n{value}\n@tardis_resilient"
            else:
                yield key, value


def _check_executable(jobs: Any) -> None:
    """Refuse a missing executable like ``condor_submit``. The bindings accept it.

    We check only the cases in which the file clearly has to be on this machine.
    """
    path = jobs.get("executable", "")
    local = (
        jobs.get("universe", "vanilla").lower() == "vanilla"
        and jobs.get("transfer_executable", "true").lower() == "true"
        and not any(key.lower().endswith("_image") for key in jobs)
        and not any(sign in path for sign in "$:")
    )
    if path and local and not os.path.exists(path):
        raise Refusal(f"the executable {path} does not exist")


@contextlib.contextmanager
def _credd_of(schedd: Any, pool: str | None) -> Iterator[None]:
    """Point the configuration at this schedd's credd for the time of the block.

    The bindings take no argument for the credd, and use the one that is configured.
    """
    with tempfile.NamedTemporaryFile("w") as file:
        settings = {"CREDD_HOST": schedd["Name"], "CREDD_DAEMON_AD_FILE": ""}
        if address := schedd.get("CreddIpAddr"):
            print(address, file=file, flush=True)
            settings |= {"CREDD_HOST": "", "CREDD_ADDRESS_FILE": file.name}
        elif pool:
            settings["COLLECTOR_HOST"] = pool
        before = {key: htcondor2.param.get(key, "") for key in settings}
        htcondor2.param.update(settings)
        try:
            yield
        finally:
            htcondor2.param.update(before)


def _store_credentials(jobs: Any, address: Address) -> None:
    """Run ``SEC_CREDENTIAL_PRODUCER``, and request the OAuth tokens of the JDL.

    ``condor_submit`` does this by itself, but ``Schedd.submit`` does not.
    """
    name, pool = address
    with _credd_of(_schedd_ad(name, pool), pool) if name else contextlib.nullcontext():
        if url := jobs.issue_credentials():
            raise Refusal(f"the jobs need credentials: visit {url}")


class Calls:
    """The functions that a request can name. Each returns the parts of its reply.

    Most have a method of the same name in ``Transport``, which documents them.
    """

    def queue(
        self, address: Address, constraint: str, columns: Sequence[str]
    ) -> Iterator[object]:
        return _rows(_schedd(address).query(constraint, _projection(columns)), columns)

    def queue_at(
        self, address: str, constraint: str, columns: Sequence[str], own: Sequence[str]
    ) -> Iterator[object]:
        """Yield one part with the columns ``own`` of the schedd's ad, then its jobs."""
        if not (ads := htcondor2.Collector(address).query(htcondor2.AdType.Schedd)):
            raise Refusal(f"there is no schedd at {address}")
        yield from _rows(ads[:1], own)
        # This address has just worked, while the one in the ad may need a CCB broker.
        ads[0]["MyAddress"] = address
        jobs = htcondor2.Schedd(ads[0]).query(constraint, _projection(columns))
        yield from _rows(jobs, columns)

    def history(
        self,
        address: Address,
        constraint: str,
        columns: Sequence[str],
        match: int,
        scan: int,
    ) -> Iterator[object]:
        """Query the history, and read at most ``scan`` records.

        The bindings have no such limit, but can stop at a given record. So we first
        list the newest records, to find the record to stop at. We start with few
        records, and take ten times as many until enough jobs match.
        """
        schedd, depth = _schedd(address), min(max(100, 2 * match), scan)
        names = ["ClusterId", "ProcId", "QDate"]
        while True:
            stop = None
            for ad in schedd.history("true", names, depth + 1)[depth:]:
                same = (f"{name}=?={ad.get(name, 'undefined')}" for name in names)
                stop = _expression("&&".join(same))
            ads = schedd.history(constraint, _projection(columns), match, stop)
            if len(ads) >= match or stop is None or depth == scan:
                return _rows(ads, columns)
            depth = min(10 * depth, scan)

    def status(
        self, pool: str, ad_type: str, constraint: str, columns: Sequence[str]
    ) -> Iterator[object]:
        ads = htcondor2.Collector(pool).query(
            getattr(htcondor2.AdType, ad_type), constraint, _projection(columns)
        )
        return _rows(ads, columns)

    def submit(
        self,
        address: Address,
        description: str,
        items: Sequence[Mapping[str, str]],
        spool: bool,
    ) -> list[object]:
        """Return the job ids, what failed after the commit, and the warnings."""
        try:
            jobs, schedd = _Description(description), _schedd(address)
            # condor_submit fills this in. Without it, jobs are accounted to "group.".
            if jobs.get("accounting_group") and not jobs.get("accounting_group_user"):
                jobs["accounting_group_user"] = pwd.getpwuid(os.geteuid()).pw_name
            _check_executable(jobs)
            _store_credentials(jobs, address)
        except Exception as error:
            raise Refusal(_text(error)) from error
        try:
            # The bindings of 24.0 print the description. They also garble a list of
            # items inside the description, so we pass the items separately.
            with (
                contextlib.redirect_stdout(io.StringIO()),
                warnings.catch_warnings(record=True) as caught,
            ):
                warnings.simplefilter("always", UserWarning)
                result = schedd.submit(jobs, spool=spool, itemdata=iter(items))
        except (ValueError, htcondor2.HTCondorException) as error:
            # A schedd that refuses a commit gives a reason. If there is no reason, the
            # reply was lost, and the jobs may be in the queue.
            if "Unable to commit" in (text := _text(error)) and "SCHEDD:" not in text:
                raise
            raise Refusal(text) from error
        procs = range(result.first_proc(), result.first_proc() + result.num_procs())
        ids, failed = [f"{result.cluster()}.{proc}" for proc in procs], ""
        try:
            if spool:
                schedd.spool(result)
        except Exception as error:
            failed = _text(error)
        return [ids, failed, " ".join(str(warning.message) for warning in caught)]

    def check_description(self, description: str) -> list[object]:
        """Check the executable and the expressions, in place of a dry run."""
        jobs = _Description(description)
        _check_executable(jobs)
        for key in filter(_IS_EXPRESSION.match, jobs):
            if (text := jobs.expand(key)) and "$$(" not in text:
                try:
                    _expression(text)
                except Exception:
                    raise Refusal(
                        f"Parse error in expression: {key} = {text}"
                    ) from None
        return []

    def act(
        self, address: Address, verb: str, constraint: str, reason: str
    ) -> list[int]:
        names = {"suspend": "Suspend", "remove": "Remove", "force": "RemoveX"}
        action = getattr(htcondor2.JobAction, names[verb])
        # The bindings drop a reason that does not come with a code.
        totals = _schedd(address).act(action, constraint, (reason or None, 0))
        return [int(totals.get("TotalSuccess", 0)) if totals else 0]

    def drain(self, pool: str, slot: str) -> list[object]:
        ad = _slot_ad(pool, slot)
        try:
            htcondor2.Startd(ad).drainJobs(htcondor2.DrainType.Graceful)
        except htcondor2.HTCondorException:
            # The bindings give no reason, and the startd may be draining already. So we
            # ask the startd, which answers queries like a collector.
            with contextlib.suppress(htcondor2.HTCondorException):
                if htcondor2.Collector(ad["MyAddress"]).query(
                    htcondor2.AdType.Startd, "Draining =?= true", ["Name"]
                ):
                    return []
            raise
        return []

    def check_drain(self, pool: str, slot: str) -> list[object]:
        ad = _slot_ad(pool, slot)
        # ``send_command`` accepts no slot ad, although it uses only the address.
        ad["MyType"] = "DaemonMaster"
        htcondor2.send_command(ad, _DC_NOP_ADMINISTRATOR)
        return []

    def setting(self, name: str) -> list[str]:
        htcondor2.reload_config()
        if name not in htcondor2.param:
            raise Refusal(f"{name} is not set in HTCondor's configuration")
        return [str(htcondor2.param[name])]


def main() -> None:
    """Answer requests until the parent process closes our standard input."""
    # Keep both pipes to ourselves. What the bindings print must not count as a reply,
    # and a credential producer that they start must not read our requests.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    requests = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    htcondor2.param["TOOL_DEBUG"] = "D_ALWAYS"
    htcondor2.enable_debug()
    for line in requests:
        function, *arguments = json.loads(line)
        last = ["end", ""]
        try:
            for part in getattr(Calls(), function)(*arguments):
                print(json.dumps(["part", part]), file=replies)
        except Exception as error:
            last = ["refused" if isinstance(error, Refusal) else "failed", _text(error)]
        print(json.dumps(last), file=replies, flush=True)


if __name__ == "__main__":
    main()

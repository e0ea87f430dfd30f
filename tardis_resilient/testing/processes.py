"""Find, wait for and end the processes of test pools. This needs Linux's ``/proc``."""

import ctypes
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from .installation import NoHTCondor

T = TypeVar("T")

_CLONE_NEWUSER = 0x10000000
#: The user id and group id of ``daemon``.
_DAEMON_ID = 1


def leave_root() -> None:
    """Become the user ``daemon`` in a user namespace, if this process runs as root.

    HTCondor refuses jobs from root. In the namespace we can still read root's files,
    which may include the running Python. Call this before any thread starts.
    """
    if os.geteuid() != 0:
        return
    group = os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER):
        raise NoHTCondor(
            "HTCondor refuses jobs from root, and a user namespace cannot be created"
            f" ({os.strerror(ctypes.get_errno())}). Run this as an ordinary user."
        )
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{_DAEMON_ID} 0 1")
    Path("/proc/self/gid_map").write_text(f"{_DAEMON_ID} {group} 1")


def wait_until(condition: Callable[[], T | None], what: str, limit: float = 90) -> T:
    """Call ``condition`` until it returns a true value, and return that value.

    :param what: what we wait for, for the error message
    :raises TimeoutError: after ``limit`` seconds
    """
    deadline = time.monotonic() + limit
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {limit:g} s in vain for {what}")
        time.sleep(0.25)
    return value


#: The sockets that reserve our ports. They stay open until this process ends.
_reservations: list[socket.socket] = []


def free_port() -> int:
    """Return a free loopback port that is not taken while its server restarts.

    The port is below the range that the kernel uses for outgoing connections. An
    abstract Unix socket that is named after the port reserves it, so that this function
    does not give the same port to another process.
    """
    for port in range(20000, 32000):
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0tardis-resilient-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port
    raise OSError("no free loopback port")


def _stat(pid: int) -> list[str]:
    """Return the fields of ``/proc/PID/stat`` that follow the program's name.

    The first is the state, and the second is the parent. The list is empty if the
    process is gone.
    """
    return _proc_file(pid, "stat").rpartition(b")")[2].decode().split()


def alive(pid: int) -> bool:
    """Return whether the process exists and is not a zombie."""
    return _stat(pid)[:1] not in ([], ["Z"])


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and of the children that it has waited for."""
    own = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return own + sum(map(int, _stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")


def _parents() -> dict[int, int]:
    """Return the parent of every living process, by process id."""
    stats = {int(n): _stat(int(n)) for n in os.listdir("/proc") if n.isdigit()}
    return {pid: int(s[1]) for pid, s in stats.items() if s and s[0] != "Z"}


def children(parent: int, program: str = "") -> list[int]:
    """Return the children of ``parent`` that have ``program`` in their command line."""
    return [
        pid
        for pid, its_parent in _parents().items()
        if its_parent == parent and program.encode() in _proc_file(pid, "cmdline")
    ]


def _proc_file(pid: int, name: str) -> bytes:
    """Return the content of ``/proc/PID/NAME``, or nothing if it cannot be read."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_bytes()
    return b""


def family(root: int) -> set[int]:
    """Return the process ``root`` and all its descendants.

    This includes descendants whose parent has died. We recognise them by a variable
    that HTCondor puts into the environment of every process that it starts.
    """
    parents = _parents()
    mark = f"_CONDOR_ANCESTOR_{root}=".encode()
    found = {p for p in parents if p == root or mark in _proc_file(p, "environ")}
    while more := {p for p, parent in parents.items() if parent in found} - found:
        found |= more
    return found


def send(pids: set[int], number: signal.Signals) -> None:
    """Send a signal to each of the processes that still exists."""
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_family(root: int) -> None:
    """Kill ``root`` and all its descendants, and wait until they are gone.

    They are stopped first, so that none can start a new process meanwhile.
    """
    stopped: set[int] = set()
    while more := family(root) - stopped:
        send(more, signal.SIGSTOP)
        stopped |= more
    send(stopped, signal.SIGKILL)
    wait_until(lambda: not any(map(alive, stopped)), "killed processes to end")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay SIGINT and SIGTERM, so that a second Ctrl-C cannot break off a clean-up."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

"""The processes that a pool starts: who they run as, and how they end"""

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
_DAEMON_ID = 1


def leave_root() -> None:
    """Become the user ``daemon`` in a user namespace, if this process is root's.

    HTCondor refuses jobs from root. In the namespace we still read root's files,
    which may include the Python that is running. Call this before any thread starts.
    """
    if os.geteuid() != 0:
        return
    group = os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER):
        raise NoHTCondor(
            "HTCondor refuses jobs from root, and no user namespace is to be had"
            f" ({os.strerror(ctypes.get_errno())}). Run this as an ordinary user."
        )
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{_DAEMON_ID} 0 1")
    Path("/proc/self/gid_map").write_text(f"{_DAEMON_ID} {group} 1")


def wait_until(condition: Callable[[], T | None], what: str, limit: float = 90) -> T:
    """The first true value of ``condition``, within ``limit`` seconds"""
    deadline = time.monotonic() + limit
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {limit:g} s in vain for {what}")
        time.sleep(0.25)
    return value


_claimed: list[socket.socket] = []


def free_port() -> int:
    """A loopback port that stays ours while its server restarts.

    It lies below the kernel's range for outgoing connections, and an abstract
    socket of the same name keeps other users of this function away from it.
    """
    for port in range(20000, 32000):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0tardis-resilient-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claimed.append(claim)
            return port
    raise OSError("no free loopback port")


def _stat(pid: int) -> list[str]:
    """The fields of ``/proc/PID/stat`` from the state on; none if it has ended"""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return []


def alive(pid: int) -> bool:
    return _stat(pid)[:1] not in ([], ["Z"])


def cpu_seconds(pid: int) -> float:
    """CPU time of a process and of the children that it has waited for"""
    own = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return own + sum(map(int, _stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")


def _parents() -> dict[int, int]:
    stats = {int(n): _stat(int(n)) for n in os.listdir("/proc") if n.isdigit()}
    return {pid: int(s[1]) for pid, s in stats.items() if s and s[0] != "Z"}


def children(parent: int, program: str = "") -> list[int]:
    """The children of ``parent`` that have ``program`` in their command line"""
    return [
        pid
        for pid, its_parent in _parents().items()
        if its_parent == parent and program.encode() in _proc_file(pid, "cmdline")
    ]


def _proc_file(pid: int, name: str) -> bytes:
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_bytes()
    return b""


def family(root: int) -> set[int]:
    """``root`` and its descendants, and the orphans that HTCondor marked as such"""
    parents = _parents()
    mark = f"_CONDOR_ANCESTOR_{root}=".encode()
    found = {p for p in parents if p == root or mark in _proc_file(p, "environ")}
    while more := {p for p, parent in parents.items() if parent in found} - found:
        found |= more
    return found


def send(pids: set[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_family(root: int) -> None:
    """End ``root`` and all it started; stop them first, so that none slips away"""
    stopped: set[int] = set()
    while more := family(root) - stopped:
        send(more, signal.SIGSTOP)
        stopped |= more
    send(stopped, signal.SIGKILL)
    wait_until(lambda: not any(map(alive, stopped)), "killed processes to end")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C, so that a second one cannot break a clean-up"""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

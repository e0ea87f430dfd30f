"""Find out where one of TARDIS's executors runs its commands."""

from collections.abc import Hashable
from typing import Any

from tardis.interfaces.executor import Executor
from tardis.utilities.executors.shellexecutor import ShellExecutor
from tardis.utilities.executors.sshexecutor import SSHExecutor

from . import UnknownTardis


def ssh_parameters(executor: Executor | None) -> dict[str, Any] | None:
    """Return the options that an SSH executor passes to asyncssh, or None for any other
    executor. This is the executor's own dictionary, so a change to it takes effect."""
    if not isinstance(executor, SSHExecutor):
        return None
    if not isinstance(parameters := getattr(executor, "_parameters", None), dict):
        raise UnknownTardis("SSHExecutor._parameters")
    return parameters


def place(executor: Executor | None) -> Hashable:
    """Return a value that is equal for executors that run commands in the same place.

    The value is None for the daemon's own machine. An executor of a class that we do
    not know is equal only to itself.
    """
    if executor is None or type(executor) is ShellExecutor:
        return None
    if type(executor) is SSHExecutor:
        # We add the option ``errors`` ourselves when we first use the executor.
        parameters = (ssh_parameters(executor) or {}).items()
        return repr(sorted(item for item in parameters if item[0] != "errors"))
    return id(executor)

"""What TARDIS's executors do not tell through their interface"""

from collections.abc import Hashable
from typing import Any

from tardis.interfaces.executor import Executor
from tardis.utilities.executors.shellexecutor import ShellExecutor
from tardis.utilities.executors.sshexecutor import SSHExecutor

from . import UnknownTardis


def ssh_parameters(executor: Executor | None) -> dict[str, Any] | None:
    """What an SSH executor passes to asyncssh; none for any other"""
    if not isinstance(executor, SSHExecutor):
        return None
    if not isinstance(parameters := getattr(executor, "_parameters", None), dict):
        raise UnknownTardis("SSHExecutor._parameters")
    return parameters


def place(executor: Executor | None) -> Hashable:
    """A value that is equal for executors that run commands in the same place"""
    if executor is None or type(executor) is ShellExecutor:
        return None
    if type(executor) is SSHExecutor:
        parameters = (ssh_parameters(executor) or {}).items()
        return repr(sorted(item for item in parameters if item[0] != "errors"))
    return id(executor)

"""Construct the executors of a configuration, and nothing else that it names"""

import inspect
import sys
from collections.abc import Mapping
from importlib.metadata import EntryPoint
from typing import Any

from cobald.daemon.config.mapping import Translator
from tardis.interfaces.executor import Executor
from tardis.utilities.executors.shellexecutor import ShellExecutor
from tardis.utilities.executors.sshexecutor import DupingSSHExecutor, SSHExecutor

from .yaml_file import Tagged

#: the tags that TARDIS itself gives to PyYAML, for its separate file
_TARDIS_TAGS = {
    f"!{cls.__name__}": cls for cls in (ShellExecutor, SSHExecutor, DupingSSHExecutor)
}


def construct(given: object, plugins: Mapping[str, EntryPoint]) -> Any:
    """``given``, with an executor for each tag and each ``__type__`` in it.

    :param plugins: COBalD's YAML constructors, by tag
    """
    if isinstance(given, Tagged):
        name, arguments = given.tag, construct(given.value, plugins)
        found = plugins[name].load() if name in plugins else _TARDIS_TAGS.get(name)
        if isinstance(arguments, Mapping):
            return _executor_class(name, found)(**arguments)
        return _executor_class(name, found)(*(arguments or ()))
    if isinstance(given, list):
        return [construct(item, plugins) for item in given]
    if not isinstance(given, Mapping):
        return given
    keywords = {key: construct(value, plugins) for key, value in given.items()}
    if "__type__" not in keywords:
        return keywords
    name = str(keywords.pop("__type__"))
    return _executor_class(name, _load(name))(*keywords.pop("__args__", ()), **keywords)


def _load(name: str) -> object:
    """Some modules act as they are imported, and none of those holds an executor"""
    parts = name.split(".")
    if parts[0] in sys.stdlib_module_names or "__main__" in parts:
        return None
    return Translator.load_name(name)


def _executor_class(name: str, found: object) -> Any:
    if isinstance(found, type) and (
        issubclass(found, Executor)
        or inspect.iscoroutinefunction(getattr(found, "run_command", None))
    ):
        return found
    raise ValueError(f"{name} is no executor class, and this command makes no other")

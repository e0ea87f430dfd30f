"""Make the executors that a configuration names.

A tag or a ``__type__`` can name any Python callable. Only executor classes are called
here, so that looking at a configuration never creates a file or starts a service.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoint
from typing import Any, NoReturn

from tardis.interfaces.executor import Executor

from ...host.classes import load_name
from ...host.document import TARDIS_EXECUTORS
from ...host.yaml_file import Tagged
from ..findings import Findings


class _Placeholder(Executor):
    """Takes the place of an executor in a command that never uses it."""

    async def run_command(
        self, command: str, stdin_input: str | None = None
    ) -> NoReturn:
        raise NotImplementedError("this configuration was read only for its journal")


@dataclass
class ExecutorBuilder:
    """Turns the YAML under an ``executor:`` key into an executor."""

    #: COBalD's YAML plugins, by tag.
    plugins: Mapping[str, EntryPoint]
    #: Whether the command runs nothing through an executor. Importing TARDIS's
    #: executors loads asyncssh and trio, so a placeholder is then used where possible.
    unused: bool

    def build(self, value: object) -> Any:
        """Return the value, with an executor for each tag and ``__type__`` in it.

        Raise ``ValueError`` if one of them names anything but an executor class. An
        import or a constructor can raise any other exception.
        """
        if isinstance(value, Tagged):
            arguments = self.build(value.value)
            if isinstance(arguments, Mapping):
                return self._construct(value, (), arguments)
            return self._construct(value, arguments or (), {})
        if isinstance(value, list):
            return [self.build(item) for item in value]
        if not isinstance(value, Mapping):
            return value
        keywords = {key: self.build(item) for key, item in value.items()}
        if "__type__" not in keywords:
            return keywords
        path, positional = str(keywords.pop("__type__")), keywords.pop("__args__", ())
        return self._construct(path, [*positional], keywords)

    def _construct(
        self,
        kind: Tagged | str,
        positional: Sequence[object],
        keywords: Mapping[Any, object],
    ) -> object:
        """Call the executor class that a tag or a dotted name stands for."""
        if isinstance(kind, str):
            name, plugin, path = kind, None, kind
        elif plugin := self.plugins.get(kind.tag):
            name, path = kind.tag, f"{plugin.module}.{plugin.attr}"
        else:
            name, path = kind.tag, TARDIS_EXECUTORS.get(kind.tag, "")
        if self.unused and not positional and _surely_accepts(path, keywords):
            return _Placeholder()
        found = plugin.load() if plugin else load_name(path)
        if isinstance(found, type) and (
            issubclass(found, Executor)
            or inspect.iscoroutinefunction(getattr(found, "run_command", None))
        ):
            return found(*positional, **keywords)
        raise ValueError(
            f"{name} is no executor class, and this command builds only executors"
        )


def _surely_accepts(path: str, keywords: Mapping[Any, object]) -> bool:
    """Return whether this is one of TARDIS's executors, and it takes these keywords.

    TARDIS's executors convert ``on_disconnect_retry`` to a number, and only store all
    other keywords. In any other case the real class has to judge, so that all commands
    report the same errors.
    """
    return (
        path in TARDIS_EXECUTORS.values()
        and all(isinstance(key, str) for key in keywords)
        and isinstance(keywords.get("on_disconnect_retry", 0), int)
    )


def build_all(
    config: Mapping[str, Any], builder: ExecutorBuilder, findings: Findings
) -> dict[str, Any]:
    """Return a copy with an executor under each ``executor`` key that is right."""
    built = dict(config)
    for name, section in config.items():
        if isinstance(section, dict) and "executor" in section:
            built[name] = section = dict(section)
            try:
                section["executor"] = builder.build(section.pop("executor"))
            except Exception as error:
                findings.error(
                    f"{name}.executor: {error}", "See TARDIS's manual on executors."
                )
    return built

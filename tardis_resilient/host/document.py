"""Find TARDIS's part in a COBalD configuration.

That part is either the ``tardis:`` section of COBalD's file, or a separate file that
the pool factory names in its argument ``configuration``.
"""

import os
from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..plugin import OUR_FACTORY, STOCK_FACTORY
from ..settings import SettingsError
from ..settings.values import nearest
from ..wording import excerpt
from . import yaml_file
from .yaml_file import Tagged

#: COBalD reads a file as YAML if its name has one of these ends.
SUFFIXES = (".yaml", ".yml")
#: TARDIS's own executor classes, by the tag that TARDIS adds to PyYAML for each.
TARDIS_EXECUTORS = {
    "!ShellExecutor": "tardis.utilities.executors.shellexecutor.ShellExecutor",
    "!SSHExecutor": "tardis.utilities.executors.sshexecutor.SSHExecutor",
    "!DupingSSHExecutor": "tardis.utilities.executors.sshexecutor.DupingSSHExecutor",
}
FACTORY_TAGS = {
    "!ResilientPoolFactory": OUR_FACTORY,
    "!TardisPoolFactory": STOCK_FACTORY,
}
#: The tags that TARDIS adds to PyYAML when it is imported. They are listed here because
#: not every command imports TARDIS.
TARDIS_TAGS = {*TARDIS_EXECUTORS, "!PeriodicValue", "!RandomGauss"}


class Document(NamedTuple):
    """The YAML files of one daemon, as plain data."""

    #: All of the file that was named.
    content: Mapping[Any, Any]
    #: TARDIS's part.
    tardis: dict[str, Any]
    #: Whether the pipeline has TARDIS's own pool factory.
    stock_factory: bool
    #: The digest of each file, by its real path.
    digests: dict[str, str]
    #: COBalD's YAML plugins, by tag.
    plugins: Mapping[str, EntryPoint]

    @property
    def is_tardis_file(self) -> bool:
        """Whether TARDIS's separate file was named, and not COBalD's file."""
        return _is_tardis_file(self.content)

    def tag_target(self, tag: str) -> Any:
        """Return what a tag calls, or None for a tag that is not COBalD's plugin."""
        return self.plugins[tag].load() if tag in self.plugins else None


def _is_tardis_file(content: Mapping[Any, Any]) -> bool:
    return "pipeline" not in content and "tardis" not in content


def load(path: Path, warn: yaml_file.Warn) -> Document:
    """Read COBalD's file, or TARDIS's separate file if ``path`` names that.

    Raise ``SettingsError`` if TARDIS's part cannot be found or read.
    """
    if path.suffix == ".py":
        raise SettingsError(f"{path}: only YAML configurations can be read")
    plugins = {
        f"!{point.name}": point
        for point in entry_points(group="cobald.config.yaml_constructors")
    }
    # COBalD's file may have both kinds of tags. TARDIS's file cannot use the plugins.
    tardis_tags = TARDIS_TAGS | {
        tag for tag in yaml.SafeLoader.yaml_constructors if tag and tag[0] == "!"
    }
    content, digest = yaml_file.read(path, warn, {*plugins, *tardis_tags})
    digests = {os.path.realpath(path): digest}
    config: dict[str, Any] = {}
    if _is_tardis_file(content):
        config.update(content)
    if isinstance(content.get("tardis"), Mapping):
        config.update(content["tardis"])
    factories = list(_factories(content.get("pipeline")))
    for _, argument in factories:
        if isinstance(argument, Mapping):
            config.update(argument)
        elif argument:
            separate, digest = yaml_file.read(Path(str(argument)), warn, tardis_tags)
            config.update(separate)
            digests[os.path.realpath(str(argument))] = digest
    if not config.keys() & {"Sites", "BatchSystem"}:
        near = nearest("tardis", [str(key) for key in content if key != "tardis"], 0.7)
        hint = f" (there is {near!r})" if near else ""
        raise SettingsError(
            f"{path}: has neither a 'tardis:' section with Sites and BatchSystem, nor a"
            f" pool factory that names a file{hint}"
        )
    stock_factory = any(name == STOCK_FACTORY for name, _ in factories)
    return Document(content, config, stock_factory, digests, plugins)


def _factories(node: object) -> Iterator[tuple[str, object]]:
    """Yield the dotted name and the ``configuration`` of each pool factory in a node.

    Raise ``SettingsError`` for a factory that the daemon could not start.
    """
    if isinstance(node, Tagged):
        if factory := FACTORY_TAGS.get(node.tag):
            configuration = _configuration(node.value)
            if factory == STOCK_FACTORY and not configuration:
                raise SettingsError(
                    f"{node.where}: {node.tag} runs before the 'tardis:' section is"
                    " read; give it a 'configuration' file, or write"
                    " !ResilientPoolFactory"
                )
            yield factory, configuration
        node = node.value
    if isinstance(node, Mapping):
        if (name := str(node.get("__type__"))) in FACTORY_TAGS.values():
            yield name, _configuration(node)
        elif nearest(name, [OUR_FACTORY], 0.9):
            raise SettingsError(
                f"pipeline: there is no {excerpt(name)}; did you mean {OUR_FACTORY}?"
            )
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from _factories(item)


def _configuration(arguments: object) -> object:
    """Return a pool factory's only argument, or None if it has none.

    The argument can be given by name or by position.
    """
    if isinstance(arguments, Mapping):
        by_name = arguments.get("configuration")
        return by_name or _configuration(arguments.get("__args__"))
    return arguments[0] if isinstance(arguments, list) and arguments else None

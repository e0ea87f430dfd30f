"""Find TARDIS's part in a COBalD configuration.

That part is either the ``tardis:`` section of COBalD's file, or a separate file that
the pool factory names in its argument ``configuration``.
"""

from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...plugin import OUR_FACTORY, STOCK_FACTORY
from ...settings import SettingsError
from ...settings.values import nearest
from ...wording import excerpt
from ..findings import Findings
from . import yaml_file
from .executors import TARDIS_EXECUTORS, ExecutorBuilder
from .yaml_file import Tagged

_FACTORY_TAGS = {
    "!ResilientPoolFactory": OUR_FACTORY,
    "!TardisPoolFactory": STOCK_FACTORY,
}
#: The tags that TARDIS adds to PyYAML when it is imported. They are listed here because
#: not every command imports TARDIS.
TARDIS_TAGS = {*TARDIS_EXECUTORS, "!PeriodicValue", "!RandomGauss"}


class Document(NamedTuple):
    """What the commands need from the YAML files."""

    #: TARDIS's part, with an executor object under each ``executor`` key.
    config: dict[str, Any]
    #: Whether the pipeline has TARDIS's own pool factory.
    stock_factory: bool


def load(path: Path, findings: Findings, *, executors_unused: bool) -> Document:
    """Read COBalD's file, or TARDIS's separate file if ``path`` names that.

    Raise ``SettingsError`` if TARDIS's part cannot be found or read. All other problems
    go to ``findings``.

    :param executors_unused: whether placeholders may take the place of executors
    """
    if path.suffix == ".py":
        raise SettingsError(f"{path}: only YAML configurations can be read")
    plugins = {
        f"!{point.name}": point
        for point in entry_points(group="cobald.config.yaml_constructors")
    }
    # COBalD's file can use both kinds of tags. TARDIS's file cannot use the plugins.
    tardis_tags = TARDIS_TAGS | {
        tag for tag in yaml.SafeLoader.yaml_constructors if tag and tag[0] == "!"
    }
    content = yaml_file.read(path, findings, {*plugins, *tardis_tags})
    config: dict[str, Any] = {}
    if "pipeline" not in content and "tardis" not in content:
        config.update(content)  # This is TARDIS's separate file.
    if isinstance(content.get("tardis"), Mapping):
        config.update(content["tardis"])
    factories = list(_factories(content.get("pipeline")))
    for _, argument in factories:
        if isinstance(argument, Mapping):
            config.update(argument)
        elif argument:
            config.update(yaml_file.read(Path(str(argument)), findings, tardis_tags))
    if not config.keys() & {"Sites", "BatchSystem"}:
        near = nearest("tardis", [str(key) for key in content if key != "tardis"], 0.7)
        hint = f" (there is {near!r})" if near else ""
        raise SettingsError(
            f"{path}: has neither a 'tardis:' section with Sites and BatchSystem, nor a"
            f" pool factory that names a file{hint}"
        )
    _build_executors(config, ExecutorBuilder(plugins, executors_unused), findings)
    return Document(config, any(name == STOCK_FACTORY for name, _ in factories))


def _factories(node: object) -> Iterator[tuple[str, object]]:
    """Yield the dotted name and the ``configuration`` of each pool factory in a node.

    Raise ``SettingsError`` for a factory that the daemon could not start.
    """
    if isinstance(node, Tagged):
        if factory := _FACTORY_TAGS.get(node.tag):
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
        if (name := str(node.get("__type__"))) in _FACTORY_TAGS.values():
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


def _build_executors(
    config: dict[str, Any], builder: ExecutorBuilder, findings: Findings
) -> None:
    """Replace the YAML under each ``executor`` key. Drop the key if that fails."""
    for name, section in list(config.items()):
        if isinstance(section, dict) and "executor" in section:
            # A section can be a YAML alias of another section, so change only a copy.
            config[name] = section = dict(section)
            try:
                section["executor"] = builder.build(section.pop("executor"))
            except Exception as error:
                findings.error(
                    f"{name}.executor: {error}", "See TARDIS's manual on executors."
                )

"""Find TARDIS's part in a COBalD configuration, without starting anything"""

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
from . import executors, yaml_file
from .yaml_file import Tagged

_FACTORY_TAGS = {
    "!ResilientPoolFactory": OUR_FACTORY,
    "!TardisPoolFactory": STOCK_FACTORY,
}


class Document(NamedTuple):
    #: TARDIS's part, with real executors
    config: dict[str, Any]
    #: whether the pipeline has TARDIS's own pool factory
    stock_factory: bool


def _configuration(arguments: object) -> object:
    """The one argument of a pool factory, by name or by position"""
    if isinstance(arguments, Mapping):
        return arguments.get("configuration") or _configuration(
            arguments.get("__args__")
        )
    return arguments[0] if isinstance(arguments, list) and arguments else None


def _factories(node: object) -> Iterator[tuple[str, object]]:
    """Each pool factory in a pipeline, and its ``configuration``"""
    if isinstance(node, Tagged):
        if factory := _FACTORY_TAGS.get(node.tag):
            if not (given := _configuration(node.value)) and factory == STOCK_FACTORY:
                raise SettingsError(
                    f"{node.where}: {node.tag} runs before the 'tardis:' section is"
                    " read; give it a 'configuration' file, or write"
                    " !ResilientPoolFactory"
                )
            yield factory, given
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


def load(path: Path, findings: Findings) -> Document:
    """A configuration in either layout"""
    if path.suffix == ".py":
        raise SettingsError(f"{path}: only YAML configurations can be read")
    plugins = {
        f"!{point.name}": point
        for point in entry_points(group="cobald.config.yaml_constructors")
    }
    own_tags = {
        tag for tag in yaml.SafeLoader.yaml_constructors if tag and tag[0] == "!"
    }
    content = yaml_file.read(path, findings, {*plugins, *own_tags})
    config: dict[str, Any] = {}
    if "pipeline" not in content and "tardis" not in content:
        config.update(content)  # TARDIS's separate file, named directly
    if isinstance(content.get("tardis"), Mapping):
        config.update(content["tardis"])
    factories = list(_factories(content.get("pipeline")))
    for file in filter(None, (given for _, given in factories)):
        if isinstance(file, Mapping):
            config.update(file)
        else:
            config.update(yaml_file.read(Path(str(file)), findings, own_tags))
    if not config.keys() & {"Sites", "BatchSystem"}:
        near = nearest("tardis", [str(key) for key in content if key != "tardis"], 0.7)
        raise SettingsError(
            f"{path}: has neither a 'tardis:' section with Sites and BatchSystem, nor a"
            " pool factory that names a file"
            + (f" (there is {near!r})" if near else "")
        )
    # A section can be an alias of another, so each gets a copy.
    for name, section in list(config.items()):
        if isinstance(section, dict) and "executor" in section:
            config[name] = section = dict(section)
            given = section.pop("executor")
            try:
                section["executor"] = executors.construct(given, plugins)
            except Exception as error:
                findings.error(
                    f"{name}.executor: {error}", "See TARDIS's manual on executors."
                )
    return Document(config, any(name == STOCK_FACTORY for name, _ in factories))

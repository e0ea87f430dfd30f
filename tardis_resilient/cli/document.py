"""Find TARDIS's part in a COBalD configuration, without starting anything"""

from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import yaml

from ..settings import SettingsError
from ..settings.values import nearest
from . import executors, yaml_file
from .findings import Findings
from .yaml_file import Tagged

_POOL_FACTORY = "tardis.resources.poolfactory.create_composite_pool"


def _tagged_file(factory: Tagged) -> object:
    given = factory.value or [None]
    file = given.get("configuration") if isinstance(given, Mapping) else given[0]
    if not file:
        raise SettingsError(
            f"{factory.where}: !TardisPoolFactory runs before the 'tardis:' section is"
            f" read; give it a 'configuration' file, or write __type__: {_POOL_FACTORY}"
        )
    return file


def _factory_files(node: object) -> Iterator[object]:
    """The ``configuration`` of each pool factory in a pipeline"""
    if isinstance(node, Tagged):
        if node.tag == "!TardisPoolFactory":
            yield _tagged_file(node)
        node = node.value
    if isinstance(node, Mapping):
        if node.get("__type__") == _POOL_FACTORY:
            yield node.get("configuration")
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from _factory_files(item)


def load(path: Path, findings: Findings) -> dict[str, Any]:
    """TARDIS's part of a configuration, in either layout, with real executors"""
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
    for file in filter(None, _factory_files(content.get("pipeline"))):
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
    return config

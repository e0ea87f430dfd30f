"""Read a COBalD YAML file as data. Unlike COBalD's loader, this starts nothing."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import yaml
from cobald.daemon.config.mapping import Translator
from tardis.utilities.executors.shellexecutor import ShellExecutor
from tardis.utilities.executors.sshexecutor import DupingSSHExecutor, SSHExecutor

from ..settings import SettingsError
from ..settings.values import nearest
from .findings import Findings

#: the tags that TARDIS itself gives to PyYAML, for its separate file
_TARDIS_TAGS = {
    f"!{cls.__name__}": cls for cls in (ShellExecutor, SSHExecutor, DupingSSHExecutor)
}
_POOL_FACTORY = "tardis.resources.poolfactory.create_composite_pool"


@dataclass
class Tagged:
    """A value with a ``!Tag``, which COBalD would turn into an object"""

    tag: str
    value: Any
    where: str


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str, path: Path, findings: Findings, tags: set[str]):
        super().__init__(text)
        self._path, self._findings, self._tags = path, findings, tags

    def _where(self, node: yaml.Node) -> str:
        return f"{self._path}:{node.start_mark.line + 1}"

    def tagged(self, _: str, node: yaml.Node) -> Tagged:
        if node.tag not in self._tags:
            near = nearest(node.tag, self._tags, 0.6)
            self._findings.error(
                f"{self._where(node)}: unknown tag {node.tag}",
                f"Did you mean {near}?" if near else "Install the plugin that has it.",
            )
        value: Any = None
        if isinstance(node, yaml.MappingNode):
            value = self.construct_mapping(node, deep=True)
        elif isinstance(node, yaml.SequenceNode):
            value = self.construct_sequence(node, deep=True)
        return Tagged(node.tag, value, self._where(node))

    def number(self, node: yaml.ScalarNode) -> float:
        value: float = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
        if re.match(r"[-+]?(0\d|.*:)", node.value) and node.value.lstrip("0") != str(
            value
        ):
            self._findings.warning(
                f"{self._where(node)}: YAML reads {node.value} as the number {value}",
                "Write a duration with units, such as 1h30m or 1m30s, and a number"
                " without leading zeros.",
            )
        return value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    self._findings.warning(
                        f"{self._where(key)}: the key {key.value!r} stands twice",
                        "YAML drops the first without a word: merge the two.",
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_multi_constructor("!", _Loader.tagged)
# Drop what TARDIS has taught PyYAML, which would make objects of some tags at once.
_Loader.yaml_constructors = {
    tag: make for tag, make in _Loader.yaml_constructors.items() if str(tag)[0] != "!"
}
for _tag in ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float"):
    _Loader.add_constructor(_tag, _Loader.number)


def _read(path: Path, findings: Findings, tags: set[str]) -> Mapping[Any, Any]:
    try:
        data = path.read_bytes()
        if b"\0" in data:
            raise SettingsError(f"{path}: is UTF-16 or binary; save it as UTF-8")
        text = re.sub("\r\n?", "\n", data.decode())
        content = _Loader(text, path, findings, tags).get_single_data()
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{path}:{line}: not UTF-8; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        hint = _invisible("".join(text.split("\n")[max(line - 1, 0) : line + 1]))
        raise SettingsError(
            f"{path}:{line + 1}: not valid YAML: {error.problem}{hint}"
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        if isinstance(error, SettingsError):
            raise
        raise SettingsError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(content, Mapping):
        raise SettingsError(f"{path}: holds no keys and values{_invisible(text)}")
    return content


def _invisible(text: str) -> str:
    names = {"\t": "a tab", "\xa0": "a no-break space"}
    found = [name for character, name in names.items() if character in text]
    return f" (there is {' and '.join(found)}; use plain spaces)" if found else ""


def _tagged_file(factory: Tagged) -> object:
    given = factory.value or [None]
    file = given.get("configuration") if isinstance(given, Mapping) else given[0]
    if not file:
        raise SettingsError(
            f"{factory.where}: !TardisPoolFactory runs before the 'tardis:' section is"
            f" read; give it a 'configuration' file, or write __type__: {_POOL_FACTORY}"
        )
    return file


def _factory_files(node: object, depth: int = 0) -> Iterator[object]:
    """The ``configuration`` of each pool factory in a pipeline"""
    if isinstance(node, Tagged):
        if node.tag == "!TardisPoolFactory":
            yield _tagged_file(node)
        node = node.value
    if isinstance(node, Mapping):
        if node.get("__type__") == _POOL_FACTORY:
            yield node.get("configuration")
        node = list(node.values())
    if isinstance(node, list) and depth < 20:
        for item in node:
            yield from _factory_files(item, depth + 1)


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
    content = _read(path, findings, {*plugins, *own_tags})
    config: dict[str, Any] = {}
    if "pipeline" not in content and "tardis" not in content:
        config.update(content)  # TARDIS's separate file, named directly
    if isinstance(content.get("tardis"), Mapping):
        config.update(content["tardis"])
    for file in filter(None, _factory_files(content.get("pipeline"))):
        if isinstance(file, Mapping):
            config.update(file)
        else:
            config.update(_read(Path(str(file)), findings, own_tags))
    if not config.keys() & {"Sites", "BatchSystem"}:
        near = nearest("tardis", [str(key) for key in content if key != "tardis"], 0.7)
        raise SettingsError(
            f"{path}: has neither a 'tardis:' section with Sites and BatchSystem, nor a"
            " pool factory that names a file"
            + (f" (there is {near!r})" if near else "")
        )
    for name, section in config.items():
        if isinstance(section, dict) and "executor" in section:
            try:
                section["executor"] = _executor(section["executor"], plugins)
            except Exception as error:
                findings.error(
                    f"{name}.executor: {error}", "See TARDIS's manual on executors."
                )
                del section["executor"]
    return config


def _executor(given: object, plugins: Mapping[str, Any]) -> object:
    if isinstance(given, Mapping) and "__type__" in given:
        return Translator().translate_hierarchy(dict(given))
    if not isinstance(given, Tagged):
        return given
    if given.tag not in plugins and given.tag not in _TARDIS_TAGS:
        raise ValueError(f"{given.tag} is no executor")
    factory = _TARDIS_TAGS.get(given.tag) or plugins[given.tag].load()
    if isinstance(given.value, Mapping):
        return factory(**given.value)
    return factory(*(given.value or ()))

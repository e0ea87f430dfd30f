"""Read a YAML file as data, within limits. Unlike COBalD's loader, it makes nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ...settings import SettingsError
from ...settings.files import LARGEST_FILE, read_text
from ...settings.values import nearest
from ...wording import excerpt
from ..findings import Findings

_DEEPEST, _MOST_VALUES = 50, 100_000
#: characters; YAML takes quadratic time for a number of the form 1:2:3
_LONGEST_NUMBER = 100


@dataclass
class Tagged:
    """A value with a ``!Tag``, which COBalD would turn into an object"""

    tag: str
    value: Any
    where: str

    def __repr__(self) -> str:
        return f"the tag {self.tag}"


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str, path: Path, findings: Findings, tags: set[str]):
        super().__init__(text)
        self._path, self._findings, self._tags = path, findings, tags
        self._depth = 0
        self.unknown_tags: list[str] = []
        #: of each complete node, with its aliases written out: characters and levels
        self._extent: dict[yaml.Node, tuple[int, int]] = {}

    def _where(self, place: Any) -> str:
        return f"{self._path}:{place.start_mark.line + 1}"

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Aliases let a few lines stand for a document without bounds"""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        where = self._where(event)
        too_deep = SettingsError(f"{where}: is nested more than {_DEEPEST} levels deep")
        if self._depth >= _DEEPEST:
            raise too_deep
        if len(self._extent) > _MOST_VALUES:
            raise SettingsError(f"{where}: has more than {_MOST_VALUES:,} values")
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._extent[node] = self._measure(node)
        elif node not in self._extent:
            raise SettingsError(f"{where}: the alias *{event.anchor} contains itself")
        size, levels = self._extent[node]
        if self._depth + levels > _DEEPEST:
            raise too_deep
        if size > LARGEST_FILE:
            raise SettingsError(f"{where}: with its aliases, is larger than 1 MiB")
        return node

    def _measure(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1, 1
        parts = node.value
        if isinstance(node, yaml.MappingNode):
            parts = [part for pair in parts for part in pair]
        sizes, levels = zip((1, 0), *(self._extent[p] for p in parts), strict=True)
        return sum(sizes), max(levels) + 1

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (SettingsError, yaml.YAMLError):
            raise
        except Exception:  # PyYAML trusts a tag such as !!bool to fit its value
            value = excerpt(node.value, 40) if isinstance(node.value, str) else "..."
            raise SettingsError(
                f"{self._where(node)}: not valid YAML: {value!r} is no"
                f" {node.tag.rpartition(':')[2]}"
            ) from None

    def tagged(self, _: str, node: yaml.Node) -> Tagged:
        if node.tag not in self._tags:
            near = nearest(node.tag, self._tags, 0.6)
            self.unknown_tags.append(
                f"{self._where(node)}: unknown tag {node.tag}; "
                + (
                    f"did you mean {near}?"
                    if near
                    else "install the plugin that has it"
                )
            )
        value: Any = None
        if isinstance(node, yaml.MappingNode):
            value = self.construct_mapping(node, deep=True)
        elif isinstance(node, yaml.SequenceNode):
            value = self.construct_sequence(node, deep=True)
        return Tagged(node.tag, value, self._where(node))

    def number(self, node: yaml.ScalarNode) -> float:
        if len(node.value) > _LONGEST_NUMBER:
            raise SettingsError(f"{self._where(node)}: the number is too long")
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


def read(path: Path, findings: Findings, tags: set[str]) -> Mapping[Any, Any]:
    """:param tags: those that the daemon's loader for this file knows"""
    try:
        text = read_text(path)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    try:
        loader = _Loader(text, path, findings, tags)
        content = loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        hint = _invisible("".join(text.split("\n")[max(line - 1, 0) : line + 1]))
        raise SettingsError(
            f"{path}:{line + 1}: not valid YAML: {error.problem}{hint}"
        ) from None
    except SettingsError:
        raise
    except Exception as error:  # PyYAML lets some of Python's own through
        raise SettingsError(f"{path}: not valid YAML: {excerpt(str(error))}") from None
    if loader.unknown_tags:  # what else seems wrong may only follow from these
        raise SettingsError(*loader.unknown_tags)
    if not isinstance(content, Mapping):
        raise SettingsError(f"{path}: holds no keys and values{_invisible(text)}")
    return content


def _invisible(text: str) -> str:
    names = {"\t": "a tab", "\xa0": "a no-break space"}
    found = [name for character, name in names.items() if character in text]
    return f" (there is {' and '.join(found)}; use plain spaces)" if found else ""

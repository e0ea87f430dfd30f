"""Read a YAML file as plain data.

COBalD's loader turns each ``!Tag`` into an object, which can start a service. This
loader only records the tag. It also warns of common mistakes, and it refuses a file
that would take too much time or memory to read.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import yaml

from ..settings import SettingsError
from ..settings.files import LARGEST_FILE, read_text
from ..settings.values import nearest
from ..wording import excerpt

_MOST_LEVELS = 50
_MOST_VALUES = 100_000
#: In characters. PyYAML takes quadratic time to read a number of the form 1:2:3.
_LONGEST_NUMBER = 100

#: Is called with a message and its remedy.
Warn = Callable[[str, str], None]


@dataclass
class Tagged:
    """A value with a ``!Tag``, which COBalD would turn into an object."""

    tag: str
    #: The mapping or the list after the tag. None if a scalar or nothing follows.
    value: Any
    #: The file and the line, for messages.
    where: str

    def __repr__(self) -> str:
        return f"the tag {self.tag}"


class _Loader(yaml.SafeLoader):
    """PyYAML's safe loader, with our limits and warnings."""

    def __init__(self, text: str, path: Path, warn: Warn, tags: set[str]):
        super().__init__(text)
        self._path, self._warn, self._tags = path, warn, tags
        self._depth = 0
        #: One message for each use of a tag that the daemon would not know.
        self.unknown_tags: list[str] = []
        #: The characters and levels of each finished node, with aliases written out.
        self._extent: dict[yaml.Node, tuple[int, int]] = {}

    def _where(self, place: Any) -> str:
        return f"{self._path}:{place.start_mark.line + 1}"

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Read one node, and raise ``SettingsError`` if it exceeds a limit.

        With aliases, a few lines can stand for a huge or endless document. So the
        limits apply to the document with all its aliases written out.
        """
        event = self.peek_event()  # type: ignore[no-untyped-call]
        where = self._where(event)
        too_deep = SettingsError(
            f"{where}: is nested more than {_MOST_LEVELS} levels deep"
        )
        if self._depth >= _MOST_LEVELS:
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
        if self._depth + levels > _MOST_LEVELS:
            raise too_deep
        if size > LARGEST_FILE:
            raise SettingsError(f"{where}: with its aliases, is larger than 1 MiB")
        return node

    def _measure(self, node: yaml.Node) -> tuple[int, int]:
        """Return the characters and levels of a node whose children are measured."""
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1, 1
        parts = node.value
        if isinstance(node, yaml.MappingNode):
            parts = [part for pair in parts for part in pair]
        sizes, levels = zip((1, 0), *(self._extent[p] for p in parts), strict=True)
        return sum(sizes), max(levels) + 1

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Build a value, and name its line if that fails."""
        try:
            return super().construct_object(node, deep)
        except (SettingsError, yaml.YAMLError):
            raise
        except Exception:
            # PyYAML does not check that a value fits a tag such as !!bool.
            value = excerpt(node.value, 40) if isinstance(node.value, str) else "..."
            raise SettingsError(
                f"{self._where(node)}: not valid YAML: {value!r} is no"
                f" {node.tag.rpartition(':')[2]}"
            ) from None

    def tagged(self, _: str, node: yaml.Node) -> Tagged:
        """Record a ``!Tag`` and its value, without making the object."""
        if node.tag not in self._tags:
            near = nearest(node.tag, self._tags, 0.6)
            hint = f"did you mean {near}?" if near else "install the plugin that has it"
            self.unknown_tags.append(
                f"{self._where(node)}: unknown tag {node.tag}; {hint}"
            )
        value: Any = None
        if isinstance(node, yaml.MappingNode):
            value = self.construct_mapping(node, deep=True)
        elif isinstance(node, yaml.SequenceNode):
            value = self.construct_sequence(node, deep=True)
        return Tagged(node.tag, value, self._where(node))

    def number(self, node: yaml.ScalarNode) -> float:
        """Read a number. Warn if YAML reads it as octal (010) or base 60 (1:30)."""
        if len(node.value) > _LONGEST_NUMBER:
            raise SettingsError(f"{self._where(node)}: the number is too long")
        value: float = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
        other_base = re.match(r"[-+]?(0\d|.*:)", node.value)
        if other_base and node.value.lstrip("0") != str(value):
            self._warn(
                f"{self._where(node)}: YAML reads {node.value} as the number {value}",
                "Write a duration with units, such as 1h30m or 1m30s, and a number"
                " without leading zeros.",
            )
        return value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Build a mapping, and warn of each key that it has twice."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    self._warn(
                        f"{self._where(key)}: the key {key.value!r} appears twice",
                        "YAML silently drops the first value. Merge the two.",
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_multi_constructor("!", _Loader.tagged)
# When TARDIS is imported, it adds constructors to ``SafeLoader`` that turn its tags
# into objects. This loader must not inherit them.
_Loader.yaml_constructors = {
    tag: make for tag, make in _Loader.yaml_constructors.items() if str(tag)[0] != "!"
}
for _tag in ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float"):
    _Loader.add_constructor(_tag, _Loader.number)


def read(path: Path, warn: Warn, tags: set[str]) -> tuple[Mapping[Any, Any], str]:
    """Return a YAML file's mapping and its digest, or raise ``SettingsError``.

    :param tags: the tags that the daemon would accept in this file
    """
    try:
        text = read_text(path)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    try:
        loader = _Loader(text, path, warn, tags)
        content = loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        hint = _whitespace_hint("".join(text.split("\n")[max(line - 1, 0) : line + 1]))
        raise SettingsError(
            f"{path}:{line + 1}: not valid YAML: {error.problem}{hint}"
        ) from None
    except SettingsError:
        raise
    except Exception as error:
        # For some input, PyYAML raises built-in errors in place of its own.
        raise SettingsError(f"{path}: not valid YAML: {excerpt(str(error))}") from None
    if loader.unknown_tags:
        # Stop here, because any further error may only be a result of these tags.
        raise SettingsError(*loader.unknown_tags)
    if not isinstance(content, Mapping):
        raise SettingsError(f"{path}: holds no keys and values{_whitespace_hint(text)}")
    return content, sha256(text.encode()).hexdigest()


def _whitespace_hint(text: str) -> str:
    """Return a hint if the text has a tab or a no-break space, else an empty text."""
    names = {"\t": "a tab", "\xa0": "a no-break space"}
    found = [name for character, name in names.items() if character in text]
    return f" (there is {' and '.join(found)}; use plain spaces)" if found else ""

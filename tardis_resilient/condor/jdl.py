"""Turn a JDL template into the submit description of a bulk of drones"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from string import Template
from typing import NamedTuple

from tardis.adapters.sites.htcondor import HTCondorAdapter
from tardis.utilities.attributedict import AttributeDict
from tardis.utilities.utils import (
    drone_environment_to_str,
    machine_meta_data_translation,
)

from ..settings import MachineType, SettingsError
from ..settings.files import read_text
from ..wording import excerpt
from .interface import DRONE
from .slot_names import TAGS, point_at_slot, setting_name, used_in_matching

_QUEUE = re.compile(r"queue(?:\s|\d+\s*$|#|$)", re.IGNORECASE)
_PLAIN_QUEUE = re.compile(r"queue\s*(?:0*1)?\s*(?:#.*)?", re.IGNORECASE)
_LATE_JOBS = re.compile(
    r"(max_materialize|materialize_max_idle|max_idle)\s*=", re.IGNORECASE
)
_GRID = re.compile(
    r"^[^#\n]*\b(universe\s*=\s*grid\b|grid_?resource\s*=)",
    re.IGNORECASE | re.MULTILINE,
)
_BLOCK = re.compile(r"[^=\s]+\s*@=\s*(\S+)")
_ASSIGNMENT = re.compile(r"(\s*([+\w.]+)\s*@?=)(.*)", re.DOTALL)


class _Statement(NamedTuple):
    #: the indices of its first line, and of the line after its last
    first: int
    end: int
    #: as HTCondor reads it, but without the lines of an ``@=`` block
    text: str


@dataclass(frozen=True)
class Jdl:
    """A template without its ``queue`` statement"""

    text: str
    machine_type: MachineType
    #: those of our tags that it sets itself, in vain
    overridden: tuple[str, ...] = ()

    @property
    def warnings(self) -> list[str]:
        return [
            f"{self.machine_type.jdl}: its value for {tag} is replaced by our tag"
            for tag in self.overridden
        ]

    @property
    def names_drone(self) -> bool:
        """Whether its jobs get their drone's uuid, in the environment or arguments"""
        return bool(re.search(r"^[^#\n]*\$\{?(Environment|Arguments)", self.text, re.M))

    @property
    def is_grid(self) -> bool:
        """Whether its jobs run elsewhere, so that their status here lags"""
        appended = self.machine_type.submit_options.values()
        lines = "\n".join([self.text, *filter(None, appended)])
        return bool(_GRID.search(lines))

    def render(self, units: Mapping[str, float]) -> str:
        """The description, with ``DRONE`` in place of the uuid.

        :param units: the batch system's factors for cores, memory and disk
        """
        meta_data = AttributeDict(self.machine_type.meta_data)
        drone = {
            **machine_meta_data_translation(meta_data, AttributeDict(units)),
            "Uuid": DRONE,
        }
        return Template(self.text).substitute(
            machine_meta_data_translation(
                meta_data,
                HTCondorAdapter.htcondor_machine_meta_data_translation_mapping,
            ),
            Environment=drone_environment_to_str(drone, ";", "TardisDrone"),
            Arguments=drone_environment_to_str(drone, " ", "--", str.lower),
        )


def read(machine_type: MachineType) -> Jdl:
    """Raises ``OSError`` if the file cannot be read, ``SettingsError`` if it is bad"""
    return parse(read_text(machine_type.jdl), machine_type)


def unreadable(machine_type: MachineType, error: OSError) -> SettingsError:
    return SettingsError(
        f"{machine_type.jdl.absolute()}: cannot read the JDL of machine type"
        f" {machine_type.name}: {error.strerror}"
    )


def parse(text: str, machine_type: MachineType) -> Jdl:
    lines = text.split("\n")
    names = {*machine_type.meta_data, "Environment", "Arguments"}
    problems = dict(_bad_placeholders(lines, names))
    problems |= {i: "holds a NUL character" for i, t in enumerate(lines) if "\0" in t}
    statements = list(_statements(lines))
    end = len(lines)
    for index, _, statement in statements:
        if index > end:
            problems[index] = "only comments can follow the queue statement"
            break
        if _QUEUE.match(statement):
            end = index
            if not _PLAIN_QUEUE.fullmatch(statement):
                problems[index] = (
                    f"{excerpt(statement, 60)!r} does not make one job per drone;"
                    " write 'queue', or leave the line out"
                )
                break
        elif late := _LATE_JOBS.match(statement):
            problems[index] = f"{late[1]} would hide drones from the queue; remove it"
    if not statements or statements[0].first == end:
        problems.setdefault(0, "the JDL is empty")
    told = [f"{machine_type.jdl}:{i + 1}: {problems[i]}" for i in sorted(problems)]
    if told := told + list(_bad_appends(machine_type)):
        raise SettingsError(*told)
    return _keeping_its_meaning(lines[:end], statements, machine_type)


def _keeping_its_meaning(
    lines: list[str], statements: list[_Statement], machine_type: MachineType
) -> Jdl:
    """Where a match reads a name of our tags, that is still the slot's attribute"""
    assignments = [
        (statement, setting_name(match[2]), match)
        for statement in statements
        if (
            match := _ASSIGNMENT.match(
                "\n".join(lines[statement.first : statement.end])
            )
        )
    ]
    values = defaultdict(list)
    for _, name, match in assignments:
        values[name].append(match[3])
    overridden = tuple(tag for tag in TAGS if setting_name(f"+{tag}") in values)
    matching, hiding = used_in_matching(values), {*TAGS}.difference(overridden)
    for statement, name, match in assignments:
        if name in matching:
            text = match[1] + point_at_slot(match[3], hiding)
            lines[statement.first : statement.end] = text.split("\n")
    return Jdl("\n".join(lines), machine_type, overridden)


def _bad_appends(machine_type: MachineType) -> Iterator[str]:
    """The option ``append`` adds a line to the JDL"""
    for option, line in machine_type.submit_options.items():
        if line and "append".startswith(option):
            where = f"SubmitOptions.{option} of machine type {machine_type.name}"
            if _QUEUE.match(line) or _LATE_JOBS.match(line):
                yield f"{where}: {line!r} does not submit one job per drone; remove it"
            elif match := _ASSIGNMENT.match(line):
                mended = match[1] + point_at_slot(match[3], TAGS)
                if mended != line and used_in_matching({setting_name(match[2]): []}):
                    yield f"{where}: our tag would hide the slot's; write {mended!r}"


def _bad_placeholders(lines: list[str], names: set[str]) -> Iterator[tuple[int, str]]:
    for index, line in enumerate(lines):
        for match in Template.pattern.finditer(line):
            groups: Mapping[str, str | None] = match.groupdict()
            name = groups["named"] or groups["braced"]
            if groups["escaped"] is None and name not in names:
                found = line[match.start() :].split()[0] if name is None else match[0]
                valid = ", ".join(f"${{{name}}}" for name in sorted(names))
                yield (
                    index,
                    f"unknown placeholder {excerpt(found, 40)}; there are {valid}."
                    " For a $ that HTCondor is to see, write $$",
                )


def _statements(lines: list[str]) -> Iterator[_Statement]:
    numbered = enumerate(line.strip() for line in lines)
    first, parts = 0, list[str]()
    for index, line in numbered:
        if line.startswith("#"):
            continue
        first = first if parts else index
        parts.append(line.removesuffix("\\"))
        if line.endswith("\\") and index < len(lines) - 1:
            continue
        text, parts, last = "".join(parts).strip(), [], index
        if block := _BLOCK.fullmatch(text):
            ends = (i for i, later in numbered if later == f"@{block[1]}")
            last = next(ends, len(lines) - 1)
        if text:
            yield _Statement(first, last + 1, text)

"""Check a JDL template, and turn it into the submit description for many drones.

A *JDL* is the submit file of a machine type, with TARDIS's placeholders such as
``${Cores}``. We submit many drones in one cluster, with one job for each drone. So we
take the ``queue`` statement off the template, and the transport adds its own. A
template that would not give exactly one job per drone is refused.
"""

import math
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

#: The start of any ``queue`` statement.
_QUEUE = re.compile(r"queue(?:\s|\d+\s*$|#|$)", re.IGNORECASE)
#: A ``queue`` statement that makes exactly one job.
_PLAIN_QUEUE = re.compile(r"queue\s*(?:0*1)?\s*(?:#.*)?", re.IGNORECASE)
#: With these settings, a submitted job does not show in the queue right away.
_LATE_MATERIALIZATION = re.compile(
    r"(max_materialize|materialize_max_idle|max_idle)\s*=", re.IGNORECASE
)
_GRID = re.compile(
    r"^[^#\n]*\b(universe\s*=\s*grid\b|grid_?resource\s*=)",
    re.IGNORECASE | re.MULTILINE,
)
#: The first line of a value of several lines, ``name @=end``. The last is ``@end``.
_BLOCK = re.compile(r"[^=\s]+\s*@=\s*(\S+)")
_ASSIGNMENT = re.compile(r"(?P<left>\s*(?P<name>[+\w.]+)\s*@?=)(?P<value>.*)", re.S)
#: The requests of a job, each with the bytes of its unit. Cores have no unit.
_REQUESTS = {"cpus": 1, "memory": 2**20, "disk": 2**10}
#: The bytes of each unit that a request can name, by its first letter.
_BYTES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
#: A request that is a plain number, with the first letter of its unit, if any.
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) *(?:([KMGT])B?)?", re.IGNORECASE)


class _Statement(NamedTuple):
    """One statement of a submit file, which can take several lines."""

    #: The index of its first line, and that of the line after its last line.
    first: int
    end: int
    #: Its continued lines joined, without the lines inside an ``@=`` block.
    text: str


@dataclass(frozen=True)
class Jdl:
    """A checked template, without its ``queue`` statement."""

    text: str
    machine_type: MachineType
    #: Our tags that the template sets too. Our values replace those of the template.
    overridden: tuple[str, ...] = ()

    @property
    def warnings(self) -> list[str]:
        return [
            f"{self.machine_type.jdl}: its value for {tag} is replaced by our tag"
            for tag in self.overridden
        ]

    @property
    def names_drone(self) -> bool:
        """Whether a job gets its drone's uuid in its environment or arguments."""
        return bool(re.search(r"^[^#\n]*\$\{?(Environment|Arguments)", self.text, re.M))

    @property
    def is_grid(self) -> bool:
        """Whether the jobs are grid jobs, whose status at our schedd lags behind."""
        appended = self.machine_type.submit_options.values()
        lines = "\n".join([self.text, *filter(None, appended)])
        return bool(_GRID.search(lines))

    def requests(self) -> tuple[int | None, ...]:
        """Return the ``JobDetails.requests`` of a job that is submitted with this JDL.

        A request is None unless the JDL sets it to a plain number.
        """
        lines = self.render(dict.fromkeys(self.machine_type.meta_data, 1)).split("\n")
        values = {
            match["name"].lower().replace("_", ""): match["value"].strip()
            for statement in _statements(lines)
            if (match := _ASSIGNMENT.match(statement.text))
        }
        requests: list[int | None] = []
        for name, unit in _REQUESTS.items():
            if amount := _AMOUNT.fullmatch(values.get(f"request{name}", "")):
                size = _BYTES[amount[2].upper()] if amount[2] else unit
                requests.append(math.ceil(float(amount[1]) * size / unit))
            else:
                requests.append(None)
        return tuple(requests)

    def render(self, units: Mapping[str, float]) -> str:
        """Return the submit description, with the macro ``DRONE`` for the uuid.

        The placeholders get the same values as in TARDIS's own adapter.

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
    """Read and check the JDL of a machine type.

    :raises OSError: if the file cannot be read
    :raises SettingsError: if the template has mistakes
    """
    return parse(read_text(machine_type.jdl), machine_type)


def unreadable(machine_type: MachineType, error: OSError) -> SettingsError:
    """Return the error to report when ``read`` has raised an ``OSError``."""
    return SettingsError(
        f"{machine_type.jdl.absolute()}: cannot read the JDL of machine type"
        f" {machine_type.name}: {error.strerror}"
    )


def parse(text: str, machine_type: MachineType) -> Jdl:
    """Check a template. Raise one ``SettingsError`` that lists all its mistakes."""
    lines = text.split("\n")
    placeholders = {*machine_type.meta_data, "Environment", "Arguments"}
    # At most one problem is reported for a line. The key is the index of the line.
    problems = dict(_bad_lines(lines, placeholders))
    statements = list(_statements(lines))
    queue_at = len(lines)
    for index, _, statement in statements:
        if index > queue_at:
            problems[index] = "only comments can follow the queue statement"
            break
        if _QUEUE.match(statement):
            queue_at = index
            if not _PLAIN_QUEUE.fullmatch(statement):
                problems[index] = (
                    f"{excerpt(statement, 60)!r} does not make one job per drone;"
                    " write 'queue', or leave the line out"
                )
                break
        elif late := _LATE_MATERIALIZATION.match(statement):
            problems[index] = f"{late[1]} would hide drones from the queue; remove it"
    if not statements or statements[0].first == queue_at:
        problems.setdefault(0, "the JDL is empty")
    messages = [f"{machine_type.jdl}:{i + 1}: {problems[i]}" for i in sorted(problems)]
    messages += _bad_appends(machine_type)
    if messages:
        raise SettingsError(*messages)
    return _prepare_for_tags(lines[:queue_at], statements, machine_type)


def _prepare_for_tags(
    lines: list[str], statements: list[_Statement], machine_type: MachineType
) -> Jdl:
    """Return the template, changed so that our tags do not affect which slots match.

    ``slot_names`` explains why. If the template sets a tag itself, then the bare name
    has always meant the job's attribute, and we leave that name alone.
    """
    assignments = []
    values = defaultdict(list)
    for first, end, _ in statements:
        if match := _ASSIGNMENT.match("\n".join(lines[first:end])):
            assignments.append((first, end, match))
            values[setting_name(match["name"])].append(match["value"])
    overridden = tuple(tag for tag in TAGS if setting_name(f"+{tag}") in values)
    added = set(TAGS) - set(overridden)
    matching = used_in_matching(values)
    for first, end, match in assignments:
        if setting_name(match["name"]) in matching:
            text = match["left"] + point_at_slot(match["value"], added)
            lines[first:end] = text.split("\n")
    return Jdl("\n".join(lines), machine_type, overridden)


def _bad_appends(machine_type: MachineType) -> Iterator[str]:
    """Yield the mistakes in the submit option ``append``, which adds a line to the JDL.

    ``condor_submit`` also accepts abbreviations of the option's name.
    """
    for option, line in machine_type.submit_options.items():
        if not line or not "append".startswith(option):
            continue
        where = f"SubmitOptions.{option} of machine type {machine_type.name}"
        if _QUEUE.match(line) or _LATE_MATERIALIZATION.match(line):
            yield f"{where}: {line!r} does not submit one job per drone; remove it"
        elif match := _ASSIGNMENT.match(line):
            mended = match["left"] + point_at_slot(match["value"], TAGS)
            if mended != line and used_in_matching({setting_name(match["name"]): []}):
                yield (
                    f"{where}: our job attribute would hide the slot's attribute of"
                    f" the same name; write {mended!r}"
                )


def _bad_lines(lines: list[str], placeholders: set[str]) -> Iterator[tuple[int, str]]:
    """Yield each unknown placeholder and NUL character, with the index of its line."""
    valid = ", ".join(f"${{{name}}}" for name in sorted(placeholders))
    for index, line in enumerate(lines):
        for match in Template.pattern.finditer(line):
            groups: Mapping[str, str | None] = match.groupdict()
            name = groups["named"] or groups["braced"]
            if groups["escaped"] is None and name not in placeholders:
                found = line[match.start() :].split()[0] if name is None else match[0]
                yield (
                    index,
                    f"unknown placeholder {excerpt(found, 40)}; there are {valid}."
                    " For a $ that HTCondor is to see, write $$",
                )
        if "\0" in line:
            yield index, "holds a NUL character"


def _statements(lines: list[str]) -> Iterator[_Statement]:
    """Split the lines into statements like HTCondor, and skip the comments."""
    numbered = enumerate(line.strip() for line in lines)
    first = 0
    parts: list[str] = []
    for index, line in numbered:
        if line.startswith("#"):
            continue
        if not parts:
            first = index
        parts.append(line.removesuffix("\\"))
        if line.endswith("\\") and index < len(lines) - 1:
            continue
        text = "".join(parts).strip()
        parts.clear()
        last = index
        if block := _BLOCK.fullmatch(text):
            # This takes the block's lines from ``numbered``, so the loop skips them.
            ends = (i for i, later in numbered if later == f"@{block[1]}")
            last = next(ends, len(lines) - 1)
        if text:
            yield _Statement(first, last + 1, text)

"""Turn a JDL template into the submit description of a bulk of drones"""

import codecs
import re
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template

from tardis.adapters.sites.htcondor import HTCondorAdapter
from tardis.utilities.attributedict import AttributeDict
from tardis.utilities.utils import (
    drone_environment_to_str,
    machine_meta_data_translation,
)

from ..condor.interface import DRONE
from ..settings import MachineType, SettingsError
from ..wording import gist

_LARGEST = 2**20
_QUEUE = re.compile(r"queue(?:\s|\d+\s*$|#|$)", re.IGNORECASE)
_PLAIN_QUEUE = re.compile(r"queue\s*(?:0*1)?\s*(?:#.*)?", re.IGNORECASE)
_LATE_JOBS = re.compile(
    r"(max_materialize|materialize_max_idle|max_idle)\s*=", re.IGNORECASE
)
_BLOCK = re.compile(r"[^=\s]+\s*@=\s*(\S+)")


@dataclass(frozen=True)
class Jdl:
    """A template without its ``queue`` statement"""

    text: str
    machine_type: MachineType

    @property
    def names_drone(self) -> bool:
        """Whether its jobs get their drone's uuid, in the environment or arguments"""
        return bool(re.search(r"^[^#\n]*\$\{?(Environment|Arguments)", self.text, re.M))

    def render(self, units: AttributeDict) -> str:
        """The description, with ``DRONE`` in place of the uuid.

        :param units: the batch system's factors for cores, memory and disk
        """
        meta_data = AttributeDict(self.machine_type.meta_data)
        drone = {**machine_meta_data_translation(meta_data, units), "Uuid": DRONE}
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
    path = machine_type.jdl
    if not stat.S_ISREG(path.stat().st_mode):
        raise SettingsError(f"{path}: the JDL is not a regular file")
    with open(path, "rb") as file:
        data = file.read(_LARGEST + 1)
    return parse(_decode(data, path), machine_type)


def unreadable(machine_type: MachineType, error: OSError) -> SettingsError:
    return SettingsError(
        f"{machine_type.jdl.absolute()}: cannot read the JDL of machine type"
        f" {machine_type.name}: {error.strerror}"
    )


def _decode(data: bytes, path: Path) -> str:
    if len(data) > _LARGEST:
        raise SettingsError(f"{path}: the JDL is larger than 1 MiB")
    if b"\0" in data:
        raise SettingsError(f"{path}: the JDL is UTF-16 or binary; save it as UTF-8")
    data = re.sub(b"\r\n?", b"\n", data.removeprefix(codecs.BOM_UTF8))
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SettingsError(
            f"{path}:{line}: not UTF-8; save the JDL as UTF-8"
        ) from None


def parse(text: str, machine_type: MachineType) -> Jdl:
    lines = text.split("\n")
    names = {*machine_type.meta_data, "Environment", "Arguments"}
    problems = dict(_bad_placeholders(lines, names))
    statements = list(_statements(lines))
    end = len(lines)
    for index, statement in statements:
        if index > end:
            problems[index] = "only comments can follow the queue statement"
            break
        if _QUEUE.match(statement):
            end = index
            if not _PLAIN_QUEUE.fullmatch(statement):
                problems[index] = (
                    f"{gist(statement, 60)!r} does not make one job per drone;"
                    " write 'queue', or leave the line out"
                )
                break
        elif late := _LATE_JOBS.match(statement):
            problems[index] = f"{late[1]} would hide drones from the queue; remove it"
    if not statements or statements[0][0] == end:
        problems.setdefault(0, "the JDL is empty")
    if problems:
        raise SettingsError(
            *(f"{machine_type.jdl}:{i + 1}: {problems[i]}" for i in sorted(problems))
        )
    return Jdl("\n".join(lines[:end]), machine_type)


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
                    f"unknown placeholder {gist(found, 40)}; there are {valid}."
                    " For a $ that HTCondor is to see, write $$",
                )


def _statements(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Each statement as HTCondor reads it, with the index of its first line"""
    first, parts, block_end = 0, list[str](), None
    for index, line in enumerate(line.strip() for line in lines):
        if block_end is not None:
            block_end = None if line == block_end else block_end
        elif not line.startswith("#"):
            first = first if parts else index
            parts.append(line.removesuffix("\\"))
            if line.endswith("\\") and index < len(lines) - 1:
                continue
            statement, parts = "".join(parts).strip(), []
            if block := _BLOCK.fullmatch(statement):
                block_end = f"@{block[1]}"
            if statement:
                yield first, statement

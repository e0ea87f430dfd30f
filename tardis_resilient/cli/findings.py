"""What is wrong, and what to do about it"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..settings import SettingsError


@dataclass(frozen=True)
class Finding:
    #: ``error`` or ``warning``
    level: str
    message: str
    remedy: str


class Findings(list[Finding]):
    def __init__(self) -> None:
        self._noted: set[Finding] = set()

    def error(self, message: str, remedy: str) -> None:
        self._note(Finding("error", message, remedy))

    def warning(self, message: str, remedy: str) -> None:
        self._note(Finding("warning", message, remedy))

    def _note(self, finding: Finding) -> None:
        if finding not in self._noted:
            self._noted.add(finding)
            self.append(finding)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self if finding.level == "error"]

    @contextmanager
    def collecting(self, remedy: str) -> Iterator[None]:
        """Note the problems of a ``SettingsError``, and go on after the block"""
        try:
            yield
        except SettingsError as error:
            for problem in error.problems:
                self.error(problem, remedy)

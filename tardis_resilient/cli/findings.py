"""The errors and warnings of a command, each with its remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..settings import SettingsError


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong."""

    #: Either ``error`` or ``warning``.
    level: str
    message: str
    #: What the operator can do about it. Empty if we have no advice.
    remedy: str


class Findings(list[Finding]):
    """Findings in the order in which they were noted. A repeated one is left out."""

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
        """Catch a ``SettingsError``, and note each of its problems as an error."""
        try:
            yield
        except SettingsError as error:
            for problem in error.problems:
                self.error(problem, remedy)

"""Print lines and tables for a person."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..wording import escape_control
from .findings import Finding

_WIDTH_OF_A_FILE = 1000


class Screen:
    """Standard output, or standard error, with colours if it is a terminal.

    Much of what we print comes from jobs and ads that others control. So no text is
    read as markup, and control characters are printed as escapes.
    """

    def __init__(self, *, stderr: bool = False):
        stream = sys.stderr if stderr else sys.stdout
        terminal = stream.isatty()
        # In a file or a pipe, each row of a table should stay on one line.
        self._console = Console(
            file=stream,
            force_terminal=terminal,
            width=None if terminal else _WIDTH_OF_A_FILE,
        )

    def line(self, text: str = "", style: str = "", lead: str = "") -> None:
        """Print ``lead`` and ``text`` on one line.

        :param style: the style of ``lead``, or of ``text`` if there is no ``lead``
        """
        parts = [
            (escape_control(lead), style),
            (escape_control(text), "" if lead else style),
        ]
        self._console.print(Text.assemble(*parts), soft_wrap=True)

    def table(self, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
        """Print a table. An empty cell shows as a dash."""
        table = Table(box=None, pad_edge=False)
        for name in header:
            table.add_column(name, overflow="fold")
        for row in rows:
            cells = ("-" if cell in (None, "") else str(cell) for cell in row)
            table.add_row(*(Text(escape_control(cell)) for cell in cells))
        self._console.print(table)

    def findings(self, findings: Iterable[Finding]) -> None:
        """Print each finding, with its remedy on the next line."""
        for finding in findings:
            colour = "red" if finding.level == "error" else "yellow"
            self.line(finding.message, colour, lead=f"{finding.level}: ")
            if finding.remedy:
                self.line(f"    {finding.remedy}")

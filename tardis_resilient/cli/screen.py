"""Lines and tables for a person"""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..wording import escape_control
from .findings import Finding


class Screen:
    """Prints foreign text as text: no markup, no control characters"""

    def __init__(self, *, errors: bool = False):
        stream = sys.stderr if errors else sys.stdout
        terminal = stream.isatty()
        self._console = Console(
            file=stream, force_terminal=terminal, width=None if terminal else 1000
        )

    def line(self, text: str = "", style: str = "", lead: str = "") -> None:
        """``style`` is for ``lead`` if there is one, else for ``text``"""
        parts = [(lead, style), (escape_control(text), "" if lead else style)]
        self._console.print(Text.assemble(*parts), soft_wrap=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        table = Table(box=None, pad_edge=False)
        for name in header:
            table.add_column(name, overflow="fold")
        for row in rows:
            table.add_row(
                *(
                    Text(escape_control("-" if cell in (None, "") else str(cell)))
                    for cell in row
                )
            )
        self._console.print(table)

    def findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            colour = "red" if finding.level == "error" else "yellow"
            self.line(finding.message, colour, lead=f"{finding.level}: ")
            if finding.remedy:
                self.line(f"    {finding.remedy}")

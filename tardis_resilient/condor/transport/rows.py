"""Make the tools print rows that no value can break, and parse these rows.

The tools do not escape tabs, line breaks or backslashes in a string, so no fixed
separator is safe. Instead, each query makes up a random *mark*, which no ad can know in
advance. It asks for rows of this form, where ``M`` stands for the mark:

    [M1,M0,M"a string",MundefinedM]
"""

import asyncio
import json
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress

from ...failures import Failure
from ...wording import excerpt
from . import Row, Rows

#: How many characters to parse at a time. The rows of so small a chunk are freed again
#: before Python's garbage collector spends time on them.
_CHUNK_SIZE = 40_000


class RowFormat:
    """The output format of one query."""

    def __init__(self, columns: Sequence[str]):
        self._columns = columns
        self.mark = secrets.token_urlsafe(6)

    def arguments(self) -> list[str]:
        """Return the ``-format`` arguments that make a query tool print these rows."""
        forms = [f"{',' if n else '['}{self.mark}%V" for n in range(len(self._columns))]
        forms[-1] += f"{self.mark}]\\n"
        pairs = zip(forms, self._columns, strict=True)
        return [word for pair in pairs for word in ("-format", *pair)]

    async def parse(self, output: str) -> Rows:
        """Yield the rows in chunks. Skip any other text, such as a login banner."""
        closing, start = f"{self.mark}]", 0
        while start < len(output):
            found = output.find(closing, start + _CHUNK_SIZE)
            end = len(output) if found < 0 else found + len(closing)
            chunk = output[start:end]
            yield self._parse_as_json(chunk) or self._parse_fields(chunk)
            start = end
            await asyncio.sleep(0)

    def _parse_as_json(self, chunk: str) -> list[Row] | None:
        """Parse a chunk the fast way, or return None if it is not plain enough.

        Without the marks, nearly all rows are valid JSON. A backslash rules that out,
        because JSON would read it as an escape.
        """
        if "\\" not in chunk:
            mark = self.mark
            text = chunk.replace(f"{mark}undefined", "null").replace(f"{mark}]", "],")
            with suppress(ValueError, RecursionError, TypeError):
                # Each row ends with a comma, so a dummy 0 has to close the list.
                rows: list[Row] = json.loads(f"[{text.replace(mark, '')}0]")[:-1]
                whole = len(rows) == chunk.count(f"{mark}]")
                if whole and set(map(len, rows)) == {len(self._columns)}:
                    return rows
        return None

    def _parse_fields(self, chunk: str) -> list[Row]:
        """Parse any chunk, by splitting it at the marks."""
        rows = []
        for text in chunk.split(f"[{self.mark}")[1:]:
            row, closed, _ = text.partition(f"{self.mark}]")
            fields = row.split(f",{self.mark}")
            if not closed or len(fields) != len(self._columns):
                raise Failure(f"the answer is garbled: {excerpt(' '.join(fields))}")
            rows.append([_literal(field) for field in fields])
        return rows


def _literal(field: str) -> object:
    """Return a ClassAd string, boolean or number, or None for any other value."""
    if len(field) > 1 and field[0] == field[-1] == '"':
        return field[1:-1].replace('\\"', '"')
    if field in ("true", "false"):
        return field == "true"
    with suppress(ValueError):
        return int(field) if re.fullmatch(r"-?\d+", field) else float(field)
    return None

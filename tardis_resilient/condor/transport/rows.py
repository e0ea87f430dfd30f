"""Have the tools print rows that no value can break, and read them.

The tools print tabs, line breaks and backslashes within a string as they are, so no
fixed separator is safe. Each query makes up a *mark* that no ad can hold, and asks
for rows of this form, in which ``M`` stands for the mark:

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

#: characters; so few rows at a time die before the garbage collector sees them
_CHUNK = 40_000


class RowFormat:
    def __init__(self, columns: Sequence[str]):
        self._columns, self.mark = columns, secrets.token_urlsafe(6)

    def arguments(self) -> list[str]:
        """For ``condor_q``, ``condor_history`` and ``condor_status``"""
        forms = [f"{',' if n else '['}{self.mark}%V" for n in range(len(self._columns))]
        forms[-1] += f"{self.mark}]\\n"
        pairs = zip(forms, self._columns, strict=True)
        return [word for pair in pairs for word in ("-format", *pair)]

    async def parse(self, output: str) -> Rows:
        """What stands outside the rows, such as a login banner, is skipped"""
        closing, start = f"{self.mark}]", 0
        while start < len(output):
            found = output.find(closing, start + _CHUNK)
            end = len(output) if found < 0 else found + len(closing)
            chunk = output[start:end]
            yield self._as_json(chunk) or self._field_by_field(chunk)
            start = end
            await asyncio.sleep(0)

    def _as_json(self, chunk: str) -> list[Row] | None:
        """Without their marks nearly all rows are JSON, whose parser is faster"""
        if "\\" not in chunk:
            mark = self.mark
            text = chunk.replace(f"{mark}undefined", "null").replace(f"{mark}]", "],")
            with suppress(ValueError, RecursionError, TypeError):
                rows: list[Row] = json.loads(f"[{text.replace(mark, '')}0]")[:-1]
                whole = len(rows) == chunk.count(f"{mark}]")
                if whole and set(map(len, rows)) == {len(self._columns)}:
                    return rows
        return None

    def _field_by_field(self, chunk: str) -> list[Row]:
        rows = []
        for text in chunk.split(f"[{self.mark}")[1:]:
            row, closed, _ = text.partition(f"{self.mark}]")
            fields = row.split(f",{self.mark}")
            if not closed or len(fields) != len(self._columns):
                raise Failure(f"the answer is garbled: {excerpt(' '.join(fields))}")
            rows.append([_literal(field) for field in fields])
        return rows


def _literal(field: str) -> object:
    if len(field) > 1 and field[0] == field[-1] == '"':
        return field[1:-1].replace('\\"', '"')
    if field in ("true", "false"):
        return field == "true"
    with suppress(ValueError):
        return int(field) if re.fullmatch(r"-?\d+", field) else float(field)
    return None

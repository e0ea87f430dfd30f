"""Write and read ClassAd literals"""

import asyncio
import json
import re
from collections.abc import Iterable
from contextlib import suppress

from ..failures import Failure
from ..wording import gist
from .interface import Stretch, cluster_of
from .transport import Row, Rows

#: characters; so few rows at a time die before the garbage collector sees them
_CHUNK = 20_000
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


def quote(text: str) -> str:
    """A string literal that stays text, whatever is in it"""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    if not escaped.isprintable():
        escaped = re.sub(r"[\0-\x1f]", lambda c: f"\\{ord(c[0]):03o}", escaped)
    return f'"{escaped}"'


def member(expression: str, texts: Iterable[str]) -> str:
    """A flat list: from 400 ``||`` on, HTCondor 25 silently matches nothing"""
    return f"member({expression},{{{','.join(map(quote, texts))}}})"


def merged(parts: Iterable[Stretch], most: int = 8) -> tuple[Stretch, ...]:
    """At most this many stretches that cover all ``parts``, split at the widest gaps"""
    ordered = sorted(set(parts))
    if not ordered:
        return ()
    gaps, reach = [], ordered[0][1]
    for first, last in ordered:
        if first > reach + 1:
            gaps.append((reach, first))
        reach = max(reach, last)
    widest = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: most - 1])
    edges = [ordered[0][0], *(edge for gap in widest for edge in gap), reach]
    return tuple(zip(edges[::2], edges[1::2], strict=True))


def around(job_ids: Iterable[str]) -> tuple[Stretch, ...]:
    """A few stretches that hold all these jobs"""
    return merged((cluster, cluster) for cluster in set(map(cluster_of, job_ids)))


def in_stretches(covered: Iterable[Stretch]) -> str:
    terms = (f"ClusterId>={first}&&ClusterId<={last}" for first, last in covered)
    return f"({'||'.join(terms)})"


def is_expression(text: str) -> bool:
    # Unlike htcondor2, classad2 reads no configuration and cannot end the process.
    import classad2

    try:
        classad2.ExprTree(text)
        classad2.ExprTree(f"({text})")
    except Exception:
        return False
    return True


async def parse_rows(output: str, width: int) -> Rows:
    """Read the output of ``-af:tV``: literals between tabs, with tabs escaped"""
    start = 0
    while start < len(output):
        end = output.find("\n", start + _CHUNK) + 1 or len(output)
        yield _parse_chunk(output[start:end].strip("\n"), width)
        start = end
        await asyncio.sleep(0)


def _parse_chunk(chunk: str, width: int) -> list[Row]:
    # Nearly all literals are JSON too, and its parser is ten times as fast as ours.
    as_json = (
        f"\n{chunk}".replace("\tundefined", "\tnull")
        .replace("\nundefined", "\nnull")[1:]
        .replace("\t", ",")
        .replace("\n", "],[")
    )
    with suppress(ValueError, RecursionError):
        rows: list[Row] = json.loads(f"[[{as_json}]]")
        if set(map(len, rows)) == {width}:
            return rows
    rows = []
    for line in chunk.split("\n"):
        fields = line.rstrip("\r").split("\t")
        if len(fields) == width:
            rows.append([_literal(field) for field in fields])
        elif len(fields) > 1 and _literal(fields[0]) is not None:
            raise Failure(f"the answer is garbled: {gist(line)}")
        # Anything else is no row, but something like a login banner.
    return rows


def _literal(field: str) -> object:
    if len(field) > 1 and field[0] == field[-1] == '"':
        return re.sub(r"\\([0-3][0-7]{2}|.)", _unescape, field[1:-1])
    if field in ("true", "false"):
        return field == "true"
    with suppress(ValueError):
        return int(field) if field.lstrip("-").isdigit() else float(field)
    return None


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 8)) if len(code) == 3 else _ESCAPES.get(code, code)

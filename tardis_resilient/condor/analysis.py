"""Cut the output of ``condor_q -better-analyze`` down to why a job does not start.

The output is meant for people, and differs between versions of HTCondor. We keep the
lines that we know, and return nothing if there are none.
"""

import re

from ..wording import excerpt

#: A row of the table of conditions: its step, the slots that match, and its text.
_CONDITION = re.compile(r"^(\[\d+\]) +(\w+) +(.+)$", re.MULTILINE)
#: An earlier step within a condition such as ``[0] && [3]``.
_STEP = re.compile(r"(?<!\S)\[\d+\]")
#: The lines that give a verdict, without any count of 0.
_VERDICT = re.compile(
    r"^(?:[\d.]+: +(?=(?:Job|Request) )|(?=Reason for last match)"
    r"| +(?=[1-9]\d* (?:slots )?(?:are|reject|match) ))(.+)$",
    re.MULTILINE,
)
_SUMMARY = re.compile(r"Run analysis summary.* Of (\d.*),")


def shorten(output: str) -> list[str]:
    """Return a few sentences: the conditions that no slot meets, and the verdicts."""
    lines = []
    # If some slots match, a condition that none meets is only one side of an "or".
    if "No machines matched" in output:
        rows = _CONDITION.findall(output)
        texts = {step: text for step, _, text in rows}
        unmet = {step for step, matched, _ in rows if matched in ("0", "never")}
        for step in (step for step in texts if step in unmet):
            if not unmet.intersection(_STEP.findall(texts[step])):
                lines.append(_describe(_written_out(texts[step], texts), output))
    total = _SUMMARY.search(output)
    for verdict in _VERDICT.findall(output):
        is_count = total and verdict[0].isdigit()
        lines.append(f"Of {total[1]}, {verdict}" if total and is_count else verdict)
    return [excerpt(line).rstrip(".") + "." for line in lines]


def _written_out(text: str, texts: dict[str, str]) -> str:
    """Return a condition with the text of each earlier step that it combines."""

    def part(step: re.Match[str]) -> str:
        others = {other: texts[other] for other in texts if other != step[0]}
        return f"({_written_out(texts.get(step[0], '...'), others)})"

    return _STEP.sub(part, text)


def _describe(condition: str, output: str) -> str:
    """Name an unmet condition, with the job's attributes that the condition uses."""
    values = [
        f"{name} = {value}"
        for name, value in re.findall(r"^ +(\w+) = (.+)$", output, re.MULTILINE)
        if re.search(rf"\b{name}\b", condition)
    ]
    where = f", where {', '.join(values)}" if values else ""
    return f"No slot matches {condition}{where}"

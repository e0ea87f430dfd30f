"""The table of docs/migration.md that says what differs from stock"""

from .cli import ROOT


def documented(case):
    return f"\n| {case}" in (ROOT / "docs" / "migration.md").read_text()

"""Converts a decision's evidence to and from the text in the column ``evidence``.

The text is a JSON object. The journal stores a list of names as one string, with a
comma between the names. Everywhere outside this module, such a list is a tuple.
"""

import json
from typing import cast

from ..core.model.decision import Evidence

#: Longer texts are cut to this many characters, because a pool's users choose some.
MAX_TEXT_LENGTH = 1000
#: The keys of ``Evidence`` that hold a tuple of names.
_LIST_KEYS = ("collectors", "schedds", "silent")
_SEPARATOR = ", "


def encode(evidence: Evidence) -> str:
    """Return the text to store. It lacks the key ``job``, which has its own column."""
    stored = {}
    for key, value in evidence.items():
        if isinstance(value, tuple):
            value = _SEPARATOR.join(value)
        if key != "job":
            stored[key] = value[:MAX_TEXT_LENGTH] if isinstance(value, str) else value
    return json.dumps(stored, separators=(",", ":"), default=str)


def decode(text: str) -> Evidence:
    """Return the evidence in a stored text, which is empty if the text is damaged."""
    try:
        evidence = dict(json.loads(text))
    except (ValueError, TypeError):
        return {}
    for key in _LIST_KEYS:
        if key in evidence:
            # An empty list is stored as "" or as null.
            names = str(evidence[key] or "").split(_SEPARATOR)
            evidence[key] = tuple(filter(None, names))
    return cast(Evidence, evidence)

"""Write ClassAd expressions.

We write constraints in the old ClassAd syntax, for both the tools and the bindings. In
that syntax, a backslash in a string escapes a double quote and nothing else.
"""

from collections.abc import Iterable

from ..core.model.scope import Stretch


def quote(text: str) -> str:
    """Return an expression whose value is exactly this text."""
    if text.endswith("\\"):
        # The backslash would escape the closing quote. Add a dot, and cut it off again.
        return f"substr({quote(text + '.')},0,-1)"
    return '"' + text.replace('"', '\\"') + '"'


def member(expression: str, texts: Iterable[str]) -> str:
    """Return a constraint that is true if ``expression`` is one of these texts.

    A chain of ``||`` would not do. With about 400 of them, HTCondor 25.13 and later
    match nothing, and report no error.
    """
    return f"member({expression},{{{','.join(map(quote, texts))}}})"


def in_stretches(covered: Iterable[Stretch]) -> str:
    """Return a constraint for the jobs in these ranges of ``ClusterId``."""
    terms = (f"ClusterId>={first}&&ClusterId<={last}" for first, last in covered)
    return f"({'||'.join(terms)})"

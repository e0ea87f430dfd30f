"""Write ClassAd expressions.

Constraints are in the old ClassAd syntax, with the tools and the bindings alike.
There, a backslash within a string is a backslash, except before a double quote.
"""

from collections.abc import Iterable

from ..core.model.scope import Stretch


def quote(text: str) -> str:
    """An expression that is this text, whatever is in it"""
    if text.endswith("\\"):  # it would escape the closing quote
        return f"substr({quote(text + '.')},0,-1)"
    return '"' + text.replace('"', '\\"') + '"'


def member(expression: str, texts: Iterable[str]) -> str:
    """A flat list: from 400 ``||`` on, HTCondor 25 silently matches nothing"""
    return f"member({expression},{{{','.join(map(quote, texts))}}})"


def in_stretches(covered: Iterable[Stretch]) -> str:
    terms = (f"ClusterId>={first}&&ClusterId<={last}" for first, last in covered)
    return f"({'||'.join(terms)})"

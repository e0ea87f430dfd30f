"""Check the ClassAd expressions of the configuration, without contacting HTCondor."""

import re

from .model import OverlaySettings
from .values import SettingsError

#: The most ``||`` and ``&&`` in one expression. From 400 on, HTCondor 25.13 and later
#: silently match nothing.
_MOST_OPERATORS = 300


def check_expressions(settings: OverlaySettings) -> None:
    """Raise ``SettingsError`` for all unusable ratios and an unusable constraint."""
    expressions = {f"ratios.{name}": text for name, text in settings.ratios.items()}
    if settings.constraint:
        expressions["options.constraint"] = settings.constraint
    if problems := [
        f"BatchSystem.{key}: {problem}"
        for key, text in expressions.items()
        if (problem := _problem(text))
    ]:
        raise SettingsError(*problems)


def _problem(expression: str) -> str | None:
    if len(re.findall(r"\|\||&&", expression)) > _MOST_OPERATORS:
        return f"has more than {_MOST_OPERATORS} of || and &&; use member() on a list"
    if not is_expression(expression):
        return f"{expression!r} is not a ClassAd expression"
    return None


def is_expression(text: str) -> bool:
    """Return whether the text is one valid expression in the old ClassAd syntax."""
    # Unlike htcondor2, classad2 reads no configuration and cannot end the process.
    import classad2

    # This parser reads the new syntax, in which a plain backslash has to be doubled.
    text = re.sub(r'\\(?!")', r"\\\\", text)
    try:
        classad2.ExprTree(text)
        classad2.ExprTree(f"({text})")
    except Exception:
        return False
    return True

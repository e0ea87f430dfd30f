"""Find what a configuration names, as TARDIS and COBalD find it."""

import sys
from importlib import import_module
from typing import Any, Literal

from ..settings import SettingsError


def adapter_class(package: Literal["sites", "batchsystems"], name: str) -> Any:
    return _find("adapter", f"tardis.adapters.{package}", name, f"{name}Adapter")


def plugin_class(name: str) -> Any:
    return _find("plugin", "tardis.plugins", name, name)


def load_name(path: str) -> Any:
    """Return the object that a ``__type__`` names, or None if we do not import it.

    A ``__main__`` module, and some modules of the standard library, do something when
    they are imported. So we import neither kind.
    """
    from cobald.daemon.config.mapping import Translator

    parts = path.split(".")
    if not path or parts[0] in sys.stdlib_module_names or "__main__" in parts:
        return None
    return Translator.load_name(path)


def _find(kind: str, package: str, name: str, class_name: str) -> Any:
    try:
        return getattr(import_module(f"{package}.{name}".lower()), class_name)
    except (ImportError, AttributeError) as error:
        raise SettingsError(
            f"TARDIS cannot load the {kind} {name!r}: {error}"
        ) from None

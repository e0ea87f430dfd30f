"""The classes that a configuration names, where TARDIS looks for them"""

from importlib import import_module
from typing import Any

from ..settings import SettingsError


def adapter_class(package: str, name: str) -> Any:
    """:param package: ``sites`` or ``batchsystems``"""
    return _find("adapter", f"tardis.adapters.{package}", name, f"{name}Adapter")


def plugin_class(name: str) -> Any:
    return _find("plugin", "tardis.plugins", name, name)


def _find(kind: str, package: str, name: str, attribute: str) -> Any:
    try:
        return getattr(import_module(f"{package}.{name}".lower()), attribute)
    except (ImportError, AttributeError) as error:
        raise SettingsError(
            f"TARDIS cannot load the {kind} {name!r}: {error}"
        ) from None

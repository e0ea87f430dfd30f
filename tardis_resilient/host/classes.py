"""Find the adapters and plugins that a configuration names, as TARDIS finds them."""

from importlib import import_module
from typing import Any, Literal

from ..settings import SettingsError


def adapter_class(package: Literal["sites", "batchsystems"], name: str) -> Any:
    return _find("adapter", f"tardis.adapters.{package}", name, f"{name}Adapter")


def plugin_class(name: str) -> Any:
    return _find("plugin", "tardis.plugins", name, name)


def _find(kind: str, package: str, name: str, class_name: str) -> Any:
    try:
        return getattr(import_module(f"{package}.{name}".lower()), class_name)
    except (ImportError, AttributeError) as error:
        raise SettingsError(
            f"TARDIS cannot load the {kind} {name!r}: {error}"
        ) from None

"""TARDIS's configuration, parsed once into typed values. Durations are in seconds."""

from .model import (
    Access,
    BackoffSettings,
    MachineType,
    Options,
    OverlaySettings,
    ScheddAddress,
    SiteSettings,
)
from .parse import (
    listed_machine_types,
    overlay_settings,
    registry_path,
    site_settings,
    start_window,
)
from .values import SettingsError

__all__ = [
    "Access",
    "BackoffSettings",
    "MachineType",
    "Options",
    "OverlaySettings",
    "ScheddAddress",
    "SettingsError",
    "SiteSettings",
    "listed_machine_types",
    "overlay_settings",
    "registry_path",
    "site_settings",
    "start_window",
]

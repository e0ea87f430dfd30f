"""The import path that users know. The adapter itself is in ``host``."""

from ..host.site_adapter import ResilientHTCondorAdapter

__all__ = ["ResilientHTCondorAdapter"]

"""The import path that users know. The adapter itself is in ``host``."""

from ..adapters.site import ResilientHTCondorAdapter

__all__ = ["ResilientHTCondorAdapter"]

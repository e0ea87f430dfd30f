"""The public name of the batch-system adapter. See ``adapters/overlay.py``."""

from ..adapters.overlay import ResilientHTCondorAdapter

__all__ = ["ResilientHTCondorAdapter"]

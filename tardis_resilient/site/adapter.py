"""The public name of the site adapter. Its code is in ``adapters/site.py``."""

from ..adapters.site import ResilientHTCondorAdapter

__all__ = ["ResilientHTCondorAdapter"]

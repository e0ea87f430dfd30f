"""The tag ``!ResilientPoolFactory``. Every COBalD daemon imports this module."""

from collections.abc import Mapping
from typing import Any

from cobald.daemon.plugins import yaml_tag
from cobald.interfaces import Partial

from . import create_composite_pool


@yaml_tag(eager=True)  # type: ignore[untyped-decorator]
def pool_factory(configuration: str | Mapping[str, Any] | None = None) -> object:
    """Tags are read before the ``tardis:`` section. So without a ``configuration`` of
    its own, the pool is built along with the rest of the pipeline."""
    if configuration:
        return create_composite_pool(configuration)
    return Partial(create_composite_pool, __leaf__=True)  # type: ignore[arg-type, type-var]

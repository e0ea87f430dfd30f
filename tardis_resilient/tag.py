"""The YAML tag ``!ResilientPoolFactory``.

Every COBalD daemon imports this module through an entry point, so keep it light.
"""

from collections.abc import Mapping
from typing import Any

from cobald.daemon.plugins import yaml_tag

from . import create_composite_pool


@yaml_tag(eager=True)  # type: ignore[untyped-decorator]
def pool_factory(configuration: str | Mapping[str, Any] | None = None) -> object:
    """Return the pool, or a template from which COBalD makes the pool later.

    COBalD evaluates tags before it reads the ``tardis:`` section. So if the tag has no
    ``configuration`` of its own, the pool cannot be made yet. COBalD then makes it
    together with the rest of the pipeline.
    """
    if configuration:
        return create_composite_pool(configuration)
    from .host.daemon import deferred_pool  # Daemons without our tag do not need it.

    return deferred_pool(create_composite_pool)

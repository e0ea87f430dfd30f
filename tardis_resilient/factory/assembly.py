"""Build the pools of a configuration, with the drones that its registry holds."""

import logging
import math
from typing import Any

from tardis.configuration.configuration import Configuration

from ..adapters import shared_runtime
from ..host import configuration, lock, start
from ..host.classes import adapter_class
from ..host.probe import require_known_tardis
from ..settings import SettingsError, registry_path, start_window
from .composite import Composite
from .drone import OverlayAgent
from .plugins import Plugins
from .pool import DronePool

logger = logging.getLogger("cobald.runtime.tardis.resilient")


def create_composite_pool(given: Any) -> Composite:
    """Build one pool for each machine type of each site, and join the pools.

    :param given: TARDIS's configuration or the name of its file. None if COBalD has
        loaded the configuration from its section ``tardis``.
    """
    require_known_tardis(reads_registry=False, runs_factory=True)
    config = Configuration(given)
    sections = configuration.sections()
    if (registry := registry_path(sections)) is not None:
        lock.hold(registry)
    start.begin(sections)
    overlay = OverlayAgent(adapter_class("batchsystems", config.BatchSystem.adapter)())
    plugins = Plugins(sections["Plugins"] or ())
    pools, quotas = [], {}
    for site in config.Sites:
        quotas[site.name] = site.quota if site.quota >= 0 else math.inf
        adapters = [
            adapter_class("sites", site.adapter)(machine_type=name, site_name=site.name)
            for name in getattr(config, site.name).MachineTypes
        ]
        problems: list[str] = []
        window = start_window(sections, site.name, problems)
        if problems:
            raise SettingsError(*problems)
        pools += [DronePool(adapter, overlay, plugins, window) for adapter in adapters]
    for pool in pools:
        if pool.cores > quotas[pool.site_name]:
            logger.warning(
                "The quota of %s is %g cores, so the site gets no drone of the machine"
                " type %s, which has %g cores. Raise the quota.",
                pool.site_name,
                quotas[pool.site_name],
                pool.site.machine_type,
                pool.cores,
            )
    composite = Composite(pools, quotas)
    if (runtime := shared_runtime.started_runtime(sections)) is not None:
        runtime.add_factory(composite.for_status())
    plugins.start()
    return composite

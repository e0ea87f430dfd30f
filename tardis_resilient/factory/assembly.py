"""Build the pools of a configuration, with the drones of its registry"""

import logging
import math
from typing import Any

from tardis.configuration.configuration import Configuration

from ..host import configuration, lock
from ..settings import SettingsError, registry_path, start_window
from .classes import adapter_class
from .composite import Composite
from .drone import Overlay
from .plugins import Plugins
from .pool import DronePool

logger = logging.getLogger("cobald.runtime.tardis.resilient")


def create_composite_pool(given: Any) -> Composite:
    config = Configuration(given)
    sections = configuration.sections()
    if (registry := registry_path(sections)) is not None:
        lock.hold(registry)
    overlay = Overlay(adapter_class("batchsystems", config.BatchSystem.adapter)())
    plugins = Plugins(getattr(config, "Plugins", None) or ())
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
    for pool in (pool for pool in pools if pool.cores > quotas[pool.site_name]):
        logger.warning(
            "The quota of %s is %g cores, so it gets no drone of the machine type %s,"
            " which has %g. Raise the quota.",
            pool.site_name,
            quotas[pool.site_name],
            pool.site.machine_type,
            pool.cores,
        )
    composite = Composite(pools, quotas)
    plugins.start()
    return composite

"""Build the pools of a configuration, with the drones of its registry"""

import math
from typing import Any

from cobald.decorator.standardiser import Standardiser
from tardis.configuration.configuration import Configuration

from ..host import configuration, lock
from ..settings import registry_path
from .classes import adapter_class
from .drone import Overlay, PooledDrone, Shared, SiteOfPool
from .plugins import Plugins
from .pools import DemandLog, DronePool, Root, Site, require_known_pools


def create_composite_pool(given: Any) -> Root:
    require_known_pools()
    config = Configuration(given)
    if (registry := registry_path(configuration.sections())) is not None:
        lock.hold(registry)
    overlay = Overlay(adapter_class("batchsystems", config.BatchSystem.adapter)())
    plugins = Plugins(getattr(config, "Plugins", None) or ())
    root = Root(*(_site(entry, overlay, plugins) for entry in config.Sites))
    plugins.start()
    return root


def _site(entry: Any, overlay: Overlay, plugins: Plugins) -> Standardiser:
    adapter = adapter_class("sites", entry.adapter)
    agents = (
        SiteOfPool(adapter(machine_type=name, site_name=entry.name))
        for name in getattr(Configuration(), entry.name).MachineTypes
    )
    pools = [_pool(Shared(agent, overlay, plugins)) for agent in agents]
    quota = entry.quota if entry.quota >= 0 else math.inf
    return Standardiser(Site(pools, quota), maximum=quota)


def _pool(shared: Shared) -> DemandLog:
    site, plugins = shared.site, shared.plugins
    drones = [PooledDrone(shared, **row) for row in plugins.add_pool(site)]
    for drone in drones:
        plugins.restored(drone.state, drone.resource_attributes)
    name = f"{site.site_name}_{site.machine_type}".lower()
    return DemandLog(DronePool(shared, drones), name=name)

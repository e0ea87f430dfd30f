"""Watching the real COBalD daemon"""

import re
from copy import deepcopy
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

from tardis_resilient.testing import processes
from tardis_resilient.testing.daemon import OUR_FACTORY, SITE, Daemon

from .jobs import tags

#: COBalD makes drones every 30 s, and TARDIS has no key for that
HURRY = """
from cobald.composite.factory import FactoryPool
FactoryPool.__init__.__kwdefaults__["interval"] = 1
"""


def add_site(config, name, **entry):
    config["Sites"].append(config["Sites"][0] | {"name": name, **entry})
    config[name] = deepcopy(config[SITE])


def hurried(folder, config, drones, factory=OUR_FACTORY, **options):
    """In the environment of this process, and so on the pool that is in use"""
    return Daemon(folder, config, {}, drones, prelude=HURRY, factory=factory, **options)


def until(daemon, condition, what):
    def check():
        assert daemon.alive, daemon.log
        return condition()

    return processes.wait_until(check, what, limit=150)


def available(daemon, count=1):
    def drones():
        states = daemon.states()
        return [*states.values()] == ["AvailableState"] * count and sorted(states)

    return until(daemon, drones, "Available drones")


def launch(daemon, pool, count):
    """Give each job an ad"""
    until(daemon, lambda: len(tags(pool)) == count, "the jobs")
    pool.advertise({drone: {} for drone in tags(pool)})
    return available(daemon, count)


def heartbeats(daemon, drone, count):
    """Wait until it has had so many more steps as an Available drone"""

    def steps():
        return len(re.findall(rf"'{drone}'.* in AvailableState", daemon.log))

    wanted = steps() + count
    until(daemon, lambda: steps() >= wanted, f"{count} heartbeats")


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as reply:
        return reply.read().decode()


class Metrics:
    """TARDIS's Prometheus plugin, added to a configuration"""

    def __init__(self, config):
        self.port = processes.free_port()
        address = {"addr": "127.0.0.1", "port": self.port}
        config.setdefault("Plugins", {})["PrometheusMonitoring"] = address

    def scrape(self):
        """Empty while the port is closed"""
        try:
            return fetch(f"http://127.0.0.1:{self.port}/metrics")
        except URLError:
            return ""

    def value(self, name, label=""):
        """The sum of a metric of ours"""
        series = rf"^tardis_resilient_{name}{{.*{label}.*}} (\S+)$"
        return sum(map(float, re.findall(series, self.scrape(), re.MULTILINE)))

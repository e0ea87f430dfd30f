"""What tests do to an overlay pool, and to TARDIS's view of it"""

import socket
from contextlib import contextmanager
from types import SimpleNamespace

from .tardis import metric


def cut_startds_off(overlay):
    """The collector restarts, and takes no startd's ad again"""
    with open(overlay.config, "a") as config:
        config.write("DENY_ADVERTISE_STARTD = *\n")
    overlay.restart("collector")


def use_fake_sites(tardis):
    """Another site adapter than ours, whose drones always run"""
    no_time = SimpleNamespace(get_value=lambda: 0)
    for site in tardis.config["Sites"]:
        site["adapter"] = "FakeSite"
        tardis.config[site["name"]] |= {
            "api_response_delay": no_time,
            "resource_boot_time": no_time,
        }


def trusted(pool):
    return metric("collector_trusted", collector=pool.address)


def in_grace():
    return metric("drones_in_grace", side="overlay")


def kept():
    return metric("drones_kept_by_payload", site="Site")


@contextmanager
def daemon_that_never_answers():
    """Gives its address, as ClassAd text"""
    with socket.create_server(("127.0.0.1", 0), backlog=100) as server:
        yield f'"<127.0.0.1:{server.getsockname()[1]}>"'

"""A drone's life cycle in pools whose only method of authentication is SSL"""

import os
import subprocess

from tardis_resilient.testing.drones import write_drone
from tardis_resilient.testing.pool import Pool, write_config
from tardis_resilient.testing.processes import free_port, wait_until
from tests.support import cli
from tests.support.overlay import cut_startds_off, kept
from tests.support.payloads import RunningJobs
from tests.support.production import LEVELS, USER

from . import also_with_bindings

#: The user to whom the name in each certificate is mapped.
USERS = {"pool": USER, "tardis": USER, "drone": "drone"}


class Authority:
    """A certificate authority in a folder"""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self._certify("ca")
        (folder / "map").write_text(
            "".join(f'SSL "/CN={name}" {USERS[name]}@localhost\n' for name in USERS)
        )

    def _certify(self, name, options=""):
        command = (
            "openssl req -x509 -days 1 -nodes -newkey ec"
            f" -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN={name}"
            f" -keyout {name}.key -out {name}.pem {options}"
        )
        subprocess.run(
            command.split(), cwd=self.folder, env={"PATH": os.defpath}, check=True
        )

    def settings(self, name):
        """Issue a certificate, and return the configuration of those who use it."""
        self._certify(
            name,
            "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
            " -addext subjectAltName=DNS:localhost,DNS:drone.localhost",
        )
        files = {
            "CAFILE": "ca.pem",
            "CERTFILE": f"{name}.pem",
            "KEYFILE": f"{name}.key",
        }
        return {
            "SEC_DEFAULT_AUTHENTICATION_METHODS": "SSL",
            "SEC_READ_AUTHENTICATION": "REQUIRED",
            "SEC_CLIENT_AUTHENTICATION": "REQUIRED",
            "SEC_DEFAULT_ENCRYPTION": "REQUIRED",
            "AUTH_SSL_REQUIRE_CLIENT_CERTIFICATE": True,
            "CERTIFICATE_MAPFILE": self.folder / "map",
            "SEC_KNOWN_HOSTS": self.folder / "known_hosts",
            **{
                f"AUTH_SSL_{side}_{key}": self.folder / file
                for side in ("CLIENT", "SERVER")
                for key, file in files.items()
            },
            **{f"ALLOW_{level}": f"{USER}@localhost" for level in LEVELS},
            "ALLOW_DAEMON": f"{USER}@localhost, drone@localhost",
        }


def named_pool(daemons, settings):
    """SSL checks the server's host name, so clients cannot use the IP address."""
    address = f"localhost:{(port := free_port())}"
    pool = Pool(daemons, {**settings, "COLLECTOR_HOST": address}, port)
    pool.address = address
    return pool


def ping(pool, config, **settings):
    """Return what the pool's schedd says to a client with this configuration."""
    command = "condor_ping -verbose -type schedd WRITE"
    changes = {f"_CONDOR_{key}": value for key, value in settings.items()}
    environment = pool.environment | {"CONDOR_CONFIG": str(config)} | changes
    done = subprocess.run(command.split(), env=environment, capture_output=True)
    return " ".join((done.stdout + done.stderr).decode().split())


@also_with_bindings
def test_life_cycle(stack, use, new_tardis, tmp_path, monkeypatch, caplog):
    authority = Authority(tmp_path / "certificates")
    of_pools = authority.settings("pool")
    daemons = "collector negotiator schedd"
    site = use(stack.enter_context(named_pool(f"{daemons} startd", of_pools)))
    overlay = stack.enter_context(named_pool(daemons, of_pools))
    write_config(config := tmp_path / "tardis.conf", authority.settings("tardis"))
    config.write_text(site.config.read_text() + config.read_text())
    monkeypatch.setenv("CONDOR_CONFIG", str(config))
    assert "Authenticated using: SSL" in ping(site, config)
    assert "WRITE failed" in ping(site, config, SEC_CLIENT_AUTHENTICATION_METHODS="FS")

    of_drones = authority.settings("drone")
    of_drones |= {"COLLECTOR_HOST": overlay.address, "UPDATE_INTERVAL": 2}
    tardis = new_tardis(overlay.address, write_drone(tmp_path, overlay, of_drones))
    tardis.overlay["grace"] = {"absence": 1, "collector_warmup": 1}
    (drone,) = tardis.start().launch(1)
    assert overlay.slots("AuthenticationMethod", "AuthenticatedIdentity") == [
        {"AuthenticationMethod": "SSL", "AuthenticatedIdentity": "drone@localhost"}
    ]
    payloads = RunningJobs(overlay, tmp_path, 1)
    cli.run("check", cli.save(tardis))

    # Without an ad, only the overlay's schedd can show the payload.
    before = overlay.config.read_text()
    cut_startds_off(overlay)
    assert drone in tardis.logged(caplog, "Kept by a payload, which the schedd")
    overlay.config.write_text(before)
    overlay.restart("collector")
    tardis.until(lambda: overlay.slots("Name") and not kept(), "the ad's return")

    tardis.cancel(drone)
    wait_until(lambda: overlay.slots()[0]["Activity"] == "Retiring", "the drain")
    tardis.reach("Draining", drone)
    payloads.finish()
    tardis.reach("Down", drone)
    assert "Disintegrate" in tardis.trails[drone]
    wait_until(lambda: not site.jobs() and not overlay.slots(), "the drone to go")
    (job,) = wait_until(lambda: site.history("RemoveReason"), "the history")
    assert "tardis" in job["RemoveReason"].lower()

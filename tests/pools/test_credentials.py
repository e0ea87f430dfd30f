"""The bindings store a job's credentials as ``condor_submit`` does"""

import pytest

from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import WAIT, tags
from tests.support.production import USER

from . import on_both_backends

# The credd of HTCondor 23 advertises no address in these pools.
pytestmark = [on_both_backends, pytest.mark.once]


@pytest.fixture
def credd(new_pool, tmp_path):
    """A pool with a credd, and the folders in which that keeps credentials"""

    def credd(**settings):
        folders = {kind: tmp_path / kind for kind in ("KRB", "OAUTH")}
        for kind, folder in folders.items():
            folder.mkdir(mode=0o700)
            settings[f"SEC_CREDENTIAL_DIRECTORY_{kind}"] = folder
        settings |= {
            "CREDD_PORT": 0,
            "SEC_DEFAULT_ENCRYPTION": "REQUIRED",
            "SEC_CREDENTIAL_REFRESH_INTERVAL": 0,
        }
        settings["DAEMON_LIST"] = "MASTER COLLECTOR SCHEDD CREDD"
        pool = new_pool("collector", settings)

        def ready():
            for folder in folders.values():  # the schedd waits for a credmon to do this
                (folder / "CREDMON_COMPLETE").touch()
            # The schedd's first ad can come before the credd has an address.
            ads = ("condor_status", "-any", "-af", "MyType", "CreddIpAddr")
            found = pool.run(*ads).stdout
            return "CredD" in found and "Scheduler <" in found

        wait_until(ready, "the schedd and the credd")
        return pool, folders

    return credd


@pytest.mark.parametrize("where", ["local", "named"])
def test_credential_producer(
    credd, new_pool, use, new_tardis, puppets, tmp_path, where
):
    (producer := tmp_path / "producer").write_text("#!/bin/sh\necho ticket\n")
    producer.chmod(0o755)
    producing = {
        "SEC_CREDENTIAL_PRODUCER": producer,
        "SEC_DEFAULT_ENCRYPTION": "REQUIRED",
    }
    name = "far@localhost"
    names = {"SCHEDD_NAME": name}
    pool, folders = credd(**producing, **(names if where == "named" else {}))
    use(new_pool("collector", producing) if where == "named" else pool)
    puppets.write(WAIT)
    tardis = new_tardis()
    if where == "named":
        tardis.submit_options(name=name, pool=pool.address)
    (drone,) = tardis.start().order(1)
    tardis.until((stored := folders["KRB"] / f"{USER}.cred").exists, "the credential")
    assert stored.read_text() == "ticket\n"
    stored.with_suffix(".cc").touch()  # as a credmon does when it has used it
    tardis.reach("Booting", drone)
    assert tags(pool) == [drone]


def test_oauth_token_that_needs_a_login(credd, use, new_tardis, puppets, caplog):
    (secret := puppets.folder / "secret").write_text("secret\n")
    secret.chmod(0o600)
    pool, _ = credd(
        CREDMON_WEB_PREFIX="https://localhost",
        OAUTH2_CREDMON_PROVIDER_NAMES="box",
        BOX_CLIENT_ID="id",
        BOX_CLIENT_SECRET_FILE=secret,
        BOX_RETURN_URL_SUFFIX="/return/box",
        BOX_AUTHORIZATION_URL="https://localhost/authorize",
        BOX_TOKEN_URL="https://localhost/token",
    )
    use(pool)
    puppets.write(WAIT, "use_oauth_services = box")
    tardis = new_tardis()
    tardis.site["grace"] = {"absence": "1h"}
    tardis.start().launch(1, "Down")
    assert "https://localhost/key/" in caplog.text
    assert not pool.jobs()

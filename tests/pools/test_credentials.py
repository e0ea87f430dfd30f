"""The bindings store a job's credentials as ``condor_submit`` does"""

import pytest

from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import WAIT, tags
from tests.support.production import USER

from . import on_both_backends

# The credd of HTCondor 23 advertises no address in these pools.
pytestmark = pytest.mark.once

AD_TYPES = {"CREDD": "CredD", "SCHEDD": "Scheduler"}


@pytest.fixture
def credd(new_pool, wrappers, tmp_path):
    """A pool with a credd, and the folders in which that keeps credentials

    A schedd looks for its credd only at its start and at a reconfig, and puts the
    credd's address into its own ad. So ``credd_first`` fixes the order of their starts.
    """

    def credd(credd_first=True, **settings):
        folders = {kind: tmp_path / kind for kind in ("KRB", "OAUTH")}
        for kind, folder in folders.items():
            folder.mkdir(mode=0o700)
            settings[f"SEC_CREDENTIAL_DIRECTORY_{kind}"] = folder
        first, second = ("CREDD", "SCHEDD") if credd_first else ("SCHEDD", "CREDD")
        _, opened = wrappers.gate(program := f"condor_{second.lower()}")
        settings |= {
            "DAEMON_LIST": "MASTER COLLECTOR SCHEDD CREDD",
            second: wrappers.folder / program,
            "CREDD_PORT": 0,
            "CREDD_UPDATE_INTERVAL": 5,
            "SEC_DEFAULT_ENCRYPTION": "REQUIRED",
            "SEC_CREDENTIAL_REFRESH_INTERVAL": 0,
        }
        pool = new_pool("collector", settings)
        types = ("condor_status", "-any", "-af", "MyType")

        def has_ad(daemon):
            for folder in folders.values():  # the schedd waits for a credmon to do this
                (folder / "CREDMON_COMPLETE").touch()
            return AD_TYPES[daemon] in pool.run(*types).stdout.split()

        wait_until(lambda: has_ad(first), f"the {first}")
        opened.touch()
        wait_until(lambda: has_ad(second), f"the {second}")
        address = pool.run("condor_status", "-schedd", "-af", "CreddIpAddr").stdout
        assert address.startswith("<") == credd_first
        return pool, folders

    return credd


@pytest.fixture
def producing(tmp_path):
    """The settings with which each submit stores a ticket"""
    (producer := tmp_path / "producer").write_text("#!/bin/sh\necho ticket\n")
    producer.chmod(0o755)
    return {"SEC_CREDENTIAL_PRODUCER": producer, "SEC_DEFAULT_ENCRYPTION": "REQUIRED"}


def assert_submits_with_ticket(tardis, puppets, pool, folders):
    puppets.write(WAIT)
    (drone,) = tardis.start().order(1)
    stored = folders["KRB"] / f"{USER}.cred"
    tardis.until(stored.exists, "the credential")
    assert stored.read_text() == "ticket\n"
    stored.with_suffix(".cc").touch()  # as a credmon does when it has used it
    tardis.reach("Booting", drone)
    assert tags(pool) == [drone]


@on_both_backends
def test_credential_producer(credd, producing, use, new_tardis, puppets):
    pool, folders = credd(**producing)
    use(pool)
    assert_submits_with_ticket(new_tardis(), puppets, pool, folders)


@pytest.mark.parametrize(
    "backend, name, credd_first",
    [
        ("tools", "far@localhost", True),
        ("bindings", "far@localhost", True),
        # The schedd's ad lacks the credd's address, but the two have the same name.
        ("bindings", f"{USER}@localhost", False),
    ],
)
def test_credential_producer_with_a_named_schedd(
    credd, producing, new_pool, use, new_tardis, puppets, name, credd_first
):
    pool, folders = credd(credd_first, SCHEDD_NAME=name, **producing)
    use(new_pool("collector", producing))
    tardis = new_tardis()
    tardis.submit_options(name=name, pool=pool.address)
    assert_submits_with_ticket(tardis, puppets, pool, folders)


@on_both_backends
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

"""Pools as sites run them: shared port, IDTOKENS only, and drones behind CCB"""

import os
import pwd
import secrets
import subprocess

from tardis_resilient.testing import installation, processes
from tardis_resilient.testing.drones import write_drone
from tardis_resilient.testing.pool import write_config

USER = pwd.getpwuid(os.geteuid()).pw_name
LEVELS = ("READ", "WRITE", "DAEMON", "ADMINISTRATOR", "NEGOTIATOR")


def _private(path, text):
    (draft := path.parent.parent / "draft").write_text(text)
    draft.chmod(0o600)
    draft.rename(path)


class Issuer:
    """A signing key, and the trust domain of the daemons that have it"""

    def __init__(self, folder, domain):
        (keys := folder / f"{domain}-keys").mkdir()
        _private(keys / "POOL", secrets.token_hex(32))
        self.settings = {
            "TRUST_DOMAIN": domain,
            "SEC_PASSWORD_DIRECTORY": keys,
            "SEC_TOKEN_POOL_SIGNING_KEY_FILE": keys / "POOL",
        }

    def issue(self, folder, user, *options):
        """Put a token into ``folder``, in place of an earlier one from this issuer"""
        tool = installation.find().programs / "condor_token_create"
        token = subprocess.check_output(
            [
                tool,
                "-identity",
                user if "@" in user else f"{user}@localhost",
                *map(str, options),
            ],
            env={
                "CONDOR_CONFIG": "ONLY_ENV",
                **{f"_CONDOR_{k}": str(v) for k, v in self.settings.items()},
            },
            text=True,
        )
        folder.mkdir(exist_ok=True)
        _private(folder / self.settings["TRUST_DOMAIN"], token)


def _security(tokens):
    """For a process that has no signing key, and no way in but these tokens"""
    return {
        "SEC_DEFAULT_AUTHENTICATION_METHODS": "IDTOKENS",
        "SEC_DEFAULT_AUTHENTICATION": "REQUIRED",
        "SEC_READ_AUTHENTICATION": "REQUIRED",
        "SEC_CLIENT_AUTHENTICATION": "REQUIRED",
        "SEC_DEFAULT_ENCRYPTION": "REQUIRED",
        "SEC_USE_FAMILY_SESSION": True,
        "SEC_PASSWORD_DIRECTORY": tokens / "none",
        "SEC_TOKEN_POOL_SIGNING_KEY_FILE": tokens / "none",
        "SEC_TOKEN_DIRECTORY": tokens,
        "SEC_TOKEN_SYSTEM_DIRECTORY": tokens,
    }


class Production:
    """A site with one worker, an overlay, and the examples set up to join the two.

    The two pools have a signing key each. TARDIS, whose HTCondor configuration is
    ``config``, and the drones have tokens and nothing else.
    """

    def __init__(self, folder, new_pool):
        self.folder, self.tokens = folder, folder / "tardis-tokens"
        self.issuers = {name: Issuer(folder, name) for name in ("site", "overlay")}
        self.site = self._pool(new_pool, "site", "collector negotiator schedd startd")
        self.overlay = self._pool(new_pool, "overlay", "collector negotiator schedd")
        self.issue_tokens()
        self.config = folder / "tardis.conf"
        write_config(self.config, _security(self.tokens))
        self.config.write_text(self.site.config.read_text() + self.config.read_text())
        self.examples = folder / "examples"
        self.examples.mkdir()
        self._complete_the_examples()

    def _pool(self, new_pool, name, daemons):
        port, tokens = processes.free_port(), self.folder / f"{name}-tokens"
        self.issuers[name].issue(tokens, USER)
        return new_pool(
            daemons,
            {
                **_security(tokens),
                **self.issuers[name].settings,
                **{f"ALLOW_{level}": f"{USER}@*, condor@*" for level in LEVELS},
                "ALLOW_DAEMON": f"{USER}@*, condor@*, drone@*",
                "ALLOW_READ": "*@localhost, condor@*",
                "USE_SHARED_PORT": True,
                "SHARED_PORT_PORT": port,
                "COLLECTOR_ARGS": "",
                "SEC_ENABLE_REMOTE_ADMINISTRATION": True,
            },
            port,
        )

    def issue_tokens(self, *options, user=USER):
        """TARDIS's, for both pools"""
        for issuer in self.issuers.values():
            issuer.issue(self.tokens, user, *options)

    def _complete_the_examples(self):
        """With what they leave to a site: paths, addresses and credentials"""
        tokens = self.folder / "drone-tokens"
        self.issuers["overlay"].issue(tokens, "drone")
        write_drone(
            self.examples,
            self.overlay,
            {
                **_security(tokens),
                "CCB_ADDRESS": "$(COLLECTOR_HOST)",
                "CCB_RECONNECT_TIME": 5,
                "PRIVATE_NETWORK_NAME": "workers",
                # Only the collector's capability and a match let others in.
                **{f"ALLOW_{level}": "" for level in LEVELS},
                "ALLOW_DAEMON": "condor@*",
            },
        )

    def configure_drones(self, **settings):
        with open(self.examples / "drone.conf", "a") as conf:
            conf.writelines(f"{key} = {value}\n" for key, value in settings.items())

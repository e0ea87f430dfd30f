#!/usr/bin/env python3
"""Let TARDIS's SSH key run the commands that the adapters need, and no others.

Install it on the login node. Either name it in authorized_keys,

    command="/usr/local/bin/ssh_wrapper.py",restrict ssh-ed25519 AAAA...

or as the ``wrapper`` of a ``!TardisDupingSSHExecutor``.

The adapters quote their arguments for a shell. A wrapper that runs ``$line`` passes
those quotes on to HTCondor, and one that runs ``eval "$line"`` runs anything.
"""

import os
import shlex
import sys

ALLOWED = {
    # For a site.
    "condor_q",
    "condor_history",
    "condor_submit",
    "condor_suspend",
    "condor_rm",
    # For the batch system, which also needs condor_q.
    "condor_status",
    "condor_drain",
    "condor_config_val",
    # To test the connection.
    "condor_version",
    # To show the output of failed drones. They can read any file of this user.
    "stat",
    "od",
}


def command():
    """Return the command that TARDIS asks for, split into words."""
    words = shlex.split(os.environ.get("SSH_ORIGINAL_COMMAND", ""))
    if words and words[0] in ALLOWED:
        return words
    # The duping executor sends the command as the first line of the input. Read it
    # without a buffer, so that the lines after it are left for condor_submit.
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        return shlex.split(os.fsdecode(stdin.readline())) or words


if __name__ == "__main__":
    if (argv := command()) and argv[0] in ALLOWED:
        os.execvp(argv[0], argv)
    print(f"{sys.argv[0]}: not allowed: {shlex.join(argv[:1])}", file=sys.stderr)
    sys.exit(126)

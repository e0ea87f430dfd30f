"""Tell from HTCondor's error text why a call failed, and what the operator can do.

The functions here take two texts. ``said`` is all that HTCondor printed, which we
search. ``message`` is the shortened text that goes into the log.
"""

import re

from ...failures import Denied, Failure, OverQuota, Refused

_NOT_AUTHENTICATED = re.compile(r"AUTHENTICATE:100[34]\b")
_NOT_AUTHORISED = re.compile(r"SECMAN:2010\b|Received \"DENIED\"")
#: Phrases of a schedd that takes no more jobs. The last one comes from the bindings.
_JOB_LIMITS = ("MAX_JOBS_", "SUBMIT_MAX_PROCS_IN_CLUSTER", "but Schedd says -")

_RENEW_CREDENTIAL = (
    "Give TARDIS a valid credential for this pool: condor_token_list shows when a"
    " token expires, and SEC_CLIENT_AUTHENTICATION_METHODS has to name a method that"
    " the daemon takes. A new credential is used without a restart."
)
_GRANT = (
    "Grant TARDIS's user {0}: list it in ALLOW_{0} of that daemon, and use a token"
    " that is not limited to other levels."
)
GRANT_DRAIN_TO_TOOLS = (
    "Grant TARDIS's user ADMINISTRATOR: list it in ALLOW_ADMINISTRATOR of the"
    " collector, with SEC_ENABLE_REMOTE_ADMINISTRATION = true on the drones, or in"
    " ALLOW_ADMINISTRATOR of the drones themselves. Its token has to be valid, and"
    " not limited to other levels."
)
GRANT_DRAIN_TO_BINDINGS = (
    "Unlike condor_drain, the bindings get no capability from the collector. Let the"
    " drones authenticate TARDIS's user and list it in their ALLOW_ADMINISTRATOR, or"
    " install condor_drain beside the daemon, or use 'backend: tools'."
)


def failure(message: str, said: str, level: str, remedy: str = "") -> Failure:
    """Return ``Denied`` if HTCondor rejected us, or else a plain ``Failure``.

    :param level: the authorisation level that the call needs
    :param remedy: advice for the operator that replaces the general advice
    """
    if _NOT_AUTHORISED.search(said):
        remedy = remedy or _GRANT.format(level)
        return Denied(f"authorisation for {level} failed: {message}", remedy)
    if _NOT_AUTHENTICATED.search(said):
        return Denied(f"authentication failed: {message}", remedy or _RENEW_CREDENTIAL)
    return Failure(message)


def submit_failure(message: str, said: str, *, refused: bool) -> Failure:
    """Return the failure of a submit that gave no job ids.

    ``Refused`` and its subclasses mean that no job was created. A plain ``Failure``
    leaves that open, and the caller waits to see whether the jobs show in the queue.
    So an unknown error text only costs time. If a known text misleads us, the job is
    later found by its tags.

    :param refused: whether the submit is known to have ended before its commit
    """
    if any(phrase in said for phrase in _JOB_LIMITS):
        return OverQuota(message)
    cause = failure(message, said, "WRITE")
    return Refused(message) if refused and type(cause) is Failure else cause

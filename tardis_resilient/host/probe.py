"""Check at the start that TARDIS and COBalD have what this folder relies on.

Each check stands beside the code that needs it. No check opens a file or a port, or
starts a service. Three names are checked where they are used, which is also during the
start: ``SSHExecutor._parameters``, ``Configuration._shared_state``, and the keyword
``__leaf__`` of COBalD's ``Partial``.
"""

from . import UnknownTardis, daemon, drone, registry_plugin, site_adapter, states


def require_known_tardis(*, reads_registry: bool, runs_factory: bool) -> None:
    """Raise ``UnknownTardis`` if something that this daemon needs is lacking.

    :param reads_registry: whether our adapters read TARDIS's registry
    :param runs_factory: whether the daemon uses our pool factory
    """
    lacking = [*states.lacking(), *site_adapter.lacking(), *daemon.lacking()]
    if reads_registry:
        lacking += registry_plugin.lacking_for_reads()
    if runs_factory:
        lacking += drone.lacking()
        lacking += registry_plugin.lacking_for_writes()
    if lacking:
        raise UnknownTardis(", ".join(lacking))

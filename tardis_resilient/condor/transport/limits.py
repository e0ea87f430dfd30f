"""How many calls to HTCondor may run at once. Each call is a process.

All adapters share one ``Limiter`` for this machine, and one for each SSH login. Its
peers are HTCondor's daemons. Submits have low priority, so they cannot hold up the
queries and removals at their schedd.
"""

import asyncio
from collections.abc import Hashable
from weakref import WeakKeyDictionary

from ...limiter import Limiter

MOST_CALLS = 16

_limiters = WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Hashable, Limiter]]()


def limiter_for(ssh_login: Hashable = None) -> Limiter:
    """Return the limiter of this SSH login, or that of this machine for None."""
    by_login = _limiters.setdefault(asyncio.get_running_loop(), {})
    if ssh_login not in by_login:
        by_login[ssh_login] = Limiter(
            MOST_CALLS, reserved=4, per_peer=8, per_peer_low_priority=6
        )
    return by_login[ssh_login]

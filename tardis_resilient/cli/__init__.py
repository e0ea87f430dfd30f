"""The command ``tardis-resilient``, which shows an operator what the adapters see.

``main`` has the arguments, and ``commands`` has the work and the output of each
command. ``config`` reads the daemon's configuration, and ``view`` queries the registry
and the pools. ``our_daemon`` reads what the daemon says about itself, and ``names``
finds the drone that an operator means. ``evictions`` tells what a drain would do to the
payloads. ``runner`` has what all commands do before and after their work.
"""

import warnings

# The asyncssh that TARDIS installs can warn when it is imported. An operator can do
# nothing about that warning.
warnings.filterwarnings("ignore", module="asyncssh")

"""HTCondor adapters for COBalD/TARDIS that outlast restarts and outages.

Importing this package makes ``adapter: ResilientHTCondor`` available to TARDIS.
"""

from . import plugin

__version__ = "0.1.0"

plugin.install()

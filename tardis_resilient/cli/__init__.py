"""The command ``tardis-resilient``: see what the adapters see"""

import warnings

# The asyncssh that TARDIS brings can warn at import, which is no news for an operator.
warnings.filterwarnings("ignore", module="asyncssh")

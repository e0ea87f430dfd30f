"""Everything that we know of the insides of TARDIS and COBalD, which host our code.

No module outside this folder uses a private name of either package, or knows the tables
of TARDIS's registry. ``probe`` checks at the start that these names and tables are what
we expect. So an upgrade that changes them stops the daemon before it touches a drone.

``yaml_file`` and ``document`` read the configuration as the two packages would, and
``dry_start`` finds what they would refuse. The commands import the first two, and also
``classes``, ``registry`` and ``lock``. They have to start quickly, so these five
modules import nothing of TARDIS at their top.
"""

from ..settings import SettingsError


class UnknownTardis(SettingsError):
    """The installed TARDIS or COBalD lacks something that we rely on.

    This error stops the start.
    """

    def __init__(self, lacking: str):
        super().__init__(
            f"this version of TARDIS has no {lacking}, which tardis-resilient relies"
            " on: install the versions of cobald-tardis and cobald that"
            " tardis-resilient requires"
        )

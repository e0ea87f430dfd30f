"""All that knows TARDIS's insides: its calls, states, registry and executors"""

from ..settings import SettingsError


class UnknownTardis(SettingsError):
    """The installed TARDIS lacks something that we rely on. This stops the start."""

    def __init__(self, lacking: str):
        super().__init__(
            f"this version of TARDIS has no {lacking}, which tardis-resilient relies"
            " on: install a version of one that fits the other"
        )

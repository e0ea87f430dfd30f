"""The two adapters translate between TARDIS and ``control/``, and decide nothing."""

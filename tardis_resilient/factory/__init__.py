"""Our pool factory: TARDIS's drones and COBalD's pools, as subclasses of theirs.

Drones and plugins are stepped by asyncio. Controllers and pools are stepped by trio, in
another thread, and read only values that are replaced as a whole.
"""

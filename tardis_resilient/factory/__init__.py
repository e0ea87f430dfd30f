"""Our pool factory: TARDIS's drones and COBalD's pools, as subclasses of theirs.

A *pool* is one machine type at one site. ``split`` holds the rule by which the pools
share the demand, and ``figures`` works out what the controller reads. Both are pure.
``composite`` applies them at each step, ``pool`` orders and cancels the drones, and
``drone`` finds each drone's class. The other modules look after TARDIS's plugins.

All of this runs on the asyncio loop. COBalD's controllers run in another thread, and
only set the demand and read figures that are replaced as a whole.
"""

"""Our pool factory, which can take the place of TARDIS's; see ``docs/factory.md``.

A pool factory shares COBalD's demand among the sites, makes the drones, and notifies
TARDIS's plugins. Our drones and pools are subclasses of those in TARDIS and COBalD. A
*pool* is one machine type at one site.

- ``assembly`` builds all parts from the configuration.
- ``composite`` is what COBalD's controller sees. At each *step*, every 30 seconds, it
  asks ``split`` for the share of each pool. ``figures`` works out the supply,
  utilisation and allocation that the controller reads. These two modules have no I/O.
- ``pool`` makes and cancels drones until the pool has its share. ``closures`` finds out
  when a pool cannot get new drones.
- ``drone`` runs TARDIS's states, and works out whether each drone is working, idle or
  missing.
- ``plugins``, ``outbox`` and ``recorder`` keep a failing plugin from ending the daemon
  or holding up a running drone.

All of this runs on the asyncio loop. COBalD's controllers run in another thread. They
need no lock, because they only set the demand and read figures that we replace as a
whole.
"""

"""The journal: one SQLite file with the daemon's decisions and the operators' orders.

The daemon writes decisions, which ``why``, ``report`` and ``status`` read. The commands
``pause``, ``resume`` and ``drain`` write orders, which the daemon reads.

``file`` opens the journal. ``decisions`` and ``orders`` read and write their tables,
and so do ``pools`` and ``usage``. ``state`` has the daemon's record and the drones'
waits. ``evidence`` converts one column, and ``expiry`` deletes old rows. ``ends``,
``outages`` and ``hosts`` read what several decisions say together. ``writer`` does all
the daemon's work on the file. These calls block, so the daemon makes them in a thread.
``schedule`` tells the daemon which orders are in force.
"""

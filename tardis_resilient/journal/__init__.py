"""The journal: one SQLite file with the daemon's decisions and the operators' orders.

The daemon writes decisions, which ``why``, ``report`` and ``status`` read. The commands
``pause``, ``resume`` and ``drain`` write orders, which the daemon reads.

``file`` opens the journal. ``decisions`` and ``orders`` read and write their tables,
and ``evidence`` converts one column. ``writer`` does all the daemon's work on the file.
Every call here blocks, so the daemon makes these calls in a thread.
"""

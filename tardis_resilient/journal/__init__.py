"""The journal: one SQLite file with the daemon's decisions and the operators' orders.

``file`` opens it, and ``decisions`` and ``orders`` each read and write their tables.
``writer`` is the daemon's use of it. All of this blocks; ``control.journal_keeper``
runs it off the event loop.
"""

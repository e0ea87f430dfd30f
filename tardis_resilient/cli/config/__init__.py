"""Read the daemon's configuration as the daemon would, but start nothing.

``host/document.py`` reads the files as plain data, ``executors`` makes the executors
that they name, and ``folder`` finds the daemon's working directory. ``setup`` turns the
result into settings, and is the only module that the commands use.

No module here imports a transport, or a slow part of TARDIS, at its top. The commands
that read only the journal use this package too, and have to start quickly.
"""

"""Read the daemon's configuration as the daemon would, but start nothing.

``yaml_file`` reads a file as plain data, ``document`` finds TARDIS's part in that data,
and ``executors`` makes the executors that it names. ``setup`` turns the result into
settings, and is the only module that the commands use.

No module here imports a transport, or a slow part of TARDIS, at its top. The commands
that read only the journal use this package too, and have to start quickly.
"""

"""Throw-away HTCondor pools on loopback, for the tests, the demo and the benchmarks.

- ``pool`` starts a pool, and can kill or freeze its daemons.
- ``drones`` writes the files of the example drone, set up to join such a pool.
- ``daemon`` configures TARDIS for the pools, and runs COBalD as a process.
- ``installation`` finds HTCondor, and ``processes`` keeps track of what we start.
- ``demo`` and ``demo_stage`` are the program behind ``scripts/demo``.
"""

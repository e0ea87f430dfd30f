"""The work and the output of each command.

A command returns a report, which is a dataclass with the field ``ok``. ``--json``
prints the report as it is, so users rely on the names of its fields. The function
``show`` of the same module prints the report for a person.
"""

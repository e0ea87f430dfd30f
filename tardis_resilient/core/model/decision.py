"""A decision records one change."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

from .reasons import Reason


class Decision(NamedTuple):
    """One thing that has changed"""

    at: float
    reason: Reason
    #: a uuid; none if it is about a collector or a machine type
    drone: str | None
    site: str
    #: a phase, a status or an intent; none where the change is not of one of these
    before: Enum | None
    after: Enum | None
    #: text, numbers and none, by name
    evidence: Mapping[str, Any]
    #: those in the drone's last ad
    payloads: int | None = None

"""The loops between the core and the outside: one small loop for each concern.

A loop calls HTCondor or reads a file, tells the core what has happened, and does what
the core replies. It decides only when and how often to call, never what becomes of a
drone.
"""

from collections.abc import Awaitable, Callable
from typing import Protocol

from ..core.model.events import Event, Reply


class Tell(Protocol):
    """Hands an event to the core, and returns the core's reply."""

    def __call__(self, event: Event[Reply], /) -> Reply: ...


#: Is awaited before each query. The first answer needs the registry and the orders.
Prepare = Callable[[], Awaitable[None]]

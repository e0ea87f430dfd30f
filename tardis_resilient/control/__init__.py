"""One small loop per concern: each tells the core what happens, and follows it"""

from collections.abc import Awaitable, Callable

from ..core.model.events import Event
from ..core.model.instructions import Instruction

#: hands an event to the core, and gives its instructions
Tell = Callable[[Event], list[Instruction]]
#: awaited before each query: the first one needs the registry and the orders
Prepare = Callable[[], Awaitable[None]]

"""What can happen in a history.

Each ``do_`` method is a kind of fault. It gives what it struck, or nothing if it
found nothing to strike. It also tells the referee which drones it dooms or excuses.
"""

import inspect

from tests.support.clock import now

from .clocks import ClockFaults
from .collectors import CollectorFaults
from .jobs import JobFaults
from .overlay_schedds import OverlayScheddFaults
from .schedds import ScheddFaults
from .startds import StartdFaults
from .tardis import TardisFaults

#: In a pool of dozens of drones, these kinds strike many drones at once.
_WAVES = {
    "cancel_drone",
    "cut_a_busy_startd_off",
    "end_job",
    "evict_job",
    "evict_job_and_leave_its_ad",
    "go_to_owner",
    "hold_job",
    "kill_startd",
    "remove_job",
    "suspend_job",
}
#: These kinds take hours, in which nothing else strikes. So they are drawn less often,
#: and only in small pools.
_LONG = {
    "fail_every_fifth_collector_query",
    "lose_a_startd_while_an_overlay_schedd_is_frozen",
    "restart_collectors_again_and_again",
}


class Faults(
    ClockFaults,
    CollectorFaults,
    JobFaults,
    OverlayScheddFaults,
    ScheddFaults,
    StartdFaults,
    TardisFaults,
):
    @classmethod
    def kinds(cls):
        return [name.removeprefix("do_") for name in dir(cls) if name.startswith("do_")]

    async def strike(self):
        kinds, drones = self.kinds(), len(self.daemon.drones)
        is_large = self.history.layout.is_large
        weights = [(0 if is_large else 0.4) if kind in _LONG else 1 for kind in kinds]
        (kind,) = self.random.choices(kinds, weights)
        in_a_wave = is_large and kind in _WAVES and drones > 2
        for _ in range(self.random.randint(2, drones) if in_a_wave else 1):
            began, target = now(), getattr(self, f"do_{kind}")()
            if target := await target if inspect.isawaitable(target) else target:
                self.history.reached[kind] += 1
                self.history.trace.append(f"{began:.0f} s: {kind} {target}")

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
        kind, drones = self.random.choice(self.kinds()), len(self.daemon.drones)
        in_a_wave = kind in _WAVES and drones >= 20
        for _ in range(self.random.randint(2, drones) if in_a_wave else 1):
            began, target = now(), getattr(self, f"do_{kind}")()
            if target := await target if inspect.isawaitable(target) else target:
                self.history.reached[kind] += 1
                self.history.trace.append(f"{began:.0f} s: {kind} {target}")

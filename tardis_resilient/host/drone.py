"""The base class of the drones of our pool factory."""

from collections.abc import Iterator

from tardis.resources.drone import Drone

#: COBalD's ``@service`` keeps its record of each service in this attribute.
_SERVICE_UNIT = "__service_unit__"


class AdjustableDrone(Drone):
    """TARDIS's drone, with a way to set the figures that only TARDIS's states set."""

    def set_supply(self, cores: float) -> None:
        self._supply = cores

    def set_allocation(self, allocation: float) -> None:
        self._allocation = allocation

    def set_utilisation(self, utilisation: float) -> None:
        self._utilisation = utilisation

    def leave_service_list(self) -> None:
        """Take this drone off COBalD's list of services. Call this once the drone runs.

        COBalD goes through the list every second to find services that it has not
        started yet, which is costly with thousands of drones. The list has only weak
        references, so a record leaves the list when the drone drops it.
        """
        vars(self).pop(_SERVICE_UNIT, None)


def lacking() -> Iterator[str]:
    """Yield what our drones need and TARDIS's ``Drone`` does not have."""
    # ``Drone()`` would register a service, which COBalD would then run.
    drone = object.__new__(Drone)
    for figure in ("supply", "allocation", "utilisation"):
        setattr(drone, f"_{figure}", 0.25)
        if getattr(drone, figure, None) != 0.25:
            yield f"Drone._{figure}"
    # Our drones override these methods. Under other names, nothing would call ours.
    for method in ("set_state", "database_state"):
        if not hasattr(Drone, method):
            yield f"Drone.{method}"
    # For the same reason as above, we read the code that would set the attribute.
    code = getattr(Drone.__new__, "__code__", None)
    if code is None or _SERVICE_UNIT not in code.co_names:
        yield f"Drone.{_SERVICE_UNIT}"

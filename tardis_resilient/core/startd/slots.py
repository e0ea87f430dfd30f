"""Make one ``Slot`` of all the slot ads of a drone, so that the rest sees only one.

A startd can have several slots, a drone can have several startds, and several
collectors can list them. The payloads of all slots add up, and each ratio is the mean
by cores. A drone is Drained only if all of its slots are.

A startd that was killed leaves its ads behind until they expire. If the drone's job
runs again meanwhile, those ads stand beside the ads of the new startd. So a startd is
*superseded* if the collector has not heard from it since another startd of the drone
started. It then counts only in the payload check. If it is alive after all, it counts
again with its next update.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ..model.ads import Slot, startds_of
from ..model.drone import OverlayStatus, slot_status
from ..payload.running_jobs import startd_key, startd_name_of

#: Of two ads of one drone, the status that comes first here counts.
_SAFEST_FIRST = (
    OverlayStatus.AVAILABLE,
    OverlayStatus.DRAINING,
    None,
    OverlayStatus.DRAINED,
)
#: We remember this many former startds of a drone, the latest first.
_MOST_FORMER = 10


def combine(ads: Sequence[Slot]) -> Slot:
    """Combine the slot ads that one collector has of one drone."""
    startds = [_of_startd(slots) for slots in _by_startd(ads)]
    latest_start = max(startd.started for startd in startds)
    return _of_drone(
        [startd._replace(superseded=startd.stamp < latest_start) for startd in startds]
    )


def merge(one: Slot, other: Slot) -> Slot:
    """Merge what two collectors say of one drone. Neither alone can end the drone."""
    startds = []
    for copies in _by_startd([*startds_of(one), *startds_of(other)]):
        current = [copy for copy in copies if not copy.superseded] or copies
        startds.append(
            _safest(current)._replace(
                payloads=max(copy.payloads for copy in current),
                # The sum changes when either collector gets an update.
                stamp=sum(copy.stamp for copy in current),
            )
        )
    return _of_drone(startds)


def with_former_startds(ad: Slot, last_ad: Slot | None) -> Slot:
    """Add the startds that only the drone's last ad had, as superseded startds.

    Such a startd may be cut off from the collectors, and still run payloads.
    """
    if last_ad is None or (last_ad.name == ad.name and not last_ad.startds):
        return ad
    names = {startd_name_of(startd.name) for startd in startds_of(ad)}
    former = [
        startd._replace(superseded=True)
        for startd in startds_of(last_ad)
        if startd_name_of(startd.name) not in names
    ]
    if not former:
        return ad
    return ad._replace(startds=(*startds_of(ad), *former[:_MOST_FORMER]))


def _by_startd(ads: Iterable[Slot]) -> list[list[Slot]]:
    """Group the ads by startd, in an order that does not depend on the collector's."""
    groups = defaultdict(list)
    for ad in sorted(ads, key=lambda ad: ad.name):
        groups[startd_key(ad.name, ad.address)].append(ad)
    return list(groups.values())


def _safest(ads: Iterable[Slot]) -> Slot:
    return min(ads, key=lambda ad: _SAFEST_FIRST.index(slot_status(ad)))


def _of_startd(slots: Sequence[Slot]) -> Slot:
    """Add up the slots of one startd. A drain always covers all of them."""
    total = _add_up(slots)
    if total.state != "Drained" and any(slot.state == "Drained" for slot in slots):
        return total._replace(state="Drained", activity="Retiring")
    return total


def _of_drone(startds: Sequence[Slot]) -> Slot:
    if len(startds) == 1:
        return startds[0]
    living = [startd for startd in startds if not startd.superseded]
    return _add_up(living)._replace(startds=tuple(startds))


def _add_up(parts: Sequence[Slot]) -> Slot:
    cores = [part.cores for part in parts]
    by_ratio = zip(*(part.ratios for part in parts), strict=False)
    return _safest(parts)._replace(
        ratios=tuple(_mean(values, cores) for values in by_ratio),
        cores=sum(cores),
        payloads=sum(part.payloads for part in parts),
        stamp=max(part.stamp for part in parts),
        started=min(part.started for part in parts),
    )


def _mean(values: Sequence[object], weights: Sequence[float]) -> object:
    """Return the mean of the values that are numbers, or else the first value."""
    usable = [
        (number, weight)
        for number, weight in zip(map(as_number, values), weights, strict=True)
        if number is not None
    ]
    if not usable:
        return values[0]
    total = sum(weight for _, weight in usable)
    return sum(number * (weight / total) for number, weight in usable)


def as_number(value: object) -> float | None:
    """Return a ratio as a number, or None. As in TARDIS, a string of digits counts."""
    if type(value) is str:
        with suppress(ValueError):
            value = float(value)
    if (type(value) is float or type(value) is int) and math.isfinite(value):
        return float(value)
    return None

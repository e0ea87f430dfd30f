"""A drone's ratios, from which TARDIS makes its utilisation and allocation"""

import math
from contextlib import suppress

from ...settings import OverlaySettings
from ..model.drone import DroneStartd
from ..model.outcome import Outcome
from ..model.reasons import Reason


class Ratios:
    def __init__(self, settings: OverlaySettings):
        self._settings = settings
        self._unusable: set[str] = set()

    def of(self, startd: DroneStartd, out: Outcome, *, listed: bool) -> list[float]:
        """The usable ones of its last ad, unless that is too long ago"""
        old = not listed and out.now - startd.seen > self._settings.absence
        values = () if startd.slot is None or old else startd.slot.ratios
        ratios = []
        for name, value in zip(self._settings.ratios, values, strict=False):
            if (number := _number(value)) is not None:
                ratios.append(number)
            elif name not in self._unusable:
                self._unusable.add(name)
                shown = None if value is None else repr(value)
                out.decide(Reason.RATIO_UNUSABLE, startd.drone, ratio=name, value=shown)
        return ratios


def _number(value: object) -> float | None:
    """The stock adapter reads ratios as text, so a string of digits is one too"""
    if type(value) is str:
        with suppress(ValueError):
            value = float(value)
    if (type(value) is float or type(value) is int) and math.isfinite(value):
        return float(value)
    return None

"""The startds that have been missing for too long, and their release"""

from ...settings import OverlaySettings
from ..job.status import job_has_ended
from ..model.ads import Slot
from ..model.drone import DroneStartd
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..payload.check import PayloadCheck
from . import phases
from .phases import DRAINED, SUSPECT


class Suspects:
    def __init__(self, settings: OverlaySettings, inquiries: PayloadCheck):
        self._settings, self._inquiries = settings, inquiries
        #: those of the last round, with their ad if it is there, in state Owner
        self.members: dict[DroneStartd, Slot | None] = {}

    def review(self, out: Outcome) -> bool:
        """Release whom we can. True if any is left that waits for the schedds."""
        waiting = False
        for startd in self.members:
            if out.now - startd.asked <= self._settings.longest_lull:
                waiting |= self._try_release(startd, out)
        return waiting

    def asked(self, startd: DroneStartd, out: Outcome) -> None:
        """TARDIS asks about a suspect, which we let be while it did not"""
        if not self._inquiries.is_active(startd.drone.uuid, out.now):
            self._try_release(startd, out)

    def _try_release(self, startd: DroneStartd, out: Outcome) -> bool:
        """True if it waits for the schedds. One that is ending anyway is no news."""
        drone, absence, inquiries = startd.drone, startd.absence, self._inquiries
        if startd.phase is not SUSPECT or absence is None:
            return False
        if startd.status is DRAINED or job_has_ended(startd):
            return False
        listed = self.members[startd]
        inquiry = inquiries.open(drone.uuid, drone.site, startd.slot, out.now, out.now)
        finding = inquiries.find(inquiry, listed, inquiry.not_before, out)
        if not finding.cleared:
            return listed is None or not listed.payloads
        phases.release(
            *(startd, out),
            window=self._window(absence.cause),
            in_owner=listed is not None,
            silent=finding.silent,
        )
        return False

    def _window(self, cause: Reason | None) -> float | None:
        if cause is Reason.NEVER_JOINED:
            return self._settings.join
        limited = cause is Reason.LIMIT_REACHED
        return self._settings.limit if limited else self._settings.absence

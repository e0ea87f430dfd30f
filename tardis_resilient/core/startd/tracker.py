"""Answer what TARDIS and the site's half ask about the drones' startds.

The phases of the startds follow the collectors in ``round.py``.
"""

from collections.abc import Mapping

from ...settings import OverlaySettings
from ..model.ads import Slot, startds_of
from ..model.drone import (
    Drone,
    Drones,
    DroneStartd,
    Intent,
    KnownDrone,
    OverlayStatus,
    Presence,
    slot_status,
)
from ..model.instructions import Drain
from ..model.outcome import Outcome
from ..model.reasons import Cause, Reason
from ..orders import Orders
from ..payload.running_jobs import RunningJobs
from . import phases
from .collectors import Source
from .phases import (
    AVAILABLE,
    DRAINED,
    DRAINING,
    MISSING,
    NOT_AVAILABLE,
    PRESENT,
    RELEASED,
    SUSPECT,
)
from .round import Rounds
from .slots import as_number


class StartdTracker:
    def __init__(self, settings: OverlaySettings, drones: Drones, orders: Orders):
        self.settings, self._drones, self._orders = settings, drones, orders
        self.rounds = Rounds(settings, drones, orders)
        self.collectors = self.rounds.collectors
        self.schedds = self.rounds.schedds
        self.payload_check = self.rounds.payload_check
        self.last_ad = self.rounds.last_ad
        #: Whether TARDIS has a registry that we have not been able to read yet.
        self.awaits_registry = settings.registry is not None
        #: The ratios for which a decision has recorded a value that is not a number.
        self._unusable_ratios: set[str] = set()

    @property
    def slots(self) -> Mapping[str, Slot]:
        """The slot ads of the last round, by drone uuid."""
        return self.rounds.last.slots

    @property
    def sources(self) -> Mapping[str, Source]:
        """The answers of the last round, by the collector's address."""
        return self.rounds.last.sources

    # What TARDIS tells and asks

    def restore(self, known: KnownDrone, out: Outcome) -> None:
        """Take in a drone from TARDIS's registry."""
        self.schedds.oldest_drone = min(self.schedds.oldest_drone, known.created)
        if known.overlay is not None:
            drone = self._drones.get_or_add(known.uuid)
            drone.site = known.site
            out.raise_intent(drone, known.intent, Reason.RESTORED)
            if drone.startd is None:
                self._track(known.uuid, known.overlay, out)

    def integrate(self, uuid: str, out: Outcome) -> None:
        """Wait for a new startd, because TARDIS has seen the drone's job start."""
        self.payload_check.forget(uuid)
        self._track(uuid, None, out)

    def status(self, uuid: str, out: Outcome) -> OverlayStatus:
        startd = self._asked_about(uuid, out)
        if startd.awaits_final_status:
            # We may have given up the drone long ago, so the payload check runs again.
            if self.rounds.judge(startd, out):
                phases.set_final_status(startd, out)
            else:
                self.schedds.query(self.schedds, out)  # The next call reads these.
        self._orders.pass_on_drain(startd.drone, out)
        if startd.drone.drain_ordered:
            phases.drain_asked(startd, out)
            self.drain(uuid, out)
        if startd.status is not NOT_AVAILABLE:
            startd.announced = True
        if startd.status in (DRAINING, DRAINED):
            # Each other drain of ours has come with its cause.
            ours = startd.drone.drained_by_us
            out.set_end_cause(
                startd.drone, Cause.SECOND_JOB if ours else Cause.DRAINED_BY_OTHERS
            )
        if startd.status is DRAINED and not self._is_really_drained(startd, out):
            return DRAINING
        return startd.status

    def _is_really_drained(self, startd: DroneStartd, out: Outcome) -> bool:
        """Return whether the drone is also idle on the startds that its ad omits."""
        drone = startd.drone
        if not drone.several_startds or startd.phase is RELEASED:
            return True
        result = self.payload_check.check(
            drone.uuid,
            drone.site,
            out,
            current_ad=self.slots.get(drone.uuid),
            last_ad=startd.slot,
            wanted_since=out.now,
            max_age=self.settings.longest_call_gap,
        )
        if not result.may_end:
            self.schedds.query(self.schedds, out)  # TARDIS's next call reads these.
        return result.may_end

    def ratios(self, uuid: str, out: Outcome) -> list[float]:
        """Return the usable ratios in the drone's last ad.

        A missing drone keeps its ratios for ``grace.absence``, and has none after that.
        """
        startd = self._asked_about(uuid, out)
        too_old = out.now - startd.seen > self.settings.absence
        if startd.slot is None or (too_old and uuid not in self.slots):
            return []
        ratios = []
        for name, value in zip(self.settings.ratios, startd.slot.ratios, strict=False):
            if (number := as_number(value)) is not None:
                ratios.append(number)
            elif name not in self._unusable_ratios:
                self._unusable_ratios.add(name)
                shown = None if value is None else repr(value)
                out.decide(Reason.RATIO_UNUSABLE, startd.drone, ratio=name, value=shown)
        return ratios

    def drain_asked(self, uuid: str, out: Outcome) -> None:
        startd = self._asked_about(uuid, out)
        out.raise_intent(startd.drone, Intent.DRAIN, Reason.DRAIN_ASKED)
        phases.drain_asked(startd, out)
        self.drain(uuid, out)

    def _asked_about(self, uuid: str, out: Outcome) -> DroneStartd:
        """Note that TARDIS asks about this drone, and return the drone's startd."""
        if (startd := self._drones.startd_of(uuid)) is None:
            # The drone did not join in this run of TARDIS. While we cannot read the
            # registry, we have to assume that TARDIS has the drone as Available.
            startd = self._track(uuid, AVAILABLE if self.awaits_registry else None, out)
        startd.asked = out.now
        if startd.phase is SUSPECT:
            # The rounds have skipped this suspect if TARDIS did not ask for a while.
            if not self.payload_check.is_under_way(uuid, out.now):
                self.rounds.judge(startd, out)
        return startd

    def _track(
        self, uuid: str, restored: OverlayStatus | None, out: Outcome
    ) -> DroneStartd:
        startd = phases.begin(self._drones.get_or_add(uuid), restored, out)
        self.rounds.take_ad(startd, out)
        return startd

    # Drains

    def drain(self, uuid: str, out: Outcome) -> None:
        """Have each startd of the drone drained, unless it is draining already."""
        startd = self._drones.startd_of(uuid)
        # The drone's status knows of a drain that the ad does not show yet.
        if startd and startd.phase is PRESENT and startd.status is DRAINING:
            return
        if (drains := self.drains_to_send(uuid)) and uuid in self._drones:
            self._drones[uuid].drained_by_us = True
        out.instructions += drains

    def drains_to_send(self, uuid: str) -> list[Drain]:
        """Return a drain for each living startd of the drone that is not draining."""
        return [
            drain
            for drain in self.drains_for(uuid)
            if slot_status(drain.slot) not in (DRAINING, DRAINED)
        ]

    def drain_sent(self, uuid: str, out: Outcome) -> None:
        if (startd := self._drones.startd_of(uuid)) is not None:
            phases.drain_sent(startd, out)

    def drains_for(self, uuid: str) -> list[Drain]:
        """Return how to drain each living startd that the drone has in ``slots``."""
        if uuid not in self.slots:
            return []
        collector_by_name = {
            startd.name: address
            for address, source in reversed(list(self.sources.items()))
            if uuid in source.slots
            for startd in startds_of(source.slots[uuid])
        }
        return [
            Drain(uuid, collector_by_name[startd.name], startd)
            for startd in startds_of(self.slots[uuid])
            if not startd.superseded
        ]

    # What else changes a startd

    def schedd_answered(
        self, name: str, running_jobs: RunningJobs | None, out: Outcome
    ) -> None:
        """Take in an overlay schedd's answer. After the last, judge the suspects."""
        self.schedds.query_ended(name, running_jobs, out.now)
        if all(schedd.query_wanted is None for schedd in self.schedds):
            self.rounds.judge_suspects(out)

    def job_started_again(self, drone: Drone, out: Outcome) -> None:
        """Expect a new startd. The queue can show a restart that TARDIS never sees."""
        if drone.startd is not None:
            drone.several_startds = True
            self.payload_check.forget(drone.uuid)
            phases.new_run(drone.startd, out)

    def restart_windows(self, startd: DroneStartd, out: Outcome) -> None:
        """Begin the startd's windows again, because a pause has begun or ended."""
        tardis_was_told = startd.phase is RELEASED and startd.has_final_status
        if (absence := startd.absence) is None or tardis_was_told:
            return
        if startd.phase in (SUSPECT, RELEASED):
            phases.deadline_postponed(startd, out, delay="pause")
        absence.any_answers.reset()
        absence.trusted_answers.reset()
        absence.after_hold_off.reset()
        absence.announced_deadline = None

    # Questions that change nothing

    def presence(self, uuid: str) -> Presence:
        if (startd := self._drones.startd_of(uuid)) is None:
            return Presence.MISSING
        if startd.phase is PRESENT and (slot := self.slots.get(uuid)) is not None:
            return Presence.BUSY if slot.payloads else Presence.LISTED
        # A suspect that is ending anyway is lost too, although we never give it up.
        ending = startd.status is not AVAILABLE or startd.job_has_ended
        lost = startd.phase is RELEASED or (startd.phase is SUSPECT and ending)
        return Presence.LOST if lost else Presence.MISSING

    def renews_ad(self, drone: Drone, now: float) -> bool:
        """Return whether the drone's startd still renews its ad, and is not drained."""
        startd, settings = drone.startd, self.settings
        if startd is None or startd.renewed is None or drone.intent is Intent.STOP:
            return False
        listed = startd.phase is PRESENT or drone.uuid in self.slots
        due = max(settings.absence, 2 * (startd.update_interval + settings.refresh))
        return listed and startd.status is not DRAINED and now - startd.renewed <= due

    def count_in_grace(self, now: float) -> int:
        """Return how many startds are missing, and keep their status meanwhile."""
        startds = (drone.startd for drone in self._drones.values())
        return sum(
            now - startd.asked <= self.settings.longest_call_gap
            and not startd.job_has_ended
            for startd in startds
            if startd and startd.phase in (MISSING, SUSPECT)
        )

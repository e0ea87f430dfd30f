"""One round of answers from the collectors, from the first ad to the drones given up.

``Rounds.end_round`` has the steps in their order.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from ...settings import OverlaySettings
from ..model.ads import Slot
from ..model.drone import (
    Absence,
    Deadline,
    Drones,
    DroneStartd,
    report_absence_after,
    slot_status,
)
from ..model.outcome import Outcome
from ..model.reasons import Reason
from ..model.timer import EvidenceTimer
from ..orders import OrderKind, Orders
from ..payload.check import PayloadCheck
from ..payload.schedds import OverlaySchedds
from . import deadline, phases
from .collectors import CollectorEvidence, Collectors, Round
from .mass_absence import MassAbsence, Vanished
from .phases import DRAINED, JOINING, MISSING, RELEASED, SUSPECT
from .untracked import UntrackedAds

#: We forget a drone without job and ad this many seconds after TARDIS last asked about
#: it.
_FORGET_AFTER = 3600
#: The same if the drone may still have a payload. With another site adapter, TARDIS
#: also stops asking during an outage of the site, and a forgotten drone is ended.
_FORGET_PAYLOAD_AFTER = 86400


class Rounds:
    """Keeps the phases of all startds in step with the collectors' answers."""

    def __init__(self, settings: OverlaySettings, drones: Drones, orders: Orders):
        self._settings, self._drones, self._orders = settings, drones, orders
        self.collectors = Collectors(settings.collector_warmup, drones)
        self.mass_absence = MassAbsence(settings, drones)
        self.schedds = OverlaySchedds(settings)
        self.payload_check = PayloadCheck(settings, self.schedds, drones)
        #: The last round, with or without answers, and when it ended.
        self.last = Round(frozenset(), {}, {}, {})
        self._last_ended = -math.inf
        #: The collectors that have had the ad of any drone of a site, by site.
        self._site_listed_by: dict[str, frozenset[str]] = defaultdict(frozenset)
        #: The startds that were suspect or given up in the last round with answers,
        #: each with its ad in state Owner or with None.
        self._suspects: dict[DroneStartd, Slot | None] = {}
        self._untracked = UntrackedAds(drones)

    def end_round(self, addresses: Sequence[str], out: Outcome) -> None:
        previous_round = self._last_ended
        self.last, self._last_ended = self.collectors.end_round(addresses), out.now
        self.payload_check.tidy(out.now)
        if not self.last.sources:
            return  # No collector has answered, so nothing changes.

        # 1. Each startd with an ad is present.
        absent = self._match_ads(out)
        self._untracked.update(self.last.slots, out.now)

        # 2. The timers of the other startds run. Too many at once start a hold-off.
        vanished = self._run_timers(absent, previous_round, out)
        self.mass_absence.end_round(vanished, out)

        # 3. A startd that has passed its deadline is suspect.
        for startd, evidence in absent.items():
            self._check_deadline(startd, evidence, out)
            self._forget_if_stale(startd, out.now)
        self.collectors.count_survivors(self.last, out)

        # 4. A suspect without a payload is given up. That may take the answers of the
        # overlay's schedds, after which ``judge_suspects`` is called again.
        self.schedds.collectors_started = self.collectors.latest_start
        self.schedds.listed(self.last.schedds, out.now)
        self._suspects = {
            startd: self.last.slots.get(startd.drone.uuid)
            for startd in absent
            if startd.phase in (SUSPECT, RELEASED)
        }
        self.judge_suspects(out)
        if any(self._needs_schedds(startd, out.now) for startd in self._suspects):
            self.schedds.query(self.schedds, out)

    def last_ad(self, uuid: str) -> Slot | None:
        """Return the last ad of the drone, or None if we remember none."""
        startd = self._drones.startd_of(uuid)
        return (startd.slot if startd else None) or self._untracked.get(uuid)

    def _match_ads(self, out: Outcome) -> dict[DroneStartd, CollectorEvidence]:
        """Give each startd its ad. Return the startds that have no usable ad."""
        absent = []
        for uuid, drone in self._drones.items():
            if (startd := drone.startd) is None:
                drone.joined |= slot_status(self.last.slots.get(uuid)) is not None
                continue
            absence = startd.absence
            if not self.take_ad(startd, out):
                absent.append(startd)
            elif absence is not None:
                self.mass_absence.check_job(startd, absence, out.now, is_back=True)
                self.payload_check.forget(uuid)
        evidence = cache(self.last.evidence)
        return {startd: evidence(self._should_list(startd)) for startd in absent}

    def _should_list(self, startd: DroneStartd) -> frozenset[str]:
        """Return the collectors that have had this ad, or else any ad of its site."""
        return startd.listed_by or self._site_listed_by[startd.drone.site]

    def evidence_on(self, startd: DroneStartd) -> CollectorEvidence:
        """Return what the last round is worth for a startd without an ad."""
        return self.last.evidence(self._should_list(startd))

    def expected_deadline(self, startd: DroneStartd, now: float) -> Deadline | None:
        """Return the deadline of a startd without an ad, also before a round counts.

        The windows begin again after a pause. So in a pause, return the deadline of an
        absence that begins now, with a trusted collector.
        """
        joining = startd.absence.joining if startd.absence else startd.phase is JOINING
        first_round = EvidenceTimer(count=1, first=now, last=now)
        new = Absence(now, joining, any_answers=first_round)
        if self._orders.paused(OrderKind.SHUTDOWNS, startd.drone.site):
            trusted = CollectorEvidence((), answered=True, trusted_since=now)
            return deadline.deadline_of(new, trusted, -math.inf, self._settings)
        counted = (
            startd.absence
            if startd.absence and startd.absence.any_answers.count
            else new
        )
        return self._deadline(startd, counted, self.evidence_on(startd))

    def _deadline(
        self, startd: DroneStartd, absence: Absence, evidence: CollectorEvidence
    ) -> Deadline | None:
        hold_off_until = self.mass_absence.hold_off_until(startd.drone.site)
        return deadline.deadline_of(absence, evidence, hold_off_until, self._settings)

    def take_ad(self, startd: DroneStartd, out: Outcome) -> bool:
        """Give the startd its ad of the last round. Return whether it is present."""
        drone = startd.drone
        if (slot := self.last.slots.get(drone.uuid)) is None:
            return False
        for address, source in self.last.sources.items():
            if address not in startd.listed_by and drone.uuid in source.slots:
                startd.listed_by = _shared(startd.listed_by | {address})
                self._site_listed_by[drone.site] |= startd.listed_by
        return phases.ad_found(startd, slot, self._last_ended, out)

    def _run_timers(
        self,
        absent: Mapping[DroneStartd, CollectorEvidence],
        previous_round: float,
        out: Outcome,
    ) -> list[Vanished]:
        """Count this round against each startd. Return the newly vanished ones."""
        vanished = []
        for startd, evidence in absent.items():
            in_owner = startd.drone.uuid in self.last.slots
            absence = phases.ad_missing(
                startd,
                Reason.SLOT_IN_OWNER if in_owner else Reason.AD_MISSING,
                out,
                window=self._settings.absence,
                collectors=evidence.addresses,
            )
            if startd.job_is_suspended:
                continue  # The startd cannot send its ad, so its windows stand still.
            deadline.count_round(
                absence,
                evidence,
                self.mass_absence.hold_off_until(startd.drone.site),
                now=out.now,
                previous_round=previous_round,
                refresh=self._settings.refresh,
            )
            self.mass_absence.check_job(startd, absence, out.now, is_back=False)
            if not absence.reported and self._is_worth_a_report(
                startd, absence, out.now
            ):
                absence.reported = True
                if not absence.joining:
                    out.decide(
                        Reason.AD_STAYS_MISSING,
                        startd.drone,
                        window=self._settings.absence,
                        trusted=evidence.trusted_since is not None,
                        in_owner=in_owner,
                    )
            if evidence.answered and self._has_just_vanished(startd, absence):
                absence.counted_for_mass_absence = True
                if not evidence.just_started:
                    vanished.append(Vanished(out.now, startd, absence))
        return vanished

    def _is_worth_a_report(
        self, startd: DroneStartd, absence: Absence, now: float
    ) -> bool:
        """Return whether the job has outlived the ad, or its schedd does not tell."""
        window, gap = self._settings.absence, self._settings.longest_call_gap
        long_enough = absence.began + report_absence_after(window)
        overdue = now >= min(long_enough + gap, absence.began + window)
        return not startd.ends_anyway and (
            startd.job_last_seen >= long_enough
            or (overdue and startd.drone.job is not None)
        )

    def _has_just_vanished(self, startd: DroneStartd, absence: Absence) -> bool:
        """Return whether the startd should have an ad, and has not been counted yet."""
        if absence.counted_for_mass_absence:
            return False
        if not absence.joining:
            return startd.status is not DRAINED
        join = self._settings.join
        return join is not None and absence.trusted_answers.lasted(join)

    def _check_deadline(
        self, startd: DroneStartd, evidence: CollectorEvidence, out: Outcome
    ) -> None:
        """Make the startd suspect if its deadline has passed, or else record when."""
        absence, site = startd.absence, startd.drone.site
        assert absence is not None
        if startd.phase is RELEASED or self._orders.paused(OrderKind.SHUTDOWNS, site):
            return
        if (found := self._deadline(startd, absence, evidence)) is None:
            return
        if found.passed:
            phases.deadline_passed(
                startd, found.reason, out, collectors=evidence.addresses
            )
        elif startd.phase is SUSPECT:
            phases.deadline_postponed(
                startd, out, collectors=evidence.addresses, delay=found.delay
            )
        if found.passed or startd.ends_anyway:
            absence.announced_deadline = None
        elif absence.reported and self._has_moved(found, absence.announced_deadline):
            absence.announced_deadline = found
            out.decide(
                Reason.COUNTDOWN,
                startd.drone,
                collectors=evidence.addresses,
                left=found.due - out.now if found.due < math.inf else None,
                setting=found.setting,
                window=found.window,
                delay=found.delay,
            )

    def _has_moved(self, new: Deadline, old: Deadline | None) -> bool:
        if old is None or old.setting != new.setting:
            return True
        return abs(new.due - old.due) > 2 * self._settings.refresh

    def _forget_if_stale(self, startd: DroneStartd, now: float) -> None:
        drone = startd.drone
        if drone.job or startd.phase is MISSING or drone.uuid in self.last.slots:
            return
        undecided = startd.phase is SUSPECT and not drone.job_ended
        had_payload = drone.payloads or self.payload_check.has_payload(drone.uuid)
        may_be_busy = (undecided and had_payload) or startd.awaits_final_status
        keep_for = _FORGET_PAYLOAD_AFTER if may_be_busy else _FORGET_AFTER
        if now - startd.asked > keep_for:
            drone.startd = None
            del self._drones[drone.uuid]

    def judge_suspects(self, out: Outcome) -> None:
        """Call ``judge`` for each startd that is suspect or given up."""
        for startd in self._suspects:
            self.judge(startd, out)

    def _needs_payload_check(self, startd: DroneStartd, now: float) -> bool:
        """Return whether the payload check decides what becomes of this startd.

        A suspect is skipped while TARDIS does not ask about it. With another site
        adapter, that is our only sign that the drone may have ended.
        """
        if startd.phase is SUSPECT and not startd.ends_anyway:
            return now - startd.asked <= self._settings.longest_call_gap
        return startd.awaits_final_status

    def _needs_schedds(self, startd: DroneStartd, now: float) -> bool:
        """Return whether only the overlay's schedds can say if this drone may end."""
        ad_in_owner = self._suspects[startd]
        shows_payload = ad_in_owner is not None and ad_in_owner.payloads > 0
        return self._needs_payload_check(startd, now) and not shows_payload

    def judge(self, startd: DroneStartd, out: Outcome) -> bool:
        """Give up a suspect that has no payload, and take that back if one shows.

        Return whether the drone has passed the payload check just now.
        """
        if not self._needs_payload_check(startd, out.now):
            return False
        ad_in_owner = self._suspects[startd]
        result = self.payload_check.check(
            startd.drone.uuid,
            startd.drone.site,
            out,
            current_ad=ad_in_owner,
            last_ad=self.last_ad(startd.drone.uuid),
            wanted_since=out.now,
            max_age=None,
        )
        if startd.phase is RELEASED and result.has_payload:
            phases.deadline_postponed(startd, out, delay="payload")
        elif startd.phase is SUSPECT and result.may_end:
            assert startd.absence is not None and startd.absence.cause is not None
            phases.give_up(
                startd,
                out,
                window=deadline.window_of(startd.absence.cause, self._settings),
                in_owner=ad_in_owner is not None,
                silent=result.silent,
            )
        return result.may_end


@cache
def _shared(addresses: frozenset[str]) -> frozenset[str]:
    """Let all startds share equal sets. That saves a tenth of a drone's memory."""
    return addresses

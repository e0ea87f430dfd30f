"""The payload check: may this drone be ended?

``PayloadCheck.check`` is called before we give up a startd and until TARDIS is
told (``startd/round.py``), before a drone that may have several startds counts as
Drained (``startd/tracker.py``), and before we suspend or remove a job
(``job/payload_guard.py``). The first row that fits gives the answer:

The drone's slot ad shows a payload.
    No.
An overlay schedd has a running job on the drone.
    No. If the drone is dead, the schedd gives up the job when its lease runs out.
An overlay schedd has not answered lately.
    No, until that schedd has been silent for the overlay's ``grace.absence``, and for
    the lease of each payload that we know it to have there (``silence.py``).
We have never seen the drone's ad, and the collectors may still lack a schedd's ad.
    No.
The drone had a payload when we last looked.
    No, because its claim may be between two jobs. The next answers decide.
Otherwise.
    Yes.

The check never waits. The caller has the schedds queried, and calls again.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...settings import OverlaySettings
from ..model.ads import Slot, startds_of
from ..model.drone import Drones
from ..model.outcome import Outcome
from ..model.reasons import Reason
from .running_jobs import DEFAULT_LEASE, StartdIdentity
from .schedds import OverlaySchedd, OverlaySchedds
from .silence import Silence, silence_of

#: We forget a check that is not needed this many seconds after its last call.
_FORGET_AFTER = 3600


class Result(NamedTuple):
    may_end: bool
    #: Whether a payload has been found, and is not yet known to have ended.
    has_payload: bool
    #: The schedds whose answer is lacking, and that are worth a query now.
    to_query: Sequence[OverlaySchedd] = ()
    #: The names of the schedds that are silent.
    silent: tuple[str, ...] = ()


class Obstacle(NamedTuple):
    """Why a drone has not passed the check. With neither field, answers are lacking."""

    #: The slot ad or schedd that shows a payload. None if none does.
    shown_by: str | None = None
    #: The silences that still keep the drone.
    silences: Sequence[Silence] = ()


@dataclass(slots=True)
class _Check:
    """What we remember about one drone from one call to the next."""

    site: str
    startd: StartdIdentity
    first_called: float
    last_called: float
    #: A schedd's answer counts only if its query began at this time or later. That is
    #: the start of the check, or else the moment at which its payload seemed to end.
    answers_from: float
    #: Whether the last evidence on the drone showed a payload.
    had_payload: bool
    #: The payloads in the drone's last ad, and when the check last had that ad. A
    #: restored drone whose ad we have never seen may have any number.
    in_last_ad: float
    last_ad_at: float
    #: The most jobs that the schedds have shown on the drone since then.
    shown_by_schedds: int = 0
    #: Since when a payload has kept the drone. None if none does.
    kept_since: float | None = None
    #: None if the drone has passed the last call.
    obstacle: Obstacle | None = None
    #: The last decision of this check, so that we record only changes.
    recorded: Reason | None = None
    #: If that was ``SCHEDD_SILENT``, the end of the wait that it has announced.
    recorded_due: float = 0.0


class _Answers(NamedTuple):
    """What the overlay's schedds say about one drone."""

    #: The name of a schedd that has a job on the drone. None if no answer shows one.
    running_at: str | None
    #: Whether each schedd has either shown no job, or been silent for long enough.
    complete: bool
    to_query: list[OverlaySchedd]
    silences: list[Silence]


class PayloadCheck:
    def __init__(
        self, settings: OverlaySettings, schedds: OverlaySchedds, drones: Drones
    ):
        self._settings, self._schedds, self._drones = settings, schedds, drones
        self._checks: dict[str, _Check] = {}

    def check(
        self,
        uuid: str,
        site: str,
        out: Outcome,
        *,
        current_ad: Slot | None,
        last_ad: Slot | None,
        wanted_since: float,
        max_age: float | None,
    ) -> Result:
        """Return whether the drone may be ended, by the rule at the top of this file.

        :param current_ad: the drone's slot ad, if a collector has it now
        :param last_ad: the last slot ad that we have seen, by which we find its jobs
        :param wanted_since: when the caller's present attempt to end the drone began
        :param max_age: by how many seconds a schedd's answer may be older than
            ``wanted_since``. It is None for a drone that can get no new work, for which
            each answer since the first call counts.
        """
        oldest_allowed = wanted_since - (max_age or 0)
        check = self._resume(uuid, site, last_ad, oldest_allowed, out.now)
        if current_ad is not None:
            check.in_last_ad = _payloads_in(last_ad or current_ad)
            check.last_ad_at = out.now
            check.shown_by_schedds = 0
            if current_ad.payloads:
                _found_payload(check, "its slot ad", out)
                return Result(may_end=False, has_payload=True)
        if max_age is not None:
            oldest_allowed = max(oldest_allowed, check.answers_from)
        else:
            oldest_allowed = check.answers_from
        answers = self._read_answers(check, oldest_allowed, out.now)
        silent = tuple(silence.schedd for silence in answers.silences)
        if answers.running_at is not None:
            _found_payload(check, f"the schedd {answers.running_at}", out)
        elif lasting := [
            silence for silence in answers.silences if not silence.is_over
        ]:
            check.obstacle = Obstacle(silences=lasting)
            # An answer that is still to come may show the payload again.
            if not (answers.to_query and check.recorded is Reason.HAS_PAYLOAD):
                self._record_silence(check, answers.silences, out)
        elif not (answers.to_query and check.obstacle):
            check.obstacle = Obstacle()
        has_payload = check.kept_since is not None
        if not answers.complete:
            # After a payload has ended, we want a second answer some time later. So we
            # do not query again within the same attempt.
            to_query = answers.to_query if check.answers_from <= wanted_since else []
            return Result(False, has_payload, to_query, silent)
        if check.had_payload and self._schedds:
            # The claim may be between two jobs. Only newer answers can confirm the end.
            check.had_payload, check.answers_from = False, out.now
            return Result(False, has_payload)
        self._found_no_payload(check, silent, out)
        return Result(may_end=True, has_payload=False, silent=silent)

    def _resume(
        self, uuid: str, site: str, ad: Slot | None, answers_from: float, now: float
    ) -> _Check:
        """Return the drone's check, and begin one if this is the first call."""
        if (check := self._checks.get(uuid)) is None:
            startd = self._drones.startd_of(uuid)
            unseen = math.inf if startd is not None and startd.restored else 0
            check = self._checks[uuid] = _Check(
                site,
                StartdIdentity.of(uuid, ad),
                first_called=now,
                last_called=now,
                answers_from=answers_from,
                had_payload=ad is not None and ad.payloads > 0,
                in_last_ad=unseen if ad is None else _payloads_in(ad),
                last_ad_at=now,
            )
        elif ad is not None:
            check.startd = StartdIdentity.of(uuid, ad)
        if not self._in_use(check, now):
            check.answers_from = answers_from
        check.last_called = now
        return check

    def _read_answers(self, check: _Check, answers_from: float, now: float) -> _Answers:
        # Only for a drone whose ad we have never seen do we wait for unknown schedds.
        # Otherwise we have watched the pool while the drone could get work.
        unlisted = self._schedds.may_be_unlisted and not check.startd.names
        complete = self._schedds.listed_once and not unlisted
        shown = [(each, each.leases_on(check.startd)) for each in self._schedds]
        # Only an answer that is newer than the last ad can account for its payloads.
        jobs = sum(
            len(leases)
            for schedd, leases in shown
            if schedd.answer_as_of >= check.last_ad_at
        )
        check.shown_by_schedds = max(check.shown_by_schedds, jobs)
        running_at, to_query, silences = None, [], []
        for schedd, leases in shown:
            fresh = schedd.answer_as_of >= answers_from
            if fresh and not leases:
                continue
            if check.in_last_ad > check.shown_by_schedds:
                if schedd.answer_as_of < check.last_ad_at:
                    leases = [*leases, DEFAULT_LEASE]
            if leases:
                schedd.needed_at = now
            silence = silence_of(
                schedd,
                now,
                check_began=check.first_called,
                answers_from=answers_from,
                absence=self._settings.absence,
                lease=max(leases, default=0),
            )
            if silence is not None:
                silences.append(silence)
                if not (silence.has_failed or silence.is_over):
                    to_query.append(schedd)  # Hear a slow schedd out.
            elif fresh and schedd.answer_as_of >= check.first_called:
                running_at = schedd.name
            else:
                # A job in an answer from before the check may have ended since.
                check.had_payload |= fresh
                to_query.append(schedd)
            complete &= silence is not None and silence.is_over
        return _Answers(running_at, complete, to_query, silences)

    def _record_silence(
        self, check: _Check, silences: Sequence[Silence], out: Outcome
    ) -> None:
        last = max(silences, key=lambda silence: silence.due)
        moved = abs(last.due - check.recorded_due) > 2 * self._settings.refresh
        if moved or check.recorded is not Reason.SCHEDD_SILENT:
            check.recorded, check.recorded_due = Reason.SCHEDD_SILENT, last.due
            out.note(
                Reason.SCHEDD_SILENT,
                check.site,
                check.startd.uuid,
                schedds=tuple(silence.schedd for silence in silences),
                setting=last.setting,
                window=last.window,
                left=max(last.due - out.now, 0),
            )

    def _found_no_payload(
        self, check: _Check, silent: tuple[str, ...], out: Outcome
    ) -> None:
        check.kept_since = check.obstacle = None
        if check.recorded is not Reason.NO_PAYLOAD:
            check.recorded = Reason.NO_PAYLOAD
            out.note(
                Reason.NO_PAYLOAD,
                check.site,
                check.startd.uuid,
                schedds=tuple(schedd.name for schedd in self._schedds),
                silent=silent,
            )

    def _in_use(self, check: _Check, now: float) -> bool:
        """Return whether somebody still tries to end the drone."""
        return now - check.last_called <= self._schedds.longest_gap

    def _is_needed(self, check: _Check, now: float) -> bool:
        """Return whether the check is in use, or knows of a payload that may last."""
        uuid = check.startd.uuid
        may_last = self.has_payload(uuid) and uuid in self._drones
        return may_last or self._in_use(check, now)

    def has_payload(self, uuid: str) -> bool:
        """Return whether a check has found a payload, and has not seen it end."""
        check = self._checks.get(uuid)
        return check is not None and check.kept_since is not None

    def obstacle(self, uuid: str, now: float) -> Obstacle | None:
        """Return what keeps the drone, or None if nothing does or nobody asks."""
        return self._checks[uuid].obstacle if self.is_under_way(uuid, now) else None

    def is_under_way(self, uuid: str, now: float) -> bool:
        check = self._checks.get(uuid)
        return check is not None and self._in_use(check, now)

    def forget(self, uuid: str) -> None:
        """Let the next call about this drone start afresh."""
        self._checks.pop(uuid, None)

    def tidy(self, now: float) -> None:
        """Forget old checks, and the schedds' answers if no check needs them."""
        self._checks = {
            uuid: check
            for uuid, check in self._checks.items()
            if now - check.last_called <= _FORGET_AFTER or self._is_needed(check, now)
        }
        if not any(self._is_needed(check, now) for check in self._checks.values()):
            self._schedds.drop_answers()

    def kept_for(self, site: str, now: float) -> Iterator[float]:
        """Yield for how many seconds a payload has kept each such drone of the site."""
        for check in self._checks.values():
            if check.site == site and check.kept_since is not None:
                if self._in_use(check, now):
                    yield now - check.kept_since


def _payloads_in(ad: Slot) -> int:
    """Count the payloads of superseded startds too, which may be alive after all."""
    return sum(startd.payloads for startd in startds_of(ad))


def _found_payload(check: _Check, shown_by: str, out: Outcome) -> None:
    check.had_payload, check.obstacle = True, Obstacle(shown_by)
    if check.kept_since is None:
        check.kept_since = out.now
    if check.recorded is not Reason.HAS_PAYLOAD:
        check.recorded = Reason.HAS_PAYLOAD
        out.note(Reason.HAS_PAYLOAD, check.site, check.startd.uuid, by=shown_by)

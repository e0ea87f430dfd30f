"""The payload check: may this drone be ended?

``PayloadCheck.check`` is called before we give up a startd (``startd/round.py``), and
before we suspend or remove a job (``job/payload_guard.py``). The first row that fits
gives the answer:

The drone's slot ad shows a payload.
    No.
An overlay schedd has a running job on the drone.
    No. If the drone is dead, the schedd gives up the job when its lease runs out.
An overlay schedd has not answered lately.
    No, until that schedd has been silent for the overlay's ``grace.absence``.
We know of no overlay schedd, but the collectors may not have received their ads yet.
    No.
The drone had a payload when we last looked.
    No, because its claim may be between two jobs. The next answers decide.
Otherwise.
    Yes.

The check never waits. The caller has the schedds queried, and calls again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...settings import OverlaySettings
from ..model.ads import Slot
from ..model.outcome import Outcome
from ..model.reasons import Reason
from .running_jobs import StartdIdentity
from .schedds import OverlaySchedd, OverlaySchedds

#: We forget the check of a drone this many seconds after its last call.
_FORGET_AFTER = 3600


class Result(NamedTuple):
    may_end: bool
    #: Whether a payload has been found, and is not yet known to have ended.
    has_payload: bool
    #: The schedds whose answer is lacking, and that are worth a query now.
    to_query: Sequence[OverlaySchedd] = ()
    #: The names of the schedds that are silent.
    silent: tuple[str, ...] = ()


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
    #: Since when a payload has kept the drone. None if none does.
    kept_since: float | None = None
    #: The silent schedds that a decision has named, so that each is named once.
    recorded_silent: frozenset[str] = frozenset()
    #: Whether a decision has recorded that the drone has no payload.
    recorded_no_payload: bool = False


class _Answers(NamedTuple):
    """What the overlay's schedds say about one drone."""

    #: The name of a schedd that has a job on the drone. None if no answer shows one.
    running_at: str | None
    #: Whether each schedd has either shown no job, or been silent for long enough.
    complete: bool
    to_query: list[OverlaySchedd]
    silent: tuple[str, ...]


class PayloadCheck:
    def __init__(self, settings: OverlaySettings, schedds: OverlaySchedds):
        self._settings, self._schedds = settings, schedds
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
        if current_ad is not None and current_ad.payloads:
            _found_payload(check, "its slot ad", out)
            return Result(may_end=False, has_payload=True)
        if max_age is not None:
            oldest_allowed = max(oldest_allowed, check.answers_from)
        else:
            oldest_allowed = check.answers_from
        answers = self._read_answers(check, oldest_allowed, out.now)
        if answers.running_at is not None:
            _found_payload(check, f"the schedd {answers.running_at}", out)
        has_payload = check.kept_since is not None
        if not answers.complete:
            self._record_silence(check, answers.silent, out)
            # After a payload has ended, we want a second answer some time later. So we
            # do not query again within the same attempt.
            to_query = answers.to_query if check.answers_from <= wanted_since else []
            return Result(False, has_payload, to_query, answers.silent)
        if check.had_payload and self._schedds:
            # The claim may be between two jobs. Only newer answers can confirm the end.
            check.had_payload, check.answers_from = False, out.now
            return Result(False, has_payload)
        self._found_no_payload(check, answers.silent, out)
        return Result(may_end=True, has_payload=False, silent=answers.silent)

    def _resume(
        self, uuid: str, site: str, ad: Slot | None, answers_from: float, now: float
    ) -> _Check:
        """Return the drone's check, and begin one if this is the first call."""
        if (check := self._checks.get(uuid)) is None:
            check = self._checks[uuid] = _Check(
                site,
                StartdIdentity.of(uuid, ad),
                first_called=now,
                last_called=now,
                answers_from=answers_from,
                had_payload=ad is not None and ad.payloads > 0,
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
        unlisted = self._schedds.may_be_unlisted and not check.startd.startd_name
        complete = self._schedds.listed_once and not unlisted
        running_at, to_query, silent = None, [], []
        for schedd in self._schedds:
            fresh = schedd.answer_as_of >= answers_from
            has_job = schedd.running_jobs and schedd.running_jobs.run_on(check.startd)
            if fresh and not has_job:
                continue
            silent_until = schedd.silent_until(now)
            if silent_until is not None and silent_until >= answers_from:
                silent.append(schedd.name)
                assert schedd.unanswered_since is not None
                silent_since = max(schedd.unanswered_since, check.first_called)
                if silent_until - silent_since >= self._settings.absence:
                    continue
            complete = False
            if fresh:
                running_at = schedd.name
            elif not schedd.failed_since(answers_from):
                to_query.append(schedd)
        return _Answers(running_at, complete, to_query, tuple(silent))

    def _record_silence(
        self, check: _Check, silent: tuple[str, ...], out: Outcome
    ) -> None:
        if not check.recorded_silent.issuperset(silent):
            check.recorded_silent = check.recorded_silent.union(silent)
            out.note(
                Reason.SCHEDD_SILENT,
                check.site,
                check.startd.uuid,
                schedds=silent,
                window=self._settings.absence,
            )

    def _found_no_payload(
        self, check: _Check, silent: tuple[str, ...], out: Outcome
    ) -> None:
        check.kept_since = None
        if not check.recorded_no_payload:
            check.recorded_no_payload = True
            out.note(
                Reason.NO_PAYLOAD,
                check.site,
                check.startd.uuid,
                schedds=tuple(schedd.name for schedd in self._schedds),
                silent=silent,
            )

    def _in_use(self, check: _Check, now: float) -> bool:
        """Return whether somebody still tries to end the drone."""
        longest_gap = self._settings.longest_call_gap + 2 * self._settings.refresh
        return now - check.last_called <= longest_gap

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
            if now - check.last_called <= _FORGET_AFTER or self._in_use(check, now)
        }
        if not any(self._in_use(check, now) for check in self._checks.values()):
            self._schedds.drop_answers()

    def kept_for(self, site: str, now: float) -> Iterator[float]:
        """Yield for how many seconds a payload has kept each such drone of the site."""
        for check in self._checks.values():
            if check.site == site and check.kept_since is not None:
                if self._in_use(check, now):
                    yield now - check.kept_since


def _found_payload(check: _Check, shown_by: str, out: Outcome) -> None:
    check.had_payload, check.recorded_no_payload = True, False
    if check.kept_since is None:
        check.kept_since = out.now
        out.note(Reason.HAS_PAYLOAD, check.site, check.startd.uuid, by=shown_by)

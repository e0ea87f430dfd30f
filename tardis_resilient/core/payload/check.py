"""Has a drone got a payload? Asked before each release, and at the gate.

===============================  ==================================================
Its slot ad shows one            It is kept
A schedd shows one               It is kept. The schedd's own lease ends that wait
Each schedd shows none           It is cleared; at the second time, if it had one
A schedd does not answer         It is cleared after ``grace.absence`` of that
===============================  ==================================================

The second time is for a claim that was just between two jobs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...settings import OverlaySettings
from ..model.ads import Slot
from ..model.outcome import Outcome
from ..model.reasons import Reason
from .running_jobs import StartdIdentity
from .schedds import OverlaySchedd, OverlaySchedds

#: seconds after its last use that we forget an inquiry
_FORGET_AFTER = 3600


@dataclass(slots=True)
class Inquiry:
    site: str
    marks: StartdIdentity
    opened: float
    consulted: float
    #: an answer counts only if its query began then, or later
    not_before: float
    #: whether the last word on the drone was that it has a payload
    had_payload: bool
    #: since when a payload has kept it
    kept_since: float | None = None
    #: the schedds whose silence we have made known
    silent: frozenset[str] = frozenset()
    #: whether we have made known that it has no payload
    cleared: bool = False


class Finding(NamedTuple):
    cleared: bool
    #: those whose answer is lacking, and has not been waited out
    to_ask: tuple[OverlaySchedd, ...] = ()
    #: the names of those that are silent
    silent: tuple[str, ...] = ()


class PayloadCheck:
    def __init__(self, settings: OverlaySettings, witnesses: OverlaySchedds):
        self._settings, self._witnesses = settings, witnesses
        self._open: dict[str, Inquiry] = {}

    def open(
        self, uuid: str, site: str, last_ad: Slot | None, not_before: float, now: float
    ) -> Inquiry:
        """Begin an inquiry, or go on with it. ``not_before`` is for its beginning."""
        if (inquiry := self._open.get(uuid)) is None:
            had_payload = last_ad is not None and last_ad.payloads > 0
            marks = StartdIdentity.of(uuid, last_ad)
            inquiry = Inquiry(site, marks, now, now, not_before, had_payload)
            self._open[uuid] = inquiry
        elif last_ad is not None:
            inquiry.marks = StartdIdentity.of(uuid, last_ad)
        if not self._recent(inquiry, now):
            inquiry.not_before = not_before
        inquiry.consulted = now
        return inquiry

    def is_active(self, uuid: str, now: float) -> bool:
        inquiry = self._open.get(uuid)
        return inquiry is not None and self._recent(inquiry, now)

    def close(self, uuid: str) -> None:
        self._open.pop(uuid, None)

    def find(
        self, inquiry: Inquiry, listed: Slot | None, not_before: float, out: Outcome
    ) -> Finding:
        """By answers whose query began ``not_before`` this time.

        :param listed: the drone's ad, if a collector has it now
        """
        if listed is not None and listed.payloads:
            self._keep(inquiry, "its slot ad", out)
            return Finding(False)
        finding, employer = self._hear(
            inquiry, max(not_before, inquiry.not_before), out.now
        )
        if employer is not None:
            self._keep(inquiry, f"the schedd {employer}", out)
        elif finding.cleared and inquiry.had_payload and any(self._witnesses.all()):
            inquiry.had_payload, inquiry.not_before = False, out.now
            return Finding(False)
        elif finding.cleared:
            inquiry.kept_since = None
            self._clear(inquiry, finding, out)
        if not (finding.cleared or inquiry.silent.issuperset(finding.silent)):
            inquiry.silent = inquiry.silent.union(finding.silent)
            out.note(
                *(Reason.SCHEDD_SILENT, inquiry.site, inquiry.marks.uuid),
                schedds=finding.silent,
                window=self._settings.absence,
            )
        return finding

    def _hear(
        self, inquiry: Inquiry, not_before: float, now: float
    ) -> tuple[Finding, str | None]:
        """What the schedds say, and the name of one that has a job on the drone"""
        cleared = self._witnesses.listed_once
        if not inquiry.marks.startd_name:  # we have not seen the pool as it was
            cleared &= not self._witnesses.in_doubt
        employer, to_ask, silent = None, [], []
        for witness in self._witnesses.all():
            fresh = witness.as_of >= not_before
            employs = witness.payloads and witness.payloads.run_on(inquiry.marks)
            if fresh and not employs:
                continue
            if (until := witness.silent_until(now)) >= not_before:
                silent.append(witness.name)
                since = max(witness.silent_since, inquiry.opened)
                if until - since >= self._settings.absence:
                    continue
            cleared = False
            if employs and fresh:
                employer = witness.name
            elif witness.failed < not_before:
                to_ask.append(witness)
        return Finding(cleared, tuple(to_ask), tuple(silent)), employer

    def _keep(self, inquiry: Inquiry, source: str, out: Outcome) -> None:
        inquiry.had_payload, inquiry.cleared = True, False
        if inquiry.kept_since is None:
            inquiry.kept_since = out.now
            out.note(Reason.HAS_PAYLOAD, inquiry.site, inquiry.marks.uuid, by=source)

    def _clear(self, inquiry: Inquiry, finding: Finding, out: Outcome) -> None:
        if not inquiry.cleared:
            inquiry.cleared = True
            asked = (witness.name for witness in self._witnesses.all())
            out.note(
                *(Reason.NO_PAYLOAD, inquiry.site, inquiry.marks.uuid),
                schedds=tuple(asked),
                silent=finding.silent,
            )

    def _recent(self, inquiry: Inquiry, now: float) -> bool:
        """Whether it is still of use. The drone may have ended by itself."""
        lull = self._settings.longest_lull + 2 * self._settings.refresh
        return now - inquiry.consulted <= lull

    def tidy(self, now: float) -> None:
        self._open = {
            uuid: inquiry
            for uuid, inquiry in self._open.items()
            if now - inquiry.consulted <= _FORGET_AFTER or self._recent(inquiry, now)
        }
        if not any(self._recent(inquiry, now) for inquiry in self._open.values()):
            self._witnesses.drop_answers()

    def kept(self, site: str, now: float) -> Iterator[float]:
        """For each drone of the site that a payload keeps, for how many seconds"""
        for inquiry in self._open.values():
            if inquiry.site == site and inquiry.kept_since is not None:
                if self._recent(inquiry, now):
                    yield now - inquiry.kept_since

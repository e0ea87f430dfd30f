"""Add up each site's cores over time, for the core-hours of ``report``."""

from collections import deque
from collections.abc import Mapping

from ..core.census import Count, PoolName
from ..journal.schedule import SMALLEST_JUMP
from ..journal.usage import CoreSeconds, Span

#: A span ends after this many counts, which take about four minutes by default.
_COUNTS_PER_SPAN = 5
#: The most spans that wait in memory while the journal fails. We drop the oldest.
_MOST_UNWRITTEN = 10_000


class UsageMeter:
    """Multiplies each count of the cores by the seconds since the previous count.

    These seconds are on ``clock.now``, which leaves out the time in which the daemon
    was frozen. A span ends when the date jumps, so that time shows as a gap.
    """

    def __init__(self) -> None:
        #: The spans that the journal lacks, or that have grown since it got them.
        self.unwritten: deque[Span] = deque(maxlen=_MOST_UNWRITTEN)
        #: The time of the last count. None before the first count.
        self._counted_at: float | None = None
        self._span = Span(0, 0, {})
        self._counts_in_span = _COUNTS_PER_SPAN

    def is_due(self, now: float, refresh: float) -> bool:
        """Return whether it is time for a count.

        Counts that kept step with the refreshes could always come just after the
        schedd's answer and just before the collector's, which would skew the sums.
        """
        return self._counted_at is None or now >= self._counted_at + 0.7 * refresh

    def add(self, counts: Mapping[PoolName, Count], now: float, offset: float) -> None:
        """Take in a count. ``offset`` is the date minus ``now``."""
        last, self._counted_at = self._counted_at, now
        if last is None:
            return
        span, seconds = self._span, now - last
        jumped = abs(last + offset - span.began - span.seconds) >= SMALLEST_JUMP
        if jumped or self._counts_in_span >= _COUNTS_PER_SPAN:
            span, self._counts_in_span = Span(last + offset, 0, {}), 0
        elif self.unwritten:
            self.unwritten.pop()
        by_site = dict(span.by_site)
        for (site, _), count in counts.items():
            if count.supplied or count.starting:
                before = by_site.get(site, CoreSeconds())._asdict()
                by_site[site] = CoreSeconds._make(
                    total + getattr(count, name) * seconds
                    for name, total in before.items()
                )
        self._span = Span(span.began, span.seconds + seconds, by_site)
        self._counts_in_span += 1
        self.unwritten.append(self._span)

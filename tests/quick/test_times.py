"""Each spelling of a time or a duration is read as it is meant, or refused"""

import time
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from tardis_resilient.cli import times
from tardis_resilient.cli.findings import Findings
from tardis_resilient.failures import Failure

#: the rule of Europe/Berlin, which needs no file
ZONE = "CET-1CEST,M3.5.0,M10.5.0/3"
#: 2026-12-29 21:30:20 in that zone
NOW = datetime(2026, 12, 29, 20, 30, 20, tzinfo=timezone.utc).timestamp()
HOUR, DAY = 3600, 86400
UNITS = {
    7 * DAY: ["w", "week", "weeks", "W"],
    DAY: ["d", "day", "days", "D"],
    HOUR: ["h", "hr", "hours", "H"],
    60: ["m", "min", "Minutes"],
    1: ["s", "sec", "seconds"],
}


def seeded(*strategies):
    def decorate(test):
        limits = settings(max_examples=200, deadline=None, database=None)
        return seed(22)(limits(given(*strategies)(test)))

    return decorate


@pytest.fixture(autouse=True, scope="module")
def _in_central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", ZONE)
        time.tzset()
        yield
    time.tzset()


def since(text):
    return times.parse_since(text, NOW, Findings())


def start(text):
    return times.parse_from(text, NOW)


def read_or_none(parse, text):
    try:
        return parse(text)
    except Failure as failure:
        assert str(failure).startswith("--")
        return None


@pytest.mark.parametrize(
    ("parse", "text", "meant"),
    [
        (since, "20261224", "2026-12-24 00:00+01:00"),
        (since, "1w", "2026-12-22 21:30:20+01:00"),
        (since, "2 days ago", "2026-12-27 21:30:20+01:00"),
        (since, "yesterday", "2026-12-28 00:00+01:00"),
        (since, "22:00", "2026-12-28 22:00+01:00"),
        (since, "24.12.2026", "2026-12-24 00:00+01:00"),
        (since, "2026-07-01 12:00", "2026-07-01 12:00+02:00"),
        (start, "tomorrow 06:00", "2026-12-30 06:00+01:00"),
        (start, "6am tomorrow", "2026-12-30 06:00+01:00"),
        (start, "Tomorrow at noon", "2026-12-30 12:00+01:00"),
        (start, "2027-01-05 6:00", "2027-01-05 06:00+01:00"),
        (start, "06:00 UTC", "2026-12-30 06:00+00:00"),
        (start, "06:00 UTC+2", "2026-12-30 06:00+02:00"),
        (start, "12:15 am", "2026-12-30 00:15+01:00"),
        (start, "21:30", "2026-12-29 21:30+01:00"),
        (start, "in 90m", "2026-12-29 23:00:20+01:00"),
        (start, "2027-W01-2T06", "2027-01-05 06:00+01:00"),
        (start, "2027-03-28 02:30Z", "2027-03-28 02:30+00:00"),
    ],
)
def test_examples(parse, text, meant):
    assert parse(text) == datetime.fromisoformat(meant).timestamp()


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("4", "a local time"),
        ("0600", "a local time"),
        ("01/05/2027", "a local time"),
        ("20271332", "a local time"),
        ("13pm", "a local time"),
        ("06:00 EST", "a local time"),
        ("2027-01-05+01:00", "a local time"),
        ("06:00-10:00", "no range"),
        ("tomorrow 6-10", "no range"),
        ("in 1M", "months"),
        ("2027-03-28 02:30", "the clocks change"),
        ("2027-10-31 02:30", "the clocks change"),
        ("3000000w ago", "more than a year away"),
    ],
)
def test_what_could_mean_several_things_is_refused(text, hint):
    with pytest.raises(Failure, match=hint):
        start(text)


@pytest.mark.parametrize(
    ("text", "seconds", "warns"),
    [("4", 4, True), ("1M", 60, True), ("4s", 4, False), ("1H30M", 5400, False)],
)
def test_length_without_a_clear_unit_gets_a_warning(text, seconds, warns):
    findings = Findings()
    assert times.parse_for(text, findings) == seconds
    assert times.parse_since(text, NOW, findings) == NOW - seconds
    assert len(findings) == 2 * warns


@seeded(st.data())
def test_durations_are_read_as_meant(data):
    units = data.draw(st.sets(st.sampled_from(list(UNITS)), min_size=1))
    text, meant = "", 0
    for unit in sorted(units, reverse=True):
        number = data.draw(st.sampled_from(["1", "2", "02", "1.5", ".5"]))
        gaps = [data.draw(st.sampled_from(["", " "])) for _ in range(2)]
        text += f"{gaps[0]}{number}{gaps[1]}{data.draw(st.sampled_from(UNITS[unit]))}"
        meant += float(number) * unit
    assert times.parse_for(text, Findings()) == meant
    assert since(text) == since(f"{text} ago") == NOW - meant
    assert start(f"in {text}") == NOW + meant


#: for ``strftime``, each with whether it has to be read
DATES = dict.fromkeys(
    ["%Y-%m-%d", "%Y-%-m-%-d", "%Y%m%d", "%Y/%m/%d", "%d.%m.%Y"], True
)
DATES |= dict.fromkeys(
    ["%d/%m/%Y", "%m/%d/%Y", "%y%m%d", "%y-%m-%d", "%d-%m-%y"], False
)
DATES |= dict.fromkeys(["%d%m%Y", "%m%d%Y", "%d.%m.%y", "%b %d %Y", "%d.%m."], False)
CLOCKS = dict.fromkeys(
    [" %H:%M", " %-H:%M", "T%H:%M:%S", " at %-I:%M %p", "T%H%M"], True
)
CLOCKS |= dict.fromkeys(
    [" %H%M", "%H%M", " %H.%M", " %Hh%M", "-%H-%M", "_%H:%M"], False
)
ZONES = {"": None, "Z": 0, " UTC": 0, " utc+2": 2, " GMT-5": -5, "+05:30": 5.5}
ZONES |= {" +0100": 1, " UTC-03:30": -3.5}


@seeded(
    st.integers(-300 * 24 * 60, 300 * 24 * 60),
    st.sampled_from(list(DATES)),
    st.sampled_from(list(CLOCKS)),
    st.sampled_from(list(ZONES)),
    st.sampled_from([str, str.lower, str.upper, " {} ".format]),
)
def test_times_are_read_as_meant_or_refused(minutes, date, clock, zone, retype):
    meant = NOW - 20 + 60 * minutes
    hours = ZONES[zone]
    shown = datetime.fromtimestamp(
        meant, None if hours is None else timezone(timedelta(hours=hours))
    )
    assume(minutes and shown.replace(fold=1 - shown.fold).timestamp() == meant)
    text = retype(shown.strftime(date + clock) + zone)
    read = read_or_none(start if minutes > 0 else since, text)
    assert read in ([meant] if DATES[date] and CLOCKS[clock] else [meant, None]), text


@seeded(st.integers(1, 24 * 60 - 1), st.sampled_from(["%H:%M", "%-I:%M%p", "%T"]))
def test_time_of_day_is_the_next_or_the_last(minutes, form):
    meant = NOW - 20 + 60 * minutes
    text = datetime.fromtimestamp(meant).strftime(form)
    assert (start(text), since(text)) == (meant, meant - DAY)


PIECES = [
    *"0123456789:-+./ TZwdhmM",
    "2027",
    "99999",
    "ago",
    "in ",
    "utc",
    "pm",
    "٣",
    "\0",
]


@seeded(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_refused_or_is_within_a_year(text):
    for parse in (start, since, lambda text: NOW + times.parse_for(text, Findings())):
        assert abs((read_or_none(parse, text) or NOW) - NOW) <= 366 * DAY

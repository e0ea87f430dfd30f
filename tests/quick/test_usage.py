"""The sums of core-seconds, from the daemon's counts to the journal and back"""

from pathlib import Path

import pytest

from tardis_resilient.control.usage_meter import UsageMeter
from tardis_resilient.core.census import Count
from tardis_resilient.journal import pools, usage
from tardis_resilient.journal.file import JournalFile
from tardis_resilient.journal.pools import Pool
from tardis_resilient.journal.state import Daemon, State
from tardis_resilient.journal.writer import Writer

DAY = 86400
COUNTS = {("Site", "a"): Count(supplied=3, used=1), ("Site", "b"): Count(supplied=1)}


@pytest.fixture
def registry(tmp_path):
    return Path(tmp_path, "drones.db")


def write(writer, at, meter, offset=0):
    daemon, spans = Daemon(1, "host", "0", {}), list(meter.unwritten)
    present = State(daemon, {}, None, [Pool("Site", "a")], spans)
    writer.write([], at, offset, 0, None, present)
    meter.unwritten.clear()


def read(registry, since, until):
    with JournalFile(registry).reading() as journal:
        sums = usage.by_site(journal, since, until).get("Site")
        return sums and sums.supplied, usage.gaps(journal, since, until)


@pytest.mark.parametrize("written_every", [1, 3, 100])
def test_each_second_counts_once_however_often_it_is_written(registry, written_every):
    meter, writer = UsageMeter(), Writer(registry, 0)
    for minute in range(101):
        meter.add(COUNTS, 60 * minute, 0)
        if minute % written_every == 0 or minute == 100:
            write(writer, 60 * minute, meter)
    assert read(registry, 0, 6000) == (4 * 6000, [])
    assert read(registry, 70, 7000) == (pytest.approx(4 * 5930), [(6000, 7000)])


def test_step_of_the_clock_adds_no_core_seconds(registry):
    meter = UsageMeter()
    for now, offset in ((0, 0), (60, 0), (120, DAY), (180, DAY)):
        meter.add(COUNTS, now, offset)
    write(Writer(registry, 0), DAY + 180, meter)
    assert read(registry, 0, DAY + 180) == (4 * 180, [(60, DAY + 60)])


def test_sums_expire_with_the_decisions(registry):
    meter, writer = UsageMeter(), Writer(registry, 0)
    meter.add(COUNTS, 0, 0)
    meter.add(COUNTS, 60, 0)
    for day, supplied in ((1, 240), (29, 240), (31, None)):
        write(writer, day * DAY, meter)
        assert read(registry, 0, 60)[0] == supplied


def test_pools_of_an_earlier_run_count_as_missing(registry):
    write(Writer(registry, 0), 10, UsageMeter())
    with JournalFile(registry).reading() as journal:
        assert pools.read(journal) == [Pool("Site", "a")]
    Writer(registry, 20).write([], 30, 0, 0)  # as a release that has no such table
    with JournalFile(registry).reading() as journal:
        assert pools.read(journal) == []

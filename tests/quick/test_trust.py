from tardis_resilient.condor.collector_start import DaemonAd, starts_of
from tardis_resilient.core.model.ads import CollectorAnswer, Start
from tardis_resilient.core.model.drone import Drones
from tardis_resilient.core.model.outcome import Outcome
from tardis_resilient.core.model.reasons import Reason
from tardis_resilient.core.startd.collector_age import UNBROKEN_RUN
from tardis_resilient.core.startd.collectors import Collectors

HOUR, T = 3600, 1_800_000_000


def collector(host, started, heard=T):
    address = f"<10.0.0.{host}:9618?alias=cm{host}.example>"
    ad = DaemonAd("Collector", f"cm{host}.example", address, heard)
    return ad._replace(stats_update=heard, stats_lifetime=heard - started)


def master(host, started, collector_started):
    return DaemonAd(
        "DaemonMaster", f"cm{host}.example", "", T, started, collector_started, T
    )


def age(address, *ads):
    return min(start.age for start in starts_of(address, ads, T)) + 1


def test_latest_signal_counts():
    assert age("cm1", master(1, T - 9000, T - 50)) == 50
    assert age("cm1", master(1, T - 9000, 0), collector(1, T - 70)) == 70


def test_stored_ad_ages_with_the_collectors_clock():
    assert age("cm1", collector(1, T - 800, heard=T - 799)) == 800


def test_peer_counts_only_where_it_is_unclear_whose_ad_is_whose():
    ads = collector(1, T - 9000), collector(2, T - 60), master(2, T - 60, T - 60)
    for address in ("cm1", "CM1.example:9618", "10.0.0.1"):
        assert age(address, *ads) == 9000
    assert age("alias.example", *ads) == age("cm1:9619", *ads) == 60


class OneCollector(Collectors):
    def __init__(self):
        super().__init__(HOUR, Drones([]))

    def answer(self, starts, at):
        """Return whether the answer shows a restart."""
        self.answered("cm", CollectorAnswer({}, starts), out := Outcome(at))
        return Reason.COLLECTOR_RESTARTED in [d.reason for d in out.decisions]

    def fail(self, at):
        self.failed("cm", "no answer", Outcome(at))

    def trusted(self, at):
        return self.get("cm").is_trusted(at)

    @property
    def age(self):
        return self.get("cm").age


def test_warm_up_runs_on_our_clock():
    cm = OneCollector()
    cm.answer([Start("a", T, 600)], at=0)
    cm.answer([Start("a", T + 1, 600)], at=2000)
    assert (cm.trusted(2999), cm.trusted(3000)) == (False, True)
    cm.fail(3000)
    assert not cm.trusted(3000)


def test_restart_shows_whatever_age_a_jumping_clock_claims():
    cm = OneCollector()
    assert not cm.answer([Start("a", T, 9000)], at=0)
    assert cm.answer([Start("a", T - 500, 9000)], at=60)
    assert cm.age.at(60) == 60


def test_one_restart_is_told_once_though_its_signals_come_one_by_one():
    cm = OneCollector()
    cm.answer([Start("a", T, 9000), Start("b", T, 9000)], at=0)
    assert cm.answer([Start("a", T + 9030, 1)], at=60)
    assert not cm.answer([Start("a", T + 9030, 2), Start("b", T + 9030, 2)], at=61)
    assert cm.age.at(61) == 2


def test_without_a_signal_it_is_as_old_as_our_unbroken_run():
    cm = OneCollector()
    cm.answer([Start("a", T, 9000)], at=0)
    for at in (60, 60 + HOUR):
        cm.answer([], at)
        assert (cm.age.signal, cm.trusted(at)) == (UNBROKEN_RUN, at > 60)
    cm.fail(4000)
    cm.answer([], 5000)
    assert cm.age.at(5000) == 0

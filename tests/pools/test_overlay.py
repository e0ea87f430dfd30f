"""The batch-system adapter beside a fake site, with real collectors and loaded ads"""

import time

import pytest

from tardis_resilient.testing import processes
from tardis_resilient.testing.daemon import OURS
from tests.support.overlay import in_grace, trusted, use_fake_sites

from . import also_with_bindings, on_both_backends, on_every_path

ABSENCE = 3


@pytest.fixture
def overlay(new_pool, use):
    return use(new_pool("collector"))


@pytest.fixture
def watch(new_tardis):
    """TARDIS with a site whose drones always run, once it has been started"""

    def watch(*pools, warmup=0, **settings):
        tardis = new_tardis(",".join(pool.address for pool in pools))
        use_fake_sites(tardis)
        grace = {"absence": ABSENCE, "collector_warmup": warmup}
        tardis.overlay |= {"grace": grace, "mass_absence": "off", **settings}
        assert tardis.overlay["adapter"] == OURS
        return tardis

    return watch


def launch(tardis, pools, count=3):
    drones = tardis.start().order(count)
    for pool in pools:
        pool.advertise({drone: {} for drone in drones})
    tardis.reach("Available", *drones)
    return drones


def outlast(tardis, drones):
    """For well over ``grace.absence``"""
    tardis.stay("Available", *drones, steps=ABSENCE + 3)


@also_with_bindings
def test_collector_restarts_and_its_master_does_not(overlay, watch, caplog):
    tardis = watch(overlay, warmup=30)
    dead, *drones = launch(tardis, [overlay])
    tardis.until(lambda: trusted(overlay), "the warm-up")
    overlay.restart("collector")
    tardis.until(lambda: in_grace() == 3, "the empty collector's answer")
    outlast(tardis, [dead, *drones])
    assert not trusted(overlay)
    overlay.advertise({drone: {} for drone in drones})
    tardis.reach("Down", dead)
    assert trusted(overlay)
    tardis.stay("Available", *drones)
    assert caplog.text.count("has restarted") == 1


@also_with_bindings
def test_tardis_restarts_while_the_collector_is_down_then_young(overlay, watch):
    tardis = watch(overlay, warmup="1h")
    drones = launch(tardis, [overlay])
    (joining,) = tardis.launch(1, "Integrating")
    tardis.kill()
    with overlay.down("collector"):
        outlast(tardis.start(), drones)
    tardis.restart()
    outlast(tardis, drones)
    assert tardis.state(joining) == "Integrating"
    assert (tardis.drones[drones[0]].utilisation, in_grace()) == (1, 3)


@pytest.mark.by_version
def test_collector_without_a_master_ad(new_pool, use, watch, caplog):
    overlay = use(new_pool("collector", {"MASTER.COLLECTOR_HOST": ""}))
    tardis = watch(overlay, warmup=5)
    dead, *drones = launch(tardis, [overlay])
    assert not overlay.run("condor_status", "-master").stdout.strip()
    overlay.withdraw(dead)
    tardis.reach("Down", dead)
    tardis.stay("Available", *drones)
    assert "by collector's StatsLifetime" in caplog.text


def test_dead_drone_is_given_up_in_time(overlay, watch, wrappers):
    """Counted in refreshes, of which none is shorter than a second"""
    tardis = watch(overlay).start()

    def status():
        return tardis.call(tardis.batch.get_machine_status("d")).name

    overlay.advertise({"d": {}})
    tardis.until(lambda: status() == "Available", "the ad")
    queries, began = wrappers.count("condor_status"), time.monotonic()
    overlay.withdraw("d")
    before = queries()
    tardis.until(lambda: status() == "NotAvailable", "the release")
    assert queries() - before <= ABSENCE + 2
    assert time.monotonic() - began >= ABSENCE


@also_with_bindings
def test_frozen_collector(overlay, watch, caplog):
    tardis = watch(overlay, timeout=3)
    drones = launch(tardis, [overlay])
    with overlay.frozen("collector"):
        tardis.until(lambda: "gave no answer within 3s" in caplog.text, "the timeout")
        tardis.stay("Available", *drones)
    tardis.until(lambda: trusted(overlay), "an answer")
    tardis.stay("Available", *drones)


@also_with_bindings
@pytest.mark.parametrize("fault", ["down", "frozen"])
def test_one_of_two_collectors_fails(overlay, new_pool, watch, fault):
    pools = [overlay, new_pool("collector")]
    tardis = watch(*pools, timeout="10m")
    dead, *drones = launch(tardis, pools)
    with getattr(overlay, fault)("collector"):
        pools[1].withdraw(dead)
        tardis.reach("Down", dead)
    # After "down" it is back empty, and trusted at once: the other shows presence.
    outlast(tardis, drones)


@on_both_backends
@pytest.mark.by_version
def test_collectors_of_the_local_configuration(new_pool, use, watch):
    ports = [processes.free_port() for _ in range(2)]
    both = {"COLLECTOR_HOST": ", ".join(f"127.0.0.1:{port}" for port in ports)}
    pools = [new_pool("collector", both, port) for port in ports]
    use(pools[0])
    tardis = watch(pools[0], warmup=12)
    del tardis.overlay["options"]
    drones = launch(tardis, pools)
    tardis.until(lambda: all(map(trusted, pools)), "the warm-up")
    pools[1].restart("collector")
    tardis.until(lambda: not trusted(pools[1]), "the restart to show")
    outlast(tardis, drones)


@pytest.mark.matrix
def test_mass_absence_counts_as_a_restart(overlay, watch, wrappers, caplog):
    tardis = watch(overlay, warmup=20, mass_absence=0.5)
    stays, *drones = launch(tardis, [overlay], 5)
    tardis.until(lambda: trusted(overlay), "the warm-up")
    waiting, opened = wrappers.gate("condor_status")
    tardis.until(waiting.exists, "a query that has to see all of them gone")
    overlay.withdraw(*drones)
    tardis.until(lambda: len(overlay.slots("Name")) == 1, "the ads to go")
    opened.touch()
    tardis.until(lambda: "Mass absence" in caplog.text, "the warning")
    outlast(tardis, drones)
    tardis.reach("Down", *drones)
    assert tardis.state(stays) == "Available"


@pytest.mark.matrix
def test_join_deadline(overlay, watch):
    tardis = watch(overlay)
    tardis.overlay["grace"]["join"] = 3
    (drone,) = tardis.start().launch(1, "Down")
    assert tardis.trails[drone][3:5] == ["Integrating", "Disintegrate"]


@on_both_backends
def test_states_and_ratios(overlay, watch, caplog):
    tardis = watch(overlay)
    tardis.overlay["ratios"] |= {"memory": "Real(Used) / 8", "odd": '"a" + 1'}
    states = {
        "Unclaimed/Benchmarking": "Available",
        "Claimed/Busy": "Available",
        "Backfill/Idle": "Available",
        "Drained/Retiring": "Draining",
        "Drained/Idle": "Drained",
        "Owner/Idle": "NotAvailable",
    }
    ads = {
        name.replace("/", "-"): dict(
            zip(("State", "Activity"), map('"{}"'.format, name.split("/")), strict=True)
        )
        for name in states
    }
    ads["used"] = {"Used": 2}
    ads["nan"] = {"Used": 'real("NaN")'}
    ads["host"] = {"TardisDroneUuid": "undefined", "Machine": '"host.example"'}
    overlay.advertise(ads)
    tardis.until(lambda: len(overlay.slots("Name")) == len(ads), "the ads")
    batch, call = tardis.start().batch, tardis.call
    assert [call(batch.get_machine_status(drone)).name for drone in ads] == [
        *states.values(),
        *["Available"] * 3,
    ]
    assert [
        (call(batch.get_utilisation(drone)), call(batch.get_allocation(drone)))
        for drone in ("used", "nan", "host", "unknown")
    ] == [(0.25, 0.75), (0.75, 0.75), (0.75, 0.75), (1, 0)]
    assert caplog.text.count("The ratio 'odd'") == 1


@on_every_path
@pytest.mark.by_version
def test_options_that_would_hide_slots_are_dropped(overlay, watch):
    tardis = watch(overlay)
    flags = ("long", "json", "xml", "totals", "startd", "slot", "avail", "compact")
    tardis.overlay["options"] |= {**dict.fromkeys(flags), "limit": 1, "af:h": "Cpus"}
    overlay.advertise({"a": {}, "b": {"State": '"Drained"'}})
    tardis.until(lambda: len(overlay.slots("Name")) == 2, "the ads")
    batch = tardis.start().batch
    statuses = tardis.gather(map(batch.get_machine_status, "ab"))
    assert [status.name for status in statuses] == ["Available", "Drained"]


@on_both_backends
@pytest.mark.by_version
def test_drain_of_a_real_startd_can_be_repeated(new_pool, use, watch, caplog):
    named = {"TardisDroneUuid": '"d"', "STARTD_ATTRS": "TardisDroneUuid"}
    pool = use(new_pool("collector startd", named))
    pool.advertise({"dead": {}})
    tardis = watch(pool).start()
    batch, call = tardis.batch, tardis.call

    def status(drone):
        return call(batch.get_machine_status(drone)).name

    tardis.until(lambda: status("d") == "Available", "the startd")
    assert tardis.gather([batch.drain_machine("d") for _ in range(2)]) == [None] * 2
    tardis.until(lambda: status("d") == "Drained", "the drain")
    for drone in ("d", "unknown", "dead"):
        call(batch.drain_machine(drone))
    assert "Cannot drain drone d:" not in caplog.text
    assert "Cannot drain drone dead:" in caplog.text
    assert status("dead") == "Available"

"""The overlay's schedds are asked only at need, and no silent daemon delays others"""

from contextlib import ExitStack

import pytest

from tardis_resilient.testing.drones import PAYLOAD
from tardis_resilient.testing.processes import wait_until
from tests.support import cli
from tests.support.overlay import daemon_that_never_answers, kept, use_fake_sites
from tests.support.tardis import metric

from . import also_on_every_path, also_with_bindings, on_both_backends


def with_schedd(pool):
    wait_until(lambda: pool.run("condor_status", "-schedd").stdout, "the schedd's ad")
    return pool


def advertise(pool, command, **ad):
    text = "".join(f"{key} = {value}\n" for key, value in ad.items())
    pool.run("condor_advertise", "-tcp", command, "-", stdin=text)


@pytest.fixture
def overlay(new_pool, use):
    return with_schedd(use(new_pool("collector schedd")))


@pytest.fixture
def watch(new_tardis):
    """Started, with this many drones of another site adapter"""

    def watch(pool, count, **settings):
        use_fake_sites(tardis := new_tardis(pool.address))
        grace = {"absence": 3, "collector_warmup": 0}
        tardis.overlay |= {"grace": grace, "mass_absence": "off", **settings}
        tardis.all = tardis.start().order(count)
        pool.advertise({drone: {} for drone in tardis.all})
        tardis.reach("Available", *tardis.all)
        return tardis

    return watch


@pytest.mark.once
def test_suspects_share_a_query_and_there_is_none_without(overlay, watch, wrappers):
    queries = wrappers.count("condor_q")
    tardis = watch(overlay, 20)
    drone, *dead = tardis.all
    tardis.stay("Available", drone, steps=5)
    assert queries() == 0
    waiting, opened = wrappers.gate("condor_status")
    tardis.until(waiting.exists, "a query that has to see all of them gone")
    overlay.withdraw(*dead)
    tardis.until(lambda: len(overlay.slots("Name")) == 1, "the ads to go")
    opened.touch()
    tardis.reach("Down", *dead)
    # One query lets us give them up. Each refresh adds one, until TARDIS is told.
    assert 1 <= (asked := queries()) < len(dead) / 3
    tardis.stay("Available", drone, steps=5)
    assert queries() == asked


@also_with_bindings
@pytest.mark.once
def test_frozen_schedd_is_waited_for_once(overlay, watch, caplog):
    tardis = watch(overlay, 2, timeout="10m")
    dead, drone = tardis.all
    before = metric("releases_total", reason="silent_schedd")
    with overlay.frozen("schedd"):
        overlay.withdraw(dead)
        tardis.stay("Available", dead, drone, steps=7)
        tardis.reach("Down", dead)
    assert "@localhost gave no answer" in tardis.logged(caplog, "now NotAvailable")
    assert metric("releases_total", reason="silent_schedd") == before + 1


@also_with_bindings
@pytest.mark.once
@pytest.mark.matrix
def test_many_schedds_that_never_answer(overlay, watch, caplog):
    """The drone goes before each of them has had its whole timeout"""
    real = overlay.run("condor_status", "-schedd", "-af:V", "MyAddress").stdout.strip()
    with ExitStack() as stack:
        mute = [stack.enter_context(daemon_that_never_answers()) for _ in range(30)]
        for number, address in enumerate(mute + [real] * 69):
            advertise(
                overlay,
                "UPDATE_SUBMITTOR_AD",
                MyType='"Submitter"',
                Name=f'"user{number}@x"',
                ScheddName=f'"schedd{number}"',
                MyAddress=address,
                ScheddIpAddr=address,
            )
        tardis = watch(overlay, 2, timeout="10m")
        dead, drone = tardis.all
        overlay.withdraw(dead)
        tardis.reach("Down", dead)
        assert "gave no answer" in tardis.logged(caplog, "now NotAvailable")
        assert caplog.text.count("Cannot query the overlay's schedd") < 30
        assert tardis.state(drone) == "Available"


@also_with_bindings
@pytest.mark.once
def test_pool_without_schedds_after_both_have_restarted(new_pool, use, watch):
    """The collector and TARDIS. It takes two SCHEDD_INTERVAL to be sure."""
    overlay = use(new_pool("collector", {"SCHEDD_INTERVAL": 20}))
    tardis = watch(overlay, 1)
    tardis.kill()
    overlay.restart("collector")
    tardis.start().stay("Available", *tardis.all, steps=7)
    tardis.reach("Down", *tardis.all)


@also_on_every_path
def test_schedd_that_has_only_a_submitter_ad(new_pool, use, watch):
    """As from a flock. Its job is tied to the drone by the address alone."""
    overlay, other = use(new_pool("collector")), with_schedd(new_pool())
    other.submit(f"{PAYLOAD}queue\n")
    running = wait_until(
        lambda: other.jobs(where="isString(StartdIpAddr)"), "a payload"
    )
    schedd = other.run("condor_status", "-schedd", "-af:V", "MyAddress").stdout.strip()
    advertise(
        overlay,
        "UPDATE_SUBMITTOR_AD",
        MyType='"Submitter"',
        Name='"user@x"',
        ScheddName='"far@x"',
        MyAddress=schedd,
        ScheddIpAddr=schedd,
    )
    tardis = watch(overlay, 2)
    busy, dead = tardis.all
    overlay.advertise({busy: {"MyAddress": f'"{running[0]["StartdIpAddr"]}"'}})
    tardis.stay("Available", busy)
    everything = {"MyType": '"Query"', "TargetType": '"Machine"', "Requirements": True}
    advertise(overlay, "INVALIDATE_STARTD_ADS", **everything)
    tardis.reach("Down", dead)
    assert (tardis.state(busy), kept()) == ("Available", 1)
    other.run("condor_rm", "-all")
    tardis.reach("Down", busy)


@on_both_backends
@pytest.mark.once
def test_startds_that_never_answer_delay_no_other_drain(new_pool, use, watch, caplog):
    named = {"TardisDroneUuid": '"d"', "STARTD_ATTRS": "TardisDroneUuid"}
    pool = use(new_pool("collector startd", named))
    tardis = watch(pool, 1, timeout="10m")
    batch, call = tardis.batch, tardis.call

    def status(drone):
        return call(batch.get_machine_status(drone)).name

    with daemon_that_never_answers() as address:
        hung = [f"hung{number}" for number in range(12)]
        (real,) = wait_until(lambda: [a for a in pool.slots() if "Arch" in a], "its ad")
        ad = {key: f'"{real[key]}"' for key in ("CondorVersion", "CondorPlatform")}
        pool.advertise({drone: {**ad, "MyAddress": address} for drone in hung})
        tardis.until(lambda: {*map(status, ["d", *hung])} == {"Available"}, "the ads")

        for drone in hung:  # with no other waiting, these can run until they time out
            tardis.thread.begin(batch.drain_machine(drone))
        call(batch.drain_machine("d"))
        assert caplog.text.count("Cannot drain") == 0
        tardis.until(lambda: status("d") == "Drained", "the drain")


@also_on_every_path
def test_check_warns_of_what_would_hide_a_payload(overlay, new_tardis):
    tardis = new_tardis(overlay.address)

    def warnings():
        findings = cli.report("check", cli.save(tardis))["findings"]
        return "\n".join(finding["message"] for finding in findings)

    (drone,) = tardis.start().launch(1, "Booting")
    assert "overlay's schedd" not in warnings()
    overlay.advertise({drone: {"Name": '"slot1@worker"'}})
    for name, address in (("gone", "<127.0.0.1:1>"), ("odd", '<127.0.0.1:1?\\">')):
        advertise(
            overlay,
            "UPDATE_SCHEDD_AD",
            MyType='"Scheduler"',
            Name=f'"{name}"',
            MyAddress=f'"{address}"',
            ScheddIpAddr=f'"{address}"',
        )
    told = warnings()
    (gone,) = (line for line in told.splitlines() if "overlay's schedd gone" in line)
    assert "Connection refused" in gone and "collector" not in gone
    assert "Cannot query the overlay's schedd odd" in told
    assert "lacks their drone's uuid: slot1@worker" in told

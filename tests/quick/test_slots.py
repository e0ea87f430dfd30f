"""All slots and living startds of a drone count, and a dead startd's ad does not"""

from itertools import permutations

import pytest

from tardis_resilient.core.model.ads import CollectorAnswer, Slot
from tardis_resilient.core.model.drone import slot_status
from tardis_resilient.core.payload.running_jobs import RunningJobs, StartdIdentity
from tardis_resilient.core.startd.slots import combine, merge
from tardis_resilient.failures import Failure
from tests.support.virtual import minutes_as, start

STATES = {
    "free": ("Unclaimed", "Idle"),
    "owner": ("Owner", "Idle"),
    "retiring": ("Drained", "Retiring"),
    "drained": ("Drained", "Idle"),
}


def ad(name, state="free", ratio=0.0, stamp=1000, started=100, **more):
    address = f"<{name.partition('@')[2]}:9618>"
    given = {"stamp": stamp, "started": started, "address": address, **more}
    return Slot(name, *STATES[state], ratios=(ratio,), **given)


def in_any_order(*ads):
    (drone,) = set(map(combine, permutations(ads)))
    return drone


def status(drone):
    return (found := slot_status(drone)) and found.name


def test_payloads_add_up_and_ratios_go_by_cores():
    drone = in_any_order(
        ad("slot1@a", ratio=1.0, cores=6, payloads=3),
        ad("slot2@a", ratio=0.0, cores=1),
        ad("slot3@a", ratio=None, cores=50),
        ad("slot1@b", ratio="0.5", cores=1, payloads=1),
    )
    assert drone.payloads == 4
    assert combine([ad("slot1@a", ratio=1, cores=3), ad("slot2@a")]).ratios == (0.75,)
    assert combine([ad("slot1@a", ratio=1, cores=3), ad("slot1@b")]).ratios == (0.75,)
    assert 0.5 < drone.ratios[0] < 1


@pytest.mark.parametrize(
    ("first", "second", "one_startd", "two_startds"),
    [
        ("free", "owner", "AVAILABLE", "AVAILABLE"),
        ("owner", "owner", None, None),
        ("free", "drained", "DRAINING", "AVAILABLE"),
        ("retiring", "drained", "DRAINING", "DRAINING"),
        ("owner", "drained", "DRAINING", None),
        ("drained", "drained", "DRAINED", "DRAINED"),
    ],
)
def test_status_of_two_slots(first, second, one_startd, two_startds):
    one = ad("slot1@a", first)
    assert status(in_any_order(one, ad("slot2@a", second))) == one_startd
    assert status(in_any_order(one, ad("slot1@b", second))) == two_startds


DEAD = ad("slot1@old", ratio=1.0, payloads=2, stamp=500)
LIVING = ad("slot1@new", "drained", started=600)


def test_dead_startd_counts_only_for_the_payload_check():
    drone = in_any_order(DEAD, LIVING)
    assert (status(drone), drone.ratios, drone.payloads) == ("DRAINED", (0.0,), 0)
    (jobs := RunningJobs()).add("slot1_1@old")
    assert jobs.leases_on(StartdIdentity.of("uuid", drone))


def test_startd_counts_again_with_its_next_update():
    drone = in_any_order(DEAD._replace(stamp=700), LIVING)
    assert (status(drone), drone.payloads) == ("AVAILABLE", 2)


def test_startd_counts_if_any_collector_counts_it():
    both, heard_later = combine([DEAD, LIVING]), DEAD._replace(stamp=700)
    assert merge(both, both).payloads == merge(both, LIVING).payloads == 0
    assert merge(both, combine([heard_later, LIVING])).payloads == 2
    assert merge(heard_later, heard_later).payloads == 2


async def test_each_living_startd_is_drained_until_it_drains(
    config, collectors, collector
):
    agent = await start(config, collector, "d")
    ads = {ad.name: ad for ad in [DEAD, ad("slot1@a", started=600), ad("slot1@b")]}
    drains = []

    async def query():
        return CollectorAnswer({"d": combine([*ads.values()])})

    async def drain(address, slot):
        drains.append(slot)
        if drains.count("slot1@b") == 1 and slot == "slot1@b":
            raise Failure("failed to send DRAIN_JOBS")
        ads[slot] = ads[slot]._replace(state="Drained")

    collector.query, collectors.drain = query, drain
    for _ in range(3):
        await minutes_as("Draining", agent, "d", limit=2)
        await minutes_as("Available", agent, "d", limit=2)
        await agent.drain_machine("d")
    assert drains == ["slot1@a", "slot1@b", "slot1@b"]
    assert (await agent.get_machine_status("d")).name == "Drained"

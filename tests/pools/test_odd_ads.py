"""One odd job or slot ad spoils no answer"""

import subprocess
import time

import pytest

from tardis_resilient import condor
from tardis_resilient.core.model.ads import Action
from tardis_resilient.core.model.scope import EVERYWHERE, Scope
from tardis_resilient.failures import Failure
from tardis_resilient.settings import Access, OverlaySettings, ScheddAddress
from tardis_resilient.testing.daemon import RATIOS, attributes
from tardis_resilient.testing.drones import PAYLOAD
from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import WAIT, statuses

from . import on_every_path

pytestmark = [on_every_path, pytest.mark.by_version]

#: expressions whose value is a string that breaks a table, or that has no type of ours
ODD = [
    b'"a\tb c:\\dir"',
    b'"gr\xfcn"',
    b'"say \\"hi\\""',
    b'substr("end\\.", 0, -1)',
    b'formatTime(0, "x%n1%t0%t2%n")',
    b'{"a\tb", 1}',
    b"absTime(1e17)",
]


def run(pool, *argv, stdin):
    """With bytes that need not be UTF-8"""
    subprocess.run(argv, env=pool.environment, input=stdin, check=True)


def submit(pool, *lines):
    description = b"\n".join([f"{PAYLOAD}{WAIT}".encode(), *lines, b"queue\n"])
    run(pool, "condor_submit", "-terse", stdin=description)


@pytest.fixture
def site(new_pool, use):
    return use(new_pool("collector schedd"))


@pytest.fixture
def schedd(site, access):
    return condor.connect_schedd(Access(**access), ScheddAddress())


def test_stock_drone_is_restored_among_odd_strangers(site, new_tardis, caplog):
    submit(site, b"environment = \"A='x\ty' B=c:\\dir\"")
    submit(site, b"arguments = gr\xfcn")
    submit(site, b"environment = TardisDroneUuid=old;P=c:\\dir\t\xfc")
    submit(site, b"arguments = --uuid=gr\xfcn")
    tardis = new_tardis().start()
    drone = attributes("old", "3.0")
    assert tardis.status(drone) == "Booting"
    tardis.call(tardis.agent.terminate_resource(drone))
    tardis.until(lambda: statuses(site).keys() == {"1.0", "2.0", "4.0"}, "its removal")
    assert "Cannot" not in caplog.text


def test_strangers_text_is_not_fetched(site, schedd, thread, monkeypatch):
    submit(site, b"environment = SECRET=private")
    submit(site, b"environment = TardisDroneUuid=old")
    fetched, queue = [], schedd._transport.queue

    async def spy(*request):
        async for rows in queue(*request):
            fetched.extend(rows)
            yield rows

    monkeypatch.setattr(schedd._transport, "queue", spy)
    jobs = thread.call(schedd.queue(Scope(("A",), (EVERYWHERE,), names=True)))
    assert {job.id: job.named for job in jobs} == {"1.0": None, "2.0": "old"}
    assert "=old" in repr(fetched) and "private" not in repr(fetched)


def test_odd_tags_and_reasons(site, schedd, thread):
    """Each job is listed, and removed when we mean it and only then"""
    for value in (b'"plain"', *ODD):
        submit(site, b'+TardisSite = "A"', b"+TardisDroneUuid = " + value)
    run(site, "condor_hold", "-reason", b"no \xfc\tdisk \\", "1.0", stdin=None)
    jobs = sorted(thread.call(schedd.queue(Scope(("A",)))))
    assert [job.uuid for job in jobs] == [
        *("plain", "a\tb c:\\dir", "gr\ufffdn", 'say "hi"', "end\\", "x\n1\t0\t2\n"),
        *(None, None),
    ]
    (details,) = thread.call(schedd.details(["plain"], history=False))
    assert details.reason.startswith("no \ufffd\tdisk \\")
    assert thread.call(schedd.act(Action.REMOVE, jobs[1:])) == []
    wait_until(lambda: statuses(site).keys() == {"1.0"}, "the others to go")


@pytest.fixture
def query(access, thread):
    def query(pool):
        settings = OverlaySettings(Access(**access), ratios=RATIOS | {"odd": "Odd"})
        return thread.call(condor.connect_collectors(settings).query(pool.address))

    return query


def test_odd_slots(site, query):
    site.advertise({"plain": {}})
    ads = b"\n".join(
        b'MyType = "Machine"\nMyAddress = "<127.0.0.1:1>"\nPartitionableSlot = true\n'
        b'Name = "slot1@%d"\nTardisDroneUuid = "%d"\n'
        % (number, number)
        + b"".join(b"%s = %s\n" % (key, value) for key in (b"Odd", b"Activity"))
        for number, value in enumerate(ODD)
    )
    run(
        site,
        "condor_advertise",
        "-tcp",
        "-multiple",
        "UPDATE_STARTD_AD",
        "-",
        stdin=ads,
    )
    wait_until(lambda: len(site.slots("Name")) == len(ODD) + 1, "the ads")
    slots = query(site).slots
    assert slots.keys() == {"plain", *map(str, range(len(ODD)))}
    assert slots["plain"][:4] == ("slot1@plain", "Unclaimed", "Idle", (0.75, None))


def test_no_slot_ad_ages_the_collector(new_pool, use, query):
    born = time.monotonic()
    overlay = use(new_pool("collector"))
    wait_until(lambda: query(overlay).starts, "the collector's own ad")
    ahead = {"LastHeardFrom": int(time.time()) + 7200, "COLLECTOR_StartTime": 1}

    def age():
        overlay.advertise({"ahead": ahead})
        found = query(overlay)
        age = max(start.age for start in found.starts)
        assert age <= time.monotonic() - born
        return found.slots and min(start.age for start in found.starts)

    # Yet its age shows long before it renews its stored ad.
    wait_until(lambda: (age() or 0) >= 4, "its true age")


def test_slot_name_stays_text_in_a_drain(new_pool, use, access, thread):
    named = {"STARTD_NAME": 'it"s@localhost'}
    pool = use(new_pool("collector startd", named))
    (real,) = (ad["Name"] for ad in wait_until(lambda: pool.slots("Name"), "a startd"))
    collectors = condor.connect_collectors(OverlaySettings(Access(**access)))
    for name in ('x@y" || Machine == "localhost', 'x@y\\" || true || "', "localhost"):
        with pytest.raises(Failure):
            thread.call(collectors.drain(pool.address, name))

    def draining():
        (ad,) = pool.slots("MyAddress")
        direct = ("condor_status", "-direct", ad["MyAddress"], "-af", "Draining")
        return "true" in pool.run(*direct).stdout

    assert not draining()
    thread.call(collectors.drain(pool.address, real))
    assert draining()

"""An overlay schedd answers at an address that is out of date but still reaches it"""

import re

import pytest

from tardis_resilient import condor
from tardis_resilient.core.payload.running_jobs import StartdIdentity
from tardis_resilient.failures import Failure
from tardis_resilient.settings import Access, OverlaySettings
from tardis_resilient.testing.drones import PAYLOAD
from tardis_resilient.testing.processes import free_port, wait_until
from tests.support.overlay import kept
from tests.support.payloads import RunningJobs
from tests.support.production import Production

from . import also_on_every_path, on_both_backends, with_bindings

#: A daemon with the same private network as its client is reached without the broker
BEHIND_CCB = {
    "CCB_ADDRESS": "$(COLLECTOR_HOST)",
    "CCB_RECONNECT_TIME": 1,
    "PRIVATE_NETWORK_NAME": "workers",
    "SCHEDD_NAME": "far@localhost",
    # Or this schedd and a negotiator of HTCondor 23 can wait for each other for 20 s.
    "SCHEDD_SEND_RESCHEDULE": False,
    "SEC_USE_FAMILY_SESSION": False,
    "USE_SHARED_PORT": False,
}


def address_in(pool, name="far@localhost", having="<"):
    def address():
        told = pool.run("condor_status", "-schedd", name, "-af", "MyAddress").stdout
        return having in told and told.strip()

    return wait_until(address, "the schedd's ad")


def restart_the_broker(broker, submit_host, old):
    """It has lost its records, so the schedd gets another CCB id"""
    with broker.down("collector"):
        (records,) = (broker.folder / "spool").glob("*.ccb_reconnect")
        records.write_text("")

    def has_changed():
        own = ("condor_status", "-pool", old, "-schedd", "-af", "MyAddress")
        present = submit_host.run(*own).stdout.strip()
        return "CCBID" in present and present != old

    wait_until(has_changed, "another CCB id")


@pytest.fixture
def connect(access, thread):
    """Gives a function that awaits a method of the overlay's ``Collectors``"""

    def connect():
        how = Access(access["backend"], 60, access.get("executor"))
        source = condor.connect_collectors(OverlaySettings(how))
        return lambda method, *args: thread.call(getattr(source, method)(*args))

    return connect


@also_on_every_path
@pytest.mark.by_version
def test_new_ccb_id_and_no_collector(new_pool, use, connect, wrappers, backend):
    """The schedd that is local to us has no job, and must not answer in its place"""
    overlay = new_pool(settings={"PRIVATE_NETWORK_NAME": "workers"})
    far = new_pool("schedd", BEHIND_CCB, overlay.port)
    use(overlay)
    old, ask = address_in(overlay, having="CCBID"), connect()
    far.submit(f"{PAYLOAD}queue\n")
    (job,) = wait_until(lambda: far.jobs(where="isString(RemoteHost)"), "the payload")
    calls = [wrappers.count(tool) for tool in ("condor_q", "condor_status")]
    assert [*ask("job_times", "far@localhost", old)] == [job["GlobalJobId"]]
    assert sum(count() for count in calls) == (backend != "bindings")

    restart_the_broker(overlay, far, old)
    with overlay.down("collector"):
        running = ask("payloads", "far@localhost", old)
    assert running.leases_on(StartdIdentity("drone", names=("localhost",)))


@on_both_backends
@pytest.mark.matrix
@pytest.mark.by_version
def test_other_changes_of_the_address(new_pool, use, connect):
    settings = {
        "USE_SHARED_PORT": True,
        "SHARED_PORT_PORT": 0,
        "SEC_USE_FAMILY_SESSION": False,
    }
    overlay = new_pool("collector")
    far = new_pool("schedd", {**settings, "SCHEDD_NAME": "far@localhost"}, overlay.port)
    use(overlay)
    far.submit(f'{PAYLOAD}+RemoteHost = "slot1@drone"\nqueue\n')
    address, ask = address_in(overlay, having="sock="), connect()
    socket = re.search(r"sock=[^&>]*", address)[0]
    # HTCondor connects to "addrs", so this address has another port and still works.
    moved = re.sub(r":\d+\?", f":{free_port()}?", address, count=1)
    for name, old in (
        ("far@localhost", address.replace("alias=localhost", "alias=older")),
        ("renamed", f"{address.partition('?')[0]}?{socket}>"),
        ("FAR@localhost", moved),
    ):
        assert old != address and len(ask("job_times", name, old)) == 1
    with pytest.raises(Failure, match="leads to another schedd, far@localhost"):
        ask("job_times", "other@localhost", moved)
    with pytest.raises(Failure, match="its ad has the address"):
        ask("job_times", "far@localhost", address.replace("alias=", 'alias="'))


@with_bindings
@pytest.mark.matrix
def test_old_address_needs_no_broker_and_the_new_one_does(new_pool, use, connect):
    overlay = use(new_pool("collector"))
    new_pool("schedd", BEHIND_CCB, overlay.port)
    direct = address_in(overlay, having="CCBID").partition("?")[0] + ">"
    with overlay.down("collector"):
        assert connect()("job_times", "far@localhost", direct) == {}


@on_both_backends
@pytest.mark.matrix
@pytest.mark.by_version
@pytest.mark.timeout(600)
def test_drone_without_an_ad_after_the_broker_has_restarted(
    new_pool, use, new_tardis, tmp_path, monkeypatch, caplog
):
    """The collector takes no ad again, so we have only the schedd's old address"""
    production = Production(tmp_path, new_pool)
    overlay = production.overlay
    far = new_pool("schedd", overlay._settings | BEHIND_CCB, overlay.port)
    with open(production.config, "a") as config:
        config.write("PRIVATE_NETWORK_NAME = workers\n")
    use(production.site)
    monkeypatch.setenv("CONDOR_CONFIG", str(production.config))
    tardis = new_tardis(overlay.address, "drone.jdl")
    monkeypatch.chdir(production.examples)
    tardis.overlay["grace"] = {"absence": 1, "collector_warmup": 1}
    (drone,) = tardis.start().launch(1)
    old = address_in(overlay, having="CCBID")
    payloads = RunningJobs(far, tmp_path, 1)
    tardis.stay("Available", drone)

    with open(overlay.config, "a") as config:
        config.write("DENY_ADVERTISE_STARTD = *\nDENY_ADVERTISE_SCHEDD = *\n")
    restart_the_broker(overlay, far, old)
    tardis.until(lambda: kept() == 1, "the schedd's answer")
    tardis.stay("Available", drone, steps=5)
    assert "far" not in overlay.run("condor_status", "-schedd", "-af", "Name").stdout
    payloads.finish()
    tardis.reach("Down", drone)
    assert "Cannot query the overlay's schedd" not in caplog.text

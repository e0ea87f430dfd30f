"""Real drones from the examples, with payloads: shared port, tokens only, and CCB"""

import os

import pytest

from tardis_resilient.testing.daemon import OURS, STOCK
from tardis_resilient.testing.processes import wait_until
from tests.support import cli
from tests.support.jobs import tags
from tests.support.overlay import cut_startds_off, kept
from tests.support.payloads import RunningJobs
from tests.support.production import USER, Issuer, Production

from . import also_with_bindings, on_both_backends, with_bindings

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def production(new_pool, use, tmp_path, monkeypatch):
    production = Production(tmp_path, new_pool)
    use(production.site)
    monkeypatch.setenv("CONDOR_CONFIG", str(production.config))
    return production


@pytest.fixture
def tardis(production, new_tardis, monkeypatch):
    tardis = new_tardis(production.overlay.address, "drone.jdl")
    tardis.site["grace"] = {"absence": 2}
    monkeypatch.chdir(production.examples)
    return tardis


def let_tardis_administer_the_drones(production):
    """What the bindings need: a key of the drones' own, and a token signed with it"""
    issuer = Issuer(production.folder, "drones")
    issuer.issue(production.tokens, USER)
    production.configure_drones(**issuer.settings, ALLOW_ADMINISTRATOR=f"{USER}@*")


def remedies(tardis, code):
    findings = cli.report("check", cli.save(tardis), code=code)["findings"]
    return {finding["message"]: finding["remedy"] for finding in findings}


@also_with_bindings
def test_drones_and_payloads_last(production, tardis, backend, with_tools, caplog):
    site, overlay = production.site, production.overlay
    if backend == "bindings":
        let_tardis_administer_the_drones(production)

    # The switch from stock, with three drones at work on one worker
    masters = ("condor_status", "-master", "-af", "Name")
    wait_until(lambda: overlay.run(*masters).stdout, "the ad that stock needs")
    with with_tools(site):
        drones = tardis.use_adapters(STOCK).launch(2)
        tardis.kill()
    drones += tardis.use_adapters(OURS).launch(1)
    payloads = RunningJobs(overlay, production.folder, 3)
    addresses = [ad["MyAddress"] for ad in overlay.slots("MyAddress")]
    assert len(addresses) == 3
    assert all("CCBID=" in address and "sock=" in address for address in addresses)
    assert tags(site) == [drones[2], "untagged", "untagged"]
    tardis.until(lambda: all(tardis.drones[d].utilisation == 1 for d in drones), "work")
    assert not [message for message in remedies(tardis, 0) if "drain" in message]

    # Our tokens expire, and are replaced
    production.issue_tokens("-lifetime", 20)
    tardis.restart()  # or the bindings would go on in the sessions that they have
    tardis.stay("Available", *drones)
    for daemon in ("schedd", "collector"):
        told = tardis.logged(caplog, f"Cannot query the {daemon}")
        assert "authentication failed" in told and "condor_token_list" in told
    errors = {m: remedy for m, remedy in remedies(tardis, 1).items() if "Cannot" in m}
    assert len(errors) == 2
    for message, remedy in errors.items():
        assert "authentication failed" in message
        assert "condor_token_list" in remedy and "that it runs" not in remedy
    tardis.stay("Available", *drones, steps=5)
    production.issue_tokens()
    for daemon in ("schedd", "collector"):
        tardis.logged(caplog, f"Can query the {daemon}")

    # The collector restarts, and with it the broker
    overlay.restart("collector")
    tardis.logged(caplog, "has restarted")
    tardis.stay("Available", *drones)
    tardis.until(lambda: len(overlay.slots("Name")) == 3, "the startds' updates")
    assert payloads.running()

    # A drain waits for the payloads
    tardis.cancel(*drones)
    wait_until(
        lambda: [ad["Activity"] for ad in overlay.slots()] == ["Retiring"] * 3,
        "the drains",
        limit=180,
    )
    tardis.reach("Draining", *drones)
    assert payloads.running()
    payloads.finish()
    tardis.reach("Down", *drones)
    assert all("Disintegrate" in tardis.trails[drone] for drone in drones)
    assert not site.jobs()


@on_both_backends
@pytest.mark.by_version
def test_drones_behind_ccb_are_cut_off_under_windows_of_a_second(production, tardis):
    overlay = production.overlay
    tardis.overlay["grace"] = {"absence": 1, "collector_warmup": 1}
    drones = tardis.start().launch(2)
    payloads = RunningJobs(overlay, production.folder, 2)
    assert all("CCBID=" in ad["MyAddress"] for ad in overlay.slots("MyAddress"))
    cut_startds_off(overlay)
    tardis.until(lambda: kept() == 2, "the schedd's word")
    tardis.stay("Available", *drones, steps=10)
    assert not overlay.slots()
    payloads.finish()
    tardis.reach("Down", *drones)
    assert not production.site.jobs()


@on_both_backends
@pytest.mark.by_version
def test_token_without_the_permissions(production, tardis, backend, caplog):
    (drone,) = tardis.start().launch(1)
    production.issue_tokens("-authz", "READ")
    tardis.restart()
    (refused,) = tardis.launch(1, "Down")
    assert tardis.trails[refused] == ["Request", "Down"]
    told = tardis.logged(caplog, "Cannot submit")
    assert "authorisation for WRITE failed" in told and "ALLOW_WRITE" in told
    attributes = tardis.drones[drone].resource_attributes
    tardis.gather([tardis.agent.terminate_resource(attributes)])
    assert "ALLOW_WRITE" in tardis.logged(caplog, "Cannot stop or remove jobs")
    tardis.cancel(drone)
    assert "ALLOW_ADMINISTRATOR" in tardis.logged(caplog, "Cannot drain drone")
    assert tags(production.site) == [drone]

    production.issue_tokens(user="stranger@elsewhere")
    errors = {m: remedy for m, remedy in remedies(tardis, 1).items() if "Cannot" in m}
    assert len(errors) == 2
    for message, remedy in errors.items():
        assert "authorisation for READ failed" in message and "ALLOW_READ" in remedy


@with_bindings
def test_drones_that_do_not_know_us(production, tardis, caplog):
    """As is usual with tokens, only the collector lets us administer them"""
    (drone,) = tardis.start().launch(1)
    (remedy,) = (r for m, r in remedies(tardis, 0).items() if "A drain of" in m)
    assert "ALLOW_ADMINISTRATOR" in remedy and "install condor_drain" in remedy
    tardis.cancel(drone)
    assert remedy.rstrip(".") in tardis.logged(caplog, f"Cannot drain drone {drone}")
    tool = production.site.htcondor.programs / "condor_drain"
    os.symlink(tool, f"{os.environ['PATH']}/condor_drain")
    tardis.reach("Down", drone)
    assert "Disintegrate" in tardis.trails[drone]

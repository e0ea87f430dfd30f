"""A real drone without an ad, whose payload's schedd is silent or seems to be"""

import os
import signal
import time

import pytest

from tardis_resilient.testing.daemon import tardis_config
from tardis_resilient.testing.drones import write_drone
from tests.support import cli
from tests.support.daemon import available, heartbeats, hurried, until
from tests.support.jobs import tags
from tests.support.overlay import cut_startds_off
from tests.support.payloads import RunningJobs

from . import also_on_every_path, also_with_bindings

pytestmark = pytest.mark.timeout(600)

SECONDS = {"absence": 1, "collector_warmup": 1}
#: the shortest that HTCondor accepts
LEASE = 20


@pytest.fixture
def with_payload(pool, new_pool, new_tardis, tmp_path):
    """Gives the overlay, TARDIS, its one drone, and the payload that its ad shows"""

    def with_payload(**overlay_settings):
        # Otherwise the killed schedd would forget that the payload has started.
        overlay_settings["SHADOW_LAZY_QUEUE_UPDATE"] = False
        overlay = new_pool("collector negotiator schedd", overlay_settings)
        (folder := tmp_path / "drone").mkdir()
        jdl = write_drone(folder, overlay, {"UPDATE_INTERVAL": 300})
        tardis = new_tardis(overlay.address, jdl)
        tardis.overlay["grace"] = SECONDS
        (drone,) = tardis.start().launch(1)
        payloads = RunningJobs(overlay, tmp_path, 1)
        tardis.until(lambda: tardis.call(tardis.batch.get_allocation(drone)), "its ad")
        return overlay, tardis, drone, payloads

    return with_payload


def withdraw_all(overlay):
    query = 'MyType = "Query"\nTargetType = "Machine"\nRequirements = true\n'
    overlay.run("condor_advertise", "-tcp", "INVALIDATE_STARTD_ADS", "-", stdin=query)


@also_with_bindings
@pytest.mark.parametrize(
    "shown_by", ["schedd", pytest.param("ad", marks=pytest.mark.matrix)]
)
def test_schedd_returns_within_the_lease(pool, with_payload, caplog, shown_by):
    overlay, tardis, drone, payloads = with_payload(JOB_DEFAULT_LEASE_DURATION=3000)
    lease = {"schedd": "50m", "ad": "40m"}[shown_by]  # An ad does not show the lease.
    if shown_by == "schedd":
        cut_startds_off(overlay)
        tardis.logged(caplog, "Kept by a payload")
    with overlay.down("schedd"):
        if shown_by == "ad":
            withdraw_all(overlay)
        tardis.logged(caplog, f"We wait {lease} for an answer (JobLeaseDuration)")
        tardis.stay("Available", drone, steps=15)
        (wait, *_) = cli.report("why", cli.save(tardis), drone)["waits"]
        assert wait["setting"] == f"JobLeaseDuration ({lease})" and wait["until"]
    payloads.finish()
    if shown_by == "ad":
        tardis.cancel(drone)  # The end of the payload brings the ad back.
    tardis.reach("Down", drone)
    assert not pool.jobs()


@also_on_every_path
@pytest.mark.matrix
def test_drone_goes_when_the_lease_has_run_out(pool, with_payload, caplog):
    overlay, tardis, drone, _ = with_payload(JOB_DEFAULT_LEASE_DURATION=LEASE)
    cut_startds_off(overlay)
    tardis.logged(caplog, "Kept by a payload")
    began = time.monotonic()
    with overlay.down("schedd"):
        tardis.logged(caplog, "now NotAvailable")
        assert time.monotonic() - began > LEASE - 1
        tardis.reach("Down", drone)
    assert not pool.jobs()


@pytest.mark.matrix
def test_payload_shows_before_tardis_hears_of_a_given_up_drone(
    pool, with_payload, wrappers, caplog
):
    """While the site's schedd is down, TARDIS does not ask for the overlay's status"""
    overlay, tardis, drone, payloads = with_payload(JOB_DEFAULT_LEASE_DURATION=LEASE)
    cut_startds_off(overlay)
    tardis.logged(caplog, "Kept by a payload")
    with pool.down("schedd"):
        wrappers.put(
            "condor_q", 'case "$*" in *StartdIpAddr*) exit 1;; esac; exec "$REAL" "$@"'
        )
        tardis.logged(caplog, "now NotAvailable")
        caplog.clear()
        wrappers.remove("condor_q")
        tardis.logged(caplog, "Kept by a payload")
    tardis.logged(caplog, "Can query the schedd local again")
    tardis.stay("Available", drone, steps=10)
    payloads.finish()
    tardis.reach("Down", drone)


@pytest.mark.once
def test_daemon_is_stopped_during_a_query(pool, new_pool, wrappers, tmp_path):
    """For longer than grace.absence, the payload's lease and the query's timeout"""
    settings = {"JOB_DEFAULT_LEASE_DURATION": LEASE}
    overlay = new_pool("collector negotiator schedd", settings)
    jdl = write_drone(tmp_path, overlay, {"UPDATE_INTERVAL": 2})
    config = tardis_config(jdl, overlay.address)
    config["BatchSystem"] |= {"grace": SECONDS, "timeout": LEASE}
    with hurried(tmp_path, config, 1) as cobald:
        (drone,) = available(cobald)
        payloads = RunningJobs(overlay, tmp_path, 1)
        cut_startds_off(overlay)
        until(cobald, lambda: "Kept by a payload" in cobald.log, "the schedd's answer")
        asked, go_on = wrappers.folder / "asked", wrappers.folder / "go_on"
        wrappers.put(
            "condor_q",
            f'case "$*" in *StartdIpAddr*) touch {asked}\n'
            f"  until [ -e {go_on} -o ! -d $HERE ]; do sleep 0.2; done;;\n"
            'esac; exec "$REAL" "$@"',
        )
        until(cobald, asked.exists, "a query")
        os.kill(cobald.pid, signal.SIGSTOP)
        time.sleep(LEASE + 2)  # The length of the standstill is the point.
        os.kill(cobald.pid, signal.SIGCONT)
        heartbeats(cobald, drone, 4)
        go_on.touch()
        heartbeats(cobald, drone, 4)
        assert "has stood still for" in cobald.log
        assert "now NotAvailable" not in cobald.log
        payloads.finish()
        until(cobald, lambda: drone not in tags(pool), "the drone's end")

"""``why``, ``report``, ``pause`` and ``drain`` on real pools, as in the runbook"""

import os
import shutil

import pytest

from tardis_resilient.testing.daemon import (
    OUR_FACTORY,
    SITE,
    STOCK_FACTORY,
    tardis_config,
)
from tardis_resilient.testing.drones import PAYLOAD, write_drone
from tests.support import cli
from tests.support.daemon import Metrics, add_site, available, hurried, until
from tests.support.jobs import WAIT, let_run, tags
from tests.support.payloads import RunningJobs

from . import also_with_bindings

pytestmark = pytest.mark.once


def gone(file, drone):
    """``why``, once the journal has the drone's end"""
    told = cli.report("why", file, drone)
    return told["end"] and told["end"]["time"] and told


def test_why_after_the_daemon_and_the_pools_have_gone(pool, new_tardis):
    tardis = new_tardis(pool.address)
    tardis.overlay["grace"] = {"absence": 2, "collector_warmup": 1}
    file = cli.save(tardis)
    lost, removed = drones = tardis.start().order(2)
    pool.advertise({drone: {} for drone in drones})
    tardis.reach("Available", *drones)
    tardis.until(lambda: pool.run("condor_status", "-schedd").stdout, "the schedd's ad")
    pool.run("condor_rm", "-reason", "by [hand]", tardis.job_id(removed))
    pool.withdraw(lost)
    tardis.reach("Down", *drones)
    tardis.until(lambda: gone(file, lost), "the journal")
    tardis.kill()
    assert cli.report("logs", file, lost)["reason"].startswith(
        "tardis-resilient: missing from a trusted collector for grace.absence"
    )
    pool.close()
    end = cli.report("why", file, lost)["end"]
    assert (end["cause"], end["collectors"]) == ("absent", [pool.address])
    assert end["site_schedd"] == "local" and len(end["overlay_schedds"]) == 1
    assert "its job was removed: by [hand]" in cli.run("why", file, removed)


def test_upgrade_of_a_central_manager(pool, new_pool, puppets, tmp_path, monkeypatch):
    """Under windows of a second, and with a restart of TARDIS in between"""
    monkeypatch.chdir(tmp_path)
    overlay = new_pool("collector")
    config = tardis_config(puppets.jdl, overlay.address)
    config["BatchSystem"]["grace"] = {"absence": 1, "collector_warmup": 1}
    metrics, file = Metrics(config), "cobald.yaml"
    with hurried(tmp_path, config, 2) as cobald:
        until(cobald, lambda: len(tags(pool)) == 2, "the jobs")
        overlay.advertise({drone: {"NumDynamicSlots": 3} for drone in tags(pool)})
        back, dead = available(cobald, 2)
        cli.run("pause", file, "shutdowns", "--for", "4h", "--note", "new [CM]")
        until(cobald, lambda: metrics.value("paused"), "the pause")
    with hurried(tmp_path, config, 2) as cobald:
        until(cobald, lambda: metrics.value("collector_trusted"), "an answer")
        with overlay.down("collector"):
            until(cobald, lambda: "Cannot query the collector" in cobald.log, "a gap")
        until(cobald, lambda: metrics.value("drones_in_grace") == 2, "their absence")
        until(
            cobald, lambda: metrics.value("collector_age_seconds") > 10, "all windows"
        )
        assert cobald.log.count("Pause of shutdowns until") == 2
        assert "warning: There is a pause of shutdowns" in cli.run("check", file)
        overlay.advertise({back: {"NumDynamicSlots": 3}})
        until(cobald, lambda: metrics.value("drones_in_grace") == 1, "its return")
        shown = cli.run("status", file)
        assert "new [CM]" in shown and f"{dead} waits for its ad to come back" in shown
        missing, row = cli.report("status", file)["drones"]
        assert "the pause of shutdowns" in missing["waits_for"]["setting"]
        assert (row["host"], row["payloads"]) == ("node.localhost", 3)
        assert row["waits_for"] is None and available(cobald, 2) == [back, dead]

        cli.run("resume", file, "shutdowns")
        until(cobald, lambda: dead not in cobald.states(), "the dead drone's end")
        until(cobald, lambda: gone(file, dead), "the journal")
    (site,) = cli.report("report", file)["sites"]
    counts = ("outages", "drones_kept", "payloads_kept", "ended")
    assert [site[key] for key in counts] == [1, 1, 3, {"absent": 1}]
    assert "Extra Info" not in site["incidents"][0]["error"]


@pytest.mark.parametrize("factory", [OUR_FACTORY, STOCK_FACTORY], ids=["ours", "stock"])
def test_retiring_a_site(pool, new_pool, tmp_path, monkeypatch, factory):
    """One real drone has a payload, and the other's job is idle"""
    monkeypatch.chdir(tmp_path)
    overlay = new_pool("collector negotiator schedd")
    jdl = write_drone(tmp_path, overlay, {"UPDATE_INTERVAL": 2})
    jdl.write_text(f"{jdl.read_text()}{WAIT}\n")
    file = "cobald.yaml"
    with hurried(tmp_path, tardis_config(jdl, overlay.address), 2, factory) as cobald:
        until(cobald, lambda: len(tags(pool)) == 2, "the jobs")
        let_run(pool, "1.0")
        payloads = RunningJobs(overlay, tmp_path, 1)
        (busy,) = payloads.drones()
        until(cobald, lambda: cobald.states()[busy] == "AvailableState", "the drone")
        until(cobald, lambda: overlay.slots()[0]["NumDynamicSlots"], "its ad")
        plan = cli.run("drain", file, "--site", SITE, typed="n\n", code=1)
        assert "Drones: 2. Payloads: 1." in plan and "will request new drones" in plan
        assert overlay.slots()[0]["State"] != "Drained"

        cli.run("pause", file, "submits", "--site", SITE, "--for", "7d")
        done = cli.report("drain", file, "--site", SITE, "--yes")
        assert sorted(row["action"] for row in done["drones"]) == ["drain", "remove"]
        until(cobald, lambda: tags(pool) == [busy], "the idle job's removal")
        until(cobald, lambda: cobald.states()[busy] == "DrainingState", "the drain")
        payloads.finish()
        until(cobald, lambda: not pool.jobs(), "an empty queue")
        until(cobald, lambda: not cobald.states(), "an empty registry")
        assert until(cobald, lambda: gone(file, busy), "why")["end"]["cause"] == (
            "drain_command"
        )
    reasons = [ad["RemoveReason"] for ad in pool.history("RemoveReason")]
    assert ["an operator ran tardis-resilient drain" in r for r in reasons] == [
        True
    ] * 2


def test_renaming_a_site(pool, puppets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    puppets.write(WAIT)
    config, file = tardis_config(puppets.jdl, pool.address), "cobald.yaml"
    config[SITE]["orphans"] = "remove"

    def sites():
        return sorted(ad["TardisSite"] for ad in pool.jobs("TardisSite"))

    with hurried(tmp_path, config, 1) as cobald:
        (drone,) = until(cobald, lambda: tags(pool), "a job")
        cli.run("pause", file, "submits", "--site", SITE, "--for", "7d")
    add_site(config, "New")
    with hurried(tmp_path, config, 2) as cobald:
        until(cobald, lambda: sites() == ["New"] * 2, "the new site to take over")
        until(cobald, lambda: drone not in cobald.states(), "the old drone's end")
        until(cobald, lambda: gone(file, drone), "the journal")
    del config[SITE], config["Sites"][0]
    with hurried(tmp_path, config, 2) as cobald:
        until(cobald, lambda: sites() == ["New"] * 2, "all jobs at the new site")
        assert "There is no pause now" in cli.run("resume", file, "--site", SITE)
        old = cli.report("report", file, "--site", SITE)["sites"][0]
    assert old["ended"] == {"cancelled": 1}


def test_registry_is_put_back_from_a_backup(pool, tardis, puppets):
    tardis.site |= {"orphans": "remove", "grace": {"orphan": 1}}
    kept, ended = tardis.start().launch(2)
    tardis.kill()
    shutil.copy("drones.db", "backup.db")
    (newer,) = tardis.start().launch(1)
    puppets.end(ended)
    tardis.reach("Down", ended)
    tardis.kill()
    os.replace("backup.db", "drones.db")
    tardis.trails.clear()
    tardis.start().reach("Down", ended)
    tardis.until(lambda: tags(pool) == [kept], "the orphan's removal")
    tardis.stay("Available", kept)
    file = cli.save(tardis)
    assert tardis.until(lambda: gone(file, newer), "why")["end"]["cause"] == "orphan"


@also_with_bindings
@pytest.mark.settings(TardisDroneUuid='"alone"', STARTD_ATTRS="TardisDroneUuid")
def test_drain_without_a_daemon_or_a_registry(pool, new_tardis, puppets):
    tardis = new_tardis(pool.address)
    del tardis.config["Plugins"]
    file = cli.save(tardis)
    for drone in ("alone", "adless"):
        tags = f'+TardisSite = "Site"\n+TardisDroneUuid = "{drone}"'
        pool.submit(f"{PAYLOAD}{WAIT}\n{tags}\nqueue\n")
    tardis.until(lambda: pool.slots("Name"), "the startd")
    assert "no drone '9.0'" in cli.run("drain", file, "1.0", "9.0", "--yes", code=1)
    asked = cli.run("drain", file, "1.0", code=1)
    assert "MaxJobRetirementTime of 0" in asked and "--yes does not ask" in asked
    assert pool.slots()[0]["State"] == "Unclaimed"
    done = cli.report("drain", file, "1.0", "adless", "--yes", code=1)
    assert [row["action"] for row in done["drones"]] == ["drain", "nothing"]
    tardis.until(lambda: pool.slots()[0]["State"] == "Drained", "the drain")


def test_long_wait_shows_progress(pool, tardis):
    tardis.site["timeout"] = 6
    with pool.frozen("schedd"):
        shown = cli.run("status", cli.save(tardis), code=1)
    assert "Waiting for the schedd local (" in shown

"""The commands answer for whole sites and for worker nodes"""

import pytest
import yaml

from tardis_resilient.testing.daemon import (
    OUR_FACTORY,
    SITE,
    STOCK_FACTORY,
    tardis_config,
)
from tests.support import cli
from tests.support.daemon import add_site, hurried, until
from tests.support.jobs import WAIT, tags

from . import also_on_every_path, also_with_bindings

FILE = "cobald.yaml"


@pytest.mark.once
@pytest.mark.parametrize(
    "factory",
    [OUR_FACTORY, pytest.param(STOCK_FACTORY, marks=pytest.mark.matrix)],
    ids=["ours", "stock"],
)
def test_status_and_report_of_two_sites(pool, puppets, tmp_path, monkeypatch, factory):
    """One site is at its quota of one drone, and the other's jobs never start"""
    monkeypatch.chdir(tmp_path)
    (stuck := tmp_path / "stuck.jdl").write_text(f"{puppets.jdl.read_text()}{WAIT}\n")
    config = tardis_config(puppets.jdl, pool.address)
    add_site(config, "Far")
    config["Sites"][0]["quota"] = 1
    config["Far"]["MachineTypeConfiguration"]["small"]["jdl"] = str(stuck)
    ours = factory == OUR_FACTORY

    def rows(*options):
        columns = ("site", "demand", "supply", "quota", "drones", "limited_by")
        sites = cli.report("status", FILE, *options)["sites"]
        return [tuple(map(row.get, columns)) for row in sites]

    with hurried(tmp_path, config, 4, factory) as cobald:
        until(cobald, lambda: len(tags(pool)) >= 3, "the jobs")
        pool.advertise({(drone := tags(pool)[-1]): {"NumDynamicSlots": 1}})

        def settled():
            near, far = rows()
            return (
                near[2] and far[4] == {"waiting": len(tags(pool)) - 1} and (near, far)
            )

        near, far = until(cobald, settled, "the rows")
        assert near == (SITE, 1 if ours else None, 1, 1, {"working": 1}, "quota")
        assert (far[0], far[2], far[3], far[5]) == ("Far", 0, None, None)
        assert rows("--site", "site") == rows("--host", "NODE") == [near]
        report = cli.report("status", FILE, "--site", "Far")
        assert report["sites"][0]["longest_wait_seconds"] >= 0
        assert {row["site"] for row in report["drones"]} == {"Far"}
        assert all(0 < row["age_seconds"] < 300 for row in report["drones"])
        shown = cli.run("status", FILE).splitlines()
        assert shown[2].split()[:4] == ["Site", "Machine", "type", "Demand"]
        assert shown[3].split()[-1] == "quota"
        assert "Did you mean Far?" in cli.run("status", FILE, "--site", "Fra r", code=1)

        cli.run("pause", FILE, "submits", "--site", "Far", "--for", "1h")
        assert rows("--site", "Far")[0][5] == "pause"
        assert cli.report("status", FILE, "--site", SITE)["pauses"] == []
        assert "The pause ends at" in cli.run("why", FILE, "far")
        cli.run("resume", FILE)
        assert rows("--site", "Far")[0][5] is None

        def core_hours():
            report = cli.report("report", FILE, "--since", "3s")
            return not report["unseen"] and report["sites"][0]["core_hours"]

        hours = until(
            cobald, lambda: (h := core_hours()) and h["supplied"] and h, "sums"
        )
        assert hours["used"] == pytest.approx(0.75 * hours["supplied"], rel=0.01)
        assert hours["supplied"] <= 3.01 / 3600
    # Without a daemon, the command counts the drones itself.
    assert rows()[0] == (SITE, None, 1, 1, {"working": 1}, None)
    assert "No site gets drones meanwhile" in cli.run("why", FILE, SITE)
    assert cli.report("why", FILE, "node")["drones"][0]["uuid"] == drone
    # A site that has left the file can still have rows in the registry.
    del config["Sites"][1], config["Far"]
    config["Plugins"] = {"SqliteRegistry": {"db_file": "drones.db"}}
    (tmp_path / "other.yaml").write_text(yaml.safe_dump(cli.document(config)))
    left = cli.report("status", "other.yaml", "--site", "Far")["drones"]
    assert {(row["site"], row["problem"]) for row in left} == {("Far", "unmanaged")}


@pytest.mark.once
def test_rows_beside_another_batch_system(pool, puppets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with hurried(tmp_path, tardis_config(puppets.jdl, None), 1) as cobald:
        until(cobald, lambda: tags(pool), "the job")

        def row():
            return cli.report("status", FILE)["sites"][0]

        until(cobald, lambda: row()["drones"] == {"working": 1}, "the factory's count")
        hours = cli.report("report", FILE)["sites"][0]["core_hours"]
        assert hours["supplied"] > 0 and hours["used"] is None


@also_with_bindings
@pytest.mark.by_version
@pytest.mark.settings(NETWORK_HOSTNAME="wn7.localhost")
def test_host_of_a_drone_that_never_joins(pool, new_tardis, puppets, caplog):
    tardis = new_tardis(pool.address)
    file = cli.save(tardis)
    broken, silent = tardis.start().launch(2, "Integrating")
    puppets.end(broken, "exit 3")
    assert "It last ran on wn7.localhost." in tardis.logged(caplog, "Post-mortem")
    tardis.reach("Down", broken)
    for drone in (broken, silent):
        for command in ("why", "logs"):
            assert cli.report(command, file, drone)["host"] == "wn7.localhost"
    (row,) = cli.report("status", file, "--host", "WN7")["drones"]
    assert (row["uuid"], row["host"]) == (silent, "wn7.localhost")
    tardis.until(lambda: cli.report("why", file, "wn7")["broke"], "the journal")
    assert cli.report("report", file)["sites"][0]["hosts"] == [
        {
            "host": "wn7.localhost",
            "broke": 1,
            "ran": 2,
            "how": {"exited with code 3": 1},
        }
    ]


@pytest.mark.once
@pytest.mark.shares_pool
def test_drain_of_a_host(pool, new_tardis):
    tardis = new_tardis(pool.address)
    file = cli.save(tardis)
    drones = tardis.start().order(5)
    hosts = (
        "wn1.example.org",
        "WN1.example.org",
        "wn10.example.org",
        "x.a.org",
        "x.b.org",
    )
    pool.advertise(
        {d: {"Machine": f'"{h}"'} for d, h in zip(drones, hosts, strict=True)}
    )
    tardis.reach("Available", *drones)

    def plan(*options):
        shown = cli.run("drain", file, *options, typed="n\n", code=1)
        return [drone for drone in drones if drone in shown] or shown

    assert plan("--host", "wn1") == plan("--host", "Wn1.Example.org.") == drones[:2]
    assert plan("--host", "x.b.org") == drones[4:]
    assert "fits several hosts: x.a.org, x.b.org" in plan("--host", "x")
    for name in ("wn", "wn1.other.org", ""):
        assert "There is no drone on" in plan("--host", name)
    assert "Name either" in plan("--host", "wn1", "--site", SITE)
    assert "no drone that has run on 'wn'" in cli.run(
        "status", file, "--host", "wn", code=1
    )

    # These ads have no startd, so only the order takes effect.
    cli.run("drain", file, "--host", "wn10", "--yes", code=1)
    tardis.until(lambda: cli.report("why", file, drones[2])["end"], "the order")
    assert [cli.report("why", file, drone)["end"] for drone in drones[:2]] == [None] * 2
    pool.withdraw(drones[4])
    assert cli.report("status", file, "--host", "x.b.org")["drones"] == []


@also_on_every_path
@pytest.mark.by_version
def test_why_a_job_does_not_start(pool, tardis, puppets, backend):
    file = cli.save(tardis)
    puppets.write("request_memory = 99999999")
    (big,) = tardis.start().launch(1, "Booting")
    puppets.write("requirements = TARGET.HasQuark =?= true")
    (picky,) = tardis.launch(1, "Booting")

    def analysis(drone):
        told = cli.report("why", file, drone)
        return told["analysis"] or [note for note in told["notes"] if "Cannot" in note]

    if backend == "bindings":
        assert (
            "there is no condor_q" in tardis.until(lambda: analysis(big), "a note")[0]
        )
        return
    for drone, condition in (
        (big, "TARGET.Memory >= RequestMemory, where RequestMemory = 99999999"),
        (picky, "TARGET.HasQuark is true"),
    ):
        tardis.until(
            lambda d=drone, c=condition: f"No slot matches {c}" in "".join(analysis(d)),
            condition,
        )
    shown = cli.run("why", file, picky)
    assert (
        "rejected by your job's requirements" in shown and "RequestMemory" not in shown
    )

    tardis.kill()
    pool.run("condor_qedit", "1.0", "TardisDroneUuid", '"another"')
    assert analysis(big) == []
    with pool.down("schedd"):
        assert "Cannot ask why the job does not start" in analysis(picky)[0]

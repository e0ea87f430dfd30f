"""check, status and logs, beside a TARDIS that is running"""

import os

import pytest

from tardis_resilient.testing.daemon import STOCK
from tardis_resilient.testing.drones import PAYLOAD
from tardis_resilient.testing.processes import free_port, wait_until
from tests.support import cli
from tests.support.cli import save
from tests.support.jobs import WAIT, await_status, statuses
from tests.support.tardis import metric

from . import (
    also_on_every_path,
    also_with_bindings,
    on_both_backends,
    over_ssh,
)


def messages(report):
    return [finding["message"] for finding in report["findings"]]


@also_with_bindings
def test_check(pool, new_tardis):
    tardis = new_tardis(pool.address)
    tardis.overlay["grace"] = {"absence": 9}
    file = save(tardis)
    tardis.until(lambda: pool.run("condor_status", "-master").stdout.strip(), "its ad")
    report = cli.report("check", file)
    (collector,) = report["collectors"]
    assert (collector["trusted"], report["schedds"][0]["jobs"]) == (False, 0)
    assert 0 <= collector["age_seconds"] == 3600 - collector["trusted_in_seconds"]
    assert messages(report) == [
        "BatchSystem.grace.absence is 9s, shorter than two of the pool's update"
        " intervals of 5s"
    ]
    assert not os.path.exists("drones.db")

    (drone,) = tardis.start().launch(1, "Integrating")
    shown = cli.run("check", file)
    assert f"Running drones have no matching slot ad: {drone}" in shown
    assert "old, by " in shown and "not trusted until" in shown

    with pool.down("schedd"):
        tardis.overlay["options"]["pool"] += f", 127.0.0.1:{free_port()}"
        errors = messages(cli.report("check", save(tardis), code=1))[:2]
        assert [error.split()[3] for error in errors] == ["collector", "schedd"]
        cli.run("check", "--offline", file)


@also_with_bindings
def test_status(pool, new_tardis, puppets):
    tardis = new_tardis(pool.address)
    tardis.site["grace"] = {"held": "1h"}
    file = save(tardis)
    assert cli.report("status", file)["summary"]["drones"] == 0
    fine, silent, held = drones = tardis.start().order(3)
    pool.advertise({drone: {} for drone in drones})
    tardis.reach("Available", *drones)
    pool.withdraw(silent)
    pool.run("condor_hold", tardis.job_id(held))
    tags = '+TardisSite = "Site"\n+TardisDroneUuid = "stray"'
    pool.submit(f"{PAYLOAD}{WAIT}\n{tags}\nqueue\n")
    tardis.reach("Booting", held)
    columns = ("uuid", "registry", "queue", "overlay", "problem")
    assert [
        tuple(map(row.get, columns)) for row in cli.report("status", file)["drones"]
    ] == [
        (held, "Booting", "held", "Unclaimed/Idle", "held"),
        (silent, "Available", "running", "missing", "no slot"),
        ("stray", "missing", "idle", "missing", "orphan"),
        (fine, "Available", "running", "Unclaimed/Idle", None),
    ]

    puppets.write(WAIT)
    many = tardis.launch(40, "Booting")
    tardis.kill()
    before = statuses(pool), sorted(os.listdir())
    summary = cli.run("status", file)
    assert "Drones: 44 (41 not shown; --all lists them)" in summary
    assert silent in summary and fine not in summary
    everything = cli.run("status", "--all", file)
    assert all(drone in everything for drone in many)
    assert (statuses(pool), sorted(os.listdir())) == before


def test_stock_drones_show_before_the_switch(pool, tardis):
    tardis.config["Sites"][0]["adapter"] = STOCK
    (drone,) = tardis.start().launch(1)
    (row,) = cli.report("status", file := save(tardis))["drones"]
    assert (row["uuid"], row["job_ids"], row["problem"]) == (drone, ["1.0"], None)
    assert "Change it to 'adapter: ResilientHTCondor'" in cli.run("check", file)
    assert cli.report("logs", file, drone)["job_id"] == "1.0"


@also_with_bindings
def test_logs_of_jobs_that_are_long_gone(pool, tardis, puppets):
    failed, killed, noisy, rotated = drones = tardis.start().launch(4)
    puppets.end(failed, "exit 3")
    puppets.end(killed, "kill -9 $$")
    puppets.end(noisy, r"/usr/bin/head -c 9000000 /dev/zero; printf '\n\033[31m\377'")
    puppets.end(rotated)
    tardis.reach("Down", *drones)
    (puppets.folder / f"{tardis.job_id(rotated)}.err").unlink()
    file = save(tardis)

    report = cli.report("logs", file, failed)
    assert report == cli.report("logs", file, tardis.job_id(failed))
    assert (report["source"], report["exit_code"]) == ("history", 3)
    assert report["submitted"] <= report["started"] <= report["ended"]
    assert report["stdout"]["lines"] == [f"hello from {failed}"]
    assert report["stderr"]["lines"] == [f"trouble in {failed}"]
    assert "signal: 9" in cli.run("logs", file, killed)
    shown = cli.run("logs", file, noisy)
    assert "cut to its end" in shown and r"| \x1b[31m\xff" in shown
    assert len(shown) < 3000
    assert "rotated away" in cli.run("logs", file, rotated)
    assert "neither in the queue nor" in cli.run("logs", file, 'no" || true', code=1)


@also_on_every_path
@pytest.mark.parametrize("syntax", ["{}", '"{}"'], ids=["Env", "Environment"])
def test_logs_finds_a_stock_job_by_any_uuid(pool, tardis, syntax):
    file, uuid = save(tardis), "my-site.2-0123456789"
    for name in (uuid, uuid.replace(".", "x"), f"{uuid}0"):
        environment = syntax.format(f"TardisDroneUuid={name}")
        pool.submit(f"{PAYLOAD}{WAIT}\nenvironment = {environment}\nqueue\n")
    assert cli.report("logs", file, uuid)["job_id"] == "1.0"
    for job_id in ("1.0", "2.0", "3.0"):
        pool.run("condor_rm", job_id)
        await_status(pool, job_id, None)
    assert cli.report("logs", file, uuid)["job_id"] == "1.0"
    assert "last 2 records" in cli.run("logs", file, uuid, "--scan", 2, code=1)


@on_both_backends
@pytest.mark.by_version
def test_scan_of_the_history_is_bounded(new_pool, use, new_tardis):
    pool, file = use(new_pool("collector schedd")), save(new_tardis())
    for count in (1, 250):
        pool.submit(f"{PAYLOAD}queue {count}\n")
        pool.run("condor_rm", "-all")
        wait_until(lambda: not statuses(pool), "an empty queue")
    wait_until(lambda: len(pool.history("ClusterId")) == 251, "the history")
    assert cli.report("logs", file, "1.0", "--scan", 251)["source"] == "history"
    assert "last 250 records" in cli.run("logs", file, "1.0", "--scan", 250, code=1)


@over_ssh
def test_logs_of_queued_jobs_over_ssh(pool, tardis, puppets):
    file = save(tardis)

    def submit(drone, *lines):
        puppets.write(*lines, f'+TardisDroneUuid = "{drone}"', "queue")
        text = puppets.jdl.read_text().replace("$$", "$").replace("${Cores}", "1")
        return pool.submit(text.replace("${Environment}", f"TardisDroneUuid={drone}"))

    pool.run("condor_hold", "-reason", "no \x1b disk", submit("held", WAIT))
    report = cli.report("logs", file, "held")
    assert (report["source"], report["status"]) == ("queue", "held")
    assert report["reason"].startswith(r"no \x1b disk")
    assert report["stdout"]["note"] == "The job has never started."

    job = submit("away", "should_transfer_files = yes", "output = /dev/null")
    await_status(pool, job)
    shown = cli.run("logs", file, "away")
    assert "sends it to /dev/null" in shown
    assert "transferred only when the job exits" in shown
    puppets.end("away", "exit 5")
    await_status(pool, job, None)
    assert "| trouble in away" in cli.run("logs", file, "away")

    pool.run("condor_rm", "1.0")
    await_status(pool, "1.0", None)
    assert "via condor_rm" in cli.run("logs", file, "held")
    assert "last 1 records" in cli.run("logs", file, "away", "--scan", 1, code=1)
    assert "SSH without keepalive" in cli.run("check", file)


def test_status_counts_a_slot_in_owner_as_missing(pool, new_tardis):
    tardis = new_tardis(pool.address)
    (drone,) = tardis.start().order(1)
    pool.advertise({drone: {}})
    tardis.reach("Available", drone)
    pool.advertise({drone: {"State": '"Owner"'}})
    tardis.until(lambda: metric("drones_in_grace", side="overlay"), "the count-down")
    (row,) = cli.report("status", file := save(tardis))["drones"]
    assert (row["overlay"], row["problem"]) == ("Owner/Idle", "no slot")
    assert f"no matching slot ad: {drone}" in cli.run("check", file)


def test_logs_shows_no_strangers_job_with_the_drones_id(pool, tardis, puppets):
    puppets.write(WAIT)
    (drone,) = tardis.start().launch(1, "Booting")
    tardis.kill()
    file = save(tardis)
    pool.lose_queue()
    assert pool.submit(f"{PAYLOAD}{WAIT}\nqueue\n") == "1.0"
    for key in (drone, "1.0"):
        assert "neither in the queue nor" in cli.run("logs", file, key, code=1)
    pool.run("condor_rm", "1.0")
    wait_until(lambda: pool.history("ClusterId"), "the history")
    assert "neither in the queue nor" in cli.run("logs", file, drone, code=1)


@also_with_bindings
def test_logs_shows_the_drones_own_end_and_not_our_clean_up(
    pool, tardis, puppets, caplog
):
    puppets.write("leave_in_queue = true")
    tardis.site["grace"] = {"removal": 1}
    (drone,) = tardis.start().launch(1)
    puppets.end(drone, "exit 3")
    tardis.reach("Down", drone)
    tags = f'+TardisSite = "Site"\n+TardisDroneUuid = "{drone}"'
    pool.submit(f"{PAYLOAD}{WAIT}\n{tags}\nqueue 3\n")
    tardis.until(lambda: len(pool.history("ClusterId")) == 4, "the late jobs to go")
    report = cli.report("logs", save(tardis), drone)
    end = [report[key] for key in ("job_id", "status", "exit_code", "reason")]
    assert end == ["1.0", "completed", 3, None]
